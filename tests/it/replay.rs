//! Past decisions, put to today's definitions with what was so at their own time.

use serde_json::json;

use crate::model_server::{Answer, Model, says};
use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields};

const MATERIALS: &str =
    "sku,current_stock,safety_stock,supplier_id,bound_skill_id,unit_price,lead_time_days
A,40,100,SUP-2,standard_replenish,2,10
B,10,50,SUP-2,standard_replenish,3,20
";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";
const BOTH_SIDES: &str = "key agrees then.skill then.cost now.skill now.cost";
const AS_IT_WAS: [&str; 2] = [
    "A true standard_replenish 120 standard_replenish 120",
    "B true standard_replenish 120 standard_replenish 120",
];

/// 60 of A and 40 of B were ordered, and both have been in good supply since.
fn with_a_past() -> Workspace {
    let workspace = Workspace::with_materials(MATERIALS);
    workspace.ok("run A");
    workspace.ok("run B");
    workspace.sql("UPDATE materials SET current_stock = 500, unit_price = 99");
    workspace.ok("build");
    workspace
}

/// Publishes another version of `standard_replenish`.
fn revise(workspace: &Workspace, old: &str, new: &str) {
    workspace.replace(CONTRACT, old, new);
    workspace.ok("skill add skills/standard-replenish --publish");
}

fn as_of_an_earlier_release(workspace: &Workspace) {
    workspace.sql_in("state.db", "UPDATE runs SET circumstances = NULL");
}

#[test]
fn it_goes_by_the_rows_of_the_time_even_after_pruning_and_changes_nothing() {
    let workspace = with_a_past();
    workspace.update("A", "current_stock = 400");
    assert_eq!(workspace.fields("prune --keep 1", "pruned"), ["1"]);
    let record = || ["runs", "audit", "alerts --all", "orders"].map(|list| workspace.rows(list));
    let before = record();
    assert_eq!(workspace.fields("--read-only replay", BOTH_SIDES), AS_IT_WAS);
    assert_eq!(
        workspace.fields("replay --limit 1", "run then.lead_time now.lead_time"),
        ["2 20 20"]
    );
    assert_holds(&workspace.ok("replay"), &["2 of 2 (100%)", "240, unchanged"]);
    assert_holds(&workspace.ok("--lang zh replay"), &["一致率"]);
    assert_eq!((record(), workspace.orders().len()), (before, 2));

    assert_holds(&workspace.ok("replay --since 2999-01-01"), &["Nothing was decided"]);
    assert_holds(&workspace.error("replay --since lately"), &["such as 7d"]);
}

#[test]
fn todays_skills_bindings_and_rules_decide() {
    let workspace = with_a_past();
    revise(&workspace, "cost: inputs.qty * price", "cost: inputs.qty * price + 5");
    assert_eq!(workspace.fields("replay", "agrees now.cost"), ["true 125", "true 125"]);

    // A binding counts before the next build.
    workspace.ok("bind A supplier_expedite");
    assert_eq!(workspace.fields("replay", "agrees now.skill")[0], "false supplier_expedite");

    workspace.replace(
        CONFIG,
        "and material.current_stock <",
        "and material.current_stock > 20 and material.current_stock <",
    );
    assert_eq!(workspace.fields("replay", "now.skill now.reason")[1], "null No rule fires.");
    let totals = workspace.row("replay --totals");
    let figures = "decisions agree now.no_action then.lead_time now.lead_time lead_time_difference";
    assert_eq!(fields(&totals, figures), "2 0 1 10 1.5 -8.5");
}

/// 60 are ordered, and 30 more while those are awaited.
fn with_a_second_order() -> Workspace {
    let workspace = Workspace::with_materials(MATERIALS);
    workspace.ok("run A");
    workspace.update("A", "current_stock = 10");
    assert_eq!(workspace.fields("run A", "inputs.qty"), ["30"]);
    workspace
}

#[test]
fn what_was_awaited_then_counts_and_what_is_awaited_now_does_not() {
    let workspace = with_a_second_order();
    assert_eq!(workspace.fields("replay", "then.cost now.cost"), ["120 120", "60 60"]);
}

#[test]
fn an_earlier_releases_decision_is_replayed_only_where_the_record_proves_what_it_read() {
    let workspace = with_a_second_order();
    workspace.ok("run B");
    as_of_an_earlier_release(&workspace);
    assert_eq!(
        workspace.fields("replay", "agrees not_replayable"),
        ["true null", "null `_awaited` was not kept at the time", "true null"]
    );

    workspace.sql_in("state.db", "DELETE FROM snapshots WHERE version = 1");
    assert_eq!(workspace.fields("replay", "now")[0], "null");
    assert_holds(&workspace.ok("replay"), &["not replayable: its rows are gone from snapshot 1"]);
    assert_eq!(workspace.fields("replay --totals", "decisions not_replayable agree"), ["3 2 1"]);
}

