//! For every column type, streamed rows equal a batch read, or `check` names the column.

use super::drafted;
use crate::servers::{Kind, Server, on_each_server};
use crate::support::{Workspace, assert_holds};

on_each_server!(random_changes_to_every_type_stream_as_a_batch_read_gives_them);

/// Each type, with values at its edges. Values are separated by ` | `.
const MYSQL: &[(&str, &str)] = &[
    ("TINYINT", "-128 | 127"),
    ("MEDIUMINT", "-5 | 8388607"),
    ("INT UNSIGNED ZEROFILL", "4294967295 | 7"),
    ("BIGINT UNSIGNED", "18446744073709551615 | 0"),
    ("DECIMAL(30,10)", "-0.0000000001 | 12.5"),
    ("DECIMAL(10,2) ZEROFILL", "12.5 | 0"),
    ("FLOAT", "1234567.8 | -0.1"),
    ("FLOAT(9,2)", "1234567.89 | 0.01"),
    ("DOUBLE", "1e-7 | 0.1"),
    ("BIT(10)", "b'1000000001' | 0"),
    ("YEAR", "2026 | 0"),
    ("DATE", "'2026-01-31' | '0000-00-00'"),
    ("DATETIME(3)", "'2026-01-01 00:00:00.010' | '0000-00-00'"),
    ("TIMESTAMP(3) NULL", "'2026-01-01 10:00:00.010' | '2030-06-30 23:59:50'"),
    ("TIME", "'-838:59:59' | '08:30'"),
    ("TIME(4)", "'-00:00:01.25' | '100:00:00.0001'"),
    ("TIME(6)", "'-01:02:03.000004' | '00:00'"),
    ("CHAR(10)", "'a  ' | ''"),
    ("VARCHAR(20)", "'轴😀 ' | 'NULL'"),
    ("VARCHAR(20) CHARACTER SET gbk", "'轴承·—' | 'a'"),
    ("VARCHAR(20) CHARACTER SET latin1", "'é€Š' | 'a'"),
    ("VARCHAR(20) CHARACTER SET cp932", "'軸受～' | 'a'"),
    ("VARCHAR(20) CHARACTER SET utf16", "'轴😀' | 'a'"),
    ("ENUM('轴承','a,b','it''s')", "'轴承' | 'a,b' | 'it''s'"),
    ("SET('a','b','c')", "'a,c' | ''"),
    ("BINARY(4)", "x'0100' | x'ff'"),
    ("BLOB", "x'00ff' | ''"),
    ("JSON", r#"'{"b": 1.5, "a": ["轴"]}' | '[]'"#),
    ("POINT", "POINT(1, 2) | POINT(0, 0)"),
];

const POSTGRES: &[(&str, &str)] = &[
    ("int8", "-9223372036854775807 | 0"),
    ("numeric", "'NaN' | 1.50 | -0.0000000001"),
    ("float4", "1234567.8 | '-Infinity'"),
    ("float8", "1e-7 | 0.1"),
    ("money", "12.5 | -1"),
    ("bool", "true | false"),
    ("date", "'2026-01-31' | 'infinity'"),
    ("timestamp", "'2026-01-01 10:00:00.5' | '-infinity'"),
    ("timestamptz", "'2026-01-01 10:00:00.5+08' | '1970-01-01 00:00+00'"),
    ("timetz", "'10:00+08' | '00:00:00.25-03'"),
    ("interval", "'1 day 2:00' | '-1 month'"),
    ("char(9)", "'a' | ''"),
    ("text", "'轴😀 ' | (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 900) g)"),
    ("bytea", r"'\xdead' | ''"),
    ("uuid", "'123e4567-e89b-12d3-a456-426614174000' | gen_random_uuid()"),
    ("jsonb", r#"'{"a": 1.50}' | 'null'"#),
    ("int[]", "'{1,NULL}' | '{}'"),
    ("size", "ROW(1, NULL) | ROW(NULL, NULL) | ROW(1, 2)"),
    ("grade", "'a' | 'b'"),
    ("amount", "1.5 | 0"),
];

#[track_caller]
fn assert_as_a_batch_read(workspace: &Workspace, changes: &str) -> String {
    let warnings = workspace.run("status").stderr;
    assert_eq!(workspace.fields("build", "changes"), ["[]"], "after {changes}");
    warnings
}

fn random_changes_to_every_type_stream_as_a_batch_read_gives_them(server: Server) {
    let types = server.pick(MYSQL, POSTGRES);
    let columns: Vec<String> =
        (0..).zip(types).map(|(at, (kind, _))| format!("c{at} {kind}")).collect();
    if server.kind == Kind::Postgres {
        server.sql("CREATE TYPE size AS (w int, h int); CREATE TYPE grade AS ENUM ('a', 'b'); CREATE DOMAIN amount AS numeric(9,2)");
    }
    // MariaDB's filler events hold the word `event`.
    server.sql(&format!("CREATE TABLE event (id INT PRIMARY KEY, {})", columns.join(", ")));
    let url = server.url(server.admin());
    let workspace = drafted(&url, "streaming", "event", "event.id < 0");
    assert_eq!(workspace.problems(), [""; 0]);
    workspace.ok("status");

    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..5 {
        let mut script = server.pick("SET sql_mode = '';", "").to_owned();
        for id in 0..8 {
            if random.u8(..3) == 0 {
                script += &format!(
                    "DELETE FROM event WHERE id = {id}; INSERT INTO event (id) VALUES ({id});"
                );
            }
            for (at, (_, values)) in types.iter().enumerate() {
                let values: Vec<&str> = values.split(" | ").chain(["NULL"]).collect();
                if random.bool() {
                    script += &format!(
                        "UPDATE event SET c{at} = {} WHERE id = {id};",
                        values[random.usize(..values.len())]
                    );
                }
            }
        }
        server.sql(&script);
        assert_eq!(assert_as_a_batch_read(&workspace, &script), "");
    }

    let unreadable: &[(&str, &str, &str)] = server.pick(
        &[
            ("v TIME(2))", "v = '-00:00:01.25'", "`odd.v`"),
            ("v UUID)", "v = UUID()", "`odd.v`"),
            ("v VARCHAR(9) CHARACTER SET sjis)", "v = '軸受〜'", "`odd.v`"),
            ("v INT) WITH SYSTEM VERSIONING", "v = 3", "system-versioned"),
        ],
        &[("v INT GENERATED ALWAYS AS (n * 2) STORED)", "n = 5", "`odd.v`")],
    );
    for (definition, change, named) in unreadable {
        server.sql(&format!("DROP TABLE IF EXISTS odd; CREATE TABLE odd (id INT PRIMARY KEY, n INT, {definition}; INSERT INTO odd (id) VALUES (1)"));
        let workspace = drafted(&url, "streaming", "odd", "odd.id < 0");
        assert_holds(&workspace.ok("check"), &[named]);
        workspace.ok("status");
        server.sql(&format!("UPDATE odd SET {change}"));
        assert_holds(&assert_as_a_batch_read(&workspace, change), &["afresh"]);
    }
}
