//! A sales workbook becomes a clean sheet and a deck. The model is scripted; LibreOffice and the files are real.

use calamine::{Data, Reader};
use rust_xlsxwriter::{Formula, Workbook};
use serde_json::{Value, json};

use crate::handoffs::{first_wrong, nodes, repairs, report};
use crate::model_server::{Model, calls, results, says, task};
use crate::support::{Workspace, assert_holds, fields};

const REQUEST: &str = "Remove the duplicates, keep the formulas, and make a deck";
const DEDUPE: &str = "python3 scripts/dedupe.py inputs/sheet.xlsx";
const RECALCULATE: &str = "soffice --headless --convert-to xlsx --outdir outputs clean.xlsx";
const DECK: &str = "python3 scripts/deck.py inputs/sheet.xlsx outputs/deck.pptx";
const RENDER: &str = "soffice --headless --convert-to pdf --outdir outputs outputs/deck.pptx";

/// What the model drafts and runs. The default is good work.
struct Script {
    clean: String,
    deck: String,
    /// In place of `deck`, once it has been told what failed.
    deck_again: Option<String>,
    deck_reads: Value,
    is_checked: bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            clean: format!("{DEDUPE} clean.xlsx && {RECALCULATE}"),
            deck: DECK.to_owned(),
            deck_again: None,
            deck_reads: json!({"artifact": "clean.xlsx", "producer": "clean"}),
            is_checked: true,
        }
    }
}

impl Script {
    fn nodes(&self) -> Value {
        let checks = |plan: &str, all: &[&str]| -> Value {
            let all = all.iter().filter(|_| self.is_checked);
            all.map(|says| json!({"published": plan, "says": says})).collect()
        };
        json!({
            "clean": {
                "skill": "sheet-work", "goal": "Clean.", "outputs": ["clean.xlsx"],
                "inputs": {"sheet": {"artifact": "sales.xlsx", "producer": "given"}},
                "checks": checks("shortage-report", &["No row is repeated or lost", "The formulas survived"]),
            },
            "deck": {
                "skill": "deck-work", "goal": "Present.", "outputs": ["deck.pptx"], "after": ["clean"],
                "inputs": {"sheet": self.deck_reads},
                "checks": checks("sales-review", &["The total counts each order once"]),
            },
        })
    }

    fn connect(self, workspace: &Workspace) -> Model {
        let load = |skill: &str| ("builtin_skill_load", json!({"skill_id": skill}));
        let model =
            Model::start(move |request| match (is_a_node(request), results(request).len()) {
                (false, 0) => calls(&[load("sheet-work"), load("deck-work")]),
                (false, 2) => calls(&[("draft_plan", json!({"nodes": self.nodes()}))]),
                (true, 0) => {
                    let task = task(request);
                    let again = self
                        .deck_again
                        .as_ref()
                        .filter(|_| task["earlier_tries_failed"].is_array());
                    let command = if task["goal"] == "Clean." {
                        &self.clean
                    } else {
                        again.unwrap_or(&self.deck)
                    };
                    calls(&[("run", json!({"command": command}))])
                }
                _ => says("Done."),
            });
        model.connect(workspace, "")
    }
}

fn is_a_node(request: &Value) -> bool {
    request["messages"][0]["content"].as_str().unwrap().starts_with("You are one step")
}

/// What the last try at the deck was told.
fn told_to_deck(model: &Model) -> Value {
    let mut tasks = model.requests().into_iter().filter(is_a_node).map(|request| task(&request));
    tasks.rfind(|task| task["goal"] == "Present.").unwrap()
}

/// Three orders that come to 1,090. With the two repeats, the sheet's own total is 1,540.
fn with_sales() -> Workspace {
    let (workspace, mut book) = (Workspace::demo(), Workbook::new());
    let sheet = book.add_worksheet().write_row(0, 0, ["Order", "Qty", "Price", "Amount"]).unwrap();
    let orders = [("A", 2, 100), ("B", 5, 50), ("A", 2, 100), ("C", 8, 80), ("B", 5, 50)];
    for (row, (order, quantity, price)) in (1..).zip(orders) {
        let amount = Formula::new(format!("=B{0}*C{0}", row + 1));
        sheet.write(row, 0, order).unwrap().write_row(row, 1, [quantity, price]).unwrap();
        sheet.write(row, 3, amount.set_result((quantity * price).to_string())).unwrap();
    }
    let total = Formula::new("=SUM(D2:D6)").set_result("1540");
    sheet.write(6, 0, "Total").unwrap().write(6, 3, total).unwrap();
    book.save(workspace.root().join("sales.xlsx")).unwrap();
    let skills = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sales-deck");
    workspace.ok(&format!("skill add «{skills}» --publish"));
    workspace
}

