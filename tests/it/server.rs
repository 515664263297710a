//! A team on one server: roles, limits, attached commands and consoles, and the event stream.

use std::io::{BufRead, BufReader};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::serving::{Serving, logged, token};
use crate::support::{CONFIG, Mock, Process, Ran, Workspace, assert_holds, fields, wait_until};
use crate::terminal::Terminal;

/// Written out, so that a change to the server's own table cannot pass unseen.
const FOR_VIEWERS: &str = "status check network alerts not_evaluated candidates neighbourhood preview workload runs set_by_hand \
    standing_routes labels stages overview handover outlooks release_preview queue bundles report totals report_csv report_xlsx replay replay_rebinding afford orders rush_skill ahead forecast prompt tools use_tool trace calls bindings binding changes audit audit_csv verify_audit skills skill snapshots differences \
    search_skills assistants conversation assistant_notes plan_of artifact_content edges events tallies stream /mcp /api/agent-retrieval/v1/mcp /metrics /openapi.json";
const FOR_DISPATCHERS: &str = "advise assign note snooze mark_seen change_order add_order requeue run run_together run_bundles retry settle cancel run_skill question remember forget raise hooks/alertmanager hooks/alert";
const FOR_OPERATORS: &str = "approve approve_together reject pause dispatch bind undo add_skills upgrade_skills publish retire rollback build switch_sync \
    compare evaluate_search drop_slot import backup prune reset";
const FOR_NOBODY: &str = "add_token tokens revoke_token move_state";

fn path_of(name: &str) -> String {
    if name.starts_with('/') { name.to_owned() } else { format!("/v1/{name}") }
}

#[test]
fn every_route_answers_to_every_role_as_it_should() {
    let workspace = Workspace::demo();
    let revoked = token(&workspace, "gone", "operator");
    workspace.ok("token revoke gone");
    let tokens = ["viewer", "dispatcher", "operator"].map(|role| token(&workspace, role, role));
    let server = Serving::start(&workspace);
    let document: Value =
        serde_json::from_str(&server.text(&tokens[0], "GET /openapi.json", "")).unwrap();

    let mut walked = vec!["/healthz".to_owned()];
    for (least, names) in
        [FOR_VIEWERS, FOR_DISPATCHERS, FOR_OPERATORS, FOR_NOBODY].into_iter().enumerate()
    {
        for path in names.split_whitespace().map(path_of) {
            let head = format!(
                "{} {path}",
                if document["paths"][&path]["get"].is_null() { "POST" } else { "GET" }
            );
            for stranger in ["", "sbx_guess", &revoked] {
                assert_eq!(server.status(stranger, &head, "{}"), 401, "{head}");
            }
            for (rank, token) in tokens.iter().enumerate() {
                let status = server.status(token, &head, "{}");
                let expected: &[u16] = if rank < least { &[403] } else { &[200, 400, 415, 422] };
                assert!(expected.contains(&status), "{head} gave role {rank} {status}");
            }
            walked.extend((names != FOR_NOBODY).then_some(path));
        }
    }
    let mut documented: Vec<String> =
        document["paths"].as_object().unwrap().keys().cloned().collect();
    documented.sort();
    walked.sort();
    assert_eq!(walked, documented);
    assert_eq!(server.status("", "GET /healthz", ""), 200);
    assert_eq!(server.status("", "GET /nowhere", ""), 401);
    assert!(tokens.iter().all(|token| !server.log().contains(token)));
}

#[test]
fn arguments_cannot_reach_past_a_role_or_into_the_servers_files() {
    let workspace = Workspace::demo();
    let [viewer, operator] = ["viewer", "operator"].map(|role| token(&workspace, role, role));
    let server = Serving::start(&workspace);
    let execute = json!({"name": "builtin_skill_execute_script", "arguments":
        {"skill_id": "standard_replenish", "object_type_id": "material", "instance_identities": [{"sku": "MAT-003"}]}});
    for (token, route, body) in [
        (&viewer, "use_tool", execute),
        (&operator, "cancel", json!({})),
        (&operator, "import", json!({"path": "assets/data/materials.csv", "table": "materials"})),
        (&operator, "add_skills", json!({"path": "skills"})),
        (&operator, "backup", json!({"folder": "../elsewhere"})),
    ] {
        assert_eq!(
            server.status(token, &format!("POST /v1/{route}"), &body.to_string()),
            422,
            "{route}"
        );
    }
    assert!(workspace.orders().is_empty());
}

