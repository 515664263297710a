//! One row of a batch: what the person was told would become of it, and what did.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, Span, labels, names};
use crate::domain::protocol::{
    InputValue, Outcome, Outlay, PlannedCall, Preview, Quote, Reply, Request, RunRecord, Target,
    ask,
};
use crate::support::words::tr;

/// Later changes to the data do not alter it.
pub(super) enum Plan {
    /// It has not been previewed.
    Unseen,
    Send(Box<Request>),
    /// The person left it out.
    Dropped(Box<Request>),
    Blocked,
    Skipped,
    /// None for a request that makes no run.
    Sent(Option<Outcome>),
}

pub struct Item {
    pub(super) target: Target,
    pub(super) plan: Plan,
    pub(super) state: Span,
    pub(super) detail: Line,
    pub(super) quote: Quote,
    pub(super) skill: Option<String>,
    /// Sending it only puts it up for approval.
    pub(super) will_wait: bool,
    pub(super) call: Option<PlannedCall>,
    /// Why a person should look into it, in words that hold for others too.
    pub(super) trouble: Option<String>,
    /// The order that it is a line of: a number that its lines share, and what they agree on.
    pub(super) order: Option<(usize, String)>,
    /// Those that a person may set, and what has been set.
    pub(super) inputs: Vec<InputValue>,
    pub(super) set: Vec<(String, String)>,
}

impl Item {
    pub(super) fn unseen(target: Target) -> Self {
        Self {
            target,
            plan: Plan::Unseen,
            state: Faint.ink("…"),
            detail: Line::default(),
            quote: Quote::default(),
            skill: None,
            will_wait: false,
            call: None,
            trouble: None,
            order: None,
            inputs: Vec::new(),
            set: Vec::new(),
        }
    }

    pub fn new(target: Target, request: impl Into<Request>) -> Self {
        Self { plan: Plan::Send(Box::new(request.into())), ..Self::unseen(target) }
    }

    /// `lines` are all the runs of its call.
    pub fn deciding(run: &RunRecord, lines: &[&RunRecord], request: Request) -> Self {
        let mut detail = Plain.ink(names::summary(&run.quote));
        if lines.len() > 1 {
            let keys = lines.iter().map(|line| line.key.as_str()).collect::<Vec<_>>().join(", ");
            detail = Warn.ink(tr!("One call, for all {count}: {keys}", count = lines.len(), keys));
        }
        let cost = Outlay::of(lines.iter().map(|line| &line.quote)).cost;
        Self {
            state: labels::outcome(run.outcome),
            detail: detail.into(),
            quote: Quote { cost, ..run.quote.clone() },
            skill: run.skill.clone(),
            trouble: Some(alike(&run.reason.to_string(), &run.key)),
            ..Self::new(run.target(), request)
        }
    }

    pub(super) fn request(&self) -> Option<&Request> {
        if let Plan::Send(request) = &self.plan { Some(request) } else { None }
    }

    /// Where the person's reason goes, if its request takes one.
    pub(super) fn reason_mut(&mut self) -> Option<&mut Option<String>> {
        let Plan::Send(request) = &mut self.plan else { return None };
        match &mut **request {
            Request::Approve(ask::Approve { reason, .. })
            | Request::Reject(ask::Reject { reason, .. })
            | Request::Settle(ask::Settle { reason, .. }) => Some(reason),
            _ => None,
        }
    }

    pub(super) fn toggle(&mut self) {
        self.plan = match std::mem::replace(&mut self.plan, Plan::Unseen) {
            Plan::Send(request) => Plan::Dropped(request),
            Plan::Dropped(request) => Plan::Send(request),
            other => other,
        };
    }

    pub(super) fn can_be_tried_again(&self) -> bool {
        use Outcome::{Blocked, Failed};
        matches!(
            self.plan,
            Plan::Send(_) | Plan::Unseen | Plan::Blocked | Plan::Sent(Some(Failed | Blocked))
        )
    }

