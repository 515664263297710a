//! `run`, the commands that act on a waiting run, and the record of runs and calls.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::NEEDS_ATTENTION;
use super::arguments::{DispatchCommand, Run, RunCommand};
use super::names::name_of;
use super::output::{self, Output, oldest_first, or_dash, padded, when};
use crate::domain::protocol::{
    Bundle, CallRecord, Decision, DispatchStatus, Outcome, Outlay, OutlaySum, Overspend, RunRecord,
    Step, StepStatus, Target, TraceEvent, ask, text_of,
};
use crate::engine::client::Client;
use crate::support::words::tr;

/// Bundles, whose records are held until they are printed.
const MOST_AT_ONCE: usize = 128;
const SHOWN_WITHIN: Duration = Duration::from_millis(500);

pub async fn run(command: RunCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    let records = match command {
        RunCommand::Run(arguments) => return handle(arguments, client, out).await,
        RunCommand::Approve { runs, reason } => {
            let yes = |run| ask::Approve { run, reason: reason.reason.clone(), shown: None };
            client.ask(ask::ApproveTogether { runs: runs.into_iter().map(yes).collect() }).await?
        }
        RunCommand::Reject { run, reason } => {
            vec![client.ask(ask::Reject { run, reason: reason.reason }).await?]
        }
        RunCommand::Retry { run, set, file } => {
            vec![
                client
                    .ask(ask::Retry { run, set, files: super::plans::given(file, "".as_ref())? })
                    .await?,
            ]
        }
        RunCommand::Settle { run, done, reason, reply, .. } => {
            vec![client.ask(ask::Settle { run, done, reason: reason.reason, reply }).await?]
        }
        RunCommand::Dispatch(command) => dispatch(command, client, out).await?,
        listing => return list(listing, client, out).await.map(|()| ExitCode::SUCCESS),
    };
    let currency =
        if out.json { String::new() } else { client.ask(ask::Status {}).await?.currency };
    for record in &records {
        print(record, &currency, client, out).await?;
    }
    Ok(status(records.iter().all(|record| record.outcome.is_fine())))
}

pub fn status(all_fine: bool) -> ExitCode {
    if all_fine { ExitCode::SUCCESS } else { NEEDS_ATTENTION.into() }
}

async fn list(command: RunCommand, client: &Client, out: &Output) -> Result<()> {
    match command {
        RunCommand::Runs { key, of, waiting, since, newest } => {
            let target = key.map(|key| of.target(&key));
            let asked = ask::Runs { target, waiting, since: since.since, ..Default::default() };
            let headers = [
                tr!("RUN"),
                tr!("STARTED"),
                tr!("KEY"),
                tr!("SKILL"),
                tr!("OUTCOME"),
                tr!("BY"),
                tr!("REASON"),
            ];
            let cells = |record: &RunRecord| {
                [
                    record.run.to_string(),
                    when(record.started_at),
                    record.key.clone(),
                    or_dash(record.skill.as_ref()),
                    name_of(record.outcome),
                    record.actor.clone(),
                    record.reason.to_string(),
                ]
            };
            if newest.limit.is_some() {
                let runs = client.ask(ask::Runs { window: newest.window(), ..asked }).await?;
                return out.table(&oldest_first(runs), &tr!("No runs."), headers, cells);
            }
            let page_after = |last: Option<&RunRecord>| {
                let after = Some(last.map_or(0, |last| last.run));
                client.ask(ask::Runs { after, window: output::PAGE, ..asked.clone() })
            };
            out.paged_table(page_after, &tr!("No runs."), headers, cells).await
        }
        RunCommand::Report { since, by, xlsx: Some(file), .. } => {
            let workbook = client.ask(ask::ReportXlsx { since: since.since, by }).await?;
            let written = std::fs::write(&file, BASE64_STANDARD.decode(workbook)?);
            written.with_context(|| file.display().to_string())?;
            out.say(&tr!("Wrote {path}", path = file.display()))
        }
        RunCommand::Report { since, by, csv, .. } => {
            super::report::run(ask::ReportCsv { since: since.since, by }, csv, client, out).await
        }
        RunCommand::Cancel { run } => {
            client.ask(ask::Cancel { run: Some(run) }).await?;
            out.record(&serde_json::json!({"run": run, "cancelled": true}), |_| {
                vec![tr!("Run {run} is cancelled, and sends nothing.", run)]
            })
        }
        RunCommand::Prompt => out.record(&client.ask(ask::Prompt {}).await?, |prompt| {
            [format!("{} ({})", prompt.file, prompt.digest), String::new()]
                .into_iter()
                .chain(prompt.text.lines().map(str::to_owned))
                .collect()
        }),
        RunCommand::Plan { run, out: folder } => super::plans::show(run, folder, client, out).await,
        RunCommand::Trace { run } => client
            .ask(ask::Trace { run })
            .await?
            .iter()
            .try_for_each(|event| out.record(event, step)),
        RunCommand::Calls { run, newest } => {
            let headers = [
                tr!("RUN"),
                tr!("TIME"),
                tr!("BACKEND"),
                tr!("CALL"),
                tr!("STATUS"),
                tr!("STATE"),
                tr!("BODY"),
            ];
            let cells = |call: &CallRecord| {
                [
                    call.run.to_string(),
                    when(call.at),
                    call.backend.clone(),
                    format!("{} {}", call.method, call.path),
                    or_dash(call.status),
                    name_of(call.state),
                    text_of(&call.body),
                ]
            };
            if newest.limit.is_some() {
                let calls = client.ask(ask::Calls { run, after: None, window: newest.window() });
                return out.table(&oldest_first(calls.await?), &tr!("No calls."), headers, cells);
            }
            let page_after = |last: Option<&CallRecord>| {
                let after = Some(last.map_or(0, |last| last.id));
                client.ask(ask::Calls { run, after, window: output::PAGE })
            };
            out.paged_table(page_after, &tr!("No calls."), headers, cells).await
        }
        _ => Ok(()),
    }
}

