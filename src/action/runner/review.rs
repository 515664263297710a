//! Holds live cases against a snapshot: has it shown their actions, and what would a run find?

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::{LedgerTx, Trace, load};
use crate::data::graph::{BATCH, View};
use crate::data::store::{Row, Tx, sql};
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{self, Offer, Sent};
use crate::domain::ledger::{Command, Ledger};
use crate::domain::protocol::{Fields, Stage, Step, StepStatus, Time};
use crate::routing::alert::doubt::{self, Doubts, Measure, Turnover};
use crate::routing::alert::due::{self, Change, LastAction, NewlyDue};
use crate::routing::alert::progress::{self, Reviewed};
use crate::routing::alert::{self, Affected};
use crate::routing::binding;
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

/// How soon a case is looked at again where only time can change it.
pub const AGAIN_AFTER: Duration = Duration::from_secs(30);

pub struct Review<'r> {
    pub workspace: &'r Workspace,
    pub view: &'r View<'r>,
    /// The snapshot has all that the source held then, if that is known.
    pub read_at: Option<Time>,
    /// In batch mode the next build reviews every case, so none needs a time of its own.
    pub follows_source: bool,
    pub turnover: &'r Turnover,
}

/// What a snapshot says of an action. It is put on record once the snapshot has been measured.
struct Observation {
    run: i64,
    case: i64,
    is_shown: bool,
    again: bool,
}

#[derive(Default)]
struct Found {
    /// Only those that differ from the record.
    observations: Vec<Observation>,
    newly_due: Vec<NewlyDue>,
}

/// An action that took effect, and that is still followed.
struct Followed {
    run: i64,
    case: i64,
    /// The version that was sent.
    skill: Option<Offer>,
    sent: Sent,
    ended_at: Time,
    shown_at: Option<Time>,
}

/// An instance as the snapshot has it.
struct Today {
    scopes: Arc<alert::Scopes>,
    place: usize,
    alert: Value,
    bound: Vec<Offer>,
}

impl Today {
    fn scope(&self) -> Fields {
        let mut scope = self.scopes.copy(self.place);
        scope.insert("alert".to_owned(), self.alert.clone());
        scope
    }
}

