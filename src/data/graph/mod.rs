//! The versioned snapshot of the business data, and queries on it. It knows no registry and no alert.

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