async fn handle(arguments: Run, client: &Client, out: &Output) -> Result<ExitCode> {
    let Run { keys, of, all, again, dry_run, skill, set, jobs } = arguments;
    if let Some(id) = &of.object_type {
        let known: Vec<String> = client
            .ask(ask::Network {})
            .await?
            .object_types
            .into_iter()
            .map(|found| found.id)
            .collect();
        let remedy = tr!("use one of: {names}", names = known.join(", "));
        ensure!(known.contains(id), tr!("unknown object type `{id}`; {remedy}", id, remedy));
    }
    // Every key is looked up first, so that a typo in the last one does not leave the job half done.
    let mut targets = Vec::new();
    for key in &keys {
        let found = client.ask(ask::Neighbourhood { target: of.target(key) }).await?;
        targets.extend(Some(of.target(&found.key)).filter(|target| !targets.contains(target)));
    }
    let sends_unattended = all && !dry_run;
    let mut known = None;
    if sends_unattended {
        let holds = &known.insert(client.ask(ask::Status {}).await?).dispatch.holds;
        if !holds.is_empty() {
            output::warn(&tr!("nothing was sent: {why}", why = holds.join("; ")));
            return Ok(NEEDS_ATTENTION.into());
        }
        if known.as_ref().is_some_and(|status| !status.budgets.is_empty()) {
            client.ask(ask::Requeue {}).await?;
        }
    }
    let outdated = known.as_ref().filter(|status| status.source_changed);
    if let Some(status) = outdated {
        output::warn(&tr!(
            "the source is ahead of snapshot {version}, which this goes by; `build` takes the \
             changes in",
            version = status.snapshot
        ));
    }
    let mut all_fine = outdated.is_none();
    let asked = ask::Bundles { targets: (!all).then_some(targets), again, skill: skill.clone() };
    let mut bundles = client.ask(asked).await?;
    bundles.retain(|bundle| {
        of.object_type.is_none() || bundle.targets[0].object_type == of.object_type
    });
    if bundles.is_empty() && all_fine {
        out.say(&tr!("No open alerts."))?;
    }
    let currency = match known {
        Some(status) => status.currency,
        None if out.json => String::new(),
        None => client.ask(ask::Status {}).await?.currency,
    };
    let request = |target: &Target| ask::Run {
        target: target.clone(),
        again,
        dry_run,
        skill: skill.clone(),
        set: set.clone(),
        alerted: all,
        ..ask::Run::default()
    };
    let (mut rest, mut is_interrupted, mut at_once) = (&bundles[..], false, jobs.get());
    let (mut planned, mut previewed) = (Vec::new(), OutlaySum::default());
    while !rest.is_empty() {
        let (next, began) = (&rest[..at_once.max(jobs.get()).min(rest.len())], Instant::now());
        let mut asked: Vec<Vec<_>> =
            next.iter().map(|bundle| bundle.targets.iter().map(request).collect()).collect();
        let answer = async {
            match &mut asked[..] {
                [only] if only.len() == 1 => Ok(vec![vec![client.ask(only.remove(0)).await?]]),
                _ => client.ask(ask::RunBundles { bundles: asked, jobs: jobs.get() }).await,
            }
        };
        let handled = until_answered(client, answer, &mut is_interrupted).await?;
        // Quick runs are asked for in ever larger batches, and slow ones are shown as they end.
        let is_quick = began.elapsed() < SHOWN_WITHIN / 2;
        at_once = if is_quick { (at_once * 2).min(MOST_AT_ONCE) } else { (at_once / 2).max(1) };
        for (Bundle { group, targets }, records) in rest.iter().zip(&handled) {
            all_fine &= records.len() == targets.len();
            for record in records {
                all_fine &= record.outcome.is_fine();
                planned.extend(record.as_planned());
                if record.outcome == Outcome::Previewed {
                    previewed.add(&record.quote);
                }
                print(record, &currency, client, out).await?;
            }
            if let Some(group) =
                group.as_ref().filter(|_| targets.len() > 1 && records.iter().any(is_line))
            {
                out.say(&order_total(group, records, &currency))?;
            }
        }
        ensure!(!is_interrupted, tr!("interrupted; the other alerts are still open"));
        // Once a hold has stopped one run, it would stop all the others.
        if handled.is_empty() || handled.iter().flatten().any(RunRecord::was_held) {
            return Ok(status(false));
        }
        rest = &rest[handled.len()..];
    }
    let previewed = previewed.outlay();
    if previewed.runs > 1 {
        let (count, total) = (previewed.runs, previewed.total(&currency));
        out.say(&tr!("Runs: {count}. In all: {total}", count, total))?;
    }
    if !planned.is_empty() {
        let sums = client.ask(ask::Afford { lines: planned }).await?;
        sums.waits.iter().for_each(|why| output::warn(why));
        for Overspend { budget, by } in sums.overspent {
            let by = by.money(&currency);
            output::warn(&tr!(
                "This is {by} more than the budget {budget} has left, so some will wait.",
                by,
                budget
            ));
            all_fine = false;
        }
    }
    Ok(status(all_fine))
}

