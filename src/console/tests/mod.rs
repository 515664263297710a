//! The real console state on the real engine, driven by keys, with the screen in memory.

mod ahead;
mod dispatcher;
mod glance;
mod look;
mod money;
mod operator;
mod orders;
mod random;
mod replay;
mod screens;
mod settings;
mod shift;
mod terminal;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use serde_json::Value;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::draw::draw;
use super::event::{Effect, Event, Input, Ticket};
use super::settings::Settings;
use crate::action::mock::Ledger;
use crate::domain::protocol::{Notice, Reply, Request, Time};
use crate::engine::client::{self, Client};

struct TestConsole {
    app: App,
    client: Client,
    /// Requests that the console has made, and that [`Self::settle`] has yet to serve.
    pending: VecDeque<(Ticket, Request)>,
    saved: Vec<String>,
    workspace: TempDir,
}

impl TestConsole {
    async fn demo() -> Self {
        Self::prepared(|_| {}).await
    }

    /// The demo workspace, changed before its first use.
    async fn prepared(change: impl FnOnce(&Path)) -> Self {
        let workspace = TempDir::new().unwrap();
        crate::demo::workspace::write(workspace.path()).unwrap();
        change(workspace.path());
        Self::open(workspace, client::Options::default()).await
    }

    async fn open(workspace: TempDir, options: client::Options) -> Self {
        let client = Client::open(workspace.path(), options).await.unwrap();
        let app = App::new(Settings { pace: Duration::ZERO, ..Settings::default() }, Time::now());
        let mut session =
            Self { app, client, pending: VecDeque::new(), saved: Vec::new(), workspace };
        session.resize(160, 45).await;
        session
    }

    fn feed(&mut self, event: Event) {
        // The clock stands still, so ages and toasts do not depend on the machine's speed.
        for effect in self.app.update(event, self.app.now) {
            match effect {
                Effect::Ask(ticket, request) => self.pending.push_back((ticket, *request)),
                Effect::Cancel(cancelled) => {
                    self.pending.retain(|(ticket, _)| *ticket != cancelled)
                }
                Effect::Save(_, bytes) => self.saved.push(String::from_utf8_lossy(&bytes).into()),
                Effect::Copy(text) => self.saved.push(text),
                Effect::Attach(ticket, path) => self
                    .feed(Event::Attached(ticket, crate::engine::client::given_file(None, &path))),
                Effect::CaptureMouse(_)
                | Effect::SwitchLanguage
                | Effect::StartGuide
                | Effect::StopGuide
                | Effect::Quit => {}
            }
        }
    }

    /// Serves requests until the console wants nothing more.
    async fn settle(&mut self) -> &mut Self {
        while let Some((ticket, request)) = self.pending.pop_front() {
            let mut reply = self.client.send(request).await;
            if let Ok(Reply::Calls(calls)) = &mut reply {
                calls
                    .iter_mut()
                    .for_each(|call| (call.at, call.duration_ms) = (self.app.now, Some(3)));
            }
            self.feed(Event::Answered(ticket, reply));
        }
        self
    }

    /// Key names, and `"quoted"` runs of letters with `·` for a space, with no wait for the engine.
    fn hurry(&mut self, keys: &str) -> &mut Self {
        for word in keys.split_whitespace() {
            let names = match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
                Some(text) => text.replace('·', " ").chars().map(String::from).collect(),
                None => vec![word.to_owned()],
            };
            names
                .iter()
                .for_each(|name| self.feed(Event::Input(Input::Key(name.parse().unwrap()))));
        }
        self
    }

    async fn press(&mut self, keys: &str) -> &mut Self {
        for word in keys.split_whitespace() {
            self.hurry(word).settle().await;
        }
        self
    }

    async fn paste(&mut self, text: &str) -> &mut Self {
        self.feed(Event::Input(Input::Paste(text.to_owned())));
        self.settle().await
    }

    async fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let place = screen
            .lines()
            .zip(0..)
            .find_map(|(line, y)| Some((line[..line.find(text)?].width() as u16, y)));
        let place = place.unwrap_or_else(|| panic!("no {text:?} on:\n{screen}"));
        self.feed(Event::Input(Input::Click(Position::from(place))));
        self.settle().await
    }

    async fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.feed(Event::Resized(width, height));
        self.settle().await
    }

    /// As after another process's change.
    async fn notice(&mut self) -> &mut Self {
        self.feed(Event::Notice(Notice::Changed));
        self.settle().await
    }

    fn buffer(&self) -> Buffer {
        let mut buffer = Buffer::empty(self.app.screen);
        draw(&self.app, &mut buffer);
        buffer
    }

    fn screen(&self) -> String {
        let buffer = self.buffer();
        let row = |y| {
            let mut line = String::new();
            while let Some(cell) = buffer.cell((line.width() as u16, y)) {
                line.push_str(cell.symbol());
            }
            line.trim_end().to_owned() + "\n"
        };
        (0..buffer.area.height).map(row).collect()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "no {text:?} on:\n{}", self.screen());
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} is on:\n{}", self.screen());
        self
    }

    /// Some line holds all of these.
    #[track_caller]
    fn shows_row(&mut self, parts: &[&str]) -> &mut Self {
        let screen = self.screen();
        assert!(
            screen.lines().any(|line| parts.iter().all(|part| line.contains(part))),
            "no {parts:?} on:\n{screen}"
        );
        self
    }

    /// What the mock itself received: path and body.
    fn orders(&self) -> Vec<(String, Value)> {
        let orders = Ledger::of_workspace(self.workspace.path()).orders().unwrap();
        orders.into_iter().map(|order| (order.path, order.body)).collect()
    }
}

fn rewrite(path: impl AsRef<Path>, change: impl FnOnce(String) -> String) {
    let before = std::fs::read_to_string(&path).unwrap();
    let after = change(before.clone());
    assert_ne!(before, after, "{} no longer reads as this test expects", path.as_ref().display());
    std::fs::write(path, after).unwrap();
}

/// Replaces the materials by `count` that are all short, the first the shortest.
fn many_alerts(workspace: &Path, count: usize) {
    let rows: String = (0..count)
        .map(|n| format!("M{n:04},零件 {n} 👩‍🔧,{n},9000,SUP-3,standard_replenish\n"))
        .collect();
    let header = "sku,name,current_stock,safety_stock,supplier_id,bound_skill_id";
    std::fs::write(workspace.join("assets/data/materials.csv"), format!("{header}\n{rows}"))
        .unwrap();
    std::fs::remove_file(workspace.join("assets/data/substitutes.csv")).unwrap();
}
