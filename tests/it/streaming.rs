//! Following the source: on SQLite, and on real servers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use crate::servers::{Kind, Server, on_each_server};
use crate::support::{CONFIG, Process, Workspace, assert_holds, fields, wait_until};

on_each_server!(
    random_transactions_and_kills_end_as_a_batch_build_would,
    no_fault_leaves_stale_data,
    changes_that_the_log_hides_are_noticed
);

/// `signalbox follow`, which is the only thing that takes changes in while no command runs.
struct Follower {
    _process: Process,
    snapshots: mpsc::Receiver<u64>,
}

impl Follower {
    fn start(workspace: &Workspace) -> Self {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(workspace.root().join("follow.log"))
            .unwrap();
        let mut process = Process(
            workspace.command("--json follow").stdout(Stdio::piped()).stderr(log).spawn().unwrap(),
        );
        let (lines, (sender, snapshots)) =
            (BufReader::new(process.0.stdout.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| {
                sender.send(
                    serde_json::from_str::<serde_json::Value>(&line).unwrap()["snapshot"]
                        .as_u64()
                        .unwrap(),
                )
            })
        });
        let follower = Self { _process: process, snapshots };
        follower.next();
        follower
    }

    #[track_caller]
    fn next(&self) -> u64 {
        self.snapshots.recv_timeout(Duration::from_secs(60)).expect("no new snapshot came")
    }

    /// Makes a change, and waits until this process has seen a snapshot follow it.
    #[track_caller]
    fn takes_in(&self, change: impl FnOnce()) -> u64 {
        self.snapshots.try_iter().count();
        change();
        self.next()
    }
}

fn route(workspace: &Workspace) -> String {
    fields(&workspace.row("candidates MAT-002"), "candidates.0.skill")
}

fn rebind(skill: &str) -> String {
    format!("UPDATE materials SET bound_skill_id = '{skill}' WHERE sku = 'MAT-002'")
}

#[track_caller]
fn assert_as_a_batch_build(workspace: &Workspace) {
    let state = || {
        (
            workspace.fields("alerts --sort key", "key rule severity level"),
            workspace.rows("alerts --not-evaluated"),
        )
    };
    let streamed = state();
    assert_eq!(workspace.fields("build", "changes alerts_opened alerts_resolved"), ["[] 0 0"]);
    assert_eq!(streamed, state());
}

/// Rules that read related rows, directly and through a link table.
fn add_related_rules(workspace: &Workspace) {
    let rules = "  - {id: slow, object_type: material, when: 'some(supplied_by, #.capability == \"slow\")'}
  - {id: thin, object_type: material, when: 'some(substitutable_by, (#.current_stock ?? 0) * #._link.compat_score < 20)'}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + rules);
}

/// One transaction. It keeps the stock of SUB-001A and SUB-001B at 310 in all, unless it is seen in part.
fn random_transaction(random: &mut fastrand::Rng) -> String {
    let mut statements = vec![
        "UPDATE materials SET current_stock = current_stock + 1 WHERE sku = 'SUB-001A'".to_owned(),
    ];
    for _ in 0..random.usize(1..5) {
        let (a, b, number) = (random.u8(..8), random.u8(..8), random.u8(..120));
        statements.push(match random.u8(..8) {
            0 | 1 => format!("DELETE FROM materials WHERE sku = 'R{a}'; INSERT INTO materials (sku, name, current_stock, safety_stock, supplier_id) VALUES ('R{a}', '零件', {number}.5, 60, 'SUP-{}')", b % 3 + 1),
            2 => format!("UPDATE materials SET current_stock = NULLIF({}, 0) WHERE sku <= 'R{a}' AND sku LIKE 'R%'", number / 10 * 10),
            3 => format!("DELETE FROM materials WHERE sku = 'R{b}'; UPDATE materials SET sku = 'R{b}' WHERE sku = 'R{a}'"),
            4 => format!("UPDATE suppliers SET capability = '{}' WHERE supplier_id = 'SUP-{}'", ["slow", "normal"][usize::from(b % 2)], a % 3 + 1),
            5 | 6 => format!("DELETE FROM substitutes WHERE sku = 'R{a}'; INSERT INTO substitutes (sku, substitute_sku, compat_score) VALUES ('R{a}', 'R{b}', 0.{number})"),
            _ => format!("DELETE FROM material_skills WHERE sku = 'R{a}'; INSERT INTO material_skills VALUES ('R{a}', 'supplier_expedite', {b})"),
        });
    }
    statements.push(
        "UPDATE materials SET current_stock = current_stock - 1 WHERE sku = 'SUB-001B'".to_owned(),
    );
    format!(
        "BEGIN; {}; {};",
        statements.join("; "),
        if random.u8(..8) == 0 { "ROLLBACK" } else { "COMMIT" }
    )
}

