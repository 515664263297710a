//! A living plant: products are made, stock is used up, alerts arrive, and what the mock was asked
//! for is delivered, sometimes late and sometimes never.

mod catalogue;
mod deliveries;
mod production;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use self::deliveries::Deliveries;
use super::business::Business;
use crate::action::mock::Ledger;
use crate::domain::protocol::{Calendar, Time, ask};
use crate::engine::client::Client;

const TICKS_PER_DAY: u64 = 6;
const SNAPSHOTS_KEPT: u64 = 500;
/// `$1` is today's share of the usual use, in percent.
const CONSUME: &str = "UPDATE materials
    SET current_stock = max(0, current_stock - round(daily_use * $1 / 100.0)) WHERE sku = $2";

/// A unit that is missing on the line is reckoned at ten times its price.
pub const CHOOSE: &str = "
    choose: >-
      candidate.cost + 10 * material.unit_price *
      max([candidate.lead_time * material.daily_use - material.current_stock, 0])
    because:
      en: 'Stock lasts {round(material.current_stock / material.daily_use, 1)} days; {runner_up.skill} takes {round(runner_up.lead_time, 1)}.'
      zh: '库存可用 {round(material.current_stock / material.daily_use, 1)} 天；{runner_up.skill} 需要 {round(runner_up.lead_time, 1)} 天。'";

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

pub(super) fn edit(file: &Path, changes: &[(&str, &str)]) -> Result<()> {
    let mut text = std::fs::read_to_string(file)?;
    for (old, new) in changes {
        text = text.replace(old, new);
    }
    Ok(std::fs::write(file, text)?)
}

/// Turns a freshly written demo workspace into the plant's.
pub fn furnish(workspace: &Path, options: &Options, auto: bool) -> Result<()> {
    // Days pass in seconds here, so every length of time is scaled to the tick.
    let ticks = |count: u64| format!("{}ms", options.tick.as_millis() * u128::from(count));
    let mode = if auto { "auto" } else { "manual" };
    let now = Time::now();
    let day_zero = jiff::Timestamp::from_millisecond(now.0)?;
    let dispatch = format!(
        "dispatch: {mode}\ncurrency: EUR\nday_zero: '{day_zero}'\nday: {}\nauto: {{rate: 20, per: {}, gather: {}, repeats: 1000}}",
        ticks(TICKS_PER_DAY),
        ticks(1),
        ticks(2)
    );
    edit(
        &workspace.join(crate::config::FILE),
        &[
            ("hold: 30m", &format!("hold: 0s{CHOOSE}")),
            ("overdue: 48h", &format!("overdue: {}", ticks(10 * TICKS_PER_DAY))),
            ("{url: mock}", &format!("{{url: mock, shown_after: {}}}", ticks(3))),
            ("dispatch: manual", &dispatch),
        ],
    )?;
    super::factory::furnish(workspace)?;
    catalogue::write(workspace, Calendar::default().date(now), &mut Rng::with_seed(options.seed))
}

/// Runs until it is dropped. It sends nothing: that is for people, or for automatic dispatch.
pub async fn live(client: &Client, workspace: &Path, options: &Options) -> Result<()> {
    let business = Business::open(workspace).await?;
    let mut deliveries = Deliveries::of(Ledger::of_workspace(workspace));
    let mut random = Rng::with_seed(options.seed);
    for tick in 1.. {
        tokio::time::sleep(options.tick).await;
        let mut transaction = business.pool().begin_with("BEGIN IMMEDIATE").await?;
        deliveries.advance(&mut transaction, tick, &mut random).await?;
        production::advance(&mut transaction, Calendar::current().date(Time::now()), &mut random)
            .await?;
        // Each part is drawn on once a day.
        let turn = (tick % TICKS_PER_DAY) as usize;
        for place in (turn..catalogue::MATERIALS).step_by(TICKS_PER_DAY as usize) {
            let draw = sqlx::query(CONSUME).bind(random.i64(20..180)).bind(catalogue::sku(place));
            draw.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        client.ask(ask::Build {}).await?;
        if tick % SNAPSHOTS_KEPT == 0 {
            client.ask(ask::Prune { keep: SNAPSHOTS_KEPT as usize }).await?;
        }
    }
    Ok(())
}
