//! KWeaver's files as they are: skills with an `Entry shell:` line, and BKN 2.0 with its departures.

use std::path::Path;

use serde_json::json;

use crate::support::{CONFIG, Mock, Ran, Workspace, assert_holds, fields, shared_data};

const BUY: &str = "skills/buy_more/SKILL.md";
const PART: &str = "bkn/object_types/part.bkn";
pub const ACTION: &str = "bkn/action_types/act.bkn";

fn copy(from: &Path, workspace: &Workspace, folder: &str) {
    for entry in walkdir::WalkDir::new(from)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let name = entry.path().strip_prefix(from).unwrap().display();
        workspace.write(&format!("{folder}{name}"), std::fs::read(entry.path()).unwrap());
    }
}

/// Laid out like KWeaver's example 05, with placeholders, empty Logic Properties and quantities as strings.
pub fn pump_shop() -> Workspace {
    let workspace = Workspace::empty();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/kweaver"), &workspace, "");
    workspace
}

/// P-3's skill has this text, and a script that prints what it was given.
pub fn echoing(text: &str) -> Workspace {
    let workspace = pump_shop();
    workspace.write(BUY, format!("---\nname: buy_more\ndescription: Echoes.\n---\n{text}\n"));
    let script = "import json, os, sys\nprint(json.dumps({'args': sys.argv[1:], **os.environ}))\n";
    workspace.write("skills/buy_more/echo.py", script);
    workspace
}

fn bodies(workspace: &Workspace) -> Vec<String> {
    workspace.orders().iter().map(|order| fields(order, "path body")).collect()
}

/// An enabled action type on parts, with `rest` after its Bound Object.
pub fn with_action(workspace: &Workspace, head: &str, rest: &str) {
    let bound = "### Bound Object\n\n| Bound Object | Action Type |\n|---|---|\n| part | modify |";
    let head = format!("---\ntype: action_type\nid: act\nname: Act\nenabled: true\n{head}\n---");
    workspace.write(ACTION, format!("{head}\n\n## ActionType: Act\n\n{bound}\n\n{rest}\n"));
}

pub fn trigger(yaml: &str) -> String {
    format!("### Trigger Condition\n\n```yaml\n{yaml}\n```\n")
}

