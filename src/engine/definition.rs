//! A workspace's files, read together, and what its first command sets up.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::alert::Rule;
use crate::bkn::Network;
use crate::config::{self, Config};
use crate::protocol::Problem;
use crate::skill::Package;
use crate::source::{self, Source};
use crate::store::Store;
use crate::words::tr;
use crate::{files, graph};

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
        let network = Network::load(&root, &vars, problems);
        Ok(config.map(|config| Self { config, network }))
    }

    /// A new state database knows of no order, so against live backends it would send them all again.
    pub async fn guard_record(&self) -> Result<()> {
        let Config { root, state, backends, .. } = &self.config;
        let marker = root.join(config::STATE_FOLDER).join("has-record");
        let exists = Store::exists(state).await?;
        if !backends.all_mock() && exists && !marker.exists() {
            // A workspace that cannot be written to does without.
            std::fs::create_dir_all(root.join(config::STATE_FOLDER))
                .and_then(|()| std::fs::write(&marker, ""))
                .ok();
        }
        ensure!(
            backends.all_mock() || exists || !marker.exists(),
            "the state database {} is missing, and with it the record of what was ordered; restore it or mend `state`, \
             or delete {} to start with no record",
            state,
            marker.display()
        );
        Ok(())
    }

    /// Creates the source if this is a new workspace, learns its link tables, and compiles the rules.
    pub async fn set_up(&mut self, store: &Store, source: &Source) -> Result<Vec<Rule>> {
        if let Some(file) = source.file().filter(|file| !file.exists()) {
            let _alone = store.lock("build").await?;
            // A source that has gone missing is not seeded again: the next snapshot would resolve every alert.
            if !file.exists() && graph::latest(store).await?.is_none() {
                Problem::refuse(&source::create(file, &self.config, &self.network).await?)?;
            }
        }
        // With the source out of reach the record can still be read. `build` and `check` say what is wrong.
        if let Ok(mut session) = source.read().await {
            source::describe(&mut session, &mut self.network).await.ok();
            session.commit().await.ok();
        }
        let mut problems = Vec::new();
        let rules = Rule::all(&self.config, &self.network, &mut problems);
        Problem::refuse(&problems)?;
        Ok(rules)
    }
}

/// The packages in `skills/`, each with its folder's name in the workspace.
pub fn skill_folders(root: &Path) -> Result<Vec<(String, Result<Package>)>> {
    let parent = root.join("skills");
    let folders = if parent.is_dir() {
        Package::folders_in(&parent).context("cannot read skills/")?
    } else {
        Vec::new()
    };
    Ok(folders
        .iter()
        .map(|folder| (files::relative_name(root, folder), Package::from_folder(folder)))
        .collect())
}
