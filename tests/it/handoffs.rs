//! Plans over files: what a node sees, the graph of dependencies, and local repair.

use std::process::Command;

use rust_xlsxwriter::Workbook;
use serde_json::{Value, json};

use crate::support::{Ran, Workspace, assert_holds, fields};

const PRELUDE: &str = "import json, os, pathlib, sys
I, O = (pathlib.Path(os.environ[f'SIGNALBOX_{name}PUTS']) for name in ('IN', 'OUT'))
given = json.load(sys.stdin)
text = ''.join(path.read_text() for path in sorted(I.iterdir()) if path.is_file())
def done(made): (O / 'out.txt').write_text(made); print(json.dumps({'saw': sorted(os.listdir(I)), 'made': made}))
";

/// A skill that turns artifacts of some kinds into one of another. `more` is added to its contract.
pub fn skill(
    workspace: &Workspace,
    name: &str,
    (consumes, produces): (&str, &str),
    code: &str,
    more: &str,
) {
    let ports: Value = consumes
        .split_whitespace()
        .map(|kind| (kind.to_owned(), json!({"kind": kind, "file": format!("{kind}.txt")})))
        .collect();
    let contract = format!(
        "consumes: {ports}\nproduces: {{out: {{kind: {produces}, file: out.txt}}}}\nrun: {{script: [python3, scripts/x.py]}}\nchecks: [result.made != null]\n{more}"
    );
    package(workspace, name, &contract, code);
}

pub fn package(workspace: &Workspace, name: &str, contract: &str, code: &str) {
    workspace.write(
        &format!("skills/{name}/SKILL.md"),
        format!("---\nname: {name}\ndescription: The {name} step.\n---\nx"),
    );
    workspace.write(&format!("skills/{name}/assets/contract.yaml"), contract);
    workspace.write(&format!("skills/{name}/scripts/x.py"), format!("{PRELUDE}{code}"));
}

/// raw → trim → shout → join ← count ← raw. `trim` and `join` are keys to add to those nodes.
pub fn diamond(trim: Value, join: Value) -> Workspace {
    let workspace = Workspace::demo();
    skill(&workspace, "trim", ("raw", "trimmed"), "done(text.strip())", "");
    skill(&workspace, "shout", ("trimmed", "loud"), "done(text.upper())", "");
    skill(&workspace, "count", ("raw", "length"), "done(str(len(text)))", "");
    skill(
        &workspace,
        "join",
        ("loud length", "report"),
        "done(text * given['times'])",
        "inputs: {times: {type: integer, default: 1, max: 2}}",
    );
    let node = |name: &str, more: Value| {
        let mut node = json!({"skill": format!("{name}@1"), "goal": format!("To {name}.")});
        node.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        node
    };
    let nodes = json!({"trim": node("trim", trim), "shout": node("shout", json!({})), "count": node("count", json!({})), "join": node("join", join)});
    let is_trimmed = "made = (I / 'made/out.txt').read_text(); print(json.dumps({'holds': made == made.strip()}))";
    package(
        &workspace,
        "whole",
        &json!({"consumes": {"raw": {"kind": "raw"}}, "run": {"plan": nodes}}).to_string(),
        is_trimmed,
    );
    workspace.write("in.txt", " ab ");
    workspace
}

pub const RUN: &str = "skill run whole --file raw=in.txt";

