//! Holds the orders that are not over against a snapshot.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use crate::action::runner::followed::{self, Followed};
use crate::action::runner::review::Review;
use crate::data::graph::{BATCH, View};
use crate::data::store::{Query, Row, Tx, sql};
use crate::domain::bkn::{AHEAD, DUE_DATES, ObjectType};
use crate::domain::expr::Expr;
use crate::domain::gate;
use crate::domain::ledger::{Levels, Look, Order, Progress, Sighting, follow_orders};
use crate::domain::protocol::{Date, Fields, Time};
use crate::domain::skill::Contract;
use crate::routing::alert::progress::{self, Reviewed};
use crate::routing::alert::{self, Affected, Rule};
use crate::routing::binding;

/// An order that a snapshot has changed. It is put on record once the snapshot has been measured.
pub struct Moved {
    pub case: i64,
    pub was: Progress,
    pub order: Order,
}

#[derive(Default)]
pub struct Findings {
    /// By run.
    pub moved: HashMap<i64, Moved>,
    /// The live cases that must learn of them.
    pub to_watch: Vec<i64>,
}

/// Those of `cases` and of `affected`. None stands for all.
pub async fn look(
    review: &Review<'_>,
    tx: &mut Tx,
    cases: &[Reviewed],
    affected: Option<&Affected>,
) -> Result<Findings> {
    let mut findings = Findings::default();
    let any = sql!("SELECT id FROM runs WHERE is_followed = 1 LIMIT 1");
    if any.first(&mut *tx).await?.is_none() {
        return Ok(findings);
    }
    let mut instances: BTreeSet<(String, String)> = BTreeSet::new();
    if let Some(affected) = affected {
        instances.extend(cases.iter().map(|case| (case.object_type.clone(), case.key.clone())));
        for (object_type, keys) in affected {
            instances.extend(keys.iter().map(|key| (object_type.clone(), key.clone())));
        }
    } else {
        let all = sql!("SELECT key, object_type FROM runs WHERE is_followed = 1");
        let read = |row: &Row| Ok((row.get("object_type")?, row.get("key")?));
        instances.extend(all.map(&mut *tx, read).await?);
    }
    let cases: HashMap<_, _> =
        cases.iter().map(|case| ((&case.object_type, &case.key), case)).collect();
    for of_type in Vec::from_iter(instances).chunk_by(|a, b| a.0 == b.0) {
        let Ok(object_type) = review.view.network.object_type(&of_type[0].0) else { continue };
        for batch in of_type.chunks(BATCH) {
            let narrow = |select: Query| {
                let select = select.push("AND is_followed = 1 AND outcome || '' <> 'running'");
                let select = select.and_equal("object_type", Some(&object_type.id));
                select.and_in("key", batch.iter().map(|(_, key)| key)).push("ORDER BY key, id")
            };
            let followed = followed::read(review.workspace, tx, narrow).await?;
            let mut sightings = sightings(review, object_type, &followed).await?.into_iter();
            for of_instance in followed.chunk_by(|a, b| a.key == b.key) {
                let sighted = Vec::from_iter(sightings.by_ref().take(of_instance.len()));
                let case = cases.get(&(&object_type.id, &of_instance[0].key)).copied();
                follow(review, tx, case, of_instance, sighted, &mut findings).await?;
            }
        }
    }
    Ok(findings)
}

