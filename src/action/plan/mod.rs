//! Plans: several skills as one action, with checked hand-offs and local repair.
//!
//! A plan belongs to one run. One coordinator owns its state, and each node works on a copy. To
//! send anything, a node asks the runner, like anyone else.

pub mod artifacts;
mod baselines;
mod borrowed;
mod briefing;
mod checks;
mod coordinator;
mod expand;
mod foresee;
mod governance;
mod handoff;
mod inspect;
mod instructions;
mod node;
mod repair;
mod resume;
mod review;
mod start;
mod trial;

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;

use crate::action::runner::{HeldRun, Runner};
use crate::action::sandbox::Files;
use crate::domain::expr::evaluate;
use crate::domain::machine::Subject;
use crate::domain::machine::plans::{result_of, values_of};
use crate::domain::protocol::{Fields, Plan, PlanNode, Tokens};
use crate::domain::skill::Loaded;
use crate::routing::workspace::Workspace;
use crate::support::words::Text;

pub use foresee::of_skill;
pub use governance::pinned;
pub use resume::{amend, begun, resumed};
pub use start::{Request, by_hand, draft};
pub use trial::compare;

/// What a model is asked to do, with nothing else in its context.
pub struct Assignment {
    pub instructions: String,
    pub task: Fields,
    /// The skill whose files it may read and run.
    pub skill: Option<Arc<Loaded>>,
    pub files: Arc<Files>,
}

#[derive(Default)]
pub struct Work {
    pub words: String,
    pub files: Vec<(String, Vec<u8>)>,
    pub tokens: Tokens,
    pub shortfall: Option<Shortfall>,
    /// The last line that its last command printed, if that failed.
    pub last_failure: Option<String>,
}

pub enum Shortfall {
    /// Another try may go better.
    Failed(Text),
    /// Something is missing on this machine.
    Lacks(Text),
}

pub type Follower = dyn for<'f> Fn(&'f Runner, &'f HeldRun, Assignment) -> BoxFuture<'f, Result<Work>>
    + Send
    + Sync;

/// Works a plan out. It writes nothing, so it serves a preview too.
#[derive(Clone, Copy)]
pub struct Planner<'p> {
    pub workspace: &'p Workspace,
    pub subject: &'p Subject,
    pub run: Option<&'p HeldRun>,
}

/// Carries a plan out.
#[derive(Clone)]
pub struct Coordinator {
    runner: Runner,
    run: HeldRun,
    /// None where no model is connected.
    follower: Option<Arc<Follower>>,
    /// Gives the plan as it reaches a node, which checks what arrives against what was made.
    deliver: fn(&Plan, &PlanNode) -> Plan,
}

impl Coordinator {
    pub fn new(runner: &Runner, run: &HeldRun, follower: Option<Arc<Follower>>) -> Self {
        Self { runner: runner.clone(), run: run.clone(), follower, deliver: |plan, _| plan.clone() }
    }

    fn workspace(&self) -> &Workspace {
        &self.runner.workspace
    }

    fn planner(&self) -> Planner<'_> {
        Planner { workspace: self.workspace(), subject: &self.run.subject, run: Some(&self.run) }
    }
}
