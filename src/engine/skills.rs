//! Registry requests, which also need the snapshot to say what is bound.

use std::collections::BTreeSet;

use anyhow::Result;
use similar::TextDiff;

use crate::action::runner::{Runner, runs};
use crate::action::sandbox;
use crate::domain::protocol::{
    Outcome, ReleasePreview, SkillChange, SkillDetail, SkillSearch, SkillState, ask,
};
use crate::domain::skill::{self, Entry, Package};
use crate::routing::binding;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

pub async fn detail(workspace: &Workspace, request: &ask::Skill) -> Result<SkillDetail> {
    let registry = &workspace.registry;
    let entry = registry.require(&request.skill, request.version.as_deref()).await?;
    let loaded = registry.load(&entry).await?;
    let package = &loaded.skill.package;
    Ok(SkillDetail {
        instructions: loaded.skill.instructions.clone(),
        contract: package
            .file(skill::CONTRACT)
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
        files: package.files().map(|(path, _)| path.to_owned()).collect(),
        versions: registry.history(&entry.id).await?,
        bound: binding::bound_to(&workspace.latest_view().await?, &entry.id).await?,
        unusable: registry.runnable(&loaded).err().map(|why| why.to_string()),
        skill: entry.id,
        version: entry.version,
        state: entry.state,
        digest: entry.digest,
        description: entry.description,
    })
}

pub async fn add(
    workspace: &Workspace,
    actor: &str,
    request: &ask::AddSkills,
) -> Result<Vec<SkillChange>> {
    // `-C DIR skill add skills/x` means the workspace's folder, unless there is one here.
    let in_workspace = workspace.config.root.join(&request.path);
    let path =
        if !request.path.exists() && in_workspace.exists() { &in_workspace } else { &request.path };
    let packages = match &request.content {
        Some(upload) => Package::unzip(&request.path, Some(upload))?,
        None => Package::find(path)?,
    };
    let mut changes = Vec::new();
    let (registry, base) = (&workspace.registry, path.display().to_string());
    for (release, warnings) in registry.add(packages, &base, request.publish, actor).await? {
        let change = released(workspace, release).await?;
        changes.push(SkillChange { warnings: [warnings, change.warnings].concat(), ..change });
    }
    Ok(changes)
}

pub async fn search(
    workspace: &Workspace,
    ask::SearchSkills { text, limit, related, conditions }: ask::SearchSkills,
) -> Result<SkillSearch> {
    conditions.object_type.iter().try_for_each(|id| workspace.network.object_type(id).map(drop))?;
    let candidates = match &conditions.candidate_of {
        Some(target) => Some(workspace.candidates(target, None).await?.candidates),
        None => None,
    };
    let among: Option<Vec<String>> =
        candidates.map(|candidates| candidates.into_iter().map(|found| found.skill).collect());
    let mut found = workspace
        .registry
        .search(&text, among.as_deref(), &conditions, limit.unwrap_or(10))
        .await?;
    if let Some(tokens) = related {
        workspace.registry.widen(&mut found.hits, among.as_deref(), &conditions, tokens).await?;
    }
    Ok(found)
}

pub async fn preview_release(
    runner: &Runner,
    ask::ReleasePreview { skill, version, back }: ask::ReleasePreview,
) -> Result<ReleasePreview> {
    let registry = &runner.workspace.registry;
    let next = if back {
        registry.to_roll_back_to(&skill, version.as_deref()).await?
    } else {
        registry.to_publish(&skill, version.as_deref()).await?
    };
    let current = registry.require(&skill, None).await?;
    let (before, after) = (registry.load(&current).await?, registry.load(&next).await?);
    let before = Some(&before.skill.package).filter(|_| current.state != SkillState::Draft);
    let mut voided = runs::list(runner, &ask::Runs { waiting: true, ..Default::default() }).await?;
    voided.retain(|run| {
        run.outcome == Outcome::NeedsApproval
            && run.skill.as_ref() == Some(&next.id)
            && run.digest.as_ref() != Some(&next.digest)
    });
    let difference = difference(before, &after.skill.package);
    Ok(ReleasePreview { version: next.version, difference, voided })
}

