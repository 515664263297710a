//! A stream does its source no harm, and is never stale without a word.

use std::net::{TcpListener, TcpStream};

use super::{alerting, configure, drafted};
use crate::servers::{Kind, Server, as_postgres};
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds, wait_until};

const PARTS: &str =
    "CREATE TABLE parts (sku VARCHAR(9) PRIMARY KEY, n INT); INSERT INTO parts VALUES ('A', 100)";

fn streaming(url: &str) -> Workspace {
    drafted(url, "streaming", "parts", "parts.n < 5")
}

/// A change arrives through the stream itself, with no warning of a fresh read.
#[track_caller]
fn assert_streams(server: &Server, workspace: &Workspace, environment: &[(&str, String)]) {
    let run = |line: &str| Ran::of(workspace.command(line).envs(environment.iter().cloned()));
    let check = run("check");
    assert_eq!(check.status, 0, "{check:?}");
    server.sql("UPDATE parts SET n = 100");
    assert_eq!(run("--json alerts").rows().len(), 0);
    server.sql("UPDATE parts SET n = 1");
    let after = run("--json alerts");
    assert_eq!((after.rows().len(), after.stderr.as_str()), (1, ""));
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn generated_columns_never_stop_the_owners_updates() {
    let server = Server::postgres_18();
    server.sql(PARTS);
    server.sql(
        "ALTER TABLE parts ADD worth INT GENERATED ALWAYS AS (n * 2) STORED, REPLICA IDENTITY FULL",
    );
    let workspace = streaming(&server.url("postgres"));
    assert_streams(&server, &workspace, &[]);

    server.sql("ALTER TABLE parts ADD half INT GENERATED ALWAYS AS (n / 2) VIRTUAL");
    assert_holds(&workspace.run("alerts").stderr, &["virtual column `half`"]);
    server.sql("UPDATE parts SET n = 2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_would_harm_postgres_or_show_too_much_is_refused() {
    let server = Server::start(Kind::Postgres);
    server.sql(PARTS);
    server.sql("CREATE ROLE rds_replication; CREATE ROLE own LOGIN IN ROLE rds_replication; GRANT SELECT ON parts TO own;
                CREATE PUBLICATION own FOR TABLE parts; INSERT INTO parts VALUES ('MINE', 1), ('THEIRS', 1)");
    let url = server.url("own");
    let workspace = streaming(&url);
    // Only on RDS does the server itself honour that role.
    let refusal = workspace.error("check");
    assert!(refusal.contains("cannot log in") && !refusal.contains("may replicate"), "{refusal}");

    server.sql("ALTER ROLE own REPLICATION");
    assert_eq!(alerting(&workspace), ["MINE", "THEIRS"]);
    server.sql("ALTER TABLE parts ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON parts USING (sku = 'MINE')");
    assert_holds(&workspace.run("alerts").stderr, &["row-level security", "sync: polling"]);
    configure(&workspace, &url, "polling", "parts", "parts.n < 5");
    assert_eq!(alerting(&workspace), ["MINE"]);

    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (east, *)'");
    server.sql("SELECT pg_reload_conf()");
    wait_until("it is refused", || {
        workspace.error("sync streaming").contains("list your standbys by name")
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_stream_logs_in_to_postgres_as_the_reader_does() {
    let server = Server::start(Kind::Postgres);
    server.sql(PARTS);
    server.sql("SET password_encryption = md5; CREATE ROLE old LOGIN SUPERUSER PASSWORD 'se#cret'");
    std::fs::write(
        server.path("data/pg_hba.conf"),
        "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5\n",
    )
    .unwrap();
    server.sql("SELECT pg_reload_conf()");
    let workspace = streaming(&server.url("postgres"));
    let url = format!("postgres://old@127.0.0.1:{}/plant?sslmode=verify-full", server.port);
    configure(&workspace, &url, "streaming", "parts", "parts.n < 5");
    let passwords = workspace.write("pgpass", "*:*:*:old:se#cret\n");
    std::fs::set_permissions(&passwords, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .unwrap();
    let environment = [
        ("PGPASSFILE", passwords.display().to_string()),
        ("SSL_CERT_FILE", server.path("cert.pem")),
    ];
    assert_streams(&server, &workspace, &environment);
}

#[test]
#[ignore = "needs MariaDB"]
fn the_stream_logs_in_to_mysql_as_the_reader_does_and_notices_another_server() {
    let mut server = Server::start(Kind::MySql);
    let (cert, key) = (server.path("cert.pem"), server.path("key.pem"));
    server.sql(PARTS);
    server.sql("CREATE USER own@'127.0.0.1' REQUIRE X509; GRANT ALL ON *.* TO own@'127.0.0.1'");
    server.restart_with(&format!("--ssl-ca={cert}"));
    let workspace = streaming(&server.url("root"));
    let url = format!(
        "mysql://own@127.0.0.1:{}/plant?ssl-mode=verify_identity&ssl-cert={cert}&ssl-key={key}",
        server.port
    );
    configure(&workspace, &url, "streaming", "parts", "parts.n < 5");
    assert_streams(&server, &workspace, &[("SSL_CERT_FILE", cert)]);

    // As after a failover: the rows differ, and the old offset is still a valid one.
    let workspace = streaming(&server.url("root"));
    assert_eq!(alerting(&workspace), ["A"]);
    server.sql("SET sql_log_bin = 0; UPDATE parts SET n = 100; SET GLOBAL server_id = 2");
    assert_holds(&workspace.run("status").stderr, &["another server"]);
    assert_eq!(alerting(&workspace), [""; 0]);

    server.restart_with("--binlog-do-db=other");
    assert_holds(&workspace.run("alerts").stderr, &["leaves out the database `plant`"]);
    server.restart_with("");
    assert_holds(&workspace.ok("check"), &["the last try to follow the source failed"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_replica_that_logs_nothing_is_named() {
    let (primary, replica) = (
        Server::start(Kind::MySql),
        Server::with(Kind::MySql, "--server-id=2 --skip-log-slave-updates", None),
    );
    primary.sql("RESET MASTER");
    replica.sql(&format!("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'root'; START SLAVE", primary.port));
    primary.sql(PARTS);
    wait_until("it has replicated", || replica.try_sql("plant", "SELECT * FROM parts").is_ok());
    assert_holds(&streaming(&replica.url("root")).error("check"), &["--log-slave-updates"]);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn the_state_and_its_lease_work_behind_a_session_pool() {
    let server = Server::start(Kind::Postgres);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (users, settings) = (server.path("users"), server.path("pgbouncer.ini"));
    std::fs::write(&users, "\"postgres\" \"\"\n").unwrap();
    let pool = format!(
        "listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=trust\nauth_file={users}\npool_mode=session"
    );
    std::fs::write(
        &settings,
        format!("[databases]\nplant = host=127.0.0.1 port={}\n[pgbouncer]\n{pool}\n", server.port),
    )
    .unwrap();
    let _pool = Process::start(as_postgres("/usr/sbin/pgbouncer".as_ref()).arg(settings));
    wait_until("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let workspace = Workspace::demo_on_sqlite();
    workspace.replace(
        CONFIG,
        "sqlite:.signalbox/state.db",
        &format!("postgres://postgres@127.0.0.1:{port}/plant\nlease: 2s"),
    );
    let mock = crate::support::Mock::behind(&workspace, "", "timeout: 10m");
    mock.set_faults(r#"{"delay_ms": 600000}"#);
    let frozen = Process::start(&mut workspace.command("run MAT-003"));
    wait_until("its call is in flight", || mock.orders().len() == 1);
    frozen.signal(rustix::process::Signal::STOP);
    wait_until("its lease has ended", || workspace.fields("runs", "outcome") == ["unknown"]);
}