#[test]
fn commands_work_from_a_machine_with_no_workspace_and_the_record_names_the_holder() {
    let workspace = Workspace::demo();
    let (ann, olga) =
        (token(&workspace, "ann", "dispatcher"), token(&workspace, "olga", "operator"));
    let server = Serving::start(&workspace);
    assert_eq!(server.run(&ann, "alerts").rows(), workspace.rows("alerts"));
    assert_eq!(
        fields(&server.run(&ann, "run MAT-003").rows()[0], "outcome actor inputs.qty"),
        "verified ann 65"
    );
    assert_holds(
        &server.run(&ann, "bind MAT-002 standard_replenish").stderr,
        &["needs the role operator"],
    );
    assert_holds(&server.run(&olga, "token add eve --role operator").stderr, &["without --server"]);
    assert_holds(&server.run(&olga, "--read-only build").stderr, &["read-only"]);

    let desk = Workspace::empty();
    desk.write("stock.csv", "sku;current_stock\nMAT-002;31,5\n");
    desk.write(
        "call-first/SKILL.md",
        "---\nname: call-first\ndescription: Ring the supplier.\n---\nRing them.",
    );
    for line in [
        "import stock.csv --table materials",
        "skill add call-first",
        "bind MAT-002 standard_replenish",
        "build",
        "backup monday",
        "check",
    ] {
        let ran = Ran::of(&mut server.command(&desk, &olga, line));
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
    }
    assert_eq!(fields(&server.run(&ann, "run MAT-002").rows()[0], "inputs.qty"), "89");
    assert_holds(
        &workspace.fields("audit", "actor action").join(","),
        &["olga import", "olga skill_add", "olga bind"],
    );
    assert_eq!(workspace.fields("-C .signalbox/backups/monday runs", "actor"), ["ann"]);
    assert_holds(&workspace.ok("token list"), &["ann", "dispatcher"]);
    assert!(!(workspace.ok("--json token list") + &workspace.ok("--json events")).contains(&ann));
}

#[test]
fn nobody_approves_their_own_run_where_the_config_says_so() {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, workspace.read(CONFIG) + "self_approval: false\n");
    workspace.update("MAT-003", "safety_stock = 2000");
    let [olga, omar] = ["olga", "omar"].map(|name| token(&workspace, name, "operator"));
    let server = Serving::start(&workspace);
    assert_eq!(server.run(&olga, "run MAT-003").status, 3);
    assert_holds(&server.run(&olga, "approve 1").stderr, &["someone else must approve"]);
    assert_eq!(workspace.fields("runs", "outcome"), ["needs_approval"]);
    assert_holds(
        &fields(&server.run(&omar, "approve 1").rows()[0], "outcome explanation"),
        &["verified", "Approved by omar"],
    );
}

#[test]
fn a_large_body_and_a_fast_caller_are_refused() {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, workspace.read(CONFIG) + "server: {rate: 2, max_body: 1 KiB}\n");
    let [ann, bob] = ["ann", "bob"].map(|name| token(&workspace, name, "dispatcher"));
    let server = Serving::start(&workspace);
    assert_eq!(
        server.status(&ann, "POST /v1/alerts", &json!({"filter": "x".repeat(2000)}).to_string()),
        413
    );
    wait_until("ann is over the rate", || server.status(&ann, "POST /v1/events", "") == 429);
    assert_eq!(server.status(&bob, "POST /v1/events", ""), 200);
    // A command waits its turn instead.
    assert_eq!(server.run(&ann, "run --all").rows().len(), 3);
}

