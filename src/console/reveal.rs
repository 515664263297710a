//! Shows the stored steps of a new run one at a time, so that the eye can follow them.

use std::time::Duration;

use crate::domain::protocol::{Time, TraceEvent};

/// A run that began longer ago than this is history, and is shown whole.
const NEWS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Reveal {
    run: Option<i64>,
    newest_seen: i64,
    pub shown: usize,
    pub cursor: usize,
    /// When the next step appears, if one is waiting.
    pub due: Option<Time>,
}

impl Reveal {
    pub fn advance(&mut self, trace: Option<(i64, &[TraceEvent])>, pace: Duration, now: Time) {
        let Some((run, events @ [first, ..])) = trace else {
            *self = Self { newest_seen: self.newest_seen, ..Self::default() };
            return;
        };
        if self.run != Some(run) {
            let is_news = run > self.newest_seen && now.since(first.at) < NEWS;
            let shown = if is_news { 1 } else { events.len() };
            *self = Self {
                run: Some(run),
                newest_seen: self.newest_seen.max(run),
                shown,
                cursor: 0,
                due: None,
            };
        }
        if pace.is_zero() {
            self.shown = events.len();
        } else if self.due.take_if(|due| *due <= now).is_some() {
            self.shown += 1;
        }
        self.shown = self.shown.min(events.len());
        self.due = (self.shown < events.len()).then(|| self.due.unwrap_or(now.after(pace)));
    }
}