impl Review<'_> {
    /// The cases that are due, and those of `affected`. None stands for all. `tx` is exclusive.
    pub async fn of_cases(&self, mut tx: Tx, affected: Option<&Affected>) -> Result<(Tx, Doubts)> {
        let cases = progress::take_for_review(&mut tx, affected).await?;
        let mut found = Found::default();
        for of_type in cases.chunk_by(|a, b| a.object_type == b.object_type) {
            for batch in of_type.chunks(BATCH) {
                self.look_at(&mut tx, batch, &mut found).await?;
            }
        }
        let Self { workspace, view, turnover, .. } = *self;
        let limits = &workspace.config.auto.doubt;
        let measure = Measure { view, rules: &workspace.rules, limits, turnover };
        let doubts = measure.take(&mut tx, &found.newly_due).await?;
        // An action is seen for good, so doubtful data may not show one.
        let is_trusted = !doubt::is_doubtful(&doubts.in_force);
        for observations in found.observations.chunks(BATCH) {
            tx = self.record(tx, observations, is_trusted).await?;
        }
        Ok((tx, doubts))
    }

    async fn look_at(&self, tx: &mut Tx, cases: &[Reviewed], found: &mut Found) -> Result<()> {
        let acted = cases.iter().filter(|case| case.handled_at.is_some());
        let acted: Vec<i64> = acted.map(|case| case.id).collect();
        let followed = self.followed(tx, &acted).await?;
        let Ok(object_type) = self.view.network.object_type(&cases[0].object_type) else {
            let cases: Vec<i64> = cases.iter().map(|case| case.id).collect();
            return progress::record_prospect(tx, &cases, Stage::Blocked).await;
        };
        let today = self.today(tx, object_type, cases, &followed).await?;
        let ledger = load::ledger(tx.into(), &self.workspace.config, &acted, &[]).await?;

        let mut timed = Vec::new();
        // Oldest first, so that each case is left with its newest.
        let mut actions = HashMap::new();
        for action in followed {
            let Some(today) = today.get(&action.case) else { continue };
            timed.extend(action.skill.iter().any(reads_clock).then_some(action.case));
            let run = ledger.run(action.run).map_err(super::Refused)?;
            let observed = self.observe(tx, &ledger, action, &today.scope()).await?;
            let is_seen = run.is_seen || observed.is_shown;
            let standing = match (is_seen, observed.again) {
                (false, _) => LastAction::Awaited,
                (true, false) => LastAction::Enough,
                (true, true) => LastAction::NotEnough,
            };
            actions.insert(observed.case, standing);
            if is_seen && (!run.is_seen || observed.again != run.is_wanted_again) {
                found.observations.push(observed);
            }
        }

        let unjudged = progress::unjudged(tx, cases).await?;
        let mut changed: HashMap<Stage, Vec<i64>> = HashMap::new();
        let mut no_longer_due = Vec::new();
        for case in cases {
            let today = today.get(&case.id);
            // A row that is missing or blank says nothing either way.
            let says_nothing =
                unjudged.contains(&case.id) || (today.is_none() && !case.is_alerting);
            if says_nothing && case.prospect == Stage::Covered {
                continue;
            }
            let mut prospect = Stage::Blocked;
            if let Some(today @ Today { bound, .. }) = today {
                prospect = gate::prospect(bound, &case.object_type, &today.scope());
                timed.extend(bound.iter().any(reads_clock).then_some(case.id));
            }
            if prospect != case.prospect {
                changed.entry(prospect).or_default().push(case.id);
            }
            if says_nothing || today.is_none() {
                continue;
            }
            match due::change(case, prospect, actions.get(&case.id).copied()) {
                Some(Change::BecameDue) => {
                    let (object_type, key) = (case.object_type.clone(), case.key.clone());
                    found.newly_due.push(NewlyDue { case: case.id, object_type, key });
                }
                Some(Change::NoLongerDue) => no_longer_due.push(case.id),
                None => {}
            }
        }
        for (prospect, cases) in changed {
            progress::record_prospect(tx, &cases, prospect).await?;
        }
        if !timed.is_empty() {
            progress::review_at(tx, &timed, Time::now().after(AGAIN_AFTER)).await?;
        }
        due::clear(tx, &no_longer_due).await
    }

    /// Those that are not seen yet, and each case's newest, whose `again` counts.
    async fn followed(&self, tx: &mut Tx, cases: &[i64]) -> Result<Vec<Followed>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        // The `||` keeps the database from going by the index of outcomes, through every run.
        let columns = "id, case_id, skill, version, scope_then, inputs, ended_at, shown_at";
        let select = "FROM runs WHERE outcome || '' IN ('verified', 'unverified') AND (seen_at IS NULL OR NOT EXISTS
                (SELECT 1 FROM runs later WHERE later.case_id = runs.case_id AND later.id > runs.id
                                            AND later.outcome || '' IN ('verified', 'unverified')))";
        let mut skills = HashMap::new();
        let mut followed = Vec::new();
        let select = sql!(format!("SELECT {columns}, {} {select}", super::runs::RESULT));
        let select = select.and_in("case_id", cases.iter().copied()).push("ORDER BY id");
        for row in select.all(tx).await? {
            let version: (Option<String>, Option<String>) =
                (row.get("skill")?, row.get("version")?);
            if !skills.contains_key(&version) {
                skills.insert(version.clone(), self.skill_of(&row).await?);
            }
            followed.push(Followed {
                run: row.get("id")?,
                case: row.get("case_id")?,
                skill: skills[&version].clone(),
                sent: Sent {
                    then: row.json("scope_then")?,
                    inputs: row.json("inputs")?,
                    result: row.json("answer")?,
                },
                ended_at: row.time("ended_at")?.unwrap_or_default(),
                shown_at: row.time("shown_at")?,
            });
        }
        Ok(followed)
    }

    /// None for a plan that a model drafted.
    async fn skill_of(&self, run: &Row) -> Result<Option<Offer>> {
        let registry = &self.workspace.registry;
        let Some(skill) = run.get::<Option<String>>("skill")? else { return Ok(None) };
        match registry.find(&skill, run.get::<Option<String>>("version")?.as_deref()).await? {
            Ok(entry) => binding::offer(registry, entry).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    /// By case. One whose instance is not in the data is left out.
    async fn today(
        &self,
        tx: &mut Tx,
        object_type: &ObjectType,
        cases: &[Reviewed],
        followed: &[Followed],
    ) -> Result<HashMap<i64, Today>> {
        let (view, registry) = (self.view, &self.workspace.registry);
        let keys: HashSet<String> = cases.iter().map(|case| case.key.clone()).collect();
        let instances = view.by_keys(object_type, &keys).await?;
        let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
        let bound = binding::bound_skills(view, &object_type.id, &rows).await?;
        let ids: HashSet<String> = bound.iter().flatten().cloned().collect();
        let mut offers = Vec::new();
        for entry in registry.current(&Vec::from_iter(ids)).await? {
            offers.push(binding::offer(registry, entry).await?);
        }

        let mut skills: Vec<&Offer> =
            offers.iter().chain(followed.iter().flat_map(|action| &action.skill)).collect();
        skills.sort_by_key(|offer| &offer.entry.digest);
        skills.dedup_by_key(|offer| &offer.entry.digest);
        let reads = binding::reads_of(skills);
        let scopes = Arc::new(alert::scopes(view, object_type, &instances, &reads, None).await?);
        let mut alerts = Vec::new();
        if reads.mentions("alert") {
            alerts = alert::unresolved_on(tx, keys.iter()).await?;
            alerts.retain(|alert| alert.object_type == object_type.id);
        }

        let places: HashMap<&String, usize> =
            instances.iter().enumerate().map(|(place, instance)| (&instance.key, place)).collect();
        let mut today = HashMap::new();
        for case in cases {
            let Some(&place) = places.get(&case.key) else { continue };
            let alert = alerts.iter().find(|alert| alert.key == case.key);
            let alert = alert.map_or(Value::Null, binding::in_scope);
            let bound = offers.iter().filter(|offer| bound[place].contains(&offer.entry.id));
            today.insert(
                case.id,
                Today {
                    scopes: Arc::clone(&scopes),
                    place,
                    alert,
                    bound: bound.cloned().collect(),
                },
            );
        }
        Ok(today)
    }

    async fn observe(
        &self,
        tx: &mut Tx,
        ledger: &Ledger,
        action: Followed,
        today: &Fields,
    ) -> Result<Observation> {
        let Followed { run, case, .. } = action;
        let shown_from = self.shown_from(ledger, &action)?;
        let registry = &self.workspace.registry;
        let skill =
            action.skill.as_ref().filter(|skill| registry.why_not_read(&skill.loaded).is_none());
        let contract = skill.and_then(|skill| skill.loaded.skill.contract.as_ref());
        let (is_in_data, again) =
            contract.map_or((false, false), |contract| gate::follow(contract, today, action.sent));
        let is_vouched = shown_from.zip(self.read_at).is_some_and(|(from, read)| from <= read);
        let is_shown = is_in_data || is_vouched;
        let is_awaited = !is_shown && !ledger.run(run).map_err(super::Refused)?.is_seen;
        if let Some(from) = shown_from.filter(|_| is_awaited && self.follows_source) {
            let soonest = Time::now().after(Duration::from_secs(1));
            progress::review_at(tx, &[case], from.max(soonest)).await?;
        }
        Ok(Observation { run, case, is_shown, again })
    }

    async fn record(&self, tx: Tx, observations: &[Observation], is_trusted: bool) -> Result<Tx> {
        let cases: Vec<i64> = observations.iter().map(|observed| observed.case).collect();
        let mut ledger_tx = LedgerTx::load(self.workspace, tx, &cases, &[]).await?;
        let snapshot = self.view.version;
        for &Observation { run, is_shown, again, .. } in observations {
            let before = ledger_tx.book.ledger.run(run).map_err(super::Refused)?.clone();
            let is_shown = is_shown && is_trusted;
            ledger_tx.demand(Command::Observe { run, is_shown, again })?;
            let after = ledger_tx.book.ledger.run(run).map_err(super::Refused)?;
            if after.is_seen && !before.is_seen {
                note(self.workspace, run, text!("Snapshot {snapshot} shows it.", snapshot))?;
            }
            if after.is_wanted_again && !before.is_wanted_again {
                let detail = text!("By snapshot {snapshot}, more is needed.", snapshot);
                note(self.workspace, run, detail)?;
            }
        }
        ledger_tx.into_tx().await
    }

    /// From when a read of the source shows it, by an import's word or by `shown_after`.
    fn shown_from(&self, ledger: &Ledger, action: &Followed) -> Result<Option<Time>> {
        let backends = &self.workspace.config.backends;
        let sent = ledger.action_of(ledger.run(action.run).map_err(super::Refused)?);
        let steps = sent.steps.iter().filter(|step| step.may_have_effect());
        let delays: Option<Vec<Duration>> =
            steps.map(|step| backends.get(&step.call.backend)?.shown_after).collect();
        let longest = delays.into_iter().flatten().max();
        // A read that began in the same millisecond may have begun first.
        let by_backend = longest.map(|delay| Time(action.ended_at.0 + 1).after(delay));
        Ok(by_backend.into_iter().chain(action.shown_at).min())
    }
}

fn reads_clock(offer: &Offer) -> bool {
    offer.contract().is_ok_and(|contract| contract.expressions().any(|expr| expr.reads_clock()))
}

pub(super) fn note(workspace: &Workspace, run: i64, detail: Text) -> Result<()> {
    Trace::on_record(&workspace.store, run).add(Step::Follow, StepStatus::Done, detail, Vec::new())
}
