//! Rules on an order as a whole, and budgets.

use calamine::{Data, Reader};

use super::{later, plant};
use crate::supply::automatic;
use crate::support::{CONFIG, Workspace, assert_holds};

const GROUPED: &str = "consolidated_replenish";

fn lines(workspace: &Workspace) -> Vec<usize> {
    workspace
        .orders()
        .iter()
        .map(|order| order["body"]["lines"].as_array().unwrap().len())
        .collect()
}

fn add_budget(workspace: &Workspace, budget: &str) {
    workspace.write(CONFIG, workspace.read(CONFIG) + &format!("budgets: [{{id: b, {budget}}}]\n"));
}

#[test]
fn an_order_is_approved_by_its_total_and_goes_as_one() {
    let workspace = plant("A,0,900,0 B,0,900,0 C,0,900,0", GROUPED);
    workspace.sql("UPDATE materials SET unit_price = 5");
    workspace.ok("build");
    let waiting = workspace.fields("run --all", "outcome reason");
    assert!(
        waiting.iter().all(|run| run.starts_with("needs_approval") && run.contains("13500")),
        "{waiting:?}"
    );
    assert_holds(&workspace.error("approve 1 2 9"), &["no run 9"]);
    assert_eq!(workspace.fields("approve 1 2 3", "outcome lines"), ["verified 3"; 3]);
    assert_eq!(lines(&workspace), [3]);
}

#[test]
fn an_order_under_the_minimum_waits_for_further_lines() {
    let workspace = plant("A,0,100,0 B,200,100,0", GROUPED);
    let contract = "skills/consolidated-replenish/assets/contract.yaml";
    workspace.replace(contract, "max: 200", "max: 200\n  minimum: supplied_by[0].min_order_value");
    automatic(&workspace, "");
    workspace.sql("UPDATE suppliers SET min_order_value = 250");
    workspace.ok("build");
    assert_holds(
        &workspace.fields("dispatch once", "reason")[0],
        &["50 EUR under the minimum of 250 EUR"],
    );
    assert!(workspace.rows("dispatch once").is_empty());
    workspace.update("B", "current_stock = 60");
    workspace.ok("dispatch once");
    assert_eq!(lines(&workspace), [2]);

    workspace.update("B", "current_stock = 50");
    let asked = &workspace.fields("run B", "outcome reason")[0];
    assert_holds(asked, &["needs_approval", "under the minimum"]);
}

#[test]
fn a_budget_can_be_for_each_supplier() {
    let workspace = plant("A,0,100,0 B,1,101,0 C,2,102,0", "standard_replenish");
    add_budget(&workspace, "limit: 300, per: month, each: material.supplier_id");
    workspace.update("C", "supplier_id = 'S2'");
    assert_holds(
        &workspace.run("run --all --dry-run").stderr,
        &["100 EUR more than the budget b/S1"],
    );
    assert_eq!(
        workspace.fields("run --all", "outcome"),
        ["verified", "needs_approval", "verified"]
    );
    assert_eq!(
        workspace.fields("status", "budgets.0.id budgets.0.spent budgets.1.id"),
        ["b/S1 200 b/S2"]
    );
    workspace.replace(CONFIG, "each: material.supplier_id", "each: material.suplier");
    assert_holds(&workspace.error("status"), &["`each`", "suplier"]);
}

#[test]
fn the_next_days_budget_goes_to_the_most_pressing_though_it_waited() {
    let workspace = plant("A,0,100,0 B,1,101,0 C,200,100,0", "standard_replenish");
    add_budget(&workspace, "limit: 250, per: day");
    workspace.rows("run --all");
    workspace.update("C", "current_stock = 60");
    assert_eq!(
        later(&workspace, 1, "run --all", "key outcome"),
        ["B verified", "C needs_approval"]
    );
}

#[test]
fn a_workbook_keeps_keys_as_text_and_costs_as_numbers() {
    let workspace = plant("00123,0,5,0", "standard_replenish");
    workspace.update("00123", "unit_price = 0.275");
    workspace.ok("run --all");
    workspace.ok("report --xlsx spend.xlsx");
    let mut workbook = calamine::open_workbook_auto(workspace.root().join("spend.xlsx")).unwrap();
    let sheet = workbook.worksheet_range_at(0).unwrap().unwrap();
    let cells = [1, 4, 6].map(|column| sheet[(1, column)].clone());
    assert_eq!(
        cells,
        [Data::String("00123".into()), Data::Float(1.38), Data::String("PO-00123-0001".into())]
    );
    assert_eq!(workspace.fields("orders", "cost"), ["1.38"]);
}

#[test]
fn a_preview_says_that_a_whole_order_will_wait() {
    let workspace = plant("A,0,900,0 B,0,900,0", "consolidated_replenish");
    workspace.ok("build");
    workspace.sql("UPDATE materials SET unit_price = 6");
    workspace.ok("build");
    assert_holds(&workspace.run("run --all --dry-run").stderr, &["for S1 will wait", "10800"]);
}
