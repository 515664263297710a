//! Queries as tables, polling and `recheck`, on each database. The servers' accounts only read.

use crate::depot::{self, ONE_CALL, QUERY};
use crate::servers::{Server, on_each_server};
use crate::support::{CONFIG, Process, Workspace, assert_holds, wait_until};

#[test]
fn on_sqlite() {
    let workspace = depot::on_sqlite(ONE_CALL);
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) AS i FROM n";
    all_of_it(&workspace, &|statements| workspace.sql_in("business.db", statements), endless);
}

on_each_server!(on_a_server, bind_needs_only_the_table_that_changes);

fn add_reader(server: &Server) {
    server.sql(server.pick(
        "CREATE USER reader@'127.0.0.1'; GRANT SELECT ON plant.* TO reader@'127.0.0.1'",
        "CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader",
    ));
}

fn on_a_server(server: Server) {
    server.sql(depot::TABLES);
    add_reader(&server);
    let workspace = depot::on(&server.url("reader"), ONE_CALL);
    assert_holds(&workspace.error("sync streaming"), &["stock.sql is a query", "sync: polling"]);
    let slow = server.pick("SELECT SLEEP(5) AS i FROM parts", "SELECT pg_sleep(5)::text AS i");
    all_of_it(&workspace, &|statements| server.sql(statements), slow);

    // Even where the account could write.
    workspace.replace(CONFIG, "reader@", &format!("{}@", server.admin()));
    server.sql(server.pick(
        "CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM moves; RETURN 1; END",
        "CREATE FUNCTION wipe() RETURNS INT LANGUAGE sql AS 'DELETE FROM moves; SELECT 1'",
    ));
    workspace.write("assets/queries/other.sql", "SELECT wipe() AS i");
    assert_holds(&workspace.error("check").to_lowercase(), &["other.sql:1", "only transaction"]);
}

fn all_of_it(workspace: &Workspace, sql: &dyn Fn(&str), slow: &str) {
    depot::route_all(workspace);
    assert_eq!(workspace.problems(), [""; 0]);
    check_names_each_fault(workspace, slow);
    recheck_stops_what_a_colleague_has_ordered(workspace, sql);

    workspace.replace(CONFIG, "sync: batch", "sync: polling\n  every: 100ms");
    assert_eq!(workspace.fields("status", "sync"), ["polling"]);
    let snapshots = workspace.rows("snapshots").len();
    let follower = Process::start(&mut workspace.command("follow"));
    sql("INSERT INTO moves VALUES ('C', -45, 1)");
    wait_until("the follower has read it", || {
        workspace
            .rows("events")
            .iter()
            .any(|event| event.to_string().contains(r#""alerts_opened":1"#))
    });
    drop(follower);
    assert_eq!(workspace.fields("alerts", "key"), ["B", "C"]);
    assert_eq!(workspace.rows("snapshots").len(), snapshots + 1, "no change, no snapshot");
}

fn check_names_each_fault(workspace: &Workspace, slow: &str) {
    let good = workspace.read(QUERY);
    for (old, new, expected) in [
        ("m.qty * (1", "m.qtty * (1", &["stock.sql:4: ", "qtty"][..]),
        ("FROM parts p", "FROM FROM parts p", &["stock.sql:5: "]),
        ("AS level", "AS lvl", &["bkn/stock.bkn:13: ", "stock.sql has no column `level`"]),
        ("p.minimum;", "p.minimum, m.qty;", &["stock.sql:1: two rows have the key `A`"]),
        ("p.minimum;", "p.minimum; DELETE FROM moves", &["stock.sql:"]),
        ("p.minimum;", "p.minimum) x; DELETE FROM moves; SELECT * FROM (SELECT 1", &["stock.sql:"]),
        (&good, "DELETE FROM moves RETURNING sku", &["stock.sql:1: "]),
    ] {
        workspace.write(QUERY, good.replace(old, new));
        assert_holds(&workspace.error("check"), expected);
        assert_holds(&workspace.error("build"), &["stock."]);
    }
    workspace.write(QUERY, good);
    let other = workspace.write("assets/queries/other.sql", slow);
    workspace.replace(CONFIG, "  sync:", "  query_timeout: 300ms\n  sync:");
    assert_holds(&workspace.error("check"), &["other.sql:1: it took longer than 300ms"]);
    workspace.replace(CONFIG, "  query_timeout: 300ms\n", "");
    std::fs::remove_file(other).unwrap();
}

fn recheck_stops_what_a_colleague_has_ordered(workspace: &Workspace, sql: &dyn Fn(&str)) {
    workspace.replace(CONFIG, "  sync:", "  recheck: true\n  sync:");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "key"), ["A", "B"]);
    sql(
        "INSERT INTO moves VALUES ('A', 6, 0); UPDATE vendors SET price = 3, phone = '9' WHERE vendor = 'acme'",
    );
    let blocked = workspace.fields("run A", "outcome reason_code reason").concat();
    assert_holds(
        &blocked,
        &["blocked source_changed", "stock.coming 0 → 6", "sold_by[0].price 2.5 → 3"],
    );
    assert_eq!(workspace.orders().len(), 0);

    // What the call does not read may change.
    sql("UPDATE vendors SET price = 2.5 WHERE vendor = 'acme'");
    assert_eq!(workspace.fields("run B", "outcome inputs.qty cost"), ["unverified 3 7.5"]);
}

fn bind_needs_only_the_table_that_changes(server: Server) {
    let workspace = server.workspace("batch");
    server.sql("CREATE VIEW seen_materials AS SELECT DISTINCT * FROM materials");
    add_reader(&server);
    server.sql(server.pick(
        "GRANT ALL ON plant.material_skills TO reader@'127.0.0.1'",
        "GRANT ALL ON material_skills TO reader",
    ));
    workspace.replace(CONFIG, &format!("{}@", server.admin()), "reader@");
    for table in ["materials", "seen_materials"] {
        workspace.replace(
            "bkn/object_types/material.bkn",
            "| materials | materials |",
            &format!("| {table} | {table} |"),
        );
        workspace.ok("build");
        let change =
            workspace.fields("bind MAT-002 supplier_expedite standard_replenish", "change");
        workspace.ok(&format!("undo {}", change[0]));
        assert_holds(&workspace.error("bind MAT-002 standard_replenish"), &["nothing was changed"]);
    }
}
