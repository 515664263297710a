//! One version of a skill, as the registry hands it out.

use super::Skill;
use crate::domain::protocol::SkillState;
use crate::support::words::Text;

/// A skill's state, and one version of it: the current one, unless another was asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: String,
    pub state: SkillState,
    pub number: i64,
    pub version: String,
    pub digest: String,
    pub description: String,
    pub object_type: Option<String>,
    pub folder: String,
}

pub struct Loaded {
    pub skill: Skill,
    /// What keeps its contract from fitting today's network.
    pub errors: Vec<Text>,
}
