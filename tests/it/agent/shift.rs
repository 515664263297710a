//! An outside agent works a shift over MCP.

use serde_json::json;

use crate::mcp::{EXECUTE, Session};
use crate::support::{Workspace, assert_holds, fields};

#[test]
fn it_lists_previews_acts_with_a_reason_and_sees_what_is_handled() {
    let workspace = Workspace::demo();
    workspace.update("MAT-002", "unit_price = 10");
    workspace.ok("bind MAT-002 supplier_expedite standard_replenish");
    workspace.ok("build");
    let mut mcp = Session::start(&workspace, "");
    let to_act = json!({"filter": "stage=to_act"});
    let listed = mcp.call("list_alerts", to_act.clone());
    assert_eq!(listed["total"], 3);
    let alert =
        listed["alerts"].as_array().unwrap().iter().find(|own| own["key"] == "MAT-002").unwrap();
    let mut asked = json!({"object_type_id": alert["object_type_id"], "instance_identities": alert["instance_identities"]});

    let preview = mcp.call("preview_alert", asked.clone());
    assert_eq!(
        fields(
            &preview,
            "options.0.call.path options.0.cost options.1.call.body.qty options.1.cost"
        ),
        "/supplier/expedite 1080 90 900"
    );
    assert!(workspace.orders().is_empty() && workspace.rows("runs").is_empty());

    let look = asked.clone();
    (asked["skill_id"], asked["reason"]) =
        (json!("standard_replenish"), json!("Line 2 is idle this week."));
    assert_eq!(mcp.call(EXECUTE, asked)["outcome"], "verified");
    assert_holds(&workspace.ok("trace 1"), &["Line 2 is idle this week."]);
    assert_eq!(mcp.call("list_alerts", to_act)["total"], 2);
    assert_eq!(
        fields(&mcp.call("list_runs", json!({"since": "8h"})), "runs.0.key runs.0.cost"),
        "MAT-002 900"
    );
    assert_eq!(fields(&mcp.call("preview_alert", look), "earlier_run.run"), "1");
}

#[test]
fn a_query_sorts_skips_and_says_that_there_are_more() {
    let rows: String = (1..=16).map(|number| format!("M{number},{number},1\n")).collect();
    let workspace = Workspace::with_materials(&format!("sku,current_stock,safety_stock\n{rows}"));
    let mut mcp = Session::start(&workspace, "");
    let mut query =
        json!({"ot_id": "material", "sort": [{"field": "current_stock", "direction": "desc"}]});
    let mut page = |query: &serde_json::Value| {
        fields(
            &mcp.call("query_object_instance", query.clone()),
            "datas.0.sku has_more next_offset",
        )
    };
    assert_eq!(page(&query), "M16 true 10");
    query["offset"] = json!(10);
    assert_eq!(page(&query), "M6 false null");
    query["sort"][0]["field"] = json!("curent_stock");
    assert_holds(&mcp.refused("query_object_instance", query), &["`current_stock`"]);
}

#[test]
fn a_number_far_beyond_the_data_waits_for_approval() {
    let workspace = crate::kweaver::pump_shop();
    let call = crate::mcp::buying(json!({"qty": 100_000}));
    assert_holds(
        &Session::start(&workspace, "").refused(EXECUTE, call),
        &["needs_approval", "100000"],
    );
    assert!(workspace.orders().is_empty());
}
