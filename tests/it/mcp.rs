//! `signalbox mcp`, over its standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::kweaver::{echoing, pump_shop};
use crate::support::{BINARY, Process, Ran, Workspace, assert_holds, fields};

pub struct Session(Process, Lines<BufReader<ChildStdout>>);

impl Session {
    pub fn start(workspace: &Workspace, flags: &str) -> Self {
        let mut process =
            Process::start(workspace.command(&format!("mcp {flags}")).stdin(Stdio::piped()));
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut session = Self(process, lines);
        session.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "probe", "version": "1"}}));
        session.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.0.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        serde_json::from_str::<Value>(&self.1.next().unwrap().unwrap()).unwrap()["result"].take()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    pub fn refused(&mut self, name: &str, arguments: Value) -> String {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(result["isError"], true, "{result}");
        fields(&result, "content.0.text")
    }
}

fn execution(skill: &str, identities: Value, inputs: Value) -> Value {
    json!({"skill_id": skill, "object_type_id": "material", "instance_identities": identities, "inputs": inputs})
}

#[test]
fn the_reading_tools_have_kweavers_names() {
    let workspace = Workspace::demo();
    let mut mcp = Session::start(&workspace, "");
    assert_eq!(mcp.request("tools/list", json!({}))["tools"].as_array().unwrap().len(), 19);

    let find = |identities| json!({"object_type_id": "material", "instance_identities": identities, "response_format": "json"});
    assert_eq!(
        fields(
            &mcp.call("find_skills", find(json!([{"name": "Power module"}]))),
            "entries.0.skill_id entries.0.name"
        ),
        "supplier_expedite supplier-expedite"
    );
    assert_eq!(mcp.call("find_skills", find(json!([{}])))["entries"].as_array().unwrap().len(), 3);
    assert_holds(
        &fields(&mcp.call("find_skills", find(json!([{"sku": "NOPE"}]))), "entries message"),
        &["[] No skill"],
    );
    assert_holds(
        &mcp.refused("find_skills", json!({"object_type_id": "materiel"})),
        &["did you mean `material`"],
    );

    let low = json!({"ot_id": "material", "condition": {"field": "current_stock", "operation": "range", "value": [15, 30]}, "properties": ["sku"]});
    assert_eq!(
        mcp.call("query_object_instance", low),
        json!({"datas": [{"_instance_id": "material-MAT-003", "_instance_identity": {"sku": "MAT-003"}, "_display": "Connector", "sku": "MAT-003"}], "has_more": false, "next_offset": null})
    );

    // Backwards, from a supplier to its materials.
    let start = |id, field, value| json!({"id": id, "condition": {"field": field, "operation": "==", "value": value}});
    let end = json!({"id": "material", "condition": {"operation": "and", "sub_conditions": []}, "sort": [{"field": "current_stock", "direction": "desc"}]});
    let edge = json!({"relation_type_id": "supplied_by", "source_object_type_id": "supplier", "target_object_type_id": "material"});
    let paths = json!({"relation_type_paths": [{"object_types": [start("supplier", "supplier_id", "SUP-1"), end], "relation_types": [edge]}]});
    let walked = mcp.call("query_instance_subgraph", paths);
    let names = "entries.0.total_count entries.0.relation_paths.0.relations.0.target_object_id entries.0.objects.material-MAT-001.properties.safety_stock";
    assert_eq!(fields(&walked, names), "3 material-SUB-001A 100");

    assert_eq!(
        fields(
            &mcp.call("search_schema", json!({"query": "supplier capability"})),
            "object_types.0.concept_id"
        ),
        "supplier"
    );
    let loaded = mcp.call("builtin_skill_load", json!({"skill_id": "substitute-swap"}));
    assert_holds(
        &fields(&loaded, "skill_md_content available_scripts source"),
        &["# Substitute swap", "scripts/score.py", "factory"],
    );
    let file = |path| json!({"skill_id": "substitute_swap", "file_path": path});
    assert_holds(
        &fields(&mcp.call("builtin_skill_read_file", file("scripts/score.py")), "content"),
        &["MEASURES"],
    );
    assert_holds(
        &mcp.refused("builtin_skill_read_file", file("../../config/signalbox.yaml")),
        &["no such file"],
    );
}

#[test]
fn an_outside_agent_passes_the_same_gate_and_is_on_record() {
    let workspace = Workspace::demo();
    let mut mcp = Session::start(&workspace, "");
    let (tool, own) = ("builtin_skill_execute_script", json!([{"sku": "MAT-002"}]));
    for (arguments, why) in [
        (json!({"skill_id": "supplier_expedite"}), "name the one instance"),
        (
            execution(
                "supplier_expedite",
                json!([{"sku": "MAT-002"}, {"sku": "MAT-001"}]),
                json!({}),
            ),
            "name the one instance",
        ),
        (
            execution("supplier_expedite", json!([{"supplier_id": "SUP-1"}]), json!({})),
            "more than one",
        ),
        (execution("standard_replenish", own.clone(), json!({})), "not bound"),
        (
            execution("supplier_expedite", own.clone(), json!({"supplier_id": "SUP-1"})),
            "computed by the engine",
        ),
    ] {
        assert_holds(&mcp.refused(tool, arguments), &[why]);
    }
    let good = execution("supplier_expedite", own, json!({"sla_hours": 12}));
    assert_holds(
        &Session::start(&workspace, "--read-only").refused(tool, good.clone()),
        &["read-only"],
    );
    assert!(workspace.orders().is_empty());

    assert_eq!(fields(&mcp.call(tool, good.clone()), "exit_code outcome run"), "0 verified 3");
    assert_holds(&mcp.refused(tool, good), &["Already handled"]);
    assert_eq!(
        workspace.orders().iter().map(|order| fields(order, "body.sla_hours")).collect::<Vec<_>>(),
        ["12"]
    );
    assert_eq!(workspace.fields("runs", "policy")[2], "mcp (probe)");
    assert_eq!(
        workspace.fields("trace 3", "step").join(" "),
        "recall evidence select load gate execute verify explain"
    );
}

