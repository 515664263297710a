//! Reads the record of runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};

use super::{Refused, Runner, load, spending};
use crate::data::store::{Query, Row, Store, Tx, Via, phrases, sql};
use crate::domain::gate::{Offer, Proposal};
use crate::domain::ledger::{self, Asker, Command, Consent, Refusal};
use crate::domain::machine::Subject;
use crate::domain::machine::dispatch::LastRun;
use crate::domain::protocol::{Outcome, Quote, Reason, RunRecord, Target, Time, ask};
use crate::routing::alert::cases;
use crate::routing::alert::stages::declined_runs;
use crate::routing::workspace::Workspace;
use crate::support::words::Text;

const WAITING: &str = "outcome IN ('unknown', 'partial', 'needs_approval', 'needs_input')";

/// A run's result, under the name `answer`.
pub(super) const RESULT: &str =
    "COALESCE((SELECT reply FROM calls WHERE calls.run_id = runs.action_id
                                    AND calls.number = runs.reply_to), runs.result) AS answer";

fn select() -> Query {
    sql!(format!("SELECT runs.*, {RESULT}, {} FROM runs WHERE 1 = 1", phrases::COLUMN))
}

pub(super) struct Stored {
    pub record: RunRecord,
    /// Its result is stored with its call.
    pub is_a_reply: bool,
}

/// `accounts` are those that this transaction has written, whose phrases are stored only as it commits.
pub(super) async fn stored(
    tx: &mut Tx,
    runs: &BTreeSet<i64>,
    accounts: &BTreeMap<i64, Vec<Text>>,
) -> Result<BTreeMap<i64, Stored>> {
    if runs.is_empty() {
        return Ok(BTreeMap::new());
    }
    let read = |row: &Row| {
        let is_a_reply = row.get::<Option<i64>>("reply_to")?.is_some();
        let id = row.get("id")?;
        let record = accounts
            .get(&id)
            .map_or_else(|| record(row), |account| record_with(row, account.clone()))?;
        Ok((id, Stored { record, is_a_reply }))
    };
    Ok(select().and_in("id", runs.iter().copied()).map(tx, read).await?.into_iter().collect())
}

pub(super) async fn row<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Row> {
    let row = select().and_equal("id", Some(run)).first(via).await?;
    Ok(row.ok_or(Refused(Refusal::NoSuchRun { run }))?)
}

pub async fn get(runner: &Runner, run: i64) -> Result<RunRecord> {
    let found = shown(runner, select().and_equal("id", Some(run))).await?.pop();
    Ok(found.ok_or(Refused(Refusal::NoSuchRun { run }))?)
}

pub async fn list(runner: &Runner, request: &ask::Runs) -> Result<Vec<RunRecord>> {
    let target = request.target.as_ref();
    let condition = match request.waiting {
        true => {
            format!("id IN (SELECT id FROM runs WHERE {WAITING} UNION ALL {})", declined_runs())
        }
        false => "1 = 1".to_owned(),
    };
    let mut query = select()
        .push(format!("AND {condition}"))
        .and_equal("id", request.run)
        .and_equal("key", target.map(|target| &target.key))
        .and_equal("object_type", target.and_then(|target| target.object_type.as_ref()));
    if let Some(since) = &request.since {
        let since = query.bind(Time::typed_since(since, &runner.workspace.config.timezone)?);
        query = query.push(format!("AND started_at >= {since}"));
    }
    let order = match request.after {
        Some(after) => format!("AND id > {} ORDER BY id", query.bind(after)),
        None => "ORDER BY id DESC".to_owned(),
    };
    shown(runner, query.push(order).window(request.window)).await
}

pub async fn several(runner: &Runner, ids: impl Iterator<Item = i64>) -> Result<Vec<RunRecord>> {
    shown(runner, select().and_in("id", ids)).await
}

/// With nothing said of what may be decided about them.
pub async fn in_order(store: &Store, ids: &[i64]) -> Result<Vec<RunRecord>> {
    let mut records = select().and_in("id", ids.iter().copied()).map(store, record).await?;
    records.sort_by_key(|record| ids.iter().position(|id| *id == record.run));
    Ok(records)
}

