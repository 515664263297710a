//! No order is placed on misread data.

mod batches;
mod doubts;
mod files;
mod providers;
mod retention;
#[cfg(target_os = "linux")]
mod sizes;
mod stream_safety;
mod stream_types;
mod values;

use serde_json::json;

use crate::support::{CONFIG, Workspace};

/// A workspace drafted from these tables, with one rule, on the first of them.
fn drafted(url: &str, sync: &str, tables: &str, when: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.ok(&format!("init . --from {url} --tables {tables}"));
    workspace.replace("bkn/network.bkn", "columns: used\n", "columns: all\n");
    configure(&workspace, url, sync, tables.split(',').next().unwrap(), when);
    workspace
}

fn configure(workspace: &Workspace, url: &str, sync: &str, object_type: &str, when: &str) {
    let rule = json!({"id": "rule", "object_type": object_type, "when": when});
    let source = json!({"url": url, "sync": sync, "slot": "own"});
    let config =
        json!({"version": 1, "source": source, "alerts": [rule], "retention": {"snapshots": "7d"}});
    workspace.write(CONFIG, config.to_string());
}

fn alerting(workspace: &Workspace) -> Vec<String> {
    workspace.fields("alerts --sort key", "key")
}
