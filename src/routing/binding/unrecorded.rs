//! Keeps the record of a binding change though the state fails just as the source takes it.
//!
//! No transaction spans both databases. So the change is first put aside in the state, then the
//! source commits, and then it is recorded. If that last step fails, the next holder of the build
//! lock makes up for it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::history::{self, Edit, Origin, Place};
use super::{selection, slots};
use crate::data::source::Source;
use crate::data::store::{self, Store};
use crate::domain::bkn::Network;
use crate::domain::protocol::Target;
use crate::support::failure;

const SETTING: &str = "unrecorded_binding";

#[derive(Serialize, Deserialize)]
pub struct Unrecorded {
    pub change: i64,
    edits: Vec<Edit>,
}

impl Unrecorded {
    pub(super) async fn save(store: &Store, origin: &Origin<'_>, edits: Vec<Edit>) -> Result<Self> {
        let mut tx = store.begin().await?;
        let saved = Self { change: history::begin(&mut tx, origin).await?, edits };
        tx.set(SETTING, &serde_json::to_string(&saved)?).await?;
        tx.commit().await?;
        Ok(saved)
    }

    pub async fn find(store: &Store) -> Result<Option<Self>> {
        let Some(text) = store::setting(store, SETTING).await? else { return Ok(None) };
        Ok(Some(serde_json::from_str(&text)?))
    }

    pub(super) async fn record(&self, store: &Store) -> Result<()> {
        let mut tx = store.begin().await?;
        history::complete(&mut tx, self.change, &self.edits).await?;
        tx.unset(SETTING).await?;
        tx.commit().await
    }

    /// Records it if the source took it, and otherwise drops it.
    pub async fn settle(&self, store: &Store, network: &Network, source: &Source) -> Result<()> {
        if self.was_taken(network, source).await? {
            return self.record(store).await;
        }
        let mut tx = store.begin().await?;
        history::discard(&mut tx, self.change).await?;
        tx.unset(SETTING).await?;
        tx.commit().await
    }

    /// The source took all rows or none. Others may have edited some since, so most rows decide.
    async fn was_taken(&self, network: &Network, source: &Source) -> Result<bool> {
        let mut session = source.read().await?;
        let mut as_before = 0;
        let edits: Vec<_> = self.edits.iter().filter(|edit| edit.place == Place::Source).collect();
        for edit in &edits {
            let target = Target::new(&edit.object_type, &edit.key);
            let (kind, instance) = match selection::by_key(&mut session, network, &target).await {
                Ok(found) => found,
                Err(error) if failure::is_ours(&error) => return Err(error),
                // The instance has gone since.
                Err(_) => continue,
            };
            let now = slots::in_source(&mut session, network, kind, &instance.row).await?;
            if slots::skills(&now) == slots::skills(&edit.before) {
                as_before += 1;
            }
        }
        Ok(as_before * 2 < edits.len())
    }
}
