//! A retry, a resend, a later step and an approval each meet the gate afresh.

use super::rig::{Kind, LOST, REFUSED, Rig};
use crate::backend::Answer;

for_kinds!([Http, Script, Plan]:
    a_skill_that_is_no_candidate_is_not_retried,
    a_skill_that_is_no_candidate_is_not_resent,
    a_skill_that_is_no_candidate_cannot_be_approved,
);
for_kinds!([Script, Plan]: a_skill_that_is_no_candidate_stays_half_done);

type Change = fn(&Rig);

/// The ways in which `act` stops being a candidate for part A.
const WITHDRAWALS: [(&str, Change); 3] = [
    ("unbound", |rig| {
        rig.ok("unbind A");
        rig.ok("build");
    }),
    ("retired", |rig| {
        rig.ok("skill retire act");
    }),
    ("a requirement fails", |rig| rig.update("A", "material_risk = 'frozen'")),
];

fn a_skill_that_is_no_candidate_is_not_retried(kind: Kind) {
    for (how, withdraw) in WITHDRAWALS {
        let rig = Rig::new(kind, "A");
        rig.answer_orders(REFUSED);
        assert_eq!(rig.outcome("run A"), "failed");
        rig.answer_orders(Answer::Accept);
        withdraw(&rig);
        assert_eq!(rig.outcome("retry 1"), "blocked", "{how}");
        assert!(rig.taken().is_empty(), "{how}");
    }
}

fn a_skill_that_is_no_candidate_is_not_resent(kind: Kind) {
    for (how, withdraw) in WITHDRAWALS {
        let rig = Rig::idempotent(kind, "A");
        rig.answer_orders(LOST);
        assert_eq!(rig.outcome("run A"), "unknown");
        rig.answer_orders(Answer::Accept);
        withdraw(&rig);
        for line in ["run --all", "retry 1"] {
            rig.attempt(line);
            assert_eq!(rig.received(), 1, "{how}: {line}");
        }
        assert_eq!(rig.fields("runs --waiting", "run outcome"), ["1 unknown"], "{how}");
    }
}

fn a_skill_that_is_no_candidate_cannot_be_approved(kind: Kind) {
    for (how, withdraw) in WITHDRAWALS {
        let rig = Rig::new(kind, "A");
        rig.update("A", "safety_stock = 2040");
        assert_eq!(rig.outcome("run A"), "needs_approval");
        withdraw(&rig);
        assert_eq!(rig.outcome("approve 1"), "blocked", "{how}");
        assert_eq!(rig.received(), 0, "{how}");
    }
}

fn a_skill_that_is_no_candidate_stays_half_done(kind: Kind) {
    for (how, withdraw) in WITHDRAWALS {
        let rig = Rig::new(kind, "A").with_steps(&["hold", "order"]);
        rig.answer_orders(LOST);
        assert_eq!(rig.outcome("run A"), "unknown");
        assert_eq!(rig.outcome("settle 1 --not-done"), "partial");
        rig.answer_orders(Answer::Accept);
        withdraw(&rig);
        rig.attempt("retry 1");
        assert_eq!(rig.taken(), ["/hold A 60"], "{how}");
        assert_eq!(rig.fields("runs --waiting", "run outcome"), ["1 partial"], "{how}");
    }
}
