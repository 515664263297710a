//! What can be asked of the ledger, and what it answers.

use std::time::Duration;

use rust_decimal::Decimal;

use super::{
    Account, Change, Charge, Consent, Held, Order, Overrun, Part, Reservation, Run, Shown, Step,
};
use crate::domain::protocol::{Evidence, OrderStatus, Outcome, PlannedCall, Reason, Time};

/// A `worker` is the name of a process. Only the one that has a run in hand can work on it.
#[derive(Clone, Debug)]
pub enum Command {
    Claim(Claim),
    /// Takes a run that has stopped in hand again, to go on with its action.
    Resume {
        run: i64,
        worker: String,
        asker: Asker,
        sets_inputs: bool,
    },

    /// Grants what the run waits for, and takes it in hand.
    Approve {
        run: i64,
        worker: String,
        actor: String,
        /// The call that it waits for, where its record holds no terms.
        restated: Option<Shown>,
    },
    Reject {
        run: i64,
        actor: String,
        note: String,
    },
    /// A person's word on the calls in doubt: all of them, or those of one part.
    Settle {
        run: i64,
        actor: String,
        note: String,
        landed: bool,
        part: Option<i64>,
        remaining: Remaining,
    },
    Cancel {
        run: i64,
        actor: String,
    },
    /// Ends a request for approval or input, if its alerts have resolved.
    Withdraw {
        run: i64,
    },
    /// What the latest snapshot says about an action, or a person about that snapshot.
    Observe {
        run: i64,
        is_shown: bool,
        again: bool,
        /// `again` was worked out with the awaited orders counted.
        is_counted: bool,
    },
    /// What is known of a run's order by now.
    Note {
        run: i64,
        order: Box<Order>,
    },
    /// Opens the alert of a run that waits for a budget which has room again.
    Requeue {
        run: i64,
    },

    /// Lets a new part of the action begin.
    Admit {
        run: i64,
        worker: String,
        part: Part,
        clearance: Box<Clearance>,
    },
    /// Makes runs that are admitted the lines of one action, which is the first one's.
    Join {
        runs: Vec<i64>,
        worker: String,
    },
    /// The intent: one attempt at one call.
    Send(Send),
    /// Whoever made an attempt may report its answer, however late.
    Answer {
        run: i64,
        step: i64,
        attempt: usize,
        evidence: Evidence,
    },
    /// What a lookup says of a call in doubt.
    LookedUp {
        run: i64,
        worker: String,
        step: i64,
        lookup: Lookup,
    },
    /// The checks do not bear out what the part's backend said.
    Doubt {
        run: i64,
        worker: String,
        part: i64,
    },
    /// Gives back the reservation of a part that came to nothing.
    Release {
        run: i64,
        worker: String,
        part: i64,
    },
    /// `outcome` is the worker's belief, which the attempts overrule.
    End {
        run: i64,
        worker: String,
        outcome: Outcome,
        reason: Reason,
        awaiting: Vec<Consent>,
    },
    /// Ends a run that its worker never will.
    Abandon {
        run: i64,
        worker: String,
        cause: Reason,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub is_found: bool,
    /// When the backend was asked.
    pub began: Time,
    /// A person asked for the call to go out again.
    pub is_asked_for: bool,
}

#[derive(Clone, Debug)]
pub struct Claim {
    /// The id that the new run gets.
    pub run: i64,
    pub nonce: String,
    pub case: Option<i64>,
    pub worker: String,
    pub asker: Asker,
    pub options: ClaimOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Asker {
    /// They asked about this very run or instance.
    Person(String),
    /// They asked for an alert to be handled, and not for a call to go out again.
    Routine(String),
    /// The same, with no person looking at the alert: `run --all`, or an outside agent.
    Unattended(String),
    /// Automatic dispatch, which also keeps to its brakes.
    Automatic,
}

impl Asker {
    pub fn name(&self) -> &str {
        match self {
            Self::Person(name) | Self::Routine(name) | Self::Unattended(name) => name,
            Self::Automatic => "auto",
        }
    }

    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::Unattended(_) | Self::Automatic)
    }
}

