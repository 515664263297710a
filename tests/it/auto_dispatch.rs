//! The brakes on `dispatch: auto`.

use crate::support::{CONFIG, Mock, Workspace, assert_holds, wait_until};

fn automatic(limits: &str) -> Workspace {
    let rows: String =
        (0..5).map(|index| format!("M{index},1,9,standard_replenish,SUP-2\n")).collect();
    let workspace = Workspace::with_materials(&format!(
        "sku,current_stock,safety_stock,bound_skill_id,supplier_id\n{rows}"
    ));
    workspace.replace(CONFIG, "dispatch: manual", &format!("dispatch: auto\nauto: {{{limits}}}"));
    workspace
}

#[test]
fn it_is_off_unless_the_config_says_so() {
    assert_holds(&Workspace::demo().error("dispatch once"), &["dispatch: auto"]);
}

#[test]
fn a_pause_holds_across_processes() {
    let workspace = automatic("");
    workspace.ok("dispatch pause");
    assert_holds(&workspace.error("dispatch once"), &["paused"]);
    assert!(workspace.orders().is_empty());
    workspace.ok("dispatch resume");
    assert_eq!(workspace.fields("dispatch once", "outcome actor"), ["verified auto"; 5]);
}

#[test]
fn the_rate_is_capped_but_not_for_people() {
    let workspace = automatic("rate: 2, per: 1h");
    assert_eq!(workspace.rows("dispatch once").len(), 2);
    assert_holds(&workspace.error("dispatch once"), &["rate cap of 2 per 1h"]);
    assert_eq!(workspace.rows("run --all").len(), 3);
}

#[test]
fn an_old_snapshot_is_refused() {
    let workspace = automatic("max_snapshot_age: 50ms");
    wait_until("the snapshot is old", || {
        workspace.ok("dispatch status").contains("older than 50ms")
    });
    assert_holds(&workspace.error("dispatch once"), &["snapshot 1 is older"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_failing_backend_is_left_alone_while_others_go_on() {
    let workspace = automatic("failures: 2, cooldown: 1h");
    let mock = Mock::behind(&workspace, "--error-rate 1 --error-status 401 --fault-limit 2", "");
    workspace.ok("bind M4 supplier_expedite");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("dispatch once", "key outcome"),
        ["M0 failed", "M1 failed", "M4 verified"]
    );
    assert_holds(&workspace.error("dispatch once"), &["erp keeps failing"]);
    workspace.replace(CONFIG, "cooldown: 1h", "cooldown: 1ms");
    assert_eq!(workspace.fields("dispatch once", "outcome"), ["verified"; 4]);
    assert_eq!(mock.orders().len(), 5);
}

#[test]
fn what_was_covered_rejected_or_snoozed_is_not_tried_over_and_over() {
    let workspace = automatic("");
    workspace.sql(
        "UPDATE materials SET on_order = 8 WHERE sku = 'M0'; UPDATE materials SET safety_stock = 5000 WHERE sku = 'M1'",
    );
    workspace.ok("build");
    workspace.ok("snooze M2");
    assert_eq!(
        workspace.fields("dispatch once", "key outcome"),
        ["M1 needs_approval", "M3 verified", "M4 verified"]
    );
    workspace.rows("reject 1");
    workspace.ok("build");
    assert!(workspace.rows("dispatch once").is_empty());
    workspace.update("M0", "on_order = 0");
    assert_eq!(workspace.fields("dispatch once", "key outcome"), ["M0 verified"]);
}
