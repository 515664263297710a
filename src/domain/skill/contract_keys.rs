//! The keys of `assets/contract.yaml`, as they are written. Those of a plan's nodes and of ports
//! are beside their readers.

use std::num::NonZeroU32;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::Method;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::Package;
use super::approval::ApprovalKeys;
use super::brings::{BringsKeys, ChangeKeys};
use super::http::HttpKeys;
use super::mail::MailKeys;
use super::plan_reader::{MAX_NODES, NodeKeys};
use super::ports::{ConsumesKeys, ProducesKeys};
use crate::domain::bkn::Kind;
use crate::domain::expr::{WrittenExpr, parse_decimal};
use crate::support::words::{suggest, tr};
use crate::support::yaml::{Form, FromYaml, Later, Node, file_schema, section};

const INPUT_KINDS: [Kind; 5] =
    [Kind::Text, Kind::Integer, Kind::Decimal, Kind::Boolean, Kind::Json];
const METHODS: [Method; 5] =
    [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];

pub fn schema() -> Value {
    file_schema::<ContractKeys>(
        "assets/contract.yaml",
        "What Signalbox checks of a skill. \
         `signalbox check` judges what a schema cannot, such as its expressions.",
    )
}

section! {
    pub struct ContractKeys<'d> {
        /// The type of instance that it handles, unless it works on files.
        pub object_type: Option<Later<'d, String>>,
        /// One candidate for each of some related rows, such as a part's vendors.
        pub options: Option<super::options::OptionKeys<'d>>,
        /// Named values, in order.
        #[key(name = "let")]
        pub lets: IndexMap<String, WrittenExpr<'d>>,
        pub requires: Vec<Form<Condition<'d>, RequirementKeys<'d>>> = Vec::new(),
        pub inputs: IndexMap<String, Later<'d, InputKeys<'d>>>,
        /// Runs before the gate, with no network.
        pub prepare: Option<Command<'d>>,
        pub reserves: Option<ReservesKeys<'d>>,
        #[key(required = true)]
        pub run: Option<RunKeys<'d>>,
        /// Conditions on `result`.
        pub checks: Vec<WrittenExpr<'d>> = Vec::new(),
        /// Holds if the backend has the order, and keeps it for its own approval. It then counts
        /// as placed, and the run says that it waits there.
        pub awaits_approval: Option<WrittenExpr<'d>>,
        /// The action in a buyer's words. `{EXPR}` is filled in.
        pub says: Option<Form<Later<'d, String>, Translations<'d>>>,
        /// What it costs, in the config's `currency`.
        pub cost: Option<WrittenExpr<'d>>,
        /// Days until it helps.
        pub lead_time: Option<WrittenExpr<'d>>,
        /// Runs that agree on `by` share one call, whose body reads their inputs as `lines`.
        pub group: Option<Later<'d, GroupKeys<'d>>>,
        /// When a person must approve.
        pub approval: Option<ApprovalKeys<'d>>,
        /// What it orders. By default, its first quantity.
        pub brings: Option<BringsKeys<'d>>,
        /// The steps that cancel its order. They read `order` and `inputs`.
        pub cancel: Option<Later<'d, ChangeKeys<'d>>>,
        /// The steps that cut its order down to the new `inputs`.
        pub amend: Option<Later<'d, ChangeKeys<'d>>>,
        /// The steps that remind the supplier of its order.
        pub chase: Option<Later<'d, ChangeKeys<'d>>>,
        /// How the data shows that it took effect.
        pub follow: Option<FollowKeys<'d>>,
        pub consumes: Option<IndexMap<String, Later<'d, ConsumesKeys<'d>>>>,
        pub produces: Option<IndexMap<String, Later<'d, ProducesKeys<'d>>>>,
        /// Python packages that its scripts import.
        pub packages: Vec<String> = Vec::new(),
    }
}

section! {
    pub struct RequirementKeys<'d> {
        pub check: WrittenExpr<'d>,
        /// The reason that is shown.
        #[key(name = "else")]
        pub otherwise: Option<Form<String, Translations<'d>>>,
        /// Failing this is no trouble: something is on its way already.
        pub covered: bool = false,
    }
}

section! {
    pub struct GroupKeys<'d> {
        #[key(required = true)]
        pub by: Vec<WrittenExpr<'d>> = Vec::new(),
        /// The most lines in one call.
        pub max: u32 as NonZeroU32 = 200,
        /// When a person must approve the whole order. It may read `total`.
        pub approval: Option<ApprovalKeys<'d>>,
        /// The least that an order may cost.
        pub minimum: Option<WrittenExpr<'d>>,
    }
}

section! {
    pub struct FollowKeys<'d> {
        /// What in the data shows the action. It may read `then`, `inputs` and `result`.
        pub seen: Option<WrittenExpr<'d>>,
        /// After this long, an action that is not seen goes before a person.
        pub within: Option<Duration>,
        /// Once it is seen, its alert is open again while this holds.
        pub again: Option<WrittenExpr<'d>>,
    }
}

section! {
    pub struct Translations<'d> {
        pub en: Later<'d, String>,
        pub zh: Option<Later<'d, String>>,
    }
}

