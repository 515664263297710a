use super::{TestConsole, rewrite};
use crate::demo::business::Business;
use crate::domain::protocol::{Target, ask};

async fn bound(session: &TestConsole, key: &str) -> Vec<String> {
    session.client.ask(ask::Binding { target: Target::key(key) }).await.unwrap()
}

#[tokio::test]
async fn a_rebinding_takes_effect_at_the_refresh() {
    let mut session = TestConsole::demo().await;
    session
        .press(r#"j b "sta" tab"#)
        .await
        .shows("- supplier_expedite")
        .shows("+ standard_replenish");
    session.shows("supplier_expedite → standard_replenish");
    assert_eq!(bound(&session, "MAT-002").await, ["supplier_expedite"]);

    session
        .press(r#"enter "no·rush·fees" enter"#)
        .await
        .shows("source has changed (R)")
        .shows("● supplier_expedite");
    assert_eq!(bound(&session, "MAT-002").await, ["standard_replenish"]);
    session.press("R").await.hides("source has changed").shows("● standard_replenish");
    session.press("4").await.shows_row(&["MAT-002", "no rush fees"]);
}

#[tokio::test]
async fn the_editor_refuses_an_unknown_skill() {
    let mut session = TestConsole::demo().await;
    session
        .press(r#"b "standart_replensh" ctrl-s enter"#)
        .await
        .shows("did you mean")
        .shows("Bindings of MAT-003");
    assert_eq!(bound(&session, "MAT-003").await, ["standard_replenish"]);
}

#[tokio::test]
async fn a_pasted_list_goes_whole_to_the_editor() {
    let mut session = TestConsole::demo().await;
    session
        .press("b")
        .await
        .paste("supplier-expedite\nstandard_replenish\n")
        .await
        .press("ctrl-s")
        .await;
    assert_eq!(bound(&session, "MAT-003").await, ["supplier_expedite", "standard_replenish"]);
}

#[tokio::test]
async fn a_row_changed_meanwhile_is_not_overwritten() {
    let mut session = TestConsole::demo().await;
    session.press(r#"b "supplier" enter"#).await;
    let business = Business::open(session.workspace.path()).await.unwrap();
    business
        .execute("UPDATE materials SET bound_skill_id = 'substitute_swap' WHERE sku = 'MAT-003'")
        .await
        .unwrap();
    session
        .press("enter")
        .await
        .shows("That did not work")
        .press("esc")
        .await
        .shows("- substitute_swap");
    assert_eq!(bound(&session, "MAT-003").await, ["substitute_swap"]);
}

#[tokio::test]
async fn a_bulk_change_can_be_undone() {
    let mut session = TestConsole::demo().await;
    session.press("4 B").await.paste("material.safety_stock >= 100").await;
    session.press(r#"enter "stand" enter enter"#).await.shows("Rows written to the source: 2");
    session.shows_row(&["MAT-001", "after the next refresh"]);
    session.press("u enter").await;
    assert_eq!(
        bound(&session, "MAT-001").await,
        ["standard_replenish"],
        "the focus starts on Cancel"
    );
    session.press("u y").await.shows("undone by 2");
    assert_eq!(bound(&session, "MAT-001").await, ["substitute_swap"]);
}

#[tokio::test]
async fn a_skill_is_published_rolled_back_and_retired() {
    let mut session = TestConsole::demo().await;
    let folder = session.workspace.path().join("skills/standard-replenish");
    rewrite(folder.join("SKILL.md"), |text| text.replace("1.0.0", "1.1.0"));
    session
        .press("5 j j j +")
        .await
        .paste(folder.to_str().unwrap())
        .await
        .press("enter")
        .await
        .shows_row(&["1.1.0", "draft"]);
    session.press("p y").await.shows("Skill standard_replenish 1.1.0");
    session.press("u y").await.shows("Skill standard_replenish 1.0.0");
    session.press("x").await.shows("MAT-003").press("y").await;
    if !session.app.dialogs.is_empty() {
        session.press("esc").await;
    }
    session.press("1").await.shows("✗ standard_replenish");
}

#[tokio::test]
async fn an_import_shows_up_in_the_snapshot_differences() {
    let mut session = TestConsole::demo().await;
    session.app.tour.on_offer = true;
    assert!(session.app.offers_tour());
    let file = session.workspace.path().join("count.csv");
    std::fs::write(&file, "sku,Counted,Shelf\nMAT-003,500,B2\n").unwrap();
    session.press(r#": "import" enter"#).await.paste(file.to_str().unwrap()).await;
    session
        .press(r#"tab "materials" tab "Counted=current_stock" enter"#)
        .await
        .shows("match no column: Shelf");
    session
        .press("y R")
        .await
        .shows("1 resolved")
        .press("7")
        .await
        .shows("current_stock  15 → 500");
    assert!(!session.app.offers_tour());
}

#[tokio::test]
async fn a_refresh_can_be_cancelled() {
    let mut session = TestConsole::demo().await;
    session.hurry("R j").shows("esc cancel").shows_row(&["▶", "MAT-002"]);
    session.hurry("esc").settle().await.shows("Refresh cancelled").shows("snapshot 1");
}

#[tokio::test]
async fn the_audit_log_is_verified_and_exported() {
    let mut session = TestConsole::demo().await;
    session
        .press("b ctrl-u enter enter 8")
        .await
        .shows("MAT-003")
        .press("c")
        .await
        .shows("The chain is intact");
    session.press("esc w enter").await;
    assert!(session.saved[0].contains("MAT-003"));
}

#[tokio::test]
async fn a_reset_needs_its_phrase() {
    let mut session = TestConsole::demo().await;
    session.press(r#"enter y : "reset" enter enter"#).await.shows("✗ type `reset` to confirm");
    session
        .press(r#""reset" enter"#)
        .await
        .shows_row(&["MAT-003", "○ to act"])
        .shows("Nothing has been sent");
}

#[tokio::test]
async fn help_and_the_palette_run_what_is_chosen_and_explain_what_cannot_be() {
    let mut session = TestConsole::demo().await;
    session.press(r#"? "relations·and·rules" enter"#).await.shows("Definition");
    session.press(r#": "approve" enter"#).await.shows("Works in: Queue, Runs");
    session.press("esc :").await.shows("Recent").shows_row(&["▶", "network"]);
}

#[tokio::test]
async fn a_bulk_change_starts_from_the_lists_filter() {
    let mut session = TestConsole::demo().await;
    session.press(r#"4 / "supplier=SUP-2" enter B enter "stand" enter enter"#).await;
    session.shows("Rows written to the source: 1");
    assert_eq!(bound(&session, "MAT-002").await, ["standard_replenish"]);
}

#[tokio::test]
async fn a_standing_route_that_nothing_would_use_says_so() {
    let mut session = TestConsole::demo().await;
    session.press("4 N enter").await;
    session
        .press(r#""supplier=SUP-2" enter "stand" tab"#)
        .await
        .shows("nothing will use this route");
    session.press("enter enter").await.shows("nothing will use it today").hides("Routes changed");
}

#[tokio::test]
async fn the_check_shows_what_a_draft_of_the_rules_would_do() {
    let mut session = TestConsole::demo().await;
    let draft = "alerts: [{id: low_stock, object_type: material, when: 'true'}]";
    std::fs::write(session.workspace.path().join("config/draft.yaml"), draft).unwrap();
    session.press("!").await.shows("New: 2 (SUB-001A, SUB-001B)");
}
