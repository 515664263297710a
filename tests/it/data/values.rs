//! Times and keys mean what they mean to their database.

use super::{alerting, configure, drafted};
use crate::servers::{Server, on_each_server};
use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields};

on_each_server!(times_and_keys_are_read_as_the_server_reads_them);

fn times_and_keys_are_read_as_the_server_reads_them(server: Server) {
    let url = server.url(server.admin());
    server.sql(server.pick(
        "SET time_zone = '+08:00', sql_mode = ''; CREATE TABLE po (id VARCHAR(9) PRIMARY KEY, due TIMESTAMP NULL);
         INSERT INTO po VALUES ('late', NOW() - INTERVAL 1 HOUR), ('soon', NOW() + INTERVAL 1 HOUR), ('blank', '0000-00-00')",
        "CREATE TABLE po (id text PRIMARY KEY, due timestamptz);
         INSERT INTO po VALUES ('late', now() - interval '1 hour'), ('soon', now() + interval '1 hour'), ('blank', NULL)",
    ));
    let workspace = drafted(&url, "batch", "po", "d(po.due) < d()");
    workspace.replace(CONFIG, "\"version\"", "\"timezone\": \"America/Chicago\", \"version\"");
    assert_eq!(alerting(&workspace), ["late"]);
    assert_eq!(workspace.fields("alerts --not-evaluated", "key"), ["blank"]);
    let why = &workspace.fields("alerts --not-evaluated", "reason")[0];
    assert!(why.starts_with("po.due is"), "{why}");

    server.sql(&format!(
        "CREATE TABLE lots (sku CHAR(9), made {}, qty INT, PRIMARY KEY (sku, made))",
        server.pick("TIMESTAMP", "timestamptz")
    ));
    let lots = drafted(&url, "batch", "lots", "lots.qty == 500");
    lots.write("in.csv", "sku,made,qty\nP-2,2026-01-31T10:00:00+08:00,500\n");
    for counts in ["1 0", "0 0"] {
        assert_eq!(
            lots.fields("import in.csv --table lots --remove-absent", "inserted absent"),
            [counts]
        );
    }

    let (key, spelt) = server.pick(("VARCHAR(18)", "p-100 "), ("CHAR(18)", "P-100"));
    server.sql(&format!(
        "CREATE TABLE parts (sku {key} PRIMARY KEY, minimum INT); INSERT INTO parts VALUES ('P-100', 50), ('P-200', 50);
         CREATE TABLE bins (id INT PRIMARY KEY, sku VARCHAR(18), qty INT, FOREIGN KEY (sku) REFERENCES parts (sku));
         INSERT INTO bins VALUES (1, '{spelt}', 500)"
    ));
    let workspace = drafted(&url, "streaming", "parts,bins", "false");
    let relation = std::fs::read_dir(workspace.root().join("bkn/relation_types"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let when =
        format!("sum(map({}, #.qty)) < parts.minimum", relation.file_stem().unwrap().display());
    configure(&workspace, &url, "streaming", "parts", &when);
    assert_eq!(alerting(&workspace).concat().trim(), "P-200");
    server.sql("UPDATE bins SET qty = 5");
    assert_eq!(alerting(&workspace).len(), 2);
    workspace.ok(server.pick("note p-100 counted", "note P-100 counted"));

    workspace.write("in.csv", format!("sku,minimum\n{},1\n", spelt.trim()));
    assert_eq!(
        workspace.fields("import in.csv --table parts", "inserted updated absent"),
        ["0 1 1"]
    );
    assert_eq!(alerting(&workspace).concat().trim(), "P-200");
}

#[test]
fn check_counts_rows_that_join_nothing() {
    let workspace = Workspace::demo();
    workspace.sql("UPDATE materials SET supplier_id = 'sup-3' WHERE sku = 'MAT-003'");
    assert_holds(&workspace.ok("check"), &["supplied_by", "sup-3"]);
}

#[test]
fn today_is_in_the_configs_zone_or_else_in_tz() {
    // The two are 25 hours apart, so they never share a date.
    let (east, west) = ("Pacific/Kiritimati", "Pacific/Pago_Pago");
    let today = jiff::Timestamp::now().in_tz(east).unwrap().date();
    let alerts = |setting: &str, tz: &str| {
        let workspace = Workspace::demo();
        let rule = format!(
            "  - {{id: today, object_type: supplier, when: 'd().startOf(\"day\") >= d(\"{today}\")'}}\n{setting}"
        );
        workspace.write(CONFIG, workspace.read(CONFIG) + &rule);
        let rows = Ran::of(workspace.command("--json alerts").env("TZ", tz)).rows();
        rows.iter().filter(|row| fields(row, "rule") == "today").count()
    };
    assert_eq!(
        [alerts("", east), alerts("", west), alerts(&format!("timezone: {east}"), west)],
        [3, 0, 3]
    );
}
