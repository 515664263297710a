//! Backup and reset.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::build::{Builder, HAS_IMPORTS};
use crate::action::mock;
use crate::action::runner::{calls, holds};
use crate::config::{self, Config, STATE_FOLDER};
use crate::data::source;
use crate::data::store::{self, Store};
use crate::domain::protocol::{BackupReport, BuildReport, Fields, Problem, Role};
use crate::routing::workspace::Workspace;
use crate::support::files;
use crate::support::words::tr;

const DEFINITIONS: [&str; 5] = ["config", "bkn", "skills", "assets", "agent.json"];

/// The copy is itself a workspace. It appears whole or not at all.
pub async fn backup(builder: Builder<'_>, role: Role, folder: &Path) -> Result<BackupReport> {
    let (config, folder) =
        (&builder.workspace.config, backup_folder(builder.workspace, role, folder)?);
    let is_free =
        !folder.exists() || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, tr!("{folder} is not empty; name a new folder", folder = folder.display()));
    let (mut copied, outside): (Vec<_>, Vec<_>) =
        config.named_files().into_iter().partition(|path| inside(config, path).is_some());
    copied.extend(DEFINITIONS.map(|name| config.root.join(name)));
    ensure!(
        !copied.iter().any(|path| folder.starts_with(path)),
        tr!("a backup cannot go inside a folder that it copies")
    );
    let parent = folder.parent().context("a backup needs a folder of its own")?;
    fs::create_dir_all(parent)?;
    let draft = files::private_folder_in(parent)?;
    let place_of = |file: &Path| -> Result<_> {
        let place = inside(config, file).map(|inside| draft.path().join(inside));
        place.iter().try_for_each(|place| fs::create_dir_all(place.parent().unwrap_or(place)))?;
        Ok(place)
    };

    // No build or binding change can fall between the copies of the two databases.
    let _alone = builder.lock().await?;
    let ledger = mock::Ledger::of_workspace(&config.root);
    copied.extend(ledger.file().map(Path::to_owned));
    let entries = copied.iter().filter(|path| path.exists());
    for entry in entries.flat_map(|path| WalkDir::new(path).follow_links(true)) {
        let entry = entry?;
        let is_database =
            builder.source.file().into_iter().chain(config.state.file()).any(|file| {
                entry
                    .path()
                    .as_os_str()
                    .as_encoded_bytes()
                    .starts_with(file.as_os_str().as_encoded_bytes())
            });
        match place_of(entry.path())?.filter(|_| !is_database) {
            Some(place) if entry.file_type().is_dir() => fs::create_dir_all(place)?,
            Some(place) if !place.exists() => drop(fs::copy(entry.path(), place)?),
            _ => {}
        }
    }
    let state_copy = match config.state.file() {
        Some(file) => place_of(file)?.unwrap_or(draft.path().join("state.db")),
        // The copy gets a file of its own, or opening it would reach the live record.
        None => {
            let (settings, state) =
                (draft.path().join(config::FILE), format!("{STATE_FOLDER}/state.db"));
            fs::write(
                &settings,
                config::with_state(&fs::read_to_string(&settings)?, &format!("sqlite:{state}"))?,
            )?;
            draft.path().join(state)
        }
    };
    builder.workspace.store.copy_to(&state_copy).await?;
    let copy = Store::open(&config::StateAddress::Sqlite(state_copy.clone())).await?;
    holds::mark_as_backup(&copy).await.and(copy.close().await)?;
    fs::remove_dir_all(state_copy.with_extension("locks"))?;
    let source_copy = builder.source.file().map(place_of).transpose()?.flatten();
    if let Some(place) = &source_copy {
        builder.source.copy_to(place).await?;
        files::keep_private(place, true);
    }
    // They stay private when the backup's contents are copied back into a workspace.
    files::keep_private(&draft.path().join(STATE_FOLDER), true);
    fs::rename(draft.path(), &folder)
        .with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(BackupReport {
        folder: folder.display().to_string(),
        snapshot: builder.workspace.snapshot().await?.version,
        source_included: source_copy.is_some(),
        left_out: outside.iter().map(|path| path.display().to_string()).collect(),
    })
}

/// Its path from the top of the workspace, if it lies there.
fn inside<'p>(config: &Config, path: &'p Path) -> Option<&'p Path> {
    let inside = path.strip_prefix(&config.root).ok();
    inside.filter(|inside| !inside.components().any(|part| part == Component::ParentDir))
}

/// A token's holder may not write just anywhere on the server.
fn backup_folder(workspace: &Workspace, role: Role, asked: &Path) -> Result<PathBuf> {
    if role == Role::Owner {
        return Ok(std::path::absolute(asked)?);
    }
    let name = asked.file_name().filter(|name| asked.as_os_str() == *name);
    let name =
        name.with_context(|| tr!("a server keeps backups in its own folder; give just a name"))?;
    Ok(workspace.config.root.join(STATE_FOLDER).join("backups").join(name))
}

/// Nothing real would be lost: no live backend now or ever, and a source that came from seed files alone.
pub async fn is_resettable(builder: Builder<'_>) -> Result<bool> {
    let (config, store) = (&builder.workspace.config, &builder.workspace.store);
    let is_seeded = config.source.seed.is_some()
        && builder
            .source
            .file()
            .is_some_and(|file| file.starts_with(config.root.join(STATE_FOLDER)));
    Ok(config.backends.all_mock()
        && is_seeded
        && store::setting(store, HAS_IMPORTS).await?.is_none()
        && !calls::any_live(store).await?)
}

pub async fn reset(builder: Builder<'_>) -> Result<BuildReport> {
    let (config, network) = (&builder.workspace.config, &builder.workspace.network);
    let lock = builder.lock().await?;
    ensure!(
        is_resettable(builder).await?,
        tr!("only a workspace that is all mock and seed data can be reset")
    );
    let mut session = builder.source.write().await?;
    for name in session.table_names().await?.iter().rev() {
        session
            .delete(&crate::domain::bkn::Table::plain(name, &[], Vec::new()), &Fields::new())
            .await?;
    }
    Problem::refuse(&source::seed(&mut session, config, network).await?)?;
    let mut tx = builder.workspace.store.begin().await?;
    tx.erase_all(&[super::tokens::TABLE]).await?;
    tx.set(crate::routing::workspace::IN_FORCE, &builder.workspace.meaning).await?;
    session.commit().await?;
    tx.commit()
        .await
        .with_context(|| tr!("the source was reset, but the record was not; run `reset` again"))?;
    mock::Ledger::of_workspace(&config.root)
        .file()
        .into_iter()
        .try_for_each(|file| fs::write(file, ""))?;
    builder.build(&lock, builder.actor).await
}
