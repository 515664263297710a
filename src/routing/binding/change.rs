//! Writes bindings, and undoes them. The caller holds the build lock, so no snapshot sees half of one.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::filtering::{self, Filtering};
use super::history::{self, Edit, Origin, Place};
use super::slots::{self, Slot};
use super::{Assessor, Unrecorded, routes, selection, standing};
use crate::data::graph::{Instance, View};
use crate::data::source::{Session, Source};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::protocol::{BindReport, Fields, Outlay, Selection, SkillState, Target, ask};
use crate::domain::skill::Entry;
use crate::routing::alert::Rule;
use crate::routing::registry::Registry;
use crate::support::words::tr;

pub struct Binder<'b> {
    /// The latest snapshot, against which the impact is judged.
    pub view: &'b View<'b>,
    pub registry: &'b Registry,
    pub rules: &'b [Rule],
    pub source: &'b Source,
    pub actor: &'b str,
}

struct Planned {
    edit: Edit,
    /// The instance as the source has it. Empty for a standing route.
    row: Fields,
}

impl<'b> Binder<'b> {
    pub async fn current(&self, target: &Target) -> Result<Vec<String>> {
        let mut source = self.source.read().await?;
        let (object_type, instance) =
            selection::by_key(&mut source, self.view.network, target).await?;
        Ok(slots::skills(&self.slots_now(&mut source, object_type, &instance).await?))
    }

    async fn slots_now(
        &self,
        source: &mut Session,
        object_type: &ObjectType,
        instance: &Instance,
    ) -> Result<Vec<Slot>> {
        let View { store, network, .. } = *self.view;
        if !network.binds_in_state(&object_type.id) {
            return slots::in_source(source, network, object_type, &instance.row).await;
        }
        let kept = routes::of_keys(
            store,
            &object_type.id,
            std::slice::from_ref(&instance.key),
            routes::LATEST,
        )
        .await?;
        Ok(kept.into_values().flatten().collect())
    }

    async fn standing_now(&self, object_type: &str, expression: &str) -> Result<Vec<Slot>> {
        let all = routes::standing(self.view.store, Some(object_type), routes::LATEST).await?;
        let route = all.iter().find(|route| route.expression == expression);
        Ok(route.map(|route| routes::slots_of(routes::STANDING, &route.skills)).unwrap_or_default())
    }

    pub(super) async fn bind_in_view(&self, request: &ask::Bind) -> Result<BindReport> {
        let (network, mut report) = (self.view.network, BindReport::default());
        let skills = self.known_skills(&request.skills, &mut report).await?;
        let ids: Vec<String> = skills.iter().map(|entry| entry.id.clone()).collect();
        // Skills say which type is meant, where no relation to skills does.
        let meant = skills.iter().find_map(|entry| entry.object_type.as_deref());
        let meant = meant.filter(|id| network.binds_in_state(id));

        let mut source = self.source.read().await?;
        let mut plan = Vec::new();
        if let Selection::Standing { object_type, expression } = &request.selection {
            let named = object_type.as_deref().or(meant);
            plan.push(
                self.plan_standing(&mut source, named, expression.trim(), &ids, &mut report)
                    .await?,
            );
        }
        for (object_type, instance) in
            self.select(&mut source, &request.selection, meant, &mut report).await?
        {
            let before = self.slots_now(&mut source, object_type, &instance).await?;
            let after = slots::arrange(network, object_type, &instance.row, &ids, &before)?;
            report.matched += 1;
            plan.push(Planned::new(network, object_type, instance, before, after));
        }
        source.commit().await?;

        for Planned { edit, .. } in &plan {
            let mut theirs =
                skills.iter().filter_map(|entry| Some((&entry.id, entry.object_type.as_ref()?)));
            if let Some((skill, theirs)) = theirs.find(|(_, id)| **id != edit.object_type) {
                let (key, ours) = (&edit.key, &edit.object_type);
                bail!(tr!(
                    "{skill} is for {theirs}, and {key} is of type {ours}",
                    skill,
                    theirs,
                    key,
                    ours
                ));
            }
        }
        plan.retain(|Planned { edit, .. }| {
            slots::skills(&edit.before) != slots::skills(&edit.after)
        });
        if let Some(expected) = &request.expect {
            let expected: HashMap<_, _> =
                expected.iter().map(|(key, skills)| (key, skills)).collect();
            for Planned { edit, .. } in &plan {
                let seen = expected.get(&edit.key).map(|seen| {
                    seen.iter().map(|name| crate::domain::skill::id_of(name)).collect()
                });
                ensure!(
                    seen == Some(slots::skills(&edit.before)),
                    moved_on(&edit.key, &edit.before)
                );
            }
        }
        let origin = Origin {
            actor: self.actor,
            reason: request.reason.as_deref(),
            undoes: None,
            snapshot: None,
        };
        self.carry_out(plan, (!request.dry_run).then_some(origin), report).await
    }

