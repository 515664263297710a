//! What the engine must check about a skill: `assets/contract.yaml`.

use reqwest::Method;

use super::{CommandLine, Input};
use crate::expr::Expr;

pub struct Contract {
    /// None for an `Entry shell:` line, which any bound instance may use.
    pub object_type: Option<String>,
    pub lets: Vec<(String, Expr)>,
    pub requires: Vec<Requirement>,
    pub inputs: Vec<Input>,
    pub prepare: Option<Vec<String>>,
    pub reserves: Option<Reserves>,
    pub backend: Option<String>,
    pub action: Action,
    pub checks: Vec<Expr>,
    pub approval: Option<Expr>,
}

pub struct Requirement {
    pub check: Expr,
    /// What to tell a person when it does not hold.
    pub otherwise: Option<String>,
}

pub struct Reserves {
    pub object_type: String,
    pub key: Expr,
    pub amount: Expr,
    pub limit: Expr,
}

pub enum Action {
    /// `path` may hold `{input}` slots. With no `body`, the inputs are the body.
    Http {
        method: Method,
        path: String,
        body: Option<Expr>,
    },
    Script(Vec<String>),
    EntryShell(CommandLine),
}

impl Contract {
    /// Whether any of its expressions may read a relation or property of this name.
    pub fn mentions(&self, name: &str) -> bool {
        let body = match &self.action {
            Action::Http { body, .. } => body.as_ref(),
            Action::Script(_) => None,
            Action::EntryShell(_) => return self.inputs.iter().any(|input| input.goes_by(name)),
        };
        (self.lets.iter().map(|(_, value)| value))
            .chain(self.requires.iter().map(|requirement| &requirement.check))
            .chain(self.inputs.iter().filter_map(Input::formula))
            .chain(self.reserves.iter().flat_map(|reserves| [&reserves.key, &reserves.amount, &reserves.limit]))
            .chain(self.checks.iter().chain(&self.approval).chain(body))
            .any(|expression| expression.mentions(name))
    }

    /// The programs that must be installed for it to run.
    pub fn programs(&self) -> impl Iterator<Item = &String> {
        let script = match &self.action {
            Action::Script(command) => command.first(),
            Action::EntryShell(line) => Some(&line.program),
            Action::Http { .. } => None,
        };
        self.prepare.iter().filter_map(|command| command.first()).chain(script)
    }
}
