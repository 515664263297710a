//! The workspace of tests/fixtures/format-11, whose README says what became of each part.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::stored::{Database, Stored, UsedBackend, on_each_database};
use crate::backend::Answer;
use crate::support::{CONFIG, Workspace, fields};

on_each_database!(
    it_opens_whole,
    its_waiting_work_can_be_finished,
    its_shared_call_is_settled_for_both_lines,
    its_actions_are_still_followed,
    its_charges_count_against_the_budget,
    its_doubtful_snapshot_holds_dispatch,
    it_takes_the_shipped_skills,
);

fn restore(database: Database) -> Stored {
    let erp = UsedBackend { name: "erp", is_idempotent: true };
    let used = Stored::restore("format-11", &[erp], database);
    used.backend("erp").answer_with(|_| Answer::Page(r#"{"po_number": "PO-NEW"}"#));
    used
}

/// With the data in doubt vouched for.
fn restore_and_resume(database: Database) -> Stored {
    let used = restore(database);
    used.ok("dispatch resume");
    used
}

/// The path and body of each request that has reached the ERP since the restore.
fn received(used: &Stored) -> Vec<String> {
    let requests = used.backend("erp").received().into_iter();
    requests.map(|request| format!("{} {}", request.path, request.body)).collect()
}

fn stage(used: &Stored, sku: &str) -> String {
    fields(used.rows("alerts").iter().find(|alert| alert["key"] == sku).unwrap(), "stage")
}

fn it_opens_whole(database: Database) {
    let used = restore(database);
    used.assert_prints_as_before(|_| true);
    used.assert_replays();
    #[cfg(unix)]
    used.assert_token_works();
    used.ok("check");

    used.ok("dispatch resume");
    used.ok("build");
    let handled = "run AWAITED SEEN SEEN-AS-OF SHARED-A SHARED-B MOCKED HALF-DONE";
    assert_eq!(used.fields(handled, "outcome"), ["skipped"; 7]);
    used.assert_nothing_was_sent();
    assert_eq!(used.orders().len(), 1);
}

fn its_waiting_work_can_be_finished(database: Database) {
    let used = restore_and_resume(database);
    for (sku, command) in [
        ("UNKNOWN-A", "retry RUN"),
        ("HALF-DONE", "retry RUN"),
        ("APPROVAL", "approve RUN"),
        ("OVER-BUDGET", "approve RUN"),
    ] {
        assert_eq!(used.decide(sku, command), "verified", "{sku}");
    }
    assert_eq!(used.fields("runs UNKNOWN-B", "outcome"), ["verified"]);
    assert_eq!(used.rows("runs --waiting"), Vec::<Value>::new());

    let erp = used.backend("erp");
    assert!(erp.taken().contains(&erp.received()[0]), "a resend has the first call's key and body");
    assert_eq!(
        received(&used),
        [
            r#"/procurement/orders {"supplier_id":"SUP-2","lines":[{"sku":"UNKNOWN-A","qty":60},{"sku":"UNKNOWN-B","qty":70}]}"#,
            r#"/drafts/PO-6/confirm {"sku":"HALF-DONE"}"#,
            r#"/procurement/order {"sku":"APPROVAL","qty":2000}"#,
            r#"/procurement/order {"sku":"OVER-BUDGET","qty":60}"#,
        ]
    );
    assert_eq!(used.fields("audit --verify", "intact"), ["true"]);
}

fn its_shared_call_is_settled_for_both_lines(database: Database) {
    let used = restore_and_resume(database);
    assert_eq!(used.decide("UNKNOWN-B", "settle RUN --done"), "unverified");
    assert_eq!(used.fields("runs UNKNOWN-A", "outcome"), ["unverified"]);
    assert_eq!(used.fields("run UNKNOWN-A UNKNOWN-B", "outcome"), ["skipped"; 2]);
    used.assert_nothing_was_sent();
}

fn its_actions_are_still_followed(database: Database) {
    let used = restore_and_resume(database);
    used.sql(
        "UPDATE materials SET on_order = 60 WHERE sku IN ('AWAITED', 'SHARED-A');
         UPDATE materials SET current_stock = 25 WHERE sku IN ('SEEN', 'SEEN-AS-OF')",
    );
    used.ok("build");
    let stages = ["AWAITED", "SHARED-A", "SHARED-B"].map(|sku| stage(&used, sku));
    assert_eq!(stages, ["covered", "covered", "awaited"]);

    // Two whose orders were seen have been used since, and the third has only the standing route.
    for sku in ["SEEN", "SEEN-AS-OF", "ROUTED"] {
        assert_eq!(used.fields(&format!("run {sku}"), "outcome"), ["verified"], "{sku}");
    }
    assert_eq!(
        received(&used),
        [
            r#"/procurement/order {"sku":"SEEN","qty":15}"#,
            r#"/procurement/order {"sku":"SEEN-AS-OF","qty":20}"#,
            r#"/procurement/order {"sku":"ROUTED","qty":60}"#,
        ]
    );
}

fn its_charges_count_against_the_budget(database: Database) {
    let used = restore(database);
    // The month that they were made in is long over.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    used.sql_in_state(&format!("UPDATE spending SET at = {now}"));
    used.replace(CONFIG, "limit: 5000", "limit: 1400");
    used.ok("dispatch resume");
    assert_eq!(used.fields("status", "budgets.0.spent"), ["1357.5"]);
    assert_eq!(used.fields("run ROUTED", "outcome reason_code"), ["needs_approval over_budget"]);

    // The shared call's two lines are given back.
    assert_eq!(used.decide("UNKNOWN-A", "settle RUN --not-done"), "failed");
    assert_eq!(used.fields("status", "budgets.0.spent"), ["1310"]);
    used.assert_nothing_was_sent();
}

fn its_doubtful_snapshot_holds_dispatch(database: Database) {
    let used = restore(database);
    used.replace(CONFIG, "dispatch: manual", "dispatch: auto");
    // A fresh snapshot, or the age of the old one would hold dispatch too.
    used.ok("build");
    assert_eq!(used.fields("dispatch status", "doubtful"), ["true"]);
    assert_ne!(used.run("dispatch once").status, 0);
    used.assert_nothing_was_sent();

    used.sql("UPDATE materials SET current_stock = 500 WHERE sku LIKE 'FLOOD-%'");
    used.ok("build");
    assert_eq!(used.fields("dispatch status", "doubtful"), ["false"]);
}

fn it_takes_the_shipped_skills(database: Database) {
    let (used, fresh) = (restore_and_resume(database), Workspace::demo());
    for upgrade in used.rows("skill upgrade") {
        assert!(upgrade["status"] == "upgraded" || upgrade["status"] == "current", "{upgrade}");
        let show = format!("skill show {}", fields(&upgrade, "skill"));
        // The plans differ by their pins alone.
        let is_plan =
            upgrade["skill"] == "swap_then_order" || upgrade["skill"] == "shortage_report";
        let same = if is_plan { "state" } else { "state digest" };
        assert_eq!(used.fields(&show, same), fresh.fields(&show, same));
    }
    for plan in ["swap-then-order", "shortage-report"] {
        let plan = format!("skills/{plan}/assets/contract.yaml");
        assert_eq!(used.read(&plan), fresh.read(&plan).replace("@1.0.0", "@1.0.0+2"));
    }
    assert_eq!(used.fields("skill upgrade", "status"), ["current"; 11]);
    used.ok("check");

    // What the earlier versions ordered is not ordered again.
    let handled = "run AWAITED SEEN SEEN-AS-OF SHARED-A SHARED-B UNKNOWN-A UNKNOWN-B";
    used.rows(handled);
    used.assert_nothing_was_sent();
    assert_eq!(used.decide("UNKNOWN-A", "settle RUN --done"), "unverified");
    assert_eq!(used.fields("run ROUTED", "outcome"), ["verified"]);
    assert_eq!(received(&used), [r#"/procurement/order {"sku":"ROUTED","qty":60}"#]);
}
