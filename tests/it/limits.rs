//! Input past a limit is refused, by a process that the system would kill for taking much memory or time over it.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::model_server::{Answer, Model, calls};
use crate::support::{BINARY, CONFIG, Ran, Workspace, assert_holds};

const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";
const MATERIAL: &str = "bkn/object_types/material.bkn";

/// With 60 s of CPU, which is for a debug build.
pub fn capped(workspace: &Workspace, mib: u32, line: &str) -> String {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("ulimit -d {}; ulimit -t 60; exec \"$0\" --lang en {line}", mib * 1024),
        BINARY,
    ]);
    let ran = Ran::of(
        command.current_dir(workspace.root()).env_remove("SIGNALBOX_SERVER").stdin(Stdio::null()),
    );
    assert!(
        [0, 1, 3].contains(&ran.status),
        "{line} ended with {}: {:.500}",
        ran.status,
        ran.stderr
    );
    ran.stdout + &ran.stderr
}

fn check_with(file: &str, more: &str) -> String {
    let workspace = Workspace::demo();
    workspace.write(file, workspace.read(file) + more);
    capped(&workspace, 400, "check")
}

#[test]
fn yaml_may_not_nest_or_multiply() {
    let laughs: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (more, expected) in [
        (format!("a0: &a0 x\n{laughs}"), "aliases written out"),
        (
            format!("x: &a {}\nz: [{}]\n", "y".repeat(400_000), "*a,".repeat(100_000)),
            "aliases written out",
        ),
        ("x: &a [*a]\n".to_owned(), "aliases written out"),
        ((0..90_000).map(|n| format!("k{n}: 1\n")).collect(), "limit of 50000 values"),
        (format!("vars: {}", "[".repeat(500_000)), "limit of 64"),
        (format!("vars:\n {}x", "- ".repeat(200_000)), "limit of 64"),
        (
            format!("vars: {{\nk: [&a [{}],[{}]]\n}}", "x,".repeat(4000), "*a,".repeat(2400)),
            "not valid YAML",
        ),
        ("#".repeat(1 << 20), "limit of 1 MiB"),
    ] {
        assert_holds(&check_with(CONFIG, &more), &[&format!("{CONFIG}:"), expected]);
    }
}

#[test]
fn loose_brackets_and_merge_keys_are_read() {
    assert_holds(&check_with(CONFIG, "# R & D: qty * 2\nvars: {\nA: b\n}\n"), &["No problems"]);
    assert_holds(
        &check_with(CONFIG, "server: &brake {rate: 5}\nauto: {<<: *brake, failures: 2}\n"),
        &["No problems"],
    );
}

#[test]
fn a_bkn_file_is_bounded_however_it_nests() {
    assert_holds(&check_with(MATERIAL, &"x".repeat(1 << 20)), &[MATERIAL, "limit of 1 MiB"]);
    assert_holds(
        &check_with(MATERIAL, &format!("\n{}x\n", "- ".repeat(100_000))),
        &["No problems"],
    );
}

#[test]
fn an_expression_may_not_nest_loop_or_double_without_end() {
    let loops =
        (0..9).fold("1".to_owned(), |inner, _| format!("sum(map([1,2,3,4,5,6,7,8,9], {inner}))"));
    for (expression, expected) in [
        ("1+".repeat(3000) + "1", "limit of 4096 bytes"),
        (format!("{}1{}", "(".repeat(2000), ")".repeat(2000)), "limit of 64"),
        ("len(map([0..9999999999], #))".to_owned(), "limit of 1000000 steps"),
        ("len(map([0..(10 ^ 9)], #))".to_owned(), "has a limit"),
        ("1 in [0.. ".repeat(29) + "1", "limit of 14 other brackets"),
        ("1 in[0.. ".repeat(29) + "1", "limit of 14 other brackets"),
        (
            format!("{}1 in [0..1]{}", "not(".repeat(40), ")".repeat(40)),
            "limit of 14 other brackets",
        ),
        (format!("1 in [0..1]{}", " +]".repeat(40)), "limit of 14 other brackets"),
        (format!("1 in [0..1]{}", " + need[]".repeat(40)), "limit of 14 other brackets"),
        (format!("len(map([0..len(supplied_by{}, #))", ")".repeat(40)), "has no partner"),
        (loops, "limit of 1000000 steps"),
    ] {
        assert_holds(
            &check_with(
                CONTRACT,
                &format!(
                    "consumes: {{a: {{kind: a, optional: true, when: '{expression} > 0'}}}}\n"
                ),
            ),
            &[CONTRACT, expected],
        );
    }
    let workspace = Workspace::demo();
    let doubling: String =
        (1..60).map(|n| format!("  v{n}: '{{a: v{0}, b: v{0}}}'\n", n - 1)).collect();
    workspace.replace(
        CONTRACT,
        "let:\n",
        &format!("let:\n  v0: '\"{}\"'\n{doubling}", "x".repeat(2000)),
    );
    workspace.ok("skill add skills/standard-replenish --publish");
    assert_holds(&capped(&workspace, 600, "candidates MAT-003"), &["limit of 64 MiB"]);
}

