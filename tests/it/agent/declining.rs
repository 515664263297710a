//! Whoever chooses may leave an alert to a person.

use serde_json::json;

use crate::mcp::{EXECUTE, Session};
use crate::model_server::{Model, calls, says};
use crate::support::{Workspace, assert_holds, fields};

const WHY: &str = "It is phased out.";

fn assert_waits_for_a_person(workspace: &Workspace) {
    assert_eq!(
        workspace.fields("runs --waiting", "key outcome reason_code"),
        ["MAT-003 blocked declined"]
    );
    assert_holds(&workspace.ok("runs --waiting"), &[WHY]);
    assert_eq!(workspace.fields("alerts --filter attention=declined", "key"), ["MAT-003"]);

    // Nor does a run that came to nothing, or an order that is only recorded, take its place.
    workspace.run("run MAT-003 --skill supplier_expedite");
    workspace.ok("order add MAT-003 --qty 1 --number X1");
    workspace.ok("build");
    assert_holds(&workspace.ok("runs --waiting"), &[WHY]);
    // Not even the built-in policy, which would send it.
    workspace.run("dispatch once");
    workspace.run("run --all");
    let sent = |key: &str| workspace.orders().iter().any(|order| order["body"]["sku"] == key);
    assert!(sent("MAT-002") && !sent("MAT-003"));
    assert_eq!(workspace.row("run MAT-003")["outcome"], "verified");
    assert!(workspace.rows("runs --waiting").is_empty());
    assert!(workspace.rows("alerts --filter attention=declined").is_empty());
}

#[test]
fn a_model_declines_in_either_mode() {
    for (mode, answer) in [
        ("guided", says(&json!({"reason": WHY, "skill_id": "decline"}).to_string())),
        ("react", calls(&[("decline_alert", json!({"reason": WHY}))])),
    ] {
        let (workspace, model) = (Workspace::demo(), Model::playing(vec![answer]));
        let run =
            workspace.row(&format!("run MAT-003 --model-url {} --model-mode {mode}", model.url));
        assert_holds(&fields(&run, "explanation"), &[WHY]);
        assert_eq!(model.requests().len(), 1);
        assert_waits_for_a_person(&workspace);
    }
}

#[test]
fn a_refusal_in_plain_words_keeps_them() {
    let workspace = Workspace::demo();
    let _model = Model::start(|_| says(WHY)).connect(&workspace, "");
    workspace.run("run MAT-003");
    assert_holds(&workspace.ok("runs --waiting"), &[WHY]);
    assert_eq!(workspace.fields("replay", "agrees then.declined now.declined"), ["true true true"]);
}

#[test]
fn nothing_is_executed_after_a_decline() {
    let workspace = Workspace::demo();
    let both = [
        ("decline_alert", json!({"reason": WHY})),
        (EXECUTE, json!({"skill_id": "standard_replenish"})),
    ];
    let _model = Model::playing(vec![calls(&both)]).connect(&workspace, "");
    assert_eq!(workspace.row("run MAT-003")["reason_code"], "declined");
    assert!(workspace.orders().is_empty());
}

#[test]
fn an_outside_agent_declines_and_cannot_go_back_on_it() {
    let workspace = Workspace::demo();
    let mut mcp = Session::start(&workspace, "");
    assert_holds(
        &mcp.refused("decline_alert", json!({"key": "MAT-003", "reason": " "})),
        &["give a `reason`"],
    );
    mcp.refused("decline_alert", json!({"key": "SUB-001A", "reason": WHY}));
    workspace.ok("dispatch pause");
    mcp.call("decline_alert", json!({"key": "MAT-003", "reason": WHY}));
    workspace.ok("dispatch resume");
    mcp.refused("snooze_alert", json!({"key": "MAT-003", "duration": "1h"}));
    let refusal = mcp.refused(EXECUTE, json!({"key": "MAT-003", "skill_id": "standard_replenish"}));
    assert_holds(&refusal, &["only a person takes it up"]);
    assert_waits_for_a_person(&workspace);
}

#[test]
fn an_outside_agent_ends_its_shift_and_undoes_nothing_of_a_persons() {
    let workspace = Workspace::demo();
    workspace.ok("note MAT-001 hold");
    workspace.ok("snooze MAT-002 --for 2d");
    let mut mcp = Session::start(&workspace, "");
    mcp.call("note_alert", json!({"key": "MAT-001", "note": "QA was asked."}));
    mcp.call("assign_alert", json!({"key": "MAT-001", "owner": "night shift"}));
    mcp.call("snooze_alert", json!({"key": "MAT-001", "duration": "8h"}));
    let alert = &workspace.fields("alerts --filter MAT-001", "note note_by owner stage")[0];
    assert_holds(alert, &["hold (", "QA was asked. mcp (probe)", "night shift snoozed"]);
    assert_holds(
        &mcp.refused("snooze_alert", json!({"key": "MAT-002", "duration": "1s"})),
        &["longer already"],
    );

    mcp.refused("snooze_alert", json!({"key": "MAT-003", "duration": "2d"}));
    mcp.refused("assign_alert", json!({"key": "MAT-001", "owner": "nobody"}));

    let mut reader = Session::start(&workspace, "--read-only");
    for tool in ["note_alert", "decline_alert"] {
        assert_holds(
            &reader.refused(tool, json!({"key": "MAT-003", "note": "x", "reason": "x"})),
            &["read-only"],
        );
    }
}
