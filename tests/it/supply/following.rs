//! Awaited, seen, and open again.

use super::{automatic, ordered, plant, standing};
use crate::support::{CONFIG, Workspace, assert_holds};

fn import(workspace: &Workspace, stock: i64, on_order: i64, flags: &str) {
    workspace.write("day.csv", format!("sku,current_stock,on_order\nA,{stock},{on_order}\n"));
    workspace.ok(&format!("import day.csv --table materials {flags}"));
    workspace.ok("build");
}

#[test]
fn a_part_in_daily_use_is_ordered_whenever_stock_and_orders_fall_short() {
    let workspace = plant("A,100,80,0");
    let (mut stock, mut due, mut taken) = (100, [0; 12], 0);
    for day in 0..8 {
        stock += due[day] - 10;
        import(&workspace, stock, due[day + 1..].iter().sum(), "--as-of now");
        workspace.rows("run --all");
        for order in &workspace.orders()[taken..] {
            due[day + 2] += order["body"]["qty"].as_i64().unwrap();
            taken += 1;
        }
    }
    assert_eq!(ordered(&workspace), ["A 10"; 6]);
    assert_eq!(stock, 60);
}

#[test]
fn data_that_lacks_an_order_orders_only_what_was_used_meanwhile() {
    let workspace = plant("A,15,80,0");
    workspace.ok("run --all");
    for stock in [15, 14, 10] {
        import(&workspace, stock, 0, "");
        workspace.rows("run --all");
    }
    import(&workspace, 10, 0, "--as-of 2020-01-01");
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(standing(&workspace), ["handled awaited null"]);
    assert_eq!(ordered(&workspace), ["A 65", "A 1", "A 4"]);
}

#[test]
fn a_cancelled_order_opens_its_alert_again() {
    let workspace = plant("A,15,80,0");
    workspace.ok("run --all");
    workspace.update("A", "on_order = 65");
    assert_eq!(standing(&workspace), ["handled covered null"]);
    workspace.update("A", "on_order = 0");
    assert_eq!(standing(&workspace), ["open to_act null"]);
    workspace.ok("run --all");
    assert_eq!(ordered(&workspace), ["A 65", "A 65"]);
}

#[test]
fn with_shown_after_only_a_later_read_counts() {
    for (delay, expected) in [("0s", "open to_act null"), ("1h", "handled awaited null")] {
        let workspace = plant("A,15,80,0");
        workspace.replace(CONFIG, "{url: mock}", &format!("{{url: mock, shown_after: {delay}}}"));
        workspace.ok("run --all");
        assert_eq!(standing(&workspace), ["handled awaited null"]);
        workspace.ok("build");
        assert_eq!(standing(&workspace), [expected]);
    }
}

#[test]
fn as_of_needs_the_columns_that_again_reads() {
    let workspace = plant("A,15,80,0");
    workspace.ok("run --all");
    workspace.write("day.csv", "sku,current_stock\nA,5\n");
    assert_holds(&workspace.error("import day.csv --table materials --as-of now"), &["on_order"]);
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "level stage"), ["15 awaited"]);
}

#[test]
fn it_orders_up_to_the_maximum_and_counts_an_over_receipt_as_nothing() {
    let workspace = plant("A,15,80,-3 B,15,80,20");
    workspace.update("B", "max_stock = 200");
    workspace.ok("run A B --jobs 1");
    assert_eq!(ordered(&workspace), ["A 65", "B 165"]);
}

#[test]
fn a_reservation_ends_once_the_swap_is_seen() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id\n\
         A,0,100,substitute_swap\nC,100,100,substitute_swap\nS,250,50,\n",
    );
    workspace.write("assets/data/substitutes.csv", "sku,substitute_sku,compat_score\nA,S,1\nC,S,1");
    workspace.ok("run A");
    workspace.update("S", "current_stock = 150");
    workspace.update("C", "current_stock = 0");
    assert_eq!(workspace.fields("run C", "outcome inputs.qty"), ["verified 100"]);
}

#[test]
fn a_rule_that_keeps_firing_swallows_no_shortage() {
    let workspace = plant("A,40,100,");
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    let early = "  - {id: early, object_type: material, when: material.current_stock < 200}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + early);
    for stock in [40, 120].repeat(3) {
        workspace.update("A", &format!("current_stock = {stock}"));
        workspace.rows("run --all");
    }
    assert_eq!(ordered(&workspace), ["A 60"; 3]);
}

#[test]
fn a_row_that_returns_recovered_can_run_short_again() {
    let workspace = plant("A,40,100,");
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.ok("run --all");
    workspace.sql("CREATE TABLE kept AS SELECT * FROM materials; DELETE FROM materials");
    workspace.ok("build");
    workspace.sql("INSERT INTO materials SELECT * FROM kept");
    workspace.update("A", "current_stock = 300");
    workspace.update("A", "current_stock = 0");
    workspace.ok("run --all");
    assert_eq!(ordered(&workspace), ["A 60", "A 100"]);
}

#[test]
fn a_wrong_again_costs_only_the_days_repeats() {
    let workspace = plant("A,15,80,0");
    workspace.replace(CONFIG, "{url: mock}", "{url: mock, shown_after: 0s}");
    automatic(&workspace, "repeats: 2");
    for _ in 0..5 {
        workspace.ok("build");
        workspace.rows("dispatch once");
    }
    assert_eq!(ordered(&workspace).len(), 3);
    assert_eq!(standing(&workspace), ["open to_act repeating"]);
}
