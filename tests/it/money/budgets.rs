//! Limits on what is spent with nobody's approval.

use super::{ALONE, GROUPED, lines, priced};
use crate::support::{Mock, Process, Workspace, assert_holds, fields};

const DAILY: &str = "budgets: [{id: daily, limit: 250, per: day}]";
/// Each costs 100.
const THREE: &str = "A,50,SUP-1,2 B,50,SUP-1,2 C,50,SUP-1,2";

fn spent(workspace: &Workspace) -> String {
    fields(&workspace.row("status"), "budgets.0.spent")
}

#[test]
fn past_the_limit_a_run_waits_and_says_by_how_much() {
    let workspace = priced(THREE, ALONE, DAILY);
    let runs = workspace.rows("run --all --jobs 1");
    assert_eq!(fields(&runs[2], "outcome reason_code"), "needs_approval over_budget");
    assert_holds(&fields(&runs[2], "reason"), &["100 EUR", "daily by 50 EUR"]);
    assert_eq!((spent(&workspace), workspace.orders().len()), ("200".into(), 2));
    assert_eq!(workspace.fields("approve 3", "outcome"), ["verified"]);
    assert_eq!(spent(&workspace), "300");
}

#[test]
fn an_approval_given_within_the_budget_does_not_pass_it() {
    let workspace = priced("A,-1900,SUP-1,0.1 B,50,SUP-1,2", ALONE, DAILY);
    assert_eq!(workspace.fields("run A", "reason_code"), ["needs_approval"]);
    workspace.ok("run B");
    assert_eq!(
        workspace.fields("approve 1", "outcome reason_code"),
        ["needs_approval over_budget"]
    );
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
}

#[test]
fn an_unknown_cost_waits_only_under_a_budget_that_applies() {
    for (scope, outcome) in [
        ("", "needs_approval"),
        (", backend: erp", "needs_approval"),
        (", backend: default", "needs_approval"),
        (", skill: standard-replenish", "needs_approval"),
        (", backend: mes", "verified"),
        (", skill: supplier_expedite", "verified"),
    ] {
        let budgets = format!("budgets: [{{id: a, limit: 900, per: month{scope}}}]");
        let workspace = priced("A,50,SUP-1,", ALONE, &budgets);
        assert_eq!(workspace.fields("run A", "outcome"), [outcome], "{scope}");
    }
}

#[test]
fn cost_comes_back_only_when_there_was_provably_no_effect() {
    let workspace = priced(THREE, ALONE, DAILY);
    let mock = Mock::behind(&workspace, "--error-rate 1 --error-status 400", "");
    assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    assert_eq!(spent(&workspace), "0");
    mock.set_faults(r#"{"error_rate": 1, "error_status": 502}"#);
    assert_eq!(workspace.fields("run B", "outcome"), ["unknown"]);
    assert_eq!(spent(&workspace), "100");
    workspace.rows("settle 2 --not-done");
    assert_eq!(spent(&workspace), "0");
}

#[test]
fn yesterdays_spending_does_not_count_today() {
    let workspace = priced(THREE, ALONE, DAILY);
    workspace.ok("run A B");
    workspace.sql_in("state.db", "UPDATE spending SET at = at - 90000000");
    assert_eq!(workspace.fields("run C", "outcome"), ["verified"]);
}

#[test]
fn no_number_of_processes_overspends() {
    let rows: Vec<String> = (0..12).map(|n| format!("P{n},50,SUP-1,2")).collect();
    let workspace = priced(&rows.join(" "), ALONE, "budgets: [{id: a, limit: 500, per: week}]");
    workspace.ok("status");
    let start = |_| Process::start(&mut workspace.command("run --all"));
    for mut process in (0..3).map(start).collect::<Vec<_>>() {
        process.0.wait().unwrap();
    }
    assert_eq!((workspace.orders().len(), workspace.rows("runs --waiting").len()), (5, 7));
}

#[test]
fn the_lines_within_the_budget_go_without_the_rest() {
    let workspace = priced(THREE, GROUPED, DAILY);
    assert_eq!(
        workspace.fields("run --all", "outcome"),
        ["verified", "verified", "needs_approval"]
    );
    workspace.ok("approve 3");
    assert_eq!(lines(&workspace.orders()), ["SUP-1 AB", "SUP-1 C"]);
}

#[test]
fn a_plans_nodes_are_charged_each_for_itself() {
    let workspace = priced("A,0,SUP-1,4 S,120,SUP-1,4", "swap_then_order", DAILY);
    workspace.write("assets/data/substitutes.csv", "sku,substitute_sku,compat_score\nA,S,1");
    let run = workspace.row("run A");
    assert_holds(&fields(&run, "outcome reason"), &["partial", "320 EUR", "daily by 70 EUR"]);
    assert_eq!(workspace.fields("approve 1", "outcome cost"), ["verified 320"]);
    assert_eq!(workspace.fields("report --by backend", "group cost"), ["erp 320", "mes 0"]);
}

#[test]
fn an_order_of_several_steps_counts_against_each_of_its_backends() {
    let budget = "budgets: [{id: erp, limit: 100, per: day, backend: erp}]";
    let workspace = priced("A,40,SUP-1,1 B,50,SUP-1,1", ALONE, budget);
    let steps = "http: [{name: tell, backend: supplier, path: /procurement/order}, \
                 {name: order, backend: erp, path: /procurement/order}]";
    workspace.replace(
        "skills/standard-replenish/assets/contract.yaml",
        "http: {backend: erp, method: POST, path: /procurement/order}",
        steps,
    );
    assert_eq!(workspace.fields("run --all", "key reason_code"), ["A done", "B over_budget"]);
    assert_eq!(workspace.fields("status", "budgets.0.spent"), ["60"]);
}

#[test]
fn what_is_left_goes_to_the_most_pressing_alerts() {
    let budget = "budgets: [{id: daily, limit: 200, per: day}]";
    let workspace =
        super::priced("A,10,SUP-1,1 B,20,SUP-1,1 C,99,SUP-2,150", super::GROUPED, budget);
    workspace.update("C", "bound_skill_id = 'standard_replenish'");
    let outcomes = workspace.fields("run --all", "key outcome");
    assert_eq!(outcomes, ["A verified", "B verified", "C needs_approval"]);
}