pub fn difference(before: Option<&Package>, after: &Package) -> String {
    let files = before.into_iter().flat_map(Package::files).chain(after.files());
    let mut text = String::new();
    for path in files.map(|(path, _)| path).collect::<BTreeSet<_>>() {
        let old = before.and_then(|package| package.file(path)).unwrap_or_default();
        let new = after.file(path).unwrap_or_default();
        if old == new {
            continue;
        }
        text += &format!("--- {path}\n+++ {path}\n");
        if let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new)) {
            let mut lines = TextDiff::configure();
            let lines = lines.timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
            text += &lines.unified_diff().context_radius(1).to_string();
        }
    }
    text
}

/// A change of version may give an alert a candidate, or take its last one.
pub async fn review_alerts(workspace: &Workspace) -> Result<()> {
    let mut tx = workspace.store.begin().await?;
    crate::routing::alert::progress::review_soon(&mut tx, None).await?;
    tx.commit().await
}

pub async fn released(
    workspace: &Workspace,
    (entry, changed): (Entry, bool),
) -> Result<SkillChange> {
    let registry = &workspace.registry;
    if changed && entry.state != SkillState::Draft {
        review_alerts(workspace).await?;
    }
    let bound = binding::bound_to(&workspace.latest_view().await?, &entry.id).await?;
    let loaded = registry.load(&entry).await?;
    // Instructions alone are what most skills are. That matters only where an instance is bound to them.
    let is_meant_to_run = entry.state != SkillState::Retired
        && (bound.count > 0 || !loaded.skill.is_only_instructions());
    let warnings = registry
        .runnable(&loaded)
        .err()
        .filter(|_| is_meant_to_run)
        .iter()
        .map(ToString::to_string)
        .collect();
    Ok(SkillChange {
        skill: entry.id,
        version: entry.version,
        state: entry.state,
        digest: entry.digest,
        changed,
        bound,
        warnings,
    })
}

/// Published skills that are meant to run and cannot here, each with its reason, and what scripts are not kept from.
pub async fn unusable(workspace: &Workspace) -> Result<Vec<String>> {
    const CHECKED_PER_TYPE: i64 = 100;
    let registry = &workspace.registry;
    let mut entries = registry.published_untyped(CHECKED_PER_TYPE).await?;
    for object_type in workspace.network.business_types() {
        entries.extend(registry.published(Some(&object_type.id), CHECKED_PER_TYPE).await?);
    }
    let (mut reasons, mut has_scripts) = (Vec::new(), false);
    for entry in entries {
        let loaded = registry.load(&entry).await?;
        has_scripts |= loaded.skill.has_script();
        let reason =
            registry.runnable(&loaded).err().filter(|_| !loaded.skill.is_only_instructions());
        reasons.extend(
            reason.map(|reason| tr!("{skill} is excluded: {reason}", skill = entry.id, reason)),
        );
    }
    reasons.extend(
        sandbox::shortfall(&workspace.config.sandbox)
            .filter(|_| has_scripts)
            .map(|why| why.to_string()),
    );
    Ok(reasons)
}

/// One that is bound to the instance comes first.
pub async fn that_rushes(
    workspace: &Workspace,
    target: &crate::domain::protocol::Target,
    order: Option<i64>,
) -> Result<Option<String>> {
    let set = workspace.candidates(target, None).await?;
    let asked =
        crate::domain::protocol::ask::Orders { target: Some(target.clone()), ..Default::default() };
    let coming = crate::action::runner::orders::list(workspace, &asked).await?.rows;
    let is_too_late = |one: &&crate::domain::protocol::OrderRecord| {
        one.advice.is_some_and(|advice| advice.is_pressing())
    };
    let next = coming.iter().find(is_too_late).or(coming.first());
    if let Some(next) = next.filter(|next| order.is_some_and(|order| order != next.id)) {
        anyhow::bail!(tr!(
            "A rush is for the part's next order, which is {number}.",
            number = next.title()
        ));
    }
    let bound = set
        .candidates
        .iter()
        .map(|one| &one.skill)
        .chain(set.excluded.iter().map(|one| &one.skill));
    let ids = Vec::from_iter(bound.chain(set.near_misses.iter().map(|one| &one.skill)).cloned());
    let mut entries = workspace.registry.current(&ids).await?;
    entries.sort_by_key(|entry| ids.iter().position(|id| *id == entry.id));
    for entry in entries {
        let loaded = workspace.registry.load(&entry).await?;
        if loaded
            .skill
            .contract
            .iter()
            .flat_map(|found| &found.brings)
            .any(|brings| brings.rushes.is_some())
        {
            return Ok(Some(entry.id));
        }
    }
    Ok(None)
}