fn churn(workspace: &Workspace, sql: &(dyn Fn(&str) + Sync)) {
    add_related_rules(workspace);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..8 {
        let scripts: Vec<String> =
            (0..8).map(|_| (0..4).map(|_| random_transaction(&mut random)).collect()).collect();
        // The first follower's opening read races the writes. Each later one is killed while they go on.
        std::thread::scope(|scope| {
            let follower = (round > 0).then(|| Follower::start(workspace));
            scope.spawn(|| scripts.iter().for_each(|script| sql(script)));
            let follower = follower.unwrap_or_else(|| Follower::start(workspace));
            follower.next();
            std::thread::sleep(Duration::from_millis(random.u64(..40)));
        });
    }
    assert_eq!(
        workspace.run("status").stderr + &workspace.read("follow.log"),
        "",
        "nothing may have needed a fresh read"
    );
    for snapshot in workspace.fields("snapshots", "snapshot").iter().skip(2) {
        let moved = workspace
            .rows(&format!("snapshots {snapshot}"))
            .into_iter()
            .filter(|change| fields(change, "key").starts_with("SUB-"));
        let sum: i64 = moved
            .map(|change| {
                change["fields"][0]["after"].as_i64().unwrap()
                    - change["fields"][0]["before"].as_i64().unwrap()
            })
            .sum();
        assert_eq!(sum, 0, "snapshot {snapshot} shows part of a transaction");
    }
    assert_as_a_batch_build(workspace);
}

fn random_transactions_and_kills_end_as_a_batch_build_would(server: Server) {
    churn(&server.workspace("streaming"), &|script| server.sql(script));
}

fn streaming_demo() -> Workspace {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "sync: batch", "sync: streaming");
    workspace.ok("build");
    workspace
}

#[test]
fn on_sqlite_random_transactions_and_kills_end_as_a_batch_build_would() {
    let workspace = streaming_demo();
    churn(&workspace, &|script| workspace.sql_in("business.db", script));
}

#[test]
fn a_lone_command_catches_up_until_the_mode_is_switched() {
    let workspace = streaming_demo();
    workspace.sql(&rebind("standard_replenish"));
    assert_eq!(workspace.fields("run MAT-002", "skill snapshot"), ["standard_replenish 2"]);
    assert_eq!(workspace.fields("changes", "actor"), ["database"]);
    workspace.ok("sync batch");
    workspace.sql(&rebind("supplier_expedite"));
    assert_eq!(route(&workspace), "standard_replenish");
    workspace.ok("sync streaming");
    assert_eq!(route(&workspace), "supplier_expedite");
}

#[test]
fn only_affected_alerts_are_evaluated_including_those_that_read_a_changed_row() {
    let workspace = streaming_demo();
    add_related_rules(&workspace);
    let before = workspace.fields("alerts --filter «low_stock !mat-003»", "trend");
    workspace.sql("UPDATE suppliers SET capability = 'slow' WHERE supplier_id = 'SUP-3'");
    assert_eq!(workspace.fields("alerts --filter slow", "key"), ["MAT-003"]);
    assert_eq!(workspace.fields("alerts --filter «low_stock !mat-003»", "trend"), before);
}

#[test]
fn a_run_is_not_starved_by_snapshots_about_other_rows() {
    let workspace = streaming_demo();
    workspace.replace(
        "skills/substitute-swap/scripts/score.py",
        "import sys\n",
        "import sys, time\ntime.sleep(0.5)\n",
    );
    workspace.ok("skill add skills/substitute-swap --publish");
    let follower = Follower::start(&workspace);
    let mut run = Process::start(&mut workspace.command("run MAT-001"));
    while run.0.try_wait().unwrap().is_none() {
        follower.takes_in(|| {
            workspace.sql_in(
                "business.db",
                "UPDATE materials SET safety_stock = safety_stock + 1 WHERE sku = 'MAT-003'",
            )
        });
    }
    assert_eq!(workspace.fields("runs", "outcome"), ["verified"]);
    assert_eq!(
        workspace.fields("trace 1", "step").iter().filter(|step| *step == "select").count(),
        1
    );
}

