//! The levels that led up to an alert, from the snapshots before it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::Number;

use super::{Rule, scopes};
use crate::data::graph::{self, View};
use crate::domain::expr::json_number;
use crate::domain::protocol::Window;

const SNAPSHOTS: i64 = 6;

/// By rule and key, oldest first.
pub async fn before<'r>(
    view: &View<'_>,
    alerts: Vec<(&'r Rule, &String)>,
) -> Result<HashMap<(&'r str, String), Vec<Number>>> {
    let mut by_rule: HashMap<&str, (&Rule, HashSet<String>)> = HashMap::new();
    for (rule, key) in alerts {
        by_rule.entry(&rule.id).or_insert((rule, HashSet::new())).1.insert(key.clone());
    }
    let mut levels: HashMap<_, Vec<Number>> = HashMap::new();
    for (id, (rule, keys)) in by_rule {
        let object_type = view.network.object_type(&rule.object_type)?;
        let mut snapshots = graph::list(view.store, Window::first(SNAPSHOTS)).await?;
        while let Some(snapshot) = snapshots.pop() {
            let then = View::at(view.store, view.network, snapshot.snapshot);
            let instances = then.by_keys(object_type, &keys).await?;
            let reads = super::Reads::of(rule.expressions());
            let scopes = scopes(&then, object_type, &instances, &reads, None).await?;
            let found = scopes.map(|_, scope| rule.level(scope).map(json_number));
            for (instance, level) in instances.into_iter().zip(found) {
                levels.entry((id, instance.key)).or_default().extend(level);
            }
        }
    }
    Ok(levels)
}
