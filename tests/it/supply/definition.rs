//! Edits to the config while processes run.

use serde_json::{Value, json};

use super::{ordered, plant};
use crate::serving::{Serving, token};
use crate::support::{CONFIG, Mock, assert_holds, fields, wait_until};

fn wait_for_status(server: &Serving, token: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let status = || server.post(token, "/v1/status", json!({}));
    wait_until("the server has taken up the edit", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        holds(&status())
    });
    status()
}

#[test]
fn a_server_takes_up_an_edit_and_outlasts_a_broken_one() {
    let workspace = plant("A,15,80,0");
    let token = token(&workspace, "desk", "dispatcher");
    let server = Serving::start(&workspace);
    let mock = Mock::behind(&workspace, "", "");
    wait_for_status(&server, &token, |status| status["mock"] == false);

    let good = workspace.read(CONFIG);
    workspace.replace(CONFIG, "material.safety_stock", "material.safty_stock");
    let status =
        wait_for_status(&server, &token, |status| status["definition_trouble"].is_string());
    assert_holds(&fields(&status, "definition_trouble"), &[CONFIG, "safty_stock"]);
    assert_eq!(server.run(&token, "run A").status, 0);
    assert_eq!(mock.orders().len(), 1);

    workspace.write(CONFIG, good);
    wait_for_status(&server, &token, |status| status["definition_trouble"].is_null());
}

#[test]
fn a_rule_added_beside_a_streaming_server_orders_once() {
    let workspace = plant("A,40,100, B,40,100,");
    workspace.replace(CONFIG, "sync: batch", "sync: streaming");
    workspace.replace(CONFIG, "material.active != false", "material.current_stock < 5");
    let token = token(&workspace, "desk", "viewer");
    let server = Serving::start(&workspace);
    let rule = "  - {id: added, object_type: material, when: material.current_stock < 50}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + rule);
    for pass in 0..3 {
        workspace.rows("run --all --jobs 1");
        let before = workspace.row("status")["snapshot"].as_i64();
        workspace.sql(&format!("UPDATE materials SET name = 'Part {pass}'"));
        wait_for_status(&server, &token, |status| status["snapshot"].as_i64() > before);
    }
    assert_eq!(ordered(&workspace), ["A 60", "B 60"]);
}

#[test]
fn a_renamed_rule_keeps_what_people_did() {
    let workspace = plant("A,15,80,0");
    for line in ["snooze A --for 7d", "note A phoned", "assign A buyer"] {
        workspace.ok(line);
    }
    workspace.replace(CONFIG, "id: low_stock", "id: below_safety");
    workspace.ok("build");
    let alerts = workspace.fields("alerts", "rule state owner note");
    assert_eq!(alerts, ["below_safety snoozed buyer phoned"]);
}

#[test]
fn a_comment_changes_nothing() {
    let workspace = plant("A,15,80,0");
    workspace.replace(CONFIG, "sync: batch", "sync: streaming");
    let before = workspace.fields("status", "snapshot");
    workspace.write(CONFIG, format!("# Ask the buyers first.\n{}", workspace.read(CONFIG)));
    assert_eq!(workspace.fields("status", "snapshot"), before);
}
