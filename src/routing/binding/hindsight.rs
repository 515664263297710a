//! Puts past decisions to today's rules, bindings and skills, with the rows of their own time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::slots::{self, Slot};
use super::{Assessor, impact, reads_of, routes};
use crate::data::graph::{self, Instance, View};
use crate::domain::bkn::{AHEAD, NEEDED, Network, ObjectType, Property};
use crate::domain::expr::Expr;
use crate::domain::gate::{Facts, Offer, UNMET};
use crate::domain::protocol::{CandidateSet, Fields, Rebinding, StandingRoute};
use crate::routing::alert::circumstances::{Circumstances, RESERVED};
use crate::routing::alert::{self, Choose, Firing, Reads, Rule};
use crate::support::words::{Text, text};

/// Only `d()` can be set to another time.
const OF_TODAY: [&str; 5] = ["isToday", "isYesterday", "isTomorrow", "\"now\"", "'now'"];

/// When a decision was made, and about what.
pub struct Occasion {
    pub object_type: String,
    pub key: String,
    pub snapshot: i64,
    pub circumstances: Circumstances,
}

/// What today's definitions make of an occasion.
pub struct Reweighed {
    pub instance: Instance,
    /// The most pressing first. With none, nothing would have been done.
    pub alerts: Vec<Firing>,
    /// Why a rule cannot judge the row, if one cannot.
    pub unjudged: Option<String>,
    /// For each of the [`Bindings`] that were asked about: the skills bound, and the candidates.
    pub routes: Vec<(Vec<String>, CandidateSet)>,
    /// What the gate would have gone by, with the last of those. Empty unless near misses are asked for.
    pub facts: Facts,
}

/// How some instances of one type are bound.
#[derive(Clone)]
pub struct Bindings {
    /// An instance that has left the source, and its binding with it, has no entry.
    by_key: HashMap<String, Vec<Slot>>,
    standing: Vec<StandingRoute>,
}

impl Bindings {
    /// With the changes that wait for the next snapshot. `view` is the latest.
    pub async fn today(
        view: &View<'_>,
        object_type: &ObjectType,
        keys: &HashSet<String>,
    ) -> Result<Self> {
        let (store, id) = (view.store, &object_type.id);
        let mut by_key = HashMap::new();
        if view.network.binds_in_state(id) {
            let keys = Vec::from_iter(keys.iter().cloned());
            by_key.extend(keys.iter().map(|key| (key.clone(), Vec::new())));
            by_key.extend(routes::of_keys(store, id, &keys, routes::LATEST).await?);
        } else {
            let instances = view.by_keys(object_type, keys).await?;
            let slots = slots::own_after_next_snapshot(view, id, &instances).await?;
            by_key.extend(instances.into_iter().map(|instance| instance.key).zip(slots));
        }
        Ok(Self { by_key, standing: routes::standing(store, Some(id), routes::LATEST).await? })
    }

    /// With each of these rows bound to the skills that `side` picks of it.
    pub fn with(&self, rows: &[&Rebinding], side: fn(&Rebinding) -> &[String]) -> Self {
        let mut changed = self.clone();
        for row in rows {
            if row.standing {
                changed.standing = impact::with_route(&changed.standing, row, side(row));
            } else if let Some(slots) = changed.by_key.get_mut(&row.key) {
                *slots = routes::slots_of(routes::IN_STATE, side(row));
            }
        }
        changed
    }

    pub fn has_its_own(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|slots| !slots::skills(slots).is_empty())
    }

    fn all_slots(&self) -> impl Iterator<Item = Vec<Slot>> {
        let standing = self.standing.iter();
        let standing = standing.map(|route| routes::slots_of(routes::STANDING, &route.skills));
        self.by_key.values().cloned().chain(standing)
    }
}

/// Today's definitions for one type, read once for many occasions.
struct Today<'t> {
    object_type: &'t ObjectType,
    rules: Vec<&'t Rule>,
    bindings: &'t [Bindings],
    /// Those of the standing routes, by their text. None for one that cannot judge any row.
    tests: HashMap<&'t str, Option<Expr>>,
    offers: Vec<Offer>,
}

