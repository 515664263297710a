//! Whether a long-lived process can do its work.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Engine, stream_state};
use crate::domain::protocol::SyncMode;
use crate::support::words::tr;

/// Far longer than a run or a snapshot takes.
pub const STUCK_AFTER: Duration = Duration::from_mins(15);
/// One failure is a mishap that the next round mends.
const FAILURES_THAT_COUNT: u32 = 2;

/// A background loop without which alerts are not acted on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Upkeep,
    Recovery,
    Dispatch,
}

impl Duty {
    fn name(self) -> String {
        match self {
            Self::Upkeep => tr!("the review of alerts"),
            Self::Recovery => tr!("the recovery of runs"),
            Self::Dispatch => tr!("automatic dispatch"),
        }
    }
}

struct Pulse {
    progress_at: Instant,
    /// In a row.
    failures: u32,
    last_failure: String,
}

#[derive(Default)]
pub struct Pulses(Mutex<BTreeMap<Duty, Pulse>>);

struct Trouble {
    /// Fixed words, which anyone may read.
    summary: String,
    cause: String,
}

impl Pulses {
    pub fn progress(&self, duty: Duty) {
        let pulse = Pulse { progress_at: Instant::now(), failures: 0, last_failure: String::new() };
        self.all().insert(duty, pulse);
    }

    pub fn failure(&self, duty: Duty, cause: String) {
        if let Some(pulse) = self.all().get_mut(&duty) {
            pulse.failures = pulse.failures.saturating_add(1);
            pulse.last_failure = cause;
        }
    }

    pub fn clear(&self) {
        self.all().clear();
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |Trouble { summary, cause }| format!("{summary}: {cause}");
        self.troubles(Instant::now()).into_iter().map(warning).collect()
    }

    fn troubles(&self, now: Instant) -> Vec<Trouble> {
        let trouble = |(duty, pulse): (&Duty, &Pulse)| {
            if pulse.failures >= FAILURES_THAT_COUNT {
                let summary = tr!("{duty} keeps failing", duty = duty.name());
                return Some(Trouble { summary, cause: pulse.last_failure.clone() });
            }
            (now.duration_since(pulse.progress_at) > STUCK_AFTER).then(|| Trouble {
                summary: tr!("{duty} is stuck", duty = duty.name()),
                cause: tr!(
                    "it has made no progress for {time}; restart this process",
                    time = humantime::format_duration(STUCK_AFTER).to_string()
                ),
            })
        };
        self.all().iter().filter_map(trouble).collect()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<Duty, Pulse>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why this process cannot work, in words that give nothing away. An error means that the state
/// cannot be read.
pub async fn obstacles(engine: &Engine) -> Result<Vec<String>> {
    let workspace = &*engine.workspace;
    let mut obstacles = Vec::new();
    let locks = workspace.store.locks();
    if !locks.surely_is(&locks.process()) {
        obstacles.push(tr!("this process stalled past its lease, or lost the state database"));
    }
    let is_source_lost = match stream_state::mode(workspace).await? {
        SyncMode::Batch => engine.source_watch.is_unreadable(),
        mode => stream_state::is_down(workspace, mode).await?,
    };
    if is_source_lost {
        obstacles.push(tr!("the source cannot be read"));
    }
    let troubles = engine.pulses.troubles(Instant::now());
    obstacles.extend(troubles.into_iter().map(|trouble| trouble.summary));
    Ok(obstacles)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_in_trouble_when_it_fails_again_or_stands_still() {
        let pulses = Pulses::default();
        pulses.progress(Duty::Dispatch);
        pulses.failure(Duty::Dispatch, "first".to_owned());
        assert!(pulses.warnings().is_empty());
        pulses.failure(Duty::Dispatch, "second".to_owned());
        assert!(pulses.warnings().concat().ends_with(": second"));
        pulses.progress(Duty::Dispatch);
        assert!(pulses.warnings().is_empty());
        assert_eq!(pulses.troubles(Instant::now() + STUCK_AFTER * 2).len(), 1);
    }
}
