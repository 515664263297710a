//! `report`: what was sent, and what it cost.

use anyhow::Result;

use super::names::name_of;
use super::output::{self, Output, or_dash, when};
use crate::client::Client;
use crate::protocol::{Outlay, ask};
use crate::words::tr;

pub async fn run(asked: ask::ReportCsv, csv: bool, client: &Client, out: &Output) -> Result<()> {
    if csv {
        return output::write(&client.ask(asked).await?);
    }
    let ask::ReportCsv { since, by } = asked;
    let currency = &client.ask(ask::Status {}).await?.currency;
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
    let sent = client.ask(ask::Report { since }).await?;
    let headings = [
        tr!("RUN"),
        tr!("AT"),
        tr!("KEY"),
        tr!("SKILL"),
        tr!("SUMMARY"),
        tr!("COST"),
        tr!("OUTCOME"),
    ];
    out.table(&sent, &tr!("Nothing was sent."), headings, |row| {
        [
            row.run.to_string(),
            when(row.at),
            row.key.clone(),
            or_dash(row.skill.as_ref()),
            or_dash(row.quote.summary.as_ref()),
            or_dash(row.quote.cost.map(|cost| cost.money(currency))),
            name_of(row.outcome),
        ]
    })?;
    if sent.is_empty() {
        return Ok(());
    }
    let total = Outlay::of(sent.iter().map(|row| &row.quote)).total(currency);
    out.say(&tr!("In all: {total}", total))
}
