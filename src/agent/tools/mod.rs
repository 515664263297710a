//! The tools of the procedure, with KWeaver's names. They serve a model and MCP clients.

mod allowance;
mod graph;
mod illustrate;
pub mod knowledge;
mod recall;
mod schema;
mod skills;
mod specs;

use anyhow::{Result, bail};
use serde_json::{Value, from_value};

use crate::routing::workspace::Workspace;

pub use allowance::Allowance;
use graph::identity_condition;
pub use illustrate::illustrate;
pub use recall::{entry, names_read};
pub use skills::{Execution, execution_result};
pub use specs::{Audience, object, spec, specs};

pub const FIND_SKILLS: &str = "find_skills";
pub const QUERY_INSTANCES: &str = "query_object_instance";
pub const QUERY_SUBGRAPH: &str = "query_instance_subgraph";
pub const SEARCH_SCHEMA: &str = "search_schema";
pub const LOAD_SKILL: &str = "builtin_skill_load";
pub const READ_FILE: &str = "builtin_skill_read_file";
pub use crate::domain::protocol::EXECUTE_SKILL;

/// Any tool but the one that executes, answered from the snapshot `version`.
pub async fn read(
    workspace: &Workspace,
    version: i64,
    own_run: Option<i64>,
    tool: &str,
    arguments: Value,
) -> Result<Value> {
    let graph = graph::GraphTools {
        view: workspace.view(version),
        registry: &workspace.registry,
        rules: &workspace.rules,
        own_run,
    };
    match tool {
        FIND_SKILLS => graph.find_skills(from_value(arguments)?).await,
        QUERY_INSTANCES => graph.query_object_instance(from_value(arguments)?).await,
        QUERY_SUBGRAPH => graph.query_instance_subgraph(from_value(arguments)?).await,
        SEARCH_SCHEMA => Ok(schema::search(&workspace.network, from_value(arguments)?)),
        LOAD_SKILL => skills::load(&workspace.registry, from_value(arguments)?).await,
        READ_FILE => Ok(skills::read_file(&workspace.registry, from_value(arguments)?).await),
        other => bail!("there is no tool `{other}`"),
    }
}

/// The one instance that an execution names.
pub async fn named_instance(
    workspace: &Workspace,
    execution: &Execution,
) -> Result<crate::domain::protocol::Target> {
    let graph = graph::GraphTools {
        view: workspace.latest_view().await?,
        registry: &workspace.registry,
        rules: &workspace.rules,
        own_run: None,
    };
    let (Some(id), Some([identity])) =
        (&execution.object_type_id, execution.instance_identities.as_deref())
    else {
        bail!(
            "name the one instance to act on, with `object_type_id` and one entry in `instance_identities`"
        );
    };
    let object_type = workspace.network.object_type(id)?;
    let condition =
        crate::domain::bkn::Condition::parse(&identity_condition(identity), object_type)?;
    match graph.matching(object_type, &condition, 2).await?.as_slice() {
        [only] if !identity.is_empty() => Ok(crate::domain::protocol::Target::new(id, &only.key)),
        [] => bail!("no {id} in the snapshot has this identity"),
        _ => bail!(
            "this identity fits more than one {id}; give its key: {}",
            object_type.keys.join(", ")
        ),
    }
}
