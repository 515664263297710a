//! A run that is in hand: what it may send, what it learns, and how it ends.

use rust_decimal::Decimal;

use super::action::MAX_UNASKED_ATTEMPTS;
use super::claims::in_the_way;
use super::{
    Charge, Clearance, Consent, Decided, Event, Held, Ledger, Lookup, Part, Refusal, Run, Send,
    Step,
};
use crate::domain::protocol::{CallState, Evidence, Outcome, Reason, Time};
use crate::support::words::text;

pub fn admit(ledger: &Ledger, run: &Run, part: &Part, clearance: Clearance) -> Decided {
    let mut events = pass(ledger, run, clearance.gate)?;
    if let Some(account) = clearance.account {
        let mut overruns = ledger.overruns(part, &account, clearance.cost);
        overruns.retain(|overrun| !run.has_consent(&Consent::Overrun(overrun.clone())));
        if !overruns.is_empty() {
            return Err(Refusal::OverBudget(overruns));
        }
        let amount = clearance.cost;
        let charge = Charge { run: run.id, part: part.number, account, amount, stands: true };
        events.push(Event::Charged(charge));
    }
    if clearance.approval.is_some_and(|shown| !run.has_consent(&Consent::Call(shown))) {
        return Err(Refusal::NotApproved);
    }
    if !clearance.covers.is_empty() {
        events.push(Event::Approved { run: run.id, consents: clearance.covers });
    }
    let Some(case) = ledger.case_of(run).filter(|_| clearance.has_effects) else {
        return Ok(events);
    };
    if !case.is_alerting {
        return Err(Refusal::Stopped(Reason::AlertResolved));
    }
    // A newer snapshot may say that nothing more is wanted after all.
    if let Some(earlier) = ledger.last_done(run.case).filter(|done| !done.is_wanted_again)
        && run.is_repeat
        && !ledger.action_of(run).may_have_effect()
    {
        return Err(Refusal::Stopped(Reason::Handled { run: earlier.id }));
    }
    if part.number == 0 && !ledger.action_of(run).may_have_effect() {
        // An order may have been placed since the call was worked out.
        let awaited = ledger.awaited(run.case).net(run.is_extra);
        match (clearance.counted, ledger.last_done(run.case)) {
            (Some(counted), _) if counted < awaited => {
                return Err(Refusal::Stopped(Reason::Overtaken));
            }
            (None, Some(earlier)) if awaited > Decimal::ZERO => {
                return Err(Refusal::Stopped(Reason::NotCounted { run: earlier.id }));
            }
            _ => {}
        }
        events.extend(clearance.order.map(|order| Event::Ordered { run: run.id, order }));
        events.extend(clearance.rushes.map(|change| Event::Rushes { run: run.id, change }));
    }
    if let Some(wanted) = clearance.reservation {
        let total = (ledger.reservations.iter().map(|held| &held.reservation))
            .filter(|other| other.object_type == wanted.object_type && other.key == wanted.key)
            .fold(wanted.amount, |total, other| total.saturating_add(other.amount));
        if total > wanted.limit {
            let amount = wanted.amount.to_string();
            return Err(Refusal::Stopped(Reason::Reserved { key: wanted.key, amount }));
        }
        events.push(Event::Reserved(Held { run: run.id, part: part.number, reservation: wanted }));
    }
    Ok(events)
}

pub fn join(ledger: &Ledger, runs: Vec<i64>, worker: &str) -> Decided {
    for id in &runs {
        let run = ledger.held(*id, worker)?;
        if !run.has_passed || run.lines > 1 || !ledger.action_of(run).steps.is_empty() {
            return Err(Refusal::Stopped(Reason::NotRepeated));
        }
    }
    Ok(vec![Event::Joined { runs }])
}

/// What holds for everything that a run is about to do.
fn pass(ledger: &Ledger, run: &Run, gate: Result<(), Reason>) -> Decided {
    if let Some(actor) = run.cancelled_by.clone() {
        return Err(Refusal::Stopped(Reason::Cancelled { actor }));
    }
    gate.map_err(Refusal::Stopped)?;
    // A late reply can put an earlier run in doubt again.
    if let Some(other) =
        ledger.runs_of(run.case).find(|other| other.id != run.id && other.is_unsettled())
    {
        return Err(Refusal::Stopped(in_the_way(other)));
    }
    Ok(if run.has_passed { Vec::new() } else { vec![Event::Passed { run: run.id }] })
}

