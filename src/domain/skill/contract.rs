//! What the engine must check about a skill: `assets/contract.yaml`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::approval::ApprovalRule;
use super::ports::{Consumes, Produces};
use super::{AWAITED, Brings, CommandLine, HttpStep, Input, Origin};
use crate::domain::expr::{Expr, Reach, Saying, Scope, Shape, Shapes, summary};
use crate::domain::protocol::{ChangeKind, NodeCheck, NodeSpec};
use crate::support::words::Text;

pub struct Contract {
    /// None for an `Entry shell:` line, or a skill that works on files. Any bound instance may use it.
    pub object_type: Option<String>,
    pub options: Option<super::options::Options>,
    pub lets: Vec<(String, Expr)>,
    pub requires: Vec<Requirement>,
    pub inputs: Vec<Input>,
    pub prepare: Option<Vec<String>>,
    pub reserves: Option<Reserves>,
    /// Of several steps, the first one's.
    pub backend: Option<String>,
    pub action: Action,
    pub checks: Vec<Expr>,
    /// The backend has the order, and holds it for its own approval. It has the scope of `checks`.
    pub awaits_approval: Option<Expr>,
    pub says: Option<Saying>,
    pub cost: Option<Expr>,
    pub lead_time: Option<Expr>,
    pub group: Option<Grouping>,
    pub approval: Vec<ApprovalRule>,
    pub follow: Option<Follow>,
    /// None if its action is no order.
    pub brings: Option<Brings>,
    /// The steps that cancel, amend or chase its order.
    pub changes: Vec<(ChangeKind, Contract)>,
    pub consumes: Vec<Consumes>,
    pub produces: Vec<Produces>,
    /// Python packages that its scripts import.
    pub packages: Vec<String>,
    pub(super) names_read: NamesRead,
}

/// The relations and properties that a contract reads, which every run asks about many times.
#[derive(Default)]
pub(super) struct NamesRead {
    by_ports_and_nodes: BTreeSet<String>,
    by_decisions: BTreeSet<String>,
    by_words: BTreeSet<String>,
}

pub struct Requirement {
    pub check: Expr,
    /// What to tell a person when it does not hold.
    pub otherwise: Option<Text>,
    /// Where it does not hold, something is on its way already.
    pub is_covered: bool,
}

pub struct Grouping {
    pub by: Vec<Expr>,
    pub max: usize,
    /// These two are about the order as a whole.
    pub approval: Vec<ApprovalRule>,
    pub minimum: Option<Expr>,
}

pub struct Follow {
    pub seen: Option<Expr>,
    pub within: Option<Duration>,
    pub again: Option<Expr>,
}

pub struct Reserves {
    pub object_type: String,
    pub key: Expr,
    pub amount: Expr,
    pub limit: Expr,
}

pub enum Action {
    /// At least one.
    Http(Vec<HttpStep>),
    Script(Vec<String>),
    EntryShell(CommandLine),
    Plan(Vec<NodeSpec>),
}

impl Contract {
    /// With nothing but its action.
    pub(super) fn of(action: Action) -> Self {
        let (object_type, lets, requires, inputs, prepare, reserves, backend, checks) =
            Default::default();
        let (awaits_approval, says, cost, lead_time, group, approval, follow) = Default::default();
        let (brings, changes, consumes, produces, packages, names_read) = Default::default();
        Self {
            object_type,
            options: None,
            lets,
            requires,
            inputs,
            prepare,
            reserves,
            backend,
            action,
            checks,
            awaits_approval,
            says,
            cost,
            lead_time,
            group,
            approval,
            follow,
            brings,
            changes,
            consumes,
            produces,
            packages,
            names_read,
        }
    }

    pub fn change(&self, kind: ChangeKind) -> Option<&Self> {
        self.changes.iter().find(|(other, _)| *other == kind).map(|(_, steps)| steps)
    }

    /// Whether its arithmetic takes in the orders that the data does not show yet.
    pub fn counts_awaited(&self) -> bool {
        self.expressions().any(|expression| expression.spells(AWAITED))
    }