async fn follow(
    review: &Review<'_>,
    tx: &mut Tx,
    case: Option<&Reviewed>,
    followed: &[Followed],
    sighted: Vec<Option<Sighting>>,
    findings: &mut Findings,
) -> Result<()> {
    let pairs = followed.iter().zip(sighted).filter_map(|(action, one)| Some((action, one?)));
    let (followed, mut sighted): (Vec<&Followed>, Vec<Sighting>) = pairs.unzip();
    let (now, read_at, calendar) = (Time::now(), review.read_at, review.workspace.config.calendar);
    let has_recovered = case.is_none_or(|case| !case.is_alerting);
    follow_orders(&mut sighted, Look { now, read_at, has_recovered, calendar });

    let mut is_news = case.is_some_and(|case| !case.is_watching);
    for (action, Sighting { order, .. }) in followed.into_iter().zip(sighted) {
        // With no change to its row, only a later read can show it.
        if review.follows_source && order.state == Progress::Awaited {
            let due = order.due.map(|due| due.before(calendar.day));
            let times = [action.shown_from, Some(order.shown_by), due].into_iter().flatten();
            if let Some(time) = times.filter(|time| read_at.is_none_or(|read| read < *time)).min() {
                progress::review_at(tx, &[action.case], time.max(followed::soonest())).await?;
            }
        }
        if let Some(before) = action.order.as_ref().filter(|before| **before != order) {
            findings
                .moved
                .insert(action.run, Moved { case: action.case, was: before.state, order });
            is_news = true;
        }
    }
    findings.to_watch.extend(case.filter(|_| is_news).map(|case| case.id));
    Ok(())
}

/// One for each. None where its row is missing or its stock is blank, which says nothing either way.
async fn sightings(
    review: &Review<'_>,
    object_type: &ObjectType,
    followed: &[Followed],
) -> Result<Vec<Option<Sighting>>> {
    let is_gauged = |rule: &&Rule| rule.object_type == object_type.id && rule.has_level();
    let gauge = review.workspace.rules.iter().find(is_gauged);
    let today = Gauge { view: review.view, object_type, rule: gauge };
    let mut sightings = Vec::new();
    for (action, found) in followed.iter().zip(today.read(&Vec::from_iter(followed)).await?) {
        sightings.push(found.and_then(|(levels, scope)| sighting(review, action, levels, &scope)));
    }

    // An order's first look compares with the snapshot that it was worked out from.
    let mut by_snapshot: HashMap<i64, Vec<usize>> = HashMap::new();
    for (place, one) in sightings.iter().enumerate() {
        if one.as_ref().is_some_and(|one| one.order.levels.is_none()) {
            by_snapshot.entry(followed[place].snapshot).or_default().push(place);
        }
    }
    for (snapshot, places) in by_snapshot {
        let then = Gauge { view: &review.workspace.view(snapshot), ..today };
        let actions = Vec::from_iter(places.iter().map(|place| &followed[*place]));
        for (place, found) in places.iter().zip(then.read(&actions).await?) {
            if let Some((one, (levels, _))) = sightings[*place].as_mut().zip(found) {
                one.order.note_levels(
                    levels,
                    one.order.placed_at,
                    review.workspace.config.calendar,
                );
            }
        }
    }
    Ok(sightings)
}

fn sighting(
    review: &Review,
    action: &Followed,
    levels: Levels,
    scope: &Fields,
) -> Option<Sighting> {
    let (mut order, contract) = (action.order.clone()?, action.contract(review.workspace));
    let in_source = scope.get(AHEAD).zip(order.number.as_ref());
    if let Some(day) = in_source.and_then(|(ahead, number)| ahead[DUE_DATES][number].as_i64()) {
        order.note_due(Date(day as i32), review.workspace.config.calendar);
    }
    if levels.stock.is_none() && order.levels.is_some_and(|known| known.stock.is_some()) {
        return None;
    }
    let brings = contract.and_then(|contract| contract.brings.as_ref());
    let seen = contract.and_then(|contract| contract.follow.as_ref()?.seen.as_ref());
    let seen = seen.filter(|_| !action.is_errand);
    let left = brings.and_then(|brings| brings.left.as_ref()).filter(|_| !action.is_errand);
    let is_by_number = |seen: &Expr| seen.reads_path(&["result"]) || seen.reads_path(&["order"]);
    // With no figure for stock on order, a fresh read shows nothing of an order until it arrives.
    let is_unbooked = !order.is_booked && levels.on_order.is_none();
    let can_be_vouched_for = !(is_unbooked && brings.is_some_and(|brings| brings.stock.is_some()));
    Some(Sighting {
        is_shown: seen.is_some_and(|seen| seen.holds(scope) == Ok(true))
            || (can_be_vouched_for && action.is_vouched_for(review.read_at)),
        goes_by_totals: action.is_by_hand || !seen.is_some_and(is_by_number),
        is_by_hand: action.is_by_hand,
        left: left.and_then(|left| left.number(scope).ok()),
        order,
        levels,
    })
}

