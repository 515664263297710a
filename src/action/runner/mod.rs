//! Drives the machine: locks, loads, commits, and carries effects out. Nothing else writes runs or calls.

pub mod brakes;
pub mod calls;
mod claim;
mod decisions;
mod driver;
mod effects;
mod ending;
mod followed;
mod going_live;
pub mod health;
pub mod history;
pub mod holds;
mod journal;
pub mod load;
pub mod orders;
pub mod plans;
pub mod recheck;
mod refusals;
pub mod report;
pub mod review;
pub mod runs;
pub mod seen;
pub mod spending;
mod trace;
mod transaction;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use crate::action::transport::Wire;
use crate::domain::machine::Subject;
use crate::domain::protocol::Reason;
use crate::routing::workspace::Workspace;

pub use claim::{Claim, claim, claim_errand, claimant, open_unbound};
pub use decisions::{cancel, interruption, reject, requeue, settle};
pub use driver::{Job, Pace, drive};
pub use effects::PlanRunner;
pub use ending::{
    Postscript, abandon, add_postscript, finish, note, recover, to_its_end, withdraw_moot,
};
pub use going_live::{reopen_what_the_mock_took, review_if_backends_changed};
pub use refusals::Refused;
pub use trace::{Trace, events, trace_of};
pub use transaction::LedgerTx;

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
    pub fn may_approve_own_runs(&self) -> bool {
        self.workspace.config.self_approval.unwrap_or(!self.has_token)
    }

    pub fn wire(&self) -> &Wire {
        &self.wire
    }

    /// The name that this process works under just now.
    pub fn worker(&self) -> String {
        self.workspace.store.locks().process()
    }

    pub fn is_stopping(&self) -> bool {
        self.process.stopping.get().is_some()
    }

    /// Ends every run of this process that waits for a model, now and from now on.
    pub fn stop_waiting_for_models(&self, why: Reason) {
        self.process.stopping.set(why).ok();
    }

    fn in_hand(&self) -> MutexGuard<'_, HashMap<i64, Weak<()>>> {
        self.process.in_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_at_work_on(&self, run: i64) -> bool {
        self.in_hand().get(&run).is_some_and(|task| task.strong_count() > 0)
    }

    /// Before the commit that takes the run in hand, so that recovery never finds it orphaned.
    pub fn hold(&self, run: &crate::domain::ledger::Run, subject: Subject) -> HeldRun {
        let _held = Arc::new(());
        let mut in_hand = self.in_hand();
        if in_hand.len() == in_hand.capacity() {
            in_hand.retain(|_, task| task.strong_count() > 0);
        }
        in_hand.insert(run.id, Arc::downgrade(&_held));
        HeldRun {
            id: run.id,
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
pub struct HeldRun {
    pub id: i64,
    /// None for a run that may send nothing real.
    pub case: Option<i64>,
    pub subject: Subject,
    pub trace: Trace,
    pub worker: String,
    /// A person asked for its calls in doubt to go out again.
    pub is_asked_for: bool,
    /// No person is looking, so the holds apply to it.
    pub is_unattended: bool,
    _held: Arc<()>,
}
