//! Sorts instances by the calls that they would share. The gate has the last word on each.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use crate::action::act;
use crate::action::runner::runs;
use crate::data::graph::{BATCH, View};
use crate::domain::bkn::ObjectType;
use crate::domain::gate::Group;
use crate::domain::gate::{Proposal, under_minimum};
use crate::domain::machine::Subject;
use crate::domain::protocol::Planned;
use crate::domain::protocol::{Bundle, Fields, Target};
use crate::domain::skill;
use crate::routing::binding;
use crate::routing::workspace::Question;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

/// A call that was refused for what it held is cut into this many, so that one bad line is soon alone.
const PIECES: usize = 8;

/// Each bundle stands where its first target did. With `skill`, that is the candidate meant.
pub async fn of(
    workspace: &Workspace,
    targets: Vec<Target>,
    skill: Option<&str>,
) -> Result<Vec<Bundle>> {
    let view = workspace.latest_view().await?;
    let mut groups = HashMap::new();
    for object_type in workspace.network.object_types.values() {
        let of_type =
            targets.iter().filter(|target| target.object_type.as_ref() == Some(&object_type.id));
        let keys: Vec<&String> = of_type.map(|target| &target.key).collect();
        for keys in keys.chunks(BATCH) {
            groups.extend(groups_of(workspace, &view, object_type, keys, skill).await?);
        }
    }
    let mut bundles: Vec<Bundle> = Vec::new();
    let mut filling: HashMap<Group, usize> = HashMap::new();
    for target in targets {
        let Some(group) = groups.remove(&target) else {
            bundles.push(Bundle { group: None, targets: vec![target] });
            continue;
        };
        match filling.get(&group).filter(|place| bundles[**place].targets.len() < group.max) {
            Some(place) => bundles[*place].targets.push(target),
            None => {
                bundles.push(Bundle { group: Some(group.label.clone()), targets: vec![target] });
                filling.insert(group, bundles.len() - 1);
            }
        }
    }
    Ok(bundles)
}

async fn groups_of(
    workspace: &Workspace,
    view: &View<'_>,
    object_type: &ObjectType,
    keys: &[&String],
    skill: Option<&str>,
) -> Result<Vec<(Target, Group)>> {
    let keys: HashSet<String> = keys.iter().copied().cloned().collect();
    let instances = view.by_keys(object_type, &keys).await?;
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let bound = binding::bound_skills(view, &object_type.id, &rows).await?;
    let has_group = which_have_groups(workspace, bound.concat()).await?;
    // The run of an instance with a damaged skill says so, and must not stop the others.
    let may_share = |skills: &[String]| {
        let known = || skills.iter().filter_map(|skill| has_group.get(skill));
        known().all(Option::is_some) && known().any(|has| *has == Some(true))
    };
    let sharing = instances.into_iter().zip(&bound).filter(|(_, skills)| may_share(skills));
    let instances: Vec<_> = sharing.map(|(instance, _)| instance).collect();
    if instances.is_empty() {
        return Ok(Vec::new());
    }
    let refused = runs::refused(&workspace.store, &object_type.id, keys.iter()).await?;
    let mut groups = Vec::new();
    let group_of = |found: binding::Assessment| {
        let wanted = skill.map(|name| skill::candidate_name(name, None));
        let is_wanted = |name: &String| {
            wanted.as_ref().is_none_or(|wanted| wanted == name || *wanted == skill::id_of(name))
        };
        let chosen = found
            .eligible
            .get(found.set.candidates.iter().position(|one| is_wanted(&one.skill))?)?;
        Some((found.set.key, chosen.group().ok()??))
    };
    let found =
        workspace.assessor(view, None).assess_all(object_type, &instances, group_of).await?;
    for (key, mut group) in found.into_iter().flatten() {
        if let Some((action, lines)) = refused.get(&key) {
            group.key += &action.to_string();
            group.max = lines.div_ceil(PIECES);
        }
        groups.push((Target::new(&object_type.id, &key), group));
    }
    Ok(groups)
}

/// None for a skill that cannot be loaded.
async fn which_have_groups(
    workspace: &Workspace,
    mut skills: Vec<String>,
) -> Result<HashMap<String, Option<bool>>> {
    skills.sort();
    skills.dedup();
    let mut found = HashMap::new();
    for entry in workspace.registry.current(&skills).await? {
        let loaded = workspace.registry.load(&entry).await.ok();
        let has_group =
            loaded.map(|found| found.skill.contract.iter().any(|found| found.group.is_some()));
        found.insert(entry.id, has_group);
    }
    Ok(found)
}

/// For each order that these lines would make and that would then wait as a whole, why.
pub async fn waits(workspace: &Workspace, lines: &[Planned]) -> Result<Vec<String>> {
    let mut waits = Vec::new();
    for id in IndexSet::<&String>::from_iter(lines.iter().map(|line| &line.skill)) {
        let skill = runs::skill_of(workspace, Some(id.clone()), None).await?;
        if !skill.is_some_and(|skill| skill.contract().is_ok_and(|found| found.group.is_some())) {
            continue;
        }
        let lines = lines.iter().filter(|line| line.skill == *id);
        let costs: IndexMap<_, _> = lines.map(|line| (line.target.clone(), line.cost.0)).collect();
        for Bundle { group, targets } in
            of(workspace, costs.keys().cloned().collect(), Some(id)).await?
        {
            let (Some(group), Some(object_type)) = (group, &targets[0].object_type) else {
                continue;
            };
            let subject = Subject::new(object_type, &targets[0].key);
            let facts = workspace.facts(&subject, Question::default()).await?;
            let proposal = Proposal { skill: id.clone(), ..Proposal::default() };
            let sheet = act::preview(workspace, &subject, None, &facts, &proposal).await?.sheet;
            let total = targets.iter().map(|target| costs[target]).sum();
            let Some((why, minimum)) = sheet.and_then(|sheet| sheet.rules_for_its_order(total))
            else {
                continue;
            };
            let short =
                minimum.and_then(|least| under_minimum(total, least, &workspace.config.currency));
            let why = why.and(short.unwrap_or_default());
            waits.extend(
                (!why.is_empty())
                    .then(|| tr!("The order for {group} will wait. {why}", group, why)),
            );
        }
    }
    Ok(waits)
}