pub fn send(ledger: &Ledger, run: &Run, send: Send, now: Time) -> Decided {
    let Send { part, step: number, call, lookup_after, gate, is_asked_for, .. } = send;
    // A line that is out of hand may have been ordered again by now.
    let lines = ledger.lines_of(run);
    if lines.len() != run.lines {
        return Err(Refusal::NotInHand);
    }
    let mut events = Vec::new();
    for line in &lines {
        events.extend(pass(ledger, ledger.held(line.id, &run.worker)?, gate.clone())?);
    }
    let action = ledger.action_of(run);
    let backend = ledger.backends.get(&call.backend);
    // Under a new key, a script's own second try or a node's would act twice.
    let forbids = |other: &Step| {
        if other.part() == part.number {
            other.number < number && other.is_in_doubt()
        } else {
            other.task == part.task && other.may_have_effect()
        }
    };
    if action.steps.iter().any(forbids) {
        return Err(Refusal::Stopped(Reason::NotRepeated));
    }
    if let Some(step) = action.step(number) {
        // It was taken up only to be looked up, and no earlier step needs finishing.
        let is_moot = step.lookup_after.is_some()
            && !action.steps.iter().any(|other| other.number < number && other.may_have_effect())
            && lines.iter().any(|line| ledger.case_of(line).is_some_and(|case| !case.is_alerting));
        let may_send = match step.state() {
            _ if step.call != call => Err(Reason::OtherCall),
            CallState::Accepted | CallState::Sending => Err(Reason::NotRepeated),
            _ if is_moot && !is_asked_for => Err(Reason::AlertResolved),
            CallState::Unknown => step.may_resend(backend, is_asked_for, now),
            CallState::Refused if action.has_gone_past(step) => Err(Reason::NotRepeated),
            CallState::Refused => step.may_follow(backend).map(drop),
        };
        may_send.map_err(Refusal::Stopped)?;
    } else {
        let address = backend.map(|backend| backend.address.clone()).unwrap_or_default();
        let nonce = &ledger.run(run.action)?.nonce;
        let step = Step {
            number,
            task: part.task,
            call,
            key: format!("{nonce}-{}-{number}", run.action),
            address,
            first_sent: now,
            last_sent: now,
            lookup_after,
            attempts: Vec::new(),
        };
        events.push(Event::StepAdded { action: run.action, step });
    }
    events.push(Event::Attempted { action: run.action, step: number, at: now });
    Ok(events)
}

pub fn answer(
    ledger: &Ledger,
    run: &Run,
    number: i64,
    attempt: usize,
    evidence: Evidence,
) -> Vec<Event> {
    let Some(step) = ledger.action_of(run).step(number) else { return Vec::new() };
    let Some(known) = step.attempts.get(attempt) else { return Vec::new() };
    let mut events = vec![Event::Learnt { action: run.action, step: number, attempt, evidence }];
    if known.is_empty() {
        return events;
    }
    // The attempt was given up on. Only an acceptance is news then, and it goes before a person
    // unless they know of it.
    if evidence != Evidence::Accepted
        || known.contains(&Evidence::Accepted)
        || known.contains(&Evidence::Found)
    {
        return Vec::new();
    }
    let is_contradicted = matches!(known.last(), Some(Evidence::NotLanded | Evidence::NotFound));
    let call = format!("{} {}", step.call.method, step.call.path);
    let known = ledger.after(&events);
    for line in ledger.lines_of(run) {
        if is_contradicted {
            events.push(Event::Rebooked { run: line.id, part: Some(step.part()), stands: true });
        }
        if line.outcome == Outcome::Running
            || !(is_contradicted || line.outcome == Outcome::Unknown)
        {
            continue;
        }
        let reason = Reason::AcceptedLate { call: call.clone() };
        events.extend(conclude(&known, line, Outcome::Unknown, reason));
        // Runs that were started in the belief that it had not landed go no further.
        for later in ledger.runs_of(line.case).take_while(|later| later.id > line.id) {
            if later.is_unsent() || (later.outcome == Outcome::Running && !later.has_passed) {
                let reason = Reason::InDoubt { run: line.id };
                events.extend(conclude(ledger, later, Outcome::Blocked, reason));
            }
        }
    }
    events
}

