//! A workspace's files, read together, and what its first command sets up.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::edits::{Account, Wording};
use crate::config::{self, Config};
use crate::data::graph;
use crate::data::source::{self, Source};
use crate::data::store::{self, Store};
use crate::domain::bkn::Network;
use crate::domain::protocol::Problem;
use crate::domain::skill::Package;
use crate::routing::alert::Rule;
use crate::routing::workspace::{IN_FORCE, Workspace};
use crate::support::files;
use crate::support::words::tr;

/// In the state's folder: the meaning that this folder's files had when they were last opened.
const LAST_OPENED: &str = "definition";

pub struct Definition {
    pub config: Config,
    pub network: Network,
}

impl Definition {
    /// None if the config is not even YAML.
    pub fn load(root: &Path, problems: &mut Vec<Problem>) -> Result<Option<Self>> {
        // Through any link, as the name of a replication slot comes from the path.
        let root = root.canonicalize().or(std::path::absolute(root))?;
        ensure!(
            root.join(config::FILE).exists(),
            tr!(
                "{folder} is not a workspace: it has no {file}. Make one with `signalbox init DIR`, name one with -C DIR, or try `signalbox demo`",
                folder = root.display(),
                file = config::FILE
            )
        );
        let config = Config::load(&root, problems);
        let vars = config.as_ref().map(|config| config.vars.clone()).unwrap_or_default();
        let mut network = Network::load(&root, &vars, problems);
        let rules = config.iter().flat_map(|config| &config.alerts);
        network.watched = rules.map(|rule| rule.object_type.text.clone()).collect();
        Ok(config.map(|config| Self { config, network }))
    }

    /// A new state database knows of no order, so against live backends it would send them all again.
    pub async fn guard_record(&self) -> Result<()> {
        let Config { root, state, backends, .. } = &self.config;
        if backends.all_mock() {
            return Ok(());
        }
        let folder = root.join(config::STATE_FOLDER);
        // The second outlives the loss of the whole folder.
        let markers = [folder.join("has-record"), root.join(".signalbox-has-record")];
        if Store::exists(state).await? {
            for marker in markers.iter().filter(|marker| !marker.exists()) {
                leave_note(marker, "");
            }
            return Ok(());
        }
        let marker =
            &markers[usize::from(!folder.join(LAST_OPENED).exists() && !markers[0].exists())];
        ensure!(
            !marker.exists(),
            "the state database {state} is missing, and with it the record of what was ordered; \
             restore it or mend `state`, or delete {} to start with no record",
            marker.display()
        );
        Ok(())
    }

    /// Creates the source if this is a new workspace, learns its columns, and compiles the rules.
    pub async fn set_up(&mut self, store: &Store, source: &Source) -> Result<Vec<Rule>> {
        if let Some(file) = source.file().filter(|file| !file.exists()) {
            let _alone = store.lock("build").await?;
            // A source that has gone missing is not seeded again: the next snapshot would resolve every alert.
            if !file.exists() && graph::latest(store).await?.is_none() {
                Problem::refuse(&source::create(file, &self.config, &self.network).await?)?;
            }
        }
        self.learn_columns(source, Some(store)).await?;
        let mut problems = Vec::new();
        let rules = Rule::all(&self.config, &self.network, &mut problems);
        let projection = self.config.compile_projection(&self.network, &mut problems);
        self.network.projection = projection.map(std::sync::Arc::new);
        Problem::refuse(&problems)?;
        Ok(rules)
    }

    /// Asks the source what its link tables have, and works out which columns are to be read.
    pub async fn learn_columns(&mut self, source: &Source, store: Option<&Store>) -> Result<()> {
        // With the source out of reach the record can still be read. `build` and `check` say what is wrong.
        if let Ok(mut session) = source.read().await {
            source::describe(&mut session, &mut self.network).await.ok();
            session.commit().await.ok();
        }
        super::columns::read_those_in_use(&self.config, &mut self.network, store).await
    }
}

/// A workspace that cannot be written to does without.
fn leave_note(file: &Path, text: &str) {
    file.parent().map(std::fs::create_dir_all);
    std::fs::write(file, text).ok();
}

/// Files that were edited here come into force. Those that another machine has outdated do not.
pub async fn put_in_force(workspace: &Workspace, actor: &str) -> Result<()> {
    let (store, meaning) = (&workspace.store, &workspace.meaning);
    let note = workspace.config.root.join(config::STATE_FOLDER).join(LAST_OPENED);
    let is_edited = std::fs::read_to_string(&note).ok().as_ref() != Some(meaning);
    let wording = Wording::of(&workspace.config, &workspace.network);
    let in_force = store::setting(store, IN_FORCE).await?;
    if in_force.as_ref().is_none_or(|in_force| is_edited && in_force != meaning) {
        let _no_build = store.lock(super::build::BUILD_LOCK).await?;
        // Another process may have taken up the same edit meanwhile.
        let account = match store::setting(store, IN_FORCE).await? {
            Some(earlier) if earlier != *meaning => {
                Some(Box::pin(Account::of(workspace, &wording)).await?)
            }
            _ => None,
        };
        let mut tx = store.begin().await?;
        tx.set(IN_FORCE, meaning).await?;
        wording.save(&mut tx).await?;
        if let Some(account) = account {
            account.record(&mut tx, actor).await?;
        }
        tx.commit().await?;
    } else if in_force.as_ref() == Some(meaning) && Wording::in_force(store).await?.is_none() {
        let save = async {
            let mut tx = store.begin().await?;
            wording.save(&mut tx).await?;
            tx.commit().await
        };
        // The record can be read even where it cannot be written.
        save.await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
    }
    if is_edited {
        leave_note(&note, meaning);
    }
    Ok(())
}

/// The packages in `skills/`, each with its folder's name in the workspace.
pub fn skill_folders(root: &Path) -> Result<Vec<(String, Result<Package>)>> {
    let parent = root.join("skills");
    let folders = if parent.is_dir() {
        Package::folders_in(&parent).with_context(|| tr!("cannot read skills/"))?
    } else {
        Vec::new()
    };
    Ok(folders
        .iter()
        .map(|folder| (files::relative_name(root, folder), Package::from_folder(folder)))
        .collect())
}