/// The newest run of the same case that took effect.
pub async fn done_before(runner: &Runner, run: i64) -> Result<Option<RunRecord>> {
    let mut query = select();
    let run = query.bind(run);
    let query = query.push(format!(
        "AND case_id = (SELECT case_id FROM runs WHERE id = {run})
         AND outcome IN ('verified', 'unverified') ORDER BY id DESC LIMIT 1"
    ));
    Ok(shown(runner, query).await?.pop())
}

/// Each with what the asker may decide about it.
async fn shown(runner: &Runner, query: Query) -> Result<Vec<RunRecord>> {
    let Workspace { store, config, .. } = &*runner.workspace;
    let (mut records, mut cases, mut loners) = (Vec::new(), Vec::new(), Vec::new());
    for row in query.all(store).await? {
        let record = record(&row)?;
        match row.get("case_id")? {
            _ if record.outcome.is_fine() => {}
            Some(case) => cases.push(case),
            None => loners.push(record.run),
        }
        records.push(record);
    }
    let shared = records.iter().filter(|record| {
        record.lines > 1 && matches!(record.outcome, Outcome::Unknown | Outcome::Partial)
    });
    let shared: Vec<i64> = shared.map(|record| record.action).collect();
    if !shared.is_empty() {
        cases.extend(load::cases_of_actions(store.into(), &shared).await?);
    }
    let mut ledger = load::ledger(store.into(), config, &cases, &loners).await?;
    ledger.self_approval = runner.may_approve_own_runs();
    let mut budgets = Vec::new();
    if records
        .iter()
        .any(|record| matches!(record.outcome, Outcome::NeedsApproval | Outcome::Partial))
    {
        budgets = spending::budgets(store, config).await?;
    }
    for record in &mut records {
        if let Ok(run) = ledger.run(record.run) {
            record.allowed = ledger.allowed(run, &runner.actor, Time::now());
            if matches!(record.outcome, Outcome::NeedsApproval | Outcome::Partial) {
                spending::bring_up_to_date(record, &run.awaiting, &budgets, &config.currency);
            }
        }
    }
    Ok(records)
}

/// The run that stands in the way of a new one.
pub async fn obstacle(runner: &Runner, subject: &Subject) -> Result<Option<RunRecord>> {
    let Workspace { store, config, .. } = &*runner.workspace;
    let case = cases::current(store, &subject.object_type, &subject.key).await?;
    match load::of_case(store, config, case).await?.obstacle(case) {
        Some(run) => get(runner, run.id).await.map(Some),
        None => Ok(None),
    }
}

/// The instance's run that may go on with nobody asking for just that.
pub async fn resumable(workspace: &Workspace, subject: &Subject) -> Result<Option<i64>> {
    let Workspace { store, config, .. } = workspace;
    let Some(case) = cases::in_doubt(store, &subject.object_type, &subject.key).await? else {
        return Ok(None);
    };
    let ledger = load::of_case(store, config, Some(case)).await?;
    let may_go_on = |run: &i64| {
        let asker = Asker::Routine(String::new());
        let resume =
            Command::Resume { run: *run, worker: String::new(), asker, sets_inputs: false };
        ledger::decide(&ledger, resume, Time::now()).is_ok()
    };
    Ok(ledger.obstacle(Some(case)).map(|run| run.id).filter(may_go_on))
}

/// A run that waits for a lookup, or for the steps after one.
pub struct Unfinished {
    pub run: i64,
    pub action: i64,
    pub target: Target,
    pub ended_at: Time,
    pub last_sent: Time,
}

/// One run for each such action, whether or not its alert still fires.
pub async fn unfinished(store: &Store) -> Result<Vec<Unfinished>> {
    let select = "SELECT id, action_id, object_type, key, ended_at,
                         (SELECT MAX(at) FROM calls WHERE run_id = r.action_id) AS last_sent
                    FROM runs r WHERE outcome IN ('unknown', 'partial') AND unanswered = 1 AND EXISTS
                         (SELECT 1 FROM calls WHERE run_id = r.action_id AND lookup_after IS NOT NULL)
                   ORDER BY action_id, id";
    let read = |row: &Row| {
        Ok(Unfinished {
            run: row.get("id")?,
            action: row.get("action_id")?,
            target: Target::new(&row.get::<String>("object_type")?, &row.get::<String>("key")?),
            ended_at: row.time("ended_at")?.unwrap_or_default(),
            last_sent: Time(row.get("last_sent")?),
        })
    };
    let mut runs = sql!(select).map(store, read).await?;
    runs.dedup_by_key(|run| run.action);
    Ok(runs)
}

