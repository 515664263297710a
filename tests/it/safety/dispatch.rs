//! Automatic dispatch keeps to its brakes, and they hold back no more than they must.

use super::rig::{Kind, LOST, REFUSED, Rig};
use crate::backend::Answer;

for_kinds!([Http, Script, Plan]:
    a_refused_part_does_not_count_against_its_backend,
    a_backend_that_turns_everyone_away_is_left_alone,
    a_blocked_alert_waits_until_what_its_skill_reads_has_changed,
);
for_kinds!([Http, Plan]: a_resend_counts_against_the_rate);

fn a_refused_part_does_not_count_against_its_backend(kind: Kind) {
    let rig = Rig::new(kind, "BAD-1 BAD-2 BAD-3 GOOD-1 GOOD-2");
    rig.dispatch_by_itself("failures: 2, cooldown: 1h");
    rig.backend.answer_with(|call| match call.body["sku"].as_str() {
        Some("BAD-1") => REFUSED,
        Some("BAD-2") => Answer::Decline("404 Not Found"),
        Some("BAD-3") => Answer::Decline("422 Unprocessable Content"),
        _ => Answer::Accept,
    });
    rig.rows("dispatch once");
    assert_eq!(rig.taken(), ["/order GOOD-1 60", "/order GOOD-2 60"]);

    // The refused parts wait out their own cooldown.
    let before = rig.received();
    assert!(rig.rows("dispatch once").is_empty());
    assert_eq!(rig.received(), before);
}

fn a_backend_that_turns_everyone_away_is_left_alone(kind: Kind) {
    for status in ["401 Unauthorized", "429 Too Many Requests", "502 Bad Gateway"] {
        let rig = Rig::new(kind, "A B C");
        rig.dispatch_by_itself("failures: 2, cooldown: 1h");
        rig.answer_orders(Answer::Decline(status));
        rig.rows("dispatch once");
        let received = rig.backend.received();
        assert!(received.len() >= 2, "{status}");
        assert!(received.iter().all(|call| call.body["sku"] != "C"), "{status}: C was sent");
    }
}

fn a_blocked_alert_waits_until_what_its_skill_reads_has_changed(kind: Kind) {
    let rig = Rig::new(kind, "A");
    rig.dispatch_by_itself("cooldown: 1ms");
    // The skill is a candidate, but the quantity is above its `max`.
    rig.update("A", "safety_stock = 5000000");
    assert_eq!(rig.outcome("dispatch once"), "blocked");
    for (sku, unread) in [("PLENTY", "current_stock = 501"), ("A", "pack_size = 5")] {
        rig.update(sku, unread);
        assert_eq!(rig.fields("dispatch once", "outcome"), [""; 0], "{sku}: {unread}");
    }
    rig.update("A", "safety_stock = 100");
    assert_eq!(rig.outcome("dispatch once"), "verified");
    assert_eq!(rig.taken(), ["/order A 60"]);
}

fn a_resend_counts_against_the_rate(kind: Kind) {
    let rig = Rig::idempotent(kind, "A B C D");
    rig.dispatch_by_itself("rate: 2, per: 1h, failures: 100, cooldown: 1ms");
    rig.answer_orders(LOST);
    assert_eq!(rig.fields("run --all", "outcome"), ["unknown"; 4]);
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.fields("dispatch once", "outcome"), ["verified"; 2]);
    rig.attempt("dispatch once");
    assert_eq!(rig.taken().len(), 2);
}