    /// The same of one expression, with the `let` names that it reads.
    pub fn counts_awaited_in(&self, expression: &Expr) -> bool {
        self.reached_by(expression).iter().any(|reached| reached.spells(AWAITED))
    }

    /// An expression, and each `let` that it reads, however indirectly.
    pub fn reached_by<'c>(&'c self, expression: &'c Expr) -> Vec<&'c Expr> {
        // A `let` reads only those above it.
        let mut reached = vec![expression];
        for (name, value) in self.lets.iter().rev() {
            if reached.iter().any(|reader| reader.reads_path(&[name])) {
                reached.push(value);
            }
        }
        reached
    }

    /// To be called once its expressions are complete. `scope` has every name that they may read.
    pub(super) fn note_names_read(&mut self, scope: &Shapes) {
        self.names_read = NamesRead {
            by_ports_and_nodes: Reach::of(self.stored_expressions()).names(scope),
            by_decisions: self.reach().names(scope),
            by_words: Reach::of(self.slots().map(Expr::text)).names(scope),
        };
    }

    /// Of all but its words. A `let` counts only for what is taken from it.
    pub(super) fn reach(&self) -> Reach {
        let mut reach = Reach::default();
        // `follow` has the whole scope once more, as it was when the action was sent.
        reach.add_let("then", "$root");
        self.lets.iter().for_each(|(name, value)| reach.add_let(name, value.text()));
        let others = self.expressions().skip(self.lets.len()).map(Expr::text);
        others.chain(self.stored_expressions()).for_each(|text| reach.add(text));
        reach
    }

    /// Those of its ports and nodes, which a plan keeps as text.
    fn stored_expressions(&self) -> impl Iterator<Item = &str> {
        let conditions = self.consumes.iter().filter_map(|port| port.when.as_deref());
        conditions.chain(self.nodes().iter().flat_map(super::expressions))
    }

    /// The expressions in `says`, in each `because`, and for the supplier's name.
    pub fn slots(&self) -> impl Iterator<Item = &Expr> {
        let of_order = self.group.iter().flat_map(|group| &group.approval);
        let reasons = self.approval.iter().chain(of_order).flat_map(|rule| &rule.because);
        let supplier = self.brings.iter().flat_map(|brings| &brings.supplier);
        self.says
            .iter()
            .chain(reasons)
            .flat_map(Saying::expressions)
            .chain(supplier)
            .chain(self.options.iter().flat_map(|options| options.words()))
    }

