//! From YAML to a [`Contract`], with each expression checked against the network.

use std::sync::LazyLock;

use regex::Regex;

use super::contract::{Follow, Grouping, Requirement, Reserves};
use super::contract_keys::{
    Condition, ContractKeys, GroupKeys, HttpRun, InputKeys, RequirementKeys, ReservesKeys, RunKeys,
    Translations,
};
use super::options::OPTION;
use super::{Action, Brings, Contract, Input, Origin, Package, brings, plan_reader, ports};
use crate::domain::bkn::{Kind, Network, ObjectType};
use crate::domain::expr::{Saying, Shape, Shapes, Template};
use crate::domain::protocol::ChangeKind;
use crate::support::words::{Text, tr};
use crate::support::yaml::{Form, FromYaml, Later, Node};

/// A whole group is in hand at once, and goes through one transaction.
pub const MAX_LINES: usize = 1000;

/// Problems go to the document. Where it has any error, the contract is incomplete.
pub fn read(root: &Node, network: &Network, package: &Package) -> Option<Contract> {
    let keys = ContractKeys::read(root)?;
    let sent =
        [root.get("let"), root.get("inputs"), root.get("run").and_then(|run| run.get("http"))];
    sent.iter().flatten().for_each(|node| refuse_variables(node, &keys));
    let is_plan = matches!(keys.run, Some(RunKeys::Plan(_)));
    let works_on_files = is_plan || keys.consumes.is_some() || keys.produces.is_some();
    let object_type = match &keys.object_type {
        Some(node) => Some(object_type(node, network)?),
        None if works_on_files => None,
        None => return root.lacks("object_type"),
    };
    let mut scope = object_type.map(|object_type| network.scope(object_type)).unwrap_or_default();
    for node in ["prepare", "reserves", "produces"]
        .into_iter()
        .filter_map(|key| root.get(key))
        .filter(|_| is_plan)
    {
        node.problem(tr!("a plan cannot have this; it belongs to the skill of one of its nodes"));
    }

    if let Some(node) = root.get("options").filter(|_| works_on_files) {
        node.problem(tr!("`options` is for a skill that calls a backend itself, with no files"));
    }
    let (row, option) = keys.options.as_ref().and_then(|keys| keys.pick(&mut scope)).unzip();
    let mut lets = Vec::from_iter(row.map(|row| (OPTION.to_owned(), row)));
    for (name, written) in keys.lets {
        let value = written.compile(&scope, &Shape::Any);
        let shape = value.as_ref().map_or(Shape::Any, |value| value.yields().clone());
        // A contract that had this name before the engine did keeps it.
        let is_free =
            name == crate::domain::bkn::AHEAD && lets.iter().all(|(other, _)| *other != name);
        if (scope.insert(name.clone(), shape).is_some() && !is_free)
            || name == "inputs"
            || name == "result"
        {
            written.node().problem(tr!("the name `{name}` is taken; choose another", name));
        }
        lets.extend(value.map(|value| (name, value)));
    }
    let data_scope = scope.clone();
    let requires = keys.requires.into_iter().filter_map(|form| requirement(form, &scope)).collect();

    let prepare = keys.prepare.as_ref().and_then(|command| command.words(package));
    let (mut inputs, mut input_shapes) = (Vec::new(), Shapes::new());
    if let Some(option) = option {
        input_shapes.insert(OPTION.to_owned(), Shape::Text);
        scope.insert("inputs".to_owned(), Shape::Object(input_shapes.clone()));
        inputs.push(option);
    }
    for (name, node) in keys.inputs {
        if input_shapes.contains_key(&name) {
            node.problem(tr!("the name `{name}` is taken; choose another", name));
        }
        let input = input(&name, &node, &scope, keys.prepare.is_some());
        input_shapes.insert(name, input.as_ref().map_or(Shape::Any, |input| input.kind.shape()));
        inputs.extend(input);
        // A later input may be computed from earlier ones.
        scope.insert("inputs".to_owned(), Shape::Object(input_shapes.clone()));
    }

    let reserves = keys.reserves.and_then(|keys| reserves(keys, &scope, network));
    let approval = keys.approval.map(|keys| keys.compile(&scope)).unwrap_or_default();
    let options = keys.options.and_then(|keys| keys.compile(&scope));
    let says = keys.says.and_then(|form| saying(form, &scope));
    let cost = keys.cost.and_then(|written| written.compile(&scope, &Shape::Number));
    let lead_time = keys.lead_time.and_then(|written| written.compile(&scope, &Shape::Number));
    let group = keys.group.as_ref().and_then(|node| grouping(node, &scope));
    let mut call_scope = scope.clone();
    if let Some(node) = &keys.group {
        let lines = Shape::List(Box::new(Shape::Object(input_shapes.clone())));
        if call_scope.insert("lines".to_owned(), lines).is_some() {
            node.problem(tr!(
                "`group` needs the name `lines`, which is taken; rename that `let` or relation"
            ));
        }
    }
    let run = keys.run.and_then(|keys| run(keys, &mut call_scope, &input_shapes, package));
    if let (Some(node), Some((_, action))) = (&keys.group, &run) {
        // Any other call would act on the first line, and count for them all.
        let has_lines = match action {
            Action::Http(steps) => (steps.iter().filter(|step| !step.reads))
                .any(|step| step.body.as_ref().is_some_and(|body| body.reads_path(&["lines"]))),
            _ => false,
        };
        if !has_lines || works_on_files {
            node.problem(tr!(
                "`group` is for `http`, with no files, and with a `body` that reads `lines`"
            ));
        }
    }
    let consumes = keys
        .consumes
        .into_iter()
        .flatten()
        .filter_map(|(name, node)| ports::consumes(name, &node, &scope))
        .collect();
    let produces = keys
        .produces
        .into_iter()
        .flatten()
        .filter_map(|(name, node)| ports::produces(name, &node))
        .collect();
    let mut change_scope = scope.clone();
    change_scope.entry("order".to_owned()).or_insert_with(brings::order_shape);
    scope.insert("result".to_owned(), Shape::Any);
    call_scope.insert("result".to_owned(), Shape::Any);
    let checks = keys
        .checks
        .iter()
        .filter_map(|check| check.compile(&call_scope, &Shape::Boolean))
        .collect();
    let awaits_approval =
        keys.awaits_approval.and_then(|written| written.compile(&call_scope, &Shape::Boolean));
    let then = Shape::Object(scope.clone());
    scope.entry("then".to_owned()).or_insert(then);
    scope.entry("order".to_owned()).or_insert_with(brings::order_shape);
    let brings = keys.brings.map(|keys| keys.compile([&data_scope, &call_scope, &scope]));
    let follow = keys.follow.map(|keys| Follow {
        seen: keys.seen.and_then(|seen| seen.compile(&scope, &Shape::Boolean)),
        within: keys.within,
        again: keys.again.and_then(|again| again.compile(&scope, &Shape::Boolean)),
    });
    // The rest is read even so, in order that every problem is reported at once.
    let has_action = run.is_some();
    let (backend, action) = run.unwrap_or((None, Action::Http(Vec::new())));
    let mut contract = Contract {
        object_type: object_type.map(|object_type| object_type.id.clone()),
        consumes,
        produces,
        packages: keys.packages,
        options,
        lets,
        requires,
        inputs,
        prepare,
        reserves,
        backend,
        checks,
        awaits_approval,
        says,
        cost,
        lead_time,
        group,
        approval,
        follow,
        ..Contract::of(action)
    };
    contract.brings = brings.unwrap_or_else(|| Brings::inferred(&contract, &scope));
    use ChangeKind::{Amend, Cancel, Chase};
    for (kind, node) in [(Cancel, keys.cancel), (Amend, keys.amend), (Chase, keys.chase)] {
        let read =
            |node| brings::change(kind, &node, &contract, change_scope.clone(), &input_shapes);
        let change = node.and_then(read);
        contract.changes.extend(change);
    }
    scope.extend(call_scope);
    contract.note_names_read(&scope);
    has_action.then_some(contract)
}

