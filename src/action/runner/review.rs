//! Holds live cases against a snapshot: has it shown their actions, and what would a run find?

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::Value;

use super::followed::{self, Followed};
use super::orders::follow::Moved;
use super::{LedgerTx, Trace, journal, load, orders};
use crate::data::graph::{BATCH, View};
use crate::data::store::{Query, Tx};
use crate::domain::bkn::ObjectType;
use crate::domain::expr::{Expr, json_number};
use crate::domain::gate::{self, Offer};
use crate::domain::ledger::{Command, Ledger, Order, Progress, Run};
use crate::domain::protocol::{Fields, Stage, Step, StepStatus, Time};
use crate::domain::skill::{AWAITED, Contract};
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
    is_counted: bool,
    /// Its order has arrived and its alerts have resolved, so it is no answer to a new shortage.
    is_spent: bool,
}

#[derive(Default)]
struct Found {
    /// Only those that differ from the record.
    observations: Vec<Observation>,
    newly_due: Vec<NewlyDue>,
}

/// An instance as the snapshot has it.
struct Today {
    scopes: Arc<alert::Scopes>,
    place: usize,
    alert: Value,
    bound: Vec<Offer>,
}

impl Today {
    /// `awaited` is as this snapshot leaves it.
    fn scope(&self, object_type: &ObjectType, awaited: Decimal) -> Fields {
        let mut scope = self.scopes.copy(self.place);
        if let Some(sum) = scope.get_mut(&object_type.id).and_then(|row| row.get_mut(AWAITED))
            && object_type.property(AWAITED).is_none()
        {
            *sum = json_number(awaited).into();
        }
        scope.insert("alert".to_owned(), self.alert.clone());
        scope
    }
}

