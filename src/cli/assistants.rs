//! `ask`, and `agent ...`

use std::process::ExitCode;

use anyhow::Result;

use super::arguments::{AgentCommand, Ask};
use super::names::name_of;
use super::output::{self, Column, Output, or_dash, when};
use crate::domain::protocol::{AssistantNote, AssistantSummary, Preview, RunRecord, Turn, ask};
use crate::engine::client::{self, Client};
use crate::support::words::{localized, tr};

pub async fn ask(
    Ask { text, agent, about, of, file, new, trace, history }: Ask,
    client: &Client,
    out: &Output,
) -> Result<ExitCode> {
    if history {
        let turns = client.ask(ask::Conversation { agent }).await?;
        for turn in &turns {
            out.record(turn, |turn| {
                [vec![format!("> {}", turn.question)], lines(turn, trace), vec![String::new()]]
                    .concat()
            })?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let about = about.map(|key| of.target(&key));
    if let Some(target) = about.clone() {
        client.ask(ask::Neighbourhood { target }).await?;
    }
    let files = file.iter().map(|path| client::given_file(None, path)).collect::<Result<_>>()?;
    let answer =
        client.ask(ask::Question { text: text.join(" "), agent, about, new, files }).await?;
    answer.warnings.iter().for_each(|warning| output::warn(warning));
    out.record(&answer, |answer| lines(answer, trace))?;
    if let Some(run) = answer.drafted.as_ref().filter(|_| !out.json && !file.is_empty()) {
        super::plans::show(run.run, None, client, out).await?;
        out.say(&tr!("Afterwards, `plan {run} --out DIR` saves what it made.", run = run.run))?;
    }
    Ok(super::runs::status(file.is_empty() || answer.drafted.is_some()))
}

fn lines(answer: &Turn, with_trace: bool) -> Vec<String> {
    let steps = answer.trace.iter().filter(|_| with_trace).flat_map(super::runs::step);
    let mut lines: Vec<String> = steps.chain(answer.answer.lines().map(str::to_owned)).collect();
    for citation in answer.citations.iter().filter(|citation| !citation.retrieved) {
        let flag = tr!("[{id}] was never retrieved; do not rely on it.", id = citation.id);
        lines.push(format!("✗ {flag}"));
    }
    lines.extend(answer.preview.iter().flat_map(preview));
    if let Some(RunRecord { run, reason, .. }) = &answer.drafted {
        lines.push(tr!(
            "{reason} `plan {run}` shows it, and `approve {run}` starts it.",
            reason,
            run
        ));
    }
    lines
}

fn preview(
    Preview { candidates, skill, outcome, reason, call, earlier, .. }: &Preview,
) -> Vec<String> {
    let key = &candidates.key;
    let next = match (call, earlier) {
        (None, _) => None,
        (Some(_), None) => Some(tr!("Nothing was sent. `run {key}` handles it.", key)),
        (Some(_), Some(run)) => Some(tr!(
            "Nothing was sent. Run {run} came first and is {outcome}; `run {key} --again` acts \
             once more.",
            run = run.run,
            outcome = name_of(run.outcome),
            key
        )),
    };
    let outcome = name_of(outcome);
    [String::new(), format!("{key}  {}  {outcome}  {reason}", or_dash(skill.as_ref()))]
        .into_iter()
        .chain(next)
        .collect()
}

pub async fn run(command: AgentCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    let notes = match command {
        AgentCommand::List => {
            let columns: [Column<AssistantSummary>; _] = [
                (tr!("AGENT"), &|row| row.agent.clone()),
                (tr!("MODEL"), &|row| or_dash(row.model.as_ref())),
                (tr!("SKILLS"), &|row| row.skills.join(", ")),
                (tr!("DESCRIPTION"), &|row| localized(&row.description).to_owned()),
            ];
            out.list(&client.ask(ask::Assistants {}).await?, &tr!("No assistants."), columns)?;
            return Ok(ExitCode::SUCCESS);
        }
        AgentCommand::Notes { agent } => client.ask(ask::AssistantNotes { agent }).await?,
        AgentCommand::Remember { agent, note } => {
            vec![client.ask(ask::Remember { agent: Some(agent), note }).await?]
        }
        AgentCommand::Forget { id } => vec![client.ask(ask::Forget { id }).await?],
    };
    let columns: [Column<AssistantNote>; _] = [
        (tr!("ID"), &|note| note.id.to_string()),
        (tr!("TIME"), &|note| when(note.at)),
        (tr!("BY"), &|note| note.actor.clone()),
        (tr!("NOTE"), &|note| note.note.clone()),
    ];
    out.list(&notes, &tr!("No notes. Each assistant has its own: `agent notes NAME`."), columns)?;
    Ok(ExitCode::SUCCESS)
}
