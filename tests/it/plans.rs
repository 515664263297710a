//! Plans that spend money: one action, no node repeated, and the gate at every node.

use serde_json::json;

use crate::model_server::{Answer, Model, calls, results, says};
use crate::support::{CONFIG, Mock, Process, Workspace, assert_holds, fields, wait_until};
use crate::terminal::Terminal;

/// MAT-001 is short by 100, and its best substitute has 60 to spare.
pub fn short_by_100() -> Workspace {
    let workspace = Workspace::demo();
    workspace.sql("UPDATE materials SET current_stock = 110 WHERE sku = 'SUB-001A'");
    workspace.update("MAT-001", "current_stock = 0, bound_skill_id = 'swap_then_order'");
    workspace
}

/// The ERP is a mock of its own, and the MES the built-in one.
fn with_erp(workspace: &Workspace, flags: &str, settings: &str) -> Mock {
    let erp = Mock::start(workspace, flags);
    workspace.replace(
        CONFIG,
        "default: {url: mock}",
        &format!("mes: {{url: mock}}\n  erp: {{url: \"{}\", {settings}}}", erp.url),
    );
    erp
}

fn sent(orders: Vec<serde_json::Value>) -> Vec<String> {
    orders.iter().map(|order| fields(order, "path body.qty")).collect()
}

#[test]
fn it_swaps_what_is_spare_and_orders_the_rest_as_one_action() {
    let workspace = short_by_100();
    assert_holds(
        &workspace.ok("run MAT-001 --dry-run"),
        &["PLAN swap → order", r#""to_sku":"SUB-001A","qty":60"#, r#""qty":40"#],
    );
    assert_eq!(
        workspace.fields("run MAT-001", "run skill outcome"),
        ["2 swap_then_order verified"]
    );
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["skipped"]);
    assert_eq!(sent(workspace.orders()), ["/mes/swap 60", "/procurement/order 40"]);
    assert_holds(
        &workspace.ok("plan 2"),
        &[
            "● swap",
            "╰─● order",
            "Order what the swap did not cover",
            r#""qty":40"#,
            "passed: sent.qty",
        ],
    );
    // Its nodes are candidates within it, and nowhere else.
    assert_eq!(
        workspace.fields("run MAT-001 --again --skill standard_replenish", "outcome"),
        ["blocked"]
    );
    assert_holds(&workspace.error("skill run standard-replenish"), &["outside effect"]);
}

#[test]
fn a_node_that_is_not_needed_or_does_not_apply_is_skipped() {
    for (stock, expected) in [(500, "/mes/swap 100"), (0, "/procurement/order 100")] {
        let workspace = short_by_100();
        workspace.sql("UPDATE materials SET current_stock = 0 WHERE sku = 'SUB-001B'");
        workspace.update("SUB-001A", &format!("current_stock = {stock}"));
        assert_eq!(workspace.fields("run MAT-001", "outcome"), ["verified"]);
        assert_eq!(sent(workspace.orders()), [expected]);
    }
}

