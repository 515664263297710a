//! What was sent, and what it came to.

use super::{ALONE, GROUPED, priced};
use crate::support::{Mock, Workspace, assert_holds};

fn spent() -> Workspace {
    let workspace = priced(
        "A,97,SUP-1,0.1 B,50,SUP-1,2 =C,50,SUP-2, D,50,SUP-2,9",
        ALONE,
        "timezone: Asia/Shanghai",
    );
    let mock = Mock::behind(&workspace, "", "");
    workspace.ok("run A B =C --jobs 1");
    mock.set_faults(r#"{"error_rate": 1, "error_status": 400}"#);
    assert_eq!(workspace.fields("run D", "outcome"), ["failed"]);
    // 2020-01-01 20:00 UTC, which is the next day in Shanghai.
    let old = "UPDATE calls SET at = 1577908800000, first_at = 1577908800000 WHERE run_id = 1;
               UPDATE runs SET started_at = 1577908800000 WHERE id = 1";
    workspace.sql_in("state.db", old);
    workspace
}

#[test]
fn it_lists_and_sums_what_was_sent() {
    let workspace = spent();
    assert_eq!(workspace.fields("report", "key cost"), ["A 0.3", "B 100", "=C null"]);
    assert_eq!(workspace.fields("report --since 7d", "run"), ["2", "3"]);
    assert_eq!(workspace.fields("runs --since 2020-01-03", "run"), ["2", "3", "4"]);
    workspace.update("B", "supplier_id = 'SUP-3'");
    let totals = |by: &str| workspace.fields(&format!("report --by {by}"), "group runs cost");
    assert_eq!(totals("supplier_id"), ["SUP-1 2 100.3", "SUP-2 1 null"]);
    assert_eq!(totals("actor"), ["tester 3 100.3"]);
    assert_eq!(totals("day")[0], "2020-01-02 1 0.3");
    assert_holds(&workspace.ok("report"), &["100.30 EUR, and 1 with no price"]);
    assert_holds(&workspace.error("report --by suplier_id"), &["did you mean `supplier_id`"]);
    assert_holds(&workspace.error("report --since soon"), &["such as 7d"]);
}

#[test]
fn its_csv_is_safe_in_a_spreadsheet() {
    let csv = spent().ok("report --csv");
    let first = "1,A,standard_replenish,Order 3 × A,0.3,2020-01-02 04:00:00,PO-A-0001";
    assert!(
        csv.starts_with(&format!("\u{feff}run,key,skill,summary,cost,at,number\n{first}\n")),
        "{csv}"
    );
    assert_holds(&csv, &["3,'=C,"]);
}

#[test]
fn it_sums_costs_that_pass_a_database_integer() {
    let rows: Vec<String> = (0..10).map(|part| format!("P{part},99,SUP-1,1")).collect();
    let workspace = priced(&rows.join(" "), ALONE, "");
    workspace.ok("run --all");
    // 10^12 each, in millionths.
    workspace.sql_in("state.db", "UPDATE runs SET cost = 1000000000000000000");
    assert_eq!(workspace.fields("report --by skill", "runs cost"), ["10 10000000000000"]);
    assert_holds(&workspace.ok("report"), &["In all: 10,000,000,000,000"]);
}

#[test]
fn a_property_is_as_it_was_however_many_snapshots_came_after() {
    let workspace = priced("A,50,SUP-1,1 B,50,SUP-1,2 C,50,SUP-1,4 D,50,SUP-1,8", ALONE, "");
    workspace.ok("run A B C");
    // Each part is replaced in another snapshot, A twice, and C never.
    for (part, supplier) in [("D", "SUP-2"), ("A", "SUP-2"), ("B", "SUP-3"), ("A", "SUP-3")] {
        workspace.update(part, &format!("supplier_id = '{supplier}'"));
        workspace.ok("build");
    }
    workspace.ok("run D");
    workspace.sql("DELETE FROM materials WHERE sku = 'D'");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("report --by supplier_id", "group cost"),
        ["SUP-1 350", "SUP-2 400"]
    );
}

#[test]
fn listings_go_on_from_page_to_page() {
    // One more than a page. They go in three calls, so a page ends among runs of the same time.
    let rows: Vec<String> = (1..=501).map(|part| format!("P{part:03},99,SUP-1,1")).collect();
    let workspace = priced(&rows.join(" "), GROUPED, "");
    workspace.ok("run --all --jobs 1");
    let in_order: Vec<String> = (1..=501).map(|run| run.to_string()).collect();
    assert_eq!(workspace.fields("runs", "run"), in_order);
    assert_eq!(workspace.fields("report", "run"), in_order);
    assert_eq!(workspace.fields("runs --limit 2", "run"), ["500", "501"]);
    assert_eq!(workspace.fields("report --by supplier_id", "runs cost"), ["501 501"]);
    assert_eq!(workspace.ok("report --csv").lines().count(), 502);
    assert_eq!(workspace.ok("runs").lines().count(), 502);
    assert_holds(&workspace.ok("report"), &["In all: 501"]);

    // 500 further steps of the first call, which are listed, and which count no run twice.
    let steps =
        "WITH RECURSIVE step (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM step WHERE n < 501)
        INSERT INTO calls (run_id, number, idempotency_key, backend, address, method, path, body,
                           state, attempts, at, first_at)
        SELECT run_id, n, 'k' || n, backend, address, method, path, '{}', state, 1, at + n, at + n
          FROM calls, step WHERE id = 1";
    workspace.sql_in("state.db", steps);
    let calls: Vec<String> = (1..=503).map(|call| call.to_string()).collect();
    assert_eq!(workspace.fields("calls", "id"), calls);
    assert_eq!(workspace.rows("calls --run 2").len(), 501);
    assert_eq!(workspace.fields("report", "run"), in_order);
}