    /// Whether any of its expressions may read a relation or property of this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.rests_on(name) || self.names_read.by_words.contains(name)
    }

    /// The same, but for `says`, which decides nothing.
    pub fn rests_on(&self, name: &str) -> bool {
        self.names_read.by_decisions.contains(name) || self.reads_whole(name)
    }

    /// Whether a port, a node or an entry shell reads it, which no summary will do for.
    pub fn reads_whole(&self, name: &str) -> bool {
        self.names_read.by_ports_and_nodes.contains(name)
            || matches!(self.action, Action::EntryShell(_))
                && self.inputs.iter().any(|input| input.goes_by(name))
    }

    /// One form for a long related list, whether it came whole or summed up for other skills too.
    pub fn as_read<'v>(&self, name: &str, value: &'v Value) -> Cow<'v, Value> {
        let is_long = value.as_array().is_some_and(|items| items.len() > summary::LONG_LIST);
        if (is_long || summary::is_summary(value))
            && !self.reads_whole(name)
            && let Some(figures) = summary::figures(self.expressions(), name)
        {
            return Cow::Owned(summary::summary(&figures, name, value));
        }
        Cow::Borrowed(value)
    }

    /// All but those of its ports, its nodes and `says`. Those of `let` come first.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        (self.lets.iter().map(|(_, value)| value))
            .chain(self.requires.iter().map(|requirement| &requirement.check))
            .chain(self.inputs.iter().filter_map(Input::formula))
            .chain(self.reserves.iter().flat_map(|held| [&held.key, &held.amount, &held.limit]))
            .chain(self.checks.iter().chain(self.approval.iter().map(|rule| &rule.when)))
            .chain(self.steps().iter().flat_map(HttpStep::expressions))
            .chain(self.cost.iter().chain(&self.lead_time).chain(&self.awaits_approval))
            .chain(self.group.iter().flat_map(|group| {
                let rules = group.approval.iter().map(|rule| &rule.when);
                group.by.iter().chain(&group.minimum).chain(rules)
            }))
            .chain(self.options.iter().map(|options| &options.keys))
            .chain(self.brings.iter().flat_map(Brings::expressions))
            .chain(self.changes.iter().flat_map(|(_, change)| {
                change.steps().iter().flat_map(HttpStep::expressions).chain(&change.checks)
            }))
            .chain(self.follow.iter().flat_map(|follow| follow.seen.iter().chain(&follow.again)))
    }

    /// Whether its cost or lead time is known only once its `prepare` script has run.
    pub fn is_quoted_by_script(&self) -> bool {
        let mut prepared =
            self.inputs.iter().filter(|input| matches!(input.origin, Origin::Prepared));
        prepared.any(|input| {
            self.cost
                .iter()
                .chain(&self.lead_time)
                .any(|quote| quote.reads_path(&["inputs", &input.name]))
        })
    }

    /// The `let` names whose sums `says` shows, such as what a supplier is expected to bring.
    pub fn estimates(&self) -> impl Iterator<Item = &String> {
        let is_said = |name: &str| {
            self.says.iter().flat_map(Saying::expressions).any(|slot| slot.reads_path(&[name]))
        };
        let is_sum = |value: &Expr| {
            value.calculates() && matches!(value.yields(), Shape::Number | Shape::Any)
        };
        let said = self.lets.iter().filter(move |(name, value)| is_sum(value) && is_said(name));
        said.map(|(name, _)| name)
    }

    /// Whether an input is a quantity that is worked out, and no id or price copied from the data.
    pub fn is_amount(&self, input: &Input) -> bool {
        let Some(formula) = input.formula().filter(|_| input.kind.is_number()) else {
            return false;
        };
        input.is_editable() || self.reached_by(formula).into_iter().any(Expr::calculates)
    }

    /// The programs that must be installed for it to run.
    pub fn programs(&self) -> impl Iterator<Item = &String> {
        let script = match &self.action {
            Action::Script(command) => command.first(),
            Action::EntryShell(line) => Some(&line.program),
            Action::Http(_) | Action::Plan(_) => None,
        };
        let checks = self.nodes().iter().flat_map(|node| &node.checks);
        let checks = checks.filter_map(|check| {
            if let NodeCheck::Script { command, .. } = check { Some(command) } else { None }
        });
        self.prepare.iter().chain(checks).filter_map(|command| command.first()).chain(script)
    }

    pub fn steps(&self) -> &[HttpStep] {
        if let Action::Http(steps) = &self.action { steps } else { &[] }
    }

    /// Each that it may call, perhaps more than once.
    pub fn backends(&self) -> impl Iterator<Item = &String> {
        self.backend.iter().chain(self.steps().iter().map(|step| &step.backend))
    }

    pub fn nodes(&self) -> &[NodeSpec] {
        if let Action::Plan(nodes) = &self.action { nodes } else { &[] }
    }

    /// It is a plan, or it has artifacts and so runs as a node of one.
    pub fn is_planned(&self) -> bool {
        matches!(self.action, Action::Plan(_))
            || !self.consumes.is_empty()
            || !self.produces.is_empty()
    }

    /// Every reason that holds, so that the approver learns of them all.
    pub fn asks_approval(&self, scope: &impl Scope) -> Option<Text> {
        let why = Text::join(" ", self.approval.iter().filter_map(|rule| rule.asks(scope)));
        (!why.is_empty()).then_some(why)
    }
}