impl<'t> Today<'t> {
    fn reads<'r>(&'r self, offers: impl IntoIterator<Item = &'r Offer>) -> Reads<'r> {
        let mut reads = reads_of(offers);
        for rule in &self.rules {
            reads.expressions.extend(rule.expressions());
            reads.expressions.extend(rule.choose.iter().flat_map(Choose::expressions));
        }
        reads
    }

    /// A summary of a long list would be worked out with today's clock and reservations.
    fn reads_of_all(&self, network: &Network) -> Reads<'_> {
        let mut reads = self.reads(&self.offers);
        reads.expressions.extend(self.tests.values().flatten());
        let varies =
            |expr: &&Expr| expr.reads_clock() || expr.mentions(RESERVED) || expr.spells(NEEDED);
        let mut lists = Vec::new();
        if reads.expressions.iter().any(varies) {
            let hops = network.hops(&self.object_type.id).into_iter();
            lists.extend(hops.map(|hop| hop.relation.id.clone()).filter(|id| reads.mentions(id)));
        }
        let whole = reads.whole;
        let whole = Box::new(move |name: &str| whole(name) || lists.iter().any(|id| id == name));
        Reads { whole, ..reads }
    }

    /// The instance's slots, and the tests of the standing routes that it took to find them.
    fn slots(&self, bindings: &Bindings, key: &str, scope: &Fields) -> (Vec<Slot>, Vec<&Expr>) {
        let mut tried = Vec::new();
        if bindings.has_its_own(key) {
            return (bindings.by_key[key].clone(), tried);
        }
        for route in &bindings.standing {
            let test = self.tests.get(route.expression.as_str()).and_then(Option::as_ref);
            tried.extend(test);
            match test.and_then(|test| test.holds(scope).ok()) {
                Some(false) => {}
                Some(true) => return (routes::slots_of(routes::STANDING, &route.skills), tried),
                None => break,
            }
        }
        (Vec::new(), tried)
    }

    /// Why it would be a guess to weigh these slots. `lost` are the names that have no value.
    fn why_a_guess(&self, slots: &[Slot], tried: Vec<&Expr>, lost: &[String]) -> Option<Text> {
        let bound = slots::skills(slots);
        let mut reads = self.reads(self.offers.iter().filter(|it| bound.contains(&it.entry.id)));
        reads.expressions.extend(tried);
        let mut clocks = reads.expressions.iter().filter(|expr| expr.reads_clock());
        if clocks.any(|expr| OF_TODAY.iter().any(|word| expr.text().contains(word))) {
            return Some(text!("an expression reads the clock other than by `d()`"));
        }
        let is_read = |name: &&String| match name.as_str() {
            AHEAD => reads.reads_ahead(),
            name => {
                (reads.whole)(name)
                    || reads.expressions.iter().any(|expr| expr.spells(name))
                    || self.rules.iter().any(|rule| rule.is_triggered_by(name))
            }
        };
        lost.iter().find(is_read).map(|name| text!("`{name}` was not kept at the time", name))
    }
}

