//! Keeps the search index up with the registry. It is a cache on this machine, and is made again if it is deleted.

use std::fs::{self, File};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Registry;
use super::{current_versions, entry};
use crate::config::STATE_FOLDER;
use crate::data::store::{self, Tx};
use crate::domain::protocol::SkillState;
use crate::domain::skill::{Entry, Traits};
use crate::routing::search::{Document, Index};

/// Its number rises with any change to what is indexed, or how.
const FOLDER: &str = "skill-index-2";
/// The setting that is drawn anew with each change to the registry.
pub const STAMP: &str = "registry_stamp";

/// What the index holds of a skill's current version.
#[derive(Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub state: SkillState,
    pub description: String,
    pub object_type: Option<String>,
    pub folder: String,
    pub traits: Traits,
}

/// The index, with the stamp of the registry that it is for.
pub type Catalogue = tokio::sync::Mutex<Option<(String, Arc<Index>)>>;

pub(super) async fn mark_changed(tx: &mut Tx) -> Result<()> {
    tx.set(STAMP, &uuid::Uuid::new_v4().to_string()).await
}

impl Registry {
    pub(super) async fn index(&self) -> Result<Arc<Index>> {
        let stamp = store::setting(&self.store, STAMP).await?.unwrap_or_default();
        let mut held = self.catalogue.lock().await;
        if let Some((_, index)) = held.as_ref().filter(|(of, _)| *of == stamp) {
            return Ok(Arc::clone(index));
        }
        let folder = self.config.root.join(STATE_FOLDER).join(FOLDER);
        let opened = async {
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.with_extension("lock"))?;
            let _alone = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
            let index = Index::open(Some(&folder))?;
            if stamp.is_empty() || index.stamp()?.as_ref() != Some(&stamp) {
                self.bring_up(&index, &stamp).await?;
            }
            anyhow::Ok(Arc::new(index))
        };
        let index = opened.await.with_context(|| {
            format!("cannot use the search index; it is safe to delete {}", folder.display())
        })?;
        Ok(Arc::clone(&held.insert((stamp, index)).1))
    }

    async fn bring_up(&self, index: &Index, stamp: &str) -> Result<()> {
        let (mut stale, mut writer) = (index.keys()?, index.writer()?);
        for entry in current_versions().push("ORDER BY s.id").map(&self.store, entry).await? {
            let key = format!("{} {} {}", entry.id, entry.state, entry.digest);
            if !stale.remove(&key) {
                writer.add(self.document(key, entry).await?)?;
            }
        }
        stale.iter().for_each(|key| writer.remove(key));
        writer.commit(stamp)
    }

    async fn document(&self, key: String, entry: Entry) -> Result<Document> {
        let skill = self.read(&entry).await?.skill;
        let (name, keywords) = (skill.id.replace('_', " "), &skill.traits.keywords);
        let heading = format!("{name}: {} {keywords}", entry.description).trim_end().to_owned();
        let card = Card::of(entry, &skill);
        Ok(Document {
            key,
            heading,
            body: skill.instructions,
            data: serde_json::to_string(&card)?,
            group: card.id,
        })
    }
}

impl Card {
    pub fn of(
        Entry { id, state, description, object_type, folder, .. }: Entry,
        skill: &super::Skill,
    ) -> Self {
        let mut traits = skill.traits.clone();
        traits
            .programs
            .extend(skill.contract.iter().flat_map(|contract| contract.programs()).cloned());
        Self { id, state, description, object_type, folder, traits }
    }
}
