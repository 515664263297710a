//! An approval is for exactly one call, and comes from someone who did not shape it.

use super::rig::{Kind, REFUSED, Rig, write_skill};
use crate::backend::Answer;
use crate::support::{Workspace, fields};

for_kinds!([Http, Script, Plan]:
    an_approved_call_is_sent_once,
    an_approval_stands_when_more_is_needed,
    an_approval_is_asked_for_again_when_less_is_needed,
    whoever_started_a_run_may_not_approve_it,
    whoever_set_a_quantity_may_not_approve_it,
);
for_kinds!([Http, Script]: a_quantity_keeps_its_author_in_the_run_that_repeats_it);

/// Run 1 waits for leave to order 2,000.
fn waiting(kind: Kind) -> Rig {
    let rig = Rig::new(kind, "A");
    rig.update("A", "safety_stock = 2040");
    assert_eq!(rig.row_as("ana", "run A")["outcome"], "needs_approval");
    rig
}

#[track_caller]
fn assert_may_not_approve(rig: &Rig, actor: &str, run: &str) {
    let before = rig.received();
    let ran = rig.run_as(actor, &format!("approve {run}"));
    assert_eq!((ran.status, rig.received()), (1, before), "{actor}: {ran:?}");
}

fn an_approved_call_is_sent_once(kind: Kind) {
    let rig = waiting(kind);
    assert_eq!(rig.received(), 0);
    assert_eq!(rig.outcome("approve 1"), "verified");
    rig.error("approve 1");
    assert_eq!(rig.taken(), ["/order A 2000"]);
}

fn an_approval_stands_when_more_is_needed(kind: Kind) {
    let rig = waiting(kind);
    rig.update("A", "current_stock = 39");
    assert_eq!(rig.outcome("approve 1"), "verified");
    assert_eq!(rig.taken(), ["/order A 2000"]);
}

fn an_approval_is_asked_for_again_when_less_is_needed(kind: Kind) {
    let rig = waiting(kind);
    rig.update("A", "current_stock = 41");
    assert_eq!(rig.outcome("approve 1"), "needs_approval");
    assert_eq!(rig.received(), 0);
    assert_eq!(rig.outcome("approve 1"), "verified");
    assert_eq!(rig.taken(), ["/order A 1999"]);
}

fn whoever_started_a_run_may_not_approve_it(kind: Kind) {
    let rig = waiting(kind);
    rig.configure("self_approval: false");
    assert_may_not_approve(&rig, "ana", "1");
    assert_eq!(rig.row_as("ben", "approve 1")["outcome"], "verified");
    assert_eq!(rig.taken(), ["/order A 2000"]);
}

fn whoever_set_a_quantity_may_not_approve_it(kind: Kind) {
    let rig = Rig::new(kind, "A");
    rig.configure("self_approval: false");
    rig.answer_orders(REFUSED);
    assert_eq!(rig.row_as("ana", "run A")["outcome"], "failed");
    rig.answer_orders(Answer::Accept);
    let retried = rig.row_as("ben", &format!("retry 1 --set {}=999999", rig.quantity()));
    assert_eq!(retried["outcome"], "needs_approval");

    let run = fields(&retried, "run");
    assert_may_not_approve(&rig, "ben", &run);
    assert_eq!(rig.row_as("cy", &format!("approve {run}"))["outcome"], "verified");
    assert_eq!(rig.taken(), ["/order A 999999"]);
    let audit = rig.fields("audit", "actor action detail");
    for start in ["ben retry ", "cy approve "] {
        let has_quantity = |entry: &String| entry.starts_with(start) && entry.contains("999999");
        assert!(audit.iter().any(has_quantity), "{start}lacks the quantity in {audit:#?}");
    }
}

fn a_quantity_keeps_its_author_in_the_run_that_repeats_it(kind: Kind) {
    let rig = Rig::new(kind, "A");
    rig.configure("self_approval: false");
    rig.answer_orders(REFUSED);
    assert_eq!(rig.row_as("ana", "run A --set qty=999999")["outcome"], "needs_approval");
    assert_eq!(rig.row_as("ben", "approve 1")["outcome"], "failed");
    rig.answer_orders(Answer::Accept);
    assert_eq!(fields(&rig.row_as("cy", "retry 1"), "run outcome"), "2 needs_approval");
    assert_may_not_approve(&rig, "ana", "2");
    assert_may_not_approve(&rig, "cy", "2");
    assert_eq!(rig.row_as("ben", "approve 2")["outcome"], "verified");
    assert_eq!(rig.taken(), ["/order A 999999"]);
}

#[test]
fn a_quantity_keeps_its_author_when_someone_else_has_the_plan_go_on() {
    let rig = Rig::new(Kind::Plan, "A").with_steps(&["hold", "order"]);
    rig.configure("self_approval: false");
    rig.answer_orders(REFUSED);
    assert_eq!(rig.row_as("ana", "run A")["outcome"], "partial");
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.row_as("ben", "retry 1 --set order.qty=999999")["outcome"], "partial");
    assert_eq!(rig.row_as("cy", "retry 1")["outcome"], "partial");
    assert_may_not_approve(&rig, "ana", "1");
    assert_may_not_approve(&rig, "ben", "1");
    assert_eq!(rig.row_as("dan", "approve 1")["outcome"], "verified");
    assert_eq!(rig.taken(), ["/hold A 60", "/order A 999999"]);
}

#[test]
fn a_request_that_is_about_no_alert_outlasts_a_build() {
    let workspace = Workspace::demo();
    let contract = "produces: {note: {kind: note}}\nrun: {script: [python3, scripts/send.py]}\n\
                    checks: [result != null]\napproval: 1 < 2\n";
    write_skill(&workspace, "careful", contract);
    assert_eq!(workspace.fields("skill run careful", "outcome"), ["needs_approval"]);
    workspace.update("MAT-003", "current_stock = 14");
    assert_eq!(workspace.fields("runs", "outcome"), ["needs_approval"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
}
