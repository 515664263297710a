//! What an answer proves, and when a call in doubt may be sent again.

use std::collections::HashSet;

use super::rig::{Kind, LANDED, LOST, REFUSED, Rig};
use crate::backend::Answer;
use crate::support::{CONFIG, fields};

for_kinds!([Http, Script, Plan]:
    a_status_that_proves_nothing_is_unknown,
    a_reply_that_no_check_can_judge_is_unknown,
    a_refusal_has_failed_and_may_be_tried_again,
    unknown_is_never_resent_to_a_backend_that_is_not_idempotent,
    a_resend_has_the_same_key_and_body,
    a_refused_resend_leaves_the_doubt,
    retry_after_is_followed_for_an_idempotent_backend,
    past_the_keys_lifetime_only_a_person_resends,
    truthful_settling_doubles_no_order,
);
for_kinds!([Http, Plan]: within_the_keys_lifetime_a_call_is_resent_unasked);
for_kinds!([Script, Plan]: an_accepted_call_stands_when_a_later_one_is_settled_as_not_done);

const BUSY: Answer = Answer::TakeAndSay("503 Service Unavailable\r\nRetry-After: 0");

fn a_status_that_proves_nothing_is_unknown(kind: Kind) {
    let rig = Rig::new(kind, "A B C D E");
    for (sku, answer) in [
        ("A", Answer::TakeAndSay("408 Request Timeout")),
        ("B", Answer::TakeAndSay("409 Conflict")),
        ("C", Answer::TakeAndSay("499 Client Closed Request")),
        ("D", Answer::TakeAndSay("503 Service Unavailable")),
        ("E", BUSY),
    ] {
        rig.answer_orders(answer);
        assert_eq!(rig.outcome(&format!("run {sku}")), "unknown", "{answer:?}");
    }
    rig.answer_orders(Answer::Accept);
    assert!(rig.rows("run --all").is_empty());
    assert_eq!(rig.taken(), ["A", "B", "C", "D", "E"].map(|sku| format!("/order {sku} 60")));
}

fn a_reply_that_no_check_can_judge_is_unknown(kind: Kind) {
    let rig = Rig::new(kind, "A B");
    for (sku, page) in [("A", r#"{"error": "it is blocked"}"#), ("B", "<p>Please sign in</p>")] {
        rig.answer_orders(Answer::Page(page));
        assert_eq!(rig.outcome(&format!("run {sku}")), "unknown", "{page}");
    }
    assert_eq!(rig.fields("alerts", "state"), ["waiting"; 2]);
    assert_eq!(rig.received(), 2);

    // The person finds no order, although the call was answered with 200.
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.outcome("settle 1 --not-done"), "failed");
    assert_eq!(rig.outcome("retry 1"), "verified");
    assert_eq!(rig.taken(), ["/order A 60"]);
}

fn a_refusal_has_failed_and_may_be_tried_again(kind: Kind) {
    let rig = Rig::new(kind, "A");
    rig.answer_orders(REFUSED);
    assert_eq!(rig.outcome("run A"), "failed");
    assert_eq!(rig.fields("alerts", "state"), ["open"]);
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.outcome("retry 1"), "verified");
    rig.attempt("retry 1");
    assert_eq!(rig.outcome("run A"), "skipped");
    assert_eq!(rig.taken(), ["/order A 60"]);
}

fn unknown_is_never_resent_to_a_backend_that_is_not_idempotent(kind: Kind) {
    let rig = Rig::new(kind, "A");
    rig.dispatch_by_itself("cooldown: 1ms");
    rig.answer_orders(LANDED);
    assert_eq!(rig.outcome("run A"), "unknown");
    rig.answer_orders(Answer::Accept);
    for line in ["retry 1", "run A", "run A --again", "run --all", "dispatch once"] {
        rig.attempt(line);
        assert_eq!(rig.received(), 1, "{line}");
    }
    assert_eq!(rig.fields("runs --waiting", "run outcome"), ["1 unknown"]);
    assert_eq!(rig.outcome("settle 1 --done"), "unverified");
    assert_eq!(rig.outcome("run A"), "skipped");
    assert_eq!(rig.taken(), ["/order A 60"]);
}

/// Run 1, whose order was taken and whose reply was lost.
fn in_doubt(rig: &Rig) {
    rig.answer_orders(LANDED);
    assert_eq!(rig.outcome("run A"), "unknown");
    rig.answer_orders(Answer::Accept);
}

#[track_caller]
fn assert_sent_twice_and_taken_once(rig: &Rig) {
    let received = rig.backend.received();
    assert_eq!(received, [received[0].clone(), received[0].clone()]);
    assert_eq!(rig.taken(), ["/order A 60"]);
}

fn a_resend_has_the_same_key_and_body(kind: Kind) {
    let rig = Rig::idempotent(kind, "A");
    in_doubt(&rig);
    assert_eq!(rig.outcome("retry 1"), "verified");
    assert_sent_twice_and_taken_once(&rig);
}

