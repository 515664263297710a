//! Where steps are noted: on a run's record, or in memory for a preview or a question.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::{calls, runs};
use crate::data::store::{Store, sql};
use crate::domain::protocol::{
    EventKind, EventPage, LoggedEvent, Outcome, Reference, Step, StepStatus, Time, ToolUse,
    TraceEvent,
};
use crate::support::words::Text;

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
        self.push(TraceEvent::new(step, status, detail, Time::now()).with_notes(notes))
    }

    pub fn push(&self, mut event: TraceEvent) -> Result<()> {
        if let Some(node) = &self.node {
            event = event.at_node(node);
        }
        event.tools = std::mem::take(&mut self.waiting().tools);
        let Some((store, run)) = &self.record else {
            self.waiting().steps.push(event);
            return Ok(());
        };
        store.log_event(*run, &event)
    }

    /// A model's words, a few at a time.
    pub fn think(&self, words: String, continues: bool) -> Result<()> {
        let Some((store, run)) = &self.record else { return Ok(()) };
        let event = TraceEvent::new(Step::Think, StepStatus::Done, words, Time::now());
        store.log_event(*run, &TraceEvent { continues, node: self.node.clone(), ..event })
    }

    pub fn take_unrecorded(&self) -> Vec<TraceEvent> {
        std::mem::take(&mut self.waiting().steps)
    }
}

/// With the replies that its steps refer to.
pub async fn trace_of(store: &Store, run: i64) -> Result<Vec<TraceEvent>> {
    let mut events = store.events(run).await?;
    for event in &mut events {
        fill_in_replies(store, run, event).await?;
    }
    Ok(events)
}

async fn fill_in_replies(store: &Store, run: i64, event: &mut TraceEvent) -> Result<()> {
    let is_replies = |reference: &mut Reference| matches!(reference, Reference::Replies(_));
    if let Some(Reference::Replies(places)) = event.refers_to.take_if(is_replies) {
        let replies = calls::replies(store, run).await?;
        for (place, number) in places {
            if let (Some(note), Some(reply)) = (event.notes.get_mut(place), replies.get(&number)) {
                *note = note.clone().and(reply.answer());
            }
        }
    }
    Ok(())
}

/// A page of the event log, with the replies that its events refer to.
pub async fn events(store: &Store, after: Option<i64>, limit: Option<i64>) -> Result<EventPage> {
    let mut page = store.logged_events(after, limit).await?;
    for LoggedEvent { kind, run, data, .. } in
        page.events.iter_mut().filter(|event| event.data.is_object())
    {
        let Some(run) = *run else { continue };
        let is_done = || {
            data["outcome"]
                .as_str()
                .and_then(|name| name.parse().ok())
                .is_some_and(Outcome::is_done)
        };
        if *kind == EventKind::Run && data["result"].is_null() && is_done() {
            let select =
                format!("SELECT {} FROM runs WHERE id = $1 AND reply_to IS NOT NULL", runs::RESULT);
            data["result"] = sql!(select, run)
                .map(store, |row| row.json("answer"))
                .await?
                .pop()
                .unwrap_or_default();
        } else if *kind == EventKind::Trace && data.get("refers_to").is_some() {
            let mut event: TraceEvent = serde_json::from_value(data.take())?;
            fill_in_replies(store, run, &mut event).await?;
            *data = serde_json::to_value(TraceEvent { refers_to: None, ..event })?;
        }
    }
    Ok(page)
}