#[test]
fn sigterm_lets_the_call_in_flight_end() {
    let workspace = Workspace::demo();
    let mock = Mock::behind(&workspace, "--delay-ms 1500", "");
    let ann = token(&workspace, "ann", "dispatcher");
    let mut server = Serving::start(&workspace);
    let _follower = server.open(&ann, "GET /v1/stream", "");
    let mut asking = Process::start(&mut server.command(&workspace, &ann, "run MAT-003"));
    wait_until("the backend has the order", || mock.orders().len() == 1);
    server.signal(Signal::TERM);
    assert!(server.process.0.wait().unwrap().success() && asking.0.wait().unwrap().success());
    assert_eq!(workspace.fields("runs", "outcome"), ["verified"]);
    let lines: Vec<Value> =
        server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["route"] == "/v1/run" && line["holder"] == "ann"));
}

#[test]
fn followers_miss_nothing_across_a_restart() {
    let workspace = Workspace::demo();
    let ann = token(&workspace, "ann", "dispatcher");
    let server = Serving::start(&workspace);
    let mut command =
        Process::start(&mut server.command(&workspace, &ann, "--json events --follow --after 0"));
    let stream = server.open(&ann, "GET /v1/stream?after=0", "");
    workspace.ok("run MAT-003");
    let mut seen: Vec<Value> = logged(stream).take(4).collect();
    let mut printed = BufReader::new(command.0.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let first = printed.next();

    let address = server.address().to_owned();
    drop(server);
    workspace.ok("run MAT-002");
    let server = Serving::at(&workspace, &address);
    workspace.ok("assign MAT-001 ann");
    let all = workspace.rows("events");
    let stream =
        server.open(&ann, &format!("GET /v1/stream\nLast-Event-ID: {}", seen[3]["id"]), "");
    let mut rest = logged(stream);
    seen.extend(rest.by_ref().take(all.len() - 4));
    assert_eq!(seen, all);
    assert_eq!(first.into_iter().chain(printed).take(all.len()).collect::<Vec<_>>(), all);

    workspace.ok("token revoke ann");
    assert!(
        rest.all(|event| event["data"]["action"] == "token_revoke"),
        "the stream outlives its token"
    );
}

#[test]
fn attached_consoles_see_each_other_and_come_back_after_a_restart() {
    let workspace = Workspace::demo();
    let (ann, vic) = (token(&workspace, "ann", "dispatcher"), token(&workspace, "vic", "viewer"));
    let (server, desk) = (Serving::start(&workspace), Workspace::empty());
    let open = |token: &str| {
        Terminal::start(
            desk.root(),
            &["--server", &server.url],
            &[("SIGNALBOX_TOKEN", token)],
            (160, 45),
        )
    };
    let (mut working, mut watching) = (open(&ann), open(&vic));
    watching.sees("vic (viewer)").sees("MAT-003").send("s").sees("needs the role dispatcher");
    working
        .sees("ann (dispatcher)")
        .sees("enter handle")
        .send("\r")
        .sees("y send")
        .send("y")
        .sees("So: PO-");
    watching.sees("◔ awaited");

    let address = server.address().to_owned();
    server.signal(rustix::process::Signal::STOP);
    watching.sees("fallen silent");
    server.signal(rustix::process::Signal::CONT);
    watching.sees("vic (viewer)");
    drop(server);
    watching.sees("cannot reach the server");
    workspace.ok("run MAT-002");
    let _server = Serving::at(&workspace, &address);
    watching.sees("POST /supplier/expedite").sees("vic (viewer)");
}

#[test]
fn mcp_over_http_honours_the_networks_header() {
    let workspace = Workspace::demo();
    let viewer = token(&workspace, "vic", "viewer");
    let server = Serving::start(&workspace);
    let find = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params":
        {"name": "find_skills", "arguments": {"object_type_id": "material", "instance_identities": [{"sku": "MAT-003"}]}}});
    let ask = |network: &str| {
        server.text(
            &viewer,
            &format!("POST /api/agent-retrieval/v1/mcp\nX-Kn-ID: {network}"),
            &find.to_string(),
        )
    };
    assert_holds(&ask("supply_chain"), &["standard_replenish"]);
    assert_holds(&ask("another"), &["holds the network `supply_chain`", r#""isError":true"#]);
}

#[test]
#[ignore = "needs the Python packages in .ci/requirements.txt"]
fn official_clients_accept_mcp_the_openapi_document_and_the_metrics() {
    let workspace = Workspace::demo();
    let ann = token(&workspace, "ann", "dispatcher");
    let server = Serving::start(&workspace);
    for script in ["mcp_client.py", "http_formats.py"] {
        let python = std::env::var("SIGNALBOX_TEST_PYTHON").unwrap_or("python3".to_owned());
        let script = format!("{}/tests/{script}", env!("CARGO_MANIFEST_DIR"));
        let ran =
            Ran::of(Command::new(python).args([&script, &server.url]).env("SIGNALBOX_TOKEN", &ann));
        assert_eq!(ran.status, 0, "{ran:?}");
    }
    assert_eq!(workspace.fields("runs", "outcome actor"), ["verified ann", "skipped ann"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_500_until_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let workspace = Workspace::demo_on_sqlite();
    let olga = token(&workspace, "olga", "operator");
    // With the signal ignored, a write past the limit fails as on a full disk.
    let script = "trap '' XFSZ; exec \"$0\" --json serve --listen 127.0.0.1:0";
    let mut command = Command::new("sh");
    command.args(["-c", script, crate::support::BINARY]).current_dir(workspace.root());
    let server = Serving::of(command.env_remove("SIGNALBOX_SERVER"));
    let limit_files = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Some(Pid::from_child(&server.process.0)), Resource::Fsize, limit).unwrap();
    };
    let note = |key: &str| {
        let body = json!({"target": {"key": key}, "note": "called"});
        server.status(&olga, "POST /v1/note", &body.to_string())
    };
    assert_eq!(note("MAT-002"), 200);

    limit_files(Some(1));
    assert_eq!(note("MAT-003"), 500);
    assert_eq!(server.status(&olga, "POST /v1/build", "{}"), 500);
    assert_eq!(note("MAT-404"), 422);

    limit_files(getrlimit(Resource::Fsize).current);
    assert_eq!(note("MAT-003"), 200);
    assert_eq!(server.status(&olga, "POST /v1/build", "{}"), 200);
}

#[test]
fn a_source_out_of_reach_is_a_503_and_the_log_keeps_its_fields() {
    let workspace = Workspace::demo();
    let olga = token(&workspace, "olga", "operator");
    let server = Serving::start(&workspace);
    std::fs::remove_file(workspace.root().join(".signalbox/business.db")).unwrap();
    assert_eq!(server.status(&olga, "POST /v1/build", "{}"), 503);
    assert_eq!(server.status("", "POST /v1/build", "{}"), 401);

    let lines: Vec<Value> =
        server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let said = |message: &str, names: &str| -> Vec<String> {
        let lines = lines.iter().filter(|line| line["message"] == message);
        lines.map(|line| fields(line, names)).collect()
    };
    assert_eq!(said("listening", "address"), [server.address()]);
    assert_eq!(
        said("request", "level method route status holder"),
        ["info POST /v1/build 503 olga", "info POST /v1/build 401 null"]
    );
    assert_holds(&said("a request failed", "level cause")[0], &["error", "is missing"]);
    assert!(lines.iter().all(|line| line["at"].is_string()));
}

#[test]
fn the_environment_sets_the_level_of_the_log() {
    let workspace = Workspace::demo();
    let refused = Ran::of(workspace.command("status").env("SIGNALBOX_LOG", "loud"));
    assert_eq!(refused.status, 1);
    assert_holds(&refused.stderr, &["SIGNALBOX_LOG is `loud`", "debug"]);

    let mut command = workspace.command("--json serve --listen 127.0.0.1:0");
    let log = Serving::of(command.env("SIGNALBOX_LOG", "warn")).log();
    assert!(log.contains("nobody can use this server") && !log.contains("listening"), "{log}");
}
