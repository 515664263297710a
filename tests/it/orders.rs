//! Orders: followed until they arrive, changed, judged as a whole, and sent by mail.

mod changes;
mod following;
mod mail;
mod whole;

use crate::support::{CONFIG, Ran, Workspace, fields};

/// `rows` are `sku,current_stock,safety_stock,on_order`. Each part costs 2 EUR, takes a week, and is
/// bought from S1 with these `skills`.
fn plant(rows: &str, skills: &str) -> Workspace {
    let row = |row| format!("{row},2,7,S1,{skills}\n");
    let head = "sku,current_stock,safety_stock,on_order,unit_price,lead_time_days,supplier_id,bound_skill_id";
    let workspace = Workspace::with_materials(&format!(
        "{head}\n{}",
        String::from_iter(rows.split(' ').map(row))
    ));
    let suppliers =
        "supplier_id,name,capability,email,min_order_value\nS1,Volt,expedite,sales@volt.example,\n";
    workspace.write("assets/data/suppliers.csv", suppliers);
    workspace.write(CONFIG, workspace.read(CONFIG) + "currency: EUR\n");
    workspace
}

fn book(workspace: &Workspace) -> Vec<String> {
    workspace.fields("orders --all", "run qty left status")
}

/// Runs a command as it would go so many days from now.
fn later(workspace: &Workspace, days: u32, line: &str, names: &str) -> Vec<String> {
    let mut command = workspace.command(&format!("--json {line}"));
    let ran = Ran::of(command.env("SIGNALBOX_CLOCK_AHEAD", format!("{days}d")));
    assert!(matches!(ran.status, 0 | 3), "{line}: {ran:?}");
    ran.rows().iter().map(|row| fields(row, names)).collect()
}

/// The path and the body of each request that the mock took.
fn taken(workspace: &Workspace) -> Vec<String> {
    workspace.orders().iter().map(|order| fields(order, "path body")).collect()
}
