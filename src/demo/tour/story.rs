//! What the tour shows, chapter by chapter. Every figure that it cites is read from the record.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::CAST;
use super::telling::Telling;
use crate::action::mock::Ledger;
use crate::console::{Action, Cue};
use crate::demo::business::Business;
use crate::demo::delivery::deliver;
use crate::demo::{REBIND_SQL, RESTORE_SQL};
use crate::domain::protocol::{
    Calendar, Date, Outcome, Selection, Target, Time, Window, ask, short_digest,
};
use crate::support::words::tr;

/// Where the workspace looks ahead, there is one more.
pub const CHAPTERS: usize = 13;
const REBOUND: &str = "MAT-002";
/// Two more parts run short on the way: one with two candidates, and one whose reply is lost.
const CONTESTED: &str = "MAT-004";
const UNLUCKY: &str = "MAT-005";
/// This one is not short yet.
const FORESEEN: &str = "MAT-006";
const STREAM_PATIENCE: Duration = Duration::from_secs(30);

pub async fn require_seed_data(telling: &Telling) -> Result<()> {
    let client = &telling.tour.client;
    let status = client.ask(ask::Status {}).await?;
    let changes = client.ask(ask::Changes { target: None, window: Window::first(1) }).await?;
    let open = client.ask(ask::Workload { again: false }).await?;
    let is_cast =
        open.len() == CAST.len() && open.iter().all(|target| CAST.contains(&target.key.as_str()));
    let (reset, tour) = (telling.stage.key(Action::Reset), telling.stage.key(Action::Tour));
    ensure!(
        status.runs == 0 && !status.source_changed && changes.is_empty() && is_cast,
        tr!(
            "The tour starts from the seed data. Run {reset} first, then press {tour}.",
            reset,
            tour
        )
    );
    Ok(())
}

pub async fn tell(telling: &mut Telling) -> Result<()> {
    let business = Business::open(&telling.tour.workspace).await?;
    three_routes(telling).await?;
    rebind(telling, &business).await?;
    show_one_prompt(telling).await?;
    refusal(telling).await?;
    choice(telling, &business).await?;
    lost_reply(telling, &business).await?;
    if telling.chapters > CHAPTERS {
        foresight(telling, &business).await?;
    }
    resolve(telling, &business).await?;
    stream(telling, &business).await?;
    scorecard(telling).await
}

async fn three_routes(telling: &mut Telling) -> Result<()> {
    telling.chapter(tr!("Three alerts, three routes"));
    telling.pause(tr!("Three materials are below their safety stock. One agent handles them all, yet each takes its own route: the knowledge network says which skills may handle which material.")).await?;

    telling.chapter(tr!("Swap in a substitute"));
    let text = tr!(
        "The battery cell is bound to `substitute_swap`, so its call goes to the MES. On the way, the gate checks it."
    );
    let order = telling.handle(CAST[0], text).await?;
    telling
        .pause(tr!("The agent picked a substitute, and the MES took the swap as `{order}`.", order))
        .await?;

    telling.chapter(tr!("Hurry a supplier"));
    let text = tr!(
        "The power module is bound to `supplier_expedite`, and its supplier can rush an order."
    );
    let order = telling.handle(CAST[1], text).await?;
    telling
        .pause(tr!(
            "The supplier portal took it as `{order}`. Same agent, same procedure, another skill.",
            order
        ))
        .await?;

    telling.chapter(tr!("Place an order"));
    let text = tr!("The connector is bound to `standard_replenish`: a plain purchase order.");
    let order = telling.handle(CAST[2], text).await?;
    telling.pause(tr!("The ERP issued `{order}`. Three alerts reached three systems, and no code chose between them.", order)).await
}

async fn rebind(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("A route is data"));
    telling.stage.cue(Cue::Select(REBOUND.to_owned()));
    telling.caption.code = Some(REBIND_SQL.to_owned());
    telling.pause(tr!("Purchasing wants no more rush fees. Next, one line of SQL runs in the business database:")).await?;
    let before = telling.tour.client.ask(ask::Status {}).await?.snapshot;
    business.execute(REBIND_SQL).await?;

    telling.chapter(tr!("Refresh the snapshot"));
    let key = telling.stage.key(Action::Refresh);
    telling.say(
        tr!("The header says that the source has changed, but Candidates has not: the agent sees only the snapshot."),
        tr!("Press `{key}` to take a new snapshot, and watch Candidates.", key),
    );
    telling.await_press(Action::Refresh, |scene| scene.snapshot > before).await?;

    telling.chapter(tr!("The route has changed"));
    let text = tr!(
        "The route now leads to `standard_replenish`. The part was handled before, so the preview warns you."
    );
    let order = telling.handle(REBOUND, text).await?;
    telling.pause(tr!("This time the ERP issued `{order}`. The old branch is dark: `supplier_expedite` is no longer bound.", order)).await
}

