//! Writes bindings to the source, and undoes them. The caller holds the build lock, so no snapshot sees half of one.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::history::{self, Edit, Origin};
use super::slots::{self, Slot};
use super::{Assessor, Unrecorded, selection};
use crate::alert::{self, Rule};
use crate::bkn::ObjectType;
use crate::graph::{BATCH, Instance, View};
use crate::protocol::{BindReport, Outlay, Reroute, Selection, SkillState, Target, ask};
use crate::skill::{Entry, Registry};
use crate::source::{Session, Source};
use crate::words::tr;

pub struct Binder<'b> {
    /// The latest snapshot, against which the impact is judged.
    pub view: &'b View<'b>,
    pub registry: &'b Registry,
    pub rules: &'b [Rule],
    pub source: &'b Source,
    pub actor: &'b str,
}

struct Planned<'n> {
    object_type: &'n ObjectType,
    instance: Instance,
    edit: Edit,
}

impl<'b> Binder<'b> {
    pub async fn current(&self, target: &Target) -> Result<Vec<String>> {
        let mut source = self.source.read().await?;
        let (object_type, instance) =
            selection::by_key(&mut source, self.view.network, target).await?;
        Ok(slots::skills(
            &slots::in_source(&mut source, self.view.network, object_type, &instance.row).await?,
        ))
    }

    pub async fn bind(&self, request: &ask::Bind) -> Result<BindReport> {
        let (network, mut report) = (self.view.network, BindReport::default());
        let skills = self.known_skills(&request.skills, &mut report).await?;
        let ids: Vec<String> = skills.iter().map(|entry| entry.id.clone()).collect();
        let expected: Option<HashMap<_, _>> = request
            .expect
            .as_ref()
            .map(|seen| seen.iter().map(|(key, skills)| (key, skills)).collect());

        let mut source = self.session(request.dry_run).await?;
        let mut plan = Vec::new();
        for (object_type, instance) in
            self.select(&mut source, &request.selection, &mut report).await?
        {
            if let Some((entry, theirs)) = skills.iter().find_map(|entry| {
                Some((entry, entry.object_type.as_ref().filter(|id| **id != object_type.id)?))
            }) {
                bail!(tr!(
                    "{skill} is for {theirs}, and {key} is of type {ours}",
                    skill = entry.id,
                    theirs,
                    key = instance.key,
                    ours = object_type.id
                ));
            }
            let before = slots::in_source(&mut source, network, object_type, &instance.row).await?;
            let after = slots::arrange(network, object_type, &instance.row, &ids, &before)?;
            report.matched += 1;
            if slots::skills(&before) == slots::skills(&after) {
                continue;
            }
            if let Some(expected) = &expected {
                let seen = expected
                    .get(&instance.key)
                    .map(|seen| seen.iter().map(|name| crate::skill::id_of(name)).collect());
                ensure!(seen == Some(slots::skills(&before)), moved_on(&instance.key, &before));
            }
            plan.push(Planned::new(object_type, instance, before, after));
        }
        let origin = Origin {
            actor: self.actor,
            reason: request.reason.as_deref(),
            undoes: None,
            snapshot: None,
        };
        self.carry_out(source, plan, (!request.dry_run).then_some(origin), report).await
    }

    pub async fn undo(&self, request: &ask::Undo) -> Result<BindReport> {
        let mut source = self.session(request.dry_run).await?;
        let mut plan = Vec::new();
        for edit in history::to_undo(self.view.store, request.change).await? {
            let (object_type, instance) = selection::by_key(
                &mut source,
                self.view.network,
                &Target::new(&edit.object_type, &edit.key),
            )
            .await?;
            let now = slots::in_source(&mut source, self.view.network, object_type, &instance.row)
                .await?;
            ensure!(slots::skills(&now) == slots::skills(&edit.after), moved_on(&edit.key, &now));
            plan.push(Planned::new(object_type, instance, now, edit.before));
        }
        let origin = Origin {
            actor: self.actor,
            reason: request.reason.as_deref(),
            undoes: Some(request.change),
            snapshot: None,
        };
        let report = BindReport { matched: plan.len(), ..BindReport::default() };
        self.carry_out(source, plan, (!request.dry_run).then_some(origin), report).await
    }

    async fn session(&self, dry_run: bool) -> Result<Session> {
        if dry_run { self.source.read().await } else { self.source.write().await }
    }

