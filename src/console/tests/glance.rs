//! What the console shows without being asked: the header, the list, the route and the network.

use std::time::Duration;

use super::dispatcher::{change, run_elsewhere};
use super::{TestConsole, many_alerts, rewrite};
use crate::console::event::Event;
use crate::domain::protocol::{Target, ask};

#[tokio::test]
async fn a_dispatchers_words_come_first_and_formulas_are_one_key_away() {
    let mut session = TestConsole::demo().await;
    session.press("enter").await.shows_row(&["MOCK", "Order 65 × Connector"]);
    session.shows("Supplied by Connector depot").shows("Safety stock 80").hides("??").hides("{");
    session.press(".").await.shows("??").shows(r#""qty": 65"#).press(". y").await;
    session.shows_row(&["ERP", "✓ PO-MAT-003-0001", "Order 65 × Connector"]).hides("SKILL.md");
    session.press(".").await.shows("SKILL.md").shows("✓ explain");
}

#[tokio::test]
async fn the_conclusion_is_whole_on_a_small_screen() {
    let mut session = TestConsole::demo().await;
    session.resize(80, 24).await.press("enter y esc").await.shows("So: PO-MAT-003-0001");
}

#[tokio::test]
async fn what_needs_a_person_is_on_top_and_the_cursor_moves_on() {
    let mut session = TestConsole::demo().await;
    change(&mut session, "UPDATE materials SET bound_skill_id = NULL WHERE sku = 'MAT-001'").await;
    session.shows("2 to act · 1 need you").press("enter y").await.shows("1 on the way");
    let keys: Vec<_> =
        session.app.data.alerts.held().map(|(_, alert)| alert.key.as_str()).collect();
    assert_eq!(keys, ["MAT-001", "MAT-002", "MAT-003"]);
    session.shows_row(&["▶", "MAT-002", "supplier_expedite", "to act"]);
    session.shows_row(&["MAT-003", "PO-MAT-003-0001", "awaited"]);
}

#[tokio::test]
async fn a_rule_brings_its_own_columns_and_a_lead_time_gives_an_arrival() {
    let mut session = TestConsole::prepared(|workspace| {
        let column =
            "hold: 30m\n    columns: {Out in: material.current_stock / material.daily_use}";
        rewrite(workspace.join(crate::config::FILE), |text| text.replace("hold: 30m", column));
    })
    .await;
    change(&mut session, "UPDATE materials SET daily_use = 4, lead_time_days = 7").await;
    session.shows("OUT IN").shows_row(&["MAT-003", "15/80", "3.75"]).shows("due ");
}

#[tokio::test]
async fn a_wider_screen_never_shows_fewer_columns() {
    let mut session = TestConsole::demo().await;
    session.press(r#"m "wen" enter R"#).await;
    let mut before = 0;
    for width in 80..200 {
        let screen = session.resize(width, 36).await.shows_row(&["MAT-003", "wen"]).screen();
        let titles = ["NAME", "LEVEL", "TREND", "ROUTE", "AGE ", "OWNER"];
        let count = titles.iter().filter(|title| screen.contains(&format!(" {title}"))).count();
        assert!(count >= before, "{screen}");
        before = count;
    }
}

#[tokio::test]
async fn a_failing_backend_is_in_the_header() {
    let mut session = TestConsole::prepared(|workspace| {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let url = format!("url: \"http://{closed}\"");
        rewrite(workspace.join(crate::config::FILE), |text| text.replace("url: mock", &url));
    })
    .await;
    session.hides("down").press("enter y").await.shows("✗ ERP down");
    session.press("9").await.shows_row(&["ERP", "✗ down"]).shows_row(&["cannot connect", "retry"]);
}

#[tokio::test]
async fn the_points_switch_on_a_rebind_and_near_misses_fold_away() {
    let mut session = TestConsole::demo().await;
    session.press("j").await.shows_row(&[
        "MAT-002",
        "━",
        "● supplier_expedite",
        "gate",
        "Supplier",
    ]);
    session.hides("would qualify").press(r#"b "sta" enter enter R"#).await.shows("route switched");
    session.shows_row(&["╌", "· supplier_expedite", "not bound"]);
    session.shows_row(&["┗━", "● standard_replenish", "ERP"]).hides("partial_swap");
    session.press(".").await.shows("partial_swap");
}

#[tokio::test]
async fn a_token_travels_during_a_run_and_then_the_screen_rests() {
    let mut session = TestConsole::demo().await;
    session.app.settings.pace = Duration::from_millis(100);
    session.press("enter y").await;
    let mut places = Vec::new();
    while session.app.is_working() {
        let screen = session.screen();
        let track = screen.lines().find(|line| line.contains("● standard_replenish")).unwrap();
        places.push(track.chars().position(|glyph| glyph == '◆').unwrap());
        session.app.now = session.app.now.after(Duration::from_millis(100));
        session.feed(Event::Tick);
        session.settle().await;
    }
    assert!(places.is_sorted() && places.first() < places.last(), "{places:?}");
    session.hides("◆").shows("✓ PO-MAT-003-0001 · Order 65");
}

#[tokio::test]
async fn the_network_is_walked_from_a_part_through_its_supplier_and_back() {
    let mut session = TestConsole::demo().await;
    change(&mut session, "UPDATE materials SET supplier_id = 'SUP-3'").await;
    session.press("w").await.shows_row(&["Supplied by", "▶ SUP-3"]).shows("standard_replenish");
    session.press("enter").await.shows("MAT-003 › SUP-3").shows_row(&["▶ MAT-001", "40/100"]);
    session.press("j enter G enter").await.shows("MAT-002 › supplier_expedite");
    session.press("esc esc").await.shows_row(&["▶ MAT-002", "30/120"]);
}

#[tokio::test]
async fn new_alerts_are_marked_and_new_runs_can_be_followed() {
    let mut session = TestConsole::prepared(|workspace| many_alerts(workspace, 3)).await;
    session.app.started_at = crate::domain::protocol::Time::now();
    session.app.now = session.app.started_at;
    change(
        &mut session,
        "INSERT INTO materials (sku, name, current_stock, safety_stock) VALUES ('N', 'Nut', 1, 9)",
    )
    .await;
    session.shows("✦ Nut").hides("✦ 零件").press("f").await.shows("FOLLOW");
    run_elsewhere(&session, "M0002").await;
    session.notice().await.shows_row(&["▶", "M0002"]).shows("Trace run 1 · M0002");
    session.press("j").await.hides("FOLLOW");
}

#[tokio::test]
async fn a_resolved_alert_has_a_full_gauge_and_nothing_red() {
    let mut session = TestConsole::demo().await;
    session
        .client
        .ask(ask::Run { target: Target::key("MAT-003"), ..Default::default() })
        .await
        .unwrap();
    change(&mut session, "UPDATE materials SET current_stock = 500").await;
    session.press("H").await.shows_row(&["MAT-003", "━━━━━━", "500/80", "resolved"]).hides("✗");
}

#[tokio::test]
async fn a_refused_run_does_not_hide_the_order_on_its_way() {
    let mut session = TestConsole::demo().await;
    run_elsewhere(&session, "MAT-003").await;
    let (target, skill) = (Target::key("MAT-003"), Some("supplier_expedite".to_owned()));
    session
        .client
        .ask(ask::Run { target, skill, again: true, ..Default::default() })
        .await
        .unwrap();
    session.notice().await.shows_row(&["MAT-003", "PO-MAT-003-0001", "awaited"]).hides("✗");
}
