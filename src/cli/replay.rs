//! `replay`: past decisions, beside what would be decided today.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::output::{Output, aligned, when};
use crate::domain::protocol::{Decided, REPLAYED_SINCE, ReplaySum, Replayed, ask};
use crate::engine::client::Client;
use crate::support::words::tr;

#[derive(Args)]
pub struct Replay {
    /// Go back this far: a length of time, such as 7d, or a date
    #[arg(long, value_name = "TIME", default_value = REPLAYED_SINCE)]
    since: String,
    /// Take only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Decide by the built-in policy, even if a model is connected
    #[arg(long)]
    built_in: bool,
    /// Print only the totals
    #[arg(long)]
    totals: bool,
}

pub async fn run(options: Replay, client: &Client, out: &Output) -> Result<ExitCode> {
    let Replay { since, limit, built_in, totals: only_totals } = options;
    let currency =
        &if out.json { String::new() } else { client.ask(ask::Status {}).await?.currency };
    let side = |decided: &Decided| format!("{} {}", decided.choice(), decided.terms(currency));
    let mut cells = |row: &Replayed| {
        [
            row.run.to_string(),
            when(row.at),
            row.key.clone(),
            row.agrees.map_or("-".to_owned(), |agrees| if agrees { tr!("yes") } else { tr!("no") }),
            side(&row.then),
            row.now.as_ref().map_or("-".to_owned(), side),
            row.remark(),
        ]
    };
    let headings =
        [tr!("RUN"), tr!("AT"), tr!("KEY"), tr!("AGREES"), tr!("THEN"), tr!("NOW"), String::new()];

    let mut asked = ask::Replay { since: Some(since), newest: limit, built_in, after: None };
    let (mut sum, mut widths) = (ReplaySum::default(), None);
    let policy = loop {
        let page = client.ask(asked.clone()).await?;
        page.decisions.iter().for_each(|decision| sum.add(decision));
        if !only_totals && !page.decisions.is_empty() {
            out.table_part(&page.decisions, &mut widths, "", &headings, &mut cells)?;
        }
        asked.after = page.next;
        if page.next.is_none() {
            break page.policy;
        }
    };
    if only_totals || !out.json {
        out.record(&sum.totals(), |totals| {
            if totals.decisions == 0 {
                return vec![tr!("Nothing was decided in that time.")];
            }
            let count = totals.decisions;
            let mut lines = Vec::from_iter((!only_totals).then(String::new));
            lines.push(tr!("Decisions: {count}. Policy now: {policy}.", count, policy));
            lines.extend(aligned(totals.figures(currency).into_iter().map(Into::into)));
            lines
        })?;
    }
    Ok(ExitCode::SUCCESS)
}