impl Review<'_> {
    /// The cases that are due, and those of `affected`. None stands for all. `tx` is exclusive.
    pub async fn of_cases(&self, mut tx: Tx, affected: Option<&Affected>) -> Result<(Tx, Doubts)> {
        let cases = progress::take_for_review(&mut tx, affected).await?;
        let orders = orders::follow::look(self, &mut tx, &cases, affected).await?;
        let mut found = Found::default();
        for of_type in cases.chunk_by(|a, b| a.object_type == b.object_type) {
            for batch in of_type.chunks(BATCH) {
                self.look_at(&mut tx, batch, &orders.moved, &mut found).await?;
            }
        }
        let Self { workspace, view, turnover, .. } = *self;
        let limits = &workspace.config.auto.doubt;
        let measure = Measure { view, rules: &workspace.rules, limits, turnover };
        let doubts = measure.take(&mut tx, &found.newly_due).await?;
        // An action is seen for good, so doubtful data may not show one.
        let is_trusted = !doubt::is_doubtful(&doubts.in_force);
        if is_trusted {
            tx = self.record_orders(tx, orders).await?;
        }
        for observations in found.observations.chunks(BATCH) {
            tx = self.record(tx, observations, is_trusted).await?;
        }
        Ok((tx, doubts))
    }

    /// By run, the awaited orders that this snapshot shows. Nothing is put on record.
    pub async fn foresee_orders(&self, affected: Option<&Affected>) -> Result<HashMap<i64, Order>> {
        let mut tx = self.workspace.store.begin().await?;
        let moved = orders::follow::look(self, &mut tx, &[], affected).await?.moved.into_iter();
        let seen = moved.filter(|(_, moved)| moved.was != moved.order.state);
        Ok(seen.map(|(run, moved)| (run, moved.order)).collect())
    }

    async fn look_at(
        &self,
        tx: &mut Tx,
        cases: &[Reviewed],
        moved: &HashMap<i64, Moved>,
        found: &mut Found,
    ) -> Result<()> {
        let Ok(object_type) = self.view.network.object_type(&cases[0].object_type) else {
            let cases: Vec<i64> = cases.iter().map(|case| case.id).collect();
            return progress::record_prospect(tx, &cases, Stage::Blocked).await;
        };
        let acted = cases.iter().filter(|case| case.handled_at.is_some() || case.awaits);
        let acted: Vec<i64> = acted.map(|case| case.id).collect();
        let mut ledger = load::ledger(tx.into(), &self.workspace.config, &acted, &[]).await?;
        for run in ledger.runs.values_mut() {
            run.order = moved.get(&run.id).map(|moved| moved.order.clone()).or(run.order.take());
        }
        let followed = self.followed(tx, &ledger).await?;
        let today = self.today(tx, object_type, cases, &followed).await?;
        let scope_of = |case: i64, today: &Today| {
            today.scope(object_type, ledger.awaited(Some(case)).net(false))
        };

        let mut timed = Vec::new();
        // Oldest first, so that each case is left with its newest.
        let mut actions = HashMap::new();
        for action in followed {
            let Some(today) = today.get(&action.case) else { continue };
            timed.extend(action.skill.iter().any(reads_clock).then_some(action.case));
            let run = ledger.run(action.run).map_err(super::Refused)?;
            let has_recovered = ledger.case_of(run).is_some_and(|case| !case.is_alerting);
            let scope = scope_of(action.case, today);
            let observed = self.observe(tx, run, has_recovered, action, &scope).await?;
            let is_seen = run.is_seen || observed.is_shown;
            let standing = match (observed.again && (is_seen || observed.is_counted), is_seen) {
                (true, _) => LastAction::NotEnough,
                (false, false) => LastAction::Awaited,
                (false, true) => LastAction::Enough,
            };
            actions.insert(observed.case, standing);
            let is_news = (observed.again || observed.is_spent) != run.is_wanted_again;
            if is_seen != run.is_seen || (is_news && (is_seen || observed.is_counted)) {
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
                prospect = gate::prospect(bound, &case.object_type, &scope_of(case.id, today));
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

    /// Each case's newest, whose `again` counts, and those with no order that are not seen yet.
    async fn followed(&self, tx: &mut Tx, ledger: &Ledger) -> Result<Vec<Followed>> {
        let is_followed = |run: &&Run| {
            (run.outcome.is_done() && !run.is_seen && run.order.is_none())
                || ledger.last_done(run.case).is_some_and(|newest| newest.id == run.id)
        };
        let runs = Vec::from_iter(ledger.runs.values().filter(is_followed).map(|run| run.id));
        let mut followed = Vec::new();
        for runs in runs.chunks(BATCH) {
            let narrow =
                |select: Query| select.and_in("id", runs.iter().copied()).push("ORDER BY id");
            followed.extend(followed::read(self.workspace, tx, narrow).await?);
        }
        Ok(followed)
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

    /// `run` has its order as this snapshot leaves it.
    async fn observe(
        &self,
        tx: &mut Tx,
        run: &Run,
        has_recovered: bool,
        action: Followed,
        today: &Fields,
    ) -> Result<Observation> {
        let (contract, order) = (action.contract(self.workspace), run.order.as_ref());
        let follow = contract.and_then(|contract| contract.follow.as_ref());
        let later = |contract| gate::scope_later(contract, today, action.sent.clone(), order);
        let scope = contract.filter(|_| follow.is_some()).map(later).unwrap_or_default();
        // One that cannot be worked out does not hold.
        let holds = |test: Option<&Expr>| test.is_some_and(|test| test.holds(&scope) == Ok(true));
        let again = follow.and_then(|follow| follow.again.as_ref());
        let is_shown = match order {
            Some(order) => order.state != Progress::Awaited,
            None => {
                holds(follow.and_then(|follow| follow.seen.as_ref()))
                    || action.is_vouched_for(self.read_at)
            }
        };
        let is_awaited = order.is_none() && !is_shown && !run.is_seen;
        if let Some(from) = action.shown_from.filter(|_| is_awaited && self.follows_source) {
            progress::review_at(tx, &[action.case], from.max(followed::soonest())).await?;
        }
        let counts = |(contract, again): (&Contract, _)| contract.counts_awaited_in(again);
        Ok(Observation {
            run: run.id,
            case: action.case,
            is_shown,
            again: holds(again),
            is_counted: order.is_some() && contract.zip(again).is_some_and(counts),
            is_spent: again.is_none()
                && order.is_some_and(Order::is_over)
                && (has_recovered || run.is_wanted_again),
        })
    }

    /// Only an order that is newly seen bears on its case's runs. The others are just written.
    async fn record_orders(&self, mut tx: Tx, findings: orders::follow::Findings) -> Result<Tx> {
        let (workspace, snapshot) = (self.workspace, self.view.version);
        let mut newly_seen = Vec::new();
        for (run, Moved { case, was, order }) in findings.moved {
            if was == Progress::Awaited && order.state != was {
                note(workspace, run, text!("Snapshot {snapshot} shows it.", snapshot))?;
            }
            match (was, order.state) {
                (was, now) if was == now || order.qty <= Decimal::ZERO => {}
                (_, Progress::Received) => {
                    note(
                        workspace,
                        run,
                        text!("By snapshot {snapshot}, it has arrived.", snapshot),
                    )?;
                }
                (_, Progress::Vanished) => {
                    let news = text!(
                        "By snapshot {snapshot}, it is no longer on order, and nothing came.",
                        snapshot
                    );
                    note(workspace, run, news)?;
                }
                _ => {}
            }
            if was == Progress::Awaited && order.state != was {
                newly_seen.push((run, case, Box::new(order)));
            } else {
                let mut columns = Vec::from(orders::columns(Some(&order), workspace));
                columns.push(("brings", orders::stored(&order)?));
                journal::update(&mut tx, "runs", vec![("id", run)], columns).await?;
            }
        }
        for batch in newly_seen.chunks(BATCH) {
            let cases = Vec::from_iter(batch.iter().map(|(_, case, _)| *case));
            let mut ledger_tx = LedgerTx::load(workspace, tx, &cases, &[]).await?;
            for (run, _, order) in batch.iter().cloned() {
                let again = ledger_tx.book.ledger.run(run).is_ok_and(|run| run.is_wanted_again);
                ledger_tx.demand(Command::Note { run, order })?;
                ledger_tx.demand(Command::Observe {
                    run,
                    is_shown: true,
                    again,
                    is_counted: false,
                })?;
            }
            tx = ledger_tx.into_tx().await?;
        }
        alert::orders::watch(&mut tx, &findings.to_watch).await.map(|()| tx)
    }

    async fn record(&self, tx: Tx, observations: &[Observation], is_trusted: bool) -> Result<Tx> {
        let cases: Vec<i64> = observations.iter().map(|observed| observed.case).collect();
        let mut ledger_tx = LedgerTx::load(self.workspace, tx, &cases, &[]).await?;
        let snapshot = self.view.version;
        for &Observation { run, is_shown, again, is_counted, is_spent, .. } in observations {
            let before = ledger_tx.book.ledger.run(run).map_err(super::Refused)?.clone();
            let is_shown = is_shown && is_trusted;
            let is_spent = is_spent && (is_trusted || before.is_wanted_again);
            let again = again || is_spent;
            ledger_tx.demand(Command::Observe { run, is_shown, again, is_counted })?;
            let after = ledger_tx.book.ledger.run(run).map_err(super::Refused)?;
            if after.is_seen && !before.is_seen {
                note(self.workspace, run, text!("Snapshot {snapshot} shows it.", snapshot))?;
            }
            if after.is_wanted_again && !before.is_wanted_again && !is_spent {
                let detail = text!("By snapshot {snapshot}, more is needed.", snapshot);
                note(self.workspace, run, detail)?;
            }
        }
        ledger_tx.into_tx().await
    }
}

fn reads_clock(offer: &Offer) -> bool {
    offer.contract().is_ok_and(|contract| contract.expressions().any(|expr| expr.reads_clock()))
}

pub(super) fn note(workspace: &Workspace, run: i64, detail: Text) -> Result<()> {
    Trace::on_record(&workspace.store, run).add(Step::Follow, StepStatus::Done, detail, Vec::new())
}
