//! MySQL and PostgreSQL as sources: reading, writing back, and exact values.

use crate::servers::{Server, on_each_server};
use crate::support::{CONFIG, assert_holds, fields};

on_each_server!(the_loop_runs_and_writes_back, values_arrive_exactly_by_query_and_by_stream);

fn the_loop_runs_and_writes_back(mut server: Server) {
    let workspace = server.workspace("batch");
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 3]);
    let change =
        workspace.fields("bind MAT-002 standard_replenish supplier_expedite", "change").remove(0);
    assert_eq!(workspace.fields("status", "source_changed"), ["true"]);
    workspace.ok("build");
    assert_eq!(
        workspace.fields("candidates MAT-002", "candidates.0.skill candidates.1.via"),
        ["standard_replenish fallback_skill"]
    );
    workspace.ok(&format!("undo {change}"));
    assert_eq!(workspace.fields("build", "changed removed"), ["1 1"]);

    workspace.write(
        "in.csv",
        format!(
            "sku,name,active\nNEW,电池'; DROP TABLE materials,false\nLONG,{},true\n",
            "x".repeat(99)
        ),
    );
    assert_holds(&workspace.error("import in.csv --table materials"), &["row 3", "too long"]);
    assert_eq!(workspace.fields("build", "added"), ["0"]);

    // Through a view, as an account that may only read.
    server.sql("CREATE VIEW vendors AS SELECT * FROM suppliers");
    workspace.replace(
        "bkn/object_types/supplier.bkn",
        "| suppliers | suppliers |",
        "| vendors | vendors |",
    );
    server.sql(server.pick(
        "CREATE USER viewer@'%' IDENTIFIED BY 'hush/hush'; GRANT SELECT ON plant.* TO viewer@'%'",
        "CREATE ROLE viewer LOGIN PASSWORD 'hush/hush'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO viewer",
    ));
    workspace.replace(CONFIG, &server.url(server.admin()), &server.url("viewer:hush%2Fhush"));
    workspace.ok("build");
    assert_eq!(workspace.fields("run MAT-002 --again", "outcome"), ["verified"]);
    for write in [
        "unbind MAT-002",
        "import assets/data/materials.csv --table materials --map name=material_risk",
    ] {
        assert_holds(&workspace.error(write), &["denied"]);
    }
    workspace.replace(CONFIG, "sync: batch", "sync: streaming");
    assert_holds(
        &workspace.error("check"),
        &[
            "`vendors` is a view",
            server.pick(
                "GRANT REPLICATION SLAVE ON *.* TO 'viewer'@'%'",
                "ALTER ROLE viewer REPLICATION",
            ),
        ],
    );
    workspace.replace(CONFIG, "sync: streaming", "sync: batch");

    server.stop();
    let refusal = workspace.error("build");
    assert!(
        refusal.contains("cannot open the business database") && !refusal.contains("hush"),
        "{refusal}"
    );
    assert_eq!(workspace.fields("candidates MAT-002", "candidates.0.skill"), ["supplier_expedite"]);
}

/// The column's type, the property's, a literal, and the JSON that must arrive.
type Case = (&'static str, &'static str, &'static str, &'static str);

const SHARED: [Case; 9] = [
    (
        "DECIMAL(40,10)",
        "decimal",
        "-123456789012345678901234567890.0123456780",
        "-123456789012345678901234567890.012345678",
    ),
    ("DECIMAL(6,2)", "decimal", "-0.75", "-0.75"),
    ("BIGINT", "integer", "-9223372036854775807", "-9223372036854775807"),
    ("DOUBLE PRECISION", "float", "0.1", "0.1"),
    ("BOOLEAN", "boolean", "false", "false"),
    ("DATE", "date", "'2026-02-28'", r#""2026-02-28""#),
    ("TIME(3)", "time", "'07:08:10'", r#""07:08:10""#),
    ("VARCHAR(20)", "string", "'电池 🔋'", r#""电池 🔋""#),
    ("JSON", "json", r#"'{"b": [1.50, null], "a": "库存"}'"#, r#"{"a":"库存","b":[1.5,null]}"#),
];
const MYSQL: [Case; 11] = [
    ("BIGINT UNSIGNED", "unsigned integer", "18446744073709551615", "18446744073709551615"),
    ("TINYINT UNSIGNED", "integer", "200", "200"),
    ("MEDIUMINT", "integer", "-5", "-5"),
    ("FLOAT", "float", "0.1", "0.1"),
    ("BIT(10)", "integer", "b'1000000001'", "513"),
    ("ENUM('low','it''s high')", "string", "'it''s high'", r#""it's high""#),
    ("SET('a','b','c')", "string", "'a,c'", r#""a,c""#),
    ("DATETIME(3)", "datetime", "'2026-02-28 07:08:10.120'", r#""2026-02-28 07:08:10.12""#),
    ("TIMESTAMP NULL", "timestamp", "'2026-02-28 07:08:10'", r#""2026-02-28T07:08:10Z""#),
    ("VARCHAR(9) CHARACTER SET gbk", "string", "'电池'", r#""电池""#),
    ("BINARY(3)", "binary", "x'00ff'", r#""00ff00""#),
];
const POSTGRES: [Case; 6] = [
    ("REAL", "float", "0.1", "0.1"),
    ("risk", "string", "'high'", r#""high""#),
    ("TIMESTAMP", "datetime", "'2026-02-28 07:08:10.120'", r#""2026-02-28 07:08:10.12""#),
    ("TIMESTAMPTZ", "timestamp", "'2026-02-28 07:08:10+08'", r#""2026-02-27T23:08:10Z""#),
    ("JSONB", "json", r#"'{"bb": 1, "c": 2}'"#, r#"{"bb":1,"c":2}"#),
    (
        "UUID",
        "string",
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
        r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#,
    ),
];

fn values_arrive_exactly_by_query_and_by_stream(server: Server) {
    let cases = [&SHARED[..], server.pick(&MYSQL[..], &POSTGRES[..])].concat();
    let each = |part: &dyn Fn(usize, &Case) -> String, between| {
        cases.iter().enumerate().map(|(at, case)| part(at, case)).collect::<Vec<_>>().join(between)
    };
    server.sql(server.pick("SELECT 1", "CREATE TYPE risk AS ENUM ('low', 'high')"));
    server.sql(&format!(
        "CREATE TABLE sample (id INT PRIMARY KEY, {})",
        each(&|at, case| format!("c{at} {}", case.0), ", ")
    ));
    server.sql("INSERT INTO sample (id) VALUES (1)");
    let workspace = server.workspace("streaming");
    let properties = each(&|at, case| format!("| c{at} | {} |", case.1), "\n");
    workspace.write("bkn/sample.bkn", format!("---\ntype: object_type\nid: sample\nname: Sample\n---\n### Data Properties\n| Name | Type |\n|-|-|\n| id | integer |\n{properties}\n\n### Keys\nPrimary Keys: id\n"));
    workspace.ok("build");

    server.sql(&format!(
        "UPDATE sample SET {}",
        each(&|at, case| format!("c{at} = {}", case.2), ", ")
    ));
    let status = workspace.run("--json status");
    assert_eq!(status.stderr, "", "it must come by the stream, and not by a fresh read");
    let change = workspace.row(&format!("snapshots {}", status.rows()[0]["snapshot"]));
    let arrived: Vec<String> = change["fields"]
        .as_array()
        .unwrap()
        .iter()
        .map(|field| field["after"].to_string())
        .collect();
    assert_eq!(arrived, cases.iter().map(|case| case.3).collect::<Vec<_>>());
    assert_eq!(fields(&workspace.row("build"), "changes"), "[]");
}
