//! Takes every decision about a run. It has no I/O and no clock.
//!
//! A driver opens a transaction, loads a [`Book`], and hands each [`Task`] an [`Input`]. The task
//! decides, notes in the book what must go on record, and answers with an [`Effect`]. The driver
//! commits the book, and only then carries the effect out. The model check is a driver too.
//!
//! `claim` and `admission` decide who has a case, whether work is let in, and which runs share a
//! call. `sending` decides whether a call is replayed from the record, looked up or sent.
//! `conclusion` and `verify` say what came of the calls, `people` what an approval, a retry or a
//! settlement becomes, and `dispatch` when automatic dispatch tries again.

mod admission;
mod book;
mod claim;
mod closing;
mod conclusion;
pub mod dispatch;
mod error_replies;
pub mod people;
pub mod plans;
mod reply;
mod sending;
mod source;
mod task;
mod verify;
mod whole_order;

pub use admission::{Applicant, Application, Role, foresee, into_tasks};
pub use book::{Book, Choice, Entry, Opening, RunResult};
pub use claim::{Claimant, Claimed, claim};
pub use closing::{Closing, Ending, end, note_reads};
pub use conclusion::which_were_mocks;
pub use reply::{Reply, is_about_the_request};
pub use source::{FRESH_FOR, Fresh, SecondLook};
pub use task::{Effect, Input, Intent, Passage, Resumed, Task, Verdict};
pub use verify::verify;

/// The instance that a run is about. For one that is about none, it names its skill.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub object_type: String,
    pub key: String,
}

impl Subject {
    pub fn new(object_type: &str, key: &str) -> Self {
        Self { object_type: object_type.to_owned(), key: key.to_owned() }
    }
}

impl crate::domain::protocol::RunRecord {
    pub fn subject(&self) -> Subject {
        Subject::new(&self.object_type, &self.key)
    }
}