    /// Only a call that the row shows is sent, and only with its fingerprint.
    pub(super) fn take_preview(
        &mut self,
        asked: ask::Preview,
        alerted: bool,
        preview: Result<Preview>,
    ) {
        let was_dropped = matches!(self.plan, Plan::Dropped(_));
        *self = Self { order: self.order.take(), ..Self::unseen(self.target.clone()) };
        self.plan = Plan::Blocked;
        let preview = match preview {
            Ok(preview) => preview,
            Err(error) => return self.stop(Outcome::Failed, format!("{error:#}")),
        };
        if let Some(RunRecord { run, outcome, .. }) = preview.earlier {
            let reason = if outcome.is_fine() {
                tr!("run {run} already took care of it", run)
            } else {
                let outcome = labels::outcome(outcome).content;
                tr!("Run {run} has this in hand: {outcome}.", run, outcome)
            };
            self.plan = Plan::Skipped;
            self.state = labels::outcome(Outcome::Skipped);
            self.detail = Muted.ink(reason).into();
            return;
        }
        self.inputs = preview.inputs.into_iter().filter(|input| input.editable).collect();
        self.set = asked.set.clone();
        let can_go = matches!(preview.outcome, Outcome::Previewed | Outcome::NeedsApproval);
        if !can_go || preview.call.is_none() || preview.fingerprint.is_none() {
            return self.stop(preview.outcome, preview.reason.to_string());
        }
        self.skill.clone_from(&preview.skill);
        self.will_wait = preview.outcome == Outcome::NeedsApproval;
        self.state = match preview.outcome {
            Outcome::NeedsApproval => labels::outcome(preview.outcome),
            _ => Skill.ink(preview.skill.unwrap_or_default()),
        };
        self.detail = Plain.ink(names::summary(&preview.quote)).into();
        let note = preview.note.map(|words| tr!("The note: “{words}”", words));
        // It comes first, as a long line is cut.
        if let Some(caution) = preview.declined.as_ref().map(ToString::to_string).or(note) {
            self.detail.spans.insert(0, Warn.ink(format!("{caution} ")));
        }
        self.quote = preview.quote;
        self.call = preview.call;
        let ask::Preview { target, set, .. } = asked;
        let run =
            ask::Run { target, set, expect: preview.fingerprint, alerted, ..Default::default() };
        self.plan = Plan::Send(Box::new(run.into()));
        if was_dropped || preview.declined.is_some() {
            self.toggle();
        }
    }

    pub(super) fn take_reply(&mut self, reply: &Result<Reply>, currency: &str) {
        let is_own = |run: &&RunRecord| run.key == self.target.key;
        let run: Option<&RunRecord> = match reply {
            Ok(Reply::RunTogether(runs)) if !runs.iter().any(|run| is_own(&run)) => {
                self.plan = Plan::Sent(Some(Outcome::Failed));
                return self.stop(
                    Outcome::Failed,
                    tr!("It stopped on an error. Look at its runs before you send it again."),
                );
            }
            Ok(Reply::RunTogether(runs) | Reply::ApproveTogether(runs)) => runs.iter().find(is_own),
            Ok(Reply::Run(run) | Reply::Approve(run) | Reply::Settle(run) | Reply::Retry(run)) => {
                Some(run)
            }
            Ok(_) => None,
            Err(error) => {
                self.plan = Plan::Sent(Some(Outcome::Failed));
                return self.stop(Outcome::Failed, format!("{error:#}"));
            }
        };
        self.plan = Plan::Sent(run.map(|run| run.outcome));
        self.quote = Quote::default();
        self.trouble = None;
        match run {
            Some(run) if run.outcome.is_fine() => {
                self.state = labels::outcome(run.outcome);
                self.detail = names::result(run, currency);
            }
            Some(run) => self.stop(run.outcome, run.reason.to_string()),
            None => self.state = Good.ink(format!("✓ {}", tr!("done"))),
        }
    }

    fn stop(&mut self, outcome: Outcome, reason: String) {
        self.state = labels::outcome(outcome);
        self.trouble = Some(alike(&reason, &self.target.key));
        self.detail = Muted.ink(reason).into();
    }
}

/// A reason without what is particular to one row: its key, and the figures of an approval.
fn alike(reason: &str, key: &str) -> String {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\([\d.]+ [<>=!]+ [\d.]+\)|\d[\d,.]* [A-Z]{3}\b").expect("a valid pattern")
    });
    FIGURES.replace_all(&reason.replace(key, "…"), "…").into_owned()
}
