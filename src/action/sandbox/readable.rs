//! What a script may read outside its package: the system's programs and its interpreter, less anything private.

use std::path::{Path, PathBuf};

use crate::config::{self, Config};

const SYSTEM: [&str; 23] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/nix/store",
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
    "/etc/fonts",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/libreoffice",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/timezone",
    // Debian keeps LibreOffice's shared extensions here, and it aborts if it cannot list them.
    "/var/lib/libreoffice",
    "/var/spool/libreoffice",
];

pub fn paths(config: &Config, installation: &[PathBuf]) -> Vec<PathBuf> {
    let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let wanted = (SYSTEM.iter().map(PathBuf::from))
        .chain(std::env::split_paths(&libraries))
        .chain(installation.iter().chain(&config.sandbox.read).cloned());
    let mut wanted: Vec<PathBuf> = wanted
        .filter(|path| path.is_absolute())
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    wanted.sort();
    wanted.dedup();
    let private = private_paths(config);
    wanted.into_iter().flat_map(|path| around(path, &private)).collect()
}

/// Each is named by itself, since a link or a setting may put it outside the workspace.
fn private_paths(config: &Config) -> Vec<PathBuf> {
    let real = |path: &Path| path.canonicalize().ok();
    let settings = config.root.join(config::FILE);
    let folders =
        [config.root.clone(), config.root.join(config::STATE_FOLDER), std::env::temp_dir()];
    let others = (settings.ancestors().take(2).map(Path::to_owned))
        .chain(std::env::home_dir())
        .chain(config.source.seed.clone());
    let databases = config.source.file().into_iter().chain(config.state.file()).filter_map(real);
    let with_journals = databases.flat_map(|file| {
        ["", "-wal", "-shm", "-journal"].map(|ending| {
            let mut name = file.clone().into_os_string();
            name.push(ending);
            PathBuf::from(name)
        })
    });
    folders.into_iter().chain(others).filter_map(|path| real(&path)).chain(with_journals).collect()
}

/// Landlock only grants, so a folder that holds something private is granted piece by piece.
/// A path inside a private folder, such as a virtual environment, is granted as it is.
fn around(path: PathBuf, private: &[PathBuf]) -> Vec<PathBuf> {
    if private.contains(&path) {
        return Vec::new();
    }
    if !private.iter().any(|secret| secret.starts_with(&path)) {
        return vec![path];
    }
    let entries = std::fs::read_dir(&path).into_iter().flatten().flatten();
    // A rule for a link would grant whatever it leads to.
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| around(entry.path(), private)).collect()
}
