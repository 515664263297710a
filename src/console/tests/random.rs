//! Seeded random input at random sizes, with answers late and out of order.

use fastrand::Rng;
use ratatui::layout::Position;

use super::{TestConsole, many_alerts};
use crate::console::action::ACTIONS;
use crate::console::event::{Event, Input};
use crate::domain::protocol::Request;
use crate::support::words::printable;

const SIZES: [(u16, u16); 9] =
    [(0, 0), (1, 1), (39, 9), (40, 10), (64, 15), (80, 24), (119, 30), (160, 45), (300, 90)];
const PASTES: [&str; 4] = ["standard_replenish", "a\nb\r\nc", "电池👩‍🔧\u{1b}[2J\u{202e}", "/("];

fn random_input(random: &mut Rng, session: &TestConsole) -> Event {
    let screen = session.app.screen;
    let at = Position::new(random.u16(..=screen.width), random.u16(..=screen.height));
    let key = |name: &str| Event::Input(Input::Key(name.parse().unwrap()));
    match random.u8(..100) {
        0..4 => {
            let (width, height) = random.choice(SIZES).unwrap();
            Event::Resized(width, height)
        }
        4..7 => Event::Resized(random.u16(..130), random.u16(..40)),
        7..10 => Event::Input(Input::Paste(random.choice(PASTES).unwrap().to_owned())),
        10..16 => Event::Input(Input::Click(at)),
        16..19 => Event::Input(Input::Wheel(at, random.isize(-1..=1))),
        19..45 => key(random.choice(["esc", "esc", "enter", "y", "tab"]).unwrap()),
        _ => key(random
            .choice(ACTIONS.iter().flat_map(|spec| spec.keys).collect::<Vec<_>>())
            .unwrap()),
    }
}

/// Random text must not name files outside the test's folder.
fn is_contained(request: &Request) -> bool {
    !matches!(request, Request::Backup(_) | Request::Import(_) | Request::AddSkills(_))
}

#[tokio::test]
async fn random_input_never_panics_and_never_leaves_the_console_stuck() {
    for seed in 0..4 {
        let mut session =
            TestConsole::prepared(|workspace| many_alerts(workspace, 12 * seed as usize)).await;
        let mut random = Rng::with_seed(seed);
        for _ in 0..1000 {
            let event = random_input(&mut random, &session);
            session.feed(event);
            while !session.pending.is_empty() && random.u8(..4) > 0 {
                let (ticket, request) =
                    session.pending.remove(random.usize(..session.pending.len())).unwrap();
                let reply = match is_contained(&request) && random.u8(..30) > 0 {
                    true => session.client.send(request).await,
                    false => Err(anyhow::anyhow!("no answer\nthis time")),
                };
                session.feed(Event::Answered(ticket, reply));
            }
            assert!(
                session
                    .buffer()
                    .content
                    .iter()
                    .all(|cell| printable(cell.symbol()) == cell.symbol()),
                "seed {seed}"
            );
        }
        assert!(session.pending.iter().all(|(_, request)| is_contained(request)));
        session
            .resize(80, 24)
            .await
            .press(&"esc ".repeat(12))
            .await
            .notice()
            .await
            .shows("Alerts")
            .shows("q quit");
        assert!(!session.app.is_working() && session.app.typed_ahead.is_empty(), "seed {seed}");
    }
}

#[tokio::test]
async fn every_dialog_draws_at_every_small_size() {
    let mut session = TestConsole::demo().await;
    for keys in ["enter", "enter e", "b", "A", "s", "o", "?", ":", "5 x", "8 enter", "Y", "W enter"]
    {
        session.resize(80, 24).await.press(keys).await;
        assert!(!session.app.dialogs.is_empty(), "{keys}");
        for (width, height) in
            [0, 1, 2, 7, 39, 40, 41, 65].into_iter().flat_map(|w| (0..16).map(move |h| (w, h)))
        {
            session.resize(width, height).await.press("pagedown").await;
            assert_eq!(session.screen().lines().count(), usize::from(height));
        }
        session.press("esc esc").await;
    }
}
