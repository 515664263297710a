//! File locks beside the state database. The system drops them the moment their process dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

const RETRY_EVERY: Duration = Duration::from_millis(10);

/// Held until dropped.
pub struct Lock(#[expect(dead_code, reason = "open for its lock")] File);

pub struct Locks {
    folder: PathBuf,
    process: String,
    _alive: Lock,
}

impl Locks {
    pub(super) fn beside(database: &Path) -> Result<Self> {
        fs::create_dir_all(database.parent().unwrap_or(database))?;
        // Through any link, so that every path to one database leads to the same locks.
        let folder = database.canonicalize().unwrap_or(database.to_owned()).with_extension("locks");
        fs::create_dir_all(&folder)?;
        let process = format!("process-{}", uuid::Uuid::new_v4().simple());
        let file = File::create(folder.join(&process))?;
        file.lock()?;
        Ok(Self { folder, process, _alive: Lock(file) })
    }

    /// The name that this process's runs carry.
    pub fn process(&self) -> &str {
        &self.process
    }

    /// Clears away the file of a process that has died.
    pub fn is_alive(&self, process: &str) -> Result<bool> {
        let path = self.folder.join(process);
        let file = match File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(false),
            other => other?,
        };
        // Shared, so that two processes asking at once do not take each other for the owner.
        match file.try_lock_shared() {
            Ok(()) => {
                fs::remove_file(path).ok();
                Ok(false)
            }
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Polls rather than blocks, so that the wait can be cancelled.
    pub async fn take(&self, name: &str) -> Result<Lock> {
        loop {
            match self.try_take(name)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(RETRY_EVERY).await,
            }
        }
    }

    pub fn try_take(&self, name: &str) -> Result<Option<Lock>> {
        let file = File::create(self.folder.join(name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub(super) fn leave(&self) {
        fs::remove_file(self.folder.join(&self.process)).ok();
    }
}
