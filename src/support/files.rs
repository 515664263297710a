//! Bounded reads of the files that users hand over, and files that only their owner can read.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::domain::protocol::Problem;
use crate::support::words::tr;

pub const MIB: u64 = 1 << 20;
const MAX_DEFINITION: u64 = MIB;

pub fn read_at_most(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limit,
        tr!("it is over the limit of {limit} MiB", limit = limit.div_ceil(MIB))
    );
    Ok(bytes)
}

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || read_at_most(std::fs::File::open(path)?, limit);
    read().with_context(|| tr!("cannot read {path}", path = path.display()))
}

/// A config or BKN file. `name` is how problems refer to it.
pub fn read_definition(workspace: &Path, name: &str) -> Result<String, Problem> {
    let bytes = read(&workspace.join(name), MAX_DEFINITION).map_err(|error| {
        Problem::error(name, 1, tr!("cannot be read: {cause}", cause = error.root_cause()))
    })?;
    definition_text(name, &bytes)
}

pub fn definition_text(name: &str, bytes: &[u8]) -> Result<String, Problem> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        (text, _, true) => Err(Problem::error(
            name,
            first_garbled_line(&text),
            tr!("this is not UTF-8; save the file as UTF-8"),
        )),
    }
}

pub fn first_garbled_line(text: &str) -> usize {
    text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).unwrap_or(0) + 1
}

/// A path inside `root`, with `/` on every system.
pub fn relative_name(root: &Path, path: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(inside) => {
            inside.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
        }
        Err(_) => path.display().to_string(),
    }
}

/// `upload` is the file itself, in base64, where it came from another machine.
pub fn read_or_uploaded(path: &Path, upload: Option<&str>, limit: u64) -> Result<Vec<u8>> {
    let Some(upload) = upload else { return read(path, limit) };
    let decoded =
        base64::read::DecoderReader::new(upload.as_bytes(), &base64::prelude::BASE64_STANDARD);
    anyhow::Context::with_context(read_at_most(decoded, limit), || path.display().to_string())
}

/// Leaves a file or folder to its owner. One that its group may write to was shared on purpose, and
/// stays open to that group. Somebody else's cannot be changed, and is left as it is.
pub fn keep_private(path: &Path, is_new: bool) {
    #[cfg(unix)]
    if let Ok(about) = path.metadata() {
        use std::os::unix::fs::PermissionsExt;
        let mode = about.permissions().mode();
        let is_shared = !is_new && mode & 0o020 != 0;
        let private = mode & if is_shared { !0o007 } else { !0o077 };
        if private != mode {
            std::fs::set_permissions(path, PermissionsExt::from_mode(private)).ok();
        }
    }
}

/// A new file, which only its owner can read from its first byte on.
pub fn create_private(path: &Path) -> std::io::Result<std::fs::File> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// A temporary folder, which only its owner can enter.
pub fn private_folder() -> std::io::Result<tempfile::TempDir> {
    private_folder_in(&std::env::temp_dir())
}

pub fn private_folder_in(parent: &Path) -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("signalbox-").tempdir_in(parent)
}

/// The archive's own `decompressed_size` gives nothing for one that was written as a stream.
pub fn unpacked_size(archive: &mut zip::ZipArchive<std::io::Cursor<&[u8]>>) -> u128 {
    let parts = 0..archive.len();
    parts.map(|index| archive.by_index_raw(index).map_or(0, |part| u128::from(part.size()))).sum()
}
