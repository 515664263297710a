//! Orders: followed until they arrive, changed, judged as a whole, and sent by mail.

mod changes;
mod following;
mod mail;
mod whole;

use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields};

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

#[test]
fn orders_are_filtered_by_their_figures() {
    let workspace = plant("A,15,80,0 B,20,200,0 C,1,10,0", "standard_replenish");
    assert_holds(&workspace.ok("run --all --dry-run"), &["Runs: 3. In all: 508"]);
    workspace.ok("run --all");
    workspace.ok("order add C --qty 1 --number X-1 --due 2020-01-31");
    for (filter, expected) in [
        ("qty>60", "A B"),
        ("qty=65.0", "A"),
        ("!cost>=130 number!=X-1", "C"),
        ("cost>100 key!=B", "A"),
        ("due<2020-02-01", "C"),
        ("due=2020/1/31", "C"),
        ("days_late>0", "C"),
        ("left>1000", ""),
    ] {
        let mut keys = workspace.fields(&format!("orders --filter «{filter}»"), "key");
        keys.sort();
        assert_eq!(keys.join(" "), expected, "{filter}");
    }
    assert_holds(&workspace.error("orders --filter qyt>1"), &["`qyt`", "qty"]);
    assert_holds(&workspace.error("orders --filter due<01-10"), &["`01-10`", "date"]);
}

#[test]
fn a_rebind_tells_a_covered_part_from_a_blocked_one() {
    let workspace = plant("A,15,80,100", "supplier_expedite");
    assert_holds(&workspace.ok("bind A standard_replenish --dry-run"), &["→ covered"]);
    assert_holds(&workspace.ok("unbind A --dry-run"), &["→ blocked"]);
    workspace.ok("bind A standard_replenish");
    workspace.ok("build");
    assert_holds(&workspace.ok("unbind A --dry-run"), &["covered  → blocked"]);
}

#[test]
fn a_rebind_does_not_price_what_is_already_ordered() {
    let workspace = plant("A,15,80,0 B,20,100,0", "standard_replenish");
    workspace.ok("run A");
    let line = "bind --where true supplier_expedite --dry-run";
    let names = "impact.0.handled impact.0.before.cost before.cost after.cost";
    assert_eq!(workspace.fields(line, names), ["true null 160 192"]);
    assert_holds(&workspace.ok(line), &["(already ordered)"]);
}
