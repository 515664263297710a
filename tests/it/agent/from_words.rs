//! From a request with a file to a plan, which runs on approval.

use serde_json::json;

use super::instructions::{TIDY, run, with_tidy_list};
use crate::handoffs::{report, skill, stock_sheet};
use crate::model_server::{Model, calls, results, says};
use crate::support::{Workspace, assert_holds, fields};
use crate::terminal::Terminal;

/// Two skills on text files, of which the second takes what the first makes.
fn with_label_skills() -> Workspace {
    let workspace = Workspace::demo();
    skill(&workspace, "trim-label", ("raw", "trimmed"), "done(text.strip())", "");
    skill(&workspace, "shout-label", ("trimmed", "loud"), "done(text.upper())", "");
    workspace.write("label.txt", " ab ");
    workspace
}

#[test]
fn each_wish_gets_a_skill_and_nothing_runs_before_approval() {
    let workspace = with_label_skills();
    let shown = workspace.ok("ask --file label.txt trim the label, bake a cake, then shout it");
    assert_holds(&shown, &["→ `trim_label`", "→ `shout_label`", "approve 1"]);
    assert_holds(&workspace.fields("ask --history", "warnings")[0], &["bake a cake"]);
    assert_eq!(workspace.fields("plan 1", "nodes.0.attempts nodes.1.attempts"), ["0 0"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
    workspace.ok("plan 1 --out made");
    assert_eq!(workspace.read("made/step_2-out.txt"), "AB");
}

#[test]
fn a_file_that_nothing_would_read_is_not_called_done() {
    let workspace = with_label_skills();
    let _model = Model::playing(vec![says("I have baked it.")]).connect(&workspace, "");
    let ran = workspace.run("ask --file label.txt bake a cake");
    assert!(ran.status == 3 && ran.stdout.contains("No skill fits"), "{ran:?}");
    assert_holds(
        &workspace.error("skill run trim-label --file raw=label.txt --file more=label.txt"),
        &["no step would read label.txt, given as `more`"],
    );
    assert_eq!(workspace.run("ask --file label.txt do not trim the label").status, 3);
    assert_eq!(workspace.run("ask --file label.txt remove duplicates and make slides").status, 3);
    assert!(workspace.rows("runs").is_empty());
}

#[test]
fn the_console_attaches_a_file_approves_the_plan_and_saves_what_it_made() {
    let workspace = with_label_skills();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], (140, 50));
    terminal.sees("enter handle").send("i").sees("^f file").send("\x06").sees("Attach a file");
    let path = |name: &str| workspace.root().join(name).display().to_string();
    terminal.send(&format!("{}\r", path("label.txt"))).sees("+ label.txt");
    terminal.send("trim the label and shout it\r").sees("Enter opens the plan").send("\r");
    terminal
        .sees("enter approve")
        .send("\r")
        .sees("Reason")
        .send("\r")
        .sees("y approve")
        .send("y")
        .sees("✓ step_2")
        .sees("save the files");
    terminal.send("w").sees("run-1").send(&format!("\x15{}\r", path("made"))).sees("Wrote");
    crate::support::wait_until("it is saved", || {
        std::fs::read(path("made/step_2-out.txt")).is_ok_and(|bytes| bytes == b"AB")
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_model_searches_for_a_skill_and_hands_its_file_on_to_a_contract() {
    let workspace = with_tidy_list("");
    skill(&workspace, "shout-label", ("csv", "loud"), "done(text.upper())", "");
    let load = |skill: &str| ("builtin_skill_load", json!({"skill_id": skill}));
    let nodes = json!({
        "tidy": {"skill": "tidy-list", "goal": "Sort.", "outputs": ["tidy.csv"],
            "inputs": {"list": {"artifact": "parts.bin", "producer": "given"}}},
        "shout": {"skill": "shout-label", "goal": "Shout.",
            "inputs": {"csv": {"artifact": "tidy.csv", "producer": "tidy"}}},
    });
    let model = Model::playing(vec![
        calls(&[("search_skills", json!({"query": "sort a packing list"}))]),
        calls(&[load("tidy-list"), load("shout-label")]),
        calls(&[("draft_plan", json!({"nodes": nodes}))]),
        says("Drafted."),
        run(TIDY),
    ])
    .connect(&workspace, "");
    let asked = workspace.fields("ask --file parts.bin Get this ready", "drafted.outcome");
    assert_eq!(asked, ["needs_approval"]);
    assert!(!model.requests()[0].to_string().contains("tidy_list"), "it was shown at first");
    assert_eq!(fields(&results(&model.requests()[1])[0], "entries.0.skill_id"), "tidy_list");
    assert_eq!(workspace.fields("approve 1", "result.nodes.shout.result.made"), ["A B"]);
}

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn a_stock_sheet_becomes_checked_slides_in_either_language() {
    for words in [
        "remove the duplicates, keep the formulas, and make slides",
        "去重，保留公式，然后制作幻灯片",
    ] {
        let workspace = Workspace::demo();
        stock_sheet(&workspace);
        let asked = report(&workspace, &format!("ask --file stock.xlsx «{words}»"));
        assert_holds(&asked.stdout, &["needs_approval", "shortage_report"]);
        let approved = &report(&workspace, "approve 1").rows()[0];
        assert_eq!(
            fields(approved, "outcome result.nodes.briefing.result.total"),
            "verified 133.0"
        );
        assert_holds(&workspace.ok("plan 1"), &["The formulas survived"]);
    }
}

#[test]
#[ignore = "needs openpyxl and python-pptx"]
fn the_report_takes_a_sheets_own_headers() {
    let map = "--set «map=Part no=sku, On hand=current_stock, Min=safety_stock»";
    for (headers, flags, expected) in [
        (["物料编码", "当前库存", "安全库存"], "", "verified"),
        (["Part no", "On hand", "Min"], map, "verified"),
        (["Part no", "On hand", "Min"], "", "map=HEADER=COLUMN"),
    ] {
        let (workspace, mut book) = (Workspace::demo(), rust_xlsxwriter::Workbook::new());
        let sheet = book.add_worksheet().write_row(0, 0, headers).unwrap();
        sheet.write(1, 0, "A").unwrap().write_row(1, 1, [10, 50]).unwrap();
        book.save(workspace.root().join("stock.xlsx")).unwrap();
        let line = format!("skill run shortage-report --file sheet=stock.xlsx {flags}");
        assert_holds(&fields(&report(&workspace, &line).rows()[0], "outcome reason"), &[expected]);
    }
}
