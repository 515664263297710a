//! The main loop on the demo workspace.

use serde_json::json;

use crate::support::{Ran, Workspace, assert_holds, fields};

#[test]
fn the_demo_story_holds() {
    let claims = Workspace::empty().rows("demo --check");
    assert_eq!(claims.len(), 10);
    assert!(claims.iter().all(|claim| claim["holds"] == true), "{claims:?}");
}

#[test]
fn a_false_claim_fails_the_demo() {
    let workspace = Workspace::empty();
    let ran = Ran::of(workspace.command("demo --check").env("PATH", workspace.root()));
    assert_eq!(ran.status, 1);
    assert_holds(&ran.stdout, &["FALSE  MAT-001 takes substitute_swap", "python3"]);
}

#[test]
fn three_alerts_take_three_routes() {
    let workspace = Workspace::demo();
    let alerts = workspace.fields("alerts", "key rule severity state");
    assert_eq!(
        alerts,
        [
            "MAT-003 low_stock critical open",
            "MAT-002 low_stock critical open",
            "MAT-001 low_stock critical open"
        ]
    );
    assert_eq!(
        workspace.fields("run --all --jobs 1", "run key skill outcome snapshot"),
        [
            "1 MAT-003 standard_replenish verified 1",
            "2 MAT-002 supplier_expedite verified 1",
            "3 MAT-001 substitute_swap verified 1"
        ]
    );
    let calls = workspace.rows("calls");
    assert_eq!(
        calls
            .iter()
            .map(|call| fields(call, "run backend method path status body"))
            .collect::<Vec<_>>(),
        [
            r#"1 erp POST /procurement/order 200 {"sku":"MAT-003","qty":65}"#,
            r#"2 supplier POST /supplier/expedite 200 {"sku":"MAT-002","supplier_id":"SUP-2","sla_hours":36}"#,
            r#"3 mes POST /mes/swap 200 {"from_sku":"MAT-001","to_sku":"SUB-001A","qty":60}"#,
        ]
    );
    for (call, order) in calls.iter().zip(workspace.orders()) {
        assert_eq!(
            (&call["body"], &call["idempotency_key"]),
            (&order["body"], &order["idempotency_key"])
        );
    }
    assert_eq!(workspace.fields("alerts", "state"), ["handled"; 3]);
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(workspace.fields("run MAT-001", "outcome"), ["skipped"]);
    assert_eq!(workspace.orders().len(), 3);
}

#[test]
fn the_trace_shows_each_step_its_tools_and_the_scores() {
    let workspace = Workspace::demo();
    workspace.ok("run MAT-001");
    let trace = workspace.rows("trace 1");
    let steps: Vec<_> = trace.iter().map(|event| fields(event, "step")).collect();
    assert_eq!(
        steps,
        ["recall", "evidence", "select", "load", "gate", "execute", "verify", "explain"]
    );
    let tools: Vec<_> = trace
        .iter()
        .flat_map(|event| event["tools"].as_array().unwrap())
        .map(|tool| fields(tool, "tool"))
        .collect();
    assert_eq!(
        tools,
        [
            "find_skills",
            "query_object_instance",
            "query_instance_subgraph",
            "builtin_skill_load",
            "builtin_skill_execute_script"
        ]
    );
    assert_eq!(
        trace[1]["tools"][0]["result"]["datas"][0]["_instance_identity"],
        json!({"sku": "MAT-001"})
    );
    insta::assert_snapshot!(
        regex::Regex::new("[0-9a-f]{32,}").unwrap().replace_all(&workspace.ok("trace 1"), "[hex]")
    );
}

#[test]
fn nothing_changes_until_build() {
    let workspace = Workspace::demo();
    workspace.sql(
        "UPDATE materials SET bound_skill_id = 'standard-replenish', current_stock = 20 WHERE sku = 'MAT-002';
                   DELETE FROM materials WHERE sku = 'MAT-003';
                   INSERT INTO materials (sku, current_stock, safety_stock) VALUES ('NEW', 1, 2)",
    );
    assert_eq!(workspace.fields("status", "snapshot source_changed"), ["1 true"]);
    assert_eq!(
        workspace.fields("candidates MAT-002", "snapshot candidates.0.skill"),
        ["1 supplier_expedite"]
    );
    assert_holds(&workspace.error("candidates NEW"), &["not in snapshot 1", "build"]);

    let printed = workspace.ok("build");
    assert_holds(
        &printed,
        &[
            "Snapshot 2: 1 added, 1 changed, 1 removed",
            "current_stock: 30 → 20",
            "1 opened, 1 resolved",
        ],
    );
    assert_eq!(workspace.fields("status", "source_changed"), ["false"]);
    assert_eq!(
        workspace.fields("candidates MAT-002", "snapshot candidates.0.skill"),
        ["2 standard_replenish"]
    );
    assert_eq!(workspace.fields("alerts", "key"), ["MAT-002", "MAT-001", "NEW"]);
    let run = workspace.row("run MAT-002");
    assert_holds(
        &fields(&run, "explanation"),
        &["current_stock=20", "supplier_expedite would qualify but is not bound"],
    );
}

