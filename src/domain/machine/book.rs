//! What one transaction knows of the record, and what it adds to it.

use std::time::Duration;

use serde_json::Value;

use super::{Reply, Subject};
use crate::domain::gate::{self, Proposal, Stamp, Worksheet};
use crate::domain::ledger::{self, Command, Event, Ledger, Refusal};
use crate::domain::protocol::{
    Calendar, Fields, Plan, PlanNode, Quote, Stage, Step, StepStatus, Time, TraceEvent,
};
use crate::domain::skill;
use crate::support::words::Text;

#[derive(Default)]
pub struct Book {
    pub ledger: Ledger,
    pub now: Time,
    /// No snapshot or release can be committed while the transaction is open.
    pub stamp: Stamp,
    /// For new runs, the next one last.
    pub free_ids: Vec<i64>,
    pub currency: String,
    pub calendar: Calendar,
    /// False if every backend is the mock, so that an address says nothing.
    pub has_live_backends: bool,
    /// All that is to go on record, in order.
    pub entries: Vec<Entry>,
}

pub enum Entry {
    Ledger(Event),
    Opening {
        run: i64,
        opening: Opening,
    },
    Choice {
        run: i64,
        choice: Box<Choice>,
    },
    /// The alerts of its case are snoozed no longer.
    Woken {
        case: i64,
    },
    Reply {
        action: i64,
        step: i64,
        reply: Reply,
    },
    /// What stands for a reply that was lost.
    Found {
        action: i64,
        step: i64,
        reply: Value,
    },
    Result {
        run: i64,
        result: RunResult,
    },
    /// It goes after those of the run's earlier endings.
    Explanation {
        run: i64,
        text: Text,
        is_first: bool,
    },
    /// So that automatic dispatch can tell when another try might end differently.
    Reads {
        run: i64,
        digest: String,
    },
    Prospect {
        case: i64,
        prospect: Stage,
    },
    Step {
        run: i64,
        event: TraceEvent,
    },
    /// `detail` goes after the run's skill and inputs.
    Audit {
        run: i64,
        actor: String,
        action: &'static str,
        detail: String,
        reason: Option<String>,
    },
    Plan {
        run: i64,
        plan: Box<Plan>,
    },
    /// What a plan's node is about to send.
    NodeStarted {
        run: i64,
        node: Box<PlanNode>,
    },
}

pub enum RunResult {
    Value(Value),
    /// The reply to this call of its action.
    ReplyTo(i64),
}

#[derive(Clone)]
pub struct Opening {
    pub subject: Subject,
    pub policy: String,
    pub prompt_digest: Option<String>,
    pub snapshot: i64,
}

/// What was put to the gate, kept for the record, for approval and for a retry.
#[derive(Clone, Default)]
pub struct Choice {
    pub snapshot: i64,
    pub proposal: Proposal,
    pub skill: Option<skill::Entry>,
    pub inputs: Fields,
    pub quote: Quote,
    /// What `follow` will compare later snapshots with.
    pub then: Option<Value>,
    pub seen_within: Option<Duration>,
    /// What it rests on beside the snapshot, as JSON. Only a replay reads it.
    pub circumstances: Option<String>,
}

impl Choice {
    pub fn of(key: &str, snapshot: i64, proposal: Proposal, sheet: Option<&Worksheet>) -> Self {
        let Some(sheet) = sheet else { return Self { snapshot, proposal, ..Self::default() } };
        let follow = sheet.skill.contract().ok().and_then(|contract| contract.follow.as_ref());
        Self {
            snapshot,
            proposal,
            skill: Some(sheet.skill.entry.clone()),
            inputs: sheet.inputs.clone(),
            quote: sheet.quote(key),
            then: gate::scope_then(sheet),
            seen_within: follow.and_then(|follow| follow.within),
            circumstances: None,
        }
    }
}

impl Book {
    /// For trying something out.
    pub(super) fn scratch(&self) -> Self {
        Self {
            ledger: self.ledger.clone(),
            stamp: self.stamp.clone(),
            free_ids: self.free_ids.clone(),
            currency: String::new(),
            entries: Vec::new(),
            ..*self
        }
    }

    /// A refusal changes nothing. A run that it ends is explained by its reason.
    pub fn decide(&mut self, command: Command) -> Result<(), Refusal> {
        self.decide_explaining(command, None)
    }

    pub(super) fn decide_explaining(
        &mut self,
        command: Command,
        mut explanation: Option<Text>,
    ) -> Result<(), Refusal> {
        for event in ledger::decide(&self.ledger, command, self.now)? {
            if let Event::Ended { run, reason, .. } = &event {
                let text = explanation.take().unwrap_or_else(|| reason.clone().into());
                let is_first = self.ledger.run(*run).is_ok_and(|run| run.reason.is_none());
                self.explain(*run, text, is_first);
            }
            self.ledger.apply(event.clone());
            self.entries.push(Entry::Ledger(event));
        }
        Ok(())
    }

    fn explain(&mut self, run: i64, text: Text, is_first: bool) {
        if !text.is_empty() {
            self.trace(run, self.step(Step::Explain, StepStatus::Done, text.clone()));
            self.entries.push(Entry::Explanation { run, text, is_first });
        }
    }

    pub fn step(&self, step: Step, status: StepStatus, detail: impl Into<Text>) -> TraceEvent {
        TraceEvent::new(step, status, detail, self.now)
    }

    pub fn trace(&mut self, run: i64, event: TraceEvent) {
        self.entries.push(Entry::Step { run, event });
    }

    pub fn audit(
        &mut self,
        run: i64,
        actor: &str,
        action: &'static str,
        detail: &str,
        reason: Option<&str>,
    ) {
        let (actor, detail, reason) =
            (actor.to_owned(), detail.to_owned(), reason.map(str::to_owned));
        self.entries.push(Entry::Audit { run, actor, action, detail, reason });
    }

    /// All that has been sent for a run that is loaded.
    pub fn action(&self, run: i64) -> Result<&ledger::Action, Refusal> {
        Ok(self.ledger.action_of(self.ledger.run(run)?))
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Ledger(event) => Some(event),
            _ => None,
        })
    }
}
