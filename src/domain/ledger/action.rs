//! An action, its steps, and what their attempts add up to.

use std::time::Duration;

use crate::domain::protocol::{CallState, Evidence, Outcome, PlannedCall, Reason, Time};

/// Past this many attempts, only a person sends a call again.
pub(super) const MAX_UNASKED_ATTEMPTS: usize = 5;

/// As a step's `lookup_after`: its contract does not say how long the backend can take.
pub const NEVER: Duration = Duration::from_millis(i64::MAX.unsigned_abs());

/// All that is sent for a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Action {
    /// In the order of their numbers.
    pub steps: Vec<Step>,
}

/// What the gate clears in one go: a skill's call, its script's calls, or one try at a plan's node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Part {
    /// Its steps are numbered from just past this, a multiple of [`Self::SIZE`].
    pub number: i64,
    /// Parts with the same task are tries at the same thing, so only one may have an effect.
    pub task: String,
}

impl Part {
    pub const SIZE: i64 = 100;
}

/// One call, with one idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub number: i64,
    pub task: String,
    pub call: PlannedCall,
    pub key: String,
    pub address: String,
    pub first_sent: Time,
    pub last_sent: Time,
    /// Set if it can be looked up: for how long it may be on its way.
    pub lookup_after: Option<Duration>,
    /// For each attempt, what was learnt about it. Both lists only grow, and the last word counts.
    pub attempts: Vec<Vec<Evidence>>,
}

/// A backend as the config has it now.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    pub address: String,
    pub is_mock: bool,
    /// How long it knows a key again. None if it does not honour keys.
    pub key_lifetime: Option<Duration>,
}

impl Step {
    pub fn part(&self) -> i64 {
        self.number - self.number % Part::SIZE
    }

    /// The attempts whose last word is one of `wanted`.
    pub fn attempts_ending<'s>(&'s self, wanted: &'s [Evidence]) -> impl Iterator<Item = usize> {
        let fits = |index: &usize| self.attempts[*index].last().is_some_and(|e| wanted.contains(e));
        (0..self.attempts.len()).filter(fits)
    }

    pub fn has(&self, wanted: &[Evidence]) -> bool {
        self.attempts_ending(wanted).next().is_some()
    }

    /// A refusal says nothing about another attempt, so one in doubt keeps the step in doubt.
    pub fn state(&self) -> CallState {
        if self.has(&[Evidence::Accepted, Evidence::Landed, Evidence::Found]) {
            CallState::Accepted
        } else if self.attempts.iter().any(Vec::is_empty) {
            CallState::Sending
        } else if self.has(&[Evidence::Unknown, Evidence::Unconfirmed]) {
            CallState::Unknown
        } else {
            CallState::Refused
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.state(), CallState::Sending | CallState::Unknown)
    }

    pub fn may_have_effect(&self) -> bool {
        self.state() != CallState::Refused
    }

    /// Another attempt goes where the first one went, or nowhere.
    pub fn may_follow<'b>(&self, backend: Option<&'b Backend>) -> Result<&'b Backend, Reason> {
        backend.filter(|backend| backend.address == self.address).ok_or_else(|| {
            Reason::AddressChanged {
                backend: self.call.backend.clone(),
                address: self.address.clone(),
            }
        })
    }

    /// A reply that the checks doubted was a backend's own word, so only a person has it looked up.
    pub fn may_look_up(&self, backend: Option<&Backend>, is_asked_for: bool) -> bool {
        self.lookup_after.is_some()
            && self.state() == CallState::Unknown
            && self.may_follow(backend).is_ok()
            && (is_asked_for || !self.has(&[Evidence::Unconfirmed]))
    }

    /// Whether a step that is in doubt may go out again, with the same key.
    pub fn may_resend(
        &self,
        backend: Option<&Backend>,
        is_asked_for: bool,
        now: Time,
    ) -> Result<(), Reason> {
        let Some(lifetime) = self.may_follow(backend)?.key_lifetime else {
            return Err(Reason::NotIdempotent { backend: self.call.backend.clone() });
        };
        let is_routine = self.first_sent.age(now) < lifetime
            && self.attempts.len() < MAX_UNASKED_ATTEMPTS
            && !self.has(&[Evidence::Unconfirmed]);
        if is_asked_for || is_routine { Ok(()) } else { Err(Reason::OnlyByHand) }
    }
}

impl Action {
    pub fn step(&self, number: i64) -> Option<&Step> {
        self.steps.iter().find(|step| step.number == number)
    }

    /// The steps of one part alone.
    pub fn part(&self, number: i64) -> Self {
        Self { steps: self.steps.iter().filter(|step| step.part() == number).cloned().collect() }
    }

    /// A later call of its part may have had an effect, and may have been made in its place.
    pub fn has_gone_past(&self, step: &Step) -> bool {
        let is_later = |other: &&Step| other.part() == step.part() && other.number > step.number;
        self.steps.iter().filter(is_later).any(Step::may_have_effect)
    }

    pub fn has_lookup(&self) -> bool {
        self.steps.iter().any(|step| step.lookup_after.is_some())
    }

    pub fn is_in_doubt(&self) -> bool {
        self.steps.iter().any(Step::is_in_doubt)
    }

    pub fn may_have_effect(&self) -> bool {
        self.steps.iter().any(Step::may_have_effect)
    }

    /// What someone `believes` of a run counts only as far as the attempts agree.
    pub fn outcome(&self, believes: Outcome) -> Outcome {
        if self.is_in_doubt() {
            Outcome::Unknown
        } else if believes.is_done() || believes == Outcome::Unknown || !self.may_have_effect() {
            believes
        } else {
            Outcome::Partial
        }
    }
}
