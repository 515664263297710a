//! Replaying past decisions, by itself and in the binding editor.

use super::TestConsole;

#[tokio::test]
async fn the_editor_prices_a_change_by_the_past_and_a_replay_then_shows_it() {
    let mut session = TestConsole::demo().await;
    session.press("E enter").await.shows("Nothing was decided in that time.");
    session.press("esc enter y").await;
    session.press("E enter").await.shows_row(&["Agreement", "1 of 1 (100%)"]);

    session.press(r#"esc J "MAT-003" enter b "supplier_expedite""#).await;
    session.shows("Over the last 90 days, 1 of 1 decisions");
    session.press("ctrl-s E enter").await.shows_row(&["Agreement", "0 of 1 (0%)"]);
    session.shows_row(&["MAT-003", "then", "standard_replenish"]).shows_row(&["now", "nothing"]);
    assert_eq!(session.orders().len(), 1);
}
