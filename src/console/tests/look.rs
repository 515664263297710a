//! What can be read on screens of each size: tabs, whole names, a buyer's words, every relation.

use super::dispatcher::{change, needing_approval};
use super::{TestConsole, many_alerts, rewrite};
use crate::console::Caption;
use crate::support::words::Language;

#[tokio::test]
async fn the_tabs_follow_a_dispatchers_day_and_all_have_names_at_80_columns() {
    let mut session = needing_approval().await;
    session.press("enter y").await.resize(80, 24).await;
    let tabs = |screen: String| {
        let lines = screen.lines().skip(1).take_while(|line| !line.starts_with('╭'));
        Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ")
    };
    assert_eq!(
        tabs(session.screen()),
        "1 Alerts 2 Queue◆1 0 Orders 3 Runs 9 Overview \
         4 Bindings 5 Skills 6 Network 7 Snapshots 8 Audit"
    );
    assert_eq!(
        tabs(Language::Chinese.during(async { session.screen() }).await),
        "1 告警 2 队列◆1 0 订单 3 运行 9 总览 4 绑定 5 技能 6 网络 7 快照 8 审计"
    );
    session.press("] ]").await.shows("╭ Orders").click("8 Audit").await.shows("╭ Audit");
}

#[tokio::test]
async fn names_and_numbers_are_whole_in_the_lists() {
    const NAME: &str = "Cable harness 0.5 m, shielded";
    let mut session = TestConsole::demo().await;
    change(&mut session, "UPDATE materials SET name = 'Cable harness 0.5 m, shielded'").await;
    session.press("enter y").await.notice().await;
    for (width, height) in [(120, 36), (160, 45), (200, 50)] {
        session.resize(width, height).await.press("1").await;
        session.shows_row(&["MAT-003", NAME, "15/80", "PO-MAT-003-0001", "awaited"]);
        session.shows_row(&["MAT-002", NAME, "30/120", "supplier_expedite", "to act"]);
        session.press("0").await.shows_row(&["PO-MAT-003-0001", NAME, "awaited"]);
        session.press("4").await.shows_row(&["MAT-003", NAME, "standard_replenish"]);
    }
    session.resize(80, 24).await.press("1").await.shows_row(&["MAT-002", NAME, "30/120"]);
}

#[tokio::test]
async fn an_approval_is_traced_in_a_buyers_words() {
    let mut session = needing_approval().await;
    session.shows("standard_replenish can handle it.").press("enter y 2").await;
    session.shows("Waits for approval: Order 65 × Connector").hides("inputs.qty");
    session.shows("So: It needs approval, as qty is 65, which is more than 10.");
    session.press(r#"a "agreed" enter y 3"#).await.shows("Checked and approved");
}

#[tokio::test]
async fn a_swap_shows_its_scores_before_and_after_and_under_a_caption_on_a_small_screen() {
    let scores = ["SUB-001A scores 0.80", "SUB-001B scores 0.20"];
    let mut session = TestConsole::demo().await;
    session.press("G enter").await.shows_row(&scores).press("y esc G").await.shows_row(&scores);
    session.shows("0.5 × 1.00 compatibility").hides("shortage =");
    session.app.tour.caption = Some(Caption::default());
    session.resize(80, 24).await.shows_row(&scores);
    session.shows("no approval is needed").shows("Sent: Cover 60").shows("So: MES-0001");
}

#[tokio::test]
async fn fifty_old_order_lines_hide_no_other_relation() {
    let mut session = TestConsole::prepared(|root| {
        crate::demo::tour::furnish(root).unwrap();
        let lines =
            String::from_iter((0..60).map(|n| format!("OLD-{n:02},MAT-001,0,2020-01-01\n")));
        let path = root.join("assets/data/purchases.csv");
        std::fs::write(path, format!("number,sku,qty,due\n{lines}")).unwrap();
    })
    .await;
    session.press(r#"J "MAT-001" enter"#).await.shows("(60) ▸").shows("Substitutable by (2) ▸");
    session.shows("Supplied by ▸").press("w").await.shows_row(&["purchases", " 60 "]);
    for (width, height) in [(160, 45), (80, 24)] {
        session.resize(width, height).await.shows("(60) ▸").shows("Substitutable by (2) ▸");
        session.shows("Supplied by ▸").shows("substitute_swap");
    }
    session.press(&"j ".repeat(30)).await.shows("▶ OLD-").shows("Supplied by ▸");
}

#[tokio::test]
async fn the_preview_of_a_wide_table_shows_what_was_read() {
    let mut session = TestConsole::prepared(|root| {
        let columns = Vec::from_iter((0..30).map(|n| format!("extra_{n}")));
        rewrite(root.join("assets/schema.sql"), |schema| {
            let added = columns.iter().map(|name| format!("{name} INTEGER DEFAULT 7, "));
            let start = "CREATE TABLE materials (";
            schema.replace(start, &format!("{start}{}", String::from_iter(added)))
        });
        rewrite(root.join("bkn/object_types/material.bkn"), |text| {
            let added = columns.iter().map(|name| format!("| {name} | | integer | | {name} |\n"));
            text.replace("| sku | SKU", &(String::from_iter(added) + "| sku | SKU"))
        });
    })
    .await;
    session.press("enter").await.shows_row(&["Data", "Current stock 15 · Safety stock 80"]);
}

#[tokio::test]
async fn on_a_small_screen_a_long_list_has_the_room_of_the_calls_until_they_are_asked_for() {
    let mut session = TestConsole::prepared(|root| many_alerts(root, 20)).await;
    session.resize(80, 24).await.shows("M0006").hides("╭ Calls");
    session.press("shift-tab").await.shows("╭ Calls");
}

#[tokio::test]
async fn the_skills_that_route_come_first() {
    let mut session = TestConsole::demo().await;
    session.press("5").await.shows("Skill consolidated_replenish");
    let skills = session.app.data.skills.held();
    let are_tools = Vec::from_iter(skills.map(|(_, skill)| skill.object_type.is_none()));
    assert!(are_tools.is_sorted() && are_tools.contains(&true), "{are_tools:?}");
}
