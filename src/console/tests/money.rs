//! Orders with several lines, totals and budgets, and what it takes to move money.

use serde_json::json;

use super::dispatcher::{change, needing_approval, order, run_elsewhere};
use super::{TestConsole, many_alerts, rewrite};
use crate::domain::protocol::{Outcome, ask};

async fn priced(config: &'static str) -> TestConsole {
    let mut session = TestConsole::prepared(|workspace| {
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
        .press(r#"j x e "5" enter j e "100" enter"#)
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
    let mut session = TestConsole::prepared(|workspace| {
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
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 3)).await;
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
    session.press("5 j j j p").await.shows("-  - inputs.qty > 10").shows("+  - inputs.qty > 20");
    session.shows("this voids: 1").shows_row(&["MAT-003", "Order 65"]);
}

#[tokio::test]
async fn switching_the_sync_asks() {
    let mut session = TestConsole::demo().await;
    session.press("S").await.shows("everyone who uses").press("enter").await;
    assert!(!session.app.is_streaming());
}

#[tokio::test]
async fn an_overrun_is_shown_as_it_stands_alone_and_in_bulk() {
    let mut session = priced("budgets: [{id: daily, limit: 200, per: day}]").await;
    session
        .press("A")
        .await
        .shows("146 EUR more than the budget daily")
        .shows("1 will only be put up");
    run_elsewhere(&session, "MAT-002").await;
    run_elsewhere(&session, "MAT-003").await;
    session.notice().await.press("esc 2 a").await.shows("by 16 EUR").shows("146 EUR");
    session.press("esc space a").await.shows("would pass the budget daily by 146 EUR");
}

#[tokio::test]
async fn an_approval_is_for_what_was_on_screen() {
    let mut session = priced("budgets: [{id: daily, limit: 2300, per: day}]").await;
    let (target, set) =
        (crate::domain::protocol::Target::key("MAT-003"), vec![("qty".into(), "1100".into())]);
    session.client.ask(ask::Run { target, set, ..Default::default() }).await.unwrap();
    session.notice().await.press("2 a enter").await.hides("budget daily");
    run_elsewhere(&session, "MAT-002").await;
    session.client.ask(ask::Approve { run: 1, reason: None, shown: None }).await.unwrap();
    session.press("y").await.shows("has gone on since it was shown");
    assert_eq!(session.orders().len(), 1);
}

#[tokio::test]
async fn settling_one_marked_line_names_every_line_of_its_call() {
    let mut session = priced("").await;
    let gathered =
        "UPDATE materials SET supplier_id = 'SUP-1', bound_skill_id = 'consolidated_replenish'";
    change(&mut session, gathered).await;
    crate::action::mock::Ledger::of_workspace(session.workspace.path())
        .lose_next_reply(true)
        .unwrap();
    session.press("A y esc 2 space D").await.shows("One call, for all 3").shows("In all: 430 EUR");
}

#[tokio::test]
async fn a_bulk_preview_of_old_routes_says_so_and_refreshes() {
    let mut session = priced("").await;
    session
        .press(r#"j b "sta" enter enter A"#)
        .await
        .shows("goes by the old route")
        .shows("Rush 90");
    session.press("R").await.hides("old route").shows("Order 90 × Power module");
}
