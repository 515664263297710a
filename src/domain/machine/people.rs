//! What a person's word does to a run that has stopped: approve, retry and settle.

use serde_json::Value;

use super::plans::{self, result_of};
use super::{Book, Entry, RunResult};
use crate::domain::gate::{self, Facts, Permission, Worksheet};
use crate::domain::ledger::{Asker, Command, Consent, Part, Refusal, Remaining, Shown};
use crate::domain::protocol::{Evidence, NodeState, Outcome, Plan, PlanNode, Reason};
use crate::support::words::{Text, text};

/// What goes on once a run is in hand again.
pub enum GoesOn {
    /// Its proposal goes to the gate again, as it was shown.
    Proposal(Option<Shown>),
    /// Its calls on record, for these lines.
    Calls(Vec<i64>),
    Plan(Box<Plan>),
}

/// A person's yes.
pub struct Yes<'y> {
    pub actor: &'y str,
    pub note: Option<&'y str>,
    /// The call that the run waits for, where its record holds no terms.
    pub restated: Option<Shown>,
}

/// `begun` is the run's plan, if it has one on record.
pub fn approve(
    book: &mut Book,
    run: i64,
    worker: &str,
    Yes { actor, note, restated }: Yes,
    begun: Option<Plan>,
) -> Result<GoesOn, Refusal> {
    let shown = restated.clone().or(awaited_call(&book.ledger.run(run)?.awaiting).cloned());
    let worker = worker.to_owned();
    book.decide(Command::Approve { run, worker, actor: actor.to_owned(), restated })?;
    let nodes = begun.iter().flat_map(|plan| &plan.nodes);
    let waiting = nodes.filter(|node| node.state == NodeState::NeedsApproval);
    let calls: Vec<_> = waiting.map(|node| format!("{} {}", node.spec.node, node.sent)).collect();
    book.audit(run, actor, "approve", &calls.join(" "), note);
    begun.map_or(Ok(GoesOn::Proposal(shown)), |plan| reopen(book, run, plan))
}

pub fn awaited_call(awaiting: &[Consent]) -> Option<&Shown> {
    awaiting.iter().find_map(|consent| match consent {
        Consent::Call(shown) => Some(shown),
        Consent::Overrun(_) => None,
    })
}

/// What a retry comes to.
#[derive(Debug, PartialEq)]
pub enum Retry {
    /// The run goes on from its record.
    GoOn,
    /// A new run takes its place.
    Anew,
    Refused(Refusal),
    Unfit(Text),
}

/// What a person asks to change with a retry.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub inputs: bool,
    pub files: bool,
}

pub fn retry(run: i64, outcome: Outcome, reason: &Text, has_plan: bool, changes: Changes) -> Retry {
    use Outcome::{Failed, NeedsInput, Partial, Unknown};
    match outcome {
        _ if has_plan => Retry::GoOn,
        _ if changes.files => Retry::Unfit("only a plan takes files".into()),
        Unknown | Partial if changes.inputs => Retry::Unfit(text!(
            "an unknown call is sent again exactly as it was, so its inputs cannot be set"
        )),
        Unknown | Partial => Retry::GoOn,
        NeedsInput if !changes.inputs => {
            Retry::Unfit(text!("{reason} Give it with --set NAME=VALUE.", reason))
        }
        NeedsInput | Failed => Retry::Anew,
        outcome => {
            let wanted = &[Unknown, Partial, Failed, NeedsInput];
            Retry::Refused(Refusal::WrongOutcome { run, outcome, wanted })
        }
    }
}

/// Takes a run that has stopped in hand again. `changes` are the inputs and files that the asker
/// has put into its plan.
pub fn resume(
    book: &mut Book,
    run: i64,
    worker: &str,
    asker: &Asker,
    changes: &[(String, String)],
    begun: Option<Plan>,
) -> Result<GoesOn, Refusal> {
    let lines = book.ledger.lines_to_resume(book.ledger.run(run)?);
    let lines = lines.into_iter().map(|line| line.id).collect();
    let (worker, sets_inputs) = (worker.to_owned(), !changes.is_empty());
    book.decide(Command::Resume { run, worker, asker: asker.clone(), sets_inputs })?;
    let action = match book.action(run)?.is_in_doubt() {
        _ if matches!(asker, Asker::Person(_)) => "retry",
        true => "resend",
        false => "resume",
    };
    book.audit(run, asker.name(), action, &as_typed(changes), None);
    begun.map_or(Ok(GoesOn::Calls(lines)), |plan| reopen(book, run, plan))
}

