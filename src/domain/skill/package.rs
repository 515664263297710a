//! The files of a skill, read from a folder or a zip within fixed limits.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::INSTRUCTIONS;
use crate::support::files::{self, MIB};
use crate::support::words::tr;

const MAX_BYTES: u64 = 32 * MIB;
/// How far below the folder that was named a skill may lie.
const MAX_DEPTH: usize = 4;
const MAX_FILES: usize = 2000;

#[derive(Clone, Default)]
pub struct Package {
    /// By path inside the package, with `/`.
    files: BTreeMap<String, Vec<u8>>,
    bytes: u64,
}

/// Litter from tools and file managers, which would change the digest of an unchanged skill.
pub(super) fn is_litter(name: &str) -> bool {
    name.starts_with('.') || name == "__pycache__" || name == "__MACOSX"
}

impl Package {
    /// The packages at `path`, each with its place: a skill folder, a folder of them, or a zip of either.
    pub fn find(path: &Path) -> Result<Vec<(String, Self)>> {
        let place = path.display().to_string();
        ensure!(path.exists(), tr!("{place} does not exist", place));
        ensure!(
            !path.ends_with(INSTRUCTIONS),
            tr!("{place} is one file of a skill; name its folder", place)
        );
        let found = match path.is_dir() {
            true if has_instructions(path) => {
                vec![(place.trim_end_matches('/').to_owned(), Self::from_folder(path)?)]
            }
            true => Self::folders_below(path, MAX_DEPTH)?
                .iter()
                .map(|folder| Ok((folder.display().to_string(), Self::from_folder(folder)?)))
                .collect::<Result<_>>()?,
            false => return Self::unzip(path, None),
        };
        ensure!(
            !found.is_empty(),
            tr!(
                "{place} holds no {instructions}, nor folders that do",
                place,
                instructions = INSTRUCTIONS
            )
        );
        Ok(found)
    }

    /// As [`Self::find`], for a zip that may have come as an `upload`.
    pub fn unzip(path: &Path, upload: Option<&str>) -> Result<Vec<(String, Self)>> {
        let (place, bytes) =
            (path.display().to_string(), files::read_or_uploaded(path, upload, MAX_BYTES)?);
        let found = Self::from_zip(bytes).with_context(|| place.clone())?.split(&place);
        ensure!(
            !found.is_empty(),
            tr!(
                "{place} holds no {instructions}, nor folders that do",
                place,
                instructions = INSTRUCTIONS
            )
        );
        Ok(found)
    }

    /// The skill folders directly under `parent`.
    pub fn folders_in(parent: &Path) -> Result<Vec<std::path::PathBuf>> {
        Self::folders_below(parent, 1)
    }

    fn folders_below(parent: &Path, depth: usize) -> Result<Vec<std::path::PathBuf>> {
        let mut entries: Vec<_> = std::fs::read_dir(parent)?.flatten().collect();
        entries.sort_by_key(std::fs::DirEntry::path);
        let mut folders = Vec::new();
        for entry in entries {
            let (folder, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if has_instructions(&folder) || folder.join(super::CONTRACT).exists() {
                folders.push(folder);
            } else if depth > 1
                && entry.file_type()?.is_dir()
                && !is_litter(&name)
                && name != "node_modules"
            {
                folders.extend(Self::folders_below(&folder, depth - 1)?);
            }
        }
        Ok(folders)
    }

    pub fn from_folder(folder: &Path) -> Result<Self> {
        let mut package = Self::default();
        let entries = WalkDir::new(folder)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| !is_litter(&entry.file_name().to_string_lossy()));
        for entry in entries {
            let entry = entry?;
            let place = || entry.path().display().to_string();
            ensure!(
                entry.file_type().is_dir() || entry.file_type().is_file(),
                tr!("{path} is a link or a device; put the file itself there", path = place())
            );
            if entry.file_type().is_file() {
                package
                    .read_in(
                        files::relative_name(folder, entry.path()),
                        std::fs::File::open(entry.path())?,
                    )
                    .with_context(place)?;
            }
        }
        Ok(package)
    }

    fn from_zip(bytes: Vec<u8>) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))
            .with_context(|| tr!("it is neither a folder nor a zip"))?;
        ensure!(
            archive.len() <= 2 * MAX_FILES,
            tr!("it has more than the limit of {limit} files", limit = MAX_FILES)
        );
        let mut package = Self::default();
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            let parts: Vec<&str> =
                name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            if name.starts_with('/')
                || parts.iter().any(|part| *part == ".." || part.contains([':', '\0']))
                || entry.is_symlink()
            {
                bail!(tr!(
                    "its entry `{name}` leads outside the package; zip the skill's own folder, without links",
                    name
                ));
            }
            if !name.ends_with('/')
                && !parts.is_empty()
                && !parts.iter().any(|part| is_litter(part))
            {
                package
                    .read_in(parts.join("/"), entry)
                    .with_context(|| tr!("its entry `{name}`", name))?;
            }
        }
        Ok(package)
    }

    /// Counts what is really read, since a zip can lie about its sizes.
    fn read_in(&mut self, path: String, reader: impl std::io::Read) -> Result<()> {
        let content = files::read_at_most(reader, MAX_BYTES)?;
        self.insert(path, content);
        ensure!(
            self.bytes <= MAX_BYTES,
            tr!("with it, the package is over the limit of {limit} MiB", limit = MAX_BYTES / MIB)
        );
        ensure!(
            self.files.len() <= MAX_FILES,
            tr!("with it, the package is over the limit of {limit} files", limit = MAX_FILES)
        );
        Ok(())
    }

    pub fn insert(&mut self, path: String, content: Vec<u8>) {
        self.bytes += content.len() as u64;
        self.files.insert(
            if path.eq_ignore_ascii_case(INSTRUCTIONS) { INSTRUCTIONS.to_owned() } else { path },
            content,
        );
    }

    /// One package for each outermost folder that has a SKILL.md.
    fn split(self, place: &str) -> Vec<(String, Self)> {
        let folder_of = |path: &String| {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            name.eq_ignore_ascii_case(INSTRUCTIONS).then(|| folder.to_owned())
        };
        let folders: Vec<String> = self.files.keys().filter_map(folder_of).collect();
        let outermost = folders.iter().filter(|folder| {
            !folders.iter().any(|outer| outer != *folder && folder.starts_with(outer))
        });
        let package = |folder: &String| {
            let mut package = Self::default();
            for (path, content) in self.files() {
                path.strip_prefix(folder)
                    .into_iter()
                    .for_each(|inside| package.insert(inside.to_owned(), content.to_vec()));
            }
            (format!("{place}/{folder}").trim_end_matches('/').to_owned(), package)
        };
        outermost.map(package).collect()
    }

    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(Vec::as_slice)
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.iter().map(|(path, content)| (path.as_str(), content.as_slice()))
    }

    /// SHA-256 over each path and content, in path order, each preceded by its length.
    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for part in self.files().flat_map(|(path, content)| [path.as_bytes(), content]) {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        format!("sha256:{}", hex::encode(hash.finalize()))
    }

    pub fn unpack(&self, folder: &Path) -> Result<()> {
        for (path, content) in self.files() {
            let path = folder.join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, content)?;
        }
        Ok(())
    }
}

fn has_instructions(folder: &Path) -> bool {
    let names = std::fs::read_dir(folder).into_iter().flatten().flatten();
    names.map(|entry| entry.file_name()).any(|name| name.eq_ignore_ascii_case(INSTRUCTIONS))
}
