//! From YAML to a [`Contract`], with each expression checked against the network.

use reqwest::Method;

use super::contract::{Requirement, Reserves};
use super::{Action, Contract, Input, Origin, Package, plan_reader, ports};
use crate::bkn::{Kind, Network, ObjectType};
use crate::expr::{Expr, Shape, Shapes, parse_decimal};
use crate::words::{Language, suggest};
use crate::yaml::Node;

const INPUT_KINDS: [Kind; 5] =
    [Kind::Text, Kind::Integer, Kind::Decimal, Kind::Boolean, Kind::Json];

/// Problems go to the document. Where it has any error, the contract is incomplete.
pub fn read(root: &Node, network: &Network, package: &Package) -> Option<Contract> {
    root.only_keys(&[
        "object_type",
        "let",
        "requires",
        "inputs",
        "prepare",
        "reserves",
        "run",
        "checks",
        "approval",
        "consumes",
        "produces",
        "packages",
    ]);
    let is_plan = root.get("run").is_some_and(|run| run.get("plan").is_some());
    let works_on_files = root.get("object_type").is_none()
        && (is_plan || root.get("consumes").or(root.get("produces")).is_some());
    let object_type = if works_on_files { None } else { Some(object_type(root, network)?) };
    let mut scope = object_type.map(|object_type| network.scope(object_type)).unwrap_or_default();
    for node in ["prepare", "reserves", "produces"]
        .into_iter()
        .filter_map(|key| root.get(key))
        .filter(|_| is_plan)
    {
        node.problem("a plan cannot have this; it belongs to the skill of one of its nodes");
    }
    let entries = |key| root.get(key).map(|node| node.entries()).unwrap_or_default();
    let items = |key| root.get(key).map(|node| node.items()).unwrap_or_default();

    let mut lets = Vec::new();
    for (name, node) in entries("let") {
        let value = expression(&node, &scope, &Shape::Any);
        let shape = value.as_ref().map_or(Shape::Any, |value| value.yields().clone());
        if scope.insert(name.clone(), shape).is_some() || name == "inputs" || name == "result" {
            node.problem(format!("the name `{name}` is taken; choose another"));
        }
        lets.extend(value.map(|value| (name, value)));
    }
    let requires = items("requires").iter().filter_map(|node| requirement(node, &scope)).collect();

    let prepare = root.get("prepare").and_then(|node| command(&node, package));
    let (mut inputs, mut input_shapes) = (Vec::new(), Shapes::new());
    for (name, node) in entries("inputs") {
        let input = input(&name, &node, &scope, root.get("prepare").is_some());
        input_shapes.insert(name, input.as_ref().map_or(Shape::Any, |input| input.kind.shape()));
        inputs.extend(input);
        // A later input may be computed from earlier ones.
        scope.insert("inputs".to_owned(), Shape::Object(input_shapes.clone()));
    }

    let reserves = root.get("reserves").and_then(|node| reserves(&node, &scope, network));
    let approval = root.get("approval").and_then(|node| expression(&node, &scope, &Shape::Boolean));
    let run = root.require("run").and_then(|node| run(&node, &scope, &input_shapes, package));
    let consumes = entries("consumes")
        .into_iter()
        .filter_map(|(name, node)| ports::consumes(name, &node, &scope))
        .collect();
    scope.insert("result".to_owned(), Shape::Any);
    let checks = items("checks")
        .iter()
        .filter_map(|node| expression(node, &scope, &Shape::Boolean))
        .collect();
    let (backend, action) = run?;
    Some(Contract {
        object_type: object_type.map(|object_type| object_type.id.clone()),
        consumes,
        produces: entries("produces")
            .into_iter()
            .filter_map(|(name, node)| ports::produces(name, &node))
            .collect(),
        packages: items("packages").iter().filter_map(Node::text).collect(),
        lets,
        requires,
        inputs,
        prepare,
        reserves,
        backend,
        action,
        checks,
        approval,
    })
}

fn object_type<'n>(parent: &Node, network: &'n Network) -> Option<&'n ObjectType> {
    let node = parent.require("object_type")?;
    node.accept(network.object_type(&node.text()?))
}

fn expression(node: &Node, scope: &Shapes, wanted: &Shape) -> Option<Expr> {
    node.accept(Expr::compile(&node.text()?, scope, wanted))
}

fn requirement(node: &Node, scope: &Shapes) -> Option<Requirement> {
    if !node.is_mapping() {
        return Some(Requirement {
            check: expression(node, scope, &Shape::Boolean)?,
            otherwise: None,
        });
    }
    node.only_keys(&["check", "else"]);
    let otherwise = node.get("else").and_then(|text| {
        if !text.is_mapping() {
            return text.text();
        }
        text.only_keys(&["en", "zh"]);
        let english = text.require("en");
        text.get("zh").filter(|_| Language::current() == Language::Chinese).or(english)?.text()
    });
    Some(Requirement {
        check: expression(&node.require("check")?, scope, &Shape::Boolean)?,
        otherwise,
    })
}

