//! From open to resolved.

use crate::support::{CONFIG, Mock, Process, Workspace, assert_holds, wait_until};

fn connector(workspace: &Workspace, names: &str) -> Vec<String> {
    workspace.fields("alerts --all --filter mat-003", names)
}

#[test]
fn flapping_within_the_hold_is_one_alert_and_one_order() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,max_stock,bound_skill_id\nA,99,100,500,standard_replenish\n",
    );
    workspace.ok("run --all");
    workspace.update("A", "current_stock = 101");
    assert_eq!(workspace.fields("alerts --all", "id state"), ["1 resolved"]);
    workspace.update("A", "current_stock = 99");
    assert_eq!(workspace.fields("alerts --all", "id state"), ["1 handled"]);
    assert_eq!(workspace.fields("run A", "outcome"), ["skipped"]);
    assert_eq!(workspace.orders().len(), 1);
}

#[test]
fn a_shortage_after_the_hold_is_a_new_alert() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.ok("run MAT-003");
    workspace.update("MAT-003", "current_stock = 80");
    workspace.update("MAT-003", "current_stock = 70");
    assert_eq!(connector(&workspace, "state trend"), ["resolved [15]", "open [15,80,70]"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome inputs.qty"), ["verified 10"]);
}

#[test]
fn stock_that_stays_low_gets_no_second_order_and_becomes_overdue() {
    let workspace = Workspace::demo();
    workspace.ok("run MAT-003 --set qty=80");
    workspace.update("MAT-003", "current_stock = 5");
    assert_eq!(connector(&workspace, "state overdue trend"), ["handled false [15,5]"]);
    workspace.replace(CONFIG, "overdue: 48h", "overdue: 1ms");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("alerts --filter overdue", "key state overdue"),
        ["MAT-003 handled true"]
    );
    assert_eq!(workspace.fields("run --all", "key"), ["MAT-002", "MAT-001"]);
}

#[test]
fn a_value_going_blank_does_not_resolve_an_alert() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "current_stock = NULL");
    assert_eq!(connector(&workspace, "state level"), ["open null"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["blocked"]);
}

#[test]
fn a_snoozed_warning_wakes_when_it_turns_critical() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "current_stock = 70");
    assert_eq!(workspace.fields("snooze MAT-003 --for 2h", "severity state"), ["warning snoozed"]);
    workspace.update("MAT-003", "current_stock = 60");
    assert_eq!(workspace.fields("run --all", "key"), ["MAT-002", "MAT-001"]);
    workspace.update("MAT-003", "current_stock = 10");
    assert_eq!(connector(&workspace, "severity state"), ["critical open"]);
}

#[test]
fn a_snooze_expires_or_is_ended() {
    let workspace = Workspace::demo();
    workspace.ok("snooze MAT-003");
    assert_eq!(workspace.fields("wake MAT-003", "state"), ["open"]);
    workspace.ok("snooze MAT-003 --for 300ms");
    wait_until("the snooze expires", || connector(&workspace, "state") == ["open"]);
}

#[test]
fn owner_and_note_outlast_a_snapshot() {
    let workspace = Workspace::demo();
    workspace.ok("assign MAT-003 night-shift");
    workspace.ok("note MAT-003 «called the depot»");
    workspace.update("MAT-003", "current_stock = 14");
    assert_eq!(
        workspace.fields("alerts --filter depot", "owner note"),
        ["night-shift called the depot"]
    );
    assert_eq!(workspace.fields("assign MAT-003", "owner"), ["null"]);
    assert_holds(&workspace.error("note SUB-001A hello"), &["no unresolved alert"]);
}

#[test]
fn filters_take_words_negation_fuzzy_and_regex() {
    let workspace = Workspace::demo();
    for (filter, keys) in [
        ("power", "MAT-002"),
        ("«critical !cell !SUP-3»", "MAT-002"),
        ("~btrycl", "MAT-001"),
        ("/^mat-00[13]", "MAT-003 MAT-001"),
        ("%", ""),
    ] {
        assert_eq!(
            workspace.fields(&format!("alerts --filter {filter}"), "key").join(" "),
            keys,
            "{filter}"
        );
    }
    assert_holds(&workspace.error("alerts --filter /("), &["not a valid regular expression"]);
    assert_eq!(workspace.fields("alerts --sort key", "key"), ["MAT-001", "MAT-002", "MAT-003"]);
}

