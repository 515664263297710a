//! What a model in a run is shown, and what it may make up.

use serde_json::json;

use crate::kweaver::{echoing, pump_shop};
use crate::model_server::{Model, calls, results, says};
use crate::support::{CONFIG, Workspace, assert_holds, fields};

#[test]
fn a_guided_model_sees_the_row_and_a_number_that_it_invents_waits_for_approval() {
    for (qty, outcome, orders) in [(100_000, "needs_approval", 0), (85, "unverified", 1)] {
        let workspace = pump_shop();
        let answer = json!({"skill_id": "buy_more", "reason": "r"});
        let answers = vec![says(&answer.to_string()), says(&json!({"qty": qty}).to_string())];
        let model = Model::playing(answers).connect(&workspace, "mode: guided");
        assert_eq!(workspace.fields("run P-3", "outcome"), [outcome]);
        assert_eq!(workspace.orders().len(), orders);
        assert_holds(&model.requests()[1].to_string(), &["on_hand=15, floor=100"]);
    }
}

#[test]
fn a_model_is_given_the_neighbours_and_the_handbook_and_can_search_it() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-001 standard_replenish substitute_swap");
    workspace.ok("build");
    let skill = json!({"skill_id": "substitute_swap"});
    let model = Model::playing(vec![
        calls(&[
            ("find_skills", json!({})),
            ("knowledge_search", json!({"query": "approval of an order"})),
        ]),
        calls(&[("builtin_skill_load", skill.clone()), ("builtin_skill_execute_script", skill)]),
    ])
    .connect(&workspace, "");
    assert_eq!(workspace.fields("run MAT-001", "skill outcome"), ["substitute_swap verified"]);
    let told = results(&model.requests()[1]);
    assert_holds(
        &fields(&model.requests()[0], "messages.1.content"),
        &["sku=SUB-001A", "compat_score=0.95", "before you spend"],
    );
    assert_holds(&fields(&told[1], "passages.0.text"), &["1,000 units"]);
}

#[test]
fn a_call_that_the_server_passes_on_as_text_is_made_and_a_quoted_one_is_not() {
    let call = |name: &str| json!({"name": name, "arguments": {"skill_id": "standard_replenish"}});
    let (load, execute) = (call("builtin_skill_load"), call("builtin_skill_execute_script"));
    for (last, outcome) in [
        (format!("Next:\n[{execute}]"), "verified"),
        (format!("I would not send {execute}"), "blocked"),
    ] {
        let workspace = Workspace::demo();
        let answers = vec![
            says("I shall load it."),
            says(&format!("<tool_call>\n{load}\n</tool_call>")),
            says(&last),
        ];
        let _model = Model::playing(answers).connect(&workspace, "");
        assert_eq!(workspace.fields("run MAT-003", "outcome"), [outcome]);
    }
}

#[test]
fn the_config_computes_an_input_that_the_entry_shell_line_lacks() {
    let workspace = echoing("Entry shell: `python echo.py <sku> <qty>`");
    let settings = "skills:\n  buy_more:\n    object_type: part\n    requires: [number(part.on_hand) > 10]\n    \
        inputs: {qty: number(part.floor) - number(part.on_hand), CANDIDATES: '[{sku: part.sku}]'}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + settings);
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(
        workspace.fields("run P-3", "result.args.1 result.CANDIDATES"),
        [r#"85 [{"sku":"P-3"}]"#]
    );
    workspace.ok("bind P-1 buy_more");
    workspace.ok("build");
    assert_holds(&workspace.fields("run P-1", "outcome reason")[0], &["blocked", "> 10"]);
    workspace.replace(CONFIG, "part.sku", "part.skew");
    assert_holds(&workspace.error("check"), &["signalbox.yaml:11:", "skew"]);
}
