//! Memory follows the data, however much of it is shared.

use std::io::{BufRead, Read};

use serde_json::json;

use crate::limits::capped;
use crate::serving::{Serving, token};
use crate::support::{CONFIG, Workspace, assert_holds, wait_until};

#[test]
fn a_list_that_every_instance_shares_is_held_once() {
    let rows: String = (0..10_500).map(|at| format!("P-{at},Part,{},50,SUP-1\n", at % 2)).collect();
    let workspace = Workspace::with_materials(&format!(
        "sku,name,current_stock,safety_stock,supplier_id\n{rows}"
    ));
    let relation = workspace
        .read("bkn/relation_types/supplied_by.bkn")
        .replace("supplied_by", "siblings")
        .replace("| supplier |", "| material |");
    workspace.write("bkn/relation_types/siblings.bkn", relation);
    let rule = |when: &str| {
        workspace.write(CONFIG, workspace.read(CONFIG).replace("material.active != false", when))
    };
    rule(
        "sum(map(siblings,#.current_stock)) == 5250 and material.sku == 'P-7' and material.active != false",
    );
    assert_holds(&capped(&workspace, 300, "alerts"), &["P-7"]);
    rule("count(siblings,#.current_stock > material.current_stock) > 0");
    capped(&workspace, 300, "build");
    assert_holds(&workspace.ok("alerts --not-evaluated"), &["siblings has too many rows"]);
}

#[test]
fn an_import_does_not_hold_its_rows() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    let rows: String =
        (0..60_000).map(|at| format!("P-{at},Part,40,100,normal,SUP-1,0,1,1,true\n")).collect();
    workspace.write("in.csv", format!("sku,name,current_stock,safety_stock,material_risk,supplier_id,on_order,min_order,pack_size,active\n{rows}"));
    // A dry run also does the work of a build.
    for (mebibytes, flag) in [(300, "--dry-run"), (180, "")] {
        let line = format!("import in.csv --table materials {flag}");
        assert_holds(&capped(&workspace, mebibytes, line.trim()), &["Rows read: 60000"]);
    }
}

#[test]
fn event_streams_have_a_cap_and_end_with_their_token() {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, workspace.read(CONFIG) + "server: {max_streams: 1}\n");
    let [viewer, other] = ["viewer", "other"].map(|name| token(&workspace, name, "viewer"));
    let server = Serving::start(&workspace);
    let mut stream = server.open(&viewer, "GET /v1/stream?after=0", "");
    stream.read_line(&mut String::new()).unwrap();
    assert_eq!(
        [server.status(&other, "GET /v1/stream", ""), server.status("", "GET /healthz", "")],
        [503, 200]
    );

    workspace.ok("token revoke viewer");
    workspace.ok("note MAT-001 «after the revocation»");
    let mut rest = String::new();
    stream.read_to_string(&mut rest).unwrap();
    assert!(!rest.contains("after the revocation"), "{}", json!(rest));
    wait_until("its place is free", || server.status(&other, "GET /v1/stream", "") == 200);
}
