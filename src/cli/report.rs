//! `report`: what was sent, and what it cost.

use anyhow::Result;

use super::names::name_of;
use super::output::{self, Output, or_dash, when};
use crate::domain::protocol::{OutlaySum, SentRun, ask};
use crate::engine::client::Client;
use crate::support::words::tr;

pub async fn run(asked: ask::ReportCsv, csv: bool, client: &Client, out: &Output) -> Result<()> {
    if csv {
        return output::write(&client.ask(asked).await?);
    }
    let ask::ReportCsv { since, by } = asked;
    let currency =
        &if out.json { String::new() } else { client.ask(ask::Status {}).await?.currency };
    if let Some(by) = by {
        let heading = match by.as_str() {
            "day" => tr!("DAY"),
            "skill" => tr!("SKILL"),
            "backend" => tr!("BACKEND"),
            "actor" => tr!("ACTOR"),
            "key" => tr!("KEY"),
            property => property.to_uppercase(),
        };
        let headings = [heading, tr!("RUNS"), tr!("COST")];
        let totals = client.ask(ask::Totals { since, by }).await?;
        return out.table(&totals, &tr!("Nothing was sent."), headings, |row| {
            [row.group.clone(), row.outlay.runs.to_string(), row.outlay.total(currency).to_string()]
        });
    }
    let page_after = |last: Option<&SentRun>| {
        let after = last.map(|last| (last.at, last.run));
        client.ask(ask::Report { since: since.clone(), after, window: output::PAGE })
    };
    let headings = [
        tr!("RUN"),
        tr!("AT"),
        tr!("KEY"),
        tr!("NUMBER"),
        tr!("SKILL"),
        tr!("SUMMARY"),
        tr!("COST"),
        tr!("OUTCOME"),
    ];
    let mut sum = OutlaySum::default();
    let cells = |row: &SentRun| {
        sum.add(&row.quote);
        [
            row.run.to_string(),
            when(row.at),
            row.key.clone(),
            or_dash(row.number.as_ref()),
            or_dash(row.skill.as_ref()),
            or_dash(row.quote.summary.as_ref()),
            or_dash(row.quote.cost.map(|cost| cost.money(currency))),
            name_of(row.outcome),
        ]
    };
    out.paged_table(page_after, &tr!("Nothing was sent."), headings, cells).await?;
    let outlay = sum.outlay();
    if outlay.runs == 0 {
        return Ok(());
    }
    out.say(&tr!("In all: {total}", total = outlay.total(currency)))
}