/// The first Ctrl-C lets the calls in flight finish.
async fn until_answered<T>(
    client: &Client,
    answer: impl Future<Output = T>,
    is_interrupted: &mut bool,
) -> T {
    let mut answer = std::pin::pin!(answer);
    loop {
        tokio::select! {
            answer = &mut answer => return answer,
            _ = tokio::signal::ctrl_c() => {
                if std::mem::replace(is_interrupted, true) {
                    std::process::exit(130);
                }
                client.ask(ask::Cancel { run: None }).await.ok();
                output::warn(&tr!(
                    "finishing the calls in flight; Ctrl-C again leaves their outcome unknown"
                ));
            }
        }
    }
}

fn is_line(record: &RunRecord) -> bool {
    record.lines > 1
        || record.outcome.is_done()
        || record.reason_code.as_deref() == Some("previewed")
}

/// Of the lines that went out together, or would.
fn order_total(group: &str, records: &[RunRecord], currency: &str) -> String {
    let outlay =
        Outlay::of(records.iter().filter(|record| is_line(record)).map(|record| &record.quote));
    tr!(
        "{group}: {count} of {total} lines in one call, {cost}",
        group,
        count = outlay.runs,
        total = records.len(),
        cost = outlay.total(currency)
    )
}

pub async fn print(
    record: &RunRecord,
    currency: &str,
    client: &Client,
    out: &Output,
) -> Result<()> {
    let RunRecord { run, key, skill, outcome, reason, result, .. } = record;
    record.warnings.iter().for_each(|warning| output::warn(warning));
    let allows = |decision| record.allowed.contains(&decision);
    let next_step = match outcome {
        Outcome::NeedsApproval if record.inputs.is_empty() => {
            Some(tr!("`approve {run}` sends it, and `reject {run}` drops it.", run))
        }
        Outcome::Partial if allows(Decision::Approve) => Some(tr!(
            "`approve {run}` sends it, and `settle {run} --done` ends the plan without it.",
            run
        )),
        Outcome::NeedsApproval => Some(tr!(
            "`approve {run}` sends {inputs}, and `reject {run}` drops it.",
            run,
            inputs = serde_json::Value::from(record.inputs.clone())
        )),
        Outcome::NeedsInput => Some(tr!("`retry {run} --set NAME=VALUE` gives it.", run)),
        Outcome::Partial => Some(tr!(
            "`trace {run}` shows where it stands. `retry {run}` goes on from there, and `settle \
             {run} --done` says that you finished or cancelled it by hand.",
            run
        )),
        Outcome::Verified | Outcome::Unverified
            if result["artifacts"].is_object() && result["nodes"].is_object() =>
        {
            None
        }
        Outcome::Unknown if allows(Decision::Retry) => Some(tr!(
            "Look in the backend, then `settle {run} --done` or `--not-done`; or `retry {run}`.",
            run
        )),
        Outcome::Unknown => {
            Some(tr!("Look in the backend, then `settle {run} --done` or `--not-done`.", run))
        }
        Outcome::Verified | Outcome::Unverified if !result.is_null() => Some(text_of(result)),
        _ => None,
    };
    out.record(record, |_| {
        let head = format!(
            "{}  {key}  {}  {}  {reason}",
            tr!("run {run}", run),
            or_dash(skill.as_ref()),
            name_of(outcome)
        );
        let policy = record.tokens.map(|used| {
            let mut tokens = tr!(
                "{prompt} in, {completion} out",
                prompt = used.prompt,
                completion = used.completion
            );
            if used.estimated {
                tokens = tr!("about {tokens}", tokens);
            }
            tr!("decided by {policy}; tokens: {tokens}", policy = record.policy, tokens)
        });
        let terms =
            record.quote.summary.is_some().then(|| record.quote.in_full(currency).to_string());
        let is_held_together = record.lines > 1
            && (*outcome == Outcome::Unknown
                || record.reason_code.as_ref().is_some_and(|code| code.starts_with("settled")));
        let shared = is_held_together
            .then(|| tr!("That goes for all {count} lines of its call.", count = record.lines));
        std::iter::once(head)
            .chain(
                terms
                    .into_iter()
                    .chain(next_step)
                    .chain(shared)
                    .chain(policy)
                    .map(|line| format!("    {line}")),
            )
            .collect()
    })?;
    if *outcome == Outcome::Previewed && !out.json {
        let gate = client
            .ask(ask::Trace { run: *run })
            .await?
            .into_iter()
            .rfind(|event| event.step == Step::Gate);
        gate.iter()
            .flat_map(|gate| &gate.notes)
            .try_for_each(|note| out.say(&format!("    {note}")))?;
    }
    Ok(())
}

