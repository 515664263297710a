//! Who may take an instance in hand: with a new run, or by going on with one that has stopped.

use super::work::conclude;
use super::{Asker, Claim, ClaimOptions, Decided, Event, Ledger, Refusal, Run};
use crate::domain::protocol::Outcome::{self, *};
use crate::domain::protocol::{Reason, Time};

pub fn claim(
    ledger: &Ledger,
    Claim { run: id, nonce, case, worker, asker, options }: Claim,
    now: Time,
) -> Decided {
    let hold = hold(ledger, case).filter(|_| asker.is_unattended() && !options.dry_run);
    let is_errand = options.change.is_some() || options.is_by_hand;
    let refusal = if is_errand {
        ledger.may_change(case, &options).map(|()| None)?
    } else {
        refusal(ledger, case, &options).or(hold.map(|why| (Blocked, why)))
    };
    let is_automatic = asker == Asker::Automatic;
    let latest = ledger.runs_of(case).next().map(|run| run.id);
    let is_repeat = ledger.is_reopened(case);
    let is_braked =
        ledger.dispatch_room < 1 || (is_repeat && ledger.repeats_until(case, now).is_some());
    if is_automatic && (refusal.is_some() || latest != options.after || is_braked) {
        return Err(Refusal::HeldBack);
    }
    // Inputs that are carried over from an earlier run keep their authors.
    let earlier =
        options.after.and_then(|run| ledger.runs.get(&run)).filter(|_| options.sets_inputs);
    let mut authors = earlier.map(|run| run.authors.clone()).unwrap_or_default();
    if options.sets_inputs {
        authors.push(asker.name().to_owned());
    }
    let run = Run {
        id,
        case: case.filter(|_| refusal.is_none() && !options.dry_run),
        nonce,
        action: id,
        lines: 1,
        outcome: Running,
        reason: None,
        actor: asker.name().to_owned(),
        authors,
        awaiting: Vec::new(),
        approved: Vec::new(),
        goes_on: false,
        started_at: now,
        is_repeat,
        is_seen: false,
        is_wanted_again: false,
        is_extra: is_extra(ledger, case, &options),
        order: None,
        change: options.change.clone(),
        worker,
        is_automatic,
        has_passed: false,
        cancelled_by: None,
    };
    let mut events = vec![Event::Opened(Box::new(run.clone()))];
    if let Some((outcome, reason)) = refusal {
        events.extend(conclude(ledger, &run, outcome, reason));
        return Ok(events);
    }
    for waiting in
        ledger.runs_of(run.case).filter(|run| run.is_unsent() && options.change.is_none())
    {
        events.extend(conclude(ledger, waiting, Rejected, Reason::Replaced { run: id }));
    }
    Ok(events)
}

fn is_extra(ledger: &Ledger, case: Option<i64>, options: &ClaimOptions) -> bool {
    match options.after.and_then(|run| ledger.runs.get(&run)).or(ledger.obstacle(case)) {
        // A second try at a run is what that run was.
        Some(earlier) if !earlier.outcome.is_done() => earlier.is_extra || options.replaces,
        _ => ledger.obstacle(case).is_some() || options.replaces,
    }
}

/// What keeps a case from being taken up with no person looking.
fn hold(ledger: &Ledger, case: Option<i64>) -> Option<Reason> {
    let cancelled = ledger.left_to_people(case).map(|run| Reason::LeftToPeople { run: run.id });
    let declined = ledger.declined(case).map(|run| Reason::LeftByAgent { run: run.id });
    let case = case.and_then(|id| ledger.cases.get(&id));
    let is_unjudged = case.is_some_and(|case| case.is_unjudged);
    ledger.hold.clone().or(is_unjudged.then_some(Reason::NotEvaluated)).or(cancelled).or(declined)
}

impl Ledger {
    /// The run whose model or outside agent would not act, unless a person has had a skill sent since.
    /// Asking until one does would void its answer.
    pub fn declined(&self, case: Option<i64>) -> Option<&Run> {
        let takes_it_up = |run: &&Run| {
            let is_by_hand =
                matches!(run.reason.as_ref().map(Reason::bare), Some(Reason::ByHand { .. }));
            (run.outcome.is_done() || run.is_unsettled()) && !run.is_errand() && !is_by_hand
        };
        let mut since = self.runs_of(case).take_while(|run| !takes_it_up(run));
        since.find(|run| run.reason.as_ref().is_some_and(Reason::is_declined))
    }

