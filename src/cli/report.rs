//! `report`: what was sent, and what it cost.

use anyhow::Result;

use super::output::{self, Output, or_dash, when};
use crate::client::Client;
use crate::protocol::{Outlay, ask};

pub async fn run(asked: ask::ReportCsv, csv: bool, client: &Client, out: &Output) -> Result<()> {
    if csv {
        return output::write(&client.ask(asked).await?);
    }
    let ask::ReportCsv { since, by } = asked;
    let currency = &client.ask(ask::Status {}).await?.currency;
    if let Some(by) = by {
        let heading = by.to_uppercase();
        let totals = client.ask(ask::Totals { since, by }).await?;
        return out.table(&totals, "Nothing was sent.", [&heading, "RUNS", "COST"], |row| {
            [row.group.clone(), row.outlay.runs.to_string(), row.outlay.total(currency).to_string()]
        });
    }
    let sent = client.ask(ask::Report { since }).await?;
    let headings = ["RUN", "AT", "KEY", "SKILL", "SUMMARY", "COST", "OUTCOME"];
    out.table(&sent, "Nothing was sent.", headings, |row| {
        [
            row.run.to_string(),
            when(row.at),
            row.key.clone(),
            or_dash(row.skill.as_ref()),
            or_dash(row.quote.summary.as_ref()),
            or_dash(row.quote.cost.map(|cost| cost.money(currency))),
            row.outcome.to_string(),
        ]
    })?;
    if sent.is_empty() {
        return Ok(());
    }
    out.say(&format!("In all: {}", Outlay::of(sent.iter().map(|row| &row.quote)).total(currency)))
}
