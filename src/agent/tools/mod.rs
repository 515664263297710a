//! The tools, with KWeaver's names where it has them. They serve models, assistants and MCP clients.

mod allowance;
mod graph;
mod illustrate;
pub mod knowledge;
mod recall;
mod record;
mod schema;
mod skills;
mod table;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, from_value};

use crate::action::runner::Runner;
use crate::domain::bkn::Condition;
use crate::domain::machine::Subject;
use crate::domain::protocol::{Fields, Target};
use crate::routing::workspace::Workspace;

pub use allowance::Allowance;
use graph::{GraphTools, identity_condition};
pub use illustrate::illustrate;
pub use recall::{entry, names_read};
pub use record::brief_alert;
pub use skills::{Execution, execution_result, load_if_cheap};
pub use table::*;

/// Any tool that only reads. Rows come from the snapshot `version`.
pub async fn read(
    runner: &Runner,
    version: i64,
    own_run: Option<i64>,
    tool: &str,
    arguments: Value,
) -> Result<Value> {
    let workspace = &*runner.workspace;
    let (registry, rules) = (&workspace.registry, &workspace.rules);
    let graph = GraphTools { view: workspace.view(version), registry, rules, own_run };
    match tool {
        FIND_SKILLS => graph.find_skills(from_value(arguments)?).await,
        QUERY_INSTANCES => graph.query_object_instance(from_value(arguments)?).await,
        QUERY_SUBGRAPH => graph.query_instance_subgraph(from_value(arguments)?).await,
        SEARCH_SCHEMA => Ok(schema::search(&workspace.network, from_value(arguments)?)),
        LOAD_SKILL => skills::load(registry, from_value(arguments)?).await,
        READ_FILE => Ok(skills::read_file(registry, from_value(arguments)?).await),
        LIST_ALERTS => record::list_alerts(runner, from_value(arguments)?).await,
        LIST_ORDERS => record::list_orders(runner, from_value(arguments)?).await,
        LIST_RUNS => record::list_runs(runner, from_value(arguments)?).await,
        LIST_SENT => record::list_sent(runner, from_value(arguments)?).await,
        AHEAD => record::look_ahead(runner, from_value(arguments)?).await,
        PREVIEW => Box::pin(record::preview(runner, from_value(arguments)?)).await,
        knowledge::SEARCH => knowledge::search(workspace, None, &[], from_value(arguments)?).await,
        knowledge::FETCH => knowledge::fetch(workspace, from_value(arguments)?),
        other => bail!("there is no tool `{other}`"),
    }
}

/// How a tool's arguments name one instance: by its key, or in KWeaver's way.
#[derive(Clone, Default, Deserialize)]
pub struct Naming {
    pub key: Option<String>,
    pub object_type_id: Option<String>,
    pub instance_identities: Option<Vec<Fields>>,
}

pub async fn named_instance(workspace: &Workspace, naming: &Naming) -> Result<Subject> {
    let view = workspace.latest_view().await?;
    let key = naming.key.clone().filter(|key| !key.is_empty());
    let identities = naming.instance_identities.as_deref().unwrap_or_default();
    let (id, identity) = match (&key, &naming.object_type_id, identities) {
        (Some(key), object_type, []) => {
            let target = Target { key: key.clone(), object_type: object_type.clone() };
            let (object_type, instance) = workspace.resolve(&view, &target).await?;
            return Ok(Subject::new(&object_type.id, &instance.key));
        }
        (_, Some(id), [identity]) => (id, identity),
        _ => bail!(
            "name the one instance to act on: give its `key`, or `object_type_id` and one entry in `instance_identities`"
        ),
    };
    let object_type = workspace.network.object_type(id)?;
    let condition = Condition::parse(&identity_condition(identity), object_type)?;
    let (registry, rules) = (&workspace.registry, &workspace.rules);
    let graph = GraphTools { view, registry, rules, own_run: None };
    match graph.matching(object_type, &condition, 2).await?.as_slice() {
        [only] if !identity.is_empty() => {
            let is_same = key.is_none_or(|key| key == only.key);
            ensure!(is_same, "`key` and `instance_identities` name two instances");
            Ok(Subject::new(id, &only.key))
        }
        [] => bail!("no {id} in the snapshot has this identity"),
        _ => bail!(
            "this identity fits more than one {id}; give its key: {}",
            object_type.keys.join(", ")
        ),
    }
}
