//! Who may send what, and what counts as done.

use serde_json::json;

use crate::backend::{Answer, Backend};
use crate::model_server::{Model, calls, says};
use crate::serving::{Serving, token};
use crate::supply::{automatic, ordered, plant, plant_of, standing};
use crate::support::{CONFIG, Mock, Ran, Workspace, assert_holds, fields};

const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";

fn without_checks(workspace: &Workspace) {
    let checks = "checks:\n  - result.po_number != null and result.po_number != \"\"\n";
    workspace.replace(CONTRACT, checks, "");
}

#[test]
fn on_a_server_approval_takes_a_second_person() {
    let workspace = plant("A,40,100,0");
    let [ann, bob] = ["ann", "bob"].map(|name| token(&workspace, name, "operator"));
    let server = Serving::start(&workspace);
    let waiting = server.run(&ann, "run A --set qty=60000").rows().remove(0);
    assert_eq!(fields(&waiting, "outcome allowed"), r#"needs_approval ["reject"]"#);
    assert_holds(&server.run(&ann, "approve 1").stderr, &["someone else"]);
    assert_eq!(server.run(&bob, "approve 1").status, 0);
    assert_eq!(ordered(&workspace), ["A 60000"]);
}

#[test]
fn an_alerter_may_raise_alerts_and_nothing_else() {
    let workspace = plant("A,500,100,0");
    let [alerter, viewer] = ["alerter", "viewer"].map(|role| token(&workspace, role, role));
    let server = Serving::start(&workspace);
    let alert = json!({"name": "jam", "key": "A"}).to_string();
    assert_eq!(server.status(&viewer, "POST /v1/hooks/alert", &alert), 403);
    assert_eq!(server.status(&alerter, "POST /v1/hooks/alert", &alert), 200);
    for route in ["POST /v1/run", "POST /v1/alerts", "POST /mcp", "GET /metrics"] {
        assert_eq!(server.status(&alerter, route, "{}"), 403, "{route}");
    }
    assert_eq!(workspace.fields("alerts", "key"), ["A"]);

    for (command, role) in [
        ("run A", "dispatcher"),
        ("run --all", "dispatcher"),
        ("snooze A", "dispatcher"),
        ("approve 1", "operator"),
        ("dispatch pause", "operator"),
        ("alerts", "viewer"),
    ] {
        let expected = format!("error: this needs the role {role}, and yours is alerter");
        assert_eq!(server.run(&alerter, command).stderr.trim_end(), expected, "{command}");
    }
}

#[test]
fn a_folder_that_is_named_beats_the_shells_server() {
    let (live, rehearsal) = (plant("LIVE,40,100,0"), plant("A,40,100,0"));
    let token = token(&live, "ann", "dispatcher");
    let server = Serving::start(&live);
    for (line, key) in [("-C . --json run --all", "A"), ("--json alerts", "LIVE")] {
        let mut command = rehearsal.command(line);
        command.env("SIGNALBOX_SERVER", &server.url).env("SIGNALBOX_TOKEN", &token);
        assert_eq!(Ran::of(&mut command).rows()[0]["key"], key);
    }
    assert!(live.orders().is_empty());
}

#[test]
fn what_the_mock_took_covers_nothing_once_the_backend_is_live() {
    let workspace = plant_of(12, 40);
    workspace.ok("run --all");
    workspace.ok("note P00 urgent");
    let erp = Mock::behind(&workspace, "", "");
    assert_eq!(workspace.fields("alerts --filter key=P00", "stage note"), ["to_act urgent"]);
    assert_holds(&workspace.ok("trace 1"), &["covers nothing"]);
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 12]);
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(erp.orders().len(), 12);
}

#[test]
fn a_real_order_is_not_forgotten_for_a_rehearsal_beside_it() {
    let workspace = plant("A,40,100,0");
    let on_the_mock = workspace.read(CONFIG);
    let erp = Mock::behind(&workspace, "", "");
    let live = workspace.read(CONFIG);
    workspace.ok("run --all");
    workspace.write(CONFIG, on_the_mock);
    workspace.ok("run A --again");
    workspace.write(CONFIG, live);
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(erp.orders().len(), 1);
}

