//! Works the projection out for a snapshot: all of it, or only beneath what changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::{FutureExt, TryStreamExt, stream};

use crate::data::graph::{BATCH, Instance, View};
use crate::data::store::{Row, Tx, sql};
use crate::domain::bkn::Projection;
use crate::domain::ledger::Order;
use crate::domain::projection::{Period, Plant, Reading};
use crate::domain::protocol::Time;
use crate::routing::ahead::read::{self, Book};
use crate::routing::ahead::stored::{self, Basis};
use crate::routing::alert::{Affected, ChangedRows};
use crate::routing::workspace::Workspace;

fn basis_now(workspace: &Workspace, projection: &Arc<Projection>) -> Basis {
    let today = workspace.config.calendar.date(Time::now());
    Basis {
        period: Period { today, horizon: projection.horizon },
        object_type: projection.object_type.clone(),
        meaning: workspace.meaning.clone(),
    }
}

/// Whether the day, the definition or an order has changed since it was worked out.
pub async fn is_due(workspace: &Workspace) -> Result<bool> {
    let Some(projection) = &workspace.network.projection else { return Ok(false) };
    let any = sql!("SELECT id FROM runs WHERE to_project IS NOT NULL LIMIT 1");
    Ok(stored::basis(&workspace.store).await? != Some(basis_now(workspace, projection))
        || any.first(&workspace.store).await?.is_some())
}

/// It is stored in the transaction that publishes its snapshot. The caller holds the build lock.
pub struct Update {
    /// None where the workspace has no projection.
    basis: Option<Basis>,
    plant: Arc<Plant>,
    /// The keys of the parts that are different now.
    touched: Vec<String>,
    pub is_whole: bool,
    /// The runs whose orders it has taken in, and when it began to.
    pub runs: Vec<i64>,
    pub began: Time,
}

impl Update {
    /// `changed` is None where any row may have changed. `view` then answers by the new projection.
    pub async fn work_out(
        workspace: &Workspace,
        view: &mut View<'_>,
        changed: Option<&ChangedRows>,
        moved: &HashMap<i64, Order>,
    ) -> Result<Self> {
        let (store, began) = (view.store, Time::now());
        let (plant, touched, runs) = Default::default();
        let Some(projection) = view.network.projection.as_ref() else {
            // What an earlier definition stored has to go.
            let is_whole = stored::basis(store).await?.is_some();
            return Ok(Self { basis: None, plant, touched, is_whole, runs, began });
        };
        let basis = basis_now(workspace, projection);
        let is_current = stored::basis(store).await?.as_ref() == Some(&basis);
        let changed = changed.filter(|_| is_current);
        let select = sql!("SELECT id, key FROM runs WHERE to_project IS NOT NULL");
        let read = |row: &Row| Ok((row.get::<i64>("id")?, row.get::<String>("key")?));
        let (runs, mut keys): (Vec<_>, HashSet<_>) =
            select.map(store, read).await?.into_iter().unzip();
        let book = Book { object_type: &projection.object_type, moved, is_for_a_run: false };

        let mut plant = Plant { period: basis.period, ..Plant::default() };
        let mut readings;
        let mut orders = match changed {
            Some(changed) => {
                for runs in Vec::from_iter(moved.keys().copied()).chunks(BATCH) {
                    let select =
                        sql!("SELECT key FROM runs WHERE 1 = 1").and_in("id", runs.iter().copied());
                    keys.extend(select.column::<String>(store).await?);
                }
                keys.extend(affected(view, projection, changed).await?);
                readings = read_some(view, projection, &keys).await?;
                load_beneath(view, &mut plant, &readings).await?;
                book.orders(store, Some(&Vec::from_iter(&keys))).await?
            }
            None => {
                readings = read_all(view, projection).await?;
                book.orders(store, None).await?
            }
        };
        for (key, reading) in readings.iter_mut().filter(|(_, reading)| reading.figures.is_some()) {
            reading.orders = orders.remove(key).unwrap_or_default();
        }
        let mut touched = plant.update(readings);
        touched.sort_unstable();
        let plant = Arc::new(plant);
        view.projected = Some(Arc::clone(&plant));
        Ok(Self { basis: Some(basis), plant, touched, is_whole: changed.is_none(), runs, began })
    }

