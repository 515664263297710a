//! How much is ordered, and when there is an alert at all.

use crate::support::{CONFIG, Mock, Process, Workspace, assert_holds, fields};

/// Each row is `sku,stock,safety,on_order,min_order,pack_size,active`, bound to ordering.
fn stock(rows: &[&str]) -> Workspace {
    let rows: String = rows.iter().map(|row| format!("standard_replenish,{row}\n")).collect();
    Workspace::with_materials(&format!(
        "bound_skill_id,sku,current_stock,safety_stock,on_order,min_order,pack_size,active\n{rows}"
    ))
}

fn ordered(row: &str) -> String {
    let workspace = stock(&[row]);
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"]);
    fields(&workspace.orders()[0], "body.qty")
}

#[test]
fn stock_on_order_lessens_the_order() {
    assert_eq!(ordered("A,15,80,50"), "15");
}

#[test]
fn a_covered_shortage_alerts_but_orders_nothing() {
    let workspace = stock(&["A,15,80,65"]);
    assert_eq!(
        workspace.fields("candidates A", "excluded.0.reason"),
        ["Stock on order already covers the shortage."]
    );
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
    assert_eq!(workspace.fields("alerts", "state stage"), ["open covered"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn orders_are_whole_packs_of_at_least_the_minimum() {
    assert_eq!(ordered("A,15,80,,,25"), "75");
    assert_eq!(ordered("A,15,80,,100,25"), "100");
}

#[test]
fn decimals_are_exact() {
    assert_eq!(ordered("A,0.1,0.4,,,0.1"), "0.3");
}

#[test]
fn stock_at_its_threshold_is_no_alert() {
    assert!(stock(&["A,80,80", "B,0,0"]).rows("alerts").is_empty());
}

#[test]
fn negative_stock_is_short_by_that_much() {
    assert_eq!(ordered("A,-5,0"), "5");
}

#[test]
fn a_blank_is_not_zero() {
    let workspace = stock(&["A,,80", "B,15,"]);
    assert!(workspace.rows("alerts").is_empty());
    assert_eq!(
        workspace.fields("alerts --not-evaluated", "key reason"),
        ["A material.current_stock is blank", "B material.safety_stock is blank"]
    );
    assert_holds(&workspace.ok("build"), &["Rows not evaluated: 2", "A was not evaluated"]);
    assert_eq!(workspace.fields("run A B", "outcome"), ["blocked"; 2]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn text_in_a_number_column_of_the_source_is_not_zero() {
    let workspace = stock(&["A,15,80"]);
    workspace.update("A", "on_order = 'some'");
    assert_holds(&workspace.fields("run A", "outcome reason")[0], &["blocked", "\"some\""]);
}

#[test]
fn an_inactive_material_gets_no_alert_and_no_order() {
    let workspace = stock(&["A,0,10,,,,false"]);
    assert!(workspace.rows("alerts").is_empty());
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
}

#[test]
fn a_rule_may_sum_related_rows() {
    let workspace = stock(&["A,,100"]);
    workspace.write(
        "bkn/bin.bkn",
        "---\ntype: object_type\nid: bin\nname: Bin\n---\n### Data Properties\n| Name | Type |\n|-|-|\n| id | string |\n| sku | string |\n| qty | decimal |\n\n### Keys\nPrimary Keys: id\n",
    );
    workspace.write(
        "bkn/holds.bkn",
        "---\ntype: relation_type\nid: holds\nname: Holds\n---\n### Endpoint\n| Source | Target | Type |\n|-|-|-|\n| bin | material | direct |\n\n### Mapping Rules\n| Source Property | Target Property |\n|-|-|\n| sku | sku |\n",
    );
    workspace.write(
        "assets/schema.sql",
        workspace.read("assets/schema.sql")
            + "CREATE TABLE bin (id TEXT PRIMARY KEY, sku TEXT, qty DECIMAL);",
    );
    workspace.write("assets/data/bin.csv", "id,sku,qty\nL1,A,60\nL2,A,50\n");
    workspace.replace(
        CONFIG,
        "material.active != false and material.current_stock < material.safety_stock",
        "'sum(map(holds, #.qty)) < material.safety_stock'",
    );
    assert!(workspace.rows("alerts").is_empty());
    workspace.sql("UPDATE bin SET qty = 30 WHERE id = 'L2'");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "key"), ["A"]);
}

#[test]
fn a_missing_or_retired_skill_is_excluded_and_other_alerts_go_on() {
    let workspace = Workspace::demo();
    workspace.update("MAT-001", "bound_skill_id = 'no_such_skill'");
    workspace.ok("skill retire supplier_expedite");
    let runs = workspace.fields("run --all", "key outcome reason");
    assert_holds(&runs[0], &["MAT-003 verified"]);
    assert_holds(&runs[1], &["MAT-002 blocked", "retired"]);
    assert_holds(&runs[2], &["MAT-001 blocked", "no_such_skill", "does not exist"]);
}

#[test]
fn a_missing_supplier_excludes_only_what_needs_it() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-002 supplier_expedite standard_replenish");
    workspace.sql("DELETE FROM suppliers WHERE supplier_id = 'SUP-2'");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts --filter mat-002", "state"), ["open"]);
    assert_eq!(
        workspace.fields("candidates MAT-002", "excluded.0.reason"),
        ["The material has no supplier on record."]
    );
    assert_eq!(workspace.fields("run MAT-002", "skill inputs.qty"), ["standard_replenish 90"]);
}

/// `count` materials, each 100 short, that share one substitute with 150 to spare.
fn rivals(count: usize) -> Workspace {
    let each = |row: &str| (0..count).map(|index| format!("M{index},{row}\n")).collect::<String>();
    let workspace = Workspace::with_materials(&format!(
        "sku,current_stock,safety_stock,bound_skill_id\nS,200,50,\n{}",
        each("0,100,substitute_swap")
    ));
    workspace.write(
        "assets/data/substitutes.csv",
        format!(
            "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours\n{}",
            each("S,0.9,1,1")
        ),
    );
    workspace
}

#[test]
fn a_surplus_is_promised_once_and_the_losers_fall_back() {
    let workspace = rivals(6);
    workspace.ok("bind --where «material.sku != 'S'» substitute_swap standard_replenish");
    workspace.ok("build");
    let mock = Mock::behind(&workspace, "--delay-ms 100", "");
    let mut processes =
        ["run M0 M1 M2", "run M3 M4 M5"].map(|line| Process::start(&mut workspace.command(line)));
    processes.iter_mut().for_each(|process| assert!(process.0.wait().unwrap().success()));
    let mut orders: Vec<_> =
        mock.orders().iter().map(|order| fields(order, "path body.qty")).collect();
    orders.sort();
    assert_eq!(orders, [vec!["/mes/swap 100"], vec!["/procurement/order 100"; 5]].concat());
}

#[test]
fn with_no_fallback_the_loser_is_blocked_with_the_reason() {
    let workspace = rivals(2);
    let mut runs = workspace.fields("run --all --jobs 2", "outcome reason");
    runs.sort();
    assert_holds(&runs[0], &["blocked", "unreserved surplus"]);
    assert_holds(&runs[1], &["verified"]);
    assert_eq!(workspace.orders().len(), 1);
}

#[test]
fn a_reservation_ends_with_a_failure_or_after_the_hold_and_never_while_unknown() {
    let workspace = rivals(2);
    let is_free = || workspace.row("candidates M1")["candidates"].as_array().unwrap().len() == 1;
    let mock = Mock::behind(&workspace, "--error-rate 1 --error-status 400", "");
    assert_eq!(workspace.fields("run M0", "outcome"), ["failed"]);
    assert!(is_free());

    mock.set_faults(r#"{"drop_rate": 1}"#);
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.ok("build");
    assert_eq!(workspace.fields("run M0", "run outcome"), ["2 unknown"]);
    workspace.update("M0", "current_stock = 100");
    assert!(!is_free());
    workspace.ok("settle 2 --done");
    assert!(is_free());

    mock.set_faults("{}");
    workspace.replace(CONFIG, "hold: 0s", "hold: 1h");
    workspace.update("M0", "current_stock = 0");
    assert_eq!(workspace.fields("run M0", "outcome"), ["verified"]);
    workspace.update("M0", "safety_stock = 0");
    assert!(!is_free());
}

#[test]
fn substitutes_are_ranked_by_weighted_score_then_by_key() {
    let best = |substitutes: &str| {
        let workspace = Workspace::with_materials(
            "sku,current_stock,safety_stock,bound_skill_id\nM,0,10,substitute_swap\nA,50,0,\nB,50,0,\nC,9,0,\n",
        );
        workspace.write(
            "assets/data/substitutes.csv",
            format!(
                "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours\n{substitutes}"
            ),
        );
        workspace.fields("run M --dry-run", "inputs.to_sku").remove(0)
    };
    assert_eq!(
        best("M,A,0.8,1,1\nM,B,0.9,1,9\nM,C,1,0,0\n"),
        "B",
        "C is best, but cannot cover the shortage"
    );
    assert_eq!(best("M,B,0.8,1,1\nM,A,0.9,9,9\n"), "A", "0.5 against 0.3 + 0.2 is a tie");
    assert_eq!(best("M,A,0.9,,\nM,B,0.9,9,9\n"), "B", "a blank is not the best lead time");
}

#[test]
fn text_in_a_boolean_column_of_the_source_is_not_true() {
    let workspace = stock(&["A,15,80"]);
    workspace.update("A", "active = 'phased out'");
    assert_eq!(
        workspace.fields("alerts --not-evaluated", "reason"),
        ["material.active is neither true nor false"]
    );
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
}
