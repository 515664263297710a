//! Looking ahead, and a part's vendors.

use super::{TestConsole, rewrite};
use crate::console::Caption;
use crate::domain::protocol::{Calendar, Date, Time};

/// MAT-009 has plenty today, and too little for the job in five days.
async fn with_a_schedule() -> TestConsole {
    TestConsole::prepared(|root| {
        crate::demo::tour::furnish(root).unwrap();
        let write = |name: &str, text: &str| {
            std::fs::write(root.join(format!("assets/data/{name}.csv")), text).unwrap()
        };
        let due = Date(Calendar::default().date(Time::now()).0 + 5);
        write(
            "materials",
            "sku,current_stock,safety_stock,lead_time_days\nMAT-009,300,50,7\nTOP,0,0,0\n",
        );
        write("substitutes", "sku,substitute_sku\n");
        write("bom", "sku,component_sku,quantity\nTOP,MAT-009,4\n");
        write("jobs", &format!("number,sku,qty,due\nMO-7,TOP,100,{due}\n"));
    })
    .await
}

#[tokio::test]
async fn a_coming_shortage_is_charted_with_its_movements_and_what_it_stops() {
    let mut session = with_a_schedule().await;
    session.shows("▼400").shows("runs out on").shows("2 short within a week");
    session.press("a").await.shows_row(&["-400", "! -100", "goes into TOP"]);
    session.press("esc X").await.shows_row(&["MAT-009", "TOP", "MO-7", "× 100"]);
    session.press("esc F").await.shows("Within a week").shows_row(&["MAT-009", "stops MO-7"]);
}

#[tokio::test]
async fn a_small_chart_keeps_the_day_that_it_runs_out() {
    let mut session = with_a_schedule().await;
    let day = Date(Calendar::default().date(session.app.now).0 + 5).short();
    session.resize(80, 24).await.shows(&format!("runs out on {day}"));
    session.app.tour.caption = Some(Caption { is_on_chart: true, ..Caption::default() });
    session.shows("▼400").shows(&format!("runs out on {day}"));
}

#[tokio::test]
async fn vendors_stand_side_by_side_and_one_key_switches() {
    let mut session = TestConsole::prepared(|root| {
        rewrite(root.join("skills/substitute-swap/assets/contract.yaml"), |_| {
            "object_type: material
options: {rows: substitutable_by, key: '#.sku', name: option.name, price: option._link.cost_delta_pct, minimum: option.safety_stock}
inputs: {sku: {type: string, from: option.sku}, qty: {type: integer, from: '4'}}
lead_time: option._link.lead_time_hours
run: {http: {backend: erp, path: /procurement/order}}
"
            .to_owned()
        });
    })
    .await;
    session.press(r#"J "MAT-001" enter enter"#).await;
    session.shows_row(&["● Battery cell A", "at 5", "2 days", "minimum 50"]);
    session.shows_row(&["○ Battery cell B", "at 2", "4 days", "minimum 40"]);
    session.press("tab").await.shows("● Battery cell B").press("y").await;
    assert_eq!(session.orders()[0].1["sku"], "SUB-001B");
}