#[test]
fn with_no_checks_a_plain_error_is_no_success() {
    for (reply, outcome) in [
        (r#"{"error": "credit limit exceeded"}"#, "unknown reads_as_error"),
        (r#"{"error": null}"#, "unverified no_checks"),
    ] {
        let (workspace, erp) = (plant("A,40,100,0"), Backend::start(false, Vec::new()));
        erp.answer_with(move |_| Answer::Page(reply));
        workspace.use_backend(&erp.url, "");
        without_checks(&workspace);
        assert_eq!(workspace.fields("run --all", "outcome reason_code"), [outcome]);
    }
}

#[test]
fn with_no_after_a_lookup_that_finds_nothing_leaves_it_to_a_person() {
    let workspace = plant("A,40,100,0");
    let erp = Mock::behind(&workspace, "--error-rate 1 --fault-limit 1", "");
    let lookup = "lookup: {path: /admin/orders, found: len(result) > 0}";
    workspace.replace(CONTRACT, "/procurement/order", &format!("/procurement/order, {lookup}"));
    workspace.rows("run --all");
    workspace.sql_in("state.db", "UPDATE calls SET at = at - 86400000");
    assert_eq!(workspace.fields("run --all", "outcome reason_code"), ["unknown not_found"]);
    assert!(erp.orders().is_empty());
    workspace.rows("settle 1 --not-done");
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"]);
}

#[test]
fn a_backends_path_reaches_no_record() {
    const SECRET: &str = "k9x2m7q4w8z1v5n3";
    let (workspace, erp) = (plant("A,40,100,0 B,40,100,0"), Backend::start(true, Vec::new()));
    erp.answer_with(|_| Answer::Page("Cannot POST /hook/k9x2m7q4w8z1v5n3/procurement/order"));
    let url = format!("{}/hook/{SECRET}", erp.url);
    workspace.use_backend(&url, "idempotent: true");
    workspace.rows("run --all");
    let record = || ["calls", "events", "runs"].map(|line| workspace.ok(&format!("--json {line}")));
    let before = record();
    assert!(!before.concat().contains(SECRET));

    // As an earlier format has it.
    let hidden = workspace.fields("calls", "address").remove(0);
    workspace.sql_in(
        "state.db",
        &format!(
            "UPDATE calls SET address = '{url}'; UPDATE events SET event = REPLACE(event, '{hidden}', '{url}');
             INSERT INTO settings VALUES ('paths_on_record', '')"
        ),
    );
    assert_eq!(record(), before);
    workspace.rows("retry 1");
    assert_eq!(erp.received().len(), 3);
    workspace.replace(CONFIG, SECRET, "another");
    assert_holds(&workspace.error("retry 2"), &["no longer points there"]);
}

#[test]
fn a_rejected_alert_that_gets_worse_needs_attention() {
    let workspace = plant("A,3000,5000,0");
    automatic(&workspace, "");
    workspace.rows("dispatch once");
    workspace.rows("reject 1");
    workspace.update("A", "current_stock = 2900");
    assert_eq!(standing(&workspace), ["open to_act null"]);
    workspace.update("A", "current_stock = 0");
    assert_eq!(standing(&workspace), ["open to_act worse"]);
    assert_eq!(workspace.fields("status", "attention"), ["1"]);
}

#[test]
fn the_shipped_skills_are_careful_with_money() {
    let head = "sku,current_stock,safety_stock,unit_price,min_order,pack_size,supplier_id";
    let rows = "DEAR,0,900,5000,,,SUP-2\nFREE,0,900,0,,,SUP-2\nPACKED,15,80,1,100,25,SUP-2\nORPHAN,0,9,1,,,GONE";
    let workspace = Workspace::with_materials(&format!("{head}\n{rows}\n"));
    workspace.ok("bind --where true standard_replenish consolidated_replenish supplier_expedite");
    workspace.ok("build");
    let preview = |line: &str| {
        fields(&workspace.row(&format!("run {line} --dry-run")), "reason_code cost reason")
    };
    for skill in ["standard_replenish", "consolidated_replenish"] {
        for (line, parts) in [
            ("DEAR", &["needs_approval 4500000", "costs more than 10,000"][..]),
            ("FREE", &["previewed null"]),
            ("PACKED", &["previewed 100"]),
            ("PACKED --set qty=0", &["bad_input"]),
            ("PACKED --set qty=75", &["needs_approval", "minimum order is 100"]),
            ("PACKED --set qty=110", &["needs_approval", "packs of 25"]),
        ] {
            assert_holds(&preview(&format!("{line} --skill {skill}")), parts);
        }
    }
    assert_holds(&preview("DEAR --skill supplier_expedite"), &["needs_approval 5400000"]);
    assert_holds(&preview("FREE --skill supplier_expedite"), &["previewed null"]);
    assert_holds(&preview("ORPHAN --skill consolidated_replenish"), &["no supplier on record"]);
}

#[test]
fn a_plan_is_previewed_at_what_it_will_cost() {
    let workspace = Workspace::demo();
    // The best substitute has the least to spare, which the plan's own estimate cannot know.
    workspace.sql(
        "UPDATE materials SET unit_price = 10, min_order = 55 WHERE sku = 'MAT-001';
         UPDATE materials SET current_stock = 60 WHERE sku = 'SUB-001A'",
    );
    workspace.ok("bind MAT-001 swap_then_order");
    workspace.ok("build");
    assert_eq!(workspace.fields("run MAT-001 --dry-run", "cost"), ["550"]);
    assert_eq!(workspace.fields("run MAT-001", "cost"), ["550"]);
}

#[test]
fn an_approval_does_not_outlive_the_file_that_it_was_for() {
    let workspace = plant("A,40,100,0");
    let erp = Mock::behind(&workspace, "--error-rate 1 --error-status 400", "");
    workspace.replace(CONTRACT, "says:", "consumes: {list: {kind: list, file: list.txt}}\nsays:");
    let given = json!({"list": {"artifact": "list.txt", "producer": "given"}});
    let nodes =
        json!({"order": {"skill": "standard-replenish", "goal": "Restock.", "inputs": given}});
    let _model = Model::playing(vec![
        calls(&[("builtin_skill_load", json!({"skill_id": "standard-replenish"}))]),
        calls(&[("draft_plan", json!({"key": "A", "nodes": nodes}))]),
        says("Drafted."),
    ])
    .connect(&workspace, "");
    workspace.write("list.txt", "5 pcs");
    assert_eq!(workspace.fields("ask --file list.txt Go", "drafted.outcome"), ["needs_approval"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["failed"]);

    erp.set_faults("{}");
    workspace.write("other.txt", "50000");
    let retried = workspace.fields("retry 1 --file list.txt=other.txt", "outcome");
    assert_eq!((retried, erp.orders().len()), (vec!["needs_approval".to_owned()], 0));
    assert_holds(&workspace.fields("audit", "action detail").concat(), &["list.txt="]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
}

#[test]
fn one_unknown_key_keeps_a_whole_request_from_being_sent() {
    let workspace = plant("A,40,100,0");
    let token = token(&workspace, "job", "dispatcher");
    let runs = ["A", "NOPE"].map(|key| json!({"target": {"object_type": "material", "key": key}}));
    let body = json!({"runs": runs}).to_string();
    assert_eq!(Serving::start(&workspace).status(&token, "POST /v1/run_together", &body), 422);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_recheck_sees_a_property_whose_name_has_a_space() {
    let workspace = plant("A,40,100,0");
    workspace.replace("bkn/object_types/material.bkn", "| on_order | On", "| on order | On");
    for skill in std::fs::read_dir(workspace.root().join("skills")).unwrap().flatten() {
        let file = skill.path().join("assets/contract.yaml");
        if let Ok(text) = std::fs::read_to_string(&file) {
            std::fs::write(file, text.replace("material.on_order", "material[\"on order\"]"))
                .unwrap();
        }
    }
    workspace.replace(CONFIG, "sync: batch", "recheck: true");
    workspace.sql("UPDATE materials SET on_order = 70");
    assert_eq!(workspace.fields("run A", "reason_code"), ["source_changed"]);
}

#[test]
fn a_backend_that_is_added_unblocks_its_alerts_with_no_build() {
    let workspace = Workspace::demo();
    let config = workspace.read(CONFIG);
    workspace.write(CONFIG, config.replace("  default:", "  other:"));
    assert_eq!(workspace.fields("alerts", "stage"), ["blocked"; 3]);
    workspace.write(CONFIG, config);
    assert_eq!(workspace.fields("alerts", "stage"), ["to_act"; 3]);
}