section! {
    pub struct InputKeys<'d> {
        #[key(name = "type", required = true)]
        pub kind: Option<Kind>,
        /// The engine computes it, and no model can set it.
        pub from: Option<WrittenExpr<'d>>,
        /// A person may set it.
        pub editable: Option<Later<'d, bool>>,
        /// `prepare` sets it.
        pub prepared: bool = false,
        pub default: Option<Later<'d, Value>>,
        pub min: Option<Decimal>,
        pub max: Option<Decimal>,
        #[key(name = "enum")]
        pub choices: Option<Later<'d, Vec<Value>>>,
        /// For whoever reads the contract.
        #[key(name = "description")]
        _description: Option<Later<'d, String>>,
    }
}

section! {
    pub struct ReservesKeys<'d> {
        #[key(required = true)]
        pub object_type: Option<Later<'d, String>>,
        #[key(required = true)]
        pub key: Option<WrittenExpr<'d>>,
        #[key(required = true)]
        pub amount: Option<WrittenExpr<'d>>,
        #[key(required = true)]
        pub limit: Option<WrittenExpr<'d>>,
    }
}

pub enum RunKeys<'d> {
    Http(HttpRun<'d>),
    Mail(MailRun<'d>),
    Script(ScriptRun<'d>),
    Plan(PlanRun<'d>),
}

section! {
    pub struct HttpRun<'d> {
        #[key(required = true)]
        pub http: HttpKeys<'d>,
    }
}

section! {
    pub struct MailRun<'d> {
        pub mail: MailKeys<'d>,
    }
}

section! {
    pub struct ScriptRun<'d> {
        pub script: Command<'d>,
        pub backend: Option<String>,
    }
}

section! {
    pub struct PlanRun<'d> {
        #[key(schema = json!({"minProperties": 1, "maxProperties": MAX_NODES}))]
        pub plan: Later<'d, IndexMap<String, NodeKeys<'d>>>,
    }
}

impl<'d> FromYaml<'d> for RunKeys<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        if node.get("plan").is_some() {
            return PlanRun::read(node).map(Self::Plan);
        }
        if node.get("mail").is_some() {
            return MailRun::read(node).map(Self::Mail);
        }
        match (node.get("http"), node.get("script")) {
            (Some(_), None) => HttpRun::read(node).map(Self::Http),
            (None, Some(_)) => ScriptRun::read(node).map(Self::Script),
            _ => {
                node.only_keys(&["http", "mail", "script", "backend"]);
                node.problem(tr!("`run` needs either `http` or `script`, or a `mail` or a `plan`"));
                None
            }
        }
    }

    fn schema() -> Value {
        json!({"oneOf": [HttpRun::schema(), MailRun::schema(), ScriptRun::schema(), PlanRun::schema()]})
    }
}

/// An expression that stands in place of a mapping, and must give true or false.
pub struct Condition<'d>(pub WrittenExpr<'d>);

impl<'d> FromYaml<'d> for Condition<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        WrittenExpr::read(node).map(Self)
    }

    fn schema() -> Value {
        json!({"type": ["string", "boolean"]})
    }
}

/// A program and its arguments.
pub struct Command<'d>(Node<'d>);

impl Command<'_> {
    pub fn words(&self, package: &Package) -> Option<Vec<String>> {
        let node = &self.0;
        let words: Vec<String> = node.parse()?;
        if words.first().is_none_or(|program| program.contains('/') && !program.starts_with('/')) {
            node.problem(tr!(
                "start the command with an installed program, as in [python3, scripts/x.py]"
            ));
        }
        for missing in
            words.iter().filter(|word| word.starts_with("scripts/") && package.file(word).is_none())
        {
            node.problem(tr!(
                "the package has no file {missing}; add it, or mend the name",
                missing
            ));
        }
        Some(words)
    }
}

impl<'d> FromYaml<'d> for Command<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(Self(node.clone()))
    }

    fn schema() -> Value {
        json!({"type": "array", "minItems": 1, "items": String::schema()})
    }
}

impl FromYaml<'_> for Kind {
    fn read(node: &Node) -> Option<Self> {
        let text = node.text()?.to_lowercase();
        let found = INPUT_KINDS.into_iter().find(|known| known.as_str() == text);
        node.accept(found.ok_or_else(|| {
            tr!(
                "unknown type `{text}`; {remedy}",
                text,
                remedy = suggest(&text, INPUT_KINDS.map(Kind::as_str))
            )
        }))
    }

    fn schema() -> Value {
        json!({"enum": INPUT_KINDS.map(Kind::as_str)})
    }
}

impl FromYaml<'_> for Method {
    fn read(node: &Node) -> Option<Self> {
        let text = node.text()?;
        let found = METHODS.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(&text));
        node.accept(found.ok_or_else(|| tr!("use POST, PUT, PATCH, DELETE or GET")))
    }

    fn schema() -> Value {
        json!({"enum": METHODS.map(|method| method.to_string())})
    }
}

impl FromYaml<'_> for Decimal {
    fn read(node: &Node) -> Option<Self> {
        node.accept(parse_decimal(&node.text()?).ok_or_else(|| tr!("expected a number")))
    }

    fn schema() -> Value {
        json!({"type": ["number", "string"]})
    }
}
