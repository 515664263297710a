//! The book of orders, and changes to them.

use serde_json::json;

use super::TestConsole;
use super::dispatcher::{change, order, run_elsewhere};

async fn with_an_order() -> TestConsole {
    let mut session = TestConsole::demo().await;
    change(&mut session, "UPDATE materials SET unit_price = 2, lead_time_days = 7").await;
    run_elsewhere(&session, "MAT-003").await;
    session.notice().await.press("0").await;
    session
}

#[tokio::test]
async fn an_order_is_cancelled_only_by_y_and_leaves_the_book() {
    let mut session = with_an_order().await;
    session.shows_row(&["PO-MAT-003-0001", "Connector", "65", "130", "awaited"]);
    session.press(r#"x "slip" enter"#).await.shows("/procurement/cancel");
    assert_eq!(session.orders().len(), 1);
    session.press("y").await.notice().await.press("H").await;
    session.shows_row(&["PO-MAT-003-0001", "cancelled"]);
    let cancellation = ("/procurement/cancel".to_owned(), json!({"po_number": "PO-MAT-003-0001"}));
    assert_eq!(session.orders(), [order("MAT-003", 65), cancellation]);
}

#[tokio::test]
async fn an_amendment_shows_both_of_its_calls() {
    let mut session = with_an_order().await;
    session.press(r#"e ctrl-u "40" enter"#).await;
    session.shows("/procurement/cancel").shows("/procurement/order");
    session.press("y").await.notice().await.shows_row(&["Connector", "40", "80", "awaited"]);
    assert_eq!(session.orders()[2], order("MAT-003", 40));
}

#[tokio::test]
async fn an_order_that_was_placed_by_hand_covers_its_alert_and_can_be_late() {
    let mut session = TestConsole::demo().await;
    session.press(r#"0 + ctrl-u "MAT-003" tab "65" tab "P-7" tab "2026-01-01" enter"#).await;
    session.notice().await.shows_row(&["P-7", "Connector", "65", "01-01"]);
    session.press("1").await.shows_row(&["MAT-003", "late"]);
    assert_eq!(session.orders(), []);
}
