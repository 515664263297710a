//! A guard that matches nothing would guard nothing, so it is an error.

use std::collections::BTreeSet;

use anyhow::Result;

use super::definition::skill_folders;
use crate::config::{self, Config, Written};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::expr::{Expr, Reach, Shape};
use crate::domain::protocol::Problem;
use crate::domain::skill::{self, Skill};
use crate::routing::registry::Registry;
use crate::support::words::{suggest, tr};

/// The skills that have been looked at so far, and the backends that they call.
#[derive(Default)]
struct Spenders {
    skills: BTreeSet<String>,
    backends: BTreeSet<String>,
}

impl Spenders {
    fn add(&mut self, skill: &Skill) {
        self.skills.insert(skill.id.clone());
        self.backends
            .extend(skill.contract.iter().flat_map(|contract| contract.backends()).cloned());
    }

    fn unmatched(&self, config: &Config) -> Vec<Problem> {
        let mut problems = Vec::new();
        for budget in &config.budgets {
            let mut refuse = |Written { text, line }: &Written, known: &BTreeSet<String>| {
                let remedy = suggest(text, known.iter().map(String::as_str));
                let message = tr!(
                    "the budget `{id}` would limit nothing, as no skill spends from `{text}`; {remedy}",
                    id = budget.id,
                    text,
                    remedy
                );
                problems.push(Problem::error(config::FILE, *line, message));
            };
            if let Some(name) = &budget.skill
                && !self.skills.contains(&skill::id_of(&name.text))
            {
                refuse(name, &self.skills);
            }
            if let Some(name) = &budget.backend
                && !self.backends.iter().any(|called| config.backends.is_named(called, &name.text))
            {
                refuse(name, &self.backends);
            }
        }
        problems
    }
}

/// Every start asks, so it reads no more skills than it must.
pub async fn budgets(
    config: &Config,
    network: &Network,
    registry: Option<&Registry>,
) -> Result<Vec<Problem>> {
    let mut spenders = Spenders::default();
    let is_content = |spenders: &Spenders| spenders.unmatched(config).is_empty();
    if let Some(registry) = registry.filter(|_| !is_content(&spenders)) {
        let named = config.budgets.iter().flat_map(|budget| &budget.skill);
        let named: Vec<String> = named.map(|name| skill::id_of(&name.text)).collect();
        let mut entries = registry.current(&named).await?;
        for object_type in network.business_types() {
            entries.extend(registry.published(Some(&object_type.id), i64::MAX).await?);
        }
        for entry in entries {
            if !is_content(&spenders) {
                spenders.skills.insert(entry.id.clone());
                spenders.add(&registry.load(&entry).await?.skill);
            }
        }
    }
    if !is_content(&spenders) {
        for (folder, package) in skill_folders(&config.root)? {
            let read = |package| Skill::read(package, &folder, network, &config.vars, &mut vec![]);
            package.ok().and_then(read).iter().for_each(|skill| spenders.add(skill));
        }
    }
    let splits =
        config.budgets.iter().filter_map(|budget| unreadable(budget.each.as_ref()?, network));
    Ok(splits.chain(spenders.unmatched(config)).collect())
}

/// A budget's `each` reads the instance alone, which every skill has at hand.
fn unreadable(each: &Written, network: &Network) -> Option<Problem> {
    let is_read = |found: &&ObjectType| Reach::of([each.text.as_str()]).reads_path(&[&found.id]);
    let why = match network.business_types().find(is_read) {
        None => tr!("it reads no instance; write it as `TYPE.PROPERTY`"),
        Some(object_type) => {
            let mut scope = network.scope(object_type);
            scope.retain(|name, _| *name == object_type.id);
            Expr::compile(&each.text, &scope, &Shape::Any).err()?
        }
    };
    Some(Problem::error(config::FILE, each.line, tr!("`each`: {why}", why)))
}
