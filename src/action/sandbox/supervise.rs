//! Feeds a script, collects what it prints, and ends it and its children at a limit.

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::Output;
use crate::config::{SandboxSettings, Size};
use crate::support::words::{Text, text};

pub async fn supervise(child: Child, input: Vec<u8>, limits: &SandboxSettings) -> Result<Output> {
    let mut group = Group::of(child);
    let child = &mut group.child;
    let (mut stdin, stdout, stderr) =
        (child.stdin.take().context("no stdin")?, child.stdout.take(), child.stderr.take());
    // A script need not read its input.
    let feed = async move { Ok(stdin.write_all(&input).await.ok()) };
    let wait = async {
        let status = group.child.wait().await.map_err(|error| Text::from(error.to_string()));
        // Whatever it left behind would hold the pipes open.
        group.kill();
        status
    };
    let all = async {
        tokio::try_join!(feed, bounded(stdout, limits.output), bounded(stderr, limits.output), wait)
    };
    let ended = tokio::time::timeout(limits.timeout, all).await.unwrap_or_else(|_| {
        Err(text!(
            "it ran past its limit of {limit}",
            limit = humantime::format_duration(limits.timeout).to_string()
        ))
    });
    Ok(ended.and_then(|(_, printed, complaints, status)| match status.success() {
        true => Ok(printed),
        false => {
            let last_words: String =
                complaints.trim().lines().last().unwrap_or_default().chars().take(300).collect();
            Err(format!("{status}; {last_words}").trim_end_matches("; ").into())
        }
    }))
}

async fn bounded(pipe: Option<impl AsyncRead + Unpin>, limit: Size) -> Result<String, Text> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit.0 + 1).read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
    }
    if bytes.len() as u64 > limit.0 {
        return Err(text!("it printed more than the limit of {limit}", limit = limit.to_string()));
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
        if let Some(leader) =
            self.leader.take().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            rustix::process::kill_process_group(leader, rustix::process::Signal::KILL).ok();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
