//! Previews, inputs set by hand, and approval.

use crate::support::{Workspace, assert_holds};

/// Run 1 waits to order 1985 of MAT-003.
fn waiting() -> Workspace {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "safety_stock = 2000");
    assert_eq!(
        workspace.fields("run MAT-003", "run outcome inputs.qty"),
        ["1 needs_approval 1985"]
    );
    workspace
}

#[test]
fn a_dry_run_shows_the_call_and_its_arithmetic_and_sends_nothing() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "on_order = 10, pack_size = 25");
    let shown = ["80 - 15 - 10 = 55", "ceil(max([55, null ?? 0]) / 25) * 25 = 75"];
    assert_holds(
        &workspace.ok("run MAT-003 --dry-run"),
        &[r#"POST /procurement/order {"sku":"MAT-003","qty":75}"#, shown[0], shown[1]],
    );
    assert_holds(&workspace.ok("trace 1"), &shown);
    assert_eq!(workspace.fields("run --all --dry-run", "outcome"), ["previewed"; 3]);
    assert_eq!(workspace.fields("alerts", "state"), ["open"; 3]);
    assert!(workspace.rows("calls").is_empty() && workspace.orders().is_empty());
}

#[test]
fn a_person_sets_only_free_and_editable_inputs_within_their_bounds() {
    let workspace = Workspace::demo();
    for (set, why) in [
        ("MAT-002 --set sla_hours=169", "maximum of 168"),
        ("MAT-002 --set sla_hours=1.5", "integer"),
        ("MAT-002 --set supplier_id=SUP-1", "not editable"),
        ("MAT-001 --set to_sku=SUB-001B", "not editable"),
        ("MAT-003 --set qty=-1", "minimum of 0"),
        ("MAT-003 --set qty=1,5", "decimal"),
        ("MAT-003 --set qtty=1", "did you mean `qty`"),
    ] {
        assert_holds(
            &workspace.fields(&format!("run {set}"), "outcome reason")[0],
            &["blocked", why],
        );
    }
    assert!(workspace.orders().is_empty());
    assert_eq!(workspace.fields("run MAT-002 --set sla_hours=12", "result.sla_hours"), ["12"]);
    assert_eq!(workspace.fields("run MAT-003 --set qty=70.5", "inputs.qty"), ["70.5"]);
}

#[test]
fn a_person_may_pick_another_candidate() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-002 supplier_expedite standard_replenish");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("run MAT-002 --skill standard-replenish", "skill inputs.qty"),
        ["standard_replenish 90"]
    );
}

#[test]
fn approval_sends_exactly_what_waited_and_only_once() {
    let workspace = waiting();
    assert_eq!(workspace.fields("alerts --filter mat-003", "state"), ["waiting"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    workspace.update("MAT-003", "name = 'Not read by the contract'");
    assert!(workspace.orders().is_empty());
    assert_eq!(
        workspace.fields("approve 1 --reason budgeted", "run outcome inputs.qty"),
        ["1 verified 1985"]
    );
    assert_holds(&workspace.error("approve 1"), &["run 1 is verified"]);
    assert_eq!(workspace.orders().len(), 1);
    assert_eq!(
        workspace.fields("audit --limit 1", "actor action reason"),
        ["tester approve budgeted"]
    );
}

#[test]
fn an_input_set_by_hand_needs_approval_too_and_survives_it() {
    let workspace = Workspace::demo();
    assert_eq!(workspace.fields("run MAT-003 --set qty=5000", "outcome"), ["needs_approval"]);
    assert_eq!(workspace.fields("approve 1", "outcome inputs.qty"), ["verified 5000"]);
}

#[test]
fn rejecting_reopens_the_alert() {
    let workspace = waiting();
    assert_eq!(workspace.fields("reject 1", "outcome"), ["rejected"]);
    assert_eq!(workspace.fields("alerts --filter mat-003", "state"), ["open"]);
    workspace.error("approve 1");
    assert!(workspace.orders().is_empty());
}

#[test]
fn an_approval_goes_as_shown_or_is_asked_for_again_with_old_and_new() {
    for (change, is_built, expected, sent) in [
        ("current_stock = 5", true, "verified", 1985),
        ("current_stock = 5, on_order = 10", true, "verified", 1985),
        ("current_stock = 5", false, "verified", 1985),
        ("current_stock = 16", true, "qty 1985 → 1984", 1984),
        ("on_order = 1000", false, "qty 1985 → 985", 985),
    ] {
        let workspace = waiting();
        workspace.sql(&format!("UPDATE materials SET {change} WHERE sku = 'MAT-003'"));
        if is_built {
            workspace.ok("build");
        }
        assert_holds(&workspace.fields("approve 1", "outcome reason")[0], &[expected]);
        if expected != "verified" {
            assert!(workspace.orders().is_empty(), "{change}");
            assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
        }
        assert_eq!(workspace.fields("calls", "body.qty"), [sent.to_string()], "{change}");
    }
}

#[test]
fn an_approval_is_void_once_its_grounds_change() {
    let changes: [&dyn Fn(&Workspace); 3] = [
        &|workspace| workspace.update("MAT-003", "bound_skill_id = 'supplier_expedite'"),
        &|workspace| drop(workspace.ok("skill retire standard_replenish")),
        &|workspace| {
            workspace.replace("skills/standard-replenish/SKILL.md", "1.0.0", "1.0.1");
            workspace.ok("skill add skills/standard-replenish --publish");
        },
    ];
    for change in changes {
        let workspace = waiting();
        change(&workspace);
        assert_holds(
            &workspace.fields("approve 1", "outcome reason")[0],
            &["blocked", "no longer applies"],
        );
        assert_eq!(workspace.fields("alerts --filter mat-003", "state"), ["open"]);
        assert!(workspace.orders().is_empty());
    }
}

#[test]
fn a_request_for_approval_lapses_with_its_alert() {
    let workspace = waiting();
    workspace.update("MAT-003", "current_stock = 2000");
    assert!(workspace.rows("runs --waiting").is_empty());
    assert_holds(&workspace.error("approve 1"), &["blocked"]);
}

#[test]
fn a_missing_input_waits_until_it_is_given() {
    let workspace = Workspace::demo();
    workspace.replace("skills/supplier-expedite/assets/contract.yaml", "default: 36, ", "");
    assert_holds(
        &workspace.fields("run MAT-002", "outcome reason")[0],
        &["needs_input", "sla_hours"],
    );
    assert_holds(&workspace.error("retry 1"), &["--set"]);
    assert_eq!(
        workspace.fields("retry 1 --set sla_hours=8", "outcome inputs.sla_hours"),
        ["verified 8"]
    );
    assert!(workspace.rows("runs --waiting").is_empty());
}