/// A contract cannot read the environment, so `${ERP_TOKEN}` would be sent as it stands.
fn refuse_variables(node: &Node, keys: &ContractKeys) {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Z][A-Z0-9_]*)\}").expect("a fixed pattern"));
    if node.is_mapping() {
        return node.entries().iter().for_each(|(_, child)| refuse_variables(child, keys));
    }
    if node.is_list() {
        return node.items().iter().for_each(|child| refuse_variables(child, keys));
    }
    let text = node.json().unwrap_or_default().to_string();
    // In backticks, an expression fills in its own names in the same way.
    for found in VARIABLE.captures_iter(&text).filter(|found| !keys.lets.contains_key(&found[1])) {
        node.problem(tr!("a contract cannot read `{variable}`; put a secret into the backend's `headers`, `in_body` or \
             `url` in config/signalbox.yaml", variable = &found[0]));
    }
}

fn object_type<'n>(node: &Node, network: &'n Network) -> Option<&'n ObjectType> {
    node.accept(network.object_type(&node.text()?))
}

fn requirement(form: Form<Condition, RequirementKeys>, scope: &Shapes) -> Option<Requirement> {
    let keys = match form {
        Form::Short(Condition(check)) => RequirementKeys { check, otherwise: None, covered: false },
        Form::Long(keys) => keys,
    };
    let otherwise = keys.otherwise.and_then(|form| match form {
        Form::Short(text) => Some(text.into()),
        Form::Long(texts) => {
            let en = texts.en.value()?;
            let zh = texts.zh.and_then(|zh| zh.value()).unwrap_or(en.clone());
            Some(Text::Bilingual { en, zh })
        }
    });
    Some(Requirement {
        check: keys.check.compile(scope, &Shape::Boolean)?,
        otherwise,
        is_covered: keys.covered,
    })
}

