//! Runs a skill's script: no shell, a clean environment, a private copy of the published files, and limits.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::protocol::Fields;
use crate::skill::Package;
use crate::words::tr;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: u64 = 1 << 20;
/// What interpreters need to find themselves and their libraries. Nothing else is passed on.
const INHERITED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"];

/// What a script printed, or why it did not end well.
pub type Output = Result<String, String>;

pub async fn run(command: &[String], package: &Package, inputs: &Fields, gateway: Option<&str>) -> Result<Output> {
    let (program, arguments) = command.split_first().context("the command is empty")?;
    let (home, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    package.unpack(home.path())?;
    let mut process = Command::new(interpreter(program).await?);
    process
        .args(arguments)
        .current_dir(home.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    process.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    process
        .envs([("HOME", scratch.path()), ("TMPDIR", scratch.path())])
        .envs([("PYTHONUTF8", "1"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    process.envs(gateway.map(|url| ("TOOL_BACKEND_URL", url)));
    #[cfg(unix)]
    process.process_group(0);
    Ok(match process.spawn() {
        Ok(child) => supervise(Group::of(child), serde_json::to_vec(inputs)?).await?,
        Err(error) => Err(tr!("{program} did not start: {error}", program, error)),
    })
}

async fn supervise(mut group: Group, input: Vec<u8>) -> Result<Output> {
    let child = &mut group.child;
    let (mut stdin, stdout, stderr) =
        (child.stdin.take().context("no stdin")?, child.stdout.take(), child.stderr.take());
    // A script need not read its input.
    let feed = async move { Ok(stdin.write_all(&input).await.ok()) };
    let wait = async {
        let status = group.child.wait().await.map_err(|error| error.to_string());
        // Whatever it left behind would hold the pipes open.
        group.kill();
        status
    };
    let all = async { tokio::try_join!(feed, bounded(stdout), bounded(stderr), wait) };
    let ended = tokio::time::timeout(TIME_LIMIT, all)
        .await
        .unwrap_or_else(|_| Err(tr!("it ran past its limit of {seconds} seconds", seconds = TIME_LIMIT.as_secs())));
    Ok(ended.and_then(|(_, printed, complaints, status)| match status.success() {
        true => Ok(printed),
        false => {
            let last_words: String = complaints.trim().lines().last().unwrap_or_default().chars().take(300).collect();
            Err(format!("{status}; {last_words}").trim_end_matches("; ").to_owned())
        }
    }))
}

async fn bounded(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(OUTPUT_LIMIT + 1).read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
    }
    if bytes.len() as u64 > OUTPUT_LIMIT {
        return Err(tr!("it printed more than the limit of 1 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A script and every process that it starts. They all end when this is dropped.
struct Group {
    child: Child,
    leader: Option<u32>,
}

impl Group {
    fn of(child: Child) -> Self {
        Self { leader: child.id(), child }
    }

    fn kill(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.leader.take().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
            rustix::process::kill_process_group(leader, rustix::process::Signal::KILL).ok();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `python3` is often a version manager's shim, which is slow and needs the user's environment. Ask it once where it leads.
async fn interpreter(program: &str) -> Result<PathBuf> {
    static FOUND: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut found = FOUND.lock().await;
    if let Some(path) = found.get(program) {
        return Ok(path.clone());
    }
    let mut path = which::which(program).with_context(|| format!("{program} is not on the PATH"))?;
    if program.starts_with("python") {
        let asked = Command::new(&path)
            .args(["-I", "-c", "import sys; print(sys.executable)"])
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let answer = tokio::time::timeout(TIME_LIMIT, asked).await??;
        path = Some(PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim()))
            .filter(|real| real.is_file())
            .unwrap_or(path);
    }
    found.insert(program.to_owned(), path.clone());
    Ok(path)
}
