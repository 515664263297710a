//! Whether this machine has the programs that a skill says it needs.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use regex::Regex;

use crate::config::SearchSettings;
use crate::support::words::tr;

/// Only these are run to ask their version: a skill must not be able to start any program that it likes by naming it.
const SAFE_TO_ASK: [&str; 10] =
    ["python3", "python", "node", "java", "ruby", "perl", "php", "bash", "git", "pandoc"];

/// Why `need`, such as `git` or `python3>=3.10`, is not met.
pub fn unmet(need: &str, settings: &SearchSettings) -> Option<String> {
    let (program, bound) = need.split_at(need.find(['<', '=', '>']).unwrap_or(need.len()));
    if !is_on_path(program) {
        return Some(tr!("It needs {program}, which is not on the PATH.", program));
    }
    if bound.is_empty() {
        return None;
    }
    let Some(version) = settings.programs.get(program).cloned().or_else(|| installed(program))
    else {
        return Some(tr!(
            "It needs {need}, and `search.programs` in the config does not say which version is here.",
            need
        ));
    };
    (!super::versions::within(&version, bound))
        .then(|| tr!("It needs {need}, and version {version} is here.", need, version))
}

/// Every recall asks, for every skill, and each look walks the whole PATH.
pub fn is_on_path(program: &str) -> bool {
    static SEEN: LazyLock<Mutex<HashMap<String, Instant>>> = LazyLock::new(Mutex::default);
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    if seen.get(program).is_some_and(|at| at.elapsed() < Duration::from_secs(1)) {
        return true;
    }
    which::which(program).map(|_| seen.insert(program.to_owned(), Instant::now())).is_ok()
}

fn installed(program: &str) -> Option<String> {
    static KNOWN: LazyLock<Mutex<HashMap<&str, Option<String>>>> = LazyLock::new(Mutex::default);
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d+(\.\d+)+").expect("a fixed pattern"));
    let program = SAFE_TO_ASK.into_iter().find(|safe| *safe == program)?;
    let ask = || {
        let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
        Some(VERSION.find(&String::from_utf8_lossy(&output.stdout))?.as_str().to_owned())
    };
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(program).or_insert_with(ask).clone()
}
