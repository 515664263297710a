//! Notices a snapshot that looks like a broken load, and keeps the doubt on record until the rows
//! return or an operator vouches for the data. Automatic dispatch waits meanwhile.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::evaluate::Findings;
use super::reconcile::{self, Tally};
use super::{Rule, grace};
use crate::bkn::{SKILLS, Table, joined};
use crate::config::{DoubtLimits, Share};
use crate::graph::View;
use crate::protocol::{Fields, Time};
use crate::store::{self, Tx, Via, sql};
use crate::words::tr;

const SETTING: &str = "doubts";
/// How many of the keys in question are watched for their return.
const WATCHED: usize = 200;
/// Where nearly all rows are back, the rest may be on their way.
const SETTLING: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Removed,
    Replaced,
    Opened,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    kind: Kind,
    snapshot: i64,
    /// Alerts from before this are no part of it.
    since: Time,
    table: String,
    /// How many rows it is about, of how many.
    count: i64,
    total: i64,
    watched: Vec<String>,
    ends_at: Option<Time>,
}

impl Doubt {
    pub fn explanation(&self) -> String {
        let Self { snapshot, table, count, total, .. } = self;
        let what = match self.kind {
            Kind::Removed => {
                tr!("removed {count} of the {total} rows of {table}", count, total, table)
            }
            Kind::Replaced => {
                tr!(
                    "gave other keys to {count} of the {total} rows of {table}",
                    count,
                    total,
                    table
                )
            }
            Kind::Opened => {
                tr!("opened alerts on {count} of the {total} rows of {table}", count, total, table)
            }
        };
        tr!(
            "snapshot {snapshot} {what}, so the data is in doubt; mend the source, or if it is \
             right, say so with `dispatch resume`",
            snapshot,
            what
        )
    }
}

pub async fn in_force<'v>(via: impl Into<Via<'v>>) -> Result<Vec<Doubt>> {
    let stored = store::setting(via, SETTING).await?;
    let mut doubts: Vec<Doubt> = serde_json::from_str(stored.as_deref().unwrap_or("[]"))?;
    doubts.retain(|doubt| doubt.ends_at.is_none_or(|end| end.age(Time::now()).is_zero()));
    Ok(doubts)
}

pub async fn dismiss(tx: &mut Tx) -> Result<()> {
    tx.unset(SETTING).await
}

/// What a snapshot did to each table's rows.
#[derive(Default)]
pub struct Turnover {
    pub counts_before: BTreeMap<String, i64>,
    pub counts: BTreeMap<String, i64>,
    added: HashMap<String, i64>,
    removed: HashMap<String, Vec<String>>,
}

impl Turnover {
    pub fn notice(&mut self, table: &Table, before: Option<&Fields>, after: Option<&Fields>) {
        match (before, after) {
            (None, Some(_)) => *self.added.entry(table.id.to_owned()).or_default() += 1,
            (Some(row), None) => {
                let keys = self.removed.entry(table.id.to_owned()).or_default();
                if keys.len() < WATCHED {
                    keys.extend(joined(row, &table.keys));
                }
            }
            _ => {}
        }
    }

    fn count(&self, table: &str) -> i64 {
        self.counts.get(table).copied().unwrap_or(0)
    }

    fn added(&self, table: &str) -> i64 {
        self.added.get(table).copied().unwrap_or(0)
    }
}

/// Judges one snapshot.
pub struct Judge<'j> {
    pub view: &'j View<'j>,
    pub rules: &'j [Rule],
    pub limits: &'j DoubtLimits,
    pub turnover: &'j Turnover,
    pub began: Time,
}

