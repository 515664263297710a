//! The one measure of doubt: the share of a type's instances that became due for action within ten
//! minutes, whatever the cause. A doubt stays on record until the data is mended or vouched for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Rule;
use super::due::{self, NewlyDue};
use crate::config::DoubtLimits;
use crate::data::graph::{self, BATCH, View};
use crate::data::store::{self, Tx, Via, sql};
use crate::domain::bkn::Table;
use crate::domain::protocol::{Fields, Time};
use crate::support::words::{Text, text};

pub const SETTING: &str = "doubts";
/// For each type that has shrunk, the most instances that its rules have judged at once.
const MOST_JUDGED: &str = "most_judged";
const WINDOW: Duration = Duration::from_mins(10);
/// Where nearly all rows are mended, the rest may be on their way.
const SETTLING: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    snapshot: i64,
    /// What became due before this is no part of it.
    since: Time,
    #[serde(rename = "table")]
    object_type: String,
    /// How many instances became due, of how many.
    count: i64,
    total: i64,
    ends_at: Option<Time>,
}

impl Doubt {
    pub fn explanation(&self) -> Text {
        let Self { snapshot, object_type, count, total, .. } = self;
        text!(
            "by snapshot {snapshot}, {count} of the {total} rows of {object_type} became due \
             within ten minutes, so the data is in doubt; mend the source, or if it is right, say \
             so with `dispatch resume`",
            snapshot,
            count,
            total,
            object_type
        )
    }

    /// Those in force, from the value of [`SETTING`].
    pub fn read_all(stored: &str) -> Result<Vec<Self>> {
        let mut doubts: Vec<Self> = serde_json::from_str(stored)?;
        doubts.retain(|doubt| doubt.ends_at.is_none_or(|end| end.age(Time::now()).is_zero()));
        Ok(doubts)
    }
}

pub async fn in_force<'v>(via: impl Into<Via<'v>>) -> Result<Vec<Doubt>> {
    Doubt::read_all(store::setting(via, SETTING).await?.as_deref().unwrap_or("[]"))
}

/// Whether the latest snapshot may settle nothing for good.
pub fn is_doubtful(doubts: &[Doubt]) -> bool {
    doubts.iter().any(|doubt| doubt.ends_at.is_none())
}

/// A person says that the data is right as it is.
pub async fn vouch(tx: &mut Tx) -> Result<()> {
    due::stop_counting(tx).await?;
    tx.unset(MOST_JUDGED).await?;
    tx.unset(SETTING).await
}

/// How the tables differ from the snapshot before.
#[derive(Default)]
pub struct Turnover {
    pub rows_before: BTreeMap<String, i64>,
    pub rows: BTreeMap<String, i64>,
    added: HashMap<String, i64>,
    /// By rule. None where no rule was put to the rows in between.
    unjudged_before: Option<HashMap<String, i64>>,
}

impl Turnover {
    /// For a snapshot that is looked at again.
    pub async fn none(view: &View<'_>) -> Result<Self> {
        let rows = graph::counts(view.store, view.version).await?;
        Ok(Self { rows_before: rows.clone(), rows, ..Self::default() })
    }

    pub fn notice(&mut self, table: &Table, before: Option<&Fields>, after: Option<&Fields>) {
        if before.is_none() && after.is_some() {
            *self.added.entry(table.id.to_owned()).or_default() += 1;
        }
    }

    /// Before the rules' findings are stored.
    pub async fn note_unjudged(&mut self, tx: &mut Tx) -> Result<()> {
        self.unjudged_before = Some(unjudged_by_rule(tx).await?);
        Ok(())
    }

    /// A type that is new as another goes may be that one under another name.
    fn rows_before(&self, object_type: &str) -> i64 {
        let gone = self.rows_before.iter().filter(|(table, _)| !self.rows.contains_key(*table));
        let renamed = || gone.map(|(_, rows)| rows).max();
        self.rows_before.get(object_type).or_else(renamed).copied().unwrap_or(0)
    }
}

