use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{CandidateSet, Fields, Quote, Target, Time, named_enum};
use crate::support::words::Text;

named_enum! {
    Outcome {
        Running = "running",
        Verified = "verified",
        Unverified = "unverified",
        Failed = "failed",
        Unknown = "unknown",
        /// It stopped after some of its effects.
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

    pub fn is_done(self) -> bool {
        matches!(self, Self::Verified | Self::Unverified)
    }

    /// How a step of the trace that ends so is marked.
    pub fn status(self) -> StepStatus {
        match self {
            Self::Verified | Self::Previewed | Self::Skipped => StepStatus::Done,
            Self::Failed | Self::Blocked | Self::Rejected => StepStatus::Failed,
            _ => StepStatus::Doubtful,
        }
    }
}

named_enum! {
    /// What a person can ask for about a run.
    Decision {
        Approve = "approve",
        Reject = "reject",
        SettleDone = "settle_done",
        SettleNotDone = "settle_not_done",
        Retry = "retry",
        Cancel = "cancel",
    }
}

named_enum! {
    /// One thing that was learnt about an attempt at a call.
    Evidence {
        Accepted = "accepted",
        /// The answer, or the lack of a connection, proves that it had no effect.
        Refused = "refused",
        Unknown = "unknown",
        /// It was accepted, but the contract's checks do not bear that out.
        Unconfirmed = "unconfirmed",
        /// A person looked in the backend, and found it.
        Landed = "landed",
        NotLanded = "not_landed",
        /// The contract's lookup found it.
        Found = "found",
        /// The lookup did not, when it could no longer be on its way.
        NotFound = "not_found",
    }
}

impl Evidence {
    /// What an HTTP status proves.
    pub fn of(status: u16) -> Self {
        match status {
            200..300 => Self::Accepted,
            // A timeout, a conflict and a client that left can each come after the work was done.
            408 | 409 | 499 => Self::Unknown,
            400..500 => Self::Refused,
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RunRecord {
    pub run: i64,
    pub key: String,
    pub skill: Option<String>,
    pub outcome: Outcome,
    pub reason: Text,
    /// Null for a run that has not ended, or that an earlier format recorded in prose.
    #[serde(default)]
    pub reason_code: Option<String>,
    /// What the asker may decide about it now.
    #[serde(default)]
    pub allowed: Vec<Decision>,
    #[serde(flatten)]
    pub quote: Quote,
    /// Runs with the same `action` went out in one call, which had this many `lines`.
    #[serde(default)]
    pub action: i64,
    #[serde(default)]
    pub lines: i64,
    pub inputs: Fields,
    pub result: Value,
    pub snapshot: i64,
    pub object_type: String,
    pub version: Option<String>,
    pub digest: Option<String>,
    pub explanation: Text,
    pub policy: String,
    /// These two are set where a model took part.
    pub prompt_digest: Option<String>,
    pub tokens: Option<Tokens>,
    pub actor: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    /// When the data was found to show its action.
    pub seen_at: Option<Time>,
    /// What whoever asked should know about the data that it went by. It is not on record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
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

/// The name that runs and the screen give the policy that needs no model.
pub const BUILT_IN: &str = "built-in";

/// The policy of a run that only records what a person did some other way.
pub const BY_HAND: &str = "by hand";

/// The tools that change something. All others only read.
pub mod tools {
    pub const EXECUTE_SKILL: &str = "builtin_skill_execute_script";
    pub const DECLINE: &str = "decline_alert";
    pub const NOTE: &str = "note_alert";
    pub const ASSIGN: &str = "assign_alert";
    pub const SNOOZE: &str = "snooze_alert";

    pub fn writes(tool: &str) -> bool {
        [EXECUTE_SKILL, DECLINE, NOTE, ASSIGN, SNOOZE].contains(&tool)
    }
}

/// What a model would do about an alert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ModelAdvice {
    /// One of the candidates. Null if it declines.
    pub skill: Option<String>,
    /// Its values for the skill's free inputs.
    pub inputs: Fields,
    #[serde(flatten)]
    pub quote: Quote,
    pub reason: String,
    pub policy: String,
    pub tokens: Tokens,
}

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

    /// A later step waits for a reply that was lost.
    pub fn lacks_reply(&self) -> bool {
        let missing = super::Reason::ReplyMissing { step: String::new(), earlier: String::new() };
        self.reason_code.as_deref() == Some(missing.code())
    }

    /// For a dry run that would go, and has a cost.
    pub fn as_planned(&self) -> Option<super::Planned> {
        let cost = self.quote.cost.filter(|_| self.outcome == Outcome::Previewed)?;
        Some(super::Planned { target: self.target(), skill: self.skill.clone()?, cost })
    }

    pub fn was_held(&self) -> bool {
        self.reason_code.as_deref() == Some(super::Reason::Held { why: Text::default() }.code())
    }

    pub fn receipt(&self) -> Option<String> {
        receipt(&self.result, &self.inputs.clone().into()).filter(|_| self.outcome.is_done())
    }
}

impl CallRecord {
    pub fn receipt(&self) -> Option<String> {
        receipt(&self.reply, &self.body).filter(|_| self.state == CallState::Accepted)
    }
}

/// The number that a backend gave an action: a value that is named like one, and that is not an
/// echo of the request.
pub fn receipt(reply: &Value, request: &Value) -> Option<String> {
    const ENDINGS: [&str; 6] = ["number", "reference", "ticket", "_no", "_id", "_ref"];
    let is_echo = |value| request.as_object().is_some_and(|sent| sent.values().any(|v| v == value));
    let fields = reply.as_object()?.iter().filter(|(_, value)| value.is_string() || value.is_u64());
    let fields = fields.filter(|(_, value)| !is_echo(*value));
    let fields: Vec<_> =
        fields.map(|(name, value)| (format!("_{name}").to_lowercase(), value)).collect();
    let named = |ending: &&str| fields.iter().find(|(name, _)| name.ends_with(ending));
    ENDINGS.iter().find_map(named).map(|(_, value)| super::text_of(value))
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
        /// What the data showed afterwards.
        Follow = "follow",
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
    pub detail: Text,
    pub status: StepStatus,
    /// The node of a plan that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Further lines that belong to the detail: arithmetic, scores, skills passed over.
    pub notes: Vec<Text>,
    pub tools: Vec<ToolUse>,
    /// As stored: its detail belongs at the end of the event before. Readers get the two joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// As stored: where the rest of it is on record. Readers get that filled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub refers_to: Option<Reference>,
    pub at: Time,
}

/// What a step of a trace rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Candidates {
        snapshot: i64,
        skills: Vec<String>,
    },
    /// The instance's row, and those along these relations.
    Rows {
        snapshot: i64,
        relations: Vec<String>,
    },
    Skill {
        skill: String,
        version: String,
    },
    /// For each: the place of a note, and the number of the call whose reply ends it.
    Replies(Vec<(usize, i64)>),
}

impl TraceEvent {
    pub fn new(step: Step, status: StepStatus, detail: impl Into<Text>, at: Time) -> Self {
        let (node, notes, tools, continues, refers_to) = Default::default();
        Self { step, detail: detail.into(), status, node, notes, tools, continues, refers_to, at }
    }

    pub fn with_notes(self, notes: Vec<Text>) -> Self {
        Self { notes, ..self }
    }

    pub fn at_node(self, node: &str) -> Self {
        Self { detail: self.detail.labelled(node), node: Some(node.to_owned()), ..self }
    }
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
    /// Every run that it serves, `run` first.
    #[serde(default)]
    pub runs: Vec<i64>,
    /// Of `run`, but with the cost of all `runs`.
    #[serde(flatten)]
    pub quote: Quote,
    pub backend: String,
    pub method: String,
    pub path: String,
    pub body: Value,
    pub status: Option<i64>,
    pub id: i64,
    /// Its place among the calls of its skill, from 1. They all give the one `cost`.
    #[serde(default)]
    pub step: i64,
    pub key: String,
    /// Where it went: the backend's address without its credentials and path, or `mock`.
    pub address: String,
    pub state: CallState,
    pub reply: Value,
    pub error: Option<Text>,
    pub idempotency_key: String,
    pub attempts: i64,
    /// For each attempt, all that was learnt about it, in order.
    #[serde(default)]
    pub history: Vec<Vec<Evidence>>,
    pub at: Time,
    pub duration_ms: Option<i64>,
}

/// What handling an instance would do right now. Making one stores and sends nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Preview {
    pub candidates: CandidateSet,
    pub skill: Option<String>,
    #[serde(flatten)]
    pub quote: Quote,
    /// `previewed` if it can be sent; else `needs_approval`, `needs_input` or `blocked`.
    pub outcome: Outcome,
    pub reason: Text,
    #[serde(default)]
    pub reason_code: String,
    pub inputs: Vec<InputValue>,
    /// The values of its own row that its skills and the alert rules read.
    #[serde(default)]
    pub read: Fields,
    /// How each number came about, and what a `prepare` script had to say.
    pub arithmetic: Vec<Text>,
    pub call: Option<PlannedCall>,
    /// Pass it as `Run::expect`, and this very call is sent or nothing.
    pub fingerprint: Option<String>,
    /// The run that handled this instance or has it in hand. Sending then takes `Run::again`.
    pub earlier: Option<RunRecord>,
    /// What a colleague has written on its alert.
    #[serde(default)]
    pub note: Option<String>,
    /// Why a model or an outside agent left it to a person.
    #[serde(default)]
    pub declined: Option<Text>,
    /// A model is connected, and `Advise` asks for its choice.
    pub by_model: bool,
    /// Why the data that it went by may not be true.
    #[serde(default)]
    pub warnings: Vec<String>,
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
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct PlannedCall {
    pub backend: String,
    pub method: String,
    pub path: String,
    pub body: Value,
    /// Those of the step, by their names in lower case. The backend's own are not among them.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub headers: std::collections::BTreeMap<String, String>,
}

impl PlannedCall {
    /// The methods under which a script and a plan are shown.
    pub const SCRIPT: &str = "SCRIPT";
    pub const PLAN: &str = "PLAN";
    /// Its body has `to`, `subject`, `text` and `table`.
    pub const MAIL: &str = "MAIL";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DispatchStatus {
    /// The config says `dispatch: auto`.
    pub auto: bool,
    pub paused: bool,
    /// Why nothing is sent with no person looking, the pause included.
    #[serde(default)]
    pub holds: Vec<String>,
    /// Those but the pause, and what else holds automatic dispatch back, such as its rate cap.
    pub held: Vec<String>,
    /// The data is in doubt, and resuming says that it is right.
    #[serde(default)]
    pub doubtful: bool,
}

/// The sentence in an error's body, wherever the usual APIs put it.
pub fn message_in(body: &Value) -> Option<String> {
    const PLACES: [&str; 6] =
        ["message", "error_description", "detail", "error", "errors", "value"];
    let messages: Vec<String> = match body {
        Value::String(text) => vec![text.trim().to_owned()],
        Value::Object(fields) => {
            let message = PLACES.iter().find_map(|name| message_in(fields.get(*name)?));
            // JSON-RPC has a general message, and the cause under `data`.
            let cause = fields.get("data").and_then(|data| message_in(data.get("message")?));
            message.into_iter().chain(cause).collect()
        }
        Value::Array(items) => items.iter().filter_map(message_in).collect(),
        _ => Vec::new(),
    };
    Some(messages.join(": ")).filter(|text| !text.is_empty())
}
