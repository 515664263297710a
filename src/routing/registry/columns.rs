//! Which columns the registry's skills need from the source.

use anyhow::Result;

use super::{Registry, entry, versions};
use crate::data::store::Store;
use crate::domain::skill::{Loaded, Package};
use crate::support::words::{Text, text};

impl Registry {
    /// Every version that was ever published, since each one's actions are followed by its contract.
    pub async fn ever_published(store: &Store) -> Result<Vec<(String, Package)>> {
        let mut packages = Vec::new();
        for entry in versions().push("AND v.was_published = 1").map(store, entry).await? {
            let package = Self::stored_package(store, &entry).await?;
            packages.push((entry.id, package));
        }
        Ok(packages)
    }

    /// A skill that was published a moment ago must not take an unread column for a blank.
    pub fn why_not_read(&self, loaded: &Loaded) -> Option<Text> {
        let contract = loaded.skill.contract.as_ref().filter(|_| self.network.reads_on_demand())?;
        let routed = self.network.types_with_rules_or_skills();
        let column = self.network.first_unread(&contract.columns(&self.network, &routed))?;
        Some(text!("It uses {column}, which is not read from the source yet.", column))
    }
}