async fn unjudged_by_rule(tx: &mut Tx) -> Result<HashMap<String, i64>> {
    let counts = sql!("SELECT rule, COUNT(*) AS count FROM not_evaluated GROUP BY rule");
    let counts = counts.map(tx, |row| Ok((row.get("rule")?, row.get("count")?))).await?;
    Ok(counts.into_iter().collect())
}

/// The instances of one type, in numbers.
#[derive(Default)]
struct Population {
    /// Those that a rule can judge now, and the most that one ever could before.
    judged: i64,
    most_before: i64,
    /// Rows that have their figures for the first time.
    filled_in: i64,
    /// Rows that only took the place of others, as when every key is spelt anew.
    replaced: i64,
}

impl Population {
    /// A first import is growth. Rows that come back after a gap are not.
    fn growth(&self) -> i64 {
        (self.judged - self.most_before).max(0)
    }

    /// The share is taken of the instances that were known before.
    fn is_flooded_by(&self, due: i64, limits: &DoubtLimits) -> bool {
        let known = self.judged - self.growth() - self.replaced;
        let share = limits.opened.0;
        due >= i64::from(limits.alerts).max(1) && share < 1.0 && due as f64 > share * known as f64
    }
}

/// Takes the measure of one snapshot.
pub struct Measure<'m> {
    pub view: &'m View<'m>,
    pub rules: &'m [Rule],
    pub limits: &'m DoubtLimits,
    pub turnover: &'m Turnover,
}

pub struct Doubts {
    pub in_force: Vec<Doubt>,
    /// Those of them that this snapshot raised.
    pub raised: Vec<Doubt>,
}

