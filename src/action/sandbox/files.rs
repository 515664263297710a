//! The files that a plan's node is given, and those that it is to leave.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::domain::protocol::Fields;
use crate::support::files::MIB;

/// Of one file that a script reads or writes.
pub const MAX_BYTES: u64 = 32 * MIB;

pub const INPUTS_VARIABLE: &str = "SIGNALBOX_INPUTS";
pub const OUTPUTS_VARIABLE: &str = "SIGNALBOX_OUTPUTS";
pub const BRIEFING_VARIABLE: &str = "SIGNALBOX_BRIEFING";

pub struct Files {
    /// What the node is told beside its inputs.
    pub briefing: Fields,
    given: Vec<(String, Vec<u8>)>,
    wanted: Vec<String>,
    made: Mutex<HashMap<String, Vec<u8>>>,
}

impl Files {
    pub fn holding(given: Vec<(String, Vec<u8>)>, wanted: Vec<String>) -> Self {
        Self { briefing: Fields::new(), given, wanted, made: Mutex::default() }
    }

    pub fn briefed(self, briefing: Fields) -> Self {
        Self { briefing, ..self }
    }

    pub fn given(&self) -> &[(String, Vec<u8>)] {
        &self.given
    }

    pub fn made(&self, file: &str) -> Option<Vec<u8>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner).get(file).cloned()
    }

    pub fn names_made(&self) -> Vec<String> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    pub fn keep(&self, file: String, bytes: Vec<u8>) {
        self.made.lock().unwrap_or_else(PoisonError::into_inner).insert(file, bytes);
    }

    pub(super) fn lay_out(&self, folder: &Path) -> Result<()> {
        for (name, bytes) in &self.given {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, bytes)?;
        }
        Ok(())
    }

    /// Only plain files: through a link, a script could have the engine read what the sandbox keeps from it.
    pub(super) fn collect(&self, folder: &Path) -> Result<(), String> {
        for file in &self.wanted {
            let path = folder.join(file);
            let is = |path: &Path, kind: fn(&fs::Metadata) -> bool| {
                fs::symlink_metadata(path).is_ok_and(|about| kind(&about))
            };
            if is(folder, fs::Metadata::is_dir) && is(&path, fs::Metadata::is_file) {
                let read = File::open(&path)
                    .map_err(anyhow::Error::from)
                    .and_then(|open| crate::support::files::read_at_most(open, MAX_BYTES));
                self.keep(file.clone(), read.map_err(|error| format!("{file}: {error}"))?);
            }
        }
        Ok(())
    }
}