fn input(name: &str, node: &Node, scope: &Shapes, has_prepare: bool) -> Option<Input> {
    node.only_keys(&[
        "type",
        "from",
        "editable",
        "prepared",
        "default",
        "min",
        "max",
        "enum",
        "description",
    ]);
    let kind = node.require("type").and_then(|kind| {
        let text = kind.text()?.to_lowercase();
        let found = INPUT_KINDS.into_iter().find(|known| known.as_str() == text);
        kind.accept(found.ok_or_else(|| {
            format!("unknown type `{text}`; {}", suggest(&text, INPUT_KINDS.map(Kind::as_str)))
        }))
    });
    let flag = |key| node.get(key).and_then(|flag| flag.parse()).unwrap_or(false);
    let [min, max] = ["min", "max"].map(|key| {
        node.get(key).and_then(|bound| {
            bound.accept(parse_decimal(&bound.text()?).ok_or("expected a number"))
        })
    });
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        node.problem(format!("`{name}` has a `min` above its `max`; swap them"));
    }
    if [node.get("from").is_some(), flag("prepared"), node.get("default").is_some()]
        .iter()
        .filter(|set| **set)
        .count()
        > 1
    {
        node.problem(format!("`{name}` can have only one of `from`, `prepared` and `default`"));
    }
    if flag("prepared") && !has_prepare {
        node.problem(format!("`{name}` is `prepared`, but the contract has no `prepare`; add one"));
    }
    let wanted = kind.filter(|kind| *kind != Kind::Text).map_or(Shape::Any, Kind::shape);
    let origin = match node.get("from") {
        Some(from) => Origin::Computed {
            from: expression(&from, scope, &wanted)?,
            editable: flag("editable"),
        },
        None if flag("prepared") => Origin::Prepared,
        None => Origin::Free { default: None },
    };
    let mut input =
        Input { name: name.to_owned(), kind: kind?, origin, min, max, choices: Vec::new() };
    let fitting = |input: &Input, node: &Node| node.accept(input.admit(node.json()?));
    input.choices = node
        .get("enum")
        .iter()
        .flat_map(Node::items)
        .filter_map(|choice| fitting(&input, &choice))
        .collect();
    if let Some(default) = node.get("default") {
        input.origin = Origin::Free { default: fitting(&input, &default) };
    }
    Some(input)
}

fn reserves(node: &Node, scope: &Shapes, network: &Network) -> Option<Reserves> {
    node.only_keys(&["object_type", "key", "amount", "limit"]);
    let part = |key, wanted| expression(&node.require(key)?, scope, &wanted);
    let (key, amount, limit) =
        (part("key", Shape::Any), part("amount", Shape::Number), part("limit", Shape::Number));
    Some(Reserves {
        object_type: object_type(node, network)?.id.clone(),
        key: key?,
        amount: amount?,
        limit: limit?,
    })
}

fn run(
    node: &Node,
    scope: &Shapes,
    inputs: &Shapes,
    package: &Package,
) -> Option<(Option<String>, Action)> {
    if let Some(plan) = node.get("plan") {
        node.only_keys(&["plan"]);
        return Some((None, Action::Plan(plan_reader::read(&plan, scope, Some(package)))));
    }
    match (node.get("http"), node.get("script")) {
        (Some(http), None) => {
            node.only_keys(&["http"]);
            http.only_keys(&["backend", "method", "path", "body"]);
            let backend = http.require("backend").and_then(|backend| backend.text());
            let method = http.get("method").map_or(Some(Method::POST), |node| method(&node));
            let body = http.get("body").and_then(|body| expression(&body, scope, &Shape::Any));
            let path = path(&http.require("path")?, inputs)?;
            Some((Some(backend?), Action::Http { method: method?, path, body }))
        }
        (None, Some(script)) => {
            node.only_keys(&["script", "backend"]);
            let backend = node.get("backend").and_then(|backend| backend.text());
            Some((backend, Action::Script(command(&script, package)?)))
        }
        _ => {
            node.only_keys(&["http", "script", "backend"]);
            node.problem("`run` needs either `http` or `script`, or a `plan`");
            None
        }
    }
}

fn method(node: &Node) -> Option<Method> {
    let text = node.text()?;
    let known = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
    node.accept(
        known
            .into_iter()
            .find(|method| method.as_str().eq_ignore_ascii_case(&text))
            .ok_or("use POST, PUT, PATCH, DELETE or GET"),
    )
}

fn path(node: &Node, inputs: &Shapes) -> Option<String> {
    let path = node.text()?;
    if !path.starts_with('/') {
        node.problem("`path` must start with `/`; the host belongs under `backends` in the config");
    }
    for slot in path.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or_default()) {
        if !inputs.contains_key(slot) {
            node.problem(format!(
                "`{{{slot}}}` is not an input; {}",
                suggest(slot, inputs.keys().map(String::as_str))
            ));
        }
    }
    Some(path)
}

pub(super) fn command(node: &Node, package: &Package) -> Option<Vec<String>> {
    let words: Vec<String> = node.parse()?;
    if words.first().is_none_or(|program| program.contains('/') && !program.starts_with('/')) {
        node.problem("start the command with an installed program, as in [python3, scripts/x.py]");
    }
    for missing in
        words.iter().filter(|word| word.starts_with("scripts/") && package.file(word).is_none())
    {
        node.problem(format!("the package has no file {missing}; add it, or mend the name"));
    }
    Some(words)
}