/// The inputs of each run that an action serves.
pub async fn lines(store: &Store, action: i64) -> Result<Vec<serde_json::Value>> {
    let select = sql!("SELECT inputs FROM runs WHERE action_id = $1 ORDER BY id", action);
    select.map(store, |row| row.json("inputs")).await
}

/// Instances whose latest call was refused for what it held, with its action and number of lines.
pub async fn refused(
    store: &Store,
    object_type: &str,
    keys: impl Iterator<Item = &String>,
) -> Result<HashMap<String, (i64, usize)>> {
    let select = "SELECT r.key, r.action_id, r.lines, calls.status, calls.history FROM cases c
        JOIN runs r ON r.id = c.run_id JOIN calls ON calls.run_id = r.action_id
       WHERE c.object_type = $1 AND c.live_until > $2 AND r.outcome = 'failed'";
    let mut refused = HashMap::new();
    for row in sql!(select, object_type, Time::now()).and_in("c.key", keys).all(store).await? {
        if super::calls::was_refused_for_itself(&row)? {
            refused.insert(
                row.get("key")?,
                (row.get("action_id")?, row.get::<i64>("lines")?.try_into()?),
            );
        }
    }
    Ok(refused)
}

/// The version of a skill that a run sent. None for a plan that a model drafted.
pub async fn skill_of(
    workspace: &Workspace,
    skill: Option<String>,
    version: Option<String>,
) -> Result<Option<Offer>> {
    let (registry, Some(skill)) = (&workspace.registry, skill) else { return Ok(None) };
    match registry.find(&skill, version.as_deref()).await? {
        Ok(entry) => crate::routing::binding::offer(registry, entry).await.map(Some),
        Err(_) => Ok(None),
    }
}

/// What an errand does to an order. None for any other run.
pub async fn errand<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Option<ledger::Change>> {
    let row = row(via, run).await?;
    let is_errand = row.get::<Option<i64>>("errand_for")?.is_some();
    Ok(row.json::<Option<_>>("changes")?.filter(|_| is_errand))
}

pub async fn case_of(store: &Store, run: i64) -> Result<Option<i64>> {
    row(store, run).await?.get("case_id")
}

pub async fn action_of(store: &Store, run: i64) -> Result<i64> {
    row(store, run).await?.get("action_id")
}

/// What a run asked of the gate.
pub async fn proposal<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Proposal> {
    Ok(row(via, run).await?.json::<Option<Proposal>>("proposal")?.unwrap_or_default())
}

/// The inputs that a person set. They were for one spell of trouble, and suit no later one.
pub async fn set_by_hand(store: &Store, run: i64) -> Result<Vec<(String, String)>> {
    let row = row(store, run).await?;
    let RunRecord { object_type, key, .. } = record(&row)?;
    let case = cases::current(store, &object_type, &key).await?;
    if case.is_none() || case != row.get("case_id")? {
        return Err(Refused(Refusal::AlertOver { run }).into());
    }
    Ok(proposal(store, run).await?.set)
}

/// What waits for a yes, and what has had one.
pub async fn approvals(store: &Store, run: i64) -> Result<(Vec<Consent>, Vec<Consent>)> {
    let row = row(store, run).await?;
    Ok((row.json("awaiting")?, row.json("approved")?))
}

/// For automatic dispatch. `reads` is the digest of what a run would read now.
pub async fn as_last(store: &Store, run: i64, reads: &str, failing: &[String]) -> Result<LastRun> {
    let row = row(store, run).await?;
    let then: Option<String> = row.get("reads")?;
    let alike = "SELECT COUNT(*) FROM runs WHERE case_id = $1 AND reads = $2";
    let alike = sql!(alike, row.get::<Option<i64>>("case_id")?, then.as_ref()).count(store).await?;
    let sent = "SELECT backend, status, history FROM calls WHERE run_id = $1 ORDER BY id DESC";
    let sent = sql!(sent, row.get::<i64>("action_id")?).all(store).await?;
    let is_failing = |call: &Row| call.get("backend").is_ok_and(|name| failing.contains(&name));
    Ok(LastRun {
        outcome: row.named("outcome")?,
        reason: row.json("cause")?,
        waited: row.time("ended_at")?.map(|ended| ended.age(Time::now())).unwrap_or_default(),
        was_by_model: row.get::<String>("policy")? != crate::domain::protocol::BUILT_IN,
        is_unchanged: then.as_deref() == Some(reads),
        alike: alike.try_into()?,
        was_refused: sent.first().map(super::calls::was_refused_for_itself).transpose()?
            == Some(true),
        called_failing: sent.iter().any(is_failing),
    })
}

