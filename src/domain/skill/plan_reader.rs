//! From YAML to a plan's nodes, each after those that it waits for.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::contract_keys::{Command, Condition};
use super::{Package, id_of};
use crate::domain::expr::{Reach, Shape, Shapes, WrittenExpr, WrittenPath};
use crate::domain::protocol::{GIVEN, NodeCheck, NodeInput, NodeSpec};
use crate::support::words::{suggest, tr};
use crate::support::yaml::{Form, FromYaml, Later, Node, section};

pub const MAX_NODES: usize = 50;
pub const DEFAULT_RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 10;

section! {
    pub struct NodeKeys<'d> {
        #[key(schema = json!({"pattern": ".@.", "examples": ["standard-replenish@1.0.0"]}))]
        skill: Later<'d, String>,
        #[key(required = true)]
        goal: String = String::new(),
        when: Option<WrittenExpr<'d>>,
        /// It is skipped if its skill does not apply.
        optional: bool = false,
        inputs: IndexMap<String, Later<'d, Form<Value, InputKeys<'d>>>>,
        after: Vec<Later<'d, String>> = Vec::new(),
        constraints: Vec<String> = Vec::new(),
        outputs: Vec<String> = Vec::new(),
        checks: Vec<Later<'d, Form<Condition<'d>, CheckKeys<'d>>>> = Vec::new(),
        #[key(schema = json!({"maximum": MAX_RETRIES}))]
        retries: Option<Later<'d, u32>>,
    }
}

section! {
    struct InputKeys<'d> {
        value: Option<Later<'d, Value>>,
        from: Option<WrittenExpr<'d>>,
        #[key(goes_with = Some("producer"))]
        artifact: Option<Later<'d, String>>,
        producer: Option<Later<'d, String>>,
    }
}

section! {
    struct CheckKeys<'d> {
        says: String,
        script: Option<Command<'d>>,
        /// In place of `script`: the plan whose check says so.
        #[key(schema = json!({"pattern": ".@.", "examples": ["shortage-report@1.0.0"]}))]
        published: Option<Later<'d, String>>,
    }
}

/// A drafted plan has no `package`, so it has no scripts of its own, and its versions are pinned for it.
pub fn read(plan: &Node, scope: &Shapes, package: Option<&Package>) -> Vec<NodeSpec> {
    let entries = plan.entries();
    if !(1..=MAX_NODES).contains(&entries.len()) {
        plan.problem(tr!("a plan has from 1 to {limit} nodes", limit = MAX_NODES));
        return Vec::new();
    }
    let record = Shape::Object(
        ["inputs", "sent", "result"].map(|part| (part.to_owned(), Shape::Any)).into(),
    );
    let mut scope = scope.clone();
    scope.insert(
        "nodes".to_owned(),
        Shape::Object(entries.iter().map(|(id, _)| (id.clone(), record.clone())).collect()),
    );
    let ids: Vec<&str> = entries.iter().map(|(id, _)| id.as_str()).collect();
    let mut nodes: Vec<NodeSpec> = entries
        .iter()
        .filter_map(|(id, node)| Reader { ids: &ids, scope: &scope, package }.node(id, node))
        .collect();
    if let Err(cycle) = sort(&mut nodes, |spec| spec) {
        plan.problem(tr!(
            "these nodes wait for each other in a cycle, or for one that does: {nodes}",
            nodes = cycle.join(", ")
        ));
    }
    nodes
}

/// Keeps the order as it is, as far as it can. The error lists the nodes that can never start.
pub fn sort<T>(nodes: &mut [T], spec: fn(&T) -> &NodeSpec) -> Result<(), Vec<String>> {
    for placed in 0..nodes.len() {
        let rest = &mut nodes[placed..];
        let is_ready =
            |node: &T| !rest.iter().any(|other| spec(node).after.contains(&spec(other).node));
        let next = rest
            .iter()
            .position(is_ready)
            .ok_or_else(|| rest.iter().map(|node| spec(node).node.clone()).collect::<Vec<_>>())?;
        rest[..=next].rotate_right(1);
    }
    Ok(())
}

/// The nodes whose values an expression reads.
pub fn nodes_read(expression: &str) -> impl Iterator<Item = &str> {
    Reach::of([expression]).named.into_iter().filter_map(|path| match &path[..] {
        // The same letters, borrowed from the caller's text.
        [nodes, id] if nodes == "nodes" => expression.matches(id.as_str()).next(),
        _ => None,
    })
}

struct Reader<'r> {
    ids: &'r [&'r str],
    scope: &'r Shapes,
    package: Option<&'r Package>,
}

