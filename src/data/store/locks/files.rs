//! File locks beside the state database. The system drops them the moment their process dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct FileLocks {
    folder: PathBuf,
    pub process: String,
    _alive: File,
}

impl FileLocks {
    pub fn beside(database: &Path) -> Result<Self> {
        fs::create_dir_all(database.parent().unwrap_or(database))?;
        // Through any link, so that every path to one database leads to the same locks.
        let folder = database.canonicalize().unwrap_or(database.to_owned()).with_extension("locks");
        fs::create_dir_all(&folder)?;
        let process = super::new_process_name();
        let file = File::create(folder.join(&process))?;
        file.lock()?;
        Ok(Self { folder, process, _alive: file })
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

    pub fn is_alone(&self) -> Result<bool> {
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with("process-") && name != self.process && self.is_alive(&name)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn try_take(&self, name: &str) -> Result<Option<File>> {
        let file =
            File::create(self.folder.join(name)).with_context(crate::data::store::cannot_write)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn leave(&self) {
        fs::remove_file(self.folder.join(&self.process)).ok();
    }
}
