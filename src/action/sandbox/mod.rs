//! Runs a skill's script: no shell, a clean environment, a private copy of the published files, and limits.

#[cfg_attr(not(target_os = "linux"), path = "unconfined.rs")]
mod confine;
mod files;
mod interpreter;
mod readable;
mod shipped;
mod supervise;
#[cfg(target_os = "linux")]
mod syscalls;
mod workbench;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::Command;

pub use self::files::{Files, MAX_BYTES};
use self::interpreter::Interpreter;
pub use self::workbench::Workbench;
use crate::config::{Config, SandboxSettings, Size, Unconfined};
use crate::domain::protocol::Fields;
use crate::domain::skill::{Contract, GATEWAY_VARIABLE, Invocation, Package};
use crate::support::words::{Text, text};

/// What interpreters need to find themselves and their libraries. Nothing else is passed on.
const INHERITED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"];

/// What a script printed, or why it did not end well.
pub type Output = Result<String, Text>;

pub struct GatewayAddress {
    pub url: String,
    pub port: u16,
}

/// All that one script may touch.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
struct Bounds<'a> {
    readable: Vec<PathBuf>,
    scratch: &'a Path,
    port: Option<u16>,
    memory: Size,
}

/// What this system cannot keep a script from, and what follows from that. None if it enforces everything.
pub fn shortfall(settings: &SandboxSettings) -> Option<Text> {
    let gaps = Text::join("; ", confine::gaps());
    if gaps.is_empty() {
        return None;
    }
    Some(match settings.unconfined {
        Unconfined::Nothing => text!(
            "No script runs, as `sandbox.required` is set and this system cannot keep one from \
             {gaps}.",
            gaps
        ),
        Unconfined::Shipped => text!(
            "Only the scripts that come with Signalbox run here, as this system cannot keep a \
             script from {gaps}. To run others all the same, set `sandbox.required: false`.",
            gaps
        ),
        Unconfined::Everything => text!(
            "This system cannot keep a skill's script from {gaps}. Scripts run all the same, as \
             `sandbox.required` is `false`.",
            gaps
        ),
    })
}

/// Why a script may not run on this system.
fn refusal(settings: &SandboxSettings, is_shipped: impl FnOnce() -> bool) -> Option<Text> {
    shortfall(settings).filter(|_| match settings.unconfined {
        Unconfined::Nothing => true,
        Unconfined::Shipped => !is_shipped(),
        Unconfined::Everything => false,
    })
}

/// Why a contract's scripts cannot run here.
pub async fn lacks(
    config: &Config,
    contract: &Contract,
    package: &Package,
) -> Result<Option<Text>> {
    let Some(program) = contract.programs().next() else { return Ok(None) };
    if let Some(why) = refusal(&config.sandbox, || shipped::has_code_of(package)) {
        return Ok(Some(why));
    }
    if contract.packages.is_empty() || has_packages(config, program, &contract.packages).await? {
        return Ok(None);
    }
    Ok(Some(text!(
        "It needs the Python packages {packages}; install them with pip, for the {program} on the \
         PATH.",
        packages = contract.packages.join(", "),
        program
    )))
}

/// With no `gateway`, the script has no network at all.
pub async fn run(
    config: &Config,
    invocation: &Invocation,
    package: &Package,
    inputs: &Fields,
    gateway: Option<&GatewayAddress>,
    files: Option<&Files>,
) -> Result<Output> {
    match refusal(&config.sandbox, || shipped::runs(invocation, package)) {
        Some(why) => Ok(Err(why)),
        None => start(config, invocation, package, inputs, gateway, files).await,
    }
}

/// Confined as far as this system can.
async fn start(
    config: &Config,
    invocation: &Invocation,
    package: &Package,
    inputs: &Fields,
    gateway: Option<&GatewayAddress>,
    files: Option<&Files>,
) -> Result<Output> {
    let (program, arguments) = invocation.words.split_first().context("the command is empty")?;
    let interpreter = Interpreter::find(program).await?;
    let (unpacked, scratch) = (private_folder()?, private_folder()?);
    package.unpack(unpacked.path())?;

    let mut process = clean_process(&interpreter.executable, unpacked.path(), scratch.path());
    process.args(arguments);
    process.envs(gateway.map(|gateway| (GATEWAY_VARIABLE, &gateway.url)));
    process.envs(invocation.environment.iter().cloned());

    let mut readable = readable::paths(config, &interpreter.installation);
    readable.push(unpacked.path().to_owned());
    let (given, outputs) =
        (files.map(|_| private_folder()).transpose()?, scratch.path().join("outputs"));
    if let Some((files, given)) = files.zip(given.as_ref()) {
        files.lay_out(given.path())?;
        std::fs::create_dir(&outputs)?;
        process.env(files::INPUTS_VARIABLE, given.path()).env(files::OUTPUTS_VARIABLE, &outputs);
        readable.push(given.path().to_owned());
        let briefing = scratch.path().join("briefing.json");
        std::fs::write(&briefing, serde_json::to_vec(&files.briefing)?)?;
        process.env(files::BRIEFING_VARIABLE, briefing);
    }
    let (port, memory) = (gateway.map(|gateway| gateway.port), config.sandbox.memory);
    confine::apply(&mut process, &Bounds { readable, scratch: scratch.path(), port, memory })
        .context("cannot set up the script's sandbox")?;
    let output = match process.spawn() {
        Ok(child) => {
            supervise::supervise(child, serde_json::to_vec(inputs)?, &config.sandbox).await?
        }
        Err(error) => {
            Err(text!("{program} did not start: {error}", program, error = error.to_string()))
        }
    };
    Ok(output.and_then(|printed| {
        files.map_or(Ok(()), |files| files.collect(&outputs))?;
        Ok(printed)
    }))
}

fn clean_process(program: &Path, folder: &Path, scratch: &Path) -> Command {
    let mut process = Command::new(program);
    process.current_dir(folder).kill_on_drop(true);
    process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    process
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    process.envs([("HOME", scratch), ("TMPDIR", scratch)]);
    process.envs([("PYTHONUTF8", "1"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    #[cfg(unix)]
    process.process_group(0);
    process
}

fn private_folder() -> Result<tempfile::TempDir> {
    crate::support::files::private_folder().context("cannot make a folder for the script")
}

/// Whether a script that `program` runs would find these Python packages. A yes is remembered.
async fn has_packages(config: &Config, program: &str, packages: &[String]) -> Result<bool> {
    const ASK: &str =
        "import sys, importlib.metadata as m; [m.version(name) for name in sys.argv[1:]]";
    static FOUND: tokio::sync::Mutex<Vec<Vec<String>>> = tokio::sync::Mutex::const_new(Vec::new());
    let words: Vec<String> = [program, "-c", ASK]
        .map(str::to_owned)
        .into_iter()
        .chain(packages.iter().cloned())
        .collect();
    let mut found = FOUND.lock().await;
    if !found.contains(&words) {
        let output =
            start(config, &Invocation::of(&words), &Package::default(), &Fields::new(), None, None)
                .await?;
        found.extend(output.is_ok().then(|| words.clone()));
    }
    Ok(found.contains(&words))
}
