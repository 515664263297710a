//! A folder in which a model works through shell commands: a skill's files, `inputs/` and `outputs/`.
//!
//! The commands may leave links in it, so the engine reads nothing there but plain files in `outputs/`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::interpreter::Interpreter;
use super::{
    Bounds, Files, MAX_BYTES, Output, clean_process, confine, private_folder, readable, supervise,
};
use crate::config::{Config, Size};
use crate::domain::skill::Package;
use crate::support::words::Text;

const MAX_OUTPUTS: usize = 50;

pub struct Workbench<'w> {
    config: &'w Config,
    folder: tempfile::TempDir,
    readable: Vec<PathBuf>,
    path: OsString,
}

impl<'w> Workbench<'w> {
    /// A model's own code is trusted less than a published script, so it never runs unconfined.
    pub fn gaps() -> Option<Text> {
        Some(Text::join("; ", confine::gaps())).filter(|gaps| !gaps.is_empty())
    }

    /// `programs` are those that the skill names, which may be installed outside the system's folders.
    pub async fn set_up(
        config: &'w Config,
        package: &Package,
        programs: &[&str],
        files: &Files,
    ) -> Result<Self> {
        ensure!(Self::gaps().is_none(), "this system cannot confine a model's commands");
        let folder = private_folder()?;
        package.unpack(folder.path())?;
        files.lay_out(&folder.path().join("inputs"))?;
        fs::create_dir_all(folder.path().join("outputs"))?;

        let (mut installation, mut path) = (Vec::new(), Vec::new());
        for program in ["python3", "node"].iter().chain(programs) {
            if let Ok(found) = Interpreter::find(program).await {
                installation.extend(found.installation.iter().cloned());
                path.extend(found.executable.parent().map(Path::to_owned));
            }
        }
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        path.extend(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from));
        Ok(Self {
            config,
            folder,
            readable: readable::paths(config, &installation),
            path: std::env::join_paths(path)?,
        })
    }

    /// Runs `script` in `sh`, with `arguments` as `$1` and so on.
    pub async fn shell(&self, script: &str, arguments: &[&str], input: &str) -> Result<Output> {
        let folder = self.folder.path();
        let mut process = clean_process(Path::new("/bin/sh"), folder, folder);
        process.args(["-c", script, "sh"]).args(arguments).env("PATH", &self.path);
        let bounds = Bounds {
            readable: self.readable.clone(),
            scratch: folder,
            port: None,
            memory: self.config.sandbox.memory,
        };
        confine::apply(&mut process, &bounds).context("cannot set up the script's sandbox")?;
        match process.spawn() {
            Ok(child) => supervise::supervise(child, input.into(), &self.config.sandbox).await,
            Err(error) => Ok(Err(error.to_string().into())),
        }
    }

    /// By name, in which `-` stands for any `/`.
    pub fn outputs(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let folder = self.folder.path().join("outputs");
        let entries =
            WalkDir::new(&folder).follow_root_links(false).min_depth(1).sort_by_file_name();
        let (mut outputs, mut room) = (Vec::new(), MAX_BYTES);
        for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let too_much = || {
                format!("outputs/ is over the limit of {MAX_OUTPUTS} files or {}", Size(MAX_BYTES))
            };
            ensure!(outputs.len() < MAX_OUTPUTS, too_much());
            let bytes = crate::support::files::read_at_most(File::open(entry.path())?, room)
                .with_context(too_much)?;
            room -= bytes.len() as u64;
            let name =
                crate::support::files::relative_name(&folder, entry.path()).replace('/', "-");
            ensure!(
                !outputs.iter().any(|(taken, _)| *taken == name),
                "two files in outputs/ would both be kept as {name}"
            );
            outputs.push((name, bytes));
        }
        Ok(outputs)
    }
}
