//! Alerts that seem taken care of, and go before a person.

use super::{ordered, plant, standing};
use crate::serving::{Serving, token};
use crate::support::{CONFIG, Workspace, assert_holds, fields, wait_until};

const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";

fn not_seen() -> Workspace {
    let workspace = plant("A,15,80,0");
    workspace.replace(CONTRACT, "follow:\n", "follow:\n  within: 1ms\n");
    workspace.ok("run --all");
    assert_eq!(standing(&workspace), ["handled awaited not_seen"]);
    workspace
}

#[test]
fn it_is_counted_wherever_people_look() {
    let workspace = not_seen();
    assert_eq!(workspace.fields("status", "attention"), ["1"]);
    assert_eq!(workspace.fields("alerts --attention", "key"), ["A"]);
    let token = token(&workspace, "monitor", "viewer");
    let server = Serving::start(&workspace);
    let metrics = server.text(&token, "GET /metrics", "");
    assert_holds(&metrics, &["\"not_seen\"} 1", "\"awaited\"} 1"]);
    let queue = server.post(&token, "/v1/queue", serde_json::json!({}));
    assert_eq!(fields(&queue, "0.alert.attention 0.run.run"), "not_seen 1");
}

#[test]
fn each_way_out_clears_it() {
    for (way, expected, orders) in [
        ("seen A", "open to_act null", 1),
        ("snooze A", "snoozed snoozed null", 1),
        ("run A --again", "handled awaited not_seen", 2),
    ] {
        let workspace = not_seen();
        workspace.ok(way);
        assert_eq!(standing(&workspace), [expected], "{way}");
        assert_eq!(ordered(&workspace).len(), orders, "{way}");
    }
}

#[test]
fn a_contract_with_no_follow_is_never_silently_stuck() {
    let workspace = plant("A,60,80,0");
    let contract = workspace.read(CONTRACT);
    workspace.write(CONTRACT, contract.split_once("follow:").unwrap().0);
    workspace.ok("run --all");
    assert_holds(&workspace.problems().join("\n"), &["standard-replenish", "follow"]);
    assert_eq!(standing(&workspace), ["handled awaited null"]);
    workspace.update("A", "current_stock = 0");
    assert_eq!(standing(&workspace), ["handled awaited runs_out"]);
}

#[test]
fn an_alert_that_outlasts_its_rule_is_overdue() {
    let workspace = plant("A,15,80,65");
    workspace.replace(CONFIG, "overdue: 48h", "overdue: 1ms");
    assert_eq!(standing(&workspace), ["open covered overdue"]);
}

#[test]
fn a_rule_that_reads_the_clock_fires_with_no_row_changed() {
    let workspace = plant("A,100,80,0");
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
    let rule =
        format!("  - {{id: expired, object_type: material, when: 'd() > d(\"{soon:.0}\")'}}\n");
    workspace.write(CONFIG, workspace.read(CONFIG) + &rule);
    let token = token(&workspace, "monitor", "viewer");
    let server = Serving::start(&workspace);
    wait_until("the alert opens", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        server.post(&token, "/v1/alerts", serde_json::json!({}))["total"] == 1
    });
}
