//! Reads what a review needs to know of actions that took effect, or may have.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use super::runs;
use crate::data::store::{Query, Row, Tx, sql};
use crate::domain::gate::{Offer, Sent};
use crate::domain::ledger::Order;
use crate::domain::protocol::{BY_HAND, Outcome, Time};
use crate::domain::skill::Contract;
use crate::routing::workspace::Workspace;

pub struct Followed {
    pub run: i64,
    pub case: i64,
    pub key: String,
    pub snapshot: i64,
    /// The version that was sent.
    pub skill: Option<Offer>,
    pub sent: Sent,
    pub order: Option<Order>,
    pub is_errand: bool,
    pub is_by_hand: bool,
    /// From when a read of the source shows it, by an import's word or by `shown_after`.
    pub shown_from: Option<Time>,
}

impl Followed {
    /// None while the columns that it uses are not read.
    pub fn contract(&self, workspace: &Workspace) -> Option<&Contract> {
        let is_read = |skill: &&Offer| workspace.registry.why_not_read(&skill.loaded).is_none();
        self.skill.as_ref().filter(is_read)?.loaded.skill.contract.as_ref()
    }

    pub fn is_vouched_for(&self, read_at: Option<Time>) -> bool {
        self.shown_from.zip(read_at).is_some_and(|(from, read)| from <= read)
    }
}

/// No case is looked at again sooner than this.
pub fn soonest() -> Time {
    Time::now().after(Duration::from_secs(1))
}

/// `narrow` adds the conditions and the order. It must leave few enough for one list of values.
pub async fn read(
    workspace: &Workspace,
    tx: &mut Tx,
    narrow: impl FnOnce(Query) -> Query,
) -> Result<Vec<Followed>> {
    let columns =
        "id, case_id, action_id, key, snapshot, skill, version, policy, outcome, scope_then,
                   inputs, ended_at, shown_at, brings, errand_for";
    let select = sql!(format!("SELECT {columns}, {} FROM runs WHERE 1 = 1", runs::RESULT));
    let rows = narrow(select).all(&mut *tx).await?;
    let delays = delays(workspace, tx, &rows).await?;
    let (mut skills, mut followed) = (HashMap::new(), Vec::new());
    for row in rows {
        let version: (Option<String>, Option<String>) = (row.get("skill")?, row.get("version")?);
        if !skills.contains_key(&version) {
            let (skill, number) = version.clone();
            skills.insert(version.clone(), runs::skill_of(workspace, skill, number).await?);
        }
        let delay = delays.get(&row.get("action_id")?).copied().flatten();
        let ended_at =
            row.time("ended_at")?.filter(|_| row.named("outcome").is_ok_and(Outcome::is_done));
        // A read that began in the same millisecond may have begun first.
        let by_backend = ended_at.zip(delay).map(|(ended, delay)| Time(ended.0 + 1).after(delay));
        followed.push(Followed {
            run: row.get("id")?,
            case: row.get("case_id")?,
            key: row.get("key")?,
            snapshot: row.get("snapshot")?,
            skill: skills[&version].clone(),
            sent: Sent {
                then: row.json("scope_then")?,
                inputs: row.json("inputs")?,
                result: row.json("answer")?,
            },
            order: row.json("brings")?,
            is_errand: row.get::<Option<i64>>("errand_for")?.is_some(),
            is_by_hand: row.get::<String>("policy")? == BY_HAND,
            shown_from: by_backend.into_iter().chain(row.time("shown_at")?).min(),
        });
    }
    Ok(followed)
}

/// By action: the longest `shown_after` of its backends. None if one of them has none.
async fn delays(
    workspace: &Workspace,
    tx: &mut Tx,
    runs: &[Row],
) -> Result<HashMap<i64, Option<Duration>>> {
    let (backends, mut delays) = (&workspace.config.backends, HashMap::new());
    for runs in runs.chunks(crate::data::graph::BATCH).filter(|_| backends.any_shown_after()) {
        let actions: Vec<i64> =
            runs.iter().map(|row| row.get("action_id")).collect::<Result<_>>()?;
        let select = sql!("SELECT run_id, backend FROM calls WHERE state || '' <> 'refused'");
        for call in select.and_in("run_id", actions).all(&mut *tx).await? {
            let delay =
                backends.get(&call.get::<String>("backend")?).and_then(|one| one.shown_after);
            let longest = delays.entry(call.get("run_id")?).or_insert(delay);
            *longest = longest.zip(delay).map(|(a, b)| a.max(b));
        }
    }
    Ok(delays)
}
