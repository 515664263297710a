//! The simulated backend. The promises are judged by what it holds, never by what the ledger says.

use super::setup::{KEY_LIFETIME, MOST_RESERVED, Setup};
use crate::domain::protocol::Time;

/// As the `index` of a request that cancels the order of its `run`.
pub const CANCELLATION: usize = usize::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub case: i64,
    pub run: i64,
    /// Which of its action's calls this is.
    pub index: usize,
    /// The lines of a shared call have one.
    pub key: String,
    pub qty: i64,
    /// What was true when its intent was committed, worked out without the gate.
    pub is_in_bounds: bool,
    pub is_approved: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backend {
    pub orders: Vec<(Request, Time)>,
    /// The key of each cancellation, with the run whose order it has struck out.
    pub cancellations: Vec<(String, i64)>,
}

impl Backend {
    pub fn take(&mut self, setup: &Setup, request: Request, now: Time) {
        if request.index == CANCELLATION {
            return self.cancellations.push((request.key, request.run));
        }
        let is_known = |(order, at): &(Request, Time)| {
            (&order.key, order.run) == (&request.key, request.run) && now.since(*at) < KEY_LIFETIME
        };
        if !(setup.is_idempotent && self.orders.iter().any(is_known)) {
            self.orders.push((request, now));
        }
    }

    /// Those that stand.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.orders
            .iter()
            .map(|(request, _)| request)
            .filter(|order| !self.has_cancelled(order.run))
    }

    pub fn has_cancelled(&self, run: i64) -> bool {
        self.cancellations.iter().any(|(_, order)| *order == run)
    }

    pub fn holds(&self, key: &str) -> bool {
        self.orders.iter().any(|(order, _)| order.key == key)
            || self.cancellations.iter().any(|(other, _)| other == key)
    }

    pub fn count(&self, case: i64, index: usize) -> usize {
        self.requests().filter(|order| order.case == case && order.index == index).count()
    }

    /// `wanted` is how many orders a case has had need of.
    pub fn has_double(&self, wanted: impl Fn(i64) -> usize) -> bool {
        self.requests().any(|order| self.count(order.case, order.index) > wanted(order.case))
    }

    pub fn is_in_bounds(&self) -> bool {
        self.orders.iter().all(|(order, _)| order.is_in_bounds)
    }

    /// Each unit costs 1.
    pub fn spent_unapproved(&self) -> i64 {
        let first_calls = self.requests().filter(|order| order.index == 0 && !order.is_approved);
        first_calls.map(|order| order.qty).sum()
    }

    pub fn is_overdrawn(&self) -> bool {
        let first_calls = self.requests().filter(|order| order.index == 0);
        first_calls.map(|order| order.qty).sum::<i64>() > MOST_RESERVED
    }
}