#[test]
fn a_substitute_is_as_reserved_as_it_was() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id\nA,40,100,substitute_swap\nB,40,100,substitute_swap\nS,100,0,\n",
    );
    let links =
        "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours\nA,S,1,0,1\nB,S,1,0,1\n";
    workspace.write("assets/data/substitutes.csv", links);
    assert_eq!(workspace.fields("run A", "outcome"), ["verified"]);
    assert_eq!(workspace.fields("run B", "outcome"), ["blocked"]);
    assert_eq!(
        workspace.fields("replay", "agrees now.skill"),
        ["true substitute_swap", "true null"]
    );
}

#[test]
fn the_clock_is_set_back_to_the_decision() {
    let workspace = with_a_past();
    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    revise(&workspace, "requires:\n", &format!("requires:\n  - check: d() < d('{tomorrow}')\n"));
    let later = |line| Ran::of(workspace.command(line).env("SIGNALBOX_CLOCK_AHEAD", "40d")).rows();
    assert!(later("--json replay").is_empty(), "30 days is the default");

    let moved = "UPDATE runs SET circumstances = '{\"at\": 4000000000000}' WHERE key = 'B'";
    workspace.sql_in("state.db", moved);
    assert_eq!(workspace.fields("replay", "key agrees"), ["A true", "B false"]);
}

#[test]
fn a_column_that_was_not_read_then_is_not_taken_for_a_blank() {
    let workspace = with_a_past();
    workspace.sql("ALTER TABLE materials ADD COLUMN freight DECIMAL DEFAULT 7");
    let definition = "bkn/object_types/material.bkn";
    let text = workspace.read(definition);
    let line = text.lines().find(|line| line.starts_with("| unit_price")).unwrap();
    workspace.replace(
        definition,
        line,
        &format!("{line}\n{}", line.replace("unit_price", "freight")),
    );
    workspace.ok("build");
    assert_eq!(workspace.fields("replay", BOTH_SIDES), AS_IT_WAS);

    revise(
        &workspace,
        "cost: inputs.qty * price",
        "cost: inputs.qty * price + (material.freight ?? 0)",
    );
    assert_eq!(
        workspace.fields("replay", "not_replayable"),
        ["`freight` was not kept at the time"; 2]
    );
}

#[test]
fn ahead_is_as_it_was() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id,unit_price,lead_time_days,daily_use\nA,40,100,standard_replenish,2,10,5\n",
    );
    let projection = "projection: {object_type: material, on_hand: material.current_stock, floor: material.safety_stock,
  lead_time: material.lead_time_days, daily_use: material.daily_use}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + projection);
    assert_eq!(workspace.fields("run A", "inputs.qty"), ["110"]);
    workspace.update("A", "daily_use = 50");
    assert_eq!(workspace.fields("replay", "then.cost now.cost"), ["220 220"]);
    as_of_an_earlier_release(&workspace);
    assert_eq!(workspace.fields("replay", "not_replayable"), ["`ahead` was not kept at the time"]);
}

#[test]
fn tries_that_came_to_nothing_are_not_paid_for_twice_and_errands_are_no_decisions() {
    let workspace = Workspace::with_materials(&MATERIALS.replace("standard_replenish", ""));
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
    workspace.ok("bind A standard_replenish");
    workspace.ok("build");
    workspace.ok("run A --dry-run");
    let run = workspace.row("run A")["run"].clone();
    workspace.ok("order add B --qty 5 --number PO-9");
    assert_eq!(workspace.fields("replay", "agrees superseded"), ["false true", "true false"]);
    assert_eq!(workspace.fields("replay --totals", "then.cost now.cost"), ["120 120"]);
    workspace.ok(&format!("order cancel {run} --reason mistake"));
    assert_eq!(workspace.fields("replay", "agrees superseded"), ["false true", "true true"]);
}

#[test]
fn a_dry_run_says_what_the_change_would_have_cost() {
    let workspace = with_a_past();
    let figures = "replay.decisions replay.agree replay.then.cost replay.now.cost";
    let of = |change: &str| fields(&workspace.row(&format!("{change} --dry-run")), figures);
    assert_eq!(of("unbind A"), "1 0 120 0");
    assert_eq!(of("bind A standard_replenish supplier_expedite"), "1 1 120 120");
    assert_eq!(of("unbind --where «material.current_stock > 0»"), "2 0 240 0");
    assert_holds(
        &workspace.ok("bind B supplier_expedite --dry-run"),
        &["Over the last 90 days, 1 of 1 decisions", "20 days → 1.5 days (-18.5 days)"],
    );

    // A standing route is put to the rows of the time, and takes only what has no binding.
    let standing = "bind --standing --where «material.current_stock < 50» standard_replenish";
    assert_eq!(of(standing), "0 0 0 0");
    workspace.ok("unbind A");
    assert_eq!(of(standing), "1 0 0 120");
    assert_eq!(of("undo 1"), "1 0 0 120");
    workspace.ok(standing);
    assert_eq!(workspace.fields("replay", BOTH_SIDES), AS_IT_WAS);
}

