//! From a request with a file to a plan, which runs on approval.

use serde_json::{Value, json};

use super::instructions::{TIDY, run, with_tidy_list};
use crate::handoffs::{nodes, package, report, skill, stock_sheet};
use crate::model_server::{Answer, Model, calls, results, says, task};
use crate::support::{Workspace, assert_holds, fields};
use crate::terminal::Terminal;

/// Two skills on text files, of which the second takes what the first makes, and a plan of both.
fn with_label_skills() -> Workspace {
    let workspace = Workspace::demo();
    skill(&workspace, "trim-label", ("raw", "trimmed"), "done(text.strip())", "");
    skill(&workspace, "shout-label", ("trimmed", "loud"), "done(text.upper())", "");
    add_label_plan(&workspace, "print-label");
    workspace.write("label.txt", " ab ");
    workspace
}

fn add_label_plan(workspace: &Workspace, name: &str) {
    let check = json!({"says": "It is loud", "script": ["python3", "scripts/x.py"]});
    let nodes = json!({
        "trim": {"skill": "trim-label@1", "goal": "Trim."},
        "shout": {"skill": "shout-label@1", "goal": "Shout.", "checks": [check]},
    });
    let contract = json!({"consumes": {"raw": {"kind": "raw"}}, "run": {"plan": nodes}});
    let is_loud = "made = (I / 'made/out.txt').read_text()\nprint(json.dumps({'holds': made.isupper(), 'detail': made}))";
    package(workspace, name, &contract.to_string(), is_loud);
}

/// A model's two requests that draft these nodes.
fn drafts(nodes: &Value) -> Vec<Answer> {
    let skills = nodes.as_object().unwrap().values().map(|node| &node["skill"]);
    let loads: Vec<_> = skills.map(|id| ("builtin_skill_load", json!({"skill_id": id}))).collect();
    vec![calls(&loads), calls(&[("draft_plan", json!({"nodes": nodes}))]), says("Drafted.")]
}

#[test]
fn with_no_model_the_published_plan_that_fits_is_offered_and_waits_for_approval() {
    let workspace = with_label_skills();
    let shown = workspace.ok("ask --file label.txt print the label");
    assert_holds(&shown, &["No model is connected", "`print_label`", "approve 1"]);
    assert_holds(
        &shown,
        &["raw ← label.txt, as it was given", "trimmed ← out, made by trim", "It is loud"],
    );
    assert_eq!(nodes(&workspace, "attempts"), ["0", "0"]);
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
    workspace.ok("plan 1 --out made");
    assert_eq!(workspace.read("made/shout-out.txt"), "AB");
}

#[test]
fn among_several_published_plans_the_person_chooses_by_name() {
    let workspace = with_label_skills();
    add_label_plan(&workspace, "post-label");
    let ran = workspace.run("ask --file label.txt print the label");
    assert_holds(&ran.stdout, &["`print_label`", "`post_label`", "its name alone"]);
    assert!(ran.status == 3 && workspace.rows("runs").is_empty(), "{ran:?}");
    workspace.ok("ask --file label.txt post-label");
    assert_eq!(workspace.fields("plan 1", "skill.0"), ["post_label"]);
}

#[test]
fn a_file_that_nothing_would_read_is_not_called_done() {
    let workspace = with_label_skills();
    for words in ["bake a cake", "remove duplicates and make slides"] {
        let ran = workspace.run(&format!("ask --file label.txt {words}"));
        assert!(ran.status == 3 && ran.stdout.contains("needs a model"), "{ran:?}");
    }
    workspace.write("book.xlsx", "");
    let ran = workspace.run("ask --file book.xlsx bake a cake");
    assert_holds(&ran.stdout, &["needs a model", "take such a file", "`shortage_report`"]);
    assert_holds(
        &workspace.error("skill run trim-label --file raw=label.txt --file more=label.txt"),
        &["no step would read label.txt, given as `more`"],
    );
    let _model = Model::playing(vec![says("I have baked it.")]).connect(&workspace, "");
    let ran = workspace.run("ask --file label.txt bake a cake");
    assert!(ran.status == 3 && ran.stderr.contains("no file was changed"), "{ran:?}");
    assert!(workspace.rows("runs").is_empty());
}

