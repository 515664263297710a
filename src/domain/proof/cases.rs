//! The machine, case by case: what goes in, and the effects and the outcome that come out.

use super::driver::Next;
use super::setup::{Setup, Shape};
use super::world::{Move, Trouble, World};
use crate::domain::machine::dispatch::{LastRun, Patience, Route, is_due};
use crate::domain::protocol::{Outcome, Reason};

/// Plays a script of moves, and lets the workers finish after each. A `status` or `lost` is the
/// answer to the next call; any other gets 200. It gives each call and lookup, and each run's end.
fn play(setup: Setup, script: &str) -> String {
    let mut world = World::new(&setup, 1, 1, u8::MAX, u8::MAX);
    let (mut seen, mut answers) = (Vec::new(), Vec::new());
    for word in script.split(' ') {
        let chosen = match word {
            "dispatch" => Move::Dispatch { worker: 0, case: 1, with_next: false },
            "approve" => Move::Approve { person: 1, run: 1 },
            "retry" => Move::Retry { person: 0, run: 1, qty: None },
            "settle" => Move::Settle { run: 1 },
            "wait" => Move::Wait,
            "snapshot" => Move::Snapshot { is_fresh: true },
            "unbind" => Move::Trouble(Trouble::Rebind),
            change if change.starts_with(['+', '-']) => {
                Move::Trouble(Trouble::NeedChanges { case: 1, by: change.parse().unwrap() })
            }
            answer => {
                answers.push(answer.parse::<u16>().ok());
                continue;
            }
        };
        if !world.play(&setup, chosen) {
            seen.push(format!("no {word}"));
        }
        while let Some(job) = world.jobs.first() {
            match &job.next {
                Next::OnWire(requests, _) => {
                    seen.push(format!("send/{} {}", requests[0].index, requests[0].qty));
                    let status = if answers.is_empty() { Some(200) } else { answers.remove(0) };
                    world.deliver(&setup, 0, status.is_none_or(|status| status == 200), status);
                    continue;
                }
                Next::LookUp(call) => seen.push(format!("find{}", call.path)),
                Next::Step(_) => {}
            }
            world.work(&setup, 0);
        }
    }
    let ends = world
        .ledger
        .runs
        .values()
        .map(|run| format!("{} {}", run.outcome, run.reason.as_ref().unwrap().code()));
    format!("{}: {}", seen.join(", "), Vec::from_iter(ends).join(", "))
}

#[test]
fn inputs_give_these_effects() {
    let [call, script, plan, _, steps] = Shape::ALL.map(Setup::of);
    let (dear, keyed) = (Setup { need: 150, ..call }, Setup { is_idempotent: true, ..call });
    let mut wrong = Vec::new();
    for (setup, moves, expected) in [
        (call, "dispatch", "send/0 50: unverified no_checks"),
        (call, "400 dispatch", "send/0 50: failed no_effect"),
        (
            call,
            "lost dispatch dispatch retry",
            "send/0 50, no dispatch, no retry: unknown may_have_landed",
        ),
        (keyed, "lost dispatch dispatch", "send/0 50, send/0 50: unverified no_checks"),
        (keyed, "503 dispatch unbind retry", "send/0 50, no retry: unknown may_have_landed"),
        (keyed, "503 dispatch -20 retry", "send/0 50: unknown source_changed"),
        // The source is read before each intent, and the snapshot's amount stands while more is needed.
        (call, "-20 dispatch", ": blocked source_changed"),
        (call, "+10 dispatch", "send/0 50: unverified no_checks"),
        (dear, "dispatch +10 snapshot approve", "send/0 150: unverified no_checks"),
        (dear, "dispatch -20 approve", ": needs_approval needs_approval"),
        (dear, "dispatch -20 approve approve", "send/0 130: unverified no_checks"),
        (dear, "dispatch unbind approve", ": blocked approval_void"),
        (script, "200 400 dispatch", "send/0 50, send/1 50: unknown script_failed_after_call"),
        (
            plan,
            "200 400 dispatch retry",
            "send/0 50, send/1 50, send/1 50: verified no_node_applies",
        ),
        (steps, "lost dispatch", "send/0 50, find/0, send/1 50: unverified no_checks"),
        (steps, "200 400 dispatch", "send/0 50, send/1 50: partial step_refused"),
        (steps, "503 dispatch", "send/0 50, find/0: unknown may_have_landed"),
        (
            steps,
            "503 dispatch wait dispatch",
            "send/0 50, find/0, find/0, send/0 50, send/1 50: unverified no_checks",
        ),
        (
            steps,
            "503 dispatch wait -20 snapshot dispatch",
            "send/0 50, find/0, find/0: blocked outdated",
        ),
    ] {
        let played = play(setup, moves);
        if played != expected {
            wrong.push(format!("{:?} `{moves}` gives `{played}`", setup.shape));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn a_lookup_that_never_finds_a_call_is_believed_four_times() {
    let played = play(
        Setup::of(Shape::Steps),
        &("503 ".repeat(9) + "dispatch" + &" wait dispatch".repeat(6)),
    );
    assert_eq!(played.matches("send").count(), 5, "{played}");
    assert!(played.ends_with("no dispatch: unknown only_by_hand"), "{played}");
}

#[test]
fn dispatch_tries_again_only_with_a_reason_to() {
    use Outcome::*;
    use std::time::Duration;
    let patience = Patience { cooldown: Duration::from_mins(5), failures: 3 };
    let changed = Some(Reason::SourceChanged { changes: String::new() });
    for (outcome, reason, minutes, is_unchanged, alike, expected) in [
        (Blocked, None, 60, true, 1, false),
        (Blocked, None, 0, false, 1, true),
        (Blocked, changed.clone(), 0, true, 1, false),
        (Blocked, changed, 5, true, 1, true),
        (Failed, None, 4, true, 1, false),
        (Failed, None, 5, true, 2, true),
        (Failed, None, 19, true, 4, false),
        (Failed, None, 20, true, 4, true),
        (Failed, Some(Reason::Interrupted), 0, true, 1, true),
        (Rejected, None, 999, false, 1, false),
    ] {
        let waited = Duration::from_mins(minutes);
        let (was_by_model, was_refused, called_failing) = (false, true, false);
        let last = LastRun {
            outcome,
            reason,
            waited,
            was_by_model,
            is_unchanged,
            alike,
            was_refused,
            called_failing,
        };
        assert_eq!(
            is_due(Route::Open, Some(&last), patience),
            expected,
            "{outcome} after {minutes}"
        );
        assert!(!is_due(Route::Failing, Some(&last), patience));
    }
}
