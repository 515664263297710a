//! Decides what may be sent, and what became of it. It is a plain value, with no I/O and no clock.
//!
//! [`decide`] turns a [`Command`] into [`Event`]s or a [`Refusal`], and [`Ledger::apply`] gives the
//! next state. A `Ledger` holds only the part of the record that a command needs.
//!
//! A run's outcome moves only so:
//!
//! ```text
//! (new) -> running: claim
//! (new) -> skipped: claim, with another run in the way
//! running -> needs_approval: nothing sent
//! running -> needs_input: nothing sent
//! running -> blocked: the gate refuses
//! running -> rejected: cancel
//! running -> failed: every attempt was refused
//! running -> verified: every check holds
//! running -> unverified: there is no check
//! running -> unknown: a step is in doubt
//! running -> partial: a step was accepted, and work is left
//! needs_approval -> running: approve
//! needs_approval -> rejected: reject, or a new run
//! needs_input -> rejected: reject, or a new run
//! needs_approval -> blocked: its alert resolves
//! needs_input -> blocked: its alert resolves
//! unknown -> running: resume, with the same key
//! unknown -> unverified: settle as done
//! unknown -> failed: settle as not done
//! unknown -> partial: settle, with another step accepted or left
//! partial -> running: resume, or approve
//! partial -> unverified: settle as done
//! failed -> running: resume a plan
//! failed -> unknown: an acceptance arrives late
//! ```

mod action;
mod claims;
mod commands;
mod consent;
mod decisions;
mod follow;
mod order;
mod sighting;
mod spending;
mod state;
mod work;

pub use action::{Action, Backend, NEVER, Part, Step};
pub use commands::{
    Asker, Claim, ClaimOptions, Clearance, Command, Event, Lookup, Refusal, Remaining, Send,
};
pub use consent::{Consent, Figures, Shown};
pub use order::{Awaited, Change, Levels, Order, Progress, Sign};
pub use sighting::{Look, Sighting, follow_orders};
pub use spending::{Account, Backends, Budget, Charge, Overrun};
pub use state::{Case, Held, Ledger, Reservation, Run};

use crate::domain::protocol::Time;

type Decided = Result<Vec<Event>, Refusal>;

pub fn decide(ledger: &Ledger, command: Command, now: Time) -> Decided {
    let mut events = decide_alone(ledger, command, now)?;
    let took_effect = |event: &Event| match event {
        Event::Ended { run, outcome, .. } if outcome.is_done() => ledger.runs.get(run),
        _ => None,
    };
    for run in Vec::from_iter(events.iter().filter_map(took_effect)) {
        events.extend(order::take_effect(ledger, run, now));
    }
    Ok(events)
}

fn decide_alone(ledger: &Ledger, command: Command, now: Time) -> Decided {
    use Command::*;
    match command {
        Claim(claim) => claims::claim(ledger, claim, now),
        Resume { run, worker, asker, sets_inputs } => {
            claims::resume(ledger, ledger.run(run)?, worker, &asker, sets_inputs, now)
        }

        Approve { run, worker, actor, restated } => {
            decisions::approve(ledger, ledger.run(run)?, worker, &actor, restated)
        }
        Reject { run, actor, note } => decisions::reject(ledger, ledger.run(run)?, actor, note),
        Settle { run, actor, note, landed, part, remaining } => {
            let word = decisions::Word { actor, note, landed, part, remaining };
            decisions::settle(ledger, ledger.run(run)?, word)
        }
        Cancel { run, actor } => decisions::cancel(ledger.run(run)?, actor),
        Requeue { run } => Ok(decisions::requeue(ledger, ledger.run(run)?)),
        Withdraw { run } => Ok(decisions::withdraw(ledger, ledger.run(run)?)),
        Observe { run, is_shown, again, is_counted } => {
            Ok(follow::observe(ledger.run(run)?, is_shown, again, is_counted))
        }
        Note { run, order } => ledger.run(run).map(|_| vec![Event::Ordered { run, order }]),

        Admit { run, worker, part, clearance } => {
            work::admit(ledger, ledger.held(run, &worker)?, &part, *clearance)
        }
        Join { runs, worker } => work::join(ledger, runs, &worker),
        Send(send) => work::send(ledger, ledger.held(send.run, &send.worker)?, send, now),
        Answer { run, step, attempt, evidence } => {
            Ok(work::answer(ledger, ledger.run(run)?, step, attempt, evidence))
        }
        LookedUp { run, worker, step, lookup } => {
            work::looked_up(ledger, ledger.held(run, &worker)?, step, lookup)
        }
        Doubt { run, worker, part } => Ok(work::doubt(ledger, ledger.held(run, &worker)?, part)),
        Release { run, worker, part } => {
            Ok(work::release(ledger, ledger.held(run, &worker)?, part))
        }
        End { run, worker, outcome, reason, awaiting } => {
            Ok(work::end(ledger, ledger.held(run, &worker)?, outcome, reason, awaiting))
        }
        Abandon { run, worker, cause } => {
            Ok(work::abandon(ledger, ledger.held(run, &worker)?, cause))
        }
    }
}
