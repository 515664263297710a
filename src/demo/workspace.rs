//! The repository's own workspace, embedded for `init` and `demo`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use include_dir::{Dir, DirEntry, include_dir};

use crate::config;

static FOLDERS: [(&str, Dir<'_>); 5] = [
    (config::ASSISTANTS_FOLDER, include_dir!("$CARGO_MANIFEST_DIR/config/agents")),
    ("assets/knowledge", include_dir!("$CARGO_MANIFEST_DIR/assets/knowledge")),
    ("bkn", include_dir!("$CARGO_MANIFEST_DIR/bkn")),
    ("skills", include_dir!("$CARGO_MANIFEST_DIR/skills")),
    ("assets/data", include_dir!("$CARGO_MANIFEST_DIR/assets/data")),
];
const FILES: [(&str, &str); 3] = [
    (config::PROMPT_FILE, config::STOCK_PROMPT),
    (config::FILE, include_str!("../../config/signalbox.yaml")),
    ("assets/schema.sql", include_str!("../../assets/schema.sql")),
];

/// Writes nothing if any of its files is there already.
pub fn write(root: &Path) -> Result<()> {
    let mut files: Vec<(PathBuf, &[u8])> =
        FILES.iter().map(|(path, text)| (root.join(path), text.as_bytes())).collect();
    for (name, folder) in &FOLDERS {
        gather(folder, &root.join(name), &mut files);
    }
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        bail!("{} is already there, and nothing was written; name a new folder", taken.display());
    }
    for (path, content) in files {
        let written = fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn gather(folder: &Dir<'static>, base: &Path, files: &mut Vec<(PathBuf, &'static [u8])>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) if !inner.path().ends_with("__pycache__") => {
                gather(inner, base, files)
            }
            DirEntry::File(file) => files.push((base.join(file.path()), file.contents())),
            DirEntry::Dir(_) => {}
        }
    }
}
