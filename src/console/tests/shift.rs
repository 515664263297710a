//! Working the list: filters, marks, remedies, and handing over.

use super::dispatcher::{change, needing_approval, order, run_elsewhere};
use super::{TestConsole, many_alerts, rewrite};
use crate::console::look::labels::for_the_engine;
use crate::domain::protocol::ask;
use crate::support::words::Language;

#[tokio::test]
async fn a_field_is_matched_exactly() {
    let mut session = TestConsole::demo().await;
    change(
        &mut session,
        "UPDATE materials SET supplier_id = 'SUP-10', bound_skill_id = NULL WHERE sku = 'MAT-003'",
    )
    .await;
    for (filter, count) in [
        ("SUP-1", 2),
        ("supplier=sup-1", 1),
        ("supplier_id=SUP-1,SUP-2", 2),
        ("stage=blocked supplier=SUP-10", 1),
        ("!stage=blocked owner=", 2),
        ("name=\"power module\"", 1),
        ("route=supplier_expedite", 1),
        ("substitute_swap", 1),
        ("colour=red", 0),
    ] {
        session.press("/ ctrl-u").await.paste(filter).await.press("enter").await;
        assert_eq!(session.app.data.alerts.nav.matched, count, "{filter}");
    }
    session.press(r#"4 / "skill" enter"#).await.shows("0 of 5");
    session.press(r#"/ ctrl-u "supplier=SUP-1" enter"#).await.shows("3 of 5");
}

#[tokio::test]
async fn a_chinese_label_filters_by_what_it_stands_for() {
    let filter = Language::Chinese.during(async { for_the_engine("待处理 !待处理 电容") }).await;
    assert_eq!(filter, "stage=to_act !stage=to_act 电容");
}

#[tokio::test]
async fn nothing_acts_on_rows_that_the_filter_hides() {
    let mut session = TestConsole::demo().await;
    session.press(r#"/ "SUP-3" enter A"#).await.shows("Handle alerts: 1").press("esc esc").await;
    session.press(r#"ctrl-a / "SUP-3" enter enter"#).await.shows("hides 2 of the 3 marked");
    session.press("enter y").await;
    assert_eq!(session.orders(), [order("MAT-003", 65)]);
}

#[tokio::test]
async fn a_preview_of_an_old_route_says_so_and_refreshes() {
    let mut session = TestConsole::demo().await;
    session.press(r#"j b "sta" enter enter enter"#).await.shows("goes by the old route");
    session.press("R").await.hides("old route").shows("Order 90 × Power module").press("y").await;
    assert_eq!(session.orders(), [order("MAT-002", 90)]);
}

#[tokio::test]
async fn a_blocked_alert_is_bound_refreshed_and_sent_from_its_preview() {
    let mut session = TestConsole::demo().await;
    change(
        &mut session,
        "UPDATE materials SET bound_skill_id = 'standard_replenis' WHERE sku = 'MAT-003'",
    )
    .await;
    session.press("enter").await.shows("▶ standard_replenish").shows("b bind and refresh");
    session.press("b enter enter").await.shows("Order 65 × Connector").press("y").await;
    assert_eq!(session.orders(), [order("MAT-003", 65)]);
}

#[tokio::test]
async fn a_cause_is_mended_for_all_its_alerts() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 15)).await;
    change(&mut session, "UPDATE materials SET bound_skill_id = 'standrd_replenish'").await;
    session
        .press("9")
        .await
        .shows_row(&["15", "misspelt skill: standrd_replenish"])
        .shows("15 opened");
    session.press("enter").await.shows("M0014").press("enter enter enter R").await;
    session.shows("Nothing is held up").shows("15 to act");
}

#[tokio::test]
async fn bulk_results_are_grouped_by_cause_and_can_be_tried_again() {
    let mut session = TestConsole::demo().await;
    change(&mut session, "UPDATE materials SET bound_skill_id = NULL WHERE sku <> 'MAT-003'").await;
    session.press("A y").await.shows("2 × ").shows("try 2 again");
    change(&mut session, "UPDATE materials SET bound_skill_id = 'standard_replenish'").await;
    session.press("a").await.shows("2 to send").press("y").await;
    assert_eq!(session.orders().len(), 3);
}

#[tokio::test]
async fn jumping_copying_and_earlier_messages() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 1000)).await;
    session.press(r#"J "m0900" enter"#).await.shows_row(&["▶", "M0900"]).shows("901/1000");
    session
        .press(r#"Y enter J "none" enter esc L"#)
        .await
        .shows("clipboard: M0900")
        .shows("none has no");
    assert_eq!(session.saved, ["M0900"]);
}

#[tokio::test]
async fn a_handover_lists_what_was_sent_waits_and_is_snoozed() {
    let mut session = needing_approval().await;
    run_elsewhere(&session, "MAT-003").await;
    run_elsewhere(&session, "MAT-002").await;
    session.notice().await.press("g j s enter n").await.paste("[ask](http://x) <b>").await;
    let actor = session.app.status().unwrap().actor.clone();
    session.press("enter").await.shows_row(&["¶ [ask]", &actor]);
    session.press("W enter").await.shows("Snoozed (1)").press("w enter").await;
    let text = &session.saved[0];
    for part in [
        "MAT-003 Connector · Order 65 × Connector · It waits for approval.",
        "36 h · 1.5 days · EXP-0001",
        "MAT-001 Battery cell · until",
        &format!(r"\[ask\](http://x) \<b\> · {actor}"),
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

#[tokio::test]
async fn a_key_of_ones_own_wins_over_a_newer_default() {
    let mut session = TestConsole::demo().await;
    assert_eq!(session.app.settings.read("console.yaml", "keys: {snooze: f}"), []);
    session.press("f").await.shows("Snooze MAT-003");
}

#[tokio::test]
async fn a_rules_own_column_filters_and_sorts() {
    let mut session = TestConsole::prepared(|workspace| {
        let column =
            "hold: 30m\n    columns: {Days: material.safety_stock / material.current_stock * 2}";
        rewrite(workspace.join(crate::config::FILE), |text| text.replace("hold: 30m", column));
    })
    .await;
    let keys = |session: &TestConsole| {
        Vec::from_iter(session.app.data.alerts.held().map(|(_, alert)| alert.key.clone()))
    };
    session.press(r#"/ "days<9" enter"#).await;
    assert_eq!(keys(&session), ["MAT-002", "MAT-001"]);
    session.press("esc o j j j j j j j enter").await.shows("↓ Days");
    assert_eq!(keys(&session), ["MAT-001", "MAT-002", "MAT-003"]);
    session.press("O").await;
    assert_eq!(keys(&session), ["MAT-003", "MAT-002", "MAT-001"]);
}

#[tokio::test]
async fn the_alerts_still_to_act_on_lead_the_handover() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 203)).await;
    session.press("s enter W enter").await.shows("Still to act on (202)").press("w enter").await;
    let lines = Vec::from_iter(session.saved[0].lines().filter(|line| !line.is_empty()));
    assert_eq!(lines[1], "## Still to act on (202)");
    assert!(
        lines[2].starts_with("- M0001") && lines[2].contains("1/9000 · Order 8"),
        "{}",
        lines[2]
    );
    assert_eq!(lines[202..204], ["- and 2 more", "## Waiting for a person (0)"]);
}

#[tokio::test]
async fn a_bulk_approval_takes_a_reason_and_no_letter_of_it_approves() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 2)).await;
    session.press(r#"A y esc 2 ctrl-a a "ok·by·boss,·not·x""#).await.shows("ok by boss, not x");
    assert_eq!(session.orders(), []);
    session.press(r#"enter tab "y" enter enter"#).await.shows("y confirm 2");
    assert_eq!(session.orders(), []);
    session.press("y").await.shows("2 of 2 done");
    let entries = session.client.ask(ask::Audit { window: Default::default() }).await.unwrap();
    let approvals = entries.iter().filter(|entry| entry.action == "approve");
    let reasons = Vec::from_iter(approvals.map(|entry| entry.reason.as_deref()));
    assert_eq!(reasons, [Some("ok by boss, not xy"); 2]);
}
