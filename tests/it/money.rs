//! Costs, budgets, shared calls, the choice between candidates, and the report.

mod budgets;
mod choice;
mod groups;
mod report;

use crate::support::{CONFIG, Workspace, fields};

pub const GROUPED: &str = "consolidated_replenish";
pub const ALONE: &str = "standard_replenish";

/// `rows` are `sku,current_stock,supplier_id,unit_price`, against a safety stock of 100. Each part
/// is used at 10 a day, and takes 7 days to come.
pub fn priced(rows: &str, skill: &str, config: &str) -> Workspace {
    let rows: String = rows.split(' ').map(|row| format!("{row},100,0,10,7,{skill}\n")).collect();
    let head = "sku,current_stock,supplier_id,unit_price,safety_stock,on_order,daily_use,\
                lead_time_days,bound_skill_id";
    let workspace = Workspace::with_materials(&format!("{head}\n{rows}"));
    workspace.write(CONFIG, format!("currency: EUR\n{config}\n{}", workspace.read(CONFIG)));
    workspace
}

/// Each order as its supplier, and then its parts.
pub fn lines(orders: &[serde_json::Value]) -> Vec<String> {
    let order = |order: &serde_json::Value| {
        let parts =
            order["body"]["lines"].as_array().unwrap().iter().map(|line| fields(line, "sku"));
        format!("{} {}", fields(order, "body.supplier_id"), parts.collect::<String>())
    };
    orders.iter().map(order).collect()
}

#[test]
fn a_run_says_what_it_is_for_how_much_and_how_soon() {
    let workspace = priced("A,97,SUP-1,0.1", ALONE, "");
    let terms = "summary cost lead_time";
    let candidate = workspace.row("candidates A")["candidates"][0].clone();
    assert_eq!(fields(&candidate, terms), "Order 3 × A 0.3 7");
    assert_eq!(workspace.fields("run A --set qty=7", terms), ["Order 7 × A 0.7 7"]);
    assert_eq!(workspace.fields("runs --lang zh", "summary"), ["订购 A × 7"]);
}

#[test]
fn a_skill_that_says_nothing_still_has_a_summary() {
    let workspace = priced("A,40,SUP-1,2", ALONE, "");
    let file = "skills/standard-replenish/assets/contract.yaml";
    let contract = workspace.read(file);
    let (start, end) = (contract.find("says:").unwrap(), contract.find("run:").unwrap());
    workspace.write(file, [&contract[..start], &contract[end..]].concat());
    assert_eq!(
        workspace.fields("run A", "summary cost"),
        ["standard_replenish for A, qty 60 null"]
    );
}

#[test]
fn check_names_the_line_of_a_bad_expression() {
    let contract = "skills/consolidated-replenish/assets/contract.yaml";
    for (file, old, new) in [
        (contract, "inputs.qty * price", "inputs.qty * material.price"),
        (contract, "cost: inputs.qty * price", "cost: material.name"),
        (contract, "by: [inputs.supplier_id]", "by: [inputs.vendor]"),
        (contract, "max: 200", "max: 0"),
        (contract, "Order {inputs.qty}", "Order {inputs.count}"),
        (CONFIG, "hold: 30m", "choose: candidate.price"),
        (CONFIG, "hold: 30m", "choose: candidate.skill"),
        (CONFIG, "dispatch: manual", "timezone: Mars/Olympus"),
        (CONFIG, "dispatch: manual", "budgets: [{id: a, limit: 1, per: decade}]"),
    ] {
        let workspace = Workspace::demo();
        workspace.replace(file, old, new);
        let line = workspace.read(file).lines().position(|line| line.contains(new)).unwrap() + 1;
        crate::support::assert_holds(&workspace.error("check"), &[&format!("{file}:{line}: ")]);
    }
}
