//! Puts a result to a contract's checks.

use super::Ending;
use crate::domain::expr::{Expr, Scope};
use crate::domain::protocol::{Outcome, Reason, Step, Time, TraceEvent};
use crate::support::words::{Text, text};

/// Where something was called, whatever is not a checked success is `unknown`: the reply may be an
/// error or a login page, and the effect may be there all the same. `scope` holds `result`.
pub fn verify(
    checks: &[Expr],
    scope: &impl Scope,
    has_effect: bool,
    now: Time,
) -> (Ending, TraceEvent) {
    let verdicts: Vec<(&str, Result<bool, Text>)> =
        checks.iter().map(|check| (check.text(), check.holds(scope))).collect();
    let first = |fits: fn(&Result<bool, Text>) -> bool| {
        verdicts.iter().find(|(_, verdict)| fits(verdict)).map(|(check, _)| check.to_string())
    };
    let total = verdicts.len();
    let held = verdicts.iter().filter(|(_, verdict)| *verdict == Ok(true)).count();
    let (outcome, reason) = match (first(|verdict| *verdict == Ok(false)), first(Result::is_err)) {
        (Some(check), _) if has_effect => (Outcome::Unknown, Reason::CheckFalse { check }),
        (Some(check), _) => (Outcome::Failed, Reason::CheckFalseUncalled { check }),
        (_, Some(check)) if has_effect => (Outcome::Unknown, Reason::CheckUndecided { check }),
        (_, Some(_)) => (Outcome::Unverified, Reason::Undecided { count: total - held, total }),
        _ if total == 0 => (Outcome::Unverified, Reason::NoChecks),
        _ => (Outcome::Verified, Reason::Done { held, total }),
    };
    let notes = verdicts.iter().map(|(check, verdict)| match verdict {
        Ok(true) => text!("holds: {check}", check),
        Ok(false) => text!("false: {check}", check),
        Err(why) => text!("undecided: {check} ({why})", check, why),
    });
    let detail = text!("{held} of {total} checks hold", held, total);
    let step = TraceEvent::new(Step::Verify, outcome.status(), detail, now);
    (Ending::new(outcome, reason), step.with_notes(notes.collect()))
}