/// With a model: the routes differed, and what it was told did not.
async fn show_one_prompt(telling: &mut Telling) -> Result<()> {
    let runs = telling.tour.client.ask(ask::Runs::default()).await?;
    let digests: Vec<String> = runs.into_iter().filter_map(|run| run.prompt_digest).collect();
    let Some(digest) = digests.first().filter(|first| digests.iter().all(|other| other == *first))
    else {
        return Ok(());
    };
    let (count, digest, key) =
        (digests.len(), short_digest(digest), telling.stage.key(Action::ShowPrompt));
    telling.pause(tr!("The model got one and the same prompt, `{digest}`, in all {count} runs. It names no skill: `{key}` shows it.", digest, count, key)).await
}

fn orders(telling: &Telling) -> Result<usize> {
    Ok(Ledger::of_workspace(&telling.tour.workspace).orders()?.len())
}

async fn refusal(telling: &mut Telling) -> Result<()> {
    telling.chapter(tr!("The gate says no"));
    telling.stage.cue(Cue::Select(REBOUND.to_owned()));
    telling
        .pause(tr!(
            "What if somebody insists? Next, the tour asks for `supplier_expedite` all the same."
        ))
        .await?;
    let before = orders(telling)?;
    let skill = Some("supplier_expedite".to_owned());
    let request =
        ask::Run { target: Target::key(REBOUND), again: true, skill, ..Default::default() };
    let run = telling.show_run(request).await?;
    ensure!(run.outcome == Outcome::Blocked, run.reason);
    let count = orders(telling)? - before;
    telling.pause(tr!("The gate refused it, and the mock got `{count}` new orders. The gate is code, so no prompt can talk it round.", count)).await
}

async fn run_short(
    telling: &Telling,
    business: &Business,
    row: [&str; 3],
    skills: &[&str],
) -> Result<()> {
    let insert = "INSERT INTO materials (sku, name, supplier_id, current_stock, safety_stock,
        unit_price, daily_use, lead_time_days) VALUES ($1, $2, $3, 20, 100, 4, 10, 7)";
    sqlx::query(insert).bind(row[0]).bind(row[1]).bind(row[2]).execute(business.pool()).await?;
    let client = &telling.tour.client;
    client.ask(ask::Build {}).await?;
    let selection = Selection::Keys(vec![Target::key(row[0])]);
    let skills = skills.iter().map(ToString::to_string).collect();
    client.ask(ask::Bind { selection, skills, reason: None, expect: None, dry_run: false }).await?;
    let snapshot = client.ask(ask::Build {}).await?.snapshot;
    telling.stage.until(|scene| scene.snapshot >= snapshot).await
}

async fn choice(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("Two candidates"));
    let skills = ["standard_replenish", "supplier_expedite"];
    run_short(telling, business, [CONTESTED, &tr!("Relay"), "SUP-2"], &skills).await?;
    let asked = ask::Candidates { target: Target::key(CONTESTED), at: None };
    let why = telling.tour.client.ask(asked).await?.why.map(|why| why.to_string());
    let text = tr!(
        "A relay runs short, and two skills qualify: a plain order is cheaper, and a rush is sooner."
    );
    let order = telling.handle(CONTESTED, text).await?;
    let why = why.unwrap_or_else(|| tr!("This workspace's rule has no `choose`, so the first one bound goes, unless you pick another."));
    telling.pause(format!("`{order}`. {why}")).await
}

async fn lost_reply(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("The line goes dead"));
    run_short(telling, business, [UNLUCKY, &tr!("Fuse"), "SUP-3"], &["standard_replenish"]).await?;
    let before = orders(telling)?;
    Ledger::of_workspace(&telling.tour.workspace).lose_next_reply(true)?;
    let text =
        tr!("One more order. This time the ERP will take it, and then the connection will drop.");
    telling.handle(UNLUCKY, text).await?;
    telling.pause(tr!("No reply came, so the run is `unknown`, and not failed. Next, the tour does what anyone would: it tries again.")).await?;
    let request = ask::Run { target: Target::key(UNLUCKY), ..Default::default() };
    telling.show_run(request).await?;
    let count = orders(telling)? - before;
    telling.pause(tr!("The same call went out with the same key, and the ERP knew it. Orders that it holds for this part: `{count}`.", count)).await
}

