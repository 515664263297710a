//! Where steps are noted: on a run's record, or in memory for a preview or a question.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::protocol::{Step, StepStatus, Time, ToolUse, TraceEvent};
use crate::store::Store;
use crate::words::Text;

#[derive(Clone, Default)]
pub struct Trace {
    record: Option<(Store, i64)>,
    /// The node of a plan that this copy is about.
    node: Option<String>,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    /// The next step shows them.
    tools: Vec<ToolUse>,
    /// Those of a trace that is not on record.
    steps: Vec<TraceEvent>,
}

impl Trace {
    pub(super) fn on_record(store: &Store, run: i64) -> Self {
        Self { record: Some((store.clone(), run)), ..Self::default() }
    }

    pub fn at_node(&self, node: &str) -> Self {
        Self { record: self.record.clone(), node: Some(node.to_owned()), ..Self::default() }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn used(&self, tool: ToolUse) {
        self.waiting().tools.push(tool);
    }

    pub fn add(
        &self,
        step: Step,
        status: StepStatus,
        detail: impl Into<Text>,
        notes: Vec<Text>,
    ) -> Result<()> {
        let detail = match &self.node {
            Some(node) => detail.into().labelled(node),
            None => detail.into(),
        };
        let tools = std::mem::take(&mut self.waiting().tools);
        let event = TraceEvent { status, notes, tools, ..self.event(step, detail) };
        let Some((store, run)) = &self.record else {
            self.waiting().steps.push(event);
            return Ok(());
        };
        store.log_event(*run, &event)
    }

    /// A model's words, a few at a time.
    pub fn think(&self, words: String, continues: bool) -> Result<()> {
        let Some((store, run)) = &self.record else { return Ok(()) };
        store.log_event(*run, &TraceEvent { continues, ..self.event(Step::Think, words.into()) })
    }

    pub fn take_unrecorded(&self) -> Vec<TraceEvent> {
        std::mem::take(&mut self.waiting().steps)
    }

    fn event(&self, step: Step, detail: Text) -> TraceEvent {
        TraceEvent {
            step,
            detail,
            status: StepStatus::Done,
            node: self.node.clone(),
            notes: Vec::new(),
            tools: Vec::new(),
            continues: false,
            at: Time::now(),
        }
    }
}
