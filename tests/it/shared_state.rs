//! The state in PostgreSQL: the engine's own tests, leases, the move, and several servers through faults.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::model_server::{Answer, Model, says};
use crate::servers::{Kind, Server};
use crate::serving::{Serving, token};
use crate::support::{
    CONFIG, Mock, Process, Ran, SQLITE_STATE, STATE_SERVER, Workspace, assert_holds, fields,
    wait_until,
};

/// The tests that are not run again with their state in PostgreSQL, by the start of their names.
/// Nor are the `#[ignore]`d ones, which start servers of their own. A test that makes its workspace
/// with `demo_on_sqlite` or `empty_on_sqlite` stays on SQLite.
const NOT_ON_POSTGRES: &[&str] = &[
    // They read the source code, or open no state.
    "install::",
    "layers::",
    "manual::",
    "mock::",
    "translations::",
    // They only load the processor, with input that is past a limit or random.
    "limits::",
    "model_gate::a_thousand_random_sequences",
    // They search the bytes of the SQLite file.
    "access::a_token_is_shared",
    "init_from::it_takes_a_list_of_tables",
    "unread::a_running_process_takes_up",
    "unread::each_use_has_its_columns_read",
    // They name a line of a config that has no `state`, and adding one moves that line.
    "agent::choosing::the_config_computes_an_input",
    "counterparts::what_came_along_with_a_pasted_config",
    // It is a benchmark's script, which makes its own workspaces.
    "year::",
    // Each has a twin that restores the fixture's own PostgreSQL state.
    "upgrade::format_",
];

