//! Each hold binds everything that sends with no person looking, and no person.

use std::sync::{Mutex, mpsc};

use serde_json::json;

use super::assert_held;
use crate::mcp::Session;
use crate::model_server::{Model, says};
use crate::serving::{Serving, token};
use crate::supply::{automatic, ordered, plant, plant_of};
use crate::support::{Process, Workspace, assert_holds, fields, wait_until};

fn execute(workspace: &Workspace, sku: &str) -> String {
    let call = json!({"skill_id": "standard_replenish", "object_type_id": "material", "instance_identities": [{"sku": sku}]});
    Session::start(workspace, "").refused("builtin_skill_execute_script", call)
}

fn paused() -> Workspace {
    let workspace = plant_of(12, 40);
    workspace.ok("dispatch pause");
    workspace
}

fn doubted() -> Workspace {
    let workspace = plant_of(12, 500);
    workspace.sql("UPDATE materials SET current_stock = 40");
    workspace.ok("build");
    workspace
}

fn restored() -> Workspace {
    let (original, workspace) = (plant_of(12, 40), Workspace::empty());
    original.ok(&format!("backup {}", workspace.root().display()));
    workspace
}

fn imported() -> Workspace {
    let workspace = plant_of(12, 40);
    workspace.ok("status");
    workspace.write("today.csv", "sku,current_stock\nP11,41\n");
    workspace.ok("import today.csv --table materials");
    workspace
}

#[test]
fn every_hold_binds_every_unattended_sender_and_no_person() {
    for (make, why, lift) in [
        (paused as fn() -> Workspace, "paused", "dispatch resume"),
        (doubted, "data is in doubt", "dispatch resume"),
        (restored, "this is a backup", "dispatch resume"),
        (imported, "source ahead of the snapshot", "build"),
    ] {
        let workspace = make();
        assert_held(&workspace, why);
        assert_holds(&execute(&workspace, "P00"), &["blocked", why]);
        automatic(&workspace, "");
        assert_holds(&workspace.error("dispatch once"), &[why]);
        assert_eq!(workspace.fields("run --all --dry-run", "outcome"), ["previewed"; 12]);

        let named = workspace.row("run P01");
        assert_holds(&fields(&named, "outcome warnings"), &["verified", why]);
        assert_eq!(ordered(&workspace), ["P01 60"]);
        workspace.ok(lift);
        assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 11], "{why}");
    }
}

#[test]
fn the_engine_holds_a_list_of_alerts_whatever_its_client_does() {
    let workspace = paused();
    let token = token(&workspace, "job", "dispatcher");
    let server = Serving::start(&workspace);
    let mut run = json!({"target": {"key": "P00"}, "alerted": true});
    let held = server.post(&token, "/v1/run", run.clone());
    assert_eq!(fields(&held, "outcome reason_code"), "blocked held");

    let preview = server.post(&token, "/v1/preview", json!({"target": {"key": "P00"}}));
    assert_holds(&fields(&preview, "warnings"), &["paused"]);
    run["expect"] = preview["fingerprint"].clone();
    assert_eq!(server.post(&token, "/v1/run", run)["outcome"], "verified");
}

#[test]
fn a_held_agent_leaves_no_alert_behind() {
    let workspace = plant("A,500,100,0");
    workspace.ok("dispatch pause");
    assert_holds(&execute(&workspace, "A"), &["blocked", "paused"]);
    assert!(workspace.rows("alerts").is_empty());
}

#[test]
fn a_hold_that_begins_after_the_claim_stops_the_call_until_it_ends() {
    let workspace = plant("A,40,100,0");
    automatic(&workspace, "cooldown: 1ms");
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let model = Model::start(move |_| {
        released.lock().unwrap().recv().ok();
        says(r#"{"skill_id": "standard_replenish", "reason": "It fits."}"#)
    })
    .connect(&workspace, "mode: guided");
    let mut job = Process::start(&mut workspace.command("run --all"));
    wait_until("the model is asked", || model.requests().len() == 1);
    workspace.ok("dispatch pause");
    drop(release);
    assert_eq!((job.0.wait().unwrap().code(), workspace.orders().len()), (Some(3), 0));

    workspace.ok("dispatch resume");
    assert_eq!(workspace.fields("dispatch once", "outcome"), ["verified"]);
}

#[test]
fn run_all_says_when_the_source_is_ahead() {
    let workspace = plant("A,500,100,0");
    workspace.sql("UPDATE materials SET current_stock = 1");
    assert_held(&workspace, "the source is ahead of snapshot 1");
}

#[test]
fn an_order_that_has_just_left_the_data_is_given_time_to_arrive() {
    let workspace = plant("A,15,80,65");
    automatic(&workspace, "settle: 1h");
    workspace.ok("sync streaming");
    let _follower = Process::start(&mut workspace.command("follow"));
    workspace.sql("UPDATE materials SET on_order = 0");
    wait_until("it is due", || workspace.fields("alerts", "stage") == ["to_act"]);
    // A new shortage, and a less pressing one, goes at once. So dispatch has passed the first by.
    workspace.sql("INSERT INTO materials (sku, current_stock, safety_stock, bound_skill_id) VALUES ('B', 70, 80, 'standard_replenish')");
    wait_until("an order is sent", || !ordered(&workspace).is_empty());
    assert_eq!(ordered(&workspace), ["B 10"]);
}

#[test]
fn a_single_pass_waits_for_such_an_alert_and_then_sends_it() {
    let workspace = plant("A,15,80,65");
    automatic(&workspace, "settle: 300ms");
    workspace.ok("sync streaming");
    workspace.sql("UPDATE materials SET on_order = 0");
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"]);
}