pub(super) fn saying(form: Form<Later<String>, Translations>, scope: &Shapes) -> Option<Saying> {
    let template = |node: Later<String>| node.accept(Template::compile(&node.text()?, scope));
    let (en, zh) = match form {
        Form::Short(en) => (en, None),
        Form::Long(Translations { en, zh }) => (en, zh),
    };
    Some(Saying { zh: zh.and_then(template), en: template(en)? })
}

fn grouping<'d>(node: &Later<'d, GroupKeys<'d>>, scope: &Shapes) -> Option<Grouping> {
    let GroupKeys { by, max, approval, minimum } = node.value()?;
    if max as usize > MAX_LINES {
        node.problem(tr!("`max` is over the limit of {limit} lines; lower it", limit = MAX_LINES));
    }
    let by = by.iter().filter_map(|value| value.compile(scope, &Shape::Any)).collect();
    let minimum = minimum.and_then(|least| least.compile(scope, &Shape::Number));
    let mut of_order = scope.clone();
    of_order.entry("total".to_owned()).or_insert(Shape::Number);
    let approval = approval.map(|keys| keys.compile(&of_order)).unwrap_or_default();
    Some(Grouping { by, max: max as usize, approval, minimum })
}

fn input<'d>(
    name: &str,
    node: &Later<'d, InputKeys<'d>>,
    scope: &Shapes,
    has_prepare: bool,
) -> Option<Input> {
    let keys = node.value()?;
    let InputKeys { kind, min, max, prepared, .. } = keys;
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        node.problem(tr!("`{name}` has a `min` above its `max`; swap them", name));
    }
    let origins = [keys.from.is_some(), prepared, keys.default.is_some()];
    if origins.iter().filter(|is_set| **is_set).count() > 1 {
        node.problem(tr!("`{name}` can have only one of `from`, `prepared` and `default`", name));
    }
    if prepared && !has_prepare {
        node.problem(tr!(
            "`{name}` is `prepared`, but the contract has no `prepare`; add one",
            name
        ));
    }
    let wanted = kind.filter(|kind| *kind != Kind::Text).map_or(Shape::Any, Kind::shape);
    let origin = match keys.from {
        Some(from) => Origin::Computed {
            from: from.compile(scope, &wanted)?.into(),
            editable: keys.editable.and_then(|flag| flag.value()).unwrap_or(false),
        },
        None if prepared => Origin::Prepared,
        None => Origin::Free { default: None },
    };
    let mut input =
        Input { name: name.to_owned(), kind: kind?, origin, min, max, choices: Vec::new() };
    let fitting = |input: &Input, node: &Node| node.accept(input.admit(node.json()?));
    let choices = keys.choices.map(|list| list.items()).unwrap_or_default();
    input.choices = choices.iter().filter_map(|choice| fitting(&input, choice)).collect();
    if let Some(default) = keys.default {
        input.origin = Origin::Free { default: fitting(&input, &default) };
    }
    Some(input)
}

fn reserves(keys: ReservesKeys, scope: &Shapes, network: &Network) -> Option<Reserves> {
    let key = keys.key.and_then(|key| key.compile(scope, &Shape::Any));
    let amount = keys.amount.and_then(|amount| amount.compile(scope, &Shape::Number));
    let limit = keys.limit.and_then(|limit| limit.compile(scope, &Shape::Number));
    Some(Reserves {
        object_type: object_type(keys.object_type.as_deref()?, network)?.id.clone(),
        key: key?,
        amount: amount?,
        limit: limit?,
    })
}

fn run(
    keys: RunKeys,
    scope: &mut Shapes,
    inputs: &Shapes,
    package: &Package,
) -> Option<(Option<String>, Action)> {
    match keys {
        RunKeys::Http(HttpRun { http }) => {
            let steps = http.steps(scope, inputs)?;
            Some((Some(steps[0].backend.clone()), Action::Http(steps)))
        }
        RunKeys::Mail(run) => {
            let step = run.mail.step(scope)?;
            Some((Some(step.backend.clone()), Action::Http(vec![step])))
        }
        RunKeys::Script(run) => Some((run.backend, Action::Script(run.script.words(package)?))),
        RunKeys::Plan(run) => {
            Some((None, Action::Plan(plan_reader::read(&run.plan, scope, Some(package)))))
        }
    }
}
