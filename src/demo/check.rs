//! The demo's story with no terminal. Each claim is held against what the mock itself received.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::REBIND_SQL;
use super::business::Business;
use crate::action::mock::Ledger;
use crate::domain::protocol::{Outcome, RunRecord, Target, ask};
use crate::engine::client::{Client, Options};

#[derive(Serialize)]
pub struct Claim {
    pub holds: bool,
    pub claim: String,
    /// What was found.
    pub seen: String,
}

struct Story<'s> {
    client: &'s Client,
    ledger: Ledger,
    orders_seen: usize,
    report: &'s mut dyn FnMut(Claim) -> Result<()>,
}

pub async fn run(options: Options, report: &mut dyn FnMut(Claim) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    super::workspace::write(folder.path())?;
    let client = Client::open(folder.path(), options).await?;
    let told = Story {
        client: &client,
        ledger: Ledger::of_workspace(folder.path()),
        orders_seen: 0,
        report,
    }
    .tell(folder.path())
    .await;
    client.close().await.and(told)
}

impl Story<'_> {
    async fn tell(&mut self, workspace: &Path) -> Result<()> {
        let mut keys: Vec<String> = self
            .client
            .ask(ask::Alerts::default())
            .await?
            .rows
            .into_iter()
            .map(|alert| alert.key)
            .collect();
        keys.sort();
        self.claim(
            "three materials are low, and nothing has been sent",
            keys == ["MAT-001", "MAT-002", "MAT-003"],
            keys.join(", "),
            None,
        )?;

        let routes = [
            (
                "MAT-001",
                "substitute_swap",
                "/mes/swap",
                json!({"from_sku": "MAT-001", "to_sku": "SUB-001A", "qty": 60}),
            ),
            (
                "MAT-002",
                "supplier_expedite",
                "/supplier/expedite",
                json!({"sku": "MAT-002", "supplier_id": "SUP-2", "sla_hours": 36}),
            ),
            (
                "MAT-003",
                "standard_replenish",
                "/procurement/order",
                json!({"sku": "MAT-003", "qty": 65}),
            ),
        ];
        for (key, skill, path, mut body) in routes {
            let run = self.handle(key, false).await?;
            // The one free input, which a model may choose.
            if let Some(hours) = run.inputs.get("sla_hours").filter(|_| run.tokens.is_some()) {
                body["sla_hours"] = hours.clone();
            }
            self.claim(
                &format!("{key} takes {skill}"),
                is_verified(&run, skill),
                &run.reason,
                Some((path, body)),
            )?;
        }
        let repeat = self.handle("MAT-002", false).await?;
        self.claim(
            "handling MAT-002 a second time sends nothing",
            repeat.outcome == Outcome::Skipped,
            &repeat.reason,
            None,
        )?;

        let business = Business::open(workspace).await?;
        let changed = business.execute(REBIND_SQL).await?;
        business.pool().close().await;
        let is_ahead = self.client.ask(ask::Status {}).await?.source_changed;
        self.claim(
            "plain SQL rebinds one row, and the source is ahead of the snapshot",
            changed == 1 && is_ahead,
            REBIND_SQL,
            None,
        )?;
        let before = self.candidates("MAT-002").await?;
        self.claim(
            "before `build`, MAT-002 still routes to supplier_expedite",
            before == "supplier_expedite",
            &before,
            None,
        )?;
        self.client.ask(ask::Build {}).await?;
        let after = self.candidates("MAT-002").await?;
        self.claim(
            "after `build`, MAT-002 routes to standard_replenish",
            after == "standard_replenish",
            &after,
            None,
        )?;

        let again = self.handle("MAT-002", true).await?;
        let order = ("/procurement/order", json!({"sku": "MAT-002", "qty": 90}));
        self.claim(
            "`run MAT-002 --again` orders 90",
            is_verified(&again, "standard_replenish"),
            &again.reason,
            Some(order),
        )?;
        let sentence = crate::support::words::tr!(
            "{skill} would qualify but is not bound.",
            skill = "supplier_expedite"
        );
        let is_said = again.explanation.to_string().contains(&sentence);
        self.claim(
            "its explanation names the skill it passed over",
            is_said,
            if is_said { sentence } else { again.explanation.to_string() },
            None,
        )
    }

    /// It holds only if, since the last claim, the mock has received exactly `order` and nothing else.
    fn claim(
        &mut self,
        claim: &str,
        holds: bool,
        seen: impl std::fmt::Display,
        order: Option<(&str, Value)>,
    ) -> Result<()> {
        let orders = self.ledger.orders_after(self.orders_seen)?.unwrap_or_default();
        let received: Vec<(&str, Value)> =
            orders.iter().map(|order| (order.path.as_str(), order.body.clone())).collect();
        self.orders_seen += orders.len();
        let holds = holds && received == Vec::from_iter(order);
        let calls: Vec<String> = received
            .iter()
            .map(|(path, body)| format!("the mock received POST {path} {body}"))
            .collect();
        let seen = if holds && !calls.is_empty() {
            calls.join("; ")
        } else {
            [vec![seen.to_string()], calls].concat().join("; ")
        };
        (self.report)(Claim { holds, claim: claim.to_owned(), seen })
    }

    async fn handle(&self, key: &str, again: bool) -> Result<RunRecord> {
        self.client.ask(ask::Run { target: Target::key(key), again, ..ask::Run::default() }).await
    }

    async fn candidates(&self, key: &str) -> Result<String> {
        let set = self.client.ask(ask::Candidates { target: Target::key(key), at: None }).await?;
        Ok(set
            .candidates
            .into_iter()
            .map(|candidate| candidate.skill)
            .collect::<Vec<_>>()
            .join(", "))
    }
}

fn is_verified(run: &RunRecord, skill: &str) -> bool {
    run.outcome == Outcome::Verified && run.skill.as_deref() == Some(skill)
}
