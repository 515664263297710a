//! What a fresh read of the source means for a call that was worked out from a snapshot.

use serde_json::Value;

use crate::domain::gate::{self, Cleared, Facts, Proposal, Stopped, UNMET, Worksheet};
use crate::domain::ledger::Shown;
use crate::domain::protocol::{Fields, Reason};
use crate::domain::skill::{AWAITED, NEXT_ORDER};
use crate::support::words::Text;

/// How long a read of the source counts as fresh.
pub const FRESH_FOR: std::time::Duration = std::time::Duration::from_secs(1);
const CHANGES_SHOWN: usize = 8;

/// What the source holds just now of what one call reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Fresh {
    /// It is known to be as in the snapshot, or `recheck` is off.
    AsInSnapshot,
    Scope(Fields),
    Gone,
    Unreadable(Text),
}

impl Fresh {
    /// `base` with the source's values. None if they are no news.
    pub(super) fn over(&self, base: &Fields, key: &str) -> Result<Option<Fields>, Reason> {
        match self {
            Self::AsInSnapshot => Ok(None),
            Self::Gone => Err(Reason::SourceChanged { changes: format!("{key} → null") }),
            Self::Unreadable(why) => Err(Reason::RecheckFailed { why: why.clone() }),
            Self::Scope(fresh) => {
                let mut scope = base.clone();
                scope.shift_remove(UNMET);
                for (name, value) in fresh {
                    // What the engine adds to a row is not the source's to change.
                    match (scope.get_mut(name), value) {
                        (Some(Value::Object(row)), Value::Object(now)) => {
                            let is_data = |name: &str| name != AWAITED && name != NEXT_ORDER;
                            row.extend(now.clone().into_iter().filter(|(name, _)| is_data(name)));
                        }
                        _ => _ = scope.insert(name.clone(), value.clone()),
                    }
                }
                Ok(Some(scope))
            }
        }
    }
}

pub(super) fn source_changed(sheet: &Worksheet, now: &Fields) -> Reason {
    let changes = gate::differences(sheet, now).into_iter().take(CHANGES_SHOWN);
    let changes = changes.map(|change| change.to_string());
    let unmet = now.get(UNMET).map(crate::domain::protocol::text_of);
    Reason::SourceChanged { changes: Vec::from_iter(changes.chain(unmet)).join(", ") }
}

/// The source differs from the snapshot, so the gate must work the action out again from these.
pub struct SecondLook {
    pub facts: Facts,
    pub proposal: Proposal,
    /// Where nobody was shown a call, the snapshot's stands for it.
    by_snapshot: Option<Shown>,
    changed: Stopped,
}

impl SecondLook {
    /// None if the first verdict stands.
    pub fn at(
        facts: &Facts,
        proposal: &Proposal,
        Cleared { draft, .. }: &Cleared,
        fresh: &Fresh,
    ) -> Result<Option<Self>, Stopped> {
        let stop = |reason| draft.sheet.clone().stop(reason);
        let Some(scope) = fresh.over(&facts.scope, &facts.key).map_err(stop)? else {
            return Ok(None);
        };
        if gate::differences(&draft.sheet, &scope).is_empty() && !scope.contains_key(UNMET) {
            return Ok(None);
        }
        let mut proposal = proposal.clone();
        let by_snapshot = proposal.shown.is_none().then(|| draft.shown());
        if by_snapshot.is_some() {
            proposal = Proposal { shown: None, ..proposal.with_shown(by_snapshot.clone()) };
        }
        let changed = stop(source_changed(&draft.sheet, &scope));
        Ok(Some(Self { facts: Facts { scope, ..facts.clone() }, proposal, by_snapshot, changed }))
    }

    /// From what the gate made of its facts and proposal.
    pub fn conclude(self, verdict: Result<Cleared, Stopped>) -> Result<Cleared, Stopped> {
        let stands = |cleared: &Cleared| {
            self.by_snapshot.as_ref().is_none_or(|old| old.covers(&cleared.draft.shown()))
        };
        verdict.ok().filter(stands).ok_or(self.changed)
    }
}
