use std::time::Duration;

use serde_json::json;

use super::{TestConsole, many_alerts, rewrite};
use crate::console::event::Event;
use crate::demo::business::Business;
use crate::domain::protocol::{Target, Time, ask};
use crate::engine::client;

pub fn order(sku: &str, qty: u32) -> (String, serde_json::Value) {
    ("/procurement/order".to_owned(), json!({"sku": sku, "qty": qty}))
}

pub async fn needing_approval() -> TestConsole {
    TestConsole::prepared(|workspace| {
        rewrite(workspace.join("skills/standard-replenish/assets/contract.yaml"), |contract| {
            contract.replace("inputs.qty > 1000", "inputs.qty > 10")
        });
    })
    .await
}

#[tokio::test]
async fn enter_previews_and_only_y_sends() {
    let mut session = TestConsole::demo().await;
    session.press("enter").await.shows("POST /procurement/order").shows("qty 65");
    session.press("enter esc").await.hides("y send");
    assert_eq!(session.orders(), []);

    session.press("enter y").await.shows_row(&["MAT-003", "awaited"]).shows("So: PO-MAT-003");
    assert_eq!(session.orders(), [order("MAT-003", 65)]);
    session.press("G enter").await.shows("Already handled").shows("y send again");
}

#[tokio::test]
async fn an_edited_input_is_what_gets_sent() {
    let mut session = TestConsole::demo().await;
    session
        .press(r#"enter e "many" enter"#)
        .await
        .shows("must be of type decimal")
        .press("y")
        .await;
    session.press(r#"e "70" enter"#).await.shows("qty 70").press("y").await;
    assert_eq!(session.orders(), [order("MAT-003", 70)]);
}

#[tokio::test]
async fn another_candidate_can_be_picked() {
    let mut session = TestConsole::demo().await;
    session.press(r#"j b "supplier_expedite·standard_replenish" enter enter R"#).await;
    session.press("enter").await.shows("POST /supplier/expedite").press("tab y").await;
    assert_eq!(session.orders(), [order("MAT-002", 90)]);
}

#[tokio::test]
async fn a_dialog_keeps_its_alert_when_the_list_reorders() {
    let mut session = TestConsole::demo().await;
    session.press("enter").await.shows("Handle MAT-003");
    let business = Business::open(session.workspace.path()).await.unwrap();
    business.execute("UPDATE materials SET current_stock = 1 WHERE sku = 'MAT-002'").await.unwrap();
    session.client.ask(ask::Build {}).await.unwrap();
    session.notice().await;
    assert_eq!(session.app.data.alerts.nav.cursor, 1);
    session.press("y").await;
    assert_eq!(session.orders(), [order("MAT-003", 65)]);
}

#[tokio::test]
async fn nothing_is_sent_if_a_colleague_acted_after_the_preview() {
    let mut session = TestConsole::demo().await;
    session.press("enter").await;
    session
        .client
        .ask(ask::Run { target: Target::key("MAT-003"), ..Default::default() })
        .await
        .unwrap();
    session.notice().await.press("y").await.shows("skipped");
    assert_eq!(session.orders().len(), 1);
}

#[tokio::test]
async fn keys_typed_ahead_wait_for_the_filtered_rows() {
    let mut session = TestConsole::demo().await;
    session.hurry(r#"/ "MAT-002" enter enter"#).settle().await.shows("Handle MAT-002");
    session
        .press("esc")
        .await
        .shows("1 of 3 /MAT-002")
        .press("esc")
        .await
        .shows_row(&["▶", "MAT-002"]);
}

#[tokio::test]
async fn marked_alerts_get_one_confirmation_and_an_outcome_each() {
    let mut session = TestConsole::demo().await;
    session.press("space space enter").await.shows("Handle alerts: 2").shows("Rush 90");
    session.press(".").await.shows("/supplier/expedite");
    assert_eq!(session.orders(), []);
    session.press("y").await.shows("2 of 2 done");
    session.shows_row(&["MAT-003", "✓ verified"]).shows_row(&["MAT-002", "✓ verified"]);
    assert_eq!(session.orders().len(), 2);
}

#[tokio::test]
async fn a_batch_can_be_stopped() {
    let mut session = TestConsole::demo().await;
    session
        .press("A")
        .await
        .hurry("y esc")
        .settle()
        .await
        .shows("1 of 3 done")
        .shows("not started");
    assert_eq!(session.orders().len(), 1);
}

#[tokio::test]
async fn snoozing_assigning_and_noting() {
    let mut session = TestConsole::demo().await;
    session.press(r#"space * s "soon" enter"#).await.shows("write a length of time");
    session.press(r#"ctrl-u "2h" enter"#).await.shows("2 of 2 done").press("esc").await;
    session
        .shows_row(&["MAT-001", "snoozed"])
        .shows_row(&["MAT-002", "snoozed"])
        .shows_row(&["MAT-003", "to act"]);
    session.press("s ctrl-u enter").await.shows_row(&["MAT-002", "to act"]);
    session.press(r#"m "wen" enter n"#).await.paste("quit\r\nyes\n").await.press("enter").await;
    session.shows_row(&["MAT-002", "wen"]).shows("¶ quit yes");
}

#[tokio::test]
async fn an_idle_console_asks_again_only_when_a_snooze_has_ended() {
    let mut session = TestConsole::demo().await;
    session.press(r#"s "2m" enter"#).await;
    let mut asks_after = |seconds| {
        let now = Time::now().after(Duration::from_secs(seconds));
        !session.app.update(Event::Tick, now).is_empty()
    };
    assert_eq!([asks_after(60), asks_after(130)], [false, true]);
}

#[tokio::test]
async fn sorting_and_grouping() {
    let mut session = TestConsole::demo().await;
    session.press("o j j j j enter").await.shows("↓ key").shows_row(&["▶", "MAT-001"]);
    session.press("O").await.shows_row(&["▶", "MAT-003"]);
    session.press("=").await;
    let groupings = &session.app.status().unwrap().groupings;
    let downs = "j ".repeat(1 + groupings.iter().position(|group| group == "supplied_by").unwrap());
    session
        .press(&downs)
        .await
        .press("enter")
        .await
        .shows("by supplied_by")
        .shows_row(&["SUP-2", "────"]);
}

#[tokio::test]
async fn a_long_list_is_held_a_window_at_a_time() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 1000)).await;
    session.press("G").await.shows_row(&["▶", "M0999"]).shows("1000/1000");
    assert!(session.app.data.alerts.held().count() < 400);
    session.press("k space g v").await.shows("999 marked").press("esc").await.hides("marked");
}

#[tokio::test]
async fn the_queue_holds_an_approval_until_it_is_given() {
    let mut session = needing_approval().await;
    session.press("enter").await.shows("y ask for approval").press("y").await.shows("◆1");
    session.press("2").await.shows_row(&["MAT-003", "needs approval"]);
    assert_eq!(session.orders(), []);
    session.press(r#"a "budget·agreed" enter y"#).await.shows("Nothing waits on a person");
    assert_eq!(session.orders(), [order("MAT-003", 65)]);
}

#[tokio::test]
async fn a_waiting_alert_offers_its_decisions() {
    let mut session = needing_approval().await;
    session.press("enter y g enter").await.shows("Approve and send");
    session.press("j enter enter").await.shows("rejected").shows_row(&["MAT-003", "○ to act"]);
    assert_eq!(session.orders(), []);
}

#[tokio::test]
async fn an_unknown_outcome_is_settled_from_the_queue() {
    let mut session = TestConsole::prepared(|workspace| {
        let contract = workspace.join("skills/standard-replenish/assets/contract.yaml");
        rewrite(contract, |contract| {
            contract.replace("result.po_number != null", "result.po_number == null")
        });
    })
    .await;
    session.press("enter y 2").await.shows_row(&["MAT-003", "? unknown"]);
    session
        .press("e")
        .await
        .shows("may act twice")
        .press("enter d enter y")
        .await
        .shows("Nothing waits on a person");
    session.press("1").await.shows_row(&["MAT-003", "awaited"]);
    assert_eq!(session.orders().len(), 1);
}

#[tokio::test]
async fn steps_and_calls_expand_and_a_call_leads_to_its_run() {
    let mut session = TestConsole::demo().await;
    session.press("enter y enter y tab tab enter").await.shows("find_skills").shows("Arguments");
    session.press("esc tab j enter").await.shows("po_number").shows("Call key");
    session
        .press("r")
        .await
        .shows("only run 1")
        .shows("Trace run 1 · MAT-003")
        .hides("supplier_expedite  ✓");
    session.press("esc").await.shows_row(&["MAT-002", "supplier_expedite"]);
}

#[tokio::test]
async fn the_mouse_does_what_keys_do() {
    let mut session = TestConsole::demo().await;
    session.click("Power module").await.click("enter handle").await.click("y send").await;
    assert_eq!(session.orders()[0].0, "/supplier/expedite");
    session.click("Skills").await.shows("SKILL.md");
}

#[tokio::test]
async fn a_read_only_console_previews_but_never_sends() {
    let first = TestConsole::demo().await;
    first.client.close().await.unwrap();
    let mut session = TestConsole::open(
        first.workspace,
        client::Options { read_only: true, ..Default::default() },
    )
    .await;
    session.shows("READ-ONLY").hides("b bindings");
    session.press("enter y").await.shows("POST /procurement/order").hides("y send");
    session.press("esc b").await.shows("This console is read-only.").hides("Bindings of");
    assert_eq!(session.orders(), []);
}

#[tokio::test]
async fn a_missing_input_is_given_from_the_queue() {
    let mut session = TestConsole::prepared(|workspace| {
        rewrite(workspace.join("skills/supplier-expedite/assets/contract.yaml"), |contract| {
            contract.replace("default: 36, ", "")
        });
    })
    .await;
    let run = crate::domain::protocol::ask::Run {
        target: crate::domain::protocol::Target::key("MAT-002"),
        ..Default::default()
    };
    session.client.ask(run).await.unwrap();
    session.notice().await.press("2").await.shows_row(&["MAT-002", "needs input"]);
    session
        .press(r#"e "12" enter"#)
        .await
        .shows("POST /supplier/expedite")
        .shows("sla_hours 12")
        .hides("send again");
    assert_eq!(session.orders(), []);
    session.press("y").await.shows("Nothing waits on a person");
    assert_eq!(session.orders()[0].1["sla_hours"], 12);
}

/// As the business system would, and then a refresh from another process.
pub async fn change(session: &mut TestConsole, statement: &'static str) {
    Business::open(session.workspace.path()).await.unwrap().execute(statement).await.unwrap();
    session.client.ask(ask::Build {}).await.unwrap();
    session.notice().await;
}

pub async fn run_elsewhere(session: &TestConsole, key: &str) {
    session.client.ask(ask::Run { target: Target::key(key), ..Default::default() }).await.unwrap();
}

#[tokio::test]
async fn a_batch_sends_no_row_that_it_showed_as_blocked() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 18)).await;
    change(&mut session, "UPDATE materials SET current_stock = 8990 WHERE sku < 'M0002'").await;
    change(&mut session, "UPDATE materials SET bound_skill_id = NULL WHERE sku >= 'M0002'").await;
    session.press("A").await.shows("2 to send, 16 blocked, 0 skipped");
    change(
        &mut session,
        "UPDATE materials SET bound_skill_id = 'standard_replenish', current_stock = 8990",
    )
    .await;
    session
        .press("y")
        .await
        .shows("18 of 18 done")
        .shows("16 to look into")
        .shows_row(&["M0001", "verified"]);
    session.press("g").await.shows_row(&["M0002", "blocked"]);
    assert_eq!(session.client.ask(ask::Runs::default()).await.unwrap().len(), 2);
    assert_eq!(session.orders().len(), 2);
}

#[tokio::test]
async fn a_batch_sends_no_row_that_it_showed_as_skipped() {
    let mut session = needing_approval().await;
    run_elsewhere(&session, "MAT-003").await;
    session
        .notice()
        .await
        .press("space space space enter")
        .await
        .shows("2 to send, 0 blocked, 1 skipped");
    session.shows_row(&["MAT-003", "in hand", "needs approval"]).hides("took care");
    session.client.ask(ask::Reject { run: 1, reason: None }).await.unwrap();
    session.press("y").await.shows("3 of 3 done");
    let runs = ask::Runs { target: Some(Target::key("MAT-003")), ..Default::default() };
    assert_eq!(session.client.ask(runs).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_batch_waits_for_its_previews_and_leaves_out_the_rest() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 203)).await;
    change(
        &mut session,
        "UPDATE materials SET bound_skill_id = NULL WHERE sku > 'M0000' AND sku < 'M0200'",
    )
    .await;
    session
        .hurry("A y")
        .settle()
        .await
        .shows("1 to send, 199 blocked")
        .shows("The other 3 are not sent");
    assert_eq!(session.client.ask(ask::Runs::default()).await.unwrap(), []);
    session.press("y G").await.shows("200 of 203 done").shows_row(&["M0202", "not previewed"]);
    assert_eq!(session.client.ask(ask::Runs::default()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_retry_shows_the_call_that_it_will_send() {
    let mut session = TestConsole::prepared(|workspace| {
        let contract = workspace.join("skills/standard-replenish/assets/contract.yaml");
        rewrite(contract, |contract| {
            contract.replace("result.po_number != null", "result.po_number == null")
        });
    })
    .await;
    run_elsewhere(&session, "MAT-003").await;
    session
        .client
        .ask(ask::Settle { run: 1, done: false, reason: None, reply: None })
        .await
        .unwrap();
    change(&mut session, "UPDATE materials SET current_stock = 5 WHERE sku = 'MAT-003'").await;
    session.press("3 e").await.shows("qty 75").press("y").await;
    assert_eq!(session.orders(), [order("MAT-003", 65), order("MAT-003", 75)]);
}

#[tokio::test]
async fn the_queues_cursor_stays_on_its_run_when_another_arrives() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 2)).await;
    run_elsewhere(&session, "M0000").await;
    session.notice().await.press("2").await.shows_row(&["▶", "M0000"]);
    run_elsewhere(&session, "M0001").await;
    session.notice().await.shows_row(&["M0001", "needs approval"]);
    assert_eq!(session.app.selected_run().unwrap().key, "M0000");
}

#[tokio::test]
async fn a_range_starts_at_the_marked_row_wherever_that_has_moved() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 5)).await;
    session.press("space").await;
    change(
        &mut session,
        "UPDATE materials SET current_stock = 100 + current_stock * 100 WHERE sku < 'M0004'",
    )
    .await;
    session.press("v").await;
    assert_eq!(
        session.app.marks.iter().map(|target| target.key.as_str()).collect::<Vec<_>>(),
        ["M0000", "M0001"]
    );
}

#[tokio::test]
async fn a_key_typed_ahead_does_not_answer_a_warning() {
    let mut session = TestConsole::demo().await;
    session.hurry("enter y").settle().await;
    session.hurry("G enter y").settle().await.shows("Already handled").shows("y send again");
    assert_eq!(session.orders().len(), 1);
}