impl Measure<'_> {
    /// Puts on record what became due, and brings the doubts in line with that.
    pub async fn take(&self, tx: &mut Tx, newly_due: &[NewlyDue]) -> Result<Doubts> {
        let now = Time::now();
        let before = in_force(&mut *tx).await?;
        let unjudged = unjudged_by_rule(tx).await?;
        let (mut doubts, mut raised) = (before.clone(), Vec::new());
        for (object_type, population) in self.populations(tx, &unjudged).await? {
            let due = newly_due.iter().filter(|case| case.object_type == object_type).collect();
            let (first_sights, counted) = self.first_sights(due, &population).await?;
            due::record(tx, &first_sights, now, false).await?;
            due::record(tx, &counted, now, true).await?;
            if counted.is_empty() {
                continue;
            }
            let since = now.before(WINDOW);
            let count = due::count_since(tx, &object_type, since).await?;
            match doubts.iter_mut().find(|doubt| doubt.object_type == object_type) {
                Some(doubt) => doubt.count = doubt.count.max(count),
                None if population.is_flooded_by(count, self.limits) => {
                    let (snapshot, total) = (self.view.version, population.judged);
                    let ends_at = None;
                    raised.push(Doubt { snapshot, since, object_type, count, total, ends_at });
                }
                None => {}
            }
        }
        for doubt in &mut doubts {
            let still_due = due::count_since(tx, &doubt.object_type, doubt.since).await?;
            let judged = self.judged(&doubt.object_type, &self.turnover.rows, &unjudged);
            // A table that is emptied or blanked has nothing due, and is not mended.
            doubt.ends_at = match still_due {
                _ if judged * 10 < doubt.total * 9 => None,
                0 => Some(Time(now.0 - 1)),
                few if few * 10 <= doubt.count => doubt.ends_at.or(Some(now.after(SETTLING))),
                _ => None,
            };
        }
        doubts.retain(|doubt| doubt.ends_at.is_none_or(|end| end >= now));
        doubts.extend(raised.clone());
        if doubts != before {
            tx.set(SETTING, &serde_json::to_string(&doubts)?).await?;
        }
        Ok(Doubts { in_force: doubts, raised })
    }

    /// By the rule that can judge the most, as a column that few rows have makes no table smaller.
    fn judged(
        &self,
        object_type: &str,
        rows: &BTreeMap<String, i64>,
        unjudged: &HashMap<String, i64>,
    ) -> i64 {
        let rules = self.rules.iter().filter(|rule| rule.object_type == object_type);
        let fewest = rules.map(|rule| unjudged.get(&rule.id).copied().unwrap_or(0)).min();
        rows.get(object_type).copied().unwrap_or(0) - fewest.unwrap_or(0)
    }

    /// Of each type that has a rule.
    async fn populations(
        &self,
        tx: &mut Tx,
        unjudged: &HashMap<String, i64>,
    ) -> Result<BTreeMap<String, Population>> {
        let turnover = self.turnover;
        let stored = store::setting(&mut *tx, MOST_JUDGED).await?;
        let most: BTreeMap<String, i64> = serde_json::from_str(stored.as_deref().unwrap_or("{}"))?;
        let mut populations = BTreeMap::new();
        for Rule { object_type, .. } in self.rules {
            let rows = turnover.rows.get(object_type).copied().unwrap_or(0);
            let rows_before = turnover.rows_before(object_type);
            let judged = self.judged(object_type, &turnover.rows, unjudged);
            let judged_before = self.judged(
                object_type,
                &[(object_type.clone(), rows_before)].into(),
                turnover.unjudged_before.as_ref().unwrap_or(unjudged),
            );
            let added = turnover.added.get(object_type).copied().unwrap_or(0);
            let population = Population {
                judged,
                most_before: judged_before.max(most.get(object_type).copied().unwrap_or(0)),
                filled_in: ((rows_before - judged_before) - (rows - judged)).max(0),
                replaced: added.min(rows_before + added - rows),
            };
            populations.insert(object_type.clone(), population);
        }
        let shrunk = populations.iter().filter(|(_, now)| now.judged < now.most_before);
        let shrunk: BTreeMap<String, i64> =
            shrunk.map(|(object_type, now)| (object_type.clone(), now.most_before)).collect();
        if shrunk != most {
            tx.set(MOST_JUDGED, &serde_json::to_string(&shrunk)?).await?;
        }
        Ok(populations)
    }

    /// The cases whose instance is judged for the first time, and the others.
    async fn first_sights(
        &self,
        due: Vec<&NewlyDue>,
        population: &Population,
    ) -> Result<(Vec<i64>, Vec<i64>)> {
        let mut known = HashSet::new();
        if population.growth() > 0 && population.most_before > 0 {
            let previous = View::at(self.view.store, self.view.network, self.view.version - 1);
            for cases in due.chunks(BATCH) {
                let object_type = self.view.network.object_type(&cases[0].object_type)?;
                let keys = cases.iter().map(|case| case.key.clone()).collect();
                let found = previous.by_keys(object_type, &keys).await?;
                known.extend(found.into_iter().map(|instance| instance.key));
            }
        }
        let (old, new): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|case| known.contains(&case.key));
        let excused = (new.len() as i64 + population.filled_in).min(population.growth());
        let mut cases: Vec<i64> = new.into_iter().chain(old).map(|case| case.case).collect();
        let counted = cases.split_off(cases.len().min(excused.try_into()?));
        Ok((cases, counted))
    }
}

#[test]
fn a_flood_is_more_than_half_of_the_instances_that_were_known() {
    use crate::support::yaml::{Document, FromYaml};
    let limits = DoubtLimits::read(&Document::parse("", "{}").unwrap().root()).unwrap();
    for (due, judged, most_before, replaced, is_flood) in [
        (9, 9, 9, 0, false),
        (10, 10, 10, 0, true),
        (50, 100, 100, 0, false),
        (51, 100, 100, 0, true),
        // New rows do not water it down, and nor do rows under new keys.
        (51, 1000, 100, 0, true),
        (10, 1000, 1000, 1000, true),
        (10, 1000, 1000, 100, false),
    ] {
        let population = Population { judged, most_before, replaced, filled_in: 0 };
        assert_eq!(population.is_flooded_by(due, &limits), is_flood, "{due} of {judged}");
    }
}
