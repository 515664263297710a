//! A node whose skill is only instructions. A model follows them, and what it leaves is looked at.

use std::sync::Arc;

use serde_json::json;

use super::node::Trouble;
use super::{Assignment, Coordinator, Shortfall, inspect};
use crate::action::sandbox::Files;
use crate::domain::gate::Offer;
use crate::domain::machine::Ending;
use crate::domain::protocol::{Finding, Outcome, PlanNode, Reason, Tokens, Verdict};
use crate::domain::skill::{self, MODEL_OUTPUT, Produces, Skill};
use crate::support::words::text;

impl Coordinator {
    pub(super) async fn follow_instructions(
        &self,
        node: &mut PlanNode,
        offer: &Offer,
        folder: &Arc<Files>,
        tokens: &mut Tokens,
    ) -> Result<Ending, Trouble> {
        let skill = &offer.loaded.skill;
        let Some(follower) = &self.follower else {
            return Err(Trouble::Stuck(text!(
                "It is only instructions, and no model is connected to follow them."
            )));
        };
        let settings = &self.workspace().config.search;
        if let Some(why) =
            skill.traits.programs.iter().find_map(|need| skill::unmet_program(need, settings))
        {
            return Err(Trouble::Stuck(why.into()));
        }
        let wanted: Vec<&String> =
            node.spec.outputs.iter().filter(|name| *name != MODEL_OUTPUT).collect();
        let mut task = folder.briefing.clone();
        task.insert("inputs".to_owned(), json!(node.saw.inputs));
        if !wanted.is_empty() {
            task.insert(
                "leave".to_owned(),
                wanted.iter().map(|name| format!("outputs/{name}")).collect(),
            );
        }
        let assignment = Assignment {
            instructions: skill.instructions.clone(),
            task,
            skill: Some(Arc::clone(&offer.loaded)),
            files: Arc::clone(folder),
        };
        let work = follower(&self.runner, &self.run, assignment)
            .await
            .map_err(|error| Trouble::Failed((&error).into()))?;
        *tokens = work.tokens;
        match work.shortfall {
            Some(Shortfall::Failed(why)) => return Err(Trouble::Failed(why)),
            Some(Shortfall::Lacks(why)) => return Err(Trouble::Stuck(why)),
            None => {}
        }
        if let Some(file) =
            wanted.iter().find(|name| !work.files.iter().any(|(written, _)| written == **name))
        {
            return Err(Trouble::Failed(text!("It did not write {file}.", file)));
        }
        for file in skill.products().into_iter().filter_map(|product| product.file) {
            folder.keep(file, work.words.clone().into_bytes());
        }
        if let Some(detail) = work.last_failure {
            let (check, finding) =
                (text!("The model's last command succeeded"), Finding::Insufficient);
            node.verdicts.push(Verdict { check, finding, detail: detail.into() });
        }
        for (file, bytes) in work.files {
            node.verdicts.extend(inspect::opens(&file, &bytes));
            node.verdicts.extend(inspect::doubts_about_formulas(&file, &bytes, folder.given()));
            folder.keep(file, bytes);
        }
        let result = json!({"text": work.words});
        Ok(Ending { result, ..Ending::new(Outcome::Unverified, Reason::ModelWrote) })
    }
}

/// The files that a model left, beside its words.
pub fn further_products(skill: &Skill, folder: &Files) -> Vec<Produces> {
    let mut files = if skill.contract.is_none() { folder.names_made() } else { Vec::new() };
    files.retain(|file| {
        !skill
            .products()
            .iter()
            .any(|product| product.file.as_ref() == Some(file) || product.name == *file)
    });
    files
        .into_iter()
        .map(|file| Produces {
            name: file.clone(),
            kind: skill::kind_of_file(&file),
            file: Some(file),
        })
        .collect()
}
