//! `ahead`: what will be short, and one part's movements.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::arguments::OfType;
use super::output::{self, Output, PAGE, or_dash};
use crate::domain::protocol::{Forecast, Shortage, Window, ask};
use crate::engine::client::Client;
use crate::support::words::tr;

#[derive(Args)]
pub struct Ahead {
    /// List this part's movements instead, each with the level after it
    key: Option<String>,
    #[command(flatten)]
    of: OfType,
    /// List only those that are short within so many days
    #[arg(long, value_name = "DAYS", conflicts_with = "key", value_parser = |days: &str| days.trim_end_matches('d').parse::<u32>())]
    within: Option<u32>,
}

pub async fn run(
    Ahead { key, of, within }: Ahead,
    client: &Client,
    out: &Output,
) -> Result<ExitCode> {
    match key {
        Some(key) => movements(&client.ask(ask::Forecast { target: of.target(&key) }).await?, out)?,
        None => shortages(within, client, out).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn shortages(within: Option<u32>, client: &Client, out: &Output) -> Result<()> {
    let offset = std::cell::Cell::new(0);
    let page = |_: Option<&Shortage>| {
        let window = Window { offset: offset.replace(offset.get() + PAGE.limit), ..PAGE };
        async move {
            let found = client.ask(ask::Ahead { within, window }).await?;
            for part in &found.first_not_evaluated {
                output::warn(&format!(
                    "{}: {}",
                    tr!("{key} is not evaluated", key = part.key),
                    part.reason
                ));
            }
            if found.not_evaluated > i64::try_from(found.first_not_evaluated.len())? {
                output::warn(&tr!("{count} not evaluated", count = found.not_evaluated));
            }
            Ok(found.page.rows)
        }
    };
    let headings = [
        tr!("KEY"),
        tr!("NAME"),
        tr!("SHORT ON"),
        tr!("RUNS OUT"),
        tr!("ORDER TODAY"),
        tr!("IN ALL"),
        tr!("STOPS"),
    ];
    let cells = |part: &Shortage| {
        let ahead = &part.ahead;
        [
            part.key.clone(),
            part.name.clone(),
            or_dash(ahead.short_on),
            or_dash(ahead.out_on),
            ahead.need.to_string(),
            ahead.total.to_string(),
            part.stopped(),
        ]
    };
    out.paged_table(page, &tr!("Nothing will be short."), headings, cells).await
}

fn movements(Forecast { shortage, floor, movements }: &Forecast, out: &Output) -> Result<()> {
    let headings = [tr!("DATE"), tr!("QTY"), tr!("LEVEL"), String::new(), tr!("CAUSE")];
    out.table(movements, "", headings, |movement| {
        let advice = movement.advice.map(|advice| format!(", {}", advice.words()));
        let mark = if movement.level < *floor { "!" } else { "" };
        [
            movement.date.to_string(),
            movement.qty.to_string(),
            movement.level.to_string(),
            mark.to_owned(),
            movement.what() + &advice.unwrap_or_default(),
        ]
    })?;
    out.say(&format!("{}: {}", shortage.key, shortage.ahead.verdict()))?;
    for stop in &shortage.stops {
        out.say(&format!(
            "    {}",
            tr!(
                "stops {name} on {date}: {way}",
                name = stop.name,
                date = stop.date,
                way = stop.via.join(" → ")
            )
        ))?;
    }
    Ok(())
}
