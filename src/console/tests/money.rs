//! Orders with several lines, totals and budgets, and what it takes to move money.

use serde_json::json;

use super::dispatcher::{change, needing_approval, order, run_elsewhere};
use super::{Session, many_alerts, rewrite};
use crate::protocol::{Outcome, ask};

async fn priced(config: &'static str) -> Session {
    let mut session = Session::prepared(|workspace| {
        let file = workspace.join(crate::config::FILE);
        rewrite(file, |text| format!("{text}\ncurrency: EUR\n{config}"));
    })
    .await;
    change(&mut session, "UPDATE materials SET unit_price = 2, lead_time_days = 7").await;
    session
}

#[tokio::test]
async fn an_order_shows_its_lines_and_total_and_a_line_can_be_dropped_or_edited() {
    let mut session = priced("").await;
    let gathered =
        "UPDATE materials SET supplier_id = 'SUP-1', bound_skill_id = 'consolidated_replenish'";
    change(&mut session, gathered).await;
    session.press("A").await.shows("SUP-1 · one call · lines: 3 · 430 EUR");
    session
        .press(r#"j x j e "100" enter"#)
        .await
        .shows("lines: 2 · 330 EUR")
        .shows("In all: 330 EUR");
    session.press("y").await.shows("3 of 3 done").shows_row(&["MAT-002", "left out"]);
    let lines = json!([{"sku": "MAT-003", "qty": 65}, {"sku": "MAT-001", "qty": 100}]);
    assert_eq!(session.orders().len(), 1);
    assert_eq!(session.orders()[0].1["lines"], lines);
}

#[tokio::test]
async fn spend_is_in_the_header_the_report_and_the_editor() {
    let mut session = priced("budgets: [{id: daily, limit: 200, per: day}]").await;
    session.press("enter").await.shows("130 EUR · 7 days").press("y").await;
    session.shows("today 130 / 200 EUR").press("enter").await.shows("by 146 EUR");
    session.press(r#"esc b "sta" tab"#).await.shows("216 EUR · 1.5 days → 180 EUR · 7 days");
    session.press("esc $ enter").await.shows("In all: 130 EUR").press("w enter").await;
    assert!(session.saved[0].contains("Order 65 × Connector,130"), "{:?}", session.saved);
}

#[tokio::test]
async fn no_run_of_enter_approves_or_settles() {
    let mut session = Session::prepared(|workspace| {
        rewrite(workspace.join("skills/supplier-expedite/assets/contract.yaml"), |contract| {
            contract.replace("expedite_requested", "never")
        });
        rewrite(workspace.join("skills/standard-replenish/assets/contract.yaml"), |contract| {
            contract.replace("inputs.qty > 1000", "inputs.qty > 10")
        });
    })
    .await;
    run_elsewhere(&session, "MAT-002").await;
    run_elsewhere(&session, "MAT-003").await;
    session.notice().await.press("2").await.press(&"enter ".repeat(9)).await;
    session
        .press("esc esc 2 G enter enter enter")
        .await
        .shows_row(&["MOCK", "Order 65 × Connector"]);
    session.press("tab enter").await;
    let runs = session.client.ask(ask::Runs::default()).await.unwrap();
    let outcomes: Vec<_> = runs.iter().map(|run| run.outcome).collect();
    assert_eq!(outcomes, [Outcome::NeedsApproval, Outcome::Unknown]);
}

#[tokio::test]
async fn marked_approvals_are_given_together() {
    let mut session = Session::prepared(|workspace| many_alerts(workspace, 3)).await;
    session.press("A y esc 2 space space a").await.shows("Runs: 2.").press("enter").await;
    assert_eq!(session.orders(), []);
    session.press("y").await.shows("2 of 2 done");
    assert_eq!(session.orders(), [order("M0000", 9000), order("M0001", 8999)]);
}

#[tokio::test]
async fn publishing_shows_the_difference_and_the_approvals_that_it_voids() {
    let mut session = needing_approval().await;
    run_elsewhere(&session, "MAT-003").await;
    let path = session.workspace.path().join("skills/standard-replenish");
    rewrite(path.join("assets/contract.yaml"), |text| text.replace("> 10", "> 20"));
    session.client.ask(ask::AddSkills { path, content: None, publish: false }).await.unwrap();
    session
        .press("5 G k k k p")
        .await
        .shows("-approval: inputs.qty > 10")
        .shows("+approval: inputs.qty > 20");
    session.shows("this voids: 1").shows_row(&["MAT-003", "Order 65"]);
}

#[tokio::test]
async fn switching_the_sync_asks() {
    let mut session = Session::demo().await;
    session.press("S").await.shows("everyone who uses").press("enter").await;
    assert!(!session.app.is_streaming());
}