    /// The instances whose `ahead` may be another. What a part stops also rests on all above it.
    pub fn affected(&self, workspace: &Workspace) -> Affected {
        let mut expressions = workspace.rules.iter().flat_map(|rule| rule.expressions());
        let keys: HashSet<String> = match expressions.any(|expression| expression.spells("stops")) {
            true if !self.touched.is_empty() => self.plant.parts.keys().cloned().collect(),
            _ => self.touched.iter().cloned().collect(),
        };
        let projection = workspace.network.projection.as_ref();
        projection.map(|projection| (projection.object_type.clone(), keys)).into_iter().collect()
    }

    /// Of those that are different now, the ones with no components.
    pub fn bought_parts(&self) -> Vec<String> {
        let is_bought = |key: &&String| self.plant.parts[*key].components.is_empty();
        self.touched.iter().filter(is_bought).cloned().collect()
    }

    pub async fn save(&self, tx: &mut Tx) -> Result<()> {
        if self.is_whole {
            stored::clear(tx).await?;
        }
        let Some(basis) = &self.basis else { return Ok(()) };
        stored::save(tx, basis, &self.plant, &self.touched, self.is_whole).await
    }
}

async fn affected(
    view: &View<'_>,
    projection: &Arc<Projection>,
    changed: &ChangedRows,
) -> Result<HashSet<String>> {
    let is_read = |object_type: &str, relation: &str, property: Option<&str>| {
        let mut readers = projection.expressions().filter(|reader| reader.mentions(relation));
        object_type == projection.object_type
            && readers.any(|reader| property.is_none_or(|name| reader.may_read(name)))
    };
    Ok(changed.affected(view, &is_read).await?.remove(&projection.object_type).unwrap_or_default())
}

async fn read_page(
    view: &View<'_>,
    projection: &Arc<Projection>,
    page: Vec<Instance>,
) -> Result<Vec<(String, Reading)>> {
    let readings = read::rows(view, projection, &page, true).await?;
    Ok(page.into_iter().map(|instance| instance.key).zip(readings).collect())
}

async fn read_all(view: &View<'_>, projection: &Arc<Projection>) -> Result<Vec<(String, Reading)>> {
    let pages = stream::try_unfold(String::new(), |after| async move {
        let page = view.page(&projection.object_type, &after).await?;
        anyhow::Ok(page.last().map(|last| last.key.clone()).map(|last| (page, last)))
    });
    // The database reads for one page while another is worked out.
    pages
        .map_ok(|page| read_page(view, projection, page))
        .try_buffered(3)
        .try_concat()
        .boxed()
        .await
}

/// A key with no row gets the reading of a part that is gone.
async fn read_some(
    view: &View<'_>,
    projection: &Arc<Projection>,
    keys: &HashSet<String>,
) -> Result<Vec<(String, Reading)>> {
    let object_type = view.network.object_type(&projection.object_type)?;
    let mut readings: HashMap<_, _> =
        keys.iter().map(|key| (key.clone(), Reading::default())).collect();
    for keys in Vec::from_iter(keys).chunks(BATCH) {
        let page = view.get_all(object_type, keys.iter().copied()).await?;
        readings.extend(read_page(view, projection, page).await?);
    }
    Ok(readings.into_iter().collect())
}

async fn load_beneath(
    view: &View<'_>,
    plant: &mut Plant,
    readings: &[(String, Reading)],
) -> Result<()> {
    let lines = readings.iter().flat_map(|(_, reading)| &reading.components).map(|line| &line.0);
    let mut met: HashSet<String> =
        readings.iter().map(|(key, _)| key).chain(lines).cloned().collect();
    let mut wanted = Vec::from_iter(met.iter().cloned());
    while !wanted.is_empty() {
        let found = stored::parts(view.store, &Vec::from_iter(&wanted)).await?;
        let below = found.iter().flat_map(|(_, part)| &part.components).map(|line| &line.0);
        wanted = below.filter(|key| met.insert((*key).clone())).cloned().collect();
        plant.parts.extend(found);
    }
    Ok(())
}