impl Reader<'_> {
    fn node(&self, id: &str, node: &Node) -> Option<NodeSpec> {
        let keys = NodeKeys::read(node);
        if id == GIVEN
            || !id.starts_with(|c: char| c.is_ascii_alphabetic())
            || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            node.problem(tr!(
                "name a node with letters, digits and `_`, and not `{given}`",
                given = GIVEN
            ));
        }
        let keys = keys?;
        let (skill, version) = self.pin(&keys.skill)?;
        let retries = keys.retries.and_then(|budget| {
            budget.accept(
                Some(budget.value()?)
                    .filter(|count| *count <= MAX_RETRIES)
                    .ok_or(tr!("give at most {limit}", limit = MAX_RETRIES)),
            )
        });
        let mut spec = NodeSpec {
            node: id.to_owned(),
            skill,
            version,
            goal: keys.goal,
            when: keys.when.and_then(|when| self.expression(&when, self.scope, &Shape::Boolean)),
            optional: keys.optional,
            inputs: keys
                .inputs
                .into_iter()
                .filter_map(|(name, input)| Some((name, self.input(&input, input.value()?)?)))
                .collect(),
            after: keys.after.iter().filter_map(|other| self.known(other)).collect(),
            constraints: keys.constraints,
            outputs: keys.outputs,
            checks: keys
                .checks
                .iter()
                .filter_map(|check| self.check(check, check.value()?))
                .collect(),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            line: node.line(),
        };
        let producers = spec.inputs.values().filter_map(|input| match input {
            NodeInput::Artifact { producer, .. } if producer != GIVEN => Some(producer.as_str()),
            _ => None,
        });
        let waited_for = producers
            .chain(expressions(&spec).flat_map(nodes_read))
            .chain(spec.after.iter().map(String::as_str));
        spec.after = waited_for.map(str::to_owned).collect::<IndexSet<_>>().into_iter().collect();
        Some(spec)
    }

    /// A skill's id, and its version.
    fn pin(&self, pin: &Node) -> Option<(String, String)> {
        let text = pin.text()?;
        let (skill, version) = text.split_once('@').unwrap_or((&text, ""));
        if version.is_empty() && self.package.is_some() {
            pin.problem(tr!("pin its version, as in `{skill}@1.0.0`", skill));
        }
        Some((id_of(skill), version.trim().to_owned()))
    }

    fn expression(&self, written: &WrittenExpr, scope: &Shapes, wanted: &Shape) -> Option<String> {
        let expression = written.compile(scope, wanted)?;
        let is_indirect = |path: &WrittenPath| {
            path.names[0] == "$root" || path.names[0] == "nodes" && !path.text.starts_with("nodes.")
        };
        if expression.written_paths().iter().any(is_indirect) {
            let advice = tr!("write `nodes.ID`, so that it is plain which node this one waits for");
            written.node().problem(advice);
        }
        Some(expression.text().to_owned())
    }

    fn known(&self, node: &Node) -> Option<String> {
        let id = node.text()?;
        let unknown = || {
            tr!(
                "the plan has no node `{id}`; {remedy}",
                id,
                remedy = suggest(&id, self.ids.iter().copied())
            )
        };
        node.accept(self.ids.contains(&id.as_str()).then(|| id.clone()).ok_or_else(unknown))
    }

    fn input(&self, node: &Node, form: Form<Value, InputKeys>) -> Option<NodeInput> {
        let keys = match form {
            Form::Short(value) => return Some(NodeInput::Value(value)),
            Form::Long(keys) => keys,
        };
        match (keys.from, keys.artifact) {
            (Some(from), _) => self.expression(&from, self.scope, &Shape::Any).map(NodeInput::From),
            (None, Some(name)) => {
                let producer = keys.producer.or_else(|| node.lacks("producer"))?;
                let producer = if producer.text()? == GIVEN {
                    GIVEN.to_owned()
                } else {
                    self.known(&producer)?
                };
                Some(NodeInput::Artifact { name: name.text()?, producer })
            }
            (None, None) => {
                keys.value.or_else(|| node.lacks("value"))?.json().map(NodeInput::Value)
            }
        }
    }

    fn check(&self, node: &Node, form: Form<Condition, CheckKeys>) -> Option<NodeCheck> {
        match form {
            Form::Short(Condition(condition)) => {
                let mut scope = self.scope.clone();
                scope.extend(["sent", "result"].map(|name| (name.to_owned(), Shape::Any)));
                self.expression(&condition, &scope, &Shape::Boolean).map(NodeCheck::Holds)
            }
            Form::Long(CheckKeys { says, script: None, published: Some(pin) }) => {
                let (skill, version) = self.pin(&pin)?;
                Some(NodeCheck::Published { says, skill, version })
            }
            Form::Long(CheckKeys { says, script: Some(script), published: None }) => {
                let package = self
                    .package
                    .ok_or_else(|| tr!("a drafted plan's checks are expressions, or published"));
                Some(NodeCheck::Script { says, command: script.words(node.accept(package)?)? })
            }
            Form::Long(_) => node.accept(Err(tr!("a check needs either `script` or `published`"))),
        }
    }
}

pub fn expressions(spec: &NodeSpec) -> impl Iterator<Item = &str> {
    let inputs = spec
        .inputs
        .values()
        .filter_map(|input| if let NodeInput::From(text) = input { Some(text) } else { None });
    let checks = spec
        .checks
        .iter()
        .filter_map(|check| if let NodeCheck::Holds(text) = check { Some(text) } else { None });
    spec.when.iter().chain(inputs).chain(checks).map(String::as_str)
}