/// How many runs are on record, and how many of them wait on a person.
pub async fn counts(store: &Store) -> Result<(i64, i64)> {
    let waiting = sql!(format!("SELECT COUNT(*) FROM runs WHERE {WAITING}")).count(store).await?;
    Ok((sql!("SELECT COUNT(*) FROM runs").count(store).await?, waiting))
}

pub async fn by_outcome(store: &Store) -> Result<Vec<(String, i64)>> {
    let counts = sql!("SELECT outcome, COUNT(*) AS count FROM runs GROUP BY outcome");
    counts.map(store, |row| Ok((row.get("outcome")?, row.get("count")?))).await
}

/// The oldest waiting run that the team has not been told of since it last ended.
pub async fn next_unannounced(store: &Store) -> Result<Option<RunRecord>> {
    let is_news =
        format!("AND {WAITING} AND COALESCE(announced, 0) <> ended_at ORDER BY id LIMIT 1");
    Ok(select().push(is_news).map(store, record).await?.pop())
}

pub async fn mark_announced(store: &Store, run: &RunRecord) -> Result<()> {
    let mut tx = store.begin_shared().await?;
    sql!("UPDATE runs SET announced = $2 WHERE id = $1", run.run, run.ended_at)
        .run(&mut tx)
        .await?;
    tx.commit().await
}

pub async fn snapshots_in_use(tx: &mut Tx) -> Result<BTreeSet<i64>> {
    Ok(sql!("SELECT DISTINCT snapshot FROM runs").column(tx).await?.into_iter().collect())
}

/// Each time that the run ends, another text is added to its `account`.
pub(super) fn explanations(row: &Row) -> Result<Vec<Text>> {
    let account = row.unpacked("account")?;
    let parts: Result<_, _> = serde_json::Deserializer::from_str(&account).into_iter().collect();
    parts.context("the stored `account` is damaged")
}

/// Earlier formats stored no summary.
pub(super) fn quote(row: &Row) -> Result<Quote> {
    let mut summary = row.json("summary")?;
    if let (None, Some(skill)) = (&summary, row.get::<Option<String>>("skill")?) {
        summary =
            Some(Quote::plain_summary(&skill, &row.get::<String>("key")?, &row.json("inputs")?));
    }
    let (cost, lead_time) = (spending::amount(row, "cost")?, spending::amount(row, "lead_time")?);
    Ok(Quote { summary, cost, lead_time })
}

pub(super) fn record(row: &Row) -> Result<RunRecord> {
    record_with(row, explanations(row)?)
}

fn record_with(row: &Row, explanations: Vec<Text>) -> Result<RunRecord> {
    let reason: Option<Reason> = row.json("cause")?;
    let has_code = |reason: &&Reason| !matches!(reason, Reason::Prose { .. });
    Ok(RunRecord {
        run: row.get("id")?,
        key: row.get("key")?,
        skill: row.get("skill")?,
        outcome: row.named("outcome")?,
        reason_code: reason.as_ref().filter(has_code).map(|reason| reason.code().to_owned()),
        reason: reason.map(Text::from).unwrap_or_default(),
        allowed: Vec::new(),
        quote: quote(row)?,
        action: row.get("action_id")?,
        lines: row.get("lines")?,
        inputs: row.json("inputs")?,
        result: row.json("answer")?,
        snapshot: row.get("snapshot")?,
        object_type: row.get("object_type")?,
        version: row.get("version")?,
        digest: row.get("digest")?,
        explanation: Text::join(" ", explanations),
        policy: row.get("policy")?,
        prompt_digest: row.get("prompt_digest")?,
        tokens: row.json("tokens")?,
        actor: row.get("actor")?,
        started_at: Time(row.get("started_at")?),
        ended_at: row.time("ended_at")?,
        seen_at: row.time("seen_at")?,
        warnings: Vec::new(),
    })
}