    /// One thing at a time, so that no order is cancelled twice, or while its like is being sent.
    pub fn may_change(&self, case: Option<i64>, options: &ClaimOptions) -> Result<(), Refusal> {
        let change = options.change.as_ref();
        let order = change.map(|change| change.order);
        let is_in_the_way = |run: &&Run| {
            let is_for_it =
                order.is_some() && run.change.as_ref().map(|other| other.order) == order;
            run.is_unsettled() && (run.case == case || is_for_it)
        };
        if let Some(busy) = self.runs.values().find(is_in_the_way) {
            return Err(Refusal::Stopped(in_the_way(busy)));
        }
        change.map_or(Ok(()), |change| self.changeable(change, options.is_by_hand).map(drop))
    }
}

fn refusal(
    ledger: &Ledger,
    case: Option<i64>,
    options: &ClaimOptions,
) -> Option<(Outcome, Reason)> {
    let is_alerting =
        case.and_then(|id| ledger.cases.get(&id)).is_some_and(|case| case.is_alerting);
    if options.alerted && !is_alerting {
        return Some((Skipped, Reason::AlertResolved));
    }
    let obstacle = ledger.obstacle(case).filter(|_| !options.dry_run)?;
    let is_known = options.after.is_none_or(|known| known >= obstacle.id);
    let outcome = match obstacle.outcome {
        Running => Skipped,
        Unknown | Partial if options.again => Blocked,
        Unknown | Partial => Skipped,
        _ if options.again && is_known => return None,
        NeedsInput if options.sets_inputs => return None,
        _ => Skipped,
    };
    Some((outcome, in_the_way(obstacle)))
}

pub fn in_the_way(obstacle: &Run) -> Reason {
    let run = obstacle.id;
    match (obstacle.outcome, &obstacle.reason) {
        (Running, _) => Reason::InHand { run },
        (Unknown, _) => Reason::InDoubt { run },
        (Partial, _) => Reason::PartlyDone { run },
        (NeedsInput, _) => Reason::AwaitsInput { run },
        (NeedsApproval, _) => Reason::AwaitsApproval { run },
        (_, Some(reason)) => Reason::Handled { run }.and(reason.clone()),
        (_, None) => Reason::Handled { run },
    }
}

/// The lines of a shared action are all taken in hand, or none is.
pub fn resume(
    ledger: &Ledger,
    run: &Run,
    worker: String,
    asker: &Asker,
    sets_inputs: bool,
    now: Time,
) -> Decided {
    let action = ledger.action_of(run);
    let lines = ledger.lines_to_resume(run);
    lines.iter().try_for_each(|line| may_resume(ledger, line))?;
    let is_asked_for = matches!(asker, Asker::Person(_));
    for step in action.steps.iter().filter(|step| step.is_in_doubt()) {
        let backend = ledger.backends.get(&step.call.backend);
        if !step.may_look_up(backend, is_asked_for) {
            step.may_resend(backend, is_asked_for, now)
                .map_err(|why| Refusal::CannotResend { run: run.id, why })?;
        }
    }
    let is_automatic = *asker == Asker::Automatic;
    // An order whose reply was lost may itself have ended the alert, and is still to be looked up.
    let is_routine = |line: &&Run| {
        line.goes_on
            && (action.has_lookup() || ledger.case_of(line).is_some_and(|case| case.is_alerting))
    };
    let is_held = (asker.is_unattended() && ledger.hold.is_some())
        || (is_automatic && ledger.dispatch_room < 1);
    if is_held || !(is_asked_for || lines.iter().all(is_routine)) {
        return Err(Refusal::HeldBack);
    }
    let mut events = Vec::new();
    for line in lines.into_iter().rev() {
        // One action takes one place under the rate cap.
        let is_automatic = is_automatic && line.id == run.id;
        events.push(Event::Taken { run: line.id, worker: worker.clone(), is_automatic });
    }
    if sets_inputs {
        events.push(Event::Authored { run: run.id, by: asker.name().to_owned() });
    }
    Ok(events)
}

fn may_resume(ledger: &Ledger, run: &Run) -> Result<(), Refusal> {
    let case = ledger.case_of(run);
    // With no instance it had no outside effect, so even one that is done may be done again.
    run.require(if run.is_errand() {
        &[Partial, Unknown]
    } else if case.is_some() {
        &[Failed, Partial, Unknown]
    } else {
        &[Failed, Verified, Unverified]
    })?;
    if case.is_some_and(|case| !case.is_current) && !run.is_errand() {
        return Err(Refusal::AlertOver { run: run.id });
    }
    // A failed run left its alert open, so another may have had it since.
    let is_rival = |other: &&Run| {
        other.id > run.id
            && (other.is_unsettled() || !other.is_errand())
            && (run.outcome == Failed || other.is_unsettled() || other.outcome.is_done())
    };
    match ledger.runs_of(run.case).find(is_rival) {
        Some(rival) => Err(Refusal::Superseded { run: run.id, by: rival.id }),
        None => Ok(()),
    }
}