/// What the person read before approving, and the run's record afterwards.
fn ask_and_approve(workspace: &Workspace) -> (String, Value) {
    let asked = report(workspace, &format!("ask --file sales.xlsx «{REQUEST}»"));
    assert_eq!(asked.status, 0, "{asked:?}");
    (fields(&asked.rows()[0], "drafted.reason"), report(workspace, "approve 1").rows().remove(0))
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn it_becomes_a_clean_sheet_and_a_deck_with_the_right_total() {
    let workspace = with_sales();
    let model =
        Script { deck: format!("{DECK} && {RENDER}"), ..Script::default() }.connect(&workspace);
    let (shown, run) = ask_and_approve(&workspace);
    assert!(shown.ends_with("deck reads clean.xlsx, made by clean."), "{shown}");
    assert_eq!(run["outcome"], "verified", "{}", workspace.ok("trace 1"));
    let offered = model.requests()[0].to_string();
    assert_holds(&offered, &["The formulas survived", "The total counts each order once"]);
    assert_eq!(told_to_deck(&model)["request"], REQUEST);

    assert_holds(
        &workspace.ok("plan 1 --out made"),
        &["It says Sales: 1090", "deck.pdf opens as pdf"],
    );
    let mut clean: calamine::Xlsx<_> =
        calamine::open_workbook(workspace.root().join("made/clean.xlsx")).unwrap();
    assert_eq!(clean.worksheet_formula("Sheet1").unwrap().get_value((4, 3)).unwrap(), "SUM(D2:D4)");
    // Only LibreOffice can have worked this out.
    let values = clean.worksheet_range("Sheet1").unwrap();
    assert_eq!(values.get_value((4, 3)), Some(&Data::Float(1090.0)));
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn lost_formulas_and_an_unreadable_file_are_caught_where_they_were_made() {
    for (clean, caught) in [
        (format!("{DEDUPE} outputs/clean.xlsx --values"), "“The formulas survived” failed"),
        (
            format!("{DEDUPE} whole.xlsx && head -c 2000 whole.xlsx > outputs/clean.xlsx"),
            "“clean.xlsx opens as xlsx” failed",
        ),
    ] {
        let workspace = with_sales();
        let _model = Script { clean, ..Script::default() }.connect(&workspace);
        let (_, run) = ask_and_approve(&workspace);
        assert_holds(
            &fields(&run, "outcome reason"),
            &["failed The plan stopped at clean", caught],
        );
        assert_eq!(nodes(&workspace, "state attempts"), ["failed 3", "pending 0"]);
    }
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn an_unreadable_workbook_is_named_before_approval_and_stops_the_first_node() {
    let workspace = with_sales();
    workspace.write("sales.xlsx", b"PK\x03\x04\xff");
    let _model = Script::default().connect(&workspace);
    let (shown, run) = ask_and_approve(&workspace);
    assert_holds(&shown, &["clean: sales.xlsx does not open as xlsx."]);
    assert_holds(
        &fields(&run, "outcome reason"),
        &["failed The plan stopped at clean", "BadZipFile"],
    );
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn a_deck_wired_to_the_uncleaned_sheet_is_flagged_for_approval_and_fails_at_the_deck() {
    let workspace = with_sales();
    let deck_reads = json!({"artifact": "sales.xlsx", "producer": "given"});
    let _model = Script { deck_reads, ..Script::default() }.connect(&workspace);
    let (shown, run) = ask_and_approve(&workspace);
    assert_holds(&shown, &["deck: It reads sales.xlsx, and not the clean.xlsx that clean makes"]);
    assert_holds(&fields(&run, "reason"), &["stopped at deck", "Sales: 1540", "come to 1090"]);
    assert_eq!(nodes(&workspace, "state attempts"), ["verified 1", "failed 3"]);
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn a_failed_check_is_put_to_its_own_node_which_mends_it() {
    let workspace = with_sales();
    let (deck, deck_again) = (format!("{DECK} D2"), Some(DECK.to_owned()));
    let model = Script { deck, deck_again, ..Script::default() }.connect(&workspace);
    assert_eq!(ask_and_approve(&workspace).1["outcome"], "verified");
    assert_holds(&first_wrong(&workspace), &["deck verify", "Sales: 200"]);
    assert_eq!(repairs(&workspace), ["deck retry"]);
    assert_holds(&fields(&told_to_deck(&model), "earlier_tries_failed"), &["come to 1090"]);
}

#[test]
#[ignore = "needs LibreOffice, Landlock, openpyxl and python-pptx"]
fn with_no_checks_the_next_node_is_still_warned_of_lost_or_uncalculated_formulas() {
    for (flags, warning) in [
        ("--values", "It has none, and sheet.xlsx had 6."),
        ("", "4 have no value, and read as empty until a program such as LibreOffice"),
    ] {
        let workspace = with_sales();
        let clean = format!("{DEDUPE} outputs/clean.xlsx {flags}");
        let model = Script { clean, is_checked: false, ..Script::default() }.connect(&workspace);
        assert_eq!(ask_and_approve(&workspace).1["outcome"], "unverified");
        assert_holds(&fields(&told_to_deck(&model), "warnings"), &[warning]);
        assert_holds(&workspace.ok("plan 1"), &[warning]);
    }
}
