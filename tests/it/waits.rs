//! No wait on another machine lasts for ever, none that is healthy is cut off, and a process that
//! cannot work says so.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::depot::{self, ONE_CALL};
use crate::servers::{Kind, Server, on_each_server};
use crate::serving::{Serving, token};
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds, wait_until};

on_each_server!(
    a_lost_reply_fails_one_read_of_the_source,
    a_slow_view_is_read_to_its_end,
    a_lock_holds_up_a_query_or_a_table_only_for_the_limit,
    a_server_whose_source_is_down_is_not_healthy,
);

/// A relay in front of a server. It can make one connection go silent without closing it.
struct Cable {
    port: u16,
    /// The next connection that sends these words hears nothing more.
    cut_at: Arc<Mutex<Option<&'static str>>>,
}

impl Cable {
    fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self { port: listener.local_addr().unwrap().port(), cut_at: Arc::default() };
        let cut_at = Arc::clone(&cable.cut_at);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let cut_at = Arc::clone(&cut_at);
                std::thread::spawn(move || Self::carry(client, server, &cut_at));
            }
        });
        cable
    }

    fn carry(
        mut client: TcpStream,
        mut server: TcpStream,
        cut_at: &Mutex<Option<&str>>,
    ) -> std::io::Result<()> {
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut replies, &mut back));
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = client.read(&mut buffer)? {
            let sent = String::from_utf8_lossy(&buffer[..count]);
            if cut_at.lock().unwrap().take_if(|words| sent.contains(*words)).is_some() {
                server.shutdown(Shutdown::Both)?;
                return std::io::copy(&mut client, &mut std::io::sink()).map(drop);
            }
            server.write_all(&buffer[..count])?;
        }
        server.shutdown(Shutdown::Both)
    }

    fn url(&self, server: &Server) -> String {
        let url = server.plain_url().replace(&server.port.to_string(), &self.port.to_string());
        format!("{url}/plant?sslmode={}", server.pick("disabled", "disable"))
    }

    fn cut_at(&self, words: &'static str) {
        *self.cut_at.lock().unwrap() = Some(words);
    }
}

fn depot_with_a_short_limit(server: &Server, url: &str) -> Workspace {
    server.sql(depot::TABLES);
    let workspace = depot::on(url, ONE_CALL);
    workspace.replace(CONFIG, "  sync:", "  query_timeout: 1s\n  sync:");
    workspace
}

fn a_lost_reply_fails_one_read_of_the_source(server: Server) {
    let cable = Cable::to(server.port);
    let workspace = depot_with_a_short_limit(&server, &cable.url(&server));
    workspace.ok("build");
    // Opening the workspace looks at the source too, and can do without it.
    for words in ["READ ONLY", "own_query", "COMMIT"] {
        cable.cut_at(words);
        workspace.ok("runs");
    }
    for words in ["CONCAT(COUNT(*))", "phone"] {
        cable.cut_at(words);
        assert_holds(&workspace.error("build"), &["fallen silent"]);
    }
    workspace.ok("build");
}

fn a_slow_view_is_read_to_its_end(server: Server) {
    let workspace = depot_with_a_short_limit(&server, &server.url(server.admin()));
    // Well past the silence after which an idle server is given up.
    let nap = server.pick("(SELECT SLEEP(4) AS slept LIMIT 1)", "pg_sleep(4)");
    server.sql(&format!(
        "ALTER TABLE vendors RENAME TO firms; CREATE VIEW vendors AS SELECT firms.* FROM firms, {nap} nap"
    ));
    assert_eq!(workspace.fields("build", "added"), ["5"]);
}

fn a_lock_holds_up_a_query_or_a_table_only_for_the_limit(server: Server) {
    let workspace = depot_with_a_short_limit(&server, &server.url(server.admin()));
    workspace.ok("build");
    let server = &server;
    for table in ["moves", "vendors"] {
        let lock = server.pick(
            format!("LOCK TABLES {table} WRITE; SELECT SLEEP(60)"),
            format!("LOCK TABLE {table}; SELECT pg_sleep(60)"),
        );
        std::thread::scope(|scope| {
            scope.spawn(|| server.try_sql("plant", &lock));
            let mut said = String::new();
            wait_until("a build gives up", || {
                said = workspace.run("build").stderr;
                said.contains("query_timeout") || said.contains("holds a lock")
            });
            server.sql(server.pick(
                "SELECT id INTO @holder FROM information_schema.processlist WHERE info LIKE 'SELECT SLEEP%';
                 SET @ending = CONCAT('KILL ', @holder); PREPARE ending FROM @ending; EXECUTE ending",
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
            ));
        });
    }
    workspace.ok("build");
}

fn health(server: &Serving) -> String {
    let mut answer = String::new();
    server.open("", "GET /healthz", "").read_to_string(&mut answer).unwrap();
    answer
}

