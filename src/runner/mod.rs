//! Locks, loads, has the ledger decide, commits, and performs. Nothing else writes runs or calls.

mod admission;
pub mod brakes;
pub mod calls;
mod claim;
mod decisions;
mod ending;
mod error_replies;
mod going_live;
pub mod health;
pub mod holds;
mod journal;
mod line;
mod load;
mod lookup;
mod perform;
mod recheck;
mod refusals;
pub mod report;
pub mod review;
pub mod runs;
pub mod seen;
pub mod spending;
mod trace;
mod verify;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use serde_json::Value;

use crate::protocol::{Outcome, Reason};
use crate::transport::Wire;
use crate::workspace::{Subject, Workspace};

pub use admission::{Applicant, admit, send_together};
pub use claim::{Claimant, Claimed, claim, open_unbound};
pub use decisions::{Settlement, approve, cancel, fellows, interruption, reject, resume, settle};
pub use ending::{Choice, Postscript, add_postscript, finish, recover, to_its_end, withdraw_moot};
pub use going_live::{reopen_what_the_mock_took, review_if_backends_changed};
pub use journal::LedgerTx;
pub use line::{Exchange, Intent, Line};
pub use load::action;
pub use perform::{doubt, perform, perform_all, release, which_were_mocks};
pub use refusals::Refused;
pub use trace::Trace;
pub use verify::verify;

/// How often work that loses a race is worked out anew. Each loss means that another run or a new
/// snapshot got ahead.
pub const MAX_ROUNDS: usize = 100;

/// A clone shares everything but who is asking.
#[derive(Clone)]
pub struct Runner {
    pub workspace: Arc<Workspace>,
    /// Whom the record names.
    pub actor: String,
    /// They came through a server.
    has_token: bool,
    wire: Arc<Wire>,
    process: Arc<Process>,
}

#[derive(Default)]
struct Process {
    /// The runs that a task is still working on.
    in_hand: Mutex<HashMap<i64, Weak<()>>>,
    /// Why no run waits for a model any more.
    stopping: OnceLock<Reason>,
}

impl Runner {
    pub fn new(workspace: Workspace, actor: String) -> Self {
        Self {
            workspace: Arc::new(workspace),
            actor,
            has_token: false,
            wire: Arc::default(),
            process: Arc::default(),
        }
    }

    /// The same process, with its runs in hand, under another definition.
    pub fn moved_to(&self, workspace: Workspace) -> Self {
        Self { workspace: Arc::new(workspace), wire: Arc::default(), ..self.clone() }
    }

    /// For the holder of a token.
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: actor.to_owned(), has_token: true, ..self.clone() }
    }

    /// In the workspace's folder anyone can act as anyone, so only a server can ask for a second person.
    fn may_approve_own_runs(&self) -> bool {
        self.workspace.config.self_approval.unwrap_or(!self.has_token)
    }

    pub fn wire(&self) -> &Wire {
        &self.wire
    }

    /// Ends every run of this process that waits for a model, now and from now on.
    pub fn stop_waiting_for_models(&self, why: Reason) {
        self.process.stopping.set(why).ok();
    }

    fn in_hand(&self) -> MutexGuard<'_, HashMap<i64, Weak<()>>> {
        let mut runs = self.process.in_hand.lock().unwrap_or_else(PoisonError::into_inner);
        runs.retain(|_, task| task.strong_count() > 0);
        runs
    }

    /// Before the commit that takes the run in hand, so that recovery never finds it orphaned.
    fn hold(&self, run: &crate::ledger::Run, subject: Subject) -> Run {
        let _held = Arc::new(());
        self.in_hand().insert(run.id, Arc::downgrade(&_held));
        Run {
            id: run.id,
            action: run.action,
            case: run.case,
            subject,
            trace: Trace::on_record(&self.workspace.store, run.id),
            worker: run.worker.clone(),
            is_asked_for: false,
            is_unattended: false,
            _held,
        }
    }
}

/// A run that this process has in hand. If it is dropped before it has ended, recovery ends it.
#[derive(Clone)]
pub struct Run {
    pub id: i64,
    /// Its calls are stored under this: its own id, or that of the first line of a shared call.
    pub action: i64,
    /// None for a run that may send nothing real.
    pub case: Option<i64>,
    pub subject: Subject,
    pub trace: Trace,
    worker: String,
    /// A person asked for its calls in doubt to go out again.
    is_asked_for: bool,
    /// No person is looking, so the holds apply to it.
    is_unattended: bool,
    _held: Arc<()>,
}

/// How some work ended, as far as whoever did it can tell.
#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: Reason,
    pub result: Value,
    /// The fingerprints that an approval would be for.
    pub awaiting: Vec<String>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: Reason) -> Self {
        Self { outcome, reason, result: Value::Null, awaiting: Vec::new() }
    }

    pub fn and(self, remark: impl Into<crate::words::Text>) -> Self {
        Self { reason: self.reason.and(remark), ..self }
    }
}
