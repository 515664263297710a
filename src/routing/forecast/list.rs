//! Lists what the projection has found.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::data::graph::{BATCH, Instance, View};
use crate::data::store::{Row, sql};
use crate::domain::bkn::ObjectType;
use crate::domain::protocol::{
    Amount, Curve, Forecast, NotEvaluated, Page, Shortage, Shortages, Stop, Target, ask,
};
use crate::routing::ahead::{Lookout, stored};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, tr};

const NAMED_UNKNOWN: i64 = 20;

fn projected_type(workspace: &Workspace) -> Result<&ObjectType> {
    let projection = workspace.network.projection.as_ref().with_context(|| {
        tr!("this workspace does not look ahead; add `projection` to config/signalbox.yaml")
    })?;
    workspace.network.object_type(&projection.object_type)
}

/// The last day that lies `within` so many days from today.
async fn last_day(workspace: &Workspace, within: Option<u32>) -> Result<i64> {
    let today = stored::basis(&workspace.store).await?.map_or(0, |basis| basis.period.today.0);
    Ok(i64::from(today) + i64::from(within.unwrap_or(u32::MAX)))
}

pub async fn count_short(workspace: &Workspace, within: Option<u32>) -> Result<i64> {
    let count = "SELECT COUNT(*) FROM projected WHERE short_on <= $1";
    sql!(count, last_day(workspace, within).await?).count(&workspace.store).await
}

/// An assembly that is not evaluated hides demand, so the parts beneath it look better than they are.
pub async fn warning(workspace: &Workspace) -> Result<Option<String>> {
    let select =
        sql!("SELECT key, reason FROM projected WHERE reason IS NOT NULL AND is_made = 1 LIMIT 1");
    let Some(row) = select.first(&workspace.store).await? else { return Ok(None) };
    let (key, why) = (row.get::<String>("key")?, row.json::<Text>("reason")?);
    Ok(Some(tr!(
        "what {key} takes of its parts is left out, as it is not evaluated: {why}",
        key,
        why
    )))
}

/// The soonest first.
pub async fn list(workspace: &Workspace, asked: &ask::Ahead) -> Result<Shortages> {
    let (object_type, store) = (projected_type(workspace)?, &workspace.store);
    let view = workspace.latest_view().await?;
    let mut lookout = Lookout::new(&view).await?;
    let select = "SELECT key FROM projected WHERE short_on <= $1 ORDER BY short_on, key";
    let select = sql!(select, last_day(workspace, asked.within).await?).window(asked.window);
    let mut rows = Vec::new();
    for keys in select.column::<String>(store).await?.chunks(BATCH) {
        let instances = view.get_all(object_type, keys.iter()).await?;
        let by_key: HashMap<_, _> = instances.iter().map(|one| (&one.key, one)).collect();
        for (key, stops) in keys.iter().zip(lookout.stops_of_each(keys).await?) {
            let Some(instance) = by_key.get(key) else { continue };
            rows.push(shortage(&lookout, object_type, instance, stops)?);
        }
    }
    let matched = count_short(workspace, asked.within).await?;
    let unknown =
        |columns: &str| sql!(format!("SELECT {columns} FROM projected WHERE reason IS NOT NULL"));
    let read = |row: &Row| {
        let (key, reason) = (row.get("key")?, row.json::<Text>("reason")?.to_string());
        Ok(NotEvaluated {
            key,
            rule: "projection".to_owned(),
            object_type: object_type.id.clone(),
            reason,
        })
    };
    Ok(Shortages {
        page: Page { rows, offset: asked.window.offset, matched, total: matched },
        not_evaluated: unknown("COUNT(*)").count(store).await?,
        first_not_evaluated: unknown("key, reason")
            .push(format!("ORDER BY key LIMIT {NAMED_UNKNOWN}"))
            .map(store, read)
            .await?,
    })
}

fn shortage(
    lookout: &Lookout<'_>,
    object_type: &ObjectType,
    instance: &Instance,
    stops: Vec<Stop>,
) -> Result<Shortage> {
    let key = instance.key.clone();
    let course = lookout.course(&key).with_context(|| tr!("{key} is not evaluated", key))?;
    let (ahead, name) = (course.ahead(), object_type.display(&instance.row));
    Ok(Shortage { key, ahead, stops, name, object_type: object_type.id.clone() })
}

pub async fn forecast(workspace: &Workspace, target: &Target) -> Result<Forecast> {
    let (projected, view) = (projected_type(workspace)?, workspace.latest_view().await?);
    let (object_type, instance) = view.resolve(target, |found| found.id == projected.id).await?;
    ensure!(
        object_type.id == projected.id,
        tr!("only the type `{id}` is projected", id = projected.id)
    );
    let mut lookout = Lookout::new(&view).await?;
    lookout.look_at(std::slice::from_ref(&instance), false).await?;
    let stops = lookout.stops(&instance.key).await?;
    Ok(Forecast {
        shortage: shortage(&lookout, object_type, &instance, stops)?,
        floor: Amount(lookout.course(&instance.key)?.floor),
        movements: lookout.movements(&instance.key).await?,
    })
}

/// By key. A part that is not evaluated has none.
pub async fn curves(view: &View<'_>, keys: &[&String]) -> Result<HashMap<String, Curve>> {
    let mut lookout = Lookout::new(view).await?;
    lookout.load(keys).await?;
    let curve = |key: &&String| Some(((*key).clone(), lookout.course(key).ok()?.curve()));
    Ok(keys.iter().filter_map(curve).collect())
}

/// An order that is overdue or comes too late, for a part that has an alert.
pub struct LateOrder {
    pub target: Target,
    pub name: String,
    pub supplier: Option<String>,
}

pub async fn late_orders(workspace: &Workspace, most: i64) -> Result<Vec<LateOrder>> {
    let Ok(object_type) = projected_type(workspace) else { return Ok(Vec::new()) };
    let select = "SELECT a.key, p.late_order, p.late_supplier FROM alerts a JOIN projected p ON p.key = a.key
                   WHERE a.resolved_at IS NULL AND a.object_type = $1 AND p.late_order IS NOT NULL
                   ORDER BY a.urgency, a.key LIMIT $2";
    let read = |row: &Row| {
        let target = Target::new(&object_type.id, &row.get::<String>("key")?);
        Ok(LateOrder { target, name: row.get("late_order")?, supplier: row.get("late_supplier")? })
    };
    sql!(select, &object_type.id, most).map(&workspace.store, read).await
}