#[test]
fn a_write_that_changes_no_value_does_not_put_the_source_ahead() {
    let workspace = Workspace::demo();
    workspace.sql("UPDATE materials SET name = 'x'; UPDATE materials SET name = 'y'");
    workspace.ok("build");
    workspace.sql("UPDATE materials SET name = 'z'; UPDATE materials SET name = 'y'");
    assert_eq!(workspace.fields("status", "source_changed"), ["false"]);
}

#[test]
fn there_is_no_default_skill_and_near_misses_never_run() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "bound_skill_id = NULL");
    let set = workspace.row("candidates MAT-003");
    assert_eq!(
        fields(&set, "candidates near_misses.3.skill near_misses.3.would_qualify"),
        "[] standard_replenish true"
    );
    assert_eq!(workspace.fields("run MAT-003", "outcome skill"), ["blocked null"]);
    assert_holds(
        &workspace.fields("run MAT-003 --skill standard_replenish", "outcome reason")[0],
        &["blocked", "not bound"],
    );
    assert!(workspace.orders().is_empty());
}

#[test]
fn an_unknown_key_stops_the_whole_command() {
    let workspace = Workspace::demo();
    for command in [
        "run MAT-001 NOPE",
        "candidates NOPE",
        "bind NOPE standard_replenish",
        "unbind NOPE",
        "snooze NOPE",
        "runs NOPE",
        "changes NOPE",
    ] {
        assert_holds(&workspace.error(command), &["NOPE"]);
    }
    assert_holds(&workspace.error("trace 9"), &["no run 9"]);
    assert_eq!((workspace.run("run").status, workspace.run("bind MAT-001").status), (2, 2));
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_key_that_two_types_share_needs_the_type() {
    let workspace = Workspace::demo();
    workspace.sql("INSERT INTO suppliers (supplier_id, name, capability) VALUES ('MAT-003', 'Twin', 'normal')");
    workspace.ok("build");
    assert_eq!(workspace.fields("candidates MAT-003", "object_type"), ["material"]);
    assert_eq!(workspace.fields("candidates MAT-003 --type supplier", "object_type"), ["supplier"]);
    let rule = "  - {id: slow, object_type: supplier, when: supplier.capability == \"slow\"}\n";
    workspace.write(crate::support::CONFIG, workspace.read(crate::support::CONFIG) + rule);
    assert_holds(&workspace.error("run MAT-003"), &["material, supplier", "--type"]);
    assert_eq!(workspace.fields("run MAT-003 --type material", "outcome"), ["verified"]);
}

#[test]
fn without_python_only_the_swap_is_excluded() {
    let workspace = Workspace::demo();
    let run = |line| Ran::of(workspace.command(line).env("PATH", workspace.root()));
    assert_holds(&run("check").stdout, &["substitute_swap is excluded", "python3"]);
    assert_holds(
        &fields(&run("--json candidates MAT-001").rows()[0], "excluded.0.reason"),
        &["python3"],
    );
    let outcomes: Vec<_> =
        run("--json run --all").rows().iter().map(|run| fields(run, "outcome")).collect();
    assert_eq!(outcomes, ["verified", "verified", "blocked"]);
}

#[test]
fn read_only_refuses_every_change() {
    let workspace = Workspace::demo();
    for command in [
        "run MAT-003",
        "bind MAT-003 supplier_expedite",
        "build",
        "snooze MAT-003",
        "skill retire standard_replenish",
        "prune",
        "dispatch pause",
    ] {
        assert_holds(&workspace.error(&format!("--read-only {command}")), &["read-only"]);
    }
    assert_eq!(workspace.rows("--read-only alerts").len(), 3);
    assert!(workspace.orders().is_empty());
}

#[test]
fn explanations_come_in_chinese() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "on_order = 65");
    assert_holds(
        &workspace.fields("--lang zh run MAT-003", "explanation")[0],
        &["没有候选技能", "在途数量已能补足缺口"],
    );
}