fn share(workspace: &Workspace, database: &Server) {
    workspace.replace(
        CONFIG,
        SQLITE_STATE,
        &format!("\"{}\"\nlease: 2s", database.url("postgres")),
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_suite_passes_with_its_state_in_postgres() {
    let suite = || Command::new(std::env::current_exe().unwrap());
    let listed = Ran::of(suite().arg("--list")).stdout;
    let names: Vec<&str> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    for start in NOT_ON_POSTGRES {
        assert!(names.iter().any(|name| name.starts_with(start)), "no test is named {start}");
    }
    let is_left_out = |name: &&str| NOT_ON_POSTGRES.iter().any(|start| name.starts_with(start));
    let names = names.into_iter().filter(|name| !is_left_out(name));

    // No test here cuts the server's power, so it need not wait for the disk.
    let flags = "-c fsync=off -c full_page_writes=off -c autovacuum=off -c max_connections=300";
    let database = Server::with(Kind::Postgres, flags, None);
    let ran = Ran::of(suite().arg("--exact").args(names).env(STATE_SERVER, database.plain_url()));
    assert_eq!(ran.status, 0, "{}", ran.stdout);
    assert!(ran.stdout.matches("... ok").count() > 300, "{}", ran.stdout);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_command_moves_the_record_and_the_old_file_is_refused() {
    let (database, workspace) = (Server::start(Kind::Postgres), Workspace::demo());
    let ann = token(&workspace, "ann", "dispatcher");
    workspace.ok("run MAT-003");
    workspace.ok("bind MAT-002 standard_replenish");
    workspace.ok("build");
    let record = || {
        ["runs", "calls", "alerts", "audit", "trace 1", "changes", "snapshots", "events"]
            .map(|line| workspace.rows(line))
    };
    let (before, config, line) =
        (record(), workspace.read(CONFIG), format!("state move {}", database.url("postgres")));

    let server = Serving::start(&workspace);
    assert_holds(&workspace.error(&line), &["stop them first"]);
    drop(server);
    workspace.ok(&line);
    assert_eq!(record(), before);
    assert_eq!(
        Serving::start(&workspace)
            .run(&ann, "run MAT-003 MAT-002")
            .rows()
            .iter()
            .map(|run| fields(run, "run outcome"))
            .collect::<HashSet<_>>()
            .len(),
        2
    );
    assert_eq!(workspace.orders().len(), 2);
    assert_eq!(workspace.fields("audit --verify", "intact"), ["true"]);

    workspace.ok("backup copy");
    assert_holds(&workspace.read(&format!("copy/{CONFIG}")), &[SQLITE_STATE]);
    assert_eq!(workspace.rows("-C copy runs"), workspace.rows("runs"));
    assert_holds(&workspace.error(&format!("-C copy {line}")), &["already holds a record"]);
    workspace.write(CONFIG, config);
    assert_holds(&workspace.error("alerts"), &["was moved to postgres://127.0.0.1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_that_stalls_after_its_intent_ends_unknown_and_its_late_reply_is_kept() {
    let (database, workspace) = (Server::start(Kind::Postgres), Workspace::demo());
    share(&workspace, &database);
    let mock = Mock::behind(&workspace, "--delay-ms 1000", "timeout: 5m");
    let mut worker = Process::start(&mut workspace.command("run MAT-003"));
    wait_until("the backend has the order", || mock.orders().len() == 1);
    worker.signal(Signal::STOP);
    wait_until("its lease has lapsed", || workspace.fields("runs", "outcome") == ["unknown"]);
    workspace.rows("settle 1 --not-done");

    worker.signal(Signal::CONT);
    assert_eq!(worker.0.wait().unwrap().code(), Some(3));
    assert_eq!(workspace.fields("calls", "state attempts reply.status"), ["accepted 1 submitted"]);
    // The person was wrong, and must not be left believing otherwise.
    assert_holds(
        &workspace.fields("runs", "outcome reason result.status")[0],
        &["unknown The backend did accept", "submitted"],
    );
    assert_eq!(workspace.fields("alerts --filter /\\bmat-003\\b", "state"), ["waiting"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_that_stalls_before_its_intent_commits_none() {
    for is_recovered in [false, true] {
        let (database, workspace) = (Server::start(Kind::Postgres), Workspace::demo());
        share(&workspace, &database);
        let (release, held) = std::sync::mpsc::channel::<()>();
        let held = std::sync::Mutex::new(held);
        let answer = move |_: &Value| -> Answer {
            held.lock().unwrap().recv().ok();
            says(r#"{"skill_id": "standard_replenish", "reason": "It fits."}"#)
        };
        let model = Model::start(answer).connect(&workspace, "mode: guided");
        let mut worker = Process::start(&mut workspace.command("run MAT-003"));
        wait_until("the worker waits for its model", || model.requests().len() == 1);
        worker.signal(Signal::STOP);
        drop(release);
        let no_lease = "DO $$ BEGIN ASSERT NOT EXISTS (SELECT 1 FROM pg_locks WHERE locktype = 'advisory'); END $$";
        wait_until("its lease has lapsed", || database.try_sql("plant", no_lease).is_ok());
        if is_recovered {
            assert_eq!(workspace.fields("runs", "outcome"), ["failed"]);
        }

        worker.signal(Signal::CONT);
        worker.0.wait().unwrap();
        assert_eq!(workspace.fields("runs", "outcome"), ["failed"]);
        assert!(workspace.rows("calls").is_empty() && workspace.orders().is_empty());
    }
}

/// `SIGNALBOX_TEST_ALERTS` sets how many alerts there are.
#[test]
#[ignore = "needs PostgreSQL"]
fn three_servers_order_nothing_twice_through_a_kill_a_freeze_and_a_restart() {
    let count: usize =
        std::env::var("SIGNALBOX_TEST_ALERTS").map_or(400, |count| count.parse().unwrap());
    let rows: String =
        (0..count).map(|index| format!("M{index:05},1,9,standard_replenish\n")).collect();
    let workspace = Workspace::with_materials(&format!(
        "sku,current_stock,safety_stock,bound_skill_id\n{rows}"
    ));
    let mut database = Server::start(Kind::Postgres);
    share(&workspace, &database);
    workspace.replace(
        CONFIG,
        "dispatch: manual",
        "dispatch: auto\nauto: {rate: 1000000, per: 1s, cooldown: 1s}",
    );
    // Not idempotent, so a second send would be a second order.
    let mock = Mock::behind(&workspace, "--delay-ms 10", "timeout: 1m");
    let viewer = token(&workspace, "vic", "viewer");
    workspace.ok("dispatch pause");
    let [killed, frozen, steady] = [(); 3].map(|()| Serving::start(&workspace));
    let mut follower = Process::start(&mut steady.command(
        &workspace,
        &viewer,
        "--json events --follow --after 0",
    ));
    let (printed, lines) = std::sync::mpsc::channel();
    let output = BufReader::new(follower.0.stdout.take().unwrap());
    std::thread::spawn(move || output.lines().try_for_each(|line| printed.send(line.unwrap())));

    let alerts = || steady.post(&viewer, "/v1/tallies", json!({}))["alerts"].clone();
    let reach = |what: &str, wanted: usize| {
        let (started, mut done) = (std::time::Instant::now(), 0);
        while done < wanted {
            let before = done;
            wait_until(what, || {
                std::thread::sleep(std::time::Duration::from_millis(count as u64 / 20));
                let alerts = alerts();
                done = (alerts["handled"].as_u64().unwrap() + alerts["waiting"].as_u64().unwrap())
                    as usize;
                done > before
            });
        }
        println!("{what}: {done} after {:?} more", started.elapsed());
    };
    workspace.ok("dispatch resume");
    reach("all three are at work", count / 6);
    frozen.signal(Signal::STOP);
    wait_until("the frozen server's lease has lapsed", || {
        let two_leases =
            "DO $$ BEGIN ASSERT (SELECT COUNT(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                            WHERE locktype = 'advisory' AND state = 'idle') = 2; END $$";
        database.try_sql("plant", two_leases).is_ok()
    });
    frozen.signal(Signal::CONT);
    reach("they go on after the freeze", count / 2);
    drop(killed);
    reach("two go on", count * 2 / 3);
    database.stop();
    database.launch();
    wait_until("a server is healthy again", || steady.status("", "GET /healthz", "") == 200);
    reach("every alert is handled or waits", count);

    let (orders, mut ordered) = (mock.orders(), HashSet::new());
    assert!(
        orders.iter().all(|order| ordered.insert(fields(order, "body.sku"))),
        "something was ordered twice"
    );
    let listed = workspace.rows("alerts");
    assert_eq!(listed.len(), count);
    for alert in &listed {
        assert!(
            alert["state"] == "waiting"
                || (alert["state"] == "handled" && ordered.contains(&fields(alert, "key"))),
            "{alert}"
        );
    }
    let events = workspace.ok("--json events");
    for line in events.lines() {
        assert_eq!(lines.recv_timeout(std::time::Duration::from_secs(60)).unwrap(), line);
    }
    println!(
        "{} orders, alerts {}, {} events followed",
        orders.len(),
        alerts(),
        events.lines().count()
    );
}
