//! Has a network with `columns: used` read what the files and the state use, as soon as they do.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use tokio::sync::OnceCell;

use super::Engine;
use super::definition::skill_folders;
use crate::config::Config;
use crate::data::graph;
use crate::data::store::{Row, Store, sql};
use crate::domain::bkn::{Columns, Network};
use crate::domain::expr::{Expr, Reach};
use crate::domain::protocol::Notice;
use crate::domain::skill::Skill;
use crate::routing::alert::{Choose, Rule};
use crate::routing::registry::Registry;
use crate::support::words::tr;

/// What one engine has done about the columns in use.
pub struct Memory {
    /// The [`stamp`] at which it last found that it reads all that the state uses.
    stamp: AtomicI64,
    snapshot_taken: OnceCell<()>,
}

impl Memory {
    /// Made before the state is asked what it uses, so that no later change is missed.
    pub async fn new(store: &Store) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { stamp: stamp(store).await?.into(), snapshot_taken: OnceCell::new() }))
    }
}

/// The network's link tables should have been described, or what names their columns is overlooked.
pub async fn read_those_in_use(
    config: &Config,
    network: &mut Network,
    store: Option<&Store>,
) -> Result<()> {
    if network.reads_on_demand() {
        network.read_also(&used_by_config(config, network));
        // Every machine has the same state, so only this part tells their definitions apart.
        network.layout_by_files = Some(network.layout());
        let used = used_by_state(config, network, store).await?;
        network.read_also(&used);
    }
    Ok(())
}

/// By rules, and by the config's other expressions.
fn used_by_config(config: &Config, network: &Network) -> Columns {
    let mut columns = Columns::default();
    for rule in Rule::all(config, network, &mut Vec::new()) {
        let expressions = (rule.expressions())
            .chain(rule.columns.iter().map(|(_, column)| column))
            .chain(rule.choose.iter().flat_map(Choose::expressions));
        columns.add_reached(network, &rule.object_type, &Reach::of(expressions.map(Expr::text)));
    }
    if let Some(projection) = config.compile_projection(network, &mut Vec::new()) {
        let reach = Reach::of(projection.expressions().map(Expr::text));
        columns.add_reached(network, &projection.object_type, &reach);
    }
    for each in config.budgets.iter().flat_map(|budget| &budget.each) {
        let reach = Reach::of([each.text.as_str()]);
        network.business_types().for_each(|found| columns.add_reached(network, &found.id, &reach));
    }
    for route in &config.initial_routes {
        let reach = Reach::of([route.expression.text.as_str()]);
        columns.add_reached(network, &route.object_type.text, &reach);
    }
    for skill in config.skills.values() {
        let written = skill.inputs.values().chain(&skill.requires);
        let reach = Reach::of(written.map(|expression| expression.text.as_str()));
        columns.add_reached(network, &skill.object_type.text, &reach);
    }
    columns
}

/// By skills and standing routes. One that was removed still counts, as it can be brought back.
async fn used_by_state(
    config: &Config,
    network: &Network,
    store: Option<&Store>,
) -> Result<Columns> {
    let (mut columns, mut packages) = (Columns::default(), Vec::new());
    let mut routed = network.types_with_rules_or_skills();
    let mut is_new = true;
    if let Some(store) = store {
        is_new = graph::latest(store).await?.is_none();
        packages = Registry::ever_published(store).await?;
        routed
            .extend(sql!("SELECT DISTINCT object_type FROM routes").column::<String>(store).await?);
        let read = |row: &Row| Ok((row.get::<String>("object_type")?, row.get::<String>("key")?));
        let standing = sql!("SELECT DISTINCT object_type, key FROM routes WHERE standing = 1");
        for (object_type, expression) in standing.map(store, read).await? {
            columns.add_reached(network, &object_type, &Reach::of([expression.as_str()]));
        }
    }
    // The first snapshot publishes these.
    if is_new {
        let folders = skill_folders(&config.root)?.into_iter();
        packages.extend(folders.filter_map(|(folder, package)| Some((folder, package.ok()?))));
    }
    for (name, package) in packages {
        // `check` reports what is wrong with one.
        let problems = &mut Vec::new();
        if let Some(mut skill) = Skill::read(package, &name, network, &config.vars, problems) {
            skill.add_further_inputs(config, network, problems);
            if let Some(contract) = &skill.contract {
                columns.extend(&contract.columns(network, &routed));
            }
        }
    }
    Ok(columns)
}

/// It rises whenever the state may have come to use more.
async fn stamp(store: &Store) -> Result<i64> {
    sql!(
        "SELECT (SELECT COUNT(*) FROM skill_versions WHERE was_published = 1)
              + (SELECT COALESCE(MAX(id), 0) FROM routes)"
    )
    .count(store)
    .await
}

/// Whether a skill or a route has come to use a column that this engine does not read.
pub async fn are_outgrown(engine: &Engine) -> Result<bool> {
    let (workspace, network) = (&engine.workspace, &engine.workspace.network);
    if !network.reads_on_demand() {
        return Ok(false);
    }
    let now = stamp(&workspace.store).await?;
    if engine.columns.stamp.load(Ordering::Relaxed) == now {
        return Ok(false);
    }
    let used = used_by_state(&workspace.config, network, Some(&workspace.store)).await?;
    if network.first_unread(&used).is_some() {
        return Ok(true);
    }
    engine.columns.stamp.store(now, Ordering::Relaxed);
    Ok(false)
}

/// Takes a snapshot if the latest has other columns than are in use. Until there is one, the gate
/// lets nothing through, so a failure is only reported, and the record can still be read.
pub async fn take_snapshot_if_due(engine: &Engine) {
    if !engine.workspace.network.reads_on_demand() {
        return;
    }
    let take = || async {
        if let Err(error) = Box::pin(take_snapshot(engine)).await {
            let cause = format!("{error:#}");
            let trouble = tr!("the columns in use have changed; run `build`: {cause}", cause);
            engine.notices.send(Notice::Trouble(trouble));
        }
    };
    engine.columns.snapshot_taken.get_or_init(take).await;
}

async fn take_snapshot(engine: &Engine) -> Result<()> {
    let (workspace, builder) = (&engine.workspace, engine.builder());
    let is_due = async || {
        let latest = graph::latest(&workspace.store).await?;
        anyhow::Ok(latest.is_some_and(|snapshot| !workspace.fits(&snapshot)))
    };
    if is_due().await? {
        let lock = builder.lock().await?;
        if is_due().await? {
            builder.build(&lock, builder.actor).await?;
        }
    }
    Ok(())
}
