//! Reads the part of the record that the ledger needs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::calls;
use crate::config::{Address, Config};
use crate::data::graph::BATCH;
use crate::data::store::{Query, Row, Store, Via, sql};
use crate::domain::ledger::{Action, Backend, Case, Ledger, Run, Step};
use crate::domain::protocol::Time;
use crate::routing::alert::cases::is_live;

const RUNS: &str =
    "SELECT id, case_id, nonce, action_id, lines, outcome, cause, actor, authors, awaiting,
    approved, unanswered, process, automatic, admitted_at, cancelled_by, started_at, is_repeat,
    seen_at, wanted_again, is_extra, brings, changes FROM runs WHERE 1 = 1";
const STEPS: &str =
    "SELECT run_id, number, task, backend, method, path, body, headers, address, first_at,
    at, lookup_after, history, idempotency_key FROM calls WHERE 1 = 1";

fn select_cases() -> Query {
    let select = format!(
        "SELECT id, CASE WHEN {} AND NOT EXISTS (SELECT 1 FROM cases later
                WHERE later.key = c.key AND later.object_type = c.object_type AND later.id > c.id)
            THEN 1 ELSE 0 END AS is_current,
            (SELECT COUNT(*) FROM alerts WHERE case_id = c.id AND resolved_at IS NULL) AS alerting,
            (SELECT COUNT(*) FROM alerts WHERE case_id = c.id AND resolved_at IS NULL
                                           AND unjudged = 0) AS judged
           FROM cases c WHERE 1 = 1",
        is_live()
    );
    sql!(select, Time::now())
}

/// These cases with all their runs, and these `loners`, which are runs that have no case.
pub async fn ledger(
    mut via: Via<'_>,
    config: &Config,
    cases: &[i64],
    loners: &[i64],
) -> Result<Ledger> {
    let mut ledger = Ledger {
        self_approval: config.self_approval.unwrap_or(true),
        max_repeats: config.auto.repeats as usize,
        ..Ledger::default()
    };
    let among = |query: Query, column, ids: &[i64]| query.and_in(column, ids.iter().copied());
    let mut runs = Vec::new();
    for ids in cases.chunks(BATCH) {
        let query = among(select_cases(), "id", ids);
        ledger.cases.extend(query.map(via.again(), case).await?);
        runs.extend(among(sql!(RUNS), "case_id", ids).map(via.again(), run).await?);
    }
    for ids in loners.chunks(BATCH) {
        runs.extend(among(sql!(RUNS), "id", ids).map(via.again(), run).await?);
    }
    runs.into_iter().for_each(|run| ledger.add_run(run));
    // The order that a run is changing may be of an earlier case.
    let changing = ledger.runs.values().filter(|run| !run.outcome.is_done());
    let mut earlier = Vec::from_iter(changing.filter_map(|run| Some(run.change.as_ref()?.order)));
    earlier.retain(|order| !ledger.runs.contains_key(order));
    for ids in earlier.chunks(BATCH) {
        let orders = among(sql!(RUNS), "id", ids).map(via.again(), run).await?;
        orders.into_iter().for_each(|run| ledger.add_run(run));
    }
    // Nothing more is decided about calls that the data has shown, and a case can last for months.
    let followed = ledger.runs.values().filter(|run| !run.is_seen);
    let actions = Vec::from_iter(followed.map(|run| run.action).collect::<BTreeSet<i64>>());
    for ids in actions.chunks(BATCH) {
        let query = among(sql!(STEPS), "run_id", ids).push("ORDER BY run_id, number");
        for row in query.all(via.again()).await? {
            let step = step(&row)?;
            add_backend(&mut ledger, config, &step.call.backend);
            ledger.actions.entry(row.get("run_id")?).or_default().steps.push(step);
        }
    }
    Ok(ledger)
}

/// The cases of all the runs that these actions serve.
pub async fn cases_of_actions(via: Via<'_>, actions: &[i64]) -> Result<Vec<i64>> {
    let select = sql!("SELECT DISTINCT case_id FROM runs WHERE case_id IS NOT NULL");
    select.and_in("action_id", actions.iter().copied()).column(via).await
}

pub fn add_backend(ledger: &mut Ledger, config: &Config, name: &str) {
    if let Some(backend) = config.backends.get(name).filter(|_| !ledger.backends.contains_key(name))
    {
        let key_lifetime = backend.idempotent.then_some(backend.key_lifetime);
        let (address, is_mock) = (backend.address.to_string(), backend.address == Address::Mock);
        ledger.backends.insert(name.to_owned(), Backend { address, is_mock, key_lifetime });
    }
}

/// All that has been sent under an action's id.
pub async fn action<'v>(via: impl Into<Via<'v>>, id: i64) -> Result<Action> {
    let query = sql!(STEPS).and_equal("run_id", Some(id)).push("ORDER BY number");
    Ok(Action { steps: query.map(via, step).await? })
}

/// For reading, with no lock.
pub async fn of_case(store: &Store, config: &Config, case: Option<i64>) -> Result<Ledger> {
    ledger(store.into(), config, case.as_slice(), &[]).await
}

fn case(row: &Row) -> Result<(i64, Case)> {
    let is_alerting = row.flag("alerting")?;
    let is_unjudged = is_alerting && !row.flag("judged")?;
    let case = Case { is_alerting, is_unjudged, is_current: row.flag("is_current")? };
    Ok((row.get("id")?, case))
}

fn run(row: &Row) -> Result<Run> {
    Ok(Run {
        id: row.get("id")?,
        case: row.get("case_id")?,
        nonce: row.get("nonce")?,
        action: row.get("action_id")?,
        lines: row.get::<i64>("lines")?.try_into()?,
        outcome: row.named("outcome")?,
        reason: row.json("cause")?,
        actor: row.get("actor")?,
        authors: row.json("authors")?,
        awaiting: row.json("awaiting")?,
        approved: row.json("approved")?,
        goes_on: row.flag("unanswered")?,
        started_at: Time(row.get("started_at")?),
        is_repeat: row.flag("is_repeat")?,
        is_seen: row.time("seen_at")?.is_some(),
        is_wanted_again: row.flag("wanted_again")?,
        is_extra: row.flag("is_extra")?,
        order: row.json("brings")?,
        change: row.json("changes")?,
        worker: row.get("process")?,
        is_automatic: row.flag("automatic")?,
        has_passed: row.time("admitted_at")?.is_some(),
        cancelled_by: row.get("cancelled_by")?,
    })
}

fn step(row: &Row) -> Result<Step> {
    Ok(Step {
        number: row.get("number")?,
        task: row.get("task")?,
        call: calls::planned(row)?,
        key: row.get("idempotency_key")?,
        address: row.get("address")?,
        // Whatever the clock did in between, a key is as old as its earliest attempt.
        first_sent: Time(row.get::<i64>("first_at")?.min(row.get("at")?)),
        last_sent: Time(row.get("at")?),
        lookup_after: row
            .get::<Option<i64>>("lookup_after")?
            .map(|ms| Duration::from_millis(ms.unsigned_abs())),
        attempts: row.json("history")?,
    })
}