pub fn nodes(workspace: &Workspace, names: &str) -> Vec<String> {
    workspace.row("plan 1")["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| fields(node, names))
        .collect()
}

pub fn repairs(workspace: &Workspace) -> Vec<String> {
    workspace.row("plan 1")["repairs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|repair| fields(repair, "node kind"))
        .collect()
}

pub fn first_wrong(workspace: &Workspace) -> String {
    fields(
        workspace.rows("trace 1").iter().find(|event| event["status"] == "failed").unwrap(),
        "node step detail",
    )
}

#[test]
fn a_node_sees_only_its_inputs_and_a_changed_file_reruns_only_what_it_changes() {
    let workspace = diamond(json!({}), json!({}));
    assert_eq!(workspace.fields(&format!("{RUN} --out made"), "outcome"), ["verified"]);
    assert_eq!(workspace.read("made/join-out.txt"), "4AB");
    assert_eq!(
        nodes(&workspace, "result.saw")[1..],
        [r#"["trimmed.txt"]"#, r#"["raw.txt"]"#, r#"["length.txt","loud.txt"]"#]
    );
    let steps = workspace.fields("trace 1", "step");
    assert!(
        steps.iter().take_while(|step| *step != "verify").filter(|step| *step == "handoff").count()
            == 2,
        "not side by side: {steps:?}"
    );

    workspace.write("in.txt", "ab");
    assert_eq!(
        workspace.fields("retry 1 --file raw=in.txt", "result.nodes.join.result.made"),
        ["2AB"]
    );
    assert_eq!(nodes(&workspace, "spec.node attempts"), ["trim 2", "shout 1", "count 2", "join 2"]);
}

#[test]
fn fault_a_skill_that_does_not_apply_gets_a_substitute_that_may_run() {
    let workspace = diamond(json!({}), json!({}));
    skill(
        &workspace,
        "shout",
        ("trimmed", "loud"),
        "",
        "requires: [{check: 'false', else: It is too late to shout.}]",
    );
    skill(&workspace, "bellow", ("trimmed", "loud"), "done('paid for')", "");
    workspace.replace(
        "skills/bellow/assets/contract.yaml",
        "scripts/x.py]",
        "scripts/x.py], backend: erp",
    );
    skill(&workspace, "yell", ("trimmed", "loud"), "done(text + '!')", "");
    assert_eq!(workspace.fields(RUN, "outcome result.nodes.join.result.made"), ["verified 4ab!"]);
    assert_eq!(first_wrong(&workspace), "shout gate shout: It is too late to shout.");
    let repair = workspace
        .fields("plan 1", "repairs.0.observation repairs.0.hypothesis repairs.0.verified_by");
    assert_eq!(
        repair,
        [
            "It is too late to shout. yell produces the same as shout, and may succeed. its own contract"
        ]
    );
}

#[test]
fn fault_a_failed_read_is_retried_and_then_waits_with_the_rest_kept() {
    let workspace = diamond(json!({}), json!({}));
    skill(
        &workspace,
        "shout",
        ("trimmed", "loud"),
        "done(text if given['again'] else open('/no/such/file').read())",
        "inputs: {again: {type: boolean, default: false}}",
    );
    assert_eq!(workspace.fields(RUN, "outcome"), ["failed"]);
    assert_holds(&first_wrong(&workspace), &["shout execute", "/no/such/file"]);
    assert_eq!(repairs(&workspace), ["shout retry", "shout retry", "shout stop"]);
    assert_eq!(workspace.fields("retry 1 --set shout.again=true", "outcome"), ["verified"]);
    assert_eq!(nodes(&workspace, "attempts"), ["1", "4", "1", "1"]);
}

#[test]
fn fault_a_wrong_version_is_caught_on_arrival_and_made_again() {
    let workspace = diamond(json!({}), json!({}));
    workspace.ok(RUN);
    // "AB" becomes "ab", as it was before its producer ran.
    workspace.sql_in("state.db", "UPDATE artifacts SET base64 = 'YWI=' WHERE base64 = 'QUI='");
    assert_eq!(
        workspace.fields("retry 1 --set join.times=2", "outcome result.nodes.join.result.made"),
        ["verified 4AB4AB"]
    );
    assert_holds(&first_wrong(&workspace), &["join handoff", "`loud` arrived as", "shout made"]);
    assert_eq!(nodes(&workspace, "attempts"), ["1", "2", "1", "3"]);
}

#[test]
fn fault_a_failed_final_check_is_told_from_insufficient_evidence() {
    let workspace = diamond(json!({}), json!({"checks": ["result.made == '9AB'"], "retries": 0}));
    assert_eq!(workspace.fields(RUN, "outcome"), ["failed"]);
    assert_holds(&first_wrong(&workspace), &["join verify", "result.made == '9AB'"]);
    assert_eq!(nodes(&workspace, "state"), ["verified", "verified", "verified", "failed"]);

    let workspace = diamond(json!({}), json!({"checks": ["result.weight > 3"]}));
    assert_eq!(workspace.fields(RUN, "outcome"), ["unverified"]);
    assert_eq!(workspace.fields("plan 1", "nodes.3.verdicts.1.finding"), ["insufficient_evidence"]);
}

#[test]
fn a_free_input_is_fixed_and_a_node_whose_output_holds_is_bypassed() {
    let workspace = diamond(
        json!({"checks": [{"says": "It is trimmed", "script": ["python3", "scripts/x.py"]}]}),
        json!({"inputs": {"times": 7}}),
    );
    skill(&workspace, "trim", ("raw", "trimmed"), "sys.exit('out of order')", "");
    assert_eq!(workspace.fields(RUN, "outcome"), ["failed"], "this input is not trimmed yet");
    workspace.write("in.txt", "ab");
    assert_eq!(
        workspace.fields("retry 1 --file raw=in.txt", "outcome result.nodes.join.result.made"),
        ["verified 2AB2AB"]
    );
    assert_eq!(repairs(&workspace)[3..], ["trim retry", "trim bypass", "join fix_input"]);
}

#[test]
fn a_producer_that_was_skipped_is_replaced() {
    let workspace = diamond(json!({"when": "false"}), json!({}));
    skill(&workspace, "clip", ("raw", "trimmed"), "done(text[1:2])", "");
    assert_eq!(workspace.fields(RUN, "outcome result.nodes.join.result.made"), ["verified 4A"]);
    assert_eq!(repairs(&workspace), ["shout insert_producer"]);
}

#[test]
fn selecting_a_skill_pulls_in_its_required_producers_and_only_hand_offs_confirm_edges() {
    let workspace = diamond(json!({}), json!({}));
    skill(&workspace, "gild", ("raw", "gilding"), "done('*')", "");
    workspace.replace(
        "skills/shout/assets/contract.yaml",
        "consumes: {",
        r#"consumes: {"extra": {"kind": "gilding", "optional": true}, "#,
    );
    let edges = || workspace.fields("skill deps shout", "consumer producer required origin");
    assert_eq!(edges()[..2], ["shout gild false inferred", "shout trim true inferred"]);
    assert_holds(&workspace.error("skill run shout"), &["--file raw=PATH"]);

    assert_eq!(workspace.fields("skill run shout --file raw=in.txt", "outcome"), ["verified"]);
    assert_eq!(nodes(&workspace, "spec.node origin"), ["trim expansion", "shout listed"]);
    assert_eq!(edges()[..2], ["shout gild false inferred", "shout trim true confirmed"]);
    assert_eq!(
        workspace.fields("skill search shout --related 1000", "skill via"),
        ["shout null", "gild shout", "trim shout"]
    );
    assert_eq!(workspace.fields("skill search shout --related 5", "skill"), ["shout", "gild"]);

    workspace.replace(
        "skills/shout/assets/contract.yaml",
        r#""kind":"trimmed""#,
        r#""kind":"trimmed","version":">=2""#,
    );
    workspace.ok("skill add skills/shout --publish");
    assert_holds(&workspace.error("skill run shout --file raw=in.txt"), &["produces a trimmed"]);
}

#[test]
fn an_output_that_is_a_link_is_not_followed() {
    let workspace = Workspace::demo();
    let code = format!(
        "os.symlink({}, O / 'out.txt'); print('{{\"made\": 1}}')",
        json!(workspace.write("private.txt", "hush"))
    );
    skill(&workspace, "linker", ("", "loot"), &code, "");
    assert_eq!(workspace.fields("skill run linker --out made", "outcome"), ["failed"]);
    assert!(!workspace.root().join("made/out.txt").exists());
}

/// A title, two repeated rows, a formula in each row, and a total.
pub fn stock_sheet(workspace: &Workspace) {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet
        .write(0, 0, "Stock, week 52")
        .unwrap()
        .write_row(2, 0, ["SKU", "Current Stock", "Safety Stock", "Gap"])
        .unwrap();
    for (row, (sku, stock, safety)) in (3..).zip([
        ("A", 40, 100),
        ("A", 40, 100),
        ("=B", 200, 50),
        ("C", 15, 80),
        ("A", 40, 100),
        ("D", 1, 9),
    ]) {
        sheet.write(row, 0, sku).unwrap().write_row(row, 1, [stock, safety]).unwrap();
        sheet.write_formula(row, 3, format!("=C{0}-B{0}", row + 1).as_str()).unwrap();
    }
    sheet
        .write(9, 0, "Total")
        .unwrap()
        .write_formula(9, 1, "=SUM(B4:B9)")
        .unwrap()
        .write_formula(9, 2, "=SUM($C$4:$C$9)")
        .unwrap();
    book.add_worksheet().write_formula(0, 0, "=Sheet1!B10+Sheet1!B8").unwrap();
    book.save(workspace.root().join("stock.xlsx")).unwrap();
}

/// With the Python that has the packages first on the PATH.
pub fn report(workspace: &Workspace, line: &str) -> Ran {
    let python = std::path::PathBuf::from(
        std::env::var("SIGNALBOX_TEST_PYTHON").expect("SIGNALBOX_TEST_PYTHON is not set"),
    );
    let mut command: Command = workspace.command(&format!("--json {line}"));
    Ran::of(command.env(
        "PATH",
        format!("{}:{}", python.parent().unwrap().display(), std::env::var("PATH").unwrap()),
    ))
}

const REPORT: &str = "skill run shortage-report --file sheet=stock.xlsx --out report";

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn the_shortage_report_keeps_formulas_and_true_figures() {
    use calamine::Reader;
    let workspace = Workspace::demo();
    stock_sheet(&workspace);
    let ran = report(&workspace, REPORT);
    assert_eq!(
        fields(
            &ran.rows()[0],
            "outcome result.nodes.clean.result.removed result.nodes.briefing.result.total"
        ),
        "verified 2 133.0",
        "{ran:?}"
    );
    let mut cleaned: calamine::Xlsx<_> =
        calamine::open_workbook(workspace.root().join("report/cleaned.xlsx")).unwrap();
    let mut formulas = |sheet| {
        cleaned
            .worksheet_formula(sheet)
            .unwrap()
            .used_cells()
            .map(|cell| cell.2.clone())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(formulas("Sheet1"), "C4-B4 C5-B5 C6-B6 C7-B7 SUM(B4:B7) SUM($C$4:$C$7)");
    assert_eq!(formulas("Sheet2"), "Sheet1!B8+Sheet1!B4");

    workspace.write(
        "cases.jsonl",
        json!({"files": {"sheet": "stock.xlsx"}, "expect": "result.total == 133"}).to_string(),
    );
    let compared = report(&workspace, "skill compare shortage-report cases.jsonl").rows();
    assert_eq!(compared.iter().map(|row| fields(row, "succeeded")).collect::<String>(), "00111");
}

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn the_reports_checks_catch_a_broken_formula_and_a_wrong_figure() {
    for (script, old, new, expected) in [
        (
            "clean-stock-sheet/scripts/clean.py",
            "cell.value = rewritten(cell.value, cell.parent.title)",
            "pass",
            "The formulas survived",
        ),
        (
            "shortage-briefing/scripts/briefing.py",
            "[row[column] for",
            "[row[column] + 1 for",
            "is not the sheet's",
        ),
    ] {
        let workspace = Workspace::demo();
        stock_sheet(&workspace);
        workspace.replace(&format!("skills/{script}"), old, new);
        assert_holds(
            &fields(&report(&workspace, REPORT).rows()[0], "outcome reason"),
            &["failed", expected],
        );
    }
}

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn an_untidy_sheet_gives_true_figures_or_names_its_fault() {
    let workspace = Workspace::demo();
    for (last, expected) in [
        (["Total", "15", "70"], "verified 55.0"),
        (["C", "=2+3", "=10*2"], "unverified 55.0"),
        (["a ", "10", "50"], "rows 2 and 5 of the cleaned sheet are both a"),
        (["", "1", "2"], "row 5 of the cleaned sheet has no sku"),
    ] {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet();
        for (row, cells) in
            (1..).zip([["A", "10", "50"], ["A", "10", "50"], ["", "", ""], ["B", "5", "20"], last])
        {
            for (column, cell) in (0..).zip(cells) {
                match cell.parse::<f64>() {
                    Ok(number) => sheet.write(row, column, number),
                    _ if cell.starts_with('=') => sheet.write_formula(row, column, cell),
                    _ => sheet.write(row, column, cell),
                }
                .unwrap();
            }
        }
        let headers = ["SKU", "Stock", "Safety stock"]
            .map(|name| rust_xlsxwriter::TableColumn::new().set_header(name));
        sheet.add_table(0, 0, 4, 2, &rust_xlsxwriter::Table::new().set_columns(&headers)).unwrap();
        book.define_name("cable", "=Sheet1!$B$5")
            .unwrap()
            .save(workspace.root().join("stock.xlsx"))
            .unwrap();
        let ran = report(&workspace, "skill run shortage-report --file sheet=stock.xlsx");
        let run = &ran.rows()[0];
        let total = &run["result"]["nodes"]["briefing"]["result"]["total"];
        assert_holds(&format!("{} {total} {}", fields(run, "outcome"), run["reason"]), &[expected]);
    }
}

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn a_running_total_survives_the_removal_of_a_distant_duplicate() {
    let (workspace, mut book) = (Workspace::demo(), Workbook::new());
    let headers = ["sku", "current_stock", "safety_stock", "running"];
    let sheet = book.add_worksheet().write_row(0, 0, headers).unwrap();
    for (row, (sku, stock)) in (1..).zip([("A", 1), ("B", 2), ("A", 1), ("C", 3)]) {
        sheet.write(row, 0, sku).unwrap().write_row(row, 1, [stock, 5]).unwrap();
        sheet.write_formula(row, 3, format!("=SUM($B$2:B{})", row + 1).as_str()).unwrap();
    }
    book.save(workspace.root().join("stock.xlsx")).unwrap();
    let run = &report(&workspace, REPORT).rows()[0];
    assert_eq!(fields(run, "outcome result.nodes.clean.result.removed"), "verified 1");
}

#[test]
fn a_script_is_told_its_origins_its_checks_the_warnings_upstream_and_what_failed() {
    let workspace = diamond(json!({}), json!({"checks": ["result.made != 'first'"]}));
    let warns = "(O / 'out.txt').write_text(text)\nprint(json.dumps({'made': text, 'warnings': ['Tabs are left.']}))";
    skill(&workspace, "trim", ("raw", "trimmed"), warns, "");
    let repeats = "told = open(os.environ['SIGNALBOX_BRIEFING']).read()\ndone(told if 'earlier_tries' in told else 'first')";
    skill(&workspace, "join", ("loud length", "report"), repeats, "");
    workspace.ok(&format!("{RUN} --out made"));
    assert_eq!(
        serde_json::from_str::<Value>(&workspace.read("made/join-out.txt")).unwrap(),
        json!({
            "goal": "To join.",
            "origins": {"length": "out, made by count", "loud": "out, made by shout"},
            "checks": ["result.made != 'first'"],
            "warnings": ["trim: Tabs are left."],
            "earlier_tries_failed": ["The check “result.made != 'first'” failed."],
        })
    );
}

#[test]
fn a_script_that_leaves_an_unreadable_file_fails_at_its_own_node() {
    let workspace = Workspace::demo();
    let contract =
        "produces: {out: {kind: book, file: out.xlsx}}\nrun: {script: [python3, scripts/x.py]}";
    package(&workspace, "maker", contract, "(O / 'out.xlsx').write_text('a,b'); print('{}')");
    let ended = &workspace.fields("skill run maker", "outcome reason")[0];
    assert_holds(ended, &["failed", "out.xlsx opens as xlsx"]);
}

#[test]
fn check_finds_a_borrowed_check_that_is_not_published() {
    for (check, fault) in [
        (json!({"published": "nowhere@1", "says": "x"}), "there is no nowhere 1"),
        (json!({"published": "shortage-report", "says": "x"}), "pin its version"),
        (json!({"published": "shortage-report@1.0.0", "says": "x"}), "has no check “x”"),
        (json!({"says": "x"}), "either `script` or `published`"),
    ] {
        let ran = diamond(json!({"checks": [check]}), json!({})).run("check");
        assert_ne!(ran.status, 0);
        assert_holds(&(ran.stdout + &ran.stderr), &["skills/whole/assets/contract.yaml", fault]);
    }
}
