use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Preview, SkillState, Target, Time, Tokens, TraceEvent};

/// What a skill must meet to be ranked at all. It must also not be retired, and its programs must be here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SkillConditions {
    pub state: Option<SkillState>,
    /// It is for this type, or for none in particular.
    pub object_type: Option<String>,
    /// It is a candidate of this instance, so its requirements hold.
    pub candidate_of: Option<Target>,
    /// Its `allowed-tools` are all among these.
    pub tools: Option<Vec<String>>,
    pub output: Option<String>,
    pub constraints: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkillSearch {
    pub hits: Vec<SkillHit>,
    /// `words`, with `+embeddings` and `+rerank` where those took part.
    pub method: String,
    /// With no hits: why nothing fits.
    pub message: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkillHit {
    pub skill: String,
    pub score: f32,
    pub state: SkillState,
    pub description: String,
    pub cost: Option<f32>,
    /// Where it was added from.
    pub folder: String,
    /// For a skill that a walk over the dependencies added: the one that consumes what it produces.
    pub via: Option<String>,
    /// An output was asked for, and it declares none.
    #[serde(default)]
    pub output_unknown: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelledQuery {
    pub text: String,
    /// Skills by name, or by a folder that they were added from.
    /// With none, the query is off topic: the right answer is that nothing fits.
    pub relevant: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SearchQuality {
    pub queries: usize,
    pub method: String,
    pub hit_at_1: Estimate,
    pub recall_at_10: Estimate,
    pub mrr_at_10: Estimate,
    /// Of the off-topic queries, the share that found something. Null if there are none.
    #[serde(default)]
    pub false_answers: Option<Estimate>,
    pub median_ms: f64,
    pub p99_ms: f64,
}

/// A mean over queries, with its 95% bootstrap interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    /// `COLLECTION/PAGE.md#NUMBER`, which is how it is cited.
    pub id: String,
    pub page: String,
    pub title: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    pub id: String,
    /// False if nothing that the assistant was given in this conversation goes by that id.
    pub retrieved: bool,
}

/// One question to an assistant, and all that came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Turn {
    pub agent: String,
    pub conversation: i64,
    pub question: String,
    pub answer: String,
    /// Null where no model wrote the answer.
    pub model: Option<String>,
    pub citations: Vec<Citation>,
    pub passages: Vec<Passage>,
    /// What handling the alert would do. Nothing has been sent.
    pub preview: Option<Preview>,
    /// A plan that waits for approval.
    pub drafted: Option<super::RunRecord>,
    pub warnings: Vec<String>,
    pub trace: Vec<TraceEvent>,
    pub loading: Option<LoadingCost>,
    pub tokens: Option<Tokens>,
    pub at: Time,
}

/// The tokens of each layer of skill text that reached a model, judged by length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoadingCost {
    pub descriptions: u64,
    pub instructions: u64,
    pub references: u64,
    /// Every layer of every skill that was on offer.
    pub everything: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AssistantSummary {
    pub agent: String,
    pub description: String,
    pub skills: Vec<String>,
    pub model: Option<String>,
    pub mcp: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AssistantNote {
    pub id: i64,
    pub agent: String,
    pub note: String,
    pub actor: String,
    pub at: Time,
}
