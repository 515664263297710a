//! Past decisions as a replay needs them: what is put on record for that, and reading it back.

use anyhow::Result;
use serde_json::Value;

use super::{orders, runs};
use crate::data::graph::Instance;
use crate::data::store::{Query, Row, Store, sql};
use crate::domain::bkn::{AHEAD, NEEDED};
use crate::domain::gate::Facts;
use crate::domain::protocol::{BY_HAND, Decided, OrderRecord, Reason, Time, Window};
use crate::domain::skill::{self, AWAITED, NEXT_ORDER};
use crate::routing::alert::circumstances::{
    self, Circumstances, Coming, MOST_LISTED, Note, RESERVED,
};
use crate::routing::binding::Occasion;
use crate::routing::workspace::Workspace;

pub struct Decision {
    pub run: i64,
    pub occasion: Occasion,
    pub then: Decided,
    /// It came to nothing, and a later run took its place.
    pub is_superseded: bool,
}

/// What `Choice::circumstances` is to hold, for each. Nothing is held up for want of it.
pub async fn to_keep(
    workspace: &Workspace,
    all: &[&Facts],
    own_run: Option<i64>,
) -> Vec<Option<String>> {
    fn basis(facts: &Facts) -> (i64, Option<&String>) {
        (facts.stamp.snapshot, facts.object_type.as_ref().map(|object_type| &object_type.id))
    }
    let mut kept = Vec::new();
    for alike in all.chunk_by(|a, b| basis(a) == basis(b)) {
        let gathered = gather(workspace, alike, own_run).await;
        let gathered = gathered.inspect_err(|error| tracing::warn!("{error:#}"));
        let texts = gathered.unwrap_or_default().into_iter().map(Some);
        kept.extend(texts.chain(std::iter::repeat(None)).take(alike.len()));
    }
    kept
}

/// For facts of one type and snapshot. Nothing, for instances that are not in the data.
async fn gather(
    workspace: &Workspace,
    alike: &[&Facts],
    own_run: Option<i64>,
) -> Result<Vec<String>> {
    let Some(object_type) = &alike[0].object_type else { return Ok(Vec::new()) };
    let instances = Vec::from_iter(alike.iter().map(|facts| {
        let row = facts.scope.get(&object_type.id).and_then(|row| row.as_object());
        Instance { key: facts.key.clone(), row: row.cloned().unwrap_or_default() }
    }));
    let scopes = Vec::from_iter(alike.iter().map(|facts| &facts.scope));
    let view = workspace.view(alike[0].stamp.snapshot);
    let mut all = circumstances::gather(&view, object_type, &instances, &scopes, own_run).await?;
    let coming = orders::of_instances(workspace, alike.iter().map(|facts| &facts.key)).await?;
    for (then, facts) in all.iter_mut().zip(alike) {
        let is_its = |it: &&OrderRecord| it.key == facts.key && it.object_type == object_type.id;
        for order in coming.iter().filter(is_its).take(MOST_LISTED) {
            then.orders.push(Coming::from(order.clone()));
        }
    }
    Ok(all.iter().map(serde_json::to_string).collect::<Result<_, _>>()?)
}

/// The runs in which a skill was chosen for an instance, or none could be. Errands, trials and runs
/// whose model gave no answer decided nothing.
#[derive(Clone, Copy)]
pub struct Decisions<'d> {
    pub workspace: &'d Workspace,
    pub since: Time,
    /// With none, those of all instances.
    pub keys: Option<&'d [&'d String]>,
}