    async fn plan_standing(
        &self,
        source: &mut Session,
        named: Option<&str>,
        expression: &str,
        skills: &[String],
        report: &mut BindReport,
    ) -> Result<Planned> {
        let View { store, network, .. } = *self.view;
        let all = routes::standing(store, named, routes::LATEST).await?;
        let is_known = all.iter().any(|route| route.expression == expression);
        let expression = &match filtering::terms_of(network, expression).filter(|_| !is_known) {
            Some(terms) => {
                let object_type = selection::listed_type(network, named)?;
                standing::expression_for(network, object_type, self.rules, &terms)?
            }
            None => expression.to_owned(),
        };
        let mut fitting = Vec::new();
        // One that no longer fits the network can still be removed.
        let object_type = match all
            .iter()
            .filter(|route| route.expression == *expression)
            .collect::<Vec<_>>()[..]
        {
            [only] if skills.is_empty() => only.object_type.clone(),
            _ => {
                let compile =
                    |object_type: &ObjectType| routes::compile(network, object_type, expression);
                let id = &selection::fitting_type(network, named, compile)?.0.id;
                let unjudged;
                (_, fitting, unjudged) =
                    selection::by_expression(source, (store, network), Some(id), expression)
                        .await?;
                report.matched = fitting.len();
                report.warnings.extend((unjudged > 0).then(|| {
                    tr!("rows that the expression cannot judge, which then have no standing route: {unjudged}", unjudged)
                }));
                id.clone()
            }
        };
        let before = self.standing_now(&object_type, expression).await?;
        let after = routes::slots_of(routes::STANDING, skills);
        let edit =
            Edit { object_type, key: expression.to_owned(), before, after, place: Place::Standing };
        if !skills.is_empty() {
            standing::count_takers(self.view, &edit.shown(), &fitting, report).await?;
        }
        Ok(Planned { edit, row: Fields::new() })
    }

