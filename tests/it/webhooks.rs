//! Alerts from other systems, and word to the team of what waits.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::model_server::{Answer, Model};
use crate::serving::{Serving, token};
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds, fields, wait_until};

fn listening() -> (Workspace, Serving, String) {
    let workspace = Workspace::demo();
    workspace.write(
        CONFIG,
        workspace.read(CONFIG)
            + "webhooks:\n  incoming: [{object_type: material, labels: [sku]}]\n",
    );
    let token = token(&workspace, "monitor", "dispatcher");
    let server = Serving::start(&workspace);
    (workspace, server, token)
}

fn from_outside(workspace: &Workspace) -> Vec<String> {
    workspace.fields("alerts --filter webhook: --sort key", "key rule severity state")
}

#[test]
fn repeats_are_one_alert_and_share_the_rules_one_action() {
    let (workspace, server, token) = listening();
    let send = |status: &str| {
        let alert = json!({"name": "LineStarved", "key": "MAT-003", "severity": "Critical", "status": status});
        fields(&server.post(&token, "/v1/hooks/alert", alert), "opened repeated resolved")
    };
    assert_eq!([send("firing"), send("firing")], ["1 0 0", "0 1 0"]);
    workspace.ok("build");
    assert_eq!(from_outside(&workspace), ["MAT-003 webhook:LineStarved critical open"]);
    assert_eq!(workspace.rows("run --all").len(), 3);
    assert_eq!([send("resolved"), send("resolved")], ["0 0 1", "0 0 0"]);
    assert!(from_outside(&workspace).is_empty());

    // The rule's alert recovers too, and the sender flaps within the hold.
    workspace.update("MAT-003", "current_stock = 500");
    send("firing");
    assert_eq!(from_outside(&workspace), ["MAT-003 webhook:LineStarved critical handled"]);
    assert_eq!(workspace.rows("alerts --all --filter webhook:").len(), 1);
    assert_eq!(workspace.orders().len(), 3);
}

#[test]
fn an_unknown_instance_is_shown_and_waits_for_its_row() {
    let (workspace, server, token) = listening();
    let alert = |labels: Value| json!({"status": "firing", "labels": labels, "annotations": {"summary": "Bin is empty"}});
    let alerts =
        [json!({"alertname": "Empty", "sku": "MAT-404"}), json!({"alertname": "Hot", "oven": "7"})]
            .map(alert);
    assert_eq!(
        server.post(&token, "/v1/hooks/alertmanager", json!({"alerts": alerts}))["unknown"],
        json!(["MAT-404", "oven=7"])
    );
    assert_eq!(
        workspace.fields("alerts --filter mat-404", "name note"),
        ["(not in the data) Bin is empty"]
    );
    assert_eq!(workspace.fields("snooze oven=7", "state"), ["snoozed"]);
    assert_eq!(workspace.rows("run --all").len(), 3);

    workspace.sql("INSERT INTO materials (sku, current_stock, safety_stock, bound_skill_id) VALUES ('MAT-404', 1, 5, 'standard_replenish')");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts --filter webhook:empty", "name"), ["MAT-404"]);
    assert_eq!(workspace.fields("run --all", "key outcome"), ["MAT-404 verified"]);
    assert_eq!(
        server.status(&token, "POST /v1/hooks/alert", r#"{"name": "x", "sku": "MAT-001"}"#),
        400
    );
}

#[test]
fn the_team_is_told_once_what_waits_even_if_the_chat_service_fails_at_first() {
    let chat = Model::playing(vec![Answer::Whole("502 Bad Gateway", "{}".to_owned())]);
    let workspace = Workspace::demo();
    workspace.write(
        CONFIG,
        workspace.read(CONFIG)
            + &format!("webhooks:\n  outgoing: {{url: \"{}?key=hush-hush\"}}\n", chat.url),
    );
    // Such a condition is quoted as it is written, and a chat service would read its `>`.
    let contract = "skills/standard-replenish/assets/contract.yaml";
    workspace.replace(contract, "inputs.qty > 1000", "inputs.qty > 1000 and inputs.qty > 0");
    workspace
        .sql("UPDATE materials SET safety_stock = 2000, bound_skill_id = 'standard_replenish' WHERE sku LIKE 'MAT-%'");
    workspace.ok("build");
    let servers = [Serving::start(&workspace), Serving::start(&workspace)];
    for (key, messages) in [("MAT-003", 2), ("MAT-002", 3)] {
        workspace.rows(&format!("run {key}"));
        wait_until("the team is told", || chat.requests().len() >= messages);
    }
    let told: Vec<String> =
        chat.requests().iter().map(|message| fields(message, "run.key run.outcome")).collect();
    assert_eq!(
        told,
        ["MAT-003 needs_approval", "MAT-003 needs_approval", "MAT-002 needs_approval"]
    );
    assert_holds(&fields(&chat.requests()[1], "text"), &["Run 1 for MAT-003 waits", "&gt; 1000"]);
    let log = servers[0].log() + &servers[1].log();
    assert!(log.contains("502") && !log.contains("hush-hush"), "{log}");
}

#[test]
#[ignore = "needs Alertmanager"]
fn the_real_alertmanager_opens_and_resolves_an_alert() {
    let (workspace, server, token) = listening();
    let receiver = json!({"url": format!("{}/v1/hooks/alertmanager", server.url), "http_config": {"authorization": {"credentials": token}}});
    let route = json!({"receiver": "signalbox", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"});
    let settings = json!({"route": route, "receivers": [{"name": "signalbox", "webhook_configs": [receiver]}]});
    workspace.write("alertmanager.yml", settings.to_string());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags = format!(
        "--config.file=alertmanager.yml --storage.path=data --cluster.listen-address= --web.listen-address={address}"
    );
    let _alertmanager = Process::start(
        Command::new("prometheus-alertmanager")
            .args(flags.split(' '))
            .current_dir(workspace.root()),
    );
    let add = |more: &str| {
        let line = format!(
            "--alertmanager.url=http://{address} alert add Starved sku=SUB-001A severity=critical {more}"
        );
        Ran::of(Command::new("amtool").args(line.split_whitespace())).status == 0
    };

    wait_until("Alertmanager takes the alert", || add(""));
    wait_until("it has repeated itself", || {
        server.log().matches("/v1/hooks/alertmanager").count() >= 2
    });
    assert_eq!(from_outside(&workspace), ["SUB-001A webhook:Starved critical open"]);
    assert!(add(&format!("--end={}", jiff::Timestamp::now())));
    wait_until("it is resolved", || from_outside(&workspace).is_empty());
}

#[test]
fn a_later_start_is_a_new_episode_though_the_last_never_resolved() {
    let (_workspace, server, token) = listening();
    let fire = |since: &str| {
        let labels = json!({"alertname": "Low", "sku": "SUB-001A"});
        let alert = json!({"status": "firing", "labels": labels, "startsAt": since});
        fields(&server.post(&token, "/v1/hooks/alertmanager", json!({"alerts": [alert]})), "opened")
    };
    let starts = ["2020-01-01T08:00:00Z", "2020-01-01T08:00:00Z", "2020-03-01T08:00:00Z"];
    assert_eq!(starts.map(fire), ["1", "0", "1"]);
}