/// The gate would stop a resend anyway. Asked before the commit, it leaves the runs as they were.
pub fn may_resend(book: &Book, run: i64, facts: &Facts, sheet: &Worksheet) -> Result<(), Refusal> {
    let action = book.action(run)?;
    if !action.is_in_doubt() || action.has_lookup() {
        return Ok(());
    }
    let is_own = action.steps.len() > 1 && gate::shows_own_effect(sheet, &facts.scope);
    let permitted = gate::permit(facts, &sheet.skill, &Permission::Candidate, is_own);
    permitted.map_err(|why| Refusal::CannotResend { run, why })
}

fn reopen(book: &mut Book, run: i64, mut plan: Plan) -> Result<GoesOn, Refusal> {
    plans::reopen(&mut plan, book.action(run)?);
    book.entries.push(Entry::Plan { run, plan: Box::new(plan.clone()) });
    Ok(GoesOn::Plan(Box::new(plan)))
}

pub(super) fn as_typed(set: &[(String, String)]) -> String {
    set.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

/// What a person found in the backend.
pub struct Finding<'f> {
    pub actor: &'f str,
    pub note: Option<&'f str>,
    pub landed: bool,
    /// It stands for the one that was lost.
    pub reply: Option<Value>,
}

/// A person's word is about the run's calls or, in a plan, about the first node that is in doubt.
/// `last_effect` gives the place, from 1, of the last step with an effect: of a node's skill, or else
/// of the run's. A draft that has landed is not an order yet.
pub fn settle(
    book: &mut Book,
    run: i64,
    Finding { actor, note, landed, reply }: Finding,
    mut plan: Option<Plan>,
    last_effect: impl Fn(Option<&PlanNode>) -> i64,
) -> Result<(), Refusal> {
    let record = book.ledger.run(run)?;
    let (action, sent) = (record.action, book.ledger.action_of(record));
    // A reply is given so that the steps that read it can go on.
    let is_open = record.outcome == Outcome::Unknown || reply.is_some();
    let nodes = plan.as_ref().map_or(&[][..], |plan| &plan.nodes);
    let is_doubtful = |node: &PlanNode| {
        node.state == NodeState::Unknown
            || sent.part(node.first_call).is_in_doubt()
            || (reply.is_some() && node.has_effect && !node.state.is_done())
    };
    let index = nodes.iter().position(is_doubtful).filter(|_| is_open);
    let node = index.map(|index| &nodes[index]);
    let part = node.map(|node| node.first_call);
    let last = sent.steps.iter().rfind(|step| part.is_none_or(|part| part == step.part()));
    let last = last.filter(|_| is_open && (node.is_some() || nodes.is_empty()));
    let goes_on = last.is_some_and(|step| step.number % Part::SIZE < last_effect(node));
    let unanswered = last
        .filter(|step| step.may_have_effect() && !step.has(&[Evidence::Accepted, Evidence::Found]));
    let told = reply.as_ref().map(Value::to_string).unwrap_or_default();
    let given = match (reply, unanswered.filter(|_| landed)) {
        (Some(reply), Some(step)) => Some(Entry::Found { action, step: step.number, reply }),
        (Some(_), None) => return Err(Refusal::Stopped(Reason::NoReplyIsMissing)),
        (None, _) => None,
    };
    let name = node.map(|node| node.spec.node.clone()).unwrap_or_default();

    let mut remaining = if goes_on { Remaining::Work } else { Remaining::Nothing };
    if let Some((plan, index)) = plan.as_mut().zip(index) {
        let node = &mut plan.nodes[index];
        (node.state, node.reason) = match (landed, goes_on) {
            (true, true) => (NodeState::Pending, text!("Settled as done by {actor}.", actor)),
            (true, false) => (NodeState::Unverified, text!("Settled as done by {actor}.", actor)),
            (false, _) => (NodeState::Failed, text!("Settled as not done by {actor}.", actor)),
        };
        remaining = if plan.nodes.iter().any(|node| node.state == NodeState::Unknown) {
            Remaining::Doubt
        } else if plan.nodes.iter().all(|node| node.state.is_done()) {
            Remaining::Nothing
        } else {
            Remaining::Work
        };
    }
    let (by, words) = (actor.to_owned(), note.unwrap_or_default().to_owned());
    book.decide(Command::Settle { run, actor: by, note: words, landed, part, remaining })?;
    book.entries.extend(given);
    book.audit(
        run,
        actor,
        if landed { "settle_done" } else { "settle_not_done" },
        format!("{name} {told}").trim(),
        note,
    );
    if let Some((mut plan, index)) = plan.zip(index) {
        book.entries.push(Entry::Result { run, result: RunResult::Value(result_of(&plan)) });
        let node = &mut plan.nodes[index];
        node.has_effect = book.action(run)?.part(node.first_call).may_have_effect();
        // Its earlier calls stand, so a retry goes on from them.
        if node.has_effect && !landed {
            node.state = NodeState::Pending;
        }
        book.entries.push(Entry::Plan { run, plan: Box::new(plan) });
    }
    Ok(())
}
