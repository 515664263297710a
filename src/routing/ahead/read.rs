//! Reads what the projection starts from: a part's rows, and its orders in our book.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use crate::data::graph::{BATCH, Instance, View};
use crate::data::store::{Query, Row, Store, sql};
use crate::domain::bkn::Projection;
use crate::domain::ledger::{Order, Progress};
use crate::domain::projection::{Booked, Reading};
use crate::domain::protocol::Calendar;
use crate::routing::alert::{self, Reads};

/// With no orders. Only `with_components` reads the bill of materials.
pub async fn rows(
    view: &View<'_>,
    projection: &Arc<Projection>,
    instances: &[Instance],
    with_components: bool,
) -> Result<Vec<Reading>> {
    let object_type = view.network.object_type(&projection.object_type)?;
    let reads = match with_components {
        true => Reads::of(projection.expressions()),
        false => Reads::of(projection.of_figures()),
    };
    let calendar = Calendar::current();
    let scopes = alert::scopes(view, object_type, instances, &reads, None).await?;
    let projection = Arc::clone(projection);
    let read = move || {
        scopes.map(|_, scope| {
            let lines = if with_components { projection.components(scope) } else { Ok(Vec::new()) };
            let (figures, components) = match lines {
                Ok(lines) => (projection.figures(scope, calendar), lines),
                Err(why) => (Err(why), Vec::new()),
            };
            Reading { figures: Some(figures), orders: Vec::new(), components }
        })
    };
    // On another core, while the next page is read.
    Ok(if with_components { tokio::task::spawn_blocking(read).await? } else { read() })
}

/// Which orders are wanted, and as what.
#[derive(Clone, Copy)]
pub struct Book<'b> {
    pub object_type: &'b str,
    /// By run: as a snapshot that is not published yet leaves them.
    pub moved: &'b HashMap<i64, Order>,
    /// A run that a person asks for on top of an earlier action leaves that one out.
    pub is_for_a_run: bool,
}

impl Book<'_> {
    /// By key. With no keys, those of all parts.
    pub async fn orders(
        self,
        store: &Store,
        keys: Option<&[&String]>,
    ) -> Result<HashMap<String, Vec<Booked>>> {
        let select = "SELECT id, key, brings, outcome,
                             (SELECT c.is_extra FROM cases c WHERE c.id = runs.case_id) AS is_left_out
                        FROM runs WHERE is_followed = 1 AND object_type = $1";
        let all = || sql!(select, self.object_type);
        let among = |keys: &[&String]| all().and_in("key", keys.iter().copied());
        let queries: Vec<Query> =
            keys.map_or(vec![all()], |keys| keys.chunks(BATCH).map(among).collect());
        let mut found: HashMap<String, Vec<Booked>> = HashMap::new();
        for query in queries {
            for (key, order) in query.map(store, |row| self.order(row)).await?.into_iter().flatten()
            {
                found.entry(key).or_default().push(order);
            }
        }
        found.values_mut().for_each(|orders| orders.sort_by_key(|order| order.run));
        Ok(found)
    }

    fn order(self, row: &Row) -> Result<Option<(String, Booked)>> {
        let run = row.get("id")?;
        let order =
            self.moved.get(&run).cloned().map_or_else(|| row.json::<Order>("brings"), Ok)?;
        let is_awaited = order.state == Progress::Awaited;
        let is_left_out = self.is_for_a_run && row.get::<Option<i64>>("is_left_out")? == Some(1);
        // A call that is in doubt holds its part up by itself, and may be sent again as it was.
        let is_done = row.named::<crate::domain::protocol::Outcome>("outcome")?.is_done();
        if !is_done
            || order.is_over()
            || (is_left_out && is_awaited && order.qty.is_sign_positive())
        {
            return Ok(None);
        }
        let due = order.due.map(|due| Calendar::current().date(due).0);
        let qty = if is_awaited { order.qty } else { order.left };
        let Order { number, supplier, .. } = order;
        Ok(Some((row.get("key")?, Booked { run, qty, due, number, supplier, is_awaited })))
    }
}
