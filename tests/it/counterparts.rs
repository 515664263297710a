//! Where an outside service, or a pasted file, has rules of its own.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use crate::depot::{self, ONE_CALL, QUERY};
use crate::relay::Relay;
use crate::servers::{Kind, Server};
use crate::support::{CONFIG, Process, Workspace, assert_holds};

fn a_query_tells_local_time_and_instants_stay_in_utc(server: &Server) {
    let an_hour_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
    let expired = an_hour_ago.in_tz("Asia/Shanghai").unwrap().strftime("%F %T");
    let (local, instant) = server.pick(("DATETIME", "TIMESTAMP"), ("timestamp", "timestamptz"));
    server.sql(&format!(
        "{}; ALTER TABLE moves ADD expires {local}; ALTER TABLE parts ADD counted {instant} NULL;
         UPDATE moves SET expires = '{expired}'; UPDATE parts SET counted = '2026-01-31 02:00:00'",
        depot::TABLES
    ));
    let workspace = depot::on(&server.url(server.admin()), ONE_CALL);
    workspace.write(CONFIG, workspace.read(CONFIG) + "timezone: Asia/Shanghai\n");
    let either = server.pick("||", "OR");
    let usable = format!("CASE WHEN m.expires > now() {either} m.done > 1 THEN m.qty ELSE 0 END");
    workspace.replace(QUERY, "m.qty * m.done", &usable);
    workspace.replace(QUERY, "p.minimum", "p.minimum, p.counted");
    workspace.replace("bkn/stock.bkn", "| vendor |", "| counted | datetime |\n| vendor |");
    let in_utc = "when: stock.counted == '2026-01-31T02:00:00Z' and stock.level";
    workspace.replace(
        CONFIG,
        "[{id: low, object_type: stock, when: stock.level",
        &format!("\n- id: low\n  object_type: stock\n  {in_utc}"),
    );
    workspace.replace(CONFIG, "stock.minimum}]", "stock.minimum");
    assert_eq!(workspace.fields("alerts", "key"), ["A", "B", "C"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_query_on_mysql_tells_local_time() {
    let server = Server::with(Kind::MySql, "--default-time-zone=+08:00", None);
    a_query_tells_local_time_and_instants_stay_in_utc(&server);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_on_postgres_tells_local_time() {
    a_query_tells_local_time_and_instants_stay_in_utc(&Server::start(Kind::Postgres));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_keeps_its_own_time_limit_after_a_query() {
    let server = Server::start(Kind::Postgres);
    server.sql(&format!(
        "{}; ALTER TABLE vendors RENAME TO firms; ALTER ROLE postgres SET statement_timeout = '50s';
         CREATE VIEW vendors AS SELECT * FROM firms WHERE current_setting('statement_timeout') = '50s'",
        depot::TABLES
    ));
    let workspace = depot::on(&server.url("postgres"), ONE_CALL);
    assert_eq!(workspace.fields("build", "added"), ["5"]);
}

/// The resolver reads `127.1` as loopback. To the rule it is a name like any other machine's.
fn clear_text_needs_the_url_to_allow_it(server: &Server) -> String {
    server.sql(depot::TABLES);
    let url = format!("{}/plant", server.plain_url());
    let (far, allowed) =
        (url.replace("127.0.0.1", "127.1"), server.pick("ssl-mode=disabled", "sslmode=disable"));
    depot::on(&url, ONE_CALL).ok("build");
    assert_holds(&depot::on(&far, ONE_CALL).error("build"), &["TLS", allowed]);
    depot::on(&format!("{far}?{allowed}"), ONE_CALL).ok("build");
    far
}

#[test]
#[ignore = "needs MariaDB"]
fn a_far_mysql_that_declines_tls_is_refused() {
    clear_text_needs_the_url_to_allow_it(&Server::with(Kind::MySql, "--skip-ssl", None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_far_postgres_that_declines_tls_is_refused_as_the_source_and_as_the_state() {
    let server = Server::with(Kind::Postgres, "-c ssl=off", None);
    let far = clear_text_needs_the_url_to_allow_it(&server);
    let workspace = Workspace::demo_on_sqlite();
    workspace.replace(CONFIG, "sqlite:.signalbox/state.db", &far);
    assert_holds(&workspace.error("status"), &["state database", "sslmode=disable"]);
}

#[test]
fn a_token_server_is_told_who_asks() {
    for (headers, agent) in [("{}", "signalbox/"), ("{User-Agent: plant-7}", "plant-7")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let workspace = depot::on_sqlite(ONE_CALL);
        depot::route_all(&workspace);
        let login = format!("token_url: '{url}/token', client_id: a, client_secret: b");
        workspace.use_backend(&url, &format!("headers: {headers}, oauth2: {{{login}}}"));
        let _run = Process::start(&mut workspace.command("run A"));
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        assert_holds(&head.join("\n"), &["POST /token", &format!("user-agent: {agent}")]);
    }
}

#[test]
fn a_reply_that_nests_too_deep_is_kept_as_text() {
    for depth in [64, 65, 126, 127] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        let backend = Relay::start(move |_| (200, nested.clone()));
        let workspace = depot::on_sqlite(ONE_CALL);
        depot::route_all(&workspace);
        workspace.use_backend(&backend.url, "");
        workspace.run("run A");
        for line in ["events --after 0", "runs", "trace 1"] {
            assert!(!workspace.rows(line).is_empty(), "{line} at {depth}");
        }
        assert_eq!(workspace.row("calls")["reply"].is_string(), depth > 64);
    }
}

#[test]
fn what_came_along_with_a_pasted_config_is_named_with_its_line() {
    let workspace = depot::on_sqlite(ONE_CALL);
    let good = workspace.read(CONFIG);
    for (pasted, line, cause) in [
        (good.replace("  sync", "\tsync"), 4, "tab"),
        (good.replace("  url", "\turl").replace("  sync", "\tsync"), 3, "tab"),
        (format!("```yaml\n{good}```\n"), 1, "Markdown code fence"),
        (format!("{good}```\n"), 7, "Markdown code fence"),
        (good.replace("  sync", "\u{a0}\u{a0}sync"), 4, "no-break space"),
        (good.replace("  url", "\u{a0} url"), 3, "no-break space"),
        (good.replace("version: ", "version:\u{a0}"), 1, "no-break space"),
        (good.replace("sync: ", "sync:\u{a0}"), 4, "no-break space"),
        (good.replace("batch", "batch\u{a0}"), 4, "no-break space"),
        (good.replace("  sync", "\u{3000}sync"), 4, "U+3000"),
    ] {
        workspace.write(CONFIG, &pasted);
        let said = workspace.error("check");
        let place = format!("signalbox.yaml:{line}: ");
        assert!(
            said.lines().any(|said| said.contains(&place) && said.contains(cause)),
            "{pasted}\n{said}"
        );
    }
    workspace.write(CONFIG, format!("{good}vars:\n  NOTE: |\n    ten\u{a0}boxes\n    ```\n"));
    workspace.ok("check");
}
