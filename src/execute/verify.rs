//! Puts a result to the contract's checks.

use anyhow::Result;
use serde_json::Value;

use super::{Ending, Run};
use crate::protocol::{Fields, Outcome, Step};
use crate::skill::Contract;
use crate::words::tr;

/// A false check is `failed` only where nothing was called. Otherwise the effect may be there all the same.
/// `refusal` tells of a script's call that was refused beside others that were not.
pub fn check(
    run: &Run,
    contract: &Contract,
    scope: &Fields,
    result: Value,
    may_have_effect: bool,
    refusal: Option<String>,
) -> Result<Ending> {
    let mut scope = scope.clone();
    scope.insert("result".to_owned(), result.clone());
    let verdicts: Vec<_> =
        contract.checks.iter().map(|check| (check.text(), check.holds(&scope))).collect();
    let (held, total) =
        (verdicts.iter().filter(|(_, verdict)| *verdict == Ok(true)).count(), verdicts.len());
    let (outcome, reason) = match verdicts.iter().find(|(_, verdict)| *verdict == Ok(false)) {
        Some((check, _)) if may_have_effect => {
            (Outcome::Unknown, tr!("The call was accepted, but the check {check} is false.", check))
        }
        Some((check, _)) => {
            (Outcome::Failed, tr!("Nothing was called, and the check {check} is false.", check))
        }
        None if held == 0 && refusal.is_some() => {
            (Outcome::Unknown, tr!("It may be only partly done, and no check decided."))
        }
        None if total == 0 => (Outcome::Unverified, tr!("Done; the contract has no checks.")),
        None if held < total => (
            Outcome::Unverified,
            tr!("Done; {count} of {total} checks could not decide.", count = total - held, total),
        ),
        None => (Outcome::Verified, tr!("Done; {held} of {total} checks hold.", held, total)),
    };
    let reason = refusal.map(|refusal| format!("{reason} {refusal}")).unwrap_or(reason);
    let note = |(check, verdict): &(&str, Result<bool, String>)| match verdict {
        Ok(true) => tr!("holds: {check}", check),
        Ok(false) => tr!("false: {check}", check),
        Err(why) => tr!("undecided: {check} ({why})", check, why),
    };
    let ending = Ending { result, ..Ending::new(outcome, reason) };
    run.trace(
        Step::Verify,
        ending.status(),
        tr!("{held} of {total} checks hold", held, total),
        verdicts.iter().map(note).collect(),
    )?;
    Ok(ending)
}