pub fn fired(workspace: &Workspace) -> String {
    workspace.ok("build");
    let alerts = workspace.fields("alerts --sort key", "rule key");
    alerts.iter().filter_map(|alert| alert.strip_prefix("act ")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_workspace_in_the_form_of_example_05_takes_its_three_routes() {
    let workspace = pump_shop();
    assert_eq!(workspace.problems(), [""; 0]);
    let mut runs = workspace.fields("run --all --jobs 1", "key skill outcome");
    runs.sort();
    assert_eq!(
        runs,
        ["P-1 use_spare unverified", "P-2 hurry_vendor unverified", "P-3 buy_more needs_input"]
    );
    let waiting = workspace.rows("runs").into_iter().find(|run| run["key"] == "P-3").unwrap();
    assert_holds(&fields(&waiting, "reason"), &["qty"]);
    let retried = workspace
        .fields(&format!("retry {} --set qty=85", waiting["run"]), "outcome result.status");
    assert_eq!(retried, ["unverified submitted"]);
    let mut sent = bodies(&workspace);
    sent.sort();
    let expected = [
        r#"/mes/swap {"from_sku":"P-1","to_sku":"P-4"}"#,
        r#"/procurement/order {"sku":"P-3","qty":85}"#,
        r#"/supplier/expedite {"sku":"P-2","supplier_id":"V-2","sla_hours":24}"#,
    ];
    assert_eq!(sent, expected);
    assert_eq!(workspace.fields("calls", "backend"), ["default"; 3]);
}

#[test]
fn a_preview_shows_the_filled_line_and_a_slot_goes_by_either_name() {
    let workspace = pump_shop();
    for name in ["qty", "integer", "QTY"] {
        let preview =
            workspace.fields(&format!("run P-3 --dry-run --set {name}=7"), "outcome reason");
        assert_holds(
            &preview[0],
            &["previewed", "={{TOOL_BACKEND_PUBLIC_URL}} SKU=P-3 QTY=7 python send.py"],
        );
    }
    for (set, reason) in
        [("qty=7.5", "integer"), ("qyt=7", "no input `qyt`"), ("sku=P-1 --set qty=7", "is the key")]
    {
        assert_holds(
            &workspace.fields(&format!("run P-3 --set {set}"), "outcome reason")[0],
            &["blocked", reason],
        );
    }
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_value_stays_one_word_whatever_it_holds() {
    let workspace =
        echoing("Entry shell: `NOTE=<text> python echo.py <text> --name=<name> '<text>' ''`");
    workspace.replace("data/parts.csv", "Bearing", "a 'b' $(c)");
    let text = "x y; echo \"$HOME\" | `z` > w\n<name> {{TOOL_BACKEND_PUBLIC_URL}} \\";
    let result = &workspace.row(&format!("run P-3 --set «text={text}»"))["result"];
    assert_eq!(
        (&result["args"], &result["NOTE"]),
        (&json!([text, "--name=a 'b' $(c)", text, ""]), &json!(text))
    );
}

#[test]
fn slots_with_one_label_are_separate_inputs_and_a_blank_property_fills_none() {
    let workspace = echoing(
        "**Entry shell:**\n~~~\n# why\nA=<int> B=<int> \\\n  V=<supplier_id> python echo.py\n~~~",
    );
    workspace.replace("data/parts.csv", "V-3", "");
    assert_holds(
        &workspace.fields("run P-3 --set a=1", "outcome reason")[0],
        &["needs_input", "b, v"],
    );
    assert_eq!(
        workspace.fields("retry 1 --set b=2 --set v=V-9", "result.A result.B result.V"),
        ["1 2 V-9"]
    );
}

#[test]
fn the_line_may_follow_a_heading_and_have_spaces_in_its_names() {
    let line = "U={{ TOOL_BACKEND_PUBLIC_URL }} python echo.py '<part list>' <on hand>";
    let workspace = echoing(&format!("## Entry shell\n\nRun this:\n\n```sh\n{line}\n```"));
    let result = &workspace.row("run P-3 --set part_list=a")["result"];
    assert_eq!((&result["args"], &result["U"]), (&json!(["a", "15"]), &result["TOOL_BACKEND_URL"]));
}

#[test]
fn an_address_written_into_the_line_does_not_replace_the_gateway() {
    let workspace = pump_shop();
    workspace.replace(BUY, "{{TOOL_BACKEND_PUBLIC_URL}}", "nowhere");
    assert_eq!(workspace.fields("run P-3 --set qty=1", "outcome"), ["unverified"]);
    assert_eq!(workspace.orders().len(), 1);
}

#[test]
fn a_line_that_cannot_run_is_named_by_check_and_excluded() {
    for (line, remedy) in [
        ("python echo.py | tee log", "`|` needs a shell"),
        ("python echo.py \"$HOME\"", "`$` needs a shell"),
        ("cd lib\npython echo.py", "`\\n` needs a shell"),
        ("python echo.py 'open", "never closed"),
        ("<program> echo.py", "an installed program"),
        ("bash -c 'echo <sku>'", "would choose the code"),
        ("python ecko.py", "no file ecko.py"),
        ("python echo.py {{SITE}}", "under `vars`"),
        ("", "an installed program"),
    ] {
        let workspace = echoing(&format!("Entry shell:\n```bash\n{line}\n```"));
        assert_holds(&workspace.ok("check"), &[&format!("{BUY}:5: warning"), remedy]);
        assert_holds(&workspace.fields("candidates P-3", "excluded.0.reason")[0], &[remedy]);
        assert_holds(&workspace.ok("status"), &["buy_more is excluded"]);
    }
}

#[test]
fn an_entry_shell_waits_for_approval_of_exactly_its_values() {
    let workspace = pump_shop();
    with_action(&workspace, "requires_approval: true", &trigger("{field: name, operation: exist}"));
    assert_eq!(workspace.fields("run P-3 --set qty=5", "outcome"), ["needs_approval"]);
    assert_eq!(workspace.fields("run P-2", "outcome"), ["needs_approval"]);
    workspace.sql("UPDATE parts SET supplier_id = 'V-9' WHERE sku = 'P-2'");
    workspace.ok("build");
    assert_eq!(workspace.fields("approve 2", "outcome"), ["needs_approval"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["unverified"]);
    assert_eq!(bodies(&workspace), [r#"/procurement/order {"sku":"P-3","qty":5}"#]);
}

#[test]
fn an_entry_shell_with_no_reply_is_retried_with_the_same_values_and_key() {
    let workspace = pump_shop();
    let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "idempotent: true");
    assert_eq!(workspace.fields("run P-3 --set qty=5", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unverified"]);
    assert_eq!(
        mock.orders().iter().map(|order| fields(order, "body.qty")).collect::<Vec<_>>(),
        ["5"]
    );
}

#[test]
fn triggers_are_read_wrapped_or_bare_with_every_operation() {
    let workspace = pump_shop();
    for (yaml, keys) in [
        ("condition:\n  object_type_id: part\n  field: sku\n  operation: >\n  value: P-3", "P-4"),
        ("trigger_condition:\n  field: sku\n  operation: >=\n  value: P-3", "P-3 P-4"),
        ("field: supplier_id\noperation: !=\nvalue: V-1", "P-2 P-3"),
        ("{field: sku, operation: range, value: [P-1, P-3]}", "P-1 P-2"),
        ("{field: sku, operation: between, value: [P-1, P-3]}", "P-1 P-2 P-3"),
        ("{field: route, operation: null}", "P-4"),
        ("{field: route, operation: not_empty}", "P-1 P-2 P-3"),
        ("{field: name, operation: regex, value: '^G.*t$'}", "P-1"),
        ("{field: name, operation: contain, value: cork}", "P-4"),
        (
            "operation: or\nsub_conditions:\n- {field: sku, operation: in, value: [P-2]}\n- operation: and\n  sub_conditions:\n  - {field: name, operation: prefix, value: Gas}\n  - {field: route, operation: not_exist}",
            "P-2 P-4",
        ),
    ] {
        with_action(&workspace, "", &trigger(yaml));
        assert_eq!(fired(&workspace), keys, "{yaml}");
    }
}

#[test]
fn a_trigger_that_cannot_be_judged_is_an_error_only_while_enabled() {
    let workspace = pump_shop();
    with_action(&workspace, "", &trigger("{field: name, operation: knn, value: seal}"));
    assert_holds(&workspace.error("check"), &[&format!("{ACTION}:20:"), "knn"]);
    workspace.replace(ACTION, "enabled: true", "enabled: false");
    assert_holds(&workspace.ok("check"), &["warning", "knn"]);
}

#[test]
fn the_departures_of_the_kubernetes_network_are_read_and_the_unenforced_named() {
    let workspace = pump_shop();
    let sections = [
        "### Parameter Binding\n\n| Parameter | Source | Binding |\n|---|---|---|\n| part | property | sku |\n",
        "### Affect Object\n\n| Affect Object |\n|---|---|\n",
        &trigger("condition:\n  field: sku\n  operation: ==\n  value: P-1"),
        "> Fires for the gasket.\n\n### 执行说明\n\n1. Look.\n",
        "### Pre-conditions\n\n| Object | Check | Condition |\n|---|---|---|\n| part | relation:routed_to | exist |\n",
        "### Schedule\n\n| Type | Expression |\n|---|---|\n| FIX_RATE | 5m |\n",
    ];
    with_action(&workspace, "action_type: modify", &sections.join("\n"));
    let checks = "### Pre-checks\n\n| Object | Check | Condition |\n|---|---|---|\n| part | looks | fine |\n";
    workspace.write(
        "bkn/risk_types/r.bkn",
        format!("---\ntype: risk_type\nid: r\nname: R\n---\n{checks}"),
    );
    let metric = "### Metric attributes\n\n| Metric Type |\n|---|\n| atomic |\n\n### Calculation Formula\n\n~~~yaml\nkind: atomic\n~~~\n\n### Time Dimension\n\n| Property |\n|---|\n| — |\n";
    workspace
        .write("bkn/metrics/m.bkn", format!("---\ntype: metric\nid: m\nname: M\n---\n{metric}"));
    workspace.write("bkn/CHECKSUM", "# stale\nnetwork  sha256:0000000000000000\n");
    let report = workspace.ok("check");
    let named = ["`Parameter Binding`, `执行说明` are read but not enforced"];
    assert_holds(&report, &named);
    assert_holds(
        &report,
        &["r.bkn:6: warning: `Pre-checks`", "`Metric attributes`, `Calculation Formula`, `Time"],
    );
    assert!(!report.contains("Affect Object") && !report.contains("no such section"), "{report}");
    assert_eq!(fired(&workspace), "P-1");
}

#[test]
fn the_extra_forms_of_the_platform_are_read() {
    let workspace = pump_shop();
    workspace.replace(PART, "| data_view |", "| resource |");
    let logic = "### Logic Properties\n\n#### cover\n\n**Meta**\n\n| Display Name | Type |\n|---|---|\n| Cover | operator |\n";
    workspace.replace(PART, "### Logic Properties\n", logic);
    let source = "### Action Source\n\n| Type | BoxID | ToolID |\n|---|---|---|\n| tool | a | b |\n\n### Parameter Binding\n\n| Name | Type | Source | Operation | ValueFrom | Value |\n|---|---|---|---|---|---|\n| a | string | body | | const | 1 |\n";
    with_action(&workspace, "", source);
    let cross = "### Endpoint\n\n| Source | Target | Type |\n|---|---|---|\n| part | part | filtered_cross_join |\n\n### Source Condition\n\n```yaml\nfield: sku\noperation: exist\n```\n";
    workspace.write(
        "bkn/cross.bkn",
        format!("---\ntype: relation_type\nid: cross\nname: Cross\n---\n{cross}"),
    );
    let named = [
        "`Logic Properties`",
        "`Action Source`",
        "raises no alerts",
        "`filtered_cross_join`",
        "`Source Condition`",
    ];
    assert_holds(&workspace.ok("check"), &named);
    assert_eq!(workspace.fields("run P-1", "outcome"), ["unverified"]);
}

#[test]
fn chinese_headings_and_columns_mean_the_same() {
    let workspace = pump_shop();
    let part = "## 对象类型: 零件\n\n### 键定义\n\n主键：sku\n\n### 数据属性\n\n| 属性名 | 显示名 | 类型 | 说明 |\n|---|---|---|---|\n| sku | 编码 | STRING | |\n| on_hand | 库存 | string | |\n| floor | 下限 | string | |\n| route | 技能 | text | |\n\n### 数据来源\n\n| 类型 | ID | 名称 |\n|---|---|---|\n| data_view | x1 | parts |\n";
    workspace
        .write(PART, format!("\u{feff}---\ntype: object_type\nid: part\nname: 零件\n---\n{part}"));
    workspace.write("data/parts.csv", "sku,on_hand,floor,route\nP-1,1,2,use_spare\nP-2,5,2,\n");
    let relation = "### 关联定义\n\n| 起点 | 终点 | 类型 |\n|---|---|---|\n| part | skills | direct |\n\n### 映射规则\n\n| 起点属性 (Part) | 终点属性 (Skills) |\n|---|---|\n| route | skill_id |\n";
    let head = "---\ntype: relation_type\nid: routed_to\nname: 路由\n---\n";
    workspace.write("bkn/relation_types/routed_to.bkn", format!("{head}{relation}"));
    with_action(&workspace, "", &trigger("{field: sku, operation: ==, value: P-2}"));
    for (english, chinese) in [("Bound Object", "绑定对象"), ("Trigger Condition", "触发条件")]
    {
        workspace.replace(ACTION, english, chinese);
    }
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(fired(&workspace), "P-2");
    assert_eq!(workspace.fields("run P-1", "skill outcome"), ["use_spare unverified"]);
}

#[test]
fn a_table_with_a_wrong_separator_or_a_gap_keeps_its_rows() {
    for (old, new) in [("|---|---|---|---|---|", "|---|---|"), ("\n| floor", "\n\n| floor")] {
        let workspace = pump_shop();
        workspace.write(PART, workspace.read(PART).replace(old, new));
        assert_eq!(workspace.fields("run P-2", "outcome inputs.supplier_id"), ["unverified V-2"]);
    }
}

#[test]
fn the_data_folder_of_a_network_seeds_it_by_type_and_property() {
    let workspace = pump_shop();
    workspace.replace(PART, "| | on_hand |", "| | qty_now |");
    workspace.replace(CONFIG, "seed: data", "seed: bkn/data");
    workspace.write("bkn/data/part.csv", "\u{feff}sku,on_hand,floor\nP-7,1,2\nP-8,3,2\n");
    assert_eq!(workspace.fields("alerts", "key"), ["P-7"]);
}

#[test]
fn a_misspelt_section_is_named() {
    let workspace = pump_shop();
    with_action(
        &workspace,
        "",
        &trigger("{field: sku, operation: exist}").replace("Condition", "Conditions"),
    );
    assert_holds(
        &workspace.ok("check"),
        &["did you mean `Trigger Condition`?", "raises no alerts"],
    );
}

#[test]
fn the_old_dialect_gets_one_clear_message_for_each_file() {
    let workspace = pump_shop();
    std::fs::remove_file(workspace.root().join("bkn/network.bkn")).unwrap();
    let kinds = ["network", "fragment", "entity", "relation", "action"];
    for kind in kinds {
        let text = format!(
            "---\ntype: {kind}\nid: old\nversion: 1.0.0\n---\n## Entity: pod\n\n> **主键**: `id`\n"
        );
        workspace.write(&format!("bkn/old_{kind}.bkn"), text);
    }
    let Ran { status, stdout, stderr } = workspace.run("check");
    let report = stdout + &stderr;
    assert!(status == 1 && !report.contains("missing"), "{report}");
    for kind in kinds {
        assert_holds(
            &report,
            &[&format!("bkn/old_{kind}.bkn:2: `type: {kind}` is the BKN 1.0 dialect; rewrite it")],
        );
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_kubernetes_network_passes_check_and_raises_alerts_once_enabled() {
    let workspace = Workspace::empty();
    copy(Path::new(&shared_data("bkn-k8s")), &workspace, "bkn/");
    workspace.write(
        CONFIG,
        "version: 1\nsource: {url: \"sqlite:.signalbox/business.db\", seed: data}\nalerts: []\n",
    );
    workspace.write(
        "data/pod.csv",
        "id,pod_name,pod_status,pod_node_name\n1,web,Running,a\n2,db,Failed,b\n3,job,Unknown,a\n",
    );
    workspace.write("data/node.csv", "id,node_name,node_status\n11,a,Ready\n12,b,NotReady\n");
    let report = workspace.ok("check");
    assert_holds(&report, &["`Control Policy`", "`Calculation Formula`"]);
    assert!(!report.contains("no such section"), "{report}");
    assert!(workspace.rows("alerts").is_empty());
    for action in ["restart_pod", "cordon_node"] {
        workspace.replace(
            &format!("bkn/action_types/{action}.bkn"),
            "enabled: false",
            "enabled: true",
        );
    }
    workspace.ok("build");
    let mut alerts = workspace.fields("alerts", "rule key severity");
    alerts.sort();
    assert_eq!(
        alerts,
        ["cordon_node 12 critical", "restart_pod 2 warning", "restart_pod 3 warning"]
    );
}