impl Assessor<'_> {
    /// For up to [`graph::BATCH`] occasions of one type. An inner error says why one is not replayable.
    pub async fn reweigh(
        &self,
        object_type: &ObjectType,
        occasions: &[&Occasion],
        bindings: &[Bindings],
    ) -> Result<Vec<Result<Reweighed, Text>>> {
        let View { store, network, .. } = *self.view;
        let standing = bindings.iter().flat_map(|bindings| &bindings.standing);
        let compile = |text| routes::compile(network, object_type, text).ok();
        let slots = Vec::from_iter(bindings.iter().flat_map(Bindings::all_slots));
        let today = Today {
            object_type,
            rules: self.rules.iter().filter(|rule| rule.object_type == object_type.id).collect(),
            bindings,
            tests: standing
                .map(|route| (&route.expression[..], compile(&route.expression)))
                .collect(),
            offers: self.offers(object_type, &slots).await?,
        };
        let reads = today.reads_of_all(network);

        let mut places: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for (place, occasion) in occasions.iter().enumerate() {
            places.entry(occasion.snapshot).or_default().push(place);
        }
        let layouts = graph::layouts(store, places.keys().copied()).await?;
        let gone = |occasion: &&Occasion| {
            Err(text!("its rows are gone from snapshot {version}", version = occasion.snapshot))
        };
        let (mut all, layout) = (Vec::from_iter(occasions.iter().map(gone)), network.layout());
        for (version, places) in places {
            let Some(layout_then) = layouts.get(&version) else { continue };
            let view = View::at(store, network, version);
            let keys = places.iter().map(|place| occasions[*place].key.clone()).collect();
            let instances = view.by_keys(object_type, &keys).await?;
            let scopes = alert::scopes_of_rows(&view, object_type, &instances, &reads).await?;
            let unlinked = match *layout_then == layout {
                true => None,
                false => Some(view.relations_not_read(object_type).await?),
            };
            for place in places {
                let Occasion { key, circumstances, .. } = occasions[place];
                let Ok(at) = instances.binary_search_by(|found| found.key.cmp(key)) else {
                    continue;
                };
                let mut scope = scopes.copy(at);
                let mut lost = circumstances.lay_over(&view, object_type, &mut scope)?;
                if let Some(unlinked) = &unlinked {
                    lost.extend_from_slice(unlinked);
                    lost.extend(columns_not_read(network, object_type, &scope));
                }
                let (assessor, instance) = (Assessor { view: &view, ..*self }, &instances[at]);
                let then = (instance, circumstances);
                all[place] = assessor.reweigh_one(&today, then, scope, lost).await?;
            }
        }
        Ok(all)
    }

    async fn reweigh_one(
        &self,
        today: &Today<'_>,
        (instance, circumstances): (&Instance, &Circumstances),
        mut scope: Fields,
        mut lost: Vec<String>,
    ) -> Result<Result<Reweighed, Text>> {
        let (object_type, key) = (today.object_type, &instance.key);
        let mut all_slots = Vec::new();
        for bindings in today.bindings {
            if !bindings.by_key.contains_key(key) {
                return Ok(Err(text!("it has left the data, so it has no binding today")));
            }
            let (slots, tried) = today.slots(bindings, key, &scope);
            // A route that is only being tried may read a column that no snapshot has.
            if !tried.is_empty() {
                lost.extend(object_type.unread.iter().map(|column| column.name.clone()));
            }
            if let Some(why) = today.why_a_guess(&slots, tried, &lost) {
                return Ok(Err(why));
            }
            all_slots.push(slots);
        }

        let (alerts, unjudged) = alert::would_fire(&today.rules, &scope, &circumstances.raised);
        let rules = Vec::from_iter(alerts.iter().map(|alert| alert.rule.as_str()));
        let unmet = alert::actions::unmet_by(self.view, object_type, instance, &rules).await?;
        scope.extend(unmet.map(|unmet| (UNMET.to_owned(), unmet.into())));
        let (mut routes, mut facts) = (Vec::new(), Facts::default());
        for slots in all_slots {
            let (subject, mut scope) = ((object_type, instance), scope.clone());
            let found = self.weigh(subject, &slots, &today.offers, &alerts, &mut scope).await?;
            if self.near_misses {
                let (bound, skills) = (slots::skills(&slots), today.offers.clone());
                let known = self.facts_of(&Arc::new(object_type.clone()), instance, &alerts);
                facts = Facts { scope, bound, skills, fits_network: true, ..known };
                facts.stamp.snapshot = self.view.version;
            }
            routes.push((slots::skills(&slots), found.set));
        }
        Ok(Ok(Reweighed { instance: instance.clone(), alerts, unjudged, routes, facts }))
    }
}

/// The properties that the network has today, and that the rows in `scope` were read without.
fn columns_not_read(network: &Network, object_type: &ObjectType, scope: &Fields) -> Vec<String> {
    let absent = |properties: &[Property], row: &Value| {
        let names = properties.iter().map(|property| property.name.clone());
        Vec::from_iter(names.filter(|name| row.get(name).is_none()))
    };
    let mut lost = absent(&object_type.properties, &scope[&object_type.id]);
    for hop in network.hops(&object_type.id) {
        if hop.near().properties.iter().any(|name| lost.contains(name)) {
            lost.push(hop.relation.id.clone());
        }
        let Some(first) = scope.get(&hop.relation.id).and_then(|list| list.get(0)) else {
            continue;
        };
        if let Ok(far) = network.object_type(&hop.far().object_type) {
            lost.extend(absent(&far.properties, first));
        }
        if let Some(table) = hop.relation.link_table() {
            lost.extend(absent(table.properties, &first["_link"]));
        }
    }
    lost
}
