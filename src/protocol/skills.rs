use serde::{Deserialize, Serialize};

use super::{Time, named_enum};

named_enum! {
    SkillState {
        Draft = "draft",
        Published = "published",
        Retired = "retired",
        /// Of a version: once published, since replaced.
        Superseded = "superseded",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SkillSummary {
    pub skill: String,
    /// The published version; for a skill never published, the newest.
    pub version: String,
    pub state: SkillState,
    pub digest: String,
    pub description: String,
    pub object_type: Option<String>,
    /// A newer version that waits to be published.
    pub draft: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SkillVersion {
    pub version: String,
    pub state: SkillState,
    pub digest: String,
    pub added_at: Time,
    pub actor: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SkillDetail {
    pub skill: String,
    pub version: String,
    pub state: SkillState,
    pub digest: String,
    pub description: String,
    /// The Markdown of SKILL.md, without its frontmatter.
    pub instructions: String,
    pub contract: Option<String>,
    pub files: Vec<String>,
    /// Newest first.
    pub versions: Vec<SkillVersion>,
    pub bound: Bound,
    /// Why it cannot run here, if it cannot.
    pub unusable: Option<String>,
}

/// The instances bound to a skill in the latest snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Bound {
    pub count: usize,
    /// At most the first 50.
    pub keys: Vec<String>,
}

/// A skill after it was added, published, retired or rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SkillChange {
    pub skill: String,
    pub version: String,
    pub state: SkillState,
    pub digest: String,
    /// False if the registry already held it just so.
    pub changed: bool,
    pub bound: Bound,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReleasePreview {
    /// The version that new runs would use.
    pub version: String,
    /// From the current version, as a unified diff.
    pub difference: String,
    /// The runs that wait for an approval which could then no longer be given.
    pub voided: Vec<super::RunRecord>,
}