impl Decisions<'_> {
    fn select(&self, columns: &str, after: i64) -> Query {
        let select = format!(
            "SELECT {columns} FROM runs r
              WHERE id > $1 AND started_at >= $2 AND policy <> $3 AND case_id + 0 IS NOT NULL
                AND errand_for + 0 IS NULL AND outcome || '' NOT IN ('running', 'skipped', 'previewed')
                AND (skill IS NOT NULL OR outcome || '' = 'blocked')"
        );
        let select = sql!(select, after, self.since, BY_HAND);
        match self.keys {
            Some(keys) => select.and_in("key", keys.iter().copied()),
            None => select,
        }
    }

    /// The id to read on from, for all of them or only the `newest` so many.
    pub async fn start(&self, newest: Option<u32>) -> Result<i64> {
        let store = &self.workspace.store;
        // From the end, so that the years before are not read.
        let earlier = "SELECT id FROM runs WHERE started_at < $1 ORDER BY id DESC LIMIT 1";
        let start = sql!(earlier, self.since).scalar(store).await?.unwrap_or(0);
        let Some(newest) = newest else { return Ok(start) };
        let left_out = self.select("id", start).push("ORDER BY id DESC");
        let left_out = left_out.window(Window { offset: newest.into(), limit: 1 });
        Ok(left_out.scalar(store).await?.unwrap_or(start))
    }

    pub async fn count(&self, after: i64) -> Result<i64> {
        self.select("COUNT(*)", after).count(&self.workspace.store).await
    }

    /// Oldest first.
    pub async fn page(&self, after: i64, most: usize) -> Result<Vec<Decision>> {
        let columns = "id, object_type, key, snapshot, case_id, started_at, circumstances, outcome,
            cause, tokens, proposal, skill, inputs, summary, cost, lead_time,
            CASE WHEN order_status = 'cancelled' OR (skill IS NOT NULL AND outcome NOT IN ('verified', 'unverified', 'unknown', 'partial'))
                 THEN 1 ELSE 0 END AS is_unspent,
            CASE WHEN outcome IN ('blocked', 'failed', 'rejected')
                 THEN (SELECT MAX(id) FROM runs WHERE case_id = r.case_id AND errand_for + 0 IS NULL)
            END AS last_of_case";
        let select = self.select(columns, after).push("ORDER BY id");
        let mut page = Vec::new();
        for row in select.window(Window::first(most.try_into()?)).all(&self.workspace.store).await?
        {
            let run = row.get("id")?;
            let circumstances = match row.json("circumstances")? {
                Some(kept) => kept,
                None => recover(self.workspace, &row).await?,
            };
            let (object_type, key) = (row.get("object_type")?, row.get("key")?);
            page.push(Decision {
                run,
                occasion: Occasion {
                    object_type,
                    key,
                    snapshot: row.get("snapshot")?,
                    circumstances,
                },
                then: decided(&row)?,
                is_superseded: row.flag("is_unspent")?
                    || row.get::<Option<i64>>("last_of_case")? > Some(run),
            });
        }
        Ok(page)
    }
}

fn decided(row: &Row) -> Result<Decided> {
    let (quote, tokens) = (runs::quote(row)?, row.json("tokens")?);
    let cause: Option<Reason> = row.json("cause")?;
    let declined = cause.as_ref().is_some_and(Reason::is_declined);
    // A model may decline after the gate has refused its first choice.
    let Some(id) = row.get::<Option<String>>("skill")?.filter(|_| !declined) else {
        return Ok(Decided {
            declined,
            tokens,
            reason: cause.map(Into::into),
            ..Decided::default()
        });
    };
    // Only the proposal has the option.
    let proposal: Value = row.json("proposal")?;
    let name = skill::candidate_name(&id, proposal["skill"].as_str().and_then(skill::option_in));
    Ok(Decided { tokens, ..Decided::of(name, &quote) })
}

/// For a run of an earlier release: what the rest of the record proves, and what it cannot.
async fn recover(workspace: &Workspace, run: &Row) -> Result<Circumstances> {
    let (id, case, at): (i64, i64, i64) =
        (run.get("id")?, run.get("case_id")?, run.get("started_at")?);
    let (store, key, object_type): (&Store, String, String) =
        (&workspace.store, run.get("key")?, run.get("object_type")?);
    let mut then = Circumstances { at, lost: vec![RESERVED, NEEDED], ..Circumstances::default() };
    then.lost.extend(workspace.network.projection_of(&object_type).map(|_| AHEAD));

    let earlier = "SELECT case_id, seen_at, order_status FROM runs
                    WHERE key = $1 AND object_type = $2 AND id + 0 < $3
                      AND outcome || '' IN ('verified', 'unverified', 'unknown', 'partial')";
    for row in sql!(earlier, &key, &object_type, id).all(store).await? {
        let was_seen = row.time("seen_at")?.is_some_and(|seen| seen.0 <= at);
        let was_awaited = row.get::<Option<i64>>("case_id")? == Some(case) && !was_seen;
        then.lost.extend(was_awaited.then_some(AWAITED));
        then.lost.extend(row.get::<Option<String>>("order_status")?.map(|_| NEXT_ORDER));
    }

    // A manual alert is opened a moment after its run.
    let alerts = "SELECT id, rule, severity, level, threshold, opened_at FROM alerts
                   WHERE case_id = $1 AND opened_at <= $2 + 1000 AND COALESCE(resolved_at, $2) >= $2
                   ORDER BY urgency + 0, id";
    let mut opened = at;
    for row in sql!(alerts, case, at).all(store).await? {
        then.add_alert(&row)?;
        opened = opened.min(row.get("opened_at")?);
    }
    let notes = "SELECT detail, actor, at FROM audit
                  WHERE action = 'note' AND subject = $1 AND at >= $2 AND at <= $3 ORDER BY id DESC LIMIT 1";
    let note = |row: &Row| {
        Ok(Note { text: row.get("detail")?, by: row.get("actor")?, at: row.time("at")? })
    };
    let latest = sql!(notes, &key, opened, at).map(store, note).await?.pop();
    then.note = latest.filter(|note| !note.text.is_empty());
    Ok(then)
}
