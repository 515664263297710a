//! Registry requests, which also need the snapshot to say what is bound.

use anyhow::Result;

use super::Engine;
use crate::protocol::{SkillChange, SkillDetail, SkillSearch, SkillState, ask};
use crate::skill::{self, Entry, Package};
use crate::words::tr;
use crate::{binding, execute};

impl Engine {
    pub(super) async fn skill(&self, request: &ask::Skill) -> Result<SkillDetail> {
        let registry = &self.executor.registry;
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
            bound: binding::bound_to(&self.executor.latest_view().await?, &entry.id).await?,
            unusable: registry.runnable(&loaded).err(),
            skill: entry.id,
            version: entry.version,
            state: entry.state,
            digest: entry.digest,
            description: entry.description,
        })
    }

    pub(super) async fn add_skills(&self, request: &ask::AddSkills) -> Result<Vec<SkillChange>> {
        // `-C DIR skill add skills/x` means the workspace's folder, unless there is one here.
        let in_workspace = self.executor.config.root.join(&request.path);
        let path = if !request.path.exists() && in_workspace.exists() {
            &in_workspace
        } else {
            &request.path
        };
        self.require_upload(request.content.as_deref())?;
        let packages = match &request.content {
            Some(upload) => Package::unzip(&request.path, Some(upload))?,
            None => Package::find(path)?,
        };
        let mut changes = Vec::new();
        let (registry, base) = (&self.executor.registry, path.display().to_string());
        for (release, warnings) in
            registry.add(packages, &base, request.publish, &self.executor.actor).await?
        {
            let change = self.released(release).await?;
            changes.push(SkillChange { warnings: [warnings, change.warnings].concat(), ..change });
        }
        Ok(changes)
    }

    pub(super) async fn search_skills(
        &self,
        ask::SearchSkills { text, limit, related, conditions }: ask::SearchSkills,
    ) -> Result<SkillSearch> {
        conditions
            .object_type
            .iter()
            .try_for_each(|id| self.executor.network.object_type(id).map(drop))?;
        let candidates = match &conditions.candidate_of {
            Some(target) => Some(self.executor.candidates(target, None).await?.candidates),
            None => None,
        };
        let among: Option<Vec<String>> =
            candidates.map(|candidates| candidates.into_iter().map(|found| found.skill).collect());
        let mut found = self
            .executor
            .registry
            .search(&text, among.as_deref(), &conditions, limit.unwrap_or(10))
            .await?;
        if let Some(tokens) = related {
            self.executor
                .registry
                .widen(&mut found.hits, among.as_deref(), &conditions, tokens)
                .await?;
        }
        Ok(found)
    }

    pub(super) async fn released(&self, (entry, changed): (Entry, bool)) -> Result<SkillChange> {
        let registry = &self.executor.registry;
        let bound = binding::bound_to(&self.executor.latest_view().await?, &entry.id).await?;
        let loaded = registry.load(&entry).await?;
        // Instructions alone are what most skills are. That matters only where an instance is bound to them.
        let is_meant_to_run = entry.state != SkillState::Retired
            && (bound.count > 0 || !loaded.skill.is_only_instructions());
        let warnings =
            registry.runnable(&loaded).err().filter(|_| is_meant_to_run).into_iter().collect();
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
    pub(super) async fn unusable_skills(&self) -> Result<Vec<String>> {
        const CHECKED_PER_TYPE: i64 = 100;
        let registry = &self.executor.registry;
        let mut entries = registry.published_untyped(CHECKED_PER_TYPE).await?;
        for object_type in self.executor.network.business_types() {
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
            execute::sandbox_shortfall(&self.executor.config.sandbox).filter(|_| has_scripts),
        );
        Ok(reasons)
    }
}