fn no_fault_leaves_stale_data(mut server: Server) {
    let workspace = server.workspace("streaming");
    let (first, second) = (Follower::start(&workspace), Follower::start(&workspace));
    first.takes_in(|| server.sql(&rebind("standard_replenish")));
    assert_eq!(route(&workspace), "standard_replenish");
    drop(first);
    second.takes_in(|| server.sql(&rebind("supplier_expedite")));

    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_replication";
    let kill = "SELECT MAX(id) INTO @id FROM information_schema.processlist WHERE command LIKE 'Binlog%'; SET @kill = CONCAT('KILL ', @id); PREPARE cut FROM @kill; EXECUTE cut";
    second.takes_in(|| {
        server.sql(&format!("{}; {}", server.pick(kill, cut), rebind("standard_replenish")))
    });
    server.stop();
    assert_holds(&workspace.run("alerts").stderr, &["may be out of date"]);
    assert_eq!(workspace.fields("status", "stream.connected"), ["false"]);
    server.launch();
    second.takes_in(|| server.sql(&rebind("supplier_expedite")));
    assert_eq!(workspace.fields("status", "stream.connected"), ["true"]);
    assert!(!workspace.read("follow.log").contains("afresh"), "these only need resuming");

    second.takes_in(|| server.sql("TRUNCATE substitutes"));
    second.takes_in(|| {
        server.sql(server.pick(
            "ALTER TABLE materials MODIFY name VARCHAR(90) FIRST",
            "ALTER TABLE materials ALTER name TYPE TEXT USING UPPER(name)",
        ))
    });
    second.takes_in(|| server.sql("UPDATE materials SET current_stock = 16 WHERE sku = 'MAT-003'"));
    assert_as_a_batch_build(&workspace);
    match server.kind {
        Kind::MySql => {
            server.sql("ALTER TABLE materials ADD FOREIGN KEY (supplier_id) REFERENCES suppliers (supplier_id) ON DELETE SET NULL");
            workspace.ok("status");
            server.sql("DELETE FROM suppliers WHERE supplier_id = 'SUP-3'");
        }
        // A large value is stored apart, and is left out of the changes that do not touch it.
        Kind::Postgres => {
            second.takes_in(|| server.sql("UPDATE materials SET name = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n) WHERE sku = 'MAT-003'"));
            second.takes_in(|| {
                server.sql("UPDATE materials SET current_stock = 17 WHERE sku = 'MAT-003'")
            });
        }
    }
    assert_as_a_batch_build(&workspace);

    // What was changed while nobody followed is lost from the log.
    drop(second);
    server.sql(&rebind("standard_replenish"));
    match server.kind {
        Kind::MySql => wait_until("the old log is gone", || {
            server.sql("FLUSH BINARY LOGS; DO SLEEP(1.1); PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY");
            server.logs() == 1
        }),
        Kind::Postgres => server.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_replication; SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"),
    }
    assert_holds(&workspace.run("status").stderr, &["afresh", server.pick("binary log", "slot")]);
    assert_eq!(route(&workspace), "standard_replenish");

    if server.kind == Kind::MySql {
        server.sql("SET GLOBAL binlog_row_image = 'MINIMAL'; SET GLOBAL binlog_format = 'MIXED'");
        return assert_holds(
            &workspace.error("check"),
            &["SET GLOBAL binlog_row_image = 'FULL'", "SET GLOBAL binlog_format = 'ROW'"],
        );
    }
    assert_holds(&workspace.error("sync drop-slot"), &["sync batch"]);
    workspace.ok("sync batch");
    assert_eq!(workspace.fields("sync drop-slot", "dropped"), ["false"]);
    server.sql("ALTER TABLE substitutes DROP CONSTRAINT substitutes_pkey");
    assert_holds(&workspace.error("sync streaming"), &["REPLICA IDENTITY FULL"]);
}

