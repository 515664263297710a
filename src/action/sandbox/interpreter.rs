//! Finds the program that runs a script, and the files that it needs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

const PATIENCE: Duration = Duration::from_mins(1);
/// Never a whole prefix, which may be a home folder or a project.
const PARTS_OF_A_PREFIX: [&str; 6] =
    ["bin", "lib", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg"];
const ASK_PYTHON: &str = "import json, sys
custom = getattr(sys.modules.get('sitecustomize'), '__file__', None)
print(json.dumps({
    'executable': sys.executable,
    'prefixes': [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix],
    'modules': sys.path + ([custom] if custom else []),
}))";

pub struct Interpreter {
    /// With its links intact, since that is how Python finds its virtual environment.
    pub executable: PathBuf,
    pub installation: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Layout {
    executable: PathBuf,
    prefixes: Vec<PathBuf>,
    modules: Vec<PathBuf>,
}

impl Interpreter {
    pub async fn find(program: &str) -> Result<Arc<Self>> {
        static FOUND: LazyLock<Mutex<HashMap<String, Arc<Interpreter>>>> =
            LazyLock::new(Mutex::default);
        let mut found = FOUND.lock().await;
        if let Some(interpreter) = found.get(program) {
            return Ok(Arc::clone(interpreter));
        }
        let path = std::path::absolute(
            which::which(program).with_context(|| format!("{program} is not on the PATH"))?,
        )?;
        let is_python =
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
        let told = if is_python { ask_python(&path).await? } else { None };
        let Layout { executable, prefixes, mut modules } =
            told.unwrap_or_else(|| usual_layout(path));
        modules.extend(
            prefixes.iter().flat_map(|prefix| PARTS_OF_A_PREFIX.map(|part| prefix.join(part))),
        );
        modules.push(executable.clone());
        let interpreter = Arc::new(Self { executable, installation: modules });
        found.insert(program.to_owned(), Arc::clone(&interpreter));
        Ok(interpreter)
    }
}

/// `python3` is often a version manager's shim, which is slow and needs the user's environment. Ask it where it leads.
async fn ask_python(path: &Path) -> Result<Option<Layout>> {
    let asked = Command::new(path)
        .args(["-I", "-c", ASK_PYTHON])
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let answer = tokio::time::timeout(PATIENCE, asked).await??;
    let last_line =
        answer.stdout.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    Ok(serde_json::from_slice(last_line).ok().filter(|layout: &Layout| layout.executable.is_file()))
}

fn usual_layout(executable: PathBuf) -> Layout {
    let real = executable.canonicalize().ok();
    let prefix = real
        .as_deref()
        .and_then(Path::parent)
        .filter(|folder| folder.ends_with("bin"))
        .and_then(Path::parent);
    Layout {
        prefixes: prefix.map(Path::to_owned).into_iter().collect(),
        modules: Vec::new(),
        executable,
    }
}