fn a_server_whose_source_is_down_is_not_healthy(mut database: Server) {
    let workspace = database.workspace("polling\n  every: 200ms");
    let server = Serving::start(&workspace);
    assert_holds(&health(&server), &["200 OK"]);
    database.stop();
    wait_until("it says so", || health(&server).contains("the source cannot be read"));
    let answer = health(&server);
    assert!(answer.contains(" 503 ") && !answer.contains("127.0.0.1"), "{answer}");
    database.launch();
    wait_until("it is healthy again", || health(&server).contains("200 OK"));
}

#[test]
fn a_server_whose_loop_keeps_failing_says_so_in_its_health_and_status() {
    let workspace = Workspace::demo();
    let viewer = token(&workspace, "ann", "viewer");
    workspace.replace(CONFIG, "dispatch: manual", "dispatch: auto");
    workspace.ok("build");
    workspace.sql_in("state.db", "ALTER TABLE events RENAME TO mislaid");
    let server = Serving::start(&workspace);
    wait_until("it is not healthy", || health(&server).contains("dispatch keeps failing"));
    assert!(!health(&server).contains("events"), "the cause is for those with a token");
    assert_holds(
        &server.text(&viewer, "POST /v1/status", ""),
        &["dispatch keeps failing", "events"],
    );
    workspace.sql_in("state.db", "ALTER TABLE mislaid RENAME TO events");
    wait_until("it is healthy again", || health(&server).contains("200 OK"));
    assert!(!server.run(&viewer, "status").stdout.contains("keeps failing"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_reply_from_the_state_leaves_no_run_running_and_stops_no_other() {
    let database = Server::start(Kind::Postgres);
    let cable = Cable::to(database.port);
    let workspace = depot::on_sqlite(ONE_CALL);
    depot::route_all(&workspace);
    let settings = format!("dispatch: auto\nlease: 1s\nstate: {}\n", cable.url(&database));
    workspace.write(CONFIG, workspace.read(CONFIG) + &settings);
    workspace.ok("build");

    cable.cut_at("FROM settings");
    assert_holds(&workspace.error("status"), &["state database", "fallen silent"]);

    cable.cut_at("/procurement/order");
    let server = Serving::start(&workspace);
    wait_until("B is ordered", || {
        workspace.orders().iter().any(|order| order.to_string().contains("\"B\""))
    });
    assert!(cable.cut_at.lock().unwrap().is_none(), "no reply was lost");
    wait_until("every run has ended", || {
        !workspace.fields("runs", "outcome").contains(&"running".to_owned())
    });
    wait_until("it is healthy", || health(&server).contains("200 OK"));
}

#[test]
fn a_command_gives_up_on_a_server_that_goes_silent_after_it_has_attached() {
    let workspace = Workspace::demo();
    let operator = token(&workspace, "ann", "operator");
    let server = Serving::start(&workspace);
    let cable = Cable::to(server.url.rsplit_once(':').unwrap().1.parse().unwrap());
    cable.cut_at("/v1/build");
    let mut command = workspace.command(&format!("--server http://127.0.0.1:{} build", cable.port));
    let ran = std::thread::scope(|scope| {
        let asking = scope.spawn(|| Ran::of(command.env("SIGNALBOX_TOKEN", operator)));
        wait_until("the build is asked for", || cable.cut_at.lock().unwrap().is_none());
        drop(server);
        asking.join().unwrap()
    });
    assert_holds(&ran.stderr, &["fallen silent", "may have done it"]);
}

fn slots(server: &Server) -> &'static str {
    let fails_if_any = "SELECT 1 / (1 - COUNT(*)) FROM pg_replication_slots";
    if server.try_sql("plant", fails_if_any).is_ok() { "none" } else { "one" }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_slot_ends_with_streaming_however_that_ends() {
    let server = Server::start(Kind::Postgres);
    let workspace = server.workspace("streaming");
    assert_eq!(slots(&server), "one");
    workspace.replace(CONFIG, "sync: streaming", "sync: batch");
    workspace.ok("build");
    assert_eq!(slots(&server), "none");

    let _follower = Process::start(&mut workspace.command("follow"));
    workspace.ok("sync streaming");
    wait_until("the stream has its slot", || slots(&server) == "one");
    workspace.ok("sync polling");
    assert_eq!(slots(&server), "none");

    workspace.replace(CONFIG, "sync: batch", "sync: streaming");
    wait_until("the stream has its slot again", || slots(&server) == "one");
    workspace.replace(CONFIG, "sync: streaming", "sync: polling");
    wait_until("the follower has dropped it", || slots(&server) == "none");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_sees_a_commit_that_is_not_flushed_yet() {
    let server = Server::with(Kind::Postgres, "-c wal_writer_delay=2s", None);
    let workspace = server.workspace("streaming");
    for (stock, is_short) in [(9000, false), (1, true), (9000, false)] {
        server.sql(&format!(
            "SET synchronous_commit = off; UPDATE materials SET current_stock = {stock} WHERE sku = 'MAT-003'"
        ));
        assert_eq!(workspace.fields("alerts", "key").contains(&"MAT-003".to_owned()), is_short);
    }
}
