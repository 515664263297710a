//! The files of the collections, and the text that was taken from them before.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::FOLDER;
use super::formats::{Contents, Format, MAX_BYTES, Unread};
use crate::config::STATE_FOLDER;
use crate::support::files;
use crate::support::words::tr;

const MAX_FILES: usize = 20_000;
/// Its number rises with any change to what is taken from a file.
const CACHE: &str = "knowledge-text-1";

#[derive(Clone, PartialEq)]
pub struct File {
    /// It begins with its collection.
    pub name: String,
    path: PathBuf,
    /// These two show that it was edited.
    size: u64,
    modified: Option<SystemTime>,
}

/// What file managers and Office leave beside people's files.
fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    name.starts_with('.')
        || name.starts_with("~$")
        || ["thumbs.db", "desktop.ini", "__macosx"].contains(&name.as_str())
}

/// In the order of their names. A dead link or a closed folder is listed too, so that it gets named.
pub fn list(root: &Path) -> Result<Vec<File>> {
    let (folder, mut listed) = (root.join(FOLDER), Vec::new());
    let walk = WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_litter(entry)) {
        let (path, about) = match &entry {
            Ok(entry) if entry.file_type().is_file() => (Some(entry.path()), entry.metadata().ok()),
            Err(error) if error.depth() > 0 && error.loop_ancestor().is_none() => {
                (error.path(), None)
            }
            _ => continue,
        };
        listed.extend(path.map(|path| File {
            name: files::relative_name(&folder, path),
            path: path.to_owned(),
            size: about.as_ref().map_or(0, fs::Metadata::len),
            modified: about.and_then(|about| about.modified().ok()),
        }));
        ensure!(
            listed.len() <= MAX_FILES,
            tr!("{folder} is over the limit of {limit} files", folder = FOLDER, limit = MAX_FILES)
        );
    }
    Ok(listed)
}

impl File {
    /// None if it lies beside the collections.
    pub fn collection(&self) -> Option<&str> {
        self.name.split_once('/').map(|(collection, _)| collection)
    }

    /// As it was read before, if it has not changed since.
    pub fn read(&self, root: &Path) -> Result<Contents, Unread> {
        let kept = fs::read(self.cached_in(root)).ok();
        kept.and_then(|kept| serde_json::from_slice(&kept).ok())
            .unwrap_or_else(|| self.read_afresh(root))
    }

    pub fn read_afresh(&self, root: &Path) -> Result<Contents, Unread> {
        let file = fs::File::open(&self.path)?;
        let format = Format::of(&self.name).ok_or(Unread::UnknownKind)?;
        if self.size > MAX_BYTES {
            return Err(Unread::TooLarge);
        }
        let bytes = files::read_at_most(file, MAX_BYTES);
        let read = format.read(bytes.map_err(|error| Unread::CannotOpen(error.to_string()))?);
        if !format.is_plain() && !matches!(read, Err(Unread::CannotOpen(_))) {
            // A workspace that cannot be written to is only slower.
            self.keep(root, &read).ok();
        }
        read
    }

    fn cached_in(&self, root: &Path) -> PathBuf {
        let stamp = format!("{} {} {:?}", self.name, self.size, self.modified);
        cache(root).join(format!("{:032x}.json", xxhash_rust::xxh3::xxh3_128(stamp.as_bytes())))
    }

    fn keep(&self, root: &Path, read: &Result<Contents, Unread>) -> Result<()> {
        // Not `create_dir_all`: the state's folder is the engine's to make, which keeps it private.
        fs::create_dir(cache(root)).ok();
        let mut draft = tempfile::NamedTempFile::new_in(cache(root))?;
        draft.write_all(&serde_json::to_vec(read)?)?;
        draft.persist(self.cached_in(root))?;
        Ok(())
    }
}

fn cache(root: &Path) -> PathBuf {
    root.join(STATE_FOLDER).join(CACHE)
}

/// Deletes the text of files that were edited or removed.
pub fn forget_all_but(root: &Path, listed: &[File]) {
    let wanted: HashSet<PathBuf> = listed.iter().map(|file| file.cached_in(root)).collect();
    for path in fs::read_dir(cache(root)).into_iter().flatten().flatten().map(|entry| entry.path())
    {
        if path.extension().is_some_and(|ending| ending == "json") && !wanted.contains(&path) {
            fs::remove_file(path).ok();
        }
    }
}