async fn foresight(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("Nine days ahead"));
    telling.caption.is_on_chart = true;
    let due = Date(Calendar::current().date(Time::now()).0 + 9);
    let rows = "INSERT INTO materials (sku, name, supplier_id, bound_skill_id, current_stock, safety_stock,
        unit_price, daily_use, lead_time_days) VALUES ($1, $2, 'SUP-3', 'standard_replenish', 300, 50, 2, 0, 9),
        ('ASM-1', $3, NULL, NULL, 0, 0, NULL, 0, 0), ('PRD-1', $4, NULL, NULL, 0, 0, NULL, 0, 0)";
    let rows = sqlx::query(rows).bind(FORESEEN).bind(tr!("Capacitor"));
    rows.bind(tr!("Power board")).bind(tr!("Wall charger")).execute(business.pool()).await?;
    business
        .execute(&format!(
            "INSERT INTO bom VALUES ('PRD-1', 'ASM-1', 1), ('ASM-1', '{FORESEEN}', 4);
             INSERT INTO jobs VALUES ('MO-1042', 'PRD-1', 100, '{due}')"
        ))
        .await?;
    let client = telling.tour.client.clone();
    let snapshot = client.ask(ask::Build {}).await?.snapshot;
    telling.stage.until(|scene| scene.snapshot >= snapshot).await?;
    telling.stage.cue(Cue::Select(FORESEEN.to_owned()));
    let forecast = || client.ask(ask::Forecast { target: Target::key(FORESEEN) });
    let before = forecast().await?;
    let (stock, floor) = (before.movements.first().context("it has no stock")?.level, before.floor);
    let (job, days) = (before.shortage.stopped(), before.shortage.ahead.out_in.unwrap_or_default());
    let key = telling.stage.key(Action::Stops);
    telling.pause(tr!("The capacitor has {stock} in stock, well above its safety stock of {floor}. Yet in {days} days it will stop `{job}`, through the bill of materials. `{key}` draws the way.", stock, floor, days, job, key)).await?;
    let order = telling
        .handle(FORESEEN, tr!("An order takes just as long, so today is the day to place it."))
        .await?;
    let count = forecast().await?.shortage.stops.len();
    telling.pause(tr!("`{order}` is due on the day that it is needed. Orders that the part still stops: `{count}`.", order, count)).await
}

async fn resolve(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("The goods arrive"));
    telling.pause(tr!("The alerts are handled, not resolved: only the data can say that a shortage is over. Next, the mock delivers.")).await?;
    telling.stage.cue(Cue::ShowResolved);
    telling.stage.cue(Cue::Select(REBOUND.to_owned()));
    for order in Ledger::of_workspace(&telling.tour.workspace).orders()? {
        deliver(business, &order).await?;
    }
    let count = telling.tour.client.ask(ask::Build {}).await?.alerts_resolved;
    telling.pause(tr!("Stock is back, and {count} alerts resolved.", count)).await
}

async fn stream(telling: &mut Telling, business: &Business) -> Result<()> {
    telling.chapter(tr!("Follow the source"));
    telling.stage.cue(Cue::Select(REBOUND.to_owned()));
    let [key, yes] = [Action::SwitchSync, Action::Confirm].map(|action| telling.stage.key(action));
    let prompt = tr!("Press `{key}` to switch to streaming, and then `{yes}`.", key, yes);
    // The person may switch back while they read.
    loop {
        telling.caption.code = None;
        let text =
            tr!("So far, each change waited for a refresh. Streaming takes it in as it commits.");
        telling.say(text, prompt.clone());
        telling.await_press(Action::SwitchSync, |scene| scene.streaming).await?;

        telling.caption.code = Some(RESTORE_SQL.to_owned());
        telling.pause(tr!("The header says that the stream is connected. Next, the power module runs short again and is rebound. Watch Candidates:")).await?;
        if telling.stage.scene().streaming {
            break;
        }
    }
    let before = telling.tour.client.ask(ask::Status {}).await?.snapshot;
    business.execute(RESTORE_SQL).await?;
    let arrived = telling.stage.until(|scene| scene.snapshot > before);
    let arrived = tokio::time::timeout(STREAM_PATIENCE, arrived).await;
    arrived.ok().with_context(|| tr!("the stream did not bring the change"))??;
    telling.caption.code = None;
    telling.pause(tr!("The route changed with no refresh.")).await
}

async fn scorecard(telling: &mut Telling) -> Result<()> {
    telling.chapter(tr!("The mock's own count"));
    let client = &telling.tour.client;
    let orders = Ledger::of_workspace(&telling.tour.workspace).orders()?;
    let distinct: HashSet<_> = orders.iter().map(|order| (&order.path, &order.body)).collect();
    let calls = client.ask(ask::Calls::default()).await?;
    let is_cleared = |key: &String| calls.iter().any(|call| call.idempotency_key == *key);
    let unasked =
        orders.iter().filter(|order| !order.idempotency_key.as_ref().is_some_and(is_cleared));
    let figures = [
        (orders.len(), tr!("orders")),
        (orders.len() - distinct.len(), tr!("twice")),
        (unasked.count(), tr!("out of bounds")),
        (calls.iter().filter(|call| call.attempts > 1).count(), tr!("lost reply mended")),
    ];
    telling.caption.figures = figures.map(|(count, label)| (count.to_string(), label)).into();

    let [bind, help, key] =
        [Action::EditBindings, Action::Help, Action::Tour].map(|action| telling.stage.key(action));
    let nudges = telling.stage.scene().nudges;
    telling.say(
        tr!("The console is yours: `{bind}` edits bindings, `{help}` lists every key.", bind, help),
        tr!("Press `{key}` to end the tour.", key),
    );
    telling.stage.until(|scene| scene.nudges > nudges).await
}
