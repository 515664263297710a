//! A living plant: stock is used up, alerts arrive, and what the mock was asked for is delivered.

mod catalogue;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::business::Business;
use super::delivery::deliver;
use crate::client::Client;
use crate::mock::{Ledger, Order};
use crate::protocol::ask;

/// Ticks from an order to its delivery.
const LEAD_TIME: u64 = 6;
const SNAPSHOTS_KEPT: u64 = 500;
/// How many materials are drawn on in a tick, and how many get a routine delivery. Together they
/// raise about one alert in two ticks.
const DRAWS: usize = 22;
const RESTOCKS: usize = 6;
/// Routine deliveries never mend a shortage: that takes a dispatcher.
const RESTOCK: &str = "UPDATE materials SET current_stock = max(current_stock, round(safety_stock * 2.2)) \
                       WHERE sku = $1 AND current_stock >= safety_stock";
const CONSUME: &str = "UPDATE materials SET current_stock = max(0, current_stock - max(1, round(safety_stock * $1 / 100.0))) \
                       WHERE sku = $2";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "living-plant")]
pub struct Options {
    /// The same seed gives the same plant
    #[arg(long, default_value_t = 1, requires = "plant")]
    seed: u64,
    /// How often the plant uses stock and takes a snapshot
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = humantime::parse_duration, requires = "plant")]
    tick: Duration,
}

/// Turns a freshly written demo workspace into the plant's.
pub fn furnish(workspace: &Path, options: &Options) -> Result<()> {
    // Days pass in seconds here, so each new shortage is a new alert, and a minute is long overdue.
    let settings = workspace.join(crate::config::FILE);
    std::fs::write(
        &settings,
        std::fs::read_to_string(&settings)?
            .replace("hold: 30m", "hold: 0s")
            .replace("overdue: 48h", "overdue: 1m"),
    )?;
    catalogue::write(workspace, &mut Rng::with_seed(options.seed))
}

/// Runs until it is dropped. With `auto` the plant also dispatches.
pub async fn live(client: &Client, workspace: &Path, options: &Options, auto: bool) -> Result<()> {
    let business = Business::open(workspace).await?;
    let ledger = Ledger::of_workspace(workspace);
    let mut random = Rng::with_seed(options.seed);
    let mut under_way: VecDeque<(u64, Order)> = VecDeque::new();
    let mut orders_seen = 0;
    for tick in 1.. {
        tokio::time::sleep(options.tick).await;
        match ledger.orders_after(orders_seen)? {
            Some(orders) => {
                orders_seen += orders.len();
                under_way.extend(orders.into_iter().map(|order| (tick + LEAD_TIME, order)));
            }
            // The workspace was reset.
            None => (orders_seen, under_way) = (0, VecDeque::new()),
        }
        while let Some((_, order)) = under_way.pop_front_if(|(due, _)| *due <= tick) {
            deliver(&business, &order).await?;
            sqlx::query(RESTOCK).bind(recipient(&order)).execute(business.pool()).await?;
        }
        let awaited: Vec<&str> =
            under_way.iter().filter_map(|(_, order)| recipient(order)).collect();
        work_a_shift(&business, &mut random, &awaited).await?;
        client.ask(ask::Build {}).await?;
        if auto {
            handle_one(client, &mut random).await?;
        }
        if tick % SNAPSHOTS_KEPT == 0 {
            client.ask(ask::Prune { keep: SNAPSHOTS_KEPT as usize }).await?;
        }
    }
    Ok(())
}

fn recipient(order: &Order) -> Option<&str> {
    order.body.get("sku").or(order.body.get("from_sku"))?.as_str()
}

/// A material whose order is `awaited` is left alone, so that its delivery covers its shortage.
async fn work_a_shift(business: &Business, random: &mut Rng, awaited: &[&str]) -> Result<()> {
    let mut transaction = business.pool().begin().await?;
    for turn in 0..DRAWS + RESTOCKS {
        let (percent, sku) =
            (random.i64(4..20), catalogue::sku(random.usize(..catalogue::MATERIALS)));
        if !awaited.contains(&sku.as_str()) {
            let change = if turn < DRAWS {
                sqlx::query(CONSUME).bind(percent)
            } else {
                sqlx::query(RESTOCK)
            };
            change.bind(sku).execute(&mut *transaction).await?;
        }
    }
    Ok(transaction.commit().await?)
}

/// Any open alert, so that a blocked one at the head of the list holds nothing up.
async fn handle_one(client: &Client, random: &mut Rng) -> Result<()> {
    if let Some(target) = random.choice(client.ask(ask::Workload { again: false }).await?) {
        client.ask(ask::Run { target, ..Default::default() }).await?;
    }
    Ok(())
}