#[test]
fn a_node_that_cannot_run_stops_the_plan_before_anything_is_spent() {
    let workspace = short_by_100();
    workspace.ok("skill retire standard-replenish");
    assert_holds(
        &workspace.fields("run MAT-001", "outcome reason")[0],
        &["blocked order: standard_replenish 1.0.0 is not published"],
    );
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_partial_plan_waits_and_retry_does_not_swap_again() {
    let workspace = short_by_100();
    let erp = with_erp(&workspace, "--error-rate 1 --error-status 400", "");
    assert_holds(
        &workspace.fields("run MAT-001", "outcome reason")[0],
        &["partial The plan stopped at order"],
    );
    assert_eq!(workspace.fields("alerts --filter mat-001", "state"), ["waiting"]);
    assert_eq!(workspace.fields("run MAT-001 --again", "outcome"), ["blocked"]);
    assert_eq!(
        workspace.fields("plan 1", "repairs.0.kind repairs.2.kind repairs.0.verified_by"),
        ["retry stop null"]
    );
    assert_holds(&workspace.error("retry 1 --set swap.wanted=1"), &["never repeated"]);

    erp.set_faults("{}");
    assert_eq!(workspace.fields("retry 1", "run outcome"), ["1 verified"]);
    assert_eq!(
        (sent(workspace.orders()), sent(erp.orders())),
        (vec!["/mes/swap 60".to_owned()], vec!["/procurement/order 40".to_owned()])
    );
}

#[test]
fn a_plan_survives_a_kill_and_never_repeats_a_call_in_doubt() {
    for is_idempotent in [true, false] {
        let workspace = short_by_100();
        let erp = with_erp(
            &workspace,
            "--delay-ms 600000",
            &format!("timeout: 10m, idempotent: {is_idempotent}"),
        );
        let process = Process::start(&mut workspace.command("run MAT-001"));
        wait_until("the ERP has the order", || erp.orders().len() == 1);
        drop(process);
        erp.set_faults("{}");
        assert_eq!(workspace.fields("runs", "outcome"), ["unknown"]);
        if is_idempotent {
            assert_eq!(workspace.fields("run MAT-001", "run outcome"), ["1 verified"]);
        } else {
            assert_holds(
                &workspace.fields("retry 1", "outcome reason")[0],
                &["unknown", "might act twice"],
            );
            assert_eq!(workspace.fields("settle 1 --done", "outcome"), ["unverified"]);
        }
        assert_eq!((workspace.orders().len(), erp.orders().len()), (1, 1));
    }
}

#[test]
fn a_node_that_did_not_land_is_sent_anew_only_after_a_person_says_so() {
    let workspace = short_by_100();
    let erp = with_erp(&workspace, "--error-rate 1 --fault-limit 1", "");
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("settle 1 --not-done", "outcome"), ["partial"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["verified"]);
    assert_eq!((workspace.orders().len(), erp.orders().len()), (1, 1));
}

#[test]
fn a_nodes_approval_is_asked_before_anything_is_sent() {
    let workspace = short_by_100();
    workspace.update("MAT-001", "safety_stock = 2000");
    assert_holds(
        &workspace.fields("run MAT-001", "outcome reason")[0],
        &["needs_approval order:", "1940"],
    );
    assert!(workspace.orders().is_empty());
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
    assert_eq!(sent(workspace.orders()), ["/mes/swap 60", "/procurement/order 1940"]);
}

#[test]
fn a_call_that_could_not_be_foreseen_waits_for_its_own_approval() {
    let workspace = short_by_100();
    workspace.replace(
        "skills/swap-then-order/assets/contract.yaml",
        "when: need >",
        "when: nodes.swap.result.ticket != null and need >",
    );
    workspace.ok("skill add skills/swap-then-order --publish");
    workspace.update("MAT-001", "safety_stock = 2000");
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["partial"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["partial"]);
    assert_eq!(sent(workspace.orders()), ["/mes/swap 60"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
    assert_eq!(workspace.orders().len(), 2);
}

#[test]
fn check_finds_cycles_and_unmet_inputs() {
    for (old, new, expected) in [
        ("optional: true", "after: [order]", "in a cycle"),
        (
            "nodes.swap.sent.qty ?? 0)\n      inputs",
            "nodes.swop.sent.qty ?? 0)\n      inputs",
            "swop",
        ),
        ("when: need > (nodes.swap", "when: need > (nodes['swap']", "write `nodes.ID`"),
        ("wanted: {", "from_sku: {", "neither free nor `editable`"),
        ("wanted: {from: need}", "sheet: {artifact: sheet, producer: given}", "`sheet` is unmet"),
        ("partial-swap@1.0.0", "partial-swap@2.0.0", "no partial_swap 2.0.0"),
        ("partial-swap@1.0.0", "partial-swap", "pin its version"),
    ] {
        let workspace = Workspace::demo();
        workspace.replace("skills/swap-then-order/assets/contract.yaml", old, new);
        assert_holds(
            &workspace.error("check"),
            &["swap-then-order/assets/contract.yaml:", expected],
        );
    }
}

#[test]
fn compare_shows_what_the_plan_adds_and_touches_nothing() {
    let workspace = short_by_100();
    let erp = with_erp(&workspace, "", "");
    workspace.write(
        "cases.jsonl",
        json!({"key": "MAT-001", "expect": "len(calls) == 2 and calls[1].body.qty == 40"})
            .to_string(),
    );
    assert_eq!(
        workspace.fields(
            "skill compare swap-then-order cases.jsonl",
            "variant succeeded calls attempts"
        ),
        [
            "last_skill 0 1 1",
            "last_skill_with_budget 0 1 1",
            "unchecked 1 2 2",
            "plan 1 2 2",
            "plan_fed_stale 1 2 3"
        ]
    );
    assert!(
        workspace.rows("runs").is_empty()
            && workspace.orders().is_empty()
            && erp.orders().is_empty()
    );
}

#[test]
fn a_drafted_plan_is_checked_waits_for_approval_and_has_a_model_node() {
    let workspace = Workspace::demo();
    workspace.write(
        "skills/write-memo/SKILL.md",
        "---\nname: write-memo\ndescription: Writes a memo.\n---\nWrite one line for the next shift.",
    );
    let memo = json!({"skill": "write-memo", "goal": "Tell the next shift.", "inputs": {"po": {"from": "nodes.order.result.po_number"}}});
    let nodes = json!({"order": {"skill": "standard-replenish", "goal": "Restock."}, "memo": memo});
    let draft = |key: &str| calls(&[("draft_plan", json!({"key": key, "nodes": nodes}))]);
    let load = |skill: &str| ("builtin_skill_load", json!({"skill_id": skill}));
    let script = vec![
        draft("MAT-003"),
        calls(&[load("standard-replenish"), load("write-memo")]),
        draft("MAT-002"),
        draft("MAT-003"),
        says("Drafted."),
        says("Ordered 65."),
    ];
    let model = Model::playing(script).connect(&workspace, "");
    assert_eq!(
        workspace.fields("ask Order it and leave a secret-free memo", "drafted.outcome"),
        ["needs_approval"]
    );
    let refusals = results(&model.requests()[4]);
    assert_holds(
        &(fields(&refusals[0], "error") + &fields(&refusals[3], "error")),
        &["before you plan with it", "not a candidate of MAT-002"],
    );
    assert!(workspace.orders().is_empty());

    assert_eq!(workspace.fields("approve 1", "outcome"), ["unverified"]);
    assert_eq!(workspace.fields("plan 1", "nodes.1.result.text"), ["Ordered 65."]);
    let context = model.requests().pop().unwrap()["messages"].to_string();
    assert!(
        context.contains("PO-MAT-003")
            && context.contains("one line for the next shift")
            && context.contains("secret-free")
            && !context.contains("draft_plan"),
        "{context}"
    );
}

#[test]
fn the_console_draws_the_plan_as_it_goes() {
    let workspace = short_by_100();
    let erp = with_erp(&workspace, "--error-rate 1 --error-status 400", "");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], (140, 50));
    terminal
        .sees("swap_then_order")
        .send("j")
        .sees("Candidates MAT-001")
        .send("\r")
        .sees("PLAN swap → order")
        .send("y")
        .sees("◆ partial")
        .send("p");
    terminal.sees("✓ swap").sees("━ ✗ order").sees("repair");
    erp.set_faults("{}");
    workspace.ok("retry 1");
    terminal.sees("━ ✓ order");
}

#[test]
fn only_the_latest_of_two_failed_plans_goes_on() {
    let workspace = short_by_100();
    workspace.sql("UPDATE materials SET current_stock = 0 WHERE sku LIKE 'SUB-%'");
    workspace.ok("build");
    let erp = with_erp(&workspace, "--error-rate 1 --error-status 400", "");
    assert_eq!(
        [1, 2].map(|_| workspace.fields("run MAT-001", "outcome")),
        [["failed"], ["failed"]]
    );
    erp.set_faults("{}");
    assert_holds(&workspace.error("retry 1"), &["run 2 has taken the place"]);
    assert_eq!(workspace.fields("retry 2", "outcome"), ["verified"]);
    assert_eq!(erp.orders().len(), 1);
}

#[test]
fn an_optional_node_whose_call_is_in_doubt_is_not_passed_over() {
    let workspace = short_by_100();
    let mes = Mock::start(&workspace, "--drop-rate 1");
    workspace.replace(
        CONFIG,
        "default: {url: mock}",
        &format!("erp: {{url: mock}}\n  mes: {{url: \"{}\"}}", mes.url),
    );
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["unknown"]);
    workspace.ok("skill retire partial-swap");
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unknown"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_retry_on_figures_that_have_moved_waits_for_approval() {
    let workspace = short_by_100();
    let erp = with_erp(&workspace, "--error-rate 1 --error-status 400", "");
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["partial"]);
    erp.set_faults("{}");
    for (on_order, command) in [(95, "retry 1"), (96, "approve 1")] {
        workspace.update("MAT-001", &format!("on_order = {on_order}"));
        workspace.ok("build");
        assert_holds(
            &workspace.fields(command, "outcome reason")[0],
            &["partial", &format!("on_order null → {on_order}")],
        );
    }
    assert!(erp.orders().is_empty());
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
}