#[test]
fn a_date_format_that_cannot_be_read_excludes_the_skill_without_a_crash() {
    let workspace = Workspace::demo();
    workspace.replace(CONTRACT, "let:\n", "let:\n  due: d('2026-12-25').format('%')\n");
    workspace.ok("skill add skills/standard-replenish --publish");
    let said = capped(&workspace, 600, "candidates MAT-003");
    assert_holds(&said, &["wrong date format"]);
    assert!(!said.contains("panicked"), "{said}");
}

#[test]
fn a_range_over_the_data_and_a_test_of_one_are_allowed() {
    let workspace = Workspace::demo();
    let checks = "\nchecks:\n  - 'len(map([0..len(supplied_by)), #)) > 0'\n  - inputs.qty in [0..(need * 1000000)]\n  - inputs.qty in ]0..100]\n";
    workspace.replace(CONTRACT, "\nchecks:\n", checks);
    workspace.ok("skill add skills/standard-replenish --publish");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["verified"]);
}

#[test]
fn a_zip_or_an_import_may_not_balloon() {
    let workspace = Workspace::demo();
    let mut zip =
        zip::ZipWriter::new(std::fs::File::create(workspace.root().join("many.zip")).unwrap());
    for number in 0..5000 {
        zip.start_file(format!("{number}"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(b"x").unwrap();
    }
    zip.finish().unwrap();
    assert_holds(&capped(&workspace, 400, "skill add many.zip"), &["limit of 2000 files"]);

    workspace.write("commas.csv", format!("sku\nA{}", ",".repeat(31_000_000)));
    assert_holds(
        &capped(&workspace, 400, "import commas.csv --table materials"),
        &["limit of 30 million cells"],
    );

    let (mut book, long) = (rust_xlsxwriter::Workbook::new(), "x".repeat(32_000));
    let sheet = book.add_worksheet();
    sheet.write(0, 0, "sku").unwrap();
    for row in 1..36_000 {
        sheet.write(row, 9, &long).unwrap();
    }
    book.save(workspace.root().join("sparse.xlsx")).unwrap();
    assert_holds(
        &capped(&workspace, 2500, "import sparse.xlsx --table materials"),
        &["limit of 1024 MiB"],
    );
}

#[test]
fn a_models_reply_is_bounded() {
    let many = vec![("find_skills", serde_json::json!({})); 33];
    let endless = Answer::Events(format!(": {}\n\n", "x".repeat(1000)).repeat(34_000));
    for (answer, expected) in [(calls(&many), "32"), (endless, "limit of 32 MiB")] {
        let workspace = Workspace::demo();
        let _model = Model::playing(vec![answer]).connect(&workspace, "retries: 0");
        assert_holds(&capped(&workspace, 400, "run MAT-003"), &[expected]);
        assert!(workspace.orders().is_empty());
    }
}

#[test]
fn a_message_to_the_mcp_server_is_bounded() {
    assert_holds(&capped(&Workspace::demo(), 400, "mcp </dev/zero"), &["limit of 4 MiB"]);
}
