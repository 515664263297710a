//! The workspace of tests/fixtures/format-5, which has runs in every outcome.

use serde_json::Value;

use super::stored::{Database, Stored, UsedBackend, on_each_database};
use crate::support::fields;

on_each_database!(it_opens_whole, its_waiting_work_can_be_finished);

fn restore(database: Database) -> Stored {
    let erp = UsedBackend { name: "erp", is_idempotent: false };
    let safe = UsedBackend { name: "safe", is_idempotent: true };
    Stored::restore("format-5", &[erp, safe], database)
}

/// What the three backends hold for a part.
fn taken(used: &Stored, sku: &str) -> Vec<String> {
    let swaps = used.orders().into_iter().filter(|swap| swap["body"]["from_sku"] == sku);
    let orders = ["erp", "safe"].into_iter().flat_map(|name| used.backend(name).taken());
    let orders = orders.filter(|order| order.body["sku"] == sku);
    swaps
        .map(|swap| fields(&swap, "path body.qty"))
        .chain(orders.map(|order| format!("{} {}", order.path, order.body["qty"])))
        .collect()
}

fn it_opens_whole(database: Database) {
    let used = restore(database);
    // These came after the printing.
    let was_killed = |row: &Value| row["key"].as_str().is_some_and(|key| key.starts_with("KILLED"));
    used.assert_prints_as_before(|row| !was_killed(row));
    assert_eq!(used.fields("runs KILLED", "outcome"), ["unknown"]);
    assert_eq!(used.fields("runs KILLED-PLAN", "outcome"), ["unknown"]);
    used.assert_replays();
    #[cfg(unix)]
    used.assert_token_works();

    // One skill has reserved 40 of the spare's 200, and six plans have reserved 10 each.
    assert_eq!(used.fields("run WANTS-SPARE", "outcome"), ["blocked"]);
    used.sql("UPDATE parts SET safety = 100 WHERE sku = 'WANTS-SPARE'");
    used.ok("build");
    assert_eq!(used.fields("run WANTS-SPARE", "outcome"), ["verified"]);

    let handled = "run VERIFIED UNVERIFIED SETTLED VERIFIED-PLAN SWAPPED UNKNOWN-TAKEN PARTIAL";
    assert_eq!(used.fields(handled, "outcome"), ["skipped"; 7]);
    used.assert_nothing_was_sent();
}

fn its_waiting_work_can_be_finished(database: Database) {
    let used = restore(database);
    let swap_and_order = ["/mes/swap 10", "/order 30"];
    let swap_and_big_order = ["/mes/swap 10", "/order 1990"];
    assert_eq!(used.decide("UNKNOWN-LOST", "settle RUN --not-done"), "failed");
    assert_eq!(used.decide("UNKNOWN-PLAN", "settle RUN --not-done"), "partial");
    for (sku, command, outcome, expected) in [
        ("FAILED", "retry RUN", "verified", &["/order 40"][..]),
        ("FAILED-PLAN", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-SAFE", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-TAKEN", "settle RUN --done", "unverified", &["/order 40"]),
        ("UNKNOWN-LOST", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-SCRIPT", "retry RUN", "verified", &["/order 40", "/rush 40"]),
        ("UNKNOWN-PLAN", "retry RUN", "verified", &swap_and_order),
        ("SETTLED-PLAN", "retry RUN", "verified", &swap_and_order),
        ("PARTIAL", "retry RUN", "verified", &swap_and_order),
        ("APPROVAL", "approve RUN", "verified", &["/order 2000"]),
        ("APPROVAL-PLAN", "approve RUN", "verified", &swap_and_big_order),
        ("APPROVAL-NODE", "approve RUN", "verified", &swap_and_big_order),
        ("INPUT", "retry RUN --set text=Hurry", "unverified", &["/tell null"]),
        ("KILLED", "retry RUN", "verified", &["/order 40"]),
        ("KILLED-PLAN", "settle RUN --done", "unverified", &swap_and_order),
    ] {
        assert_eq!(used.decide(sku, command), outcome, "{sku}");
        assert_eq!(taken(&used, sku), expected, "{sku}");
    }
    // The script's accepted call was answered from the record.
    let resent: Vec<String> =
        used.backend("safe").received().into_iter().map(|call| call.path).collect();
    assert_eq!(resent, ["/order", "/rush", "/order"]);
    assert_eq!(used.rows("runs --waiting"), Vec::<Value>::new());
    assert_eq!(used.fields("audit --verify", "intact"), ["true"]);
}
