use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{CandidateSet, Fields, Target, Time, named_enum};

named_enum! {
    Outcome {
        Running = "running",
        Verified = "verified",
        Unverified = "unverified",
        Failed = "failed",
        Unknown = "unknown",
        /// A plan stopped after some of its effects.
        Partial = "partial",
        NeedsApproval = "needs_approval",
        NeedsInput = "needs_input",
        Blocked = "blocked",
        Rejected = "rejected",
        Skipped = "skipped",
        Previewed = "previewed",
    }
}

impl Outcome {
    /// Nothing is left for a person to look into.
    pub fn is_fine(self) -> bool {
        matches!(self, Self::Verified | Self::Unverified | Self::Skipped | Self::Previewed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RunRecord {
    pub run: i64,
    pub key: String,
    pub skill: Option<String>,
    pub outcome: Outcome,
    pub reason: String,
    pub inputs: Fields,
    pub result: Value,
    pub snapshot: i64,
    pub object_type: String,
    pub version: Option<String>,
    pub digest: Option<String>,
    pub explanation: String,
    pub policy: String,
    /// These two are set where a model took part.
    pub prompt_digest: Option<String>,
    pub tokens: Option<Tokens>,
    pub actor: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tokens {
    pub prompt: u64,
    pub completion: u64,
    /// The server did not count some of them, so they were judged by length.
    pub estimated: bool,
}

/// The system prompt that a model gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Prompt {
    pub file: String,
    pub digest: String,
    pub text: String,
}

/// The one tool that has effects.
pub const EXECUTE_SKILL: &str = "builtin_skill_execute_script";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

impl RunRecord {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }
}

named_enum! {
    Step {
        Recall = "recall",
        Evidence = "evidence",
        Select = "select",
        Load = "load",
        Gate = "gate",
        Execute = "execute",
        Verify = "verify",
        Explain = "explain",
        Plan = "plan",
        Handoff = "handoff",
        Repair = "repair",
        /// A model's own words, and trouble in getting them. It proves nothing.
        Think = "think",
    }
}

named_enum! {
    StepStatus {
        Done = "done",
        /// It waits on a person, or could not decide.
        Doubtful = "doubtful",
        Failed = "failed",
    }
}

/// One line of a trace. A step may have several, as when a run is approved or selects again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TraceEvent {
    pub step: Step,
    pub detail: String,
    pub status: StepStatus,
    /// The node of a plan that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Further lines that belong to the detail: arithmetic, scores, skills passed over.
    pub notes: Vec<String>,
    pub tools: Vec<ToolUse>,
    /// As stored: its detail belongs at the end of the event before. Readers get the two joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ToolUse {
    pub tool: String,
    pub arguments: Value,
    pub result: Value,
}

named_enum! {
    CallState {
        /// The intent is committed and no reply is on record yet.
        Sending = "sending",
        Accepted = "accepted",
        /// It provably had no effect.
        Refused = "refused",
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CallRecord {
    pub run: i64,
    pub backend: String,
    pub method: String,
    pub path: String,
    pub body: Value,
    pub status: Option<i64>,
    pub id: i64,
    pub key: String,
    /// Where it went: the backend's address without credentials, or `mock`.
    pub address: String,
    pub state: CallState,
    pub reply: Value,
    pub error: Option<String>,
    pub idempotency_key: String,
    pub attempts: i64,
    pub at: Time,
    pub duration_ms: Option<i64>,
}

/// What handling an instance would do right now. Making one stores and sends nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Preview {
    pub candidates: CandidateSet,
    pub skill: Option<String>,
    /// `previewed` if it can be sent; else `needs_approval`, `needs_input` or `blocked`.
    pub outcome: Outcome,
    pub reason: String,
    pub inputs: Vec<InputValue>,
    /// How each number came about, and what a `prepare` script had to say.
    pub arithmetic: Vec<String>,
    pub call: Option<PlannedCall>,
    /// Pass it as `Run::expect`, and exactly this is sent or nothing.
    pub fingerprint: Option<String>,
    /// The run that handled this instance or has it in hand. Sending then takes `Run::again`.
    pub earlier: Option<RunRecord>,
    /// A model will decide. If it proposes another call than this, that one waits for approval.
    pub by_model: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct InputValue {
    pub name: String,
    pub kind: String,
    /// Null while it is missing.
    pub value: Value,
    /// A person may set it.
    pub editable: bool,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub choices: Vec<Value>,
}

/// For a skill that acts through a script, `method` is `SCRIPT`, `path` its command and `body` its input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PlannedCall {
    pub backend: String,
    pub method: String,
    pub path: String,
    pub body: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DispatchStatus {
    /// The config says `dispatch: auto`.
    pub auto: bool,
    pub paused: bool,
    /// Why automatic dispatch is holding back: an old snapshot, the rate cap, a failing backend.
    pub held: Vec<String>,
}