#[test]
fn two_rules_for_one_material_make_one_order() {
    let workspace = Workspace::demo();
    workspace.write(
        CONFIG,
        workspace.read(CONFIG)
            + "  - {id: nearly_out, object_type: material, when: material.current_stock < 20}\n",
    );
    assert_eq!(connector(&workspace, "rule"), ["low_stock", "nearly_out"]);
    workspace.ok("run --all");
    assert_eq!(connector(&workspace, "state"), ["handled"; 2]);
    assert_eq!(
        workspace.orders().iter().filter(|order| order["body"]["sku"] == "MAT-003").count(),
        1
    );
}

#[test]
fn processes_that_send_the_same_alert_make_one_call() {
    let workspace = Workspace::demo();
    let mock = Mock::behind(&workspace, "--delay-ms 200", "");
    let mut processes: Vec<_> =
        (0..4).map(|_| Process::start(&mut workspace.command("run MAT-003"))).collect();
    processes.iter_mut().for_each(|process| assert!(process.0.wait().unwrap().success()));
    let mut outcomes = workspace.fields("runs", "outcome");
    outcomes.sort();
    assert_eq!(outcomes, ["skipped", "skipped", "skipped", "verified"]);
    assert_eq!(mock.orders().len(), 1);
}

#[test]
fn again_is_a_new_action_with_a_new_key() {
    let workspace = Workspace::demo();
    workspace.ok("run MAT-003");
    workspace.ok("run MAT-003 --again");
    let orders = workspace.orders();
    assert_ne!(orders[0]["idempotency_key"], orders[1]["idempotency_key"]);
    assert_ne!(orders[0]["number"], orders[1]["number"]);
}

#[test]
fn an_action_with_no_alert_opens_a_manual_one() {
    let workspace = Workspace::demo();
    workspace.replace(
        CONFIG,
        "material.current_stock < material.safety_stock\n",
        "material.current_stock < 0\n",
    );
    assert_eq!(workspace.fields("run SUB-001A MAT-003", "outcome"), ["blocked", "verified"]);
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "key rule state"), ["MAT-003 manual handled"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    workspace.update("MAT-003", "current_stock = 80");
    assert!(workspace.rows("alerts").is_empty());
}

#[test]
fn only_an_enabled_action_type_raises_alerts() {
    let workspace = crate::routes_are_data::freezers();
    assert_eq!(workspace.fields("alerts --filter door_open", "key"), ["north/2"]);
    workspace.replace("bkn/door_open.bkn", "enabled: true", "enabled: false");
    workspace.ok("build");
    assert!(workspace.rows("alerts --filter door_open").is_empty());
}

#[test]
fn a_manual_alert_does_not_hide_later_shortages() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.replace(
        CONFIG,
        "material.active != false and",
        "supplied_by[0].capability == \"slow\" and",
    );
    let supplier_is = |capability: &str| {
        workspace.sql(&format!(
            "UPDATE suppliers SET capability = '{capability}' WHERE supplier_id = 'SUP-3'"
        ));
        workspace.ok("build");
        workspace.fields("alerts", "rule state")
    };
    workspace.ok("run MAT-003");
    assert_eq!(supplier_is("slow"), ["low_stock handled"]);
    assert!(supplier_is("normal").is_empty());
    workspace.update("MAT-003", "current_stock = 80");
    workspace.update("MAT-003", "current_stock = 15");
    assert_eq!(supplier_is("slow"), ["low_stock open"]);
}

#[test]
fn a_table_that_is_emptied_and_reloaded_is_not_ordered_for_again() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.ok("run --all");
    workspace.sql("DELETE FROM materials");
    assert_eq!(workspace.fields("build", "alerts_resolved"), ["3"]);
    workspace.ok("import assets/data/materials.csv --table materials");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "state"), ["handled"; 3]);
}