#[test]
#[ignore = "needs the Python package `mcp`"]
fn the_official_python_client_handles_an_alert() {
    let workspace = Workspace::demo();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp_client.py");
    let python = std::env::var("SIGNALBOX_TEST_PYTHON").unwrap_or("python3".to_owned());
    let ran = Ran::of(Command::new(python).args([script, BINARY]).arg(workspace.root()));
    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!(fields(&workspace.orders()[0], "body"), r#"{"sku":"MAT-003","qty":65}"#);
    assert_eq!(workspace.fields("runs", "outcome"), ["verified", "skipped"]);
}

pub const EXECUTE: &str = "builtin_skill_execute_script";

pub fn buying(inputs: Value) -> Value {
    json!({"skill_id": "buy_more", "object_type_id": "part", "instance_identities": [{"sku": "P-3"}], "inputs": inputs})
}

#[test]
fn a_slot_that_names_another_instance_waits_for_approval() {
    let workspace = echoing("Entry shell: `python echo.py --part <part_sku>`");
    let mut mcp = Session::start(&workspace, "");
    assert_holds(
        &mcp.refused(EXECUTE, buying(json!({"part_sku": "P-1"}))),
        &["needs_approval", "names P-1"],
    );
    workspace.run("reject 1");
    assert_eq!(
        fields(&mcp.call(EXECUTE, buying(json!({"part_sku": "P-3"}))), "command"),
        "python echo.py --part P-3"
    );

    let anchored = echoing("Entry shell: `python echo.py <sku> --like <other>`");
    Session::start(&anchored, "").call(EXECUTE, buying(json!({"other": "P-1"})));
}

#[test]
fn a_blank_property_is_for_a_person_to_fill() {
    let workspace = echoing("Entry shell: `python echo.py <sku> <supplier_id>`");
    workspace.replace("data/parts.csv", "V-3", "");
    assert_holds(
        &Session::start(&workspace, "").refused(EXECUTE, buying(json!({"supplier_id": "V-9"}))),
        &["needs_input"],
    );
    assert_eq!(workspace.fields("retry 1 --set supplier_id=V-8", "result.args.1"), ["V-8"]);
}

#[test]
fn a_policys_value_cannot_become_an_option() {
    let workspace = echoing("Entry shell: `python echo.py <sku> <note> --tag=<tag>`");
    let mut mcp = Session::start(&workspace, "");
    assert_holds(
        &mcp.refused(EXECUTE, buying(json!({"note": "--sku=P-1", "tag": "a"}))),
        &["blocked", "an option"],
    );
    mcp.call(EXECUTE, buying(json!({"note": "-2.5", "tag": "-a"})));
}

#[test]
fn with_no_alert_or_a_snoozed_one_an_outside_call_waits_for_approval() {
    let workspace = pump_shop();
    workspace.replace("data/parts.csv", "15,100", "150,100");
    assert_holds(
        &Session::start(&workspace, "").refused(EXECUTE, buying(json!({"qty": 5}))),
        &["needs_approval", "no alert"],
    );
    assert!(workspace.orders().is_empty());
    assert_eq!(workspace.fields("approve 1", "outcome"), ["unverified"]);

    let workspace = pump_shop();
    workspace.ok("snooze P-3");
    let mut mcp = Session::start(&workspace, "");
    // A refused call must not wake the alert for the next one.
    mcp.refused(EXECUTE, buying(json!({"qty": "many"})));
    assert_holds(&mcp.refused(EXECUTE, buying(json!({"qty": 5}))), &["needs_approval", "snoozed"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn only_a_valid_call_takes_the_place_of_a_run_that_waits_for_an_input() {
    let workspace = pump_shop();
    assert_eq!(workspace.fields("run P-3", "outcome"), ["needs_input"]);
    let mut mcp = Session::start(&workspace, "");
    for (field, value, why) in [
        ("skill_id", json!("nothing"), "not bound"),
        ("inputs", json!({}), ""),
        ("inputs", json!({"qty": "many"}), "integer"),
        ("entry_shell", json!("ls"), "is refused"),
    ] {
        let mut call = buying(json!({"qty": 5}));
        call[field] = value;
        assert_holds(&mcp.refused(EXECUTE, call), &["Run 1 waits for an input", why]);
    }
    mcp.call(EXECUTE, buying(json!({"qty": 5})));
    assert_eq!(
        (workspace.fields("runs", "outcome")[0].as_str(), workspace.orders().len()),
        ("rejected", 1)
    );
}

#[test]
fn a_read_only_server_lists_no_execution_and_a_fruitless_query_is_named() {
    let workspace = Workspace::demo();
    workspace.ok("status");
    let mut mcp = Session::start(&workspace, "--read-only");
    assert_eq!(mcp.request("tools/list", json!({}))["tools"].as_array().unwrap().len(), 14);
    let found =
        mcp.call("find_skills", json!({"object_type_id": "material", "skill_query": "zebra"}));
    assert_holds(&fields(&found, "message"), &["skill_query"]);
}
