//! The script checks of a published plan, which the nodes of other plans may use too.

use super::Skill;
use crate::domain::protocol::{NodeCheck, NodeSpec};
use crate::support::words::{Text, suggest, text};

pub struct PublishedCheck<'s> {
    pub says: &'s str,
    pub command: &'s [String],
    /// The node that it was written for, by whose names it opens files.
    pub node: &'s NodeSpec,
}

impl Skill {
    pub fn published_checks(&self) -> impl Iterator<Item = PublishedCheck<'_>> {
        self.contract.iter().flat_map(|contract| contract.nodes()).flat_map(|node| {
            node.checks.iter().filter_map(move |check| match check {
                NodeCheck::Script { says, command } => Some(PublishedCheck { says, command, node }),
                NodeCheck::Holds(_) | NodeCheck::Published { .. } => None,
            })
        })
    }

    pub fn published_check(&self, says: &str) -> Result<PublishedCheck<'_>, Text> {
        self.published_checks().find(|check| check.says == says).ok_or_else(|| {
            let remedy = suggest(says, self.published_checks().map(|check| check.says));
            text!("{skill} has no check “{says}”; {remedy}", skill = self.id, says, remedy)
        })
    }
}