#[test]
fn a_models_question_reaches_the_person_and_the_whole_exchange_reaches_each_node() {
    let workspace = with_tidy_list("");
    workspace.write("list.txt", "b a");
    let reads = |name: &str, from: &str| json!({"list": {"artifact": name, "producer": from}});
    let plan = json!({
        "sort": {"skill": "tidy-list", "goal": "Sort.", "inputs": reads("list.txt", "given")},
        "count": {"skill": "tidy-list", "goal": "Count.", "inputs": reads("text", "sort"),
            "checks": ["result.text == '2'"]},
    });
    let work = vec![says("b a, as I could not sort"), says("3"), says("2")];
    let answers = [vec![says("Hello."), says("Ascending?")], drafts(&plan), work].concat();
    let model = Model::playing(answers).connect(&workspace, "");
    workspace.ok("ask Good morning");
    assert_holds(&workspace.run("ask --file list.txt Sort it").stdout, &["Ascending?"]);
    assert_holds(&workspace.ok("ask --file list.txt Yes"), &["> Sort it", "Ascending?", "> Yes"]);

    let run = workspace.fields("approve 1", "tokens.prompt tokens.completion");
    assert_eq!(run, ["300 30"]);
    assert_eq!(workspace.fields("plan 1", "tokens nodes.0.tokens nodes.1.tokens"), ["330 110 220"]);
    let told = task(&model.requests().pop().unwrap());
    let request = told["request"].as_str().unwrap();
    assert!(request.starts_with("Sort it\n") && request.ends_with("Ascending?)\nYes"), "{request}");
    assert_eq!(told["origins"], json!({"list": "text, made by sort"}));
    assert_eq!(told["checks"], json!(["result.text == '2'"]));
    assert_holds(&fields(&told, "earlier_steps_said.sort"), &["could not sort"]);
    assert_holds(&fields(&told, "earlier_tries_failed"), &["“result.text == '2'” failed"]);
}

#[test]
fn a_draft_is_held_to_a_published_check_under_its_own_file_names() {
    for (skill, says, expected) in [
        ("shout-label", "It is loud", "verified"),
        ("trim-label", "It is loud", "The check “It is loud” failed. ab"),
        ("shout-label", "It is lou", "print_label has no check “It is lou”"),
    ] {
        let workspace = with_label_skills();
        let port = if skill == "trim-label" { "raw" } else { "trimmed" };
        let plan = json!({"only": {"skill": skill, "goal": "Go.",
            "inputs": {port: {"artifact": "label.txt", "producer": "given"}},
            "checks": [{"published": "print-label", "says": says}]}});
        let model = Model::playing(drafts(&plan)).connect(&workspace, "");
        let ended = match workspace.run("ask --file label.txt shout the label").status {
            0 => workspace.fields("approve 1", "outcome reason").remove(0),
            _ => fields(&results(&model.requests()[2])[1], "error"),
        };
        assert_holds(&ended, &[expected]);
        assert_holds(&model.requests()[0].to_string(), &["print_label", "It is loud"]);
    }
}

#[test]
fn a_published_plan_gets_each_file_at_the_input_that_the_draft_names() {
    let workspace = with_label_skills();
    let given = |name: &str| json!({"artifact": name, "producer": "given"});
    let trims =
        |port| json!({"skill": "trim-label@1", "goal": "Trim.", "inputs": {"raw": given(port)}});
    let contract = json!({
        "consumes": {"back": {"kind": "raw"}, "front": {"kind": "raw"}},
        "run": {"plan": {"back": trims("back"), "front": trims("front")}},
    });
    package(&workspace, "both-labels", &contract.to_string(), "");
    workspace.write("other.txt", "c");
    let inputs = json!({"front": given("label.txt")});
    let plan = json!({"all": {"skill": "both-labels", "goal": "Trim.", "inputs": inputs}});
    let _model = Model::playing(drafts(&plan)).connect(&workspace, "");
    let shown = workspace.ok("ask --file label.txt --file other.txt Trim them");
    assert_holds(&shown, &["front reads label.txt", "back reads other.txt"]);
}

#[test]
fn the_console_attaches_a_file_shows_the_wiring_for_approval_and_saves_what_it_made() {
    let workspace = with_label_skills();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], (140, 50));
    terminal.sees("enter handle").send("i").sees("^f file").send("\x06").sees("Attach a file");
    let path = |name: &str| workspace.root().join(name).display().to_string();
    terminal.send(&format!("{}\r", path("label.txt"))).sees("+ label.txt");
    terminal.send("print the label\r").sees("Enter opens the plan").send("\r");
    terminal.sees("enter approve").sees("trimmed ← out, made by trim").sees("It is loud");
    terminal.send("\r").sees("Reason").send("\r").sees("y approve").send("y");
    terminal.sees("✓ shout").sees("save the files");
    terminal.send("w").sees("run-1").send(&format!("\x15{}\r", path("made"))).sees("Wrote");
    crate::support::wait_until("it is saved", || {
        std::fs::read(path("made/shout-out.txt")).is_ok_and(|bytes| bytes == b"AB")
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
