//! The record says truly what happened, in the language of whoever reads it.

use serde_json::Value;

use super::rig::{Kind, LOST, REFUSED, Rig};
use crate::backend::Answer;
use crate::support::{CONFIG, Mock, Workspace, assert_holds, fields};

for_kinds!([Http, Script, Plan]:
    a_run_made_in_chinese_reads_in_english,
    a_run_made_in_english_reads_in_chinese,
    every_reason_has_a_code,
);

/// Runs that ended in many ways, all made in `language`.
fn with_history(kind: Kind, language: &str) -> Rig {
    let rig = Rig::new(kind, "DONE REFUSED LOST SETTLED BIG DEAR FROZEN LOOKED-AT");
    rig.sql("UPDATE materials SET safety_stock = 2040 WHERE sku IN ('BIG', 'DEAR')");
    rig.update("FROZEN", "material_risk = 'frozen'");
    rig.backend.answer_with(|call| match call.body["sku"].as_str() {
        Some("REFUSED") => REFUSED,
        Some("LOST" | "SETTLED") => LOST,
        _ => Answer::Accept,
    });
    for (line, outcome) in [
        ("run DONE", "verified"),
        ("run SETTLED", "unknown"),
        ("settle 2 --done", "unverified"),
        ("run DEAR", "needs_approval"),
        ("reject 3", "rejected"),
        ("run REFUSED", "failed"),
        ("run LOST", "unknown"),
        ("run BIG", "needs_approval"),
        ("run FROZEN", "blocked"),
        ("run DONE", "skipped"),
        ("run LOOKED-AT --dry-run", "previewed"),
    ] {
        assert_eq!(rig.outcome(&format!("--lang {language} {line}")), outcome, "{line}");
    }
    rig
}

fn has_chinese(text: &str) -> bool {
    text.chars().any(|letter| ('\u{3000}'..='\u{9fff}').contains(&letter))
}

/// The text for people in `value`, at any depth. What a tool returned is kept as it was.
fn prose(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(prose).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| match name.as_str() {
                "reason" | "explanation" | "detail" | "notes" => vec![value.to_string()],
                "tools" => Vec::new(),
                _ => prose(value),
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn a_run_made_in_chinese_reads_in_english(kind: Kind) {
    let rig = with_history(kind, "zh");
    let mut rows = rig.rows("runs --lang en");
    for run in 1..=rows.len() {
        rows.extend(rig.rows(&format!("trace {run} --lang en")));
    }
    if kind == Kind::Plan {
        rows.extend([1, 2, 4, 5].map(|run| rig.row(&format!("plan {run} --lang en"))));
    }
    let mut texts = prose(&rows.into());
    assert!(!texts.is_empty());
    texts.retain(|text| has_chinese(text));
    assert!(texts.is_empty(), "{texts:#?}");
}

fn a_run_made_in_english_reads_in_chinese(kind: Kind) {
    for run in with_history(kind, "en").rows("runs --lang zh") {
        assert!(has_chinese(&fields(&run, "reason")), "{run}");
    }
}

fn every_reason_has_a_code(kind: Kind) {
    let snake_case = regex::Regex::new("^[a-z]+(_[a-z]+)*$").unwrap();
    for run in with_history(kind, "en").rows("runs") {
        assert!(run["reason_code"].as_str().is_some_and(|code| snake_case.is_match(code)), "{run}");
    }
}

#[test]
fn a_plan_says_which_backend_was_the_mock_and_which_was_live() {
    let workspace = Workspace::demo();
    let erp = Mock::start(&workspace, "");
    let backends = format!("mes: {{url: mock}}\n  erp: {{url: \"{}\"}}", erp.url);
    workspace.replace(CONFIG, "default: {url: mock}", &backends);
    workspace.sql("UPDATE materials SET current_stock = 110 WHERE sku = 'SUB-001A'");
    workspace.update("MAT-001", "current_stock = 0, bound_skill_id = 'swap_then_order'");
    let reason = fields(&workspace.row("run MAT-001"), "reason");
    assert_eq!((workspace.orders().len(), erp.orders().len()), (1, 1));
    assert_holds(&reason, &["mes was the mock.", "erp was live."]);
    assert!(!reason.contains("The backend was the mock."), "{reason}");
}
