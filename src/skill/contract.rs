//! What the engine must check about a skill: `assets/contract.yaml`.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::Value;

use super::approval::ApprovalRule;
use super::ports::{Consumes, Produces};
use super::{CommandLine, HttpStep, Input, Origin};
use crate::expr::{Expr, Saying, summary};
use crate::protocol::{Fields, NodeCheck, NodeSpec};
use crate::words::Text;

pub struct Contract {
    /// None for an `Entry shell:` line, or a skill that works on files. Any bound instance may use it.
    pub object_type: Option<String>,
    pub lets: Vec<(String, Expr)>,
    pub requires: Vec<Requirement>,
    pub inputs: Vec<Input>,
    pub prepare: Option<Vec<String>>,
    pub reserves: Option<Reserves>,
    /// Of several steps, the first one's.
    pub backend: Option<String>,
    pub action: Action,
    pub checks: Vec<Expr>,
    pub says: Option<Saying>,
    pub cost: Option<Expr>,
    pub lead_time: Option<Expr>,
    pub group: Option<Grouping>,
    pub approval: Vec<ApprovalRule>,
    pub follow: Option<Follow>,
    pub consumes: Vec<Consumes>,
    pub produces: Vec<Produces>,
    /// Python packages that its scripts import.
    pub packages: Vec<String>,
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
    /// Whether any of its expressions may read a relation or property of this name.
    pub fn mentions(&self, name: &str) -> bool {
        let reasons = self.approval.iter().flat_map(|rule| &rule.because);
        let mut in_words = self.says.iter().chain(reasons).flat_map(Saying::expressions);
        self.rests_on(name) || in_words.any(|expression| expression.mentions(name))
    }

    /// The same, but for `says`, which decides nothing.
    pub fn rests_on(&self, name: &str) -> bool {
        self.reads_whole(name) || self.expressions().any(|expression| expression.mentions(name))
    }

    /// Whether a port, a node or an entry shell reads it, which no summary will do for.
    pub fn reads_whole(&self, name: &str) -> bool {
        let conditions = self.consumes.iter().filter_map(|port| port.when.as_deref());
        let mut texts = conditions.chain(self.nodes().iter().flat_map(super::expressions));
        texts.any(|text| text.contains(name))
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

    /// All but those of its ports, its nodes and `says`.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        (self.lets.iter().map(|(_, value)| value))
            .chain(self.requires.iter().map(|requirement| &requirement.check))
            .chain(self.inputs.iter().filter_map(Input::formula))
            .chain(self.reserves.iter().flat_map(|own| [&own.key, &own.amount, &own.limit]))
            .chain(self.checks.iter().chain(self.approval.iter().map(|rule| &rule.when)))
            .chain(self.steps().iter().flat_map(HttpStep::expressions))
            .chain(self.cost.iter().chain(&self.lead_time))
            .chain(self.group.iter().flat_map(|own| &own.by))
            .chain(self.follow.iter().flat_map(|own| own.seen.iter().chain(&own.again)))
    }

    /// Whether its cost or lead time is known only once its `prepare` script has run.
    pub fn is_quoted_by_script(&self) -> bool {
        let mut prepared = self.inputs.iter().filter(|own| matches!(own.origin, Origin::Prepared));
        prepared.any(|input| {
            self.cost.iter().chain(&self.lead_time).any(|own| own.mentions(&input.name))
        })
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
    pub fn asks_approval(&self, scope: &Fields) -> Option<Text> {
        let why = Text::join(" ", self.approval.iter().filter_map(|rule| rule.asks(scope)));
        (!why.is_empty()).then_some(why)
    }
}