#[derive(Clone, Debug, Default)]
pub struct ClaimOptions {
    /// It came off a list of alerts, so it lapses with them.
    pub alerted: bool,
    /// Act even though an earlier action stands.
    pub again: bool,
    /// The latest run that the asker knows of.
    pub after: Option<i64>,
    pub sets_inputs: bool,
    /// It goes on record, and has nothing in hand.
    pub dry_run: bool,
    /// It is an errand about an earlier order.
    pub change: Option<Change>,
    /// It only records what a person has done some other way.
    pub is_by_hand: bool,
    /// It takes the place of an order that was cancelled, whatever else is awaited.
    pub replaces: bool,
}

/// What the gate allows a part.
#[derive(Clone, Debug)]
pub struct Clearance {
    /// What the gate says in this very transaction.
    pub gate: Result<(), Reason>,
    pub has_effects: bool,
    /// What a person must have approved.
    pub approval: Option<Shown>,
    /// The calls of later parts, which were shown with it.
    pub covers: Vec<Consent>,
    pub reservation: Option<Reservation>,
    /// Set if it calls a backend itself, so that its `cost` counts, known or not.
    pub account: Option<Account>,
    pub cost: Option<Decimal>,
    /// The awaited orders that its arithmetic took in. None if it does not count them.
    pub counted: Option<Decimal>,
    pub order: Option<Box<Order>>,
    /// An earlier order that it makes come sooner.
    pub rushes: Option<Change>,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub run: i64,
    pub worker: String,
    pub part: Part,
    pub step: i64,
    pub call: PlannedCall,
    pub lookup_after: Option<Duration>,
    /// What the gate says in this very transaction.
    pub gate: Result<(), Reason>,
    /// A person asked for just this attempt.
    pub is_asked_for: bool,
}

/// What is left of an action beside the part that is settled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remaining {
    Nothing,
    Work,
    Doubt,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Opened(Box<Run>),
    /// A worker has the run in hand.
    Taken {
        run: i64,
        worker: String,
        is_automatic: bool,
    },
    Authored {
        run: i64,
        by: String,
    },
    Approved {
        run: i64,
        consents: Vec<Consent>,
    },
    CancelAsked {
        run: i64,
        by: String,
    },
    /// It is through the gate, and can no longer be cancelled.
    Passed {
        run: i64,
    },
    Reserved(Held),
    /// Of one part, or of all.
    Released {
        run: i64,
        part: Option<i64>,
    },
    Charged(Charge),
    /// Of one part, or of all. A late reply can make a charge that was given back stand again.
    Rebooked {
        run: i64,
        part: Option<i64>,
        stands: bool,
    },
    Ordered {
        run: i64,
        order: Box<Order>,
    },
    Rushes {
        run: i64,
        change: Change,
    },
    /// Its order has been cut down.
    Repriced {
        run: i64,
        cost: Decimal,
    },
    Joined {
        runs: Vec<i64>,
    },
    StepAdded {
        action: i64,
        step: Step,
    },
    Attempted {
        action: i64,
        step: i64,
        at: Time,
    },
    Learnt {
        action: i64,
        step: i64,
        attempt: usize,
        evidence: Evidence,
    },
    Seen {
        run: i64,
    },
    WantedAgain {
        run: i64,
        again: bool,
    },
    Ended {
        run: i64,
        outcome: Outcome,
        reason: Reason,
        awaiting: Vec<Consent>,
        goes_on: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NoSuchRun {
        run: i64,
    },
    /// A hold applies, automatic dispatch is at its cap, or somebody got there first.
    HeldBack,
    /// Another process has ended the run.
    NotInHand,
    WrongOutcome {
        run: i64,
        outcome: Outcome,
        wanted: &'static [Outcome],
    },
    OwnRun {
        run: i64,
    },
    OwnInput {
        run: i64,
    },
    AlertOver {
        run: i64,
    },
    Superseded {
        run: i64,
        by: i64,
    },
    CannotResend {
        run: i64,
        why: Reason,
    },
    TooLateToCancel {
        run: i64,
    },
    NoOrder {
        run: i64,
    },
    OrderOver {
        run: i64,
        status: OrderStatus,
    },
    NotApproved,
    OverBudget(Vec<Overrun>),
    /// The work may not go ahead.
    Stopped(Reason),
}