/// Reads parts' figures in one snapshot.
#[derive(Clone, Copy)]
struct Gauge<'g> {
    view: &'g View<'g>,
    object_type: &'g ObjectType,
    /// Its level stands for the stock, where a contract names none.
    rule: Option<&'g Rule>,
}

impl Gauge<'_> {
    /// Each with what its contract's `follow` reads.
    async fn read(&self, actions: &[&Followed]) -> Result<Vec<Option<(Levels, Fields)>>> {
        let keys: HashSet<String> = actions.iter().map(|action| action.key.clone()).collect();
        let instances = self.view.by_keys(self.object_type, &keys).await?;
        let mut skills = Vec::from_iter(actions.iter().flat_map(|action| &action.skill));
        skills.sort_by_key(|offer| &offer.entry.digest);
        skills.dedup_by_key(|offer| &offer.entry.digest);
        let mut reads = binding::reads_of(skills);
        reads.expressions.extend(self.rule.into_iter().flat_map(Rule::expressions));
        let projection = self.view.network.projection_of(&self.object_type.id);
        reads.expressions.extend(projection.map(|projection| &projection.on_order));
        let scopes = alert::scopes(self.view, self.object_type, &instances, &reads, None).await?;
        let places: HashMap<&String, usize> =
            instances.iter().map(|one| &one.key).zip(0..).collect();
        let read = |action: &&Followed| {
            let mut scope = scopes.copy(*places.get(&action.key)?);
            let contract =
                action.skill.as_ref().and_then(|skill| skill.loaded.skill.contract.as_ref());
            if let Some(contract) = contract.filter(|contract| reads_more_than_the_data(contract)) {
                scope =
                    gate::scope_later(contract, &scope, action.sent.clone(), action.order.as_ref());
            }
            let brings = contract.and_then(|contract| contract.brings.as_ref());
            let mut levels = brings.map(|brings| gate::levels(brings, &scope)).unwrap_or_default();
            if brings.is_none_or(|brings| brings.stock.is_none()) {
                levels.stock = self.rule.and_then(|rule| rule.level(&scope));
                // What was taken for stock on order may be the stock itself.
                let on_order =
                    brings.and_then(|brings| brings.on_order.as_ref()?.written_paths().first());
                let name = on_order.and_then(|path| path.names.last());
                if self.rule.zip(name).is_some_and(|(rule, name)| rule.level_mentions(name)) {
                    levels.on_order = None;
                }
                // Or else the projection would count it both as awaited and in the source's supply.
                let has_own_test = contract.is_some_and(|contract| {
                    contract.follow.iter().any(|follow| follow.seen.is_some())
                });
                let projection = projection.filter(|_| !has_own_test);
                levels.on_order = levels
                    .on_order
                    .or(projection.and_then(|found| found.on_order.number(&scope).ok()));
            }
            Some((levels, scope))
        };
        Ok(actions.iter().map(read).collect())
    }
}

/// Working out its `let` names for every order in every snapshot is dear.
fn reads_more_than_the_data(contract: &Contract) -> bool {
    let Some(brings) = &contract.brings else { return false };
    let mut figures =
        [&brings.stock, &brings.on_order, &brings.daily_use, &brings.lasts].into_iter().flatten();
    contract.follow.as_ref().is_some_and(|follow| follow.seen.is_some())
        || brings.left.is_some()
        || figures.any(|figure| contract.lets.iter().any(|(name, _)| figure.reads_path(&[name])))
}