/// "Not found" proves nothing while the call may still be on its way. A stamp that a wrong clock
/// put ahead makes that wait longer, never shorter.
pub fn looked_up(ledger: &Ledger, run: &Run, number: i64, lookup: Lookup) -> Decided {
    let Lookup { is_found, began, is_asked_for } = lookup;
    let Some(step) = ledger.action_of(run).step(number) else { return Ok(Vec::new()) };
    let has_had_time = step.lookup_after.is_some_and(|after| began.since(step.last_sent) >= after);
    if step.state() != CallState::Unknown || !(is_found || has_had_time) {
        return Ok(Vec::new());
    }
    // A lookup that never finds anything would order for ever, so in the end it is not believed.
    if !is_found && !is_asked_for && calls_not_found(ledger, run) + 1 >= MAX_UNASKED_ATTEMPTS {
        return Err(Refusal::Stopped(Reason::OnlyByHand));
    }
    let evidence = if is_found { Evidence::Found } else { Evidence::NotFound };
    let doubts = step.attempts_ending(&[Evidence::Unknown, Evidence::Unconfirmed]);
    let learnt = |attempt| Event::Learnt { action: run.action, step: number, attempt, evidence };
    Ok(doubts.map(learnt).collect())
}

/// In all the runs of its case since the last that took effect.
fn calls_not_found(ledger: &Ledger, run: &Run) -> usize {
    let earlier = ledger.runs_of(run.case).filter(|other| other.id != run.id);
    let runs = earlier.take_while(|other| !other.outcome.is_done()).chain([run]);
    let steps = runs.flat_map(|run| &ledger.action_of(run).steps);
    steps.map(|step| step.attempts_ending(&[Evidence::NotFound]).count()).sum()
}

/// Of several calls, nobody can tell which one is to blame, so they all stand.
pub fn doubt(ledger: &Ledger, run: &Run, part: i64) -> Vec<Event> {
    let part = ledger.action_of(run).part(part);
    let [step] = part.steps.as_slice() else { return Vec::new() };
    let evidence = Evidence::Unconfirmed;
    step.attempts_ending(&[Evidence::Accepted, Evidence::Found])
        .map(|attempt| Event::Learnt { action: run.action, step: step.number, attempt, evidence })
        .collect()
}

pub fn release(ledger: &Ledger, run: &Run, part: i64) -> Vec<Event> {
    if ledger.action_of(run).part(part).may_have_effect() {
        return Vec::new();
    }
    give_back(run, Some(part)).into()
}

fn give_back(run: &Run, part: Option<i64>) -> [Event; 2] {
    [Event::Released { run: run.id, part }, Event::Rebooked { run: run.id, part, stands: false }]
}

pub fn end(
    ledger: &Ledger,
    run: &Run,
    believes: Outcome,
    mut reason: Reason,
    awaiting: Vec<Consent>,
) -> Vec<Event> {
    let action = ledger.action_of(run);
    if action.is_in_doubt() && believes != Outcome::Unknown && !reason.is_no_news() {
        reason = reason.and(text!("A call may have landed."));
    }
    // If it got nowhere this time, it would not next time either.
    let lacks_answer = action.is_in_doubt()
        && (run.has_passed || reason.is_no_news())
        && *reason.bare() != Reason::OnlyByHand;
    let goes_on = lacks_answer || matches!(reason.bare(), Reason::StepNotTaken { .. });
    close(ledger, run, believes, reason, awaiting, goes_on)
}

pub fn abandon(ledger: &Ledger, run: &Run, cause: Reason) -> Vec<Event> {
    let action = ledger.action_of(run);
    let remark = match action.outcome(Outcome::Failed) {
        Outcome::Unknown => text!("A call may have landed."),
        Outcome::Partial => text!("It can go on from where it was."),
        _ => text!("Nothing had taken effect."),
    };
    close(ledger, run, Outcome::Failed, cause.and(remark), Vec::new(), action.may_have_effect())
}

/// Ends a run for good, or until a person takes it up.
pub fn conclude(ledger: &Ledger, run: &Run, believes: Outcome, reason: Reason) -> Vec<Event> {
    close(ledger, run, believes, reason, Vec::new(), false)
}

/// The one way in which a run ends.
fn close(
    ledger: &Ledger,
    run: &Run,
    believes: Outcome,
    reason: Reason,
    awaiting: Vec<Consent>,
    goes_on: bool,
) -> Vec<Event> {
    let action = ledger.action_of(run);
    let mut events = Vec::new();
    for step in action.steps.iter().filter(|step| step.attempts.last().is_some_and(Vec::is_empty)) {
        let attempt = step.attempts.len() - 1;
        let evidence = Evidence::Unknown;
        events.push(Event::Learnt { action: run.action, step: step.number, attempt, evidence });
    }
    let outcome = action.outcome(believes);
    if run.case.is_some() && !action.may_have_effect() && !outcome.is_done() {
        events.extend(give_back(run, None));
    }
    events.push(Event::Ended { run: run.id, outcome, reason, awaiting, goes_on });
    events
}
