use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, named_enum};
use crate::support::words::{Text, text};

/// The producer of the files that a person hands to a plan.
pub const GIVEN: &str = "given";

/// A node as it was declared. Expressions are kept as text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeSpec {
    pub node: String,
    pub skill: String,
    pub version: String,
    pub goal: String,
    pub when: Option<String>,
    /// If its skill does not apply, the plan goes on without it.
    pub optional: bool,
    pub inputs: BTreeMap<String, NodeInput>,
    /// The nodes that it waits for: those whose artifacts or values it reads, and any that it names.
    pub after: Vec<String>,
    pub constraints: Vec<String>,
    pub outputs: Vec<String>,
    pub checks: Vec<NodeCheck>,
    /// How many repairs it may have.
    pub retries: u32,
    pub line: usize,
}

impl NodeSpec {
    /// Each input that is an artifact, with the artifact's name and its producer.
    pub fn artifacts(&self) -> impl Iterator<Item = (&String, &String, &String)> {
        self.inputs.iter().filter_map(|(input, source)| match source {
            NodeInput::Artifact { name, producer } => Some((input, name, producer)),
            NodeInput::Value(_) | NodeInput::From(_) => None,
        })
    }

    /// Each input, with where it comes from.
    pub fn wiring(&self, plan: &Plan) -> impl Iterator<Item = Text> {
        self.inputs.iter().map(|(name, input)| match input {
            NodeInput::Value(value) => format!("{name} = {value}").into(),
            _ => Text::from(format!("{name} ←")).and(input.origin(plan).unwrap_or_default()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeInput {
    Value(Value),
    From(String),
    Artifact { name: String, producer: String },
}

impl NodeInput {
    /// None for a value that is written in the plan.
    pub fn origin(&self, plan: &Plan) -> Option<Text> {
        Some(match self {
            Self::Value(_) => return None,
            Self::From(expression) => expression.as_str().into(),
            Self::Artifact { name, producer } if producer == GIVEN => {
                let name = plan.given.get(name).map_or(name, |given| &given.file);
                text!("{name}, as it was given", name)
            }
            Self::Artifact { name, producer } => {
                text!("{name}, made by {producer}", name, producer)
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeCheck {
    Holds(String),
    /// A command in the plan's own package, so that no skill marks its own work.
    Script {
        says: String,
        command: Vec<String>,
    },
    /// The script check that says so in another plan, which is published.
    Published {
        says: String,
        skill: String,
        version: String,
    },
}

impl NodeCheck {
    pub fn says(&self) -> &str {
        match self {
            Self::Holds(says) | Self::Script { says, .. } | Self::Published { says, .. } => says,
        }
    }
}

named_enum! {
    #[derive(Default)]
    NodeState {
        #[default]
        Pending = "pending",
        Running = "running",
        Verified = "verified",
        /// Done, and some check had insufficient evidence, or there was none.
        Unverified = "unverified",
        /// Its condition is false, or it is optional and does not apply.
        Skipped = "skipped",
        /// Its outputs already held.
        Bypassed = "bypassed",
        Failed = "failed",
        Unknown = "unknown",
        NeedsApproval = "needs_approval",
    }
}

impl NodeState {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Verified | Self::Unverified | Self::Skipped | Self::Bypassed)
    }
}

named_enum! {
    #[derive(Default)]
    NodeOrigin {
        #[default]
        Listed = "listed",
        Expansion = "expansion",
        Repair = "repair",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub digest: String,
    pub kind: String,
    pub file: String,
    pub bytes: u64,
    pub producer: String,
}

named_enum! {
    Finding {
        Passed = "passed",
        Failed = "failed",
        Insufficient = "insufficient_evidence",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub check: Text,
    pub finding: Finding,
    pub detail: Text,
}

/// All that a node was handed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Seen {
    pub inputs: Fields,
    pub artifacts: BTreeMap<String, Artifact>,
    /// For each node whose values it read, a digest of those.
    pub nodes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanNode {
    pub spec: NodeSpec,
    pub origin: NodeOrigin,
    pub why: Text,
    pub state: NodeState,
    pub reason: Text,
    pub saw: Seen,
    /// The body of its call, or else its inputs.
    pub sent: Value,
    pub result: Value,
    pub outputs: BTreeMap<String, Artifact>,
    pub verdicts: Vec<Verdict>,
    pub attempts: u32,
    /// The skills that it had before, which failed.
    pub replaced: Vec<String>,
    /// Its latest attempt's calls are numbered from just past this.
    pub first_call: i64,
    /// A backend took a call of its own, or may have.
    pub has_effect: bool,
    /// What looked wrong about it when it was drafted.
    pub warnings: Vec<Text>,
    /// What a model spent on it, in all its attempts.
    pub tokens: u64,
}

impl PlanNode {
    /// What it is to read, make and be checked for, each with a label, until its record says what it did.
    pub fn intentions(&self, plan: &Plan) -> Vec<(Text, Text)> {
        let (spec, mut facts) = (&self.spec, Vec::new());
        if self.saw == Seen::default() {
            facts.extend(spec.wiring(plan).map(|input| (text!("reads"), input)));
        }
        if self.state.is_done() {
            return facts;
        }
        facts.extend(spec.outputs.iter().map(|name| (text!("makes"), name.as_str().into())));
        for check in spec.checks.iter().filter(|_| self.verdicts.is_empty()) {
            let lender = match check {
                NodeCheck::Published { skill, version, .. } => format!("({skill} {version})"),
                _ => String::new(),
            };
            facts.push((text!("check"), Text::from(check.says()).and(lender)));
        }
        facts
    }
}

named_enum! {
    RepairKind {
        Retry = "retry",
        FixInput = "fix_input",
        InsertProducer = "insert_producer",
        Substitute = "substitute",
        Bypass = "bypass",
        ReplaceProducer = "replace_producer",
        Stop = "stop",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    pub node: String,
    pub kind: RepairKind,
    /// What went wrong, as it was seen.
    pub observation: Text,
    /// Why this repair might help. It is a guess.
    pub hypothesis: Text,
    /// The checks that then passed. Null unless some did.
    pub verified_by: Option<Text>,
}

named_enum! {
    /// What lets a plan's nodes have outside effects.
    #[derive(Default)]
    Authority {
        /// Nothing does: it is for no instance.
        #[default]
        ByHand = "by_hand",
        /// The plan is a candidate, and so are the nodes that it lists.
        Bound = "bound",
        /// A model wrote it, so each such node must be a candidate itself, and be approved.
        Drafted = "drafted",
        /// It runs against the mock, in a copy of the record.
        Trial = "trial",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Plan {
    #[serde(rename = "footing")]
    pub authority: Authority,
    /// The skill that it comes from, unless it was drafted.
    pub skill: Option<(String, String)>,
    /// The words of the person for whom it was drafted.
    pub request: Option<String>,
    /// Each after those that it waits for.
    pub nodes: Vec<PlanNode>,
    /// What its expressions read, as it was at the start.
    pub scope: Fields,
    /// Those of its values that differed in the data when it was last taken up again.
    pub moved: Vec<String>,
    /// A person has set a node's input, which the approval that the plan can ask for never saw.
    pub is_overridden: bool,
    pub given: BTreeMap<String, Artifact>,
    /// The digest of each given file that a person has replaced since, which no earlier approval saw.
    pub replaced_files: BTreeMap<String, String>,
    /// The amounts that a person was shown, by `NODE.INPUT`. They go out while no less is needed.
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub shown: Fields,
    pub repairs: Vec<Repair>,
    /// Fingerprints of calls: those that a person approved, and those that wait for one.
    pub approved: Vec<String>,
    pub awaiting: Vec<String>,
    pub last_call: i64,
    pub tokens: u64,
}

impl Plan {
    pub fn node(&self, id: &str) -> Option<&PlanNode> {
        self.nodes.iter().find(|node| node.spec.node == id)
    }

    /// Those of all its nodes, each with its node's name.
    pub fn warnings(&self) -> impl Iterator<Item = Text> {
        self.nodes.iter().flat_map(|node| {
            node.warnings.iter().map(|warning| warning.clone().labelled(&node.spec.node))
        })
    }

    /// What its finished nodes made, each under a plain file name of its own.
    pub fn files_made(&self) -> Vec<(String, &Artifact)> {
        let done = self.nodes.iter().filter(|node| node.state.is_done());
        let made: Vec<&Artifact> = done.flat_map(|node| node.outputs.values()).collect();
        let name = |Artifact { file, producer, .. }: &Artifact| {
            let is_shared = made.iter().filter(|other| other.file == *file).count() > 1;
            (if is_shared { format!("{producer}-{file}") } else { file.clone() })
                .replace(['/', '\\', ':'], "-")
        };
        made.iter().map(|artifact| (name(artifact), *artifact)).collect()
    }

    /// For each node, the lines that lead to its own row, and those that run on past its details. Each node has a lane.
    pub fn lanes(&self) -> Vec<(String, String)> {
        let reads = |row: usize, lane: usize| {
            self.nodes[row].spec.after.contains(&self.nodes[lane].spec.node)
        };
        let goes_on =
            |row: usize, lane: usize| (row + 1..self.nodes.len()).any(|later| reads(later, lane));
        let draw = |row: usize| {
            let cell = |lane: usize| {
                let is_joined = (0..lane).any(|earlier| reads(row, earlier));
                match (reads(row, lane), goes_on(row, lane), is_joined) {
                    (true, true, true) => "┼─",
                    (true, true, false) => "├─",
                    (true, false, true) => "┴─",
                    (true, false, false) => "╰─",
                    (false, true, true) => "│─",
                    (false, true, false) => "│ ",
                    (false, false, true) => "──",
                    (false, false, false) => "  ",
                }
            };
            let below = (0..=row).map(|lane| if goes_on(row, lane) { "│ " } else { "  " });
            ((0..row).map(cell).collect(), below.collect())
        };
        (0..self.nodes.len()).map(draw).collect()
    }
}

/// A file that comes with a request. `name` is an input of the skill, or a kind of artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GivenFile {
    pub name: String,
    pub file: String,
    pub base64: String,
}

named_enum! {
    EdgeOrigin {
        /// The consumer names the producer.
        Declared = "declared",
        /// Their kinds match, or its instructions name the producer.
        Inferred = "inferred",
        Confirmed = "confirmed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    pub consumer: String,
    pub input: String,
    pub kind: String,
    /// Null where no published skill fits.
    pub producer: Option<String>,
    pub required: bool,
    pub when: Option<String>,
    pub version: Option<String>,
    pub origin: EdgeOrigin,
    /// Where the consumer's instructions name the producer as required.
    #[serde(default)]
    pub passage: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub key: Option<String>,
    pub set: Vec<(String, String)>,
    pub files: Vec<GivenFile>,
    /// An expression over `calls`, `files` and the last node's `result`, which says whether the job was done.
    pub expect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub variant: String,
    pub cases: usize,
    pub succeeded: usize,
    /// To backends.
    pub calls: usize,
    /// Of skills.
    pub attempts: u32,
    pub ms: i64,
    pub tokens: u64,
}