    async fn known_skills(&self, names: &[String], report: &mut BindReport) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        for name in names {
            let entry = self.registry.require(name, None).await?;
            ensure!(
                !entries.contains(&entry),
                tr!("{skill} is named twice; name it once", skill = entry.id)
            );
            if entry.state != SkillState::Published {
                report.warnings.push(tr!(
                    "{skill} is not published, so it is excluded until it is",
                    skill = entry.id
                ));
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    async fn select(
        &self,
        source: &mut Session,
        selection: &Selection,
        report: &mut BindReport,
    ) -> Result<Vec<(&'b ObjectType, Instance)>> {
        let mut found = Vec::new();
        match selection {
            Selection::Keys(targets) => {
                for target in targets {
                    found.push(selection::by_key(source, self.view.network, target).await?);
                }
                let mut seen = HashSet::new();
                found.retain(|(object_type, instance)| {
                    seen.insert((&object_type.id, instance.key.clone()))
                });
            }
            Selection::Where { object_type, expression } => {
                let state = (self.view.store, self.view.network);
                let (object_type, instances, unjudged) =
                    selection::by_expression(source, state, object_type.as_deref(), expression)
                        .await?;
                found.extend(instances.into_iter().map(|instance| (object_type, instance)));
                report.warnings.extend((unjudged > 0).then(|| {
                    tr!("rows left as they are because the expression cannot judge them: {unjudged}", unjudged)
                }));
            }
        }
        Ok(found)
    }

    /// With no `origin`, it only reports.
    async fn carry_out(
        &self,
        mut source: Session,
        plan: Vec<Planned<'_>>,
        origin: Option<Origin<'_>>,
        mut report: BindReport,
    ) -> Result<BindReport> {
        report.rows = plan.iter().map(|planned| planned.edit.shown()).collect();
        report.impact = self.impact(&plan).await?;
        let reroutes = || report.impact.iter();
        report.before =
            Outlay::of(reroutes().filter(|own| own.from.is_some()).map(|own| &own.before));
        report.after = Outlay::of(reroutes().filter(|own| own.to.is_some()).map(|own| &own.after));
        let Some(origin) = origin.filter(|_| !plan.is_empty()) else { return Ok(report) };
        for Planned { object_type, instance, edit } in &plan {
            slots::write(
                &mut source,
                self.view.network,
                object_type,
                &instance.row,
                &edit.before,
                &edit.after,
            )
            .await
            .with_context(|| {
                tr!(
                    "the source refuses the binding of {key}, so nothing was changed",
                    key = edit.key
                )
            })?;
        }
        let store = self.view.store;
        let edits = plan.into_iter().map(|planned| planned.edit).collect();
        let unrecorded = Unrecorded::save(store, &origin, edits).await?;
        if let Err(error) = source.commit().await {
            // If this fails too, the next holder of the build lock does it.
            unrecorded.settle(store, self.view.network, self.source).await.ok();
            return Err(error);
        }
        report.change = Some(unrecorded.change);
        if let Err(error) = unrecorded.record(store).await {
            report.warnings.push(tr!(
                "the source was changed, and the audit entry follows once the state can be \
                 written: {cause}",
                cause = format!("{error:#}")
            ));
        }
        Ok(report)
    }

    async fn impact(&self, plan: &[Planned<'_>]) -> Result<Vec<Reroute>> {
        let assessor = Assessor {
            view: self.view,
            registry: self.registry,
            rules: self.rules,
            near_misses: false,
            own_run: None,
        };
        let mut impact = Vec::new();
        for object_type in selection::bindable(self.view.network) {
            let edits: Vec<&Edit> = plan
                .iter()
                .map(|planned| &planned.edit)
                .filter(|edit| edit.object_type == object_type.id)
                .collect();
            let keys: Vec<&String> = edits.iter().map(|edit| &edit.key).collect();
            let alerting: HashSet<String> =
                alert::alerting(self.view.store, &object_type.id, &keys)
                    .await?
                    .into_iter()
                    .collect();
            let (mut instances, mut old, mut new) = (Vec::new(), Vec::new(), Vec::new());
            for edit in edits.into_iter().filter(|edit| alerting.contains(&edit.key)) {
                if let Some(instance) = self.view.get(&object_type.id, &edit.key).await? {
                    instances.push(instance);
                    old.push(edit.before.clone());
                    new.push(edit.after.clone());
                }
            }
            let route = |assessment: super::Assessment| {
                let first = assessment.set.candidates.into_iter().next();
                first.map(|first| (Some(first.skill), first.quote)).unwrap_or_default()
            };
            for ((instances, old), new) in
                instances.chunks(BATCH).zip(old.chunks(BATCH)).zip(new.chunks(BATCH))
            {
                let old = assessor.assess_with(object_type, instances, old).await?;
                let new = assessor.assess_with(object_type, instances, new).await?;
                for (old, new) in old.into_iter().zip(new) {
                    let (key, (from, before), (to, after)) =
                        (old.set.key.clone(), route(old), route(new));
                    impact.extend((from != to).then_some(Reroute { key, from, to, before, after }));
                }
            }
        }
        Ok(impact)
    }
}

impl<'n> Planned<'n> {
    fn new(
        object_type: &'n ObjectType,
        instance: Instance,
        before: Vec<Slot>,
        after: Vec<Slot>,
    ) -> Self {
        Self {
            edit: Edit {
                object_type: object_type.id.clone(),
                key: instance.key.clone(),
                before,
                after,
            },
            object_type,
            instance,
        }
    }
}

fn moved_on(key: &str, now: &[Slot]) -> String {
    let skills = history::in_words(&slots::skills(now));
    tr!(
        "{key} has been changed since, and is now bound to {skills}; nothing was written, so look again",
        key,
        skills
    )
}