fn changes_that_the_log_hides_are_noticed(server: Server) {
    let workspace = server.workspace("streaming");
    let after_each = |scripts: &[&str]| {
        for script in scripts {
            workspace.ok("status");
            server.sql(script);
            assert_as_a_batch_build(&workspace);
        }
    };
    if server.kind == Kind::MySql {
        after_each(&[
            "CREATE TABLE Materials LIKE materials; CREATE VIEW stock AS SELECT * FROM materials;
             CREATE TABLE names (id SERIAL, name VARCHAR(80) UNIQUE, seen INT); ALTER TABLE materials MODIFY name VARCHAR(80);
             INSERT INTO names (name) SELECT name FROM materials;
             ALTER TABLE materials ADD FOREIGN KEY (name) REFERENCES names (name) ON UPDATE CASCADE",
            "INSERT INTO Materials (sku, current_stock, safety_stock) VALUES ('GHOST', 1, 100)",
            "UPDATE names SET name = CONCAT('new ', name)",
            "SET SESSION binlog_format = STATEMENT; UPDATE stock SET current_stock = 7",
        ]);
        server.sql("UPDATE names SET seen = 1");
        return assert_eq!(
            workspace.run("status").stderr,
            "",
            "this cannot cascade, so it needs no fresh read"
        );
    }

    server.sql(
        "ALTER TABLE substitutes RENAME TO old; CREATE TABLE substitutes (LIKE old) PARTITION BY LIST (sku);
                CREATE TABLE rest PARTITION OF substitutes DEFAULT; INSERT INTO substitutes SELECT * FROM old;
                CREATE TABLE heir () INHERITS (materials); ALTER TABLE suppliers DROP CONSTRAINT suppliers_pkey CASCADE;
                ALTER TABLE suppliers ADD PRIMARY KEY (supplier_id) DEFERRABLE",
    );
    assert_holds(
        &workspace.error("check"),
        &["TABLE rest REPLICA", "TABLE suppliers REPLICA", "`heir` inherits"],
    );
    server.sql(
        "DROP TABLE heir; ALTER TABLE rest REPLICA IDENTITY FULL; ALTER TABLE substitutes REPLICA IDENTITY FULL;
                ALTER TABLE suppliers REPLICA IDENTITY FULL; CREATE TYPE pace AS ENUM ('slow');
                ALTER TABLE suppliers DROP capability, ADD capability pace DEFAULT 'slow'",
    );
    after_each(&[
        "UPDATE substitutes SET compat_score = 0.5",
        "TRUNCATE rest",
        "ALTER TYPE pace RENAME VALUE 'slow' TO 'normal'",
        "ALTER TABLE suppliers DROP capability, ADD capability pace",
    ]);
    server.sql("DO $$ BEGIN EXECUTE format('ALTER PUBLICATION %I SET TABLE materials WHERE (sku <> ''M'')', (SELECT pubname FROM pg_publication)); END $$");
    assert_holds(&workspace.error("check"), &["leaves out rows of `materials`"]);
}

#[test]
fn editing_the_mode_ends_a_switch_for_good() {
    let workspace = Workspace::demo();
    workspace.ok("sync streaming");
    for (from, to) in [("batch", "streaming"), ("streaming", "batch")] {
        workspace.replace(CONFIG, &format!("sync: {from}"), &format!("sync: {to}"));
        assert_eq!(workspace.fields("status", "sync"), [to]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_stream_is_encrypted_as_its_sslmode_says() {
    let server = Server::start(Kind::Postgres);
    let workspace = server.workspace("streaming");
    let config = workspace.read(CONFIG);
    let streams_with = |mode: &str, is_encrypted: bool| {
        workspace.write(CONFIG, config.replace("verify-full", mode));
        let follower = Follower::start(&workspace);
        follower.takes_in(|| {
            server
                .sql("UPDATE materials SET current_stock = current_stock + 1 WHERE sku = 'MAT-003'")
        });
        server.sql(&format!(
            "DO $$ BEGIN ASSERT (SELECT bool_and(ssl = {is_encrypted})
                FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)), '{mode}'; END $$"
        ));
        drop(follower);
        server.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_replication");
    };
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        streams_with(mode, true);
    }
    for mode in ["disable", "allow"] {
        streams_with(mode, false);
    }
}
