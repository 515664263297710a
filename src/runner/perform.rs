//! Has a transport carry a piece of work out, and says what came of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::error_replies::is_plainly_an_error;
use super::{Ending, Exchange, LedgerTx, Line, Run, Runner, brakes, verify};
use crate::config::{Address, Config};
use crate::ledger::Command;
use crate::protocol::{CallState, Fields, Outcome, Reason, Step};
use crate::transport::{Http, Script, Transport};
use crate::words::{Text, text};

pub async fn perform(line: Line) -> Result<Ending> {
    perform_all(line).await?.into_iter().next().context("the work has no ending")
}

/// An ending for the line, and for each of its fellows.
pub async fn perform_all(line: Line) -> Result<Vec<Ending>> {
    let line = Arc::new(line);
    let endings = if line.work.is_http() {
        carry(Http, &line).await?
    } else {
        Box::pin(carry(Script::default(), &line)).await?
    };
    let backends = line.work.sheet.skill.contract()?.backends().map(String::as_str);
    let mut remark = which_were_mocks(&line.runner.workspace.config, backends);
    if endings.len() > 1 {
        remark = text!("One call served {count} runs.", count = endings.len()).and(remark);
    }
    Ok(endings.into_iter().map(|ending| ending.and(remark.clone())).collect())
}

async fn carry(transport: impl Transport, line: &Arc<Line>) -> Result<Vec<Ending>> {
    let output = transport.carry(line).await?;
    // This waits for a call that a script left in flight, and shuts out any later one.
    let (exchanges, stopped) = {
        let mut progress = line.progress.lock().await;
        (std::mem::take(&mut progress.exchanges), progress.stopped.replace(Reason::NotRepeated))
    };
    let find = |state| exchanges.iter().rfind(|exchange| exchange.state == state);
    let in_doubt = find(CallState::Unknown).or(find(CallState::Sending));
    let has_effect =
        find(CallState::Accepted).is_some() || took_effect_before(line, &exchanges).await?;
    let with_reply = |outcome, exchange: &Exchange, reason| Ending {
        result: exchange.reply.body.clone(),
        ..Ending::new(outcome, reason)
    };
    let answer = |exchange: &Exchange| (exchange.call.backend.clone(), exchange.reply.summary());

    let ending = match (in_doubt, stopped, output, find(CallState::Refused)) {
        (Some(exchange), ..) => {
            let (backend, what) = answer(exchange);
            with_reply(Outcome::Unknown, exchange, Reason::MayHaveLanded { backend, what })
        }
        (_, Some(Reason::Error { error }), ..) => return Err(error.into()),
        (_, Some(reason), ..) => Ending::new(Outcome::Blocked, reason),
        (_, _, Err(why), _) if has_effect => {
            Ending::new(Outcome::Unknown, Reason::ScriptFailedAfterCall { why })
        }
        (_, _, Err(why), _) => Ending::new(Outcome::Failed, Reason::ScriptFailed { why }),
        (_, _, Ok(_), Some(exchange)) if !has_effect => {
            let (backend, what) = answer(exchange);
            with_reply(Outcome::Failed, exchange, Reason::NoEffect { backend, what })
        }
        (_, _, Ok(_), Some(exchange)) if line.work.is_http() => {
            let (backend, what) = answer(exchange);
            let step = line.work.sheet.skill.contract()?.steps()[exchanges.len() - 1].name.clone();
            let reason = if brakes::is_about_the_request(exchange.reply.status.map(i64::from)) {
                Reason::StepRefused { step, backend, what }
            } else {
                Reason::StepNotTaken { step, backend, what }
            };
            with_reply(Outcome::Partial, exchange, reason)
        }
        (_, _, Ok(result), _) => {
            trace(line, Outcome::Verified, transport.describe(line, &exchanges, None))?;
            return check(line, result, has_effect, &exchanges).await;
        }
    };
    // A lookup has put its own words in the trace.
    if !ending.reason.is_no_news() {
        trace(line, ending.outcome, transport.describe(line, &exchanges, Some(&ending.reason)))?;
    }
    Ok(line.all().map(|_| ending.clone()).collect())
}

/// Only the first line's trace holds the whole of a shared call.
fn trace(line: &Line, outcome: Outcome, (detail, notes): (Text, Vec<Text>)) -> Result<()> {
    for fellow in &line.fellows {
        let note = text!("It is a line in the call of run {run}.", run = line.run.id);
        fellow.run.trace.add(Step::Execute, outcome.status(), detail.clone(), vec![note])?;
    }
    line.run.trace.add(Step::Execute, outcome.status(), detail, notes)
}

