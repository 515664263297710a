//! Inputs that the config computes for a skill with an `Entry shell:` line, whose package stays as it is.

use super::contract::Requirement;
use super::{Action, Input, Origin, Skill, id_of};
use crate::config::{self, Config, Written};
use crate::domain::bkn::{Kind, Network};
use crate::domain::expr::{Expr, Shape};
use crate::domain::protocol::Problem;
use crate::support::words::tr;

impl Skill {
    pub fn add_further_inputs(
        &mut self,
        config: &Config,
        network: &Network,
        problems: &mut Vec<Problem>,
    ) {
        let Some((_, settings)) = config.skills.iter().find(|(name, _)| id_of(name) == self.id)
        else {
            return;
        };
        let mut fault = |at: &Written, why: String| {
            problems.push(Problem::error(
                config::FILE,
                at.line,
                tr!("skill `{id}`: {why}", id = self.id, why),
            ));
        };
        let Some(contract) = self
            .contract
            .as_mut()
            .filter(|contract| matches!(contract.action, Action::EntryShell(_)))
        else {
            return fault(
                &settings.object_type,
                tr!("it has no `Entry shell:` line; declare its inputs in its contract"),
            );
        };
        let object_type = match network.object_type(&settings.object_type.text) {
            Ok(object_type) => object_type,
            Err(error) => return fault(&settings.object_type, error.to_string()),
        };
        let scope = network.scope(object_type);
        let mut compile = |written: &Written, shape| {
            Expr::compile(&written.text, &scope, &shape).map_err(|why| fault(written, why)).ok()
        };
        contract.object_type = Some(object_type.id.clone());
        for check in settings.requires.iter().filter_map(|written| compile(written, Shape::Boolean))
        {
            contract.requires.push(Requirement { check, otherwise: None, is_covered: false });
        }
        for (name, written) in &settings.inputs {
            let Some(from) = compile(written, Shape::Any) else { continue };
            let origin = Origin::Computed { from: from.into(), editable: false };
            if let Some(slot) = contract.inputs.iter_mut().find(|input| input.goes_by(name)) {
                slot.origin = origin;
            } else if let Action::EntryShell(line) = &mut contract.action {
                line.further_variables.push(name.clone());
                contract.inputs.push(Input {
                    name: name.clone(),
                    kind: Kind::Json,
                    origin,
                    min: None,
                    max: None,
                    choices: Vec::new(),
                });
            }
        }
        contract.note_names_read(&scope);
    }
}
