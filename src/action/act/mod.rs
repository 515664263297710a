//! From a proposal to a backend, and the ways in which a run that has stopped goes on.

mod change;
mod judge;
mod resume;
mod submit;

use std::sync::Arc;

use crate::action::plan::{self, Follower};
use crate::action::runner::{PlanRunner, Runner};

pub use change::{add_order, change_order, order_anew};
pub use judge::{Preview, afford, preview};
pub use resume::{Retried, approve, go_on, retry, run_skill};
pub use submit::{Acted, Entrant, Submission, submit};

/// Who acts, and the model that follows a plan's instructions, if one is connected.
#[derive(Clone)]
pub struct Actor<'a> {
    pub runner: &'a Runner,
    pub follower: Option<Arc<Follower>>,
}

impl Actor<'_> {
    fn plan_runner(&self) -> PlanRunner {
        let (runner, follower) = (self.runner.clone(), self.follower.clone());
        Arc::new(move |run, plan| {
            let coordinator = plan::Coordinator::new(&runner, &run, follower.clone());
            Box::pin(async move { coordinator.drive(plan).await })
        })
    }
}