#[test]
fn a_long_history_comes_whole_and_in_order() {
    let parts = (0..260).map(|n| format!("P{n:03},1,2,standard_replenish,3\n"));
    let head = "sku,current_stock,safety_stock,bound_skill_id,unit_price\n".to_owned();
    let workspace = Workspace::with_materials(&parts.fold(head, |all, part| all + &part));
    workspace.ok("run --all");
    let expected = Vec::from_iter((1..=260).map(|run| format!("{run} true")));
    assert_eq!(workspace.fields("replay", "run agrees"), expected);
    assert_eq!(workspace.fields("replay --totals", "now.cost"), ["780"]);
}

#[cfg(unix)]
#[test]
fn a_viewer_can_replay_through_a_server() {
    let workspace = with_a_past();
    let viewer = crate::serving::token(&workspace, "auditor", "viewer");
    let rows = crate::serving::Serving::start(&workspace).run(&viewer, "replay").rows();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| fields(row, BOTH_SIDES))), AS_IT_WAS);
}

/// It declines where it is told of a hold, and otherwise orders.
fn heedful_model() -> Model {
    Model::start(|request| {
        let is_held = request["messages"].to_string().contains("QA has it on hold");
        let skill = if is_held { "decline" } else { "standard_replenish" };
        says(&json!({"reason": "As the note says.", "skill_id": skill}).to_string())
    })
}

#[test]
fn a_model_is_tried_with_the_notes_and_orders_of_the_time() {
    let workspace = with_a_second_order();
    workspace.ok("note B «QA has it on hold»");
    workspace.ok("run B");
    workspace.ok("note B");
    workspace.ok("note A «QA has it on hold»");
    let model = heedful_model();
    let replay = format!("--model-url {} --model tiny --model-mode guided replay", model.url);
    let expected = ["A true false 120", "A true false 60", "B false true null"];
    assert_eq!(workspace.fields(&replay, "key agrees now.declined now.cost"), expected);
    let told_of_an_order = |request: &&serde_json::Value| request.to_string().contains("PO-A-");
    assert_eq!(model.requests().iter().filter(told_of_an_order).count(), 1);

    let totals = workspace.row(&format!("{replay} --totals"));
    assert_eq!(fields(&totals, "now.declines then.tokens cost_difference"), "1 0 -120");
    assert!(totals["now"]["tokens"].as_u64() > Some(0), "{totals}");
    assert_eq!(
        workspace.fields(&format!("{replay} --totals --built-in"), "agree now.tokens"),
        ["3 0"]
    );
    assert_eq!(workspace.orders().len(), 3);

    // The audit log has an earlier release's notes, but nothing has its orders.
    as_of_an_earlier_release(&workspace);
    assert_eq!(workspace.fields(&replay, "agrees"), ["true", "null", "false"]);
}

#[test]
fn what_a_model_declined_is_a_decision_too() {
    let workspace = Workspace::with_materials(MATERIALS);
    let _model = heedful_model().connect(&workspace, "mode: guided");
    workspace.ok("note A «QA has it on hold»");
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
    workspace.ok("note A");
    assert_eq!(workspace.fields("replay", "agrees then.declined now.declined"), ["true true true"]);
    assert_eq!(workspace.fields("replay --built-in", "agrees now.cost"), ["false 120"]);
}

#[test]
fn a_model_that_calls_tools_finds_the_replays_candidates() {
    let (workspace, model) = (with_a_past(), Model::obedient());
    workspace.ok("bind A supplier_expedite");
    let replay = format!("--model-url {} --model tiny --model-mode react replay", model.url);
    assert_eq!(workspace.fields(&replay, "now.skill"), ["supplier_expedite", "standard_replenish"]);
    assert_eq!(workspace.orders().len(), 2);
}

#[test]
fn a_model_that_cannot_be_used_is_an_error_and_no_disagreement() {
    let model = Model::start(|_| Answer::Whole("401 Unauthorized", "{}".to_owned()));
    let said = with_a_past().error(&format!("--model-url {} --model tiny replay", model.url));
    assert_holds(&said, &["401"]);
}
