use serde::{Deserialize, Serialize};

use super::{Time, named_enum};
use crate::support::words::tr;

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

named_enum! {
    /// How the workspace's copy of a shipped skill stands to the version in this release.
    UpgradeStatus {
        Current = "current",
        /// In a dry run: it would be upgraded.
        Available = "available",
        Upgraded = "upgraded",
        /// Its folder, its published version or a waiting draft is one that no release shipped.
        Edited = "edited",
        /// It is retired, or still a draft.
        NotPublished = "not_published",
        /// The shipped version was published once, and somebody went back from it.
        RolledBack = "rolled_back",
        /// The shipped version needs something that the workspace lacks.
        DoesNotFit = "does_not_fit",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SkillUpgrade {
    pub skill: String,
    /// The registry's current version, before any upgrade.
    pub version: String,
    /// The version in this release.
    pub shipped: String,
    pub status: UpgradeStatus,
    /// What the shipped version needs, and the workspace lacks.
    pub obstacles: Vec<String>,
    /// From the workspace's copy to the shipped one, as a unified diff.
    pub difference: String,
    /// The runs that wait, and that can send nothing more once the version has changed.
    pub waiting: Vec<super::RunRecord>,
}

impl SkillUpgrade {
    /// Its status, in a sentence.
    pub fn summary(&self) -> String {
        let Self { skill, version, shipped, .. } = self;
        match self.status {
            UpgradeStatus::Current => tr!("{skill} {version} is up to date.", skill, version),
            UpgradeStatus::Available => {
                tr!(
                    "{skill} {version} can be upgraded to the shipped {shipped}.",
                    skill,
                    version,
                    shipped
                )
            }
            UpgradeStatus::Upgraded => {
                tr!(
                    "{skill} {version} is upgraded to the shipped {shipped}.",
                    skill,
                    version,
                    shipped
                )
            }
            UpgradeStatus::Edited => tr!(
                "{skill} has edits of your own, so it is left as it is. Copy what you want from the shipped {shipped}.",
                skill,
                shipped
            ),
            UpgradeStatus::NotPublished => {
                tr!("{skill} is retired or a draft, so it is left as it is.", skill)
            }
            UpgradeStatus::RolledBack => tr!(
                "{skill} was rolled back, so it is left as it is. `skill upgrade {skill}` takes the shipped {shipped} again.",
                skill,
                shipped
            ),
            UpgradeStatus::DoesNotFit => tr!(
                "{skill} is left as it is, because the shipped {shipped} needs what this workspace lacks:",
                skill,
                shipped
            ),
        }
    }

    /// What becomes of each of the `waiting` runs, in a sentence.
    pub fn consequences(&self) -> impl Iterator<Item = String> {
        self.waiting.iter().map(|super::RunRecord { run, key, outcome, .. }| match outcome {
            super::Outcome::NeedsApproval => tr!(
                "Run {run} for {key} cannot be approved after the upgrade; reject it, and run {key} again.",
                run,
                key
            ),
            _ => tr!(
                "Run {run} for {key} cannot be retried after the upgrade; look in the backend, and settle it.",
                run,
                key
            ),
        })
    }
}
