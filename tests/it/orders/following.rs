//! An order belongs to its part, from when it is sent until it has arrived.

use super::{book, later, plant};
use crate::supply::{ordered, standing};
use crate::support::{CONFIG, Mock, Workspace, assert_holds};

const STANDARD: &str = "standard_replenish";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";

fn with_the_first_contract(workspace: &Workspace) {
    let first = include_str!(
        "../../fixtures/format-11/workspace/skills/standard-replenish/assets/contract.yaml"
    );
    workspace.write(CONTRACT, first);
}

#[test]
fn it_goes_from_awaited_to_open_to_late_to_received() {
    let workspace = plant("A,15,80,0", STANDARD);
    workspace.ok("run --all");
    assert_eq!(
        workspace.fields("orders A", "run key number qty cost status supplier"),
        ["1 A PO-A-0001 65 130 awaited Volt"]
    );
    workspace.update("A", "current_stock = 45, on_order = 35");
    assert_eq!(book(&workspace), ["1 65 35 open"]);
    assert_eq!(later(&workspace, 7, "orders", "status days_late"), ["open 0"]);
    assert_eq!(later(&workspace, 14, "orders", "status days_late"), ["late 7"]);
    assert_eq!(later(&workspace, 14, "alerts", "attention"), ["late"]);
    workspace.update("A", "current_stock = 80, on_order = 0");
    assert_eq!(book(&workspace), ["1 65 0 received"]);
    assert!(workspace.rows("orders").is_empty());
}

#[test]
fn it_outlives_an_alert_that_flaps_under_any_contract() {
    for is_old in [false, true] {
        let workspace = plant("A,99,100,0", STANDARD);
        workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
        if is_old {
            with_the_first_contract(&workspace);
        }
        workspace.update("A", "max_stock = 500");
        for stock in [99, 101, 99, 101, 99] {
            workspace.update("A", &format!("current_stock = {stock}"));
            workspace.rows("run --all");
        }
        assert_eq!(ordered(&workspace), ["A 401"]);
        // A part delivery hides it from a test on stock on order alone.
        workspace.update("A", "current_stock = 200, on_order = 300");
        assert_eq!(book(&workspace), ["1 401 300 open"]);
    }
}

#[test]
fn a_part_that_is_used_meanwhile_is_ordered_for_the_difference() {
    for (is_old, expected) in [(false, &["A 65", "A 5"][..]), (true, &["A 65"])] {
        let workspace = plant("A,15,80,0", STANDARD);
        if is_old {
            with_the_first_contract(&workspace);
        }
        workspace.ok("run --all");
        for _ in 0..2 {
            workspace.update("A", "current_stock = 10");
            workspace.rows("run --all");
        }
        assert_eq!(ordered(&workspace), expected);
    }
}

#[test]
fn a_colleagues_order_is_not_taken_for_ours() {
    let workspace = plant("A,15,80,0", STANDARD);
    for on_order in [0, 100, 0] {
        workspace.update("A", &format!("on_order = {on_order}"));
        workspace.rows("run --all");
    }
    assert_eq!(book(&workspace), ["1 65 65 awaited"]);
}

#[test]
fn with_no_sign_of_it_a_person_is_asked_and_with_no_figure_only_once_it_is_due() {
    for (on_order, day_4) in [("0", "not_seen"), ("", "null")] {
        let workspace = plant(&format!("A,15,80,{on_order}"), STANDARD);
        workspace.ok("run --all");
        later(&workspace, 4, "build", "snapshot");
        assert_eq!(later(&workspace, 4, "alerts", "attention"), [day_4]);
        assert_eq!(later(&workspace, 9, "alerts", "attention"), ["late"]);
        assert!(later(&workspace, 9, "run --all", "run").is_empty());
    }
}

#[test]
fn the_data_can_show_an_order_whose_call_is_in_doubt() {
    let workspace = plant("A,15,80,0", STANDARD);
    let mock = Mock::behind(&workspace, "--drop-rate 1", "");
    workspace.rows("run --all");
    workspace.update("A", "on_order = 65");
    workspace.update("A", "on_order = 0, current_stock = 50");
    mock.set_faults("{}");
    workspace.ok("settle 1 --done");
    assert_eq!(workspace.fields("run --all", "inputs.qty"), ["30"]);
}

#[test]
fn stock_that_falls_needs_attention_only_if_it_runs_out_first() {
    let workspace = plant("A,70,80,0", STANDARD);
    workspace.update("A", "daily_use = 4, max_stock = 200");
    workspace.ok("run --all");
    workspace.update("A", "current_stock = 30, on_order = 130");
    assert_eq!(later(&workspace, 3, "alerts", "attention overdue"), ["null false"]);
    workspace.update("A", "current_stock = 20");
    assert_eq!(standing(&workspace), ["handled covered runs_out"]);
}

#[test]
fn a_delivered_order_covers_no_new_shortage() {
    let workspace = Workspace::demo();
    workspace.ok("run --all");
    for (sku, delivered, short) in [("MAT-001", 100, 40), ("MAT-002", 210, 30), ("MAT-003", 80, 15)]
    {
        workspace.update(sku, &format!("current_stock = {delivered}"));
        workspace.update(sku, &format!("current_stock = {short}"));
    }
    assert_eq!(workspace.fields("alerts", "stage"), ["to_act"; 3]);
}

#[test]
fn an_expedite_rushes_what_is_on_order_and_only_if_that_helps() {
    let workspace = plant("A,30,120,0 B,30,120,500", STANDARD);
    workspace.ok("run A");
    workspace.update("B", "lead_time_days = 1");
    workspace.ok("bind A supplier_expedite");
    workspace.ok("bind B supplier_expedite");
    workspace.update("A", "on_order = 90");
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(workspace.fields("run A --again", "cost"), ["36"]);
    assert_eq!(workspace.orders()[1]["body"]["po_number"], "PO-A-0001");
    assert_eq!(later(&workspace, 4, "orders", "run status"), ["1 late"]);
    assert_holds(&workspace.fields("run A --again", "reason")[0], &["as soon as a rush"]);
}

#[test]
fn an_order_placed_by_hand_is_counted_and_followed() {
    let workspace = plant("A,15,80,0 B,90,80,0", STANDARD);
    let added =
        workspace.fields("order add A --qty 50 --number P-7 --due 2031-05-06", "number due status");
    assert_eq!(added, ["P-7 2031-05-06 awaited"]);
    assert_holds(&workspace.error("order add A --qty 50 --number P-7"), &["already"]);
    workspace.ok("order add B --qty 100 --number P-8");
    workspace.update("B", "current_stock = 0");
    workspace.ok("run --all");
    assert_eq!(ordered(&workspace), ["A 15"]);
    workspace.update("A", "on_order = 65");
    assert_eq!(workspace.fields("orders A", "status"), ["open", "open"]);
}