impl Judge<'_> {
    /// Brings the alerts and the doubts in line with the snapshot. It also gives the new doubts.
    pub async fn record(
        &self,
        tx: &mut Tx,
        findings: &Findings<'_>,
    ) -> Result<(Tally, Vec<Doubt>)> {
        // Where rows only have other keys, the data is whole, and can show a recovery.
        let is_partial = |doubt: &Doubt| doubt.kind != Kind::Replaced && doubt.ends_at.is_none();
        let before = in_force(&mut *tx).await?;
        if before.iter().any(is_partial) {
            grace::extend(tx).await?;
        }
        let unjudged = || sql!("SELECT COUNT(*) FROM not_evaluated");
        let unjudged_before = unjudged().count(&mut *tx).await?;
        let tally = reconcile::reconcile(tx, self.view, findings).await?;
        let newly_judged = (unjudged_before - unjudged().count(&mut *tx).await?).max(0);

        let mut doubts = before.clone();
        for doubt in &mut doubts {
            self.look_for_return(tx, doubt).await?;
        }
        let mut new = [self.removals(tx).await?, self.floods(&tally, newly_judged)].concat();
        let is_raised = !new.is_empty();
        // The first doubt about a table knows what it was like. A reload may give rows new keys.
        let is_opened = |doubt: &Doubt| doubt.kind == Kind::Opened;
        new.retain(|own| {
            let is_like = |old: &Doubt| old.table == own.table && is_opened(old) == is_opened(own);
            !before.iter().any(is_like)
        });
        doubts.extend(new.clone());
        if is_raised {
            grace::grant(tx, &tally.resolved).await?;
        } else if !doubts.iter().any(is_partial) {
            grace::lift(tx, self.view, findings).await?;
        }
        if doubts != before {
            tx.set(SETTING, &serde_json::to_string(&doubts)?).await?;
        }
        Ok((tally, new))
    }

    fn doubt(
        &self,
        kind: Kind,
        table: &str,
        (count, total): (i64, i64),
        watched: Vec<String>,
    ) -> Doubt {
        let (snapshot, table) = (self.view.version, table.to_owned());
        Doubt { kind, snapshot, since: self.began, table, count, total, watched, ends_at: None }
    }

    async fn removals(&self, tx: &mut Tx) -> Result<Vec<Doubt>> {
        let mut doubts = Vec::new();
        for (table, &total) in &self.turnover.counts_before {
            let left = self.turnover.count(table);
            let count = total + self.turnover.added(table) - left;
            let DoubtLimits { rows, removed, .. } = *self.limits;
            if !is_too_many(count, total, rows, removed) || self.holds_bindings(table) {
                continue;
            }
            // A type that has left the network matters only if it may be back under another name.
            let acted = "SELECT id FROM cases WHERE object_type = $1 AND run_id > 0 LIMIT 1";
            if !self.turnover.counts.contains_key(table)
                && sql!(acted, table).first(&mut *tx).await?.is_none()
            {
                continue;
            }
            let kind = if left * 10 >= total * 9 { Kind::Replaced } else { Kind::Removed };
            let watched = self.turnover.removed.get(table).cloned().unwrap_or_default();
            doubts.push(self.doubt(kind, table, (count, total), watched));
        }
        Ok(doubts)
    }

    /// Operators rewrite such a table wholesale, and a missing binding orders nothing.
    fn holds_bindings(&self, table: &str) -> bool {
        let mut relations = self.view.network.relations.iter().filter(|own| own.id == table);
        relations.any(|own| own.source.object_type == SKILLS || own.target.object_type == SKILLS)
    }

    fn is_read_by_a_rule(&self, table: &str) -> bool {
        self.rules.iter().any(|rule| {
            let hops = self.view.network.hops(&rule.object_type);
            let mut read = hops.iter().filter(|hop| rule.mentions(&hop.relation.id));
            rule.object_type == table
                || read.any(|hop| hop.relation.id == table || hop.far().object_type == table)
        })
    }

    /// Rows that are new, or that have their figures for the first time, are a first import.
    fn floods(&self, tally: &Tally, newly_judged: i64) -> Vec<Doubt> {
        let turnover = self.turnover;
        let was_empty = |table: &String| turnover.counts_before.get(table).is_none_or(|n| *n == 0);
        if turnover.added.keys().any(|table| was_empty(table) && self.is_read_by_a_rule(table)) {
            return Vec::new();
        }
        let mut doubts = Vec::new();
        for (table, keys) in &tally.newly_alerted {
            let count = keys.len() as i64 - turnover.added(table) - newly_judged;
            let total = turnover.count(table);
            if is_too_many(count, total, self.limits.alerts, self.limits.opened) {
                let watched = keys.iter().take(WATCHED).cloned().collect();
                doubts.push(self.doubt(Kind::Opened, table, (count, total), watched));
            }
        }
        doubts
    }

    async fn look_for_return(&self, tx: &mut Tx, doubt: &mut Doubt) -> Result<()> {
        let watched = doubt.watched.len().max(1) as f64;
        let back = if doubt.kind == Kind::Opened {
            let firing = "SELECT COUNT(DISTINCT key) FROM alerts
                           WHERE object_type = $1 AND resolved_at IS NULL AND opened_at >= $2";
            let firing = sql!(firing, &doubt.table, doubt.since);
            let firing = firing.and_in("key", &doubt.watched).count(tx).await?;
            1.0 - firing as f64 / watched
        } else {
            let filled = self.turnover.count(&doubt.table) as f64 / doubt.total as f64;
            // Alerts go by key, so only a table that has none may come back under other keys.
            let has_rule = self.rules.iter().any(|rule| rule.object_type == doubt.table);
            let needs_keys =
                (has_rule || doubt.kind == Kind::Replaced) && !doubt.watched.is_empty();
            let tables = self.view.network.tables();
            match tables.iter().find(|table| table.id == doubt.table).filter(|_| needs_keys) {
                Some(table) => {
                    let keys: HashSet<String> = doubt.watched.iter().cloned().collect();
                    filled.min(
                        self.view.find(table, &table.keys, &keys).await?.len() as f64 / watched,
                    )
                }
                None => filled,
            }
        };
        let now = Time::now();
        doubt.ends_at = match back {
            1.0.. => Some(Time(now.0 - 1)),
            0.9.. => doubt.ends_at.or(Some(now.after(SETTLING))),
            _ => None,
        };
        Ok(())
    }
}

fn is_too_many(count: i64, total: i64, least: u32, Share(share): Share) -> bool {
    count >= i64::from(least).max(1) && count as f64 > share * total as f64
}
