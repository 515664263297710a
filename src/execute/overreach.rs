//! Valid calls that go beyond what a policy was asked to do, and so wait for a person.

use anyhow::Result;

use super::{Executor, Ruling, Run};
use crate::alert::MANUAL;
use crate::protocol::Time;
use crate::store::sql;
use crate::words::tr;

impl Executor {
    /// Why it needs approval. `unanchored` are the policy's slot values in a line that the run's key is no part of.
    pub(super) async fn overreach(
        &self,
        run: &Run,
        ruling: &Ruling,
        unanchored: &[(String, String)],
    ) -> Result<Option<String>> {
        let (view, key) = (self.view(ruling.snapshot), &run.key);
        for (name, value) in unanchored {
            let other = value.trim();
            if other != key && view.get(&run.object_type, other).await?.is_some() {
                return Ok(Some(tr!(
                    "It needs approval, as {name} names {other}, and this run is for {key}.",
                    name,
                    other,
                    key
                )));
            }
        }
        if ruling.proposal.from_outside && !self.has_waking_alert(run).await? {
            return Ok(Some(tr!(
                "It needs approval, as an outside agent asks, and {key} has no alert or only snoozed ones.",
                key
            )));
        }
        Ok(None)
    }

    /// The manual alert that a claim opens does not count.
    async fn has_waking_alert(&self, run: &Run) -> Result<bool> {
        let query = "SELECT COUNT(*) FROM alerts WHERE object_type = $1 AND key = $2 AND resolved_at IS NULL
                        AND rule <> $3 AND (snoozed_until IS NULL OR snoozed_until <= $4)";
        Ok(sql!(query, &run.object_type, &run.key, MANUAL, Time::now()).count(&self.store).await?
            > 0)
    }
}