    pub async fn undo(&self, request: &ask::Undo) -> Result<BindReport> {
        let network = self.view.network;
        let mut source = self.source.read().await?;
        let mut plan = Vec::new();
        for edit in history::to_undo(self.view.store, request.change).await? {
            let was = slots::skills(&edit.after);
            let planned = if edit.place == Place::Standing {
                let now = self.standing_now(&edit.object_type, &edit.key).await?;
                Planned {
                    edit: Edit { after: edit.before.clone(), before: now, ..edit },
                    row: Fields::new(),
                }
            } else {
                let target = Target::new(&edit.object_type, &edit.key);
                let (object_type, instance) =
                    selection::by_key(&mut source, network, &target).await?;
                let now = self.slots_now(&mut source, object_type, &instance).await?;
                Planned::new(network, object_type, instance, now, edit.before)
            };
            ensure!(
                slots::skills(&planned.edit.before) == was,
                moved_on(&planned.edit.key, &planned.edit.before)
            );
            plan.push(planned);
        }
        source.commit().await?;
        let origin = Origin {
            actor: self.actor,
            reason: request.reason.as_deref(),
            undoes: Some(request.change),
            snapshot: None,
        };
        let report = BindReport { matched: plan.len(), ..BindReport::default() };
        self.carry_out(plan, (!request.dry_run).then_some(origin), report).await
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
        meant: Option<&str>,
        report: &mut BindReport,
    ) -> Result<Vec<(&'b ObjectType, Instance)>> {
        let mut found = Vec::new();
        match selection {
            Selection::Keys(targets) => {
                for target in targets {
                    let object_type = target.object_type.clone().or(meant.map(str::to_owned));
                    let target = Target { object_type, key: target.key.clone() };
                    found.push(selection::by_key(source, self.view.network, &target).await?);
                }
                let mut seen = HashSet::new();
                found.retain(|(object_type, instance)| {
                    seen.insert((&object_type.id, instance.key.clone()))
                });
            }
            Selection::Standing { .. } => {}
            Selection::Where { object_type, expression } => {
                let View { store, network, .. } = *self.view;
                let named = object_type.as_deref().or(meant);
                let (object_type, instances, unjudged) =
                    match filtering::terms_of(network, expression) {
                        Some(terms) => {
                            let object_type = selection::listed_type(network, named)?;
                            let mut now = View::at(store, network, 0);
                            let all =
                                now.read_current(source, &network.table_of(object_type)).await?;
                            let filtering =
                                Filtering { view: self.view, rules: self.rules, object_type };
                            (object_type, filtering.selecting(all.to_vec(), &terms).await?, 0)
                        }
                        None => {
                            selection::by_expression(source, (store, network), named, expression)
                                .await?
                        }
                    };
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
        plan: Vec<Planned>,
        origin: Option<Origin<'_>>,
        mut report: BindReport,
    ) -> Result<BindReport> {
        report.rows = plan.iter().map(|planned| planned.edit.shown()).collect();
        report.in_state =
            !plan.is_empty() && plan.iter().all(|planned| planned.edit.place != Place::Source);
        let Self { view, registry, rules, .. } = *self;
        let assessor = Assessor {
            view,
            registry,
            rules,
            near_misses: false,
            quotes_sole_skill: true,
            own_run: None,
        };
        report.impact =
            assessor.impact(&plan.iter().map(|planned| &planned.edit).collect::<Vec<_>>()).await?;
        let reroutes = || report.impact.iter().filter(|reroute| !reroute.handled);
        report.before = Outlay::of(
            reroutes().filter(|reroute| reroute.from.is_some()).map(|reroute| &reroute.before),
        );
        report.after = Outlay::of(
            reroutes().filter(|reroute| reroute.to.is_some()).map(|reroute| &reroute.after),
        );
        let Some(origin) = origin.filter(|_| !plan.is_empty()) else { return Ok(report) };
        let store = self.view.store;
        if report.in_state {
            let mut tx = store.begin().await?;
            let change = history::begin(&mut tx, &origin).await?;
            let edits: Vec<Edit> = plan.into_iter().map(|planned| planned.edit).collect();
            history::complete(&mut tx, change, &edits).await?;
            tx.commit().await?;
            return Ok(BindReport { change: Some(change), ..report });
        }
        let mut source = self.source.write().await?;
        for Planned { edit, row } in
            plan.iter().filter(|planned| planned.edit.place == Place::Source)
        {
            let object_type = view.network.object_type(&edit.object_type)?;
            slots::write(&mut source, view.network, object_type, row, &edit.before, &edit.after)
                .await
                .with_context(|| {
                    tr!(
                        "the source refuses the binding of {key}, so nothing was changed",
                        key = edit.key
                    )
                })?;
        }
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
}

impl Planned {
    fn new(
        network: &Network,
        object_type: &ObjectType,
        instance: Instance,
        before: Vec<Slot>,
        after: Vec<Slot>,
    ) -> Self {
        let place =
            if network.binds_in_state(&object_type.id) { Place::State } else { Place::Source };
        let edit =
            Edit { object_type: object_type.id.clone(), key: instance.key, before, after, place };
        Self { edit, row: instance.row }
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