/// A script that is run again may stop short of the calls that it made the first time.
async fn took_effect_before(line: &Line, exchanges: &[Exchange]) -> Result<bool> {
    if line.work.is_http() && !exchanges.is_empty() {
        return Ok(false);
    }
    let action = super::action(&line.runner.workspace.store, line.run.action).await?;
    Ok(action.part(line.work.part.number).may_have_effect())
}

async fn check(
    line: &Line,
    result: serde_json::Value,
    has_effect: bool,
    exchanges: &[Exchange],
) -> Result<Vec<Ending>> {
    let refused = exchanges.iter().filter(|exchange| exchange.state == CallState::Refused);
    let refused = refused.map(|Exchange { call, reply, .. }| {
        text!(
            "{method} {path} ({answer})",
            method = call.method,
            path = call.path,
            answer = reply.brief()
        )
    });
    let refused = Text::join(", ", refused);
    let contract = line.work.sheet.skill.contract()?;
    let checks = &contract.checks;
    let mut names = Fields::new();
    let is_read = |name: &&str| checks.iter().any(|check| check.mentions(name));
    if line.work.is_http() && ["lines", "reference", "steps"].iter().any(is_read) {
        let mut steps = line.steps().await?;
        exchanges.iter().for_each(|exchange| steps.advance(exchange.reply.body.clone()));
        names = steps.names();
    }
    let error = exchanges.iter().find(|exchange| {
        let is_unchecked = checks.is_empty() && exchange.state == CallState::Accepted;
        is_unchecked && is_plainly_an_error(&exchange.reply.body)
    });
    let mut endings = Vec::new();
    for Line { run, work, .. } in line.all() {
        let mut scope = names.clone();
        scope.extend(work.sheet.scope.clone());
        let mut ending = verify(&run.trace, checks, &scope, result.clone(), has_effect)?;
        if let Some(Exchange { call, reply, .. }) = error {
            ending.outcome = Outcome::Unknown;
            ending.reason =
                Reason::ReadsAsError { backend: call.backend.clone(), what: reply.summary() };
        }
        if !refused.is_empty() {
            if checks.is_empty() {
                ending.outcome = Outcome::Unknown;
                ending.reason = Reason::PartlyRefused;
            }
            ending = ending.and(text!("The backend refused {calls}.", calls = refused));
        }
        endings.push(ending);
    }
    // One reply speaks for all its lines.
    if let Some(doubtful) = endings.iter().find(|own| own.outcome == Outcome::Unknown).cloned() {
        doubt(&line.runner, &line.run, line.work.part.number).await?;
        endings.fill(doubtful);
    }
    Ok(endings)
}

/// Notes that the checks do not bear out what a part's backend said.
pub async fn doubt(runner: &Runner, run: &Run, part: i64) -> Result<()> {
    note(runner, run, Command::Doubt { run: run.id, worker: run.worker.clone(), part }).await
}

/// Gives back a part's reservation, if it came to nothing.
pub async fn release(runner: &Runner, run: &Run, part: i64) -> Result<()> {
    note(runner, run, Command::Release { run: run.id, worker: run.worker.clone(), part }).await
}

/// A run that is no longer in hand has nothing to note.
async fn note(runner: &Runner, run: &Run, command: Command) -> Result<()> {
    let mut ledger_tx = LedgerTx::of_own(&runner.workspace, run).await?;
    ledger_tx.decide(command).await?.ok();
    ledger_tx.tx.commit_unsynced().await
}

/// Nobody should take a mock's order for a real one, or a real one for a mock's.
pub fn which_were_mocks<'b>(config: &Config, backends: impl IntoIterator<Item = &'b str>) -> Text {
    let backends: BTreeSet<&str> = backends.into_iter().collect();
    let is_mock =
        |name: &str| config.backends.get(name).is_some_and(|own| own.address == Address::Mock);
    match backends.iter().filter(|name| is_mock(name)).count() {
        0 => Text::default(),
        mocks if mocks == backends.len() => text!("The backend was the mock."),
        _ => Text::join(
            " ",
            backends.into_iter().map(|backend| {
                if is_mock(backend) {
                    text!("{backend} was the mock.", backend)
                } else {
                    text!("{backend} was live.", backend)
                }
            }),
        ),
    }
}