pub fn step(event: &TraceEvent) -> Vec<String> {
    let mark = match event.status {
        StepStatus::Done => '✓',
        StepStatus::Doubtful => '?',
        StepStatus::Failed => '✗',
    };
    let notes = event.notes.iter().map(|note| format!("{:12}{note}", ""));
    let step = padded(&name_of(event.step), 9);
    std::iter::once(format!("{mark} {step} {}", event.detail)).chain(notes).collect()
}

async fn dispatch(
    command: DispatchCommand,
    client: &Client,
    out: &Output,
) -> Result<Vec<RunRecord>> {
    let status = match command {
        DispatchCommand::Status => client.ask(ask::Status {}).await?.dispatch,
        DispatchCommand::Pause => client.ask(ask::Pause { paused: true }).await?,
        DispatchCommand::Resume => {
            let before = client.ask(ask::Status {}).await?.dispatch;
            let after = client.ask(ask::Pause { paused: false }).await?;
            for hold in before
                .held
                .iter()
                .filter(|hold| before.holds.contains(hold) && !after.held.contains(hold))
            {
                output::warn(&tr!("you have vouched for this: {hold}", hold));
            }
            after
        }
        DispatchCommand::Once => {
            let records = client.ask(ask::Dispatch {}).await?;
            let status = client.ask(ask::Status {}).await?.dispatch;
            ensure!(
                !records.is_empty() || (!status.paused && status.held.is_empty()),
                tr!("nothing was sent: {why}", why = describe(&status))
            );
            status.held.iter().for_each(|reason| output::warn(reason));
            return Ok(records);
        }
    };
    out.record(&status, |status| vec![describe(status)])?;
    Ok(Vec::new())
}

pub fn describe(status: &DispatchStatus) -> String {
    let mode = if status.auto { tr!("dispatch is automatic") } else { tr!("dispatch is manual") };
    let parts = [mode]
        .into_iter()
        .chain(status.paused.then(|| tr!("paused")))
        .chain(status.held.iter().cloned());
    parts.collect::<Vec<_>>().join("; ")
}
