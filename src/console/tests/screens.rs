//! Whole screens. After a deliberate change: `INSTA_UPDATE=always cargo test screens`, then read the diff.

use super::TestConsole;

fn check(name: &str, session: &TestConsole) {
    // What is due after midnight shows its date.
    let clocks = vec![(r"\d\d:\d\d:\d\d", "hh:mm:ss"), (r"due \d\d[:-]\d\d", "due hh:mm")];
    insta::with_settings!({ filters => clocks, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, session.screen());
    });
}

#[tokio::test]
async fn alerts_after_a_swap() {
    let mut session = TestConsole::demo().await;
    check("alerts_160x45", session.press("G enter y esc G").await);
    check("alerts_80x24", session.resize(80, 24).await);
    check("alerts_50x14", session.resize(50, 14).await);
}

#[tokio::test]
async fn dialogs() {
    let mut session = TestConsole::demo().await;
    check("preview_80x24", session.resize(80, 24).await.press("enter").await);
    check("editor_80x24", session.press(r#"esc j b "sta" tab"#).await);
    check("batch_80x24", session.press("esc A").await);
}

#[tokio::test]
async fn the_network() {
    check("network_160x45", TestConsole::demo().await.press("6").await);
}

#[tokio::test]
async fn before_any_key() {
    check("alerts_120x36", TestConsole::demo().await.resize(120, 36).await);
}