#[test]
fn an_input_set_on_retry_is_checked_and_cannot_pass_the_plans_approval() {
    let workspace = short_by_100();
    workspace.replace(
        "skills/swap-then-order/assets/contract.yaml",
        "run:\n",
        "approval: need > 500\nrun:\n",
    );
    workspace.ok("skill add skills/swap-then-order --publish");
    let erp = with_erp(&workspace, "--error-rate 1 --error-status 400", "");
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["partial"]);
    erp.set_faults("{}");
    assert_holds(&workspace.error("retry 1 --set order.qtty=1"), &["no input `qtty`"]);
    assert_holds(
        &workspace.fields("retry 1 --set order.qty=900", "outcome reason")[0],
        &["partial", "approval", "900"],
    );
    assert!(erp.orders().is_empty());
}

#[test]
fn an_approval_is_for_one_node_and_a_draft_that_only_writes_leaves_the_alert_open() {
    let workspace = Workspace::demo();
    let order = json!({"skill": "standard-replenish", "goal": "Restock."});
    let again = json!({"skill": "standard-replenish", "goal": "More.", "when": "nodes.a.result.po_number != null"});
    let load = |skill: &str| ("builtin_skill_load", json!({"skill_id": skill}));
    let words = json!({"a": {"skill": "knowledge-retrieval", "goal": "Look it up."}});
    let script = vec![
        calls(&[load("standard-replenish"), load("knowledge-retrieval")]),
        calls(&[("draft_plan", json!({"key": "MAT-003", "nodes": {"a": order, "b": again}}))]),
        says("Drafted."),
        calls(&[load("standard-replenish"), load("knowledge-retrieval")]),
        calls(&[("draft_plan", json!({"key": "MAT-002", "nodes": words}))]),
    ];
    let _model = Model::playing(script).connect(&workspace, "");
    assert_holds(
        &workspace.fields("ask Order twice", "drafted.reason")[0],
        &[r#"{"node":"b","decided":"later"}"#],
    );
    assert_eq!(workspace.fields("approve 1", "outcome"), ["partial"]);
    assert_eq!(workspace.orders().len(), 1);

    workspace.ok("ask Only look");
    assert_eq!(workspace.fields("approve 2", "outcome"), ["unverified"]);
    assert_eq!(workspace.fields("alerts --filter mat-002", "state"), ["open"]);
}

#[test]
fn settling_a_scripts_last_call_as_not_done_leaves_its_first_standing() {
    let workspace = Workspace::demo();
    let script = "import os, urllib.request as web\nfor _ in 1, 2: web.urlopen(os.environ['TOOL_BACKEND_URL'] + '/procurement/order', b'{\"sku\": \"A\", \"qty\": 1}')";
    workspace.write("skills/twice/scripts/x.py", script);
    for (name, run) in [
        ("twice", "{script: [python3, scripts/x.py], backend: erp}"),
        ("outer", "{plan: {a: {skill: twice@1, goal: x}}}"),
    ] {
        workspace.write(
            &format!("skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: d\n---\nx"),
        );
        workspace.write(
            &format!("skills/{name}/assets/contract.yaml"),
            format!("object_type: material\nrun: {run}"),
        );
    }
    let statuses = std::sync::Mutex::new(["200 OK", "502 Bad Gateway"].into_iter());
    let erp = Model::start(move |_| {
        Answer::Whole(statuses.lock().unwrap().next().unwrap_or("200 OK"), "{}".to_owned())
    });
    workspace.use_backend(&erp.url, "");
    workspace.update("MAT-003", "bound_skill_id = 'outer'");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("settle 1 --not-done", "outcome"), ["partial"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unverified"]);
    assert_eq!(workspace.fields("calls", "attempts"), ["1", "2"]);
}
