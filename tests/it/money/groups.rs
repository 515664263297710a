//! Many alerts in one call.

use super::{GROUPED, lines, priced};
use crate::backend::{Answer, Backend};
use crate::serving::Serving;
use crate::supply::automatic;
use crate::support::{Mock, Process, Workspace, assert_holds, fields, wait_until};

const CONTRACT: &str = "skills/consolidated-replenish/assets/contract.yaml";

fn two_suppliers() -> Workspace {
    priced("A,10,SUP-1,1 B,20,SUP-2,1 C,30,SUP-1,1 D,40,SUP-1,1", GROUPED, "")
}

#[test]
fn each_supplier_gets_one_order_and_each_line_its_own_run() {
    for line in ["run --all --jobs 1", "run A B C D --jobs 1", "dispatch once"] {
        let workspace = two_suppliers();
        automatic(&workspace, "rate: 2");
        let runs = workspace.fields(line, "key outcome result.po_number");
        let (first, second) = ("verified PO-SUP-1-0001", "verified PO-SUP-2-0002");
        let expected = [("A", first), ("C", first), ("D", first), ("B", second)];
        assert_eq!(runs, expected.map(|(key, rest)| format!("{key} {rest}")), "{line}");
        assert_eq!(lines(&workspace.orders()), ["SUP-1 ACD", "SUP-2 B"]);
        assert_eq!(workspace.fields("calls --run 3", "runs cost"), ["[1,2,3] 220"]);
        assert_holds(&workspace.ok("trace 3"), &["gate", "a line in the call of run 1", "verify"]);
        workspace.update("C", "on_order = 70");
        assert_eq!(
            workspace.fields("alerts", "stage"),
            ["awaited", "awaited", "covered", "awaited"]
        );
    }
}

#[test]
fn a_dry_run_totals_each_order() {
    let workspace = two_suppliers();
    assert_holds(
        &workspace.ok("run --all --dry-run"),
        &["SUP-1: 3 of 3 lines in one call, 220 EUR"],
    );
    assert!(workspace.orders().is_empty());
}

#[test]
fn an_order_holds_at_most_max_lines_and_leaves_out_what_waits() {
    let rows = "A,-2000,SUP-1,1 B,1,SUP-1,1 C,2,SUP-1,1 D,3,SUP-1,1 E,4,SUP-1,1 F,5,,1";
    let workspace = priced(rows, GROUPED, "");
    workspace.replace(CONTRACT, "max: 200", "max: 3");
    let outcomes = workspace.fields("run --all --jobs 1", "outcome");
    assert_eq!(
        outcomes,
        ["needs_approval", "verified", "verified", "verified", "verified", "blocked"]
    );
    assert_eq!(lines(&workspace.orders()), ["SUP-1 BC", "SUP-1 DE"]);
}

#[test]
fn a_lost_reply_holds_all_lines_and_one_word_settles_them() {
    for (word, stage) in [("done", "awaited"), ("not-done", "failed")] {
        let workspace = two_suppliers();
        let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "");
        assert_eq!(workspace.fields("run A C D", "outcome"), ["unknown"; 3]);
        assert_eq!(workspace.fields("run A C D", "outcome"), ["skipped"; 3]);
        assert_eq!(workspace.fields(&format!("settle 2 --{word}"), "run"), ["2"]);
        assert_eq!(workspace.fields("alerts --filter sup-1", "stage"), [stage; 3]);
        assert_eq!(mock.orders().len(), 1);
    }
}

#[test]
fn a_resend_is_the_same_call_and_passes_the_gate_for_every_line() {
    let workspace = two_suppliers();
    let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "idempotent: true");
    assert_eq!(workspace.fields("run A C D", "outcome"), ["unknown"; 3]);
    workspace.update("D", "bound_skill_id = NULL");
    assert_holds(&workspace.error("retry 2"), &["not bound to D"]);
    workspace.update("D", &format!("bound_skill_id = '{GROUPED}'"));
    assert_eq!(workspace.fields("retry 2", "outcome"), ["verified"]);
    assert_eq!(workspace.fields("runs", "outcome"), ["verified"; 3]);
    assert_eq!(workspace.fields("calls", "attempts"), ["2"]);
    assert_eq!(lines(&mock.orders()), ["SUP-1 ACD"]);
}

#[test]
fn a_kill_in_mid_call_doubles_no_line() {
    let workspace = two_suppliers();
    let mock = Mock::behind(&workspace, "--delay-ms 60000 --fault-limit 1", "idempotent: true");
    let process = Process::start(&mut workspace.command("run A C D"));
    wait_until("the order lands", || !mock.orders().is_empty());
    drop(process);
    mock.set_faults("{}");
    assert_eq!(workspace.fields("runs", "outcome"), ["unknown"; 3]);
    workspace.ok("run --all --jobs 1");
    assert_eq!(workspace.fields("runs", "outcome"), ["verified"; 4]);
    assert_eq!(lines(&mock.orders()), ["SUP-1 ACD", "SUP-2 B"]);
}

#[test]
fn a_part_that_is_refused_is_soon_alone() {
    let rows: Vec<String> = (10..30).map(|n| format!("P{n},{n},SUP-1,1")).collect();
    let workspace = priced(&rows.join(" "), GROUPED, "");
    workspace.replace(
        CONTRACT,
        r#"result.po_number != null and result.po_number != """#,
        "result.number > 0",
    );
    let backend = Backend::start(false, Vec::new());
    backend.answer_with(|call| match call.body.to_string().contains("P17") {
        true => Answer::Decline("400 Bad Request"),
        false => Answer::Accept,
    });
    workspace.use_backend(&backend.url, "");
    let failed =
        |_| workspace.fields("run --all", "outcome").iter().filter(|own| *own == "failed").count();
    assert_eq!([1, 2, 3].map(failed), [20, 3, 1]);
    let taken =
        backend.taken().into_iter().map(|call| call.body["lines"].as_array().unwrap().len());
    assert_eq!(taken.sum::<usize>(), 19);
}

#[test]
fn automatic_dispatch_waits_a_little_for_further_lines() {
    let workspace = priced("A,10,SUP-1,1 B,500,SUP-1,1", GROUPED, "");
    automatic(&workspace, "gather: 8s");
    workspace.ok("status");
    let _server = Serving::start(&workspace);
    workspace.update("B", "current_stock = 20");
    wait_until("an order goes out", || !workspace.orders().is_empty());
    assert_eq!(lines(&workspace.orders()), ["SUP-1 AB"]);
}

#[test]
fn a_body_that_ignores_its_lines_is_refused() {
    let workspace = two_suppliers();
    workspace.replace(
        CONTRACT,
        "lines[0].supplier_id, lines: map(lines, {sku: #.sku, qty: #.qty})",
        "inputs.sku",
    );
    let problem = workspace.run("--json check").rows().remove(0);
    assert_holds(&fields(&problem, "message"), &["a `body` that reads `lines`"]);
}