fn within_the_keys_lifetime_a_call_is_resent_unasked(kind: Kind) {
    let rig = Rig::idempotent(kind, "A");
    in_doubt(&rig);
    assert_eq!(rig.outcome("run --all"), "verified");
    assert_sent_twice_and_taken_once(&rig);
}

fn a_refused_resend_leaves_the_doubt(kind: Kind) {
    let rig = Rig::idempotent(kind, "A");
    in_doubt(&rig);
    rig.answer_orders(REFUSED);
    assert_eq!(rig.outcome("retry 1"), "unknown");
    assert_sent_twice_and_taken_once(&rig);
}

fn retry_after_is_followed_for_an_idempotent_backend(kind: Kind) {
    let rig = Rig::idempotent(kind, "A");
    let mut answers = [BUSY].into_iter();
    rig.backend.answer_with(move |_| answers.next().unwrap_or(Answer::Accept));
    assert_eq!(rig.outcome("run A"), "verified");
    assert_sent_twice_and_taken_once(&rig);
}

fn past_the_keys_lifetime_only_a_person_resends(kind: Kind) {
    let rig = Rig::idempotent(kind, "A");
    rig.replace(CONFIG, "idempotent: true", "idempotent: true, key_lifetime: 1ms");
    rig.dispatch_by_itself("cooldown: 1ms");
    in_doubt(&rig);
    for line in ["run A", "run --all", "dispatch once"] {
        rig.rows(line);
        assert_eq!(rig.received(), 1, "{line}");
    }
    assert_eq!(rig.fields("runs --waiting", "run outcome"), ["1 unknown"]);
    assert_eq!(rig.outcome("retry 1"), "verified");
    assert_sent_twice_and_taken_once(&rig);
}

fn an_accepted_call_stands_when_a_later_one_is_settled_as_not_done(kind: Kind) {
    let rig = Rig::new(kind, "A").with_steps(&["hold", "order"]);
    rig.answer_orders(LOST);
    assert_eq!(rig.outcome("run A"), "unknown");
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.outcome("settle 1 --not-done"), "partial");
    assert_eq!(rig.outcome("run A --again"), "blocked");
    assert_eq!(rig.fields("retry 1", "run outcome"), ["1 verified"]);
    assert_eq!(rig.taken(), ["/hold A 60", "/order A 60"]);
    assert_eq!(rig.received(), 3);
}

fn truthful_settling_doubles_no_order(kind: Kind) {
    let parts: Vec<String> = (0..12).map(|index| format!("P{index:02}")).collect();
    let rig = Rig::new(kind, &parts.join(" ")).with_steps(&["hold", "order"]);
    let mut random = fastrand::Rng::with_seed(7);
    rig.backend.answer_with(move |_| match random.u8(..8) {
        0 => Answer::TakeAndSay("409 Conflict"),
        1 => Answer::Decline("409 Conflict"),
        2 => LANDED,
        3 => LOST,
        4 => REFUSED,
        _ => Answer::Accept,
    });

    let mut rounds = 0;
    while rig.fields("alerts", "state").iter().any(|state| state != "handled") {
        rounds += 1;
        assert!(rounds < 50, "some alerts never got done: {:?}", rig.rows("runs --waiting"));
        rig.rows("run --all --jobs 1");
        for waiting in rig.rows("runs --waiting") {
            let run = &waiting["run"];
            if waiting["outcome"] == "partial" {
                rig.rows(&format!("retry {run}"));
                continue;
            }
            let key = &rig.fields(&format!("calls --run {run}"), "idempotency_key").pop().unwrap();
            let has_landed = rig.backend.taken().iter().any(|call| call.key == *key);
            rig.rows(&format!("settle {run} --{}", if has_landed { "done" } else { "not-done" }));
        }
    }

    let mut taken = HashSet::new();
    for call in rig.taken() {
        assert!(taken.insert(call.clone()), "taken twice: {call}");
    }
    // To settle a script as done is to say that nothing is left to do, even after its first call.
    let path = if kind == Kind::Script { "/hold" } else { "/order" };
    for sku in parts {
        assert!(taken.contains(&format!("{path} {sku} 60")), "{sku} is handled, with no call");
    }
    assert!(rig.rows("audit").iter().any(|entry| fields(entry, "action") == "settle_done"));
}

#[test]
fn a_refused_call_that_a_script_went_past_is_not_made_later() {
    let rig = Rig::idempotent(Kind::Script, "A").with_steps(&["hold", "order"]);
    rig.replace("skills/act/assets/contract.yaml", "/hold", "'try:/hold'");
    rig.backend.answer_with(|call| if call.path == "/hold" { REFUSED } else { LANDED });
    assert_eq!(rig.outcome("run A"), "unknown");
    rig.answer_orders(Answer::Accept);
    assert_eq!(rig.outcome("retry 1"), "verified");
    assert_eq!(rig.taken(), ["/order A 60"]);
}
