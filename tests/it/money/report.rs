//! What was sent, and what it came to.

use super::{ALONE, priced};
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
    let first = "1,A,standard_replenish,Order 3 × A,0.3,2020-01-02 04:00:00";
    assert!(csv.starts_with(&format!("\u{feff}run,key,skill,summary,cost,at\n{first}\n")), "{csv}");
    assert_holds(&csv, &["3,'=C,"]);
}
