//! The versioned snapshot of the business data, and queries on it. It knows no registry and no alert.
//!
//! A row is valid from one version to another, so a build writes only what changed. Each key's
//! newest row is kept in place, and replaced rows are appended to a history, so a change costs the
//! same however many came before. Reading an old version costs a seek for each later one. Links are
//! not stored: each row has index entries for the columns that relations join on, so a change
//! touches only its own row.
//!
//! One builder at a time writes short transactions under an unpublished version. A last transaction
//! publishes it, together with its alerts. A build that fails or is killed leaves nothing visible,
//! and the next one clears up after it.

mod build;
mod changes;
mod joins;
mod memo;
mod relations;
mod rows;
mod snapshots;
mod tally;
mod view;

use crate::domain::protocol::Fields;

pub use build::{Built, amend, build, content_digest, take_back};
pub use memo::Memo;
pub use snapshots::{
    CURRENT_AT, Snapshot, count_since, counts, current_at, differences, latest, layouts, list,
    prune, require,
};
pub use view::{BATCH, View};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub key: String,
    pub row: Fields,
}

/// The instance at the other end of a relation.
#[derive(Clone, Debug)]
pub struct Related {
    pub instance: Instance,
    pub link: Option<Fields>,
}
