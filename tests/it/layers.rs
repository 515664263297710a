//! Holds the source against the module table in docs/architecture.md.

use std::collections::HashMap;
use std::path::Path;

use regex::Regex;

#[test]
fn no_import_points_up_and_front_ends_go_through_the_client() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.split("### What imports what").nth(1).unwrap().split("###").next().unwrap();
    let rows = table.lines().filter(|line| line.starts_with("| `"));
    let names = |row| str::split(row, '|').nth(1).unwrap().split('`').skip(1).step_by(2);
    let ranks: HashMap<&str, usize> =
        rows.enumerate().flat_map(|(rank, row)| names(row).map(move |name| (name, rank))).collect();
    // A module's own row, or else its folder's.
    let rank = |folder: &str, module: &str| {
        ranks.get(format!("{folder}/{module}").as_str()).or(ranks.get(folder)).copied()
    };
    let import = Regex::new(r"crate::(\w+)(?:::(\w+|\{[^;]*))?").unwrap();
    let word = Regex::new(r"\w+").unwrap();

    for (path, source) in sources("src") {
        let parts: Vec<&str> = path.trim_end_matches(".rs").split('/').collect();
        let [_, folder, module, ..] = parts[..] else { continue };
        let is_test = parts.iter().any(|part| ["tests", "proof", "fuzz"].contains(part));
        if is_test || (module == "mod" && !ranks.contains_key(folder)) {
            continue;
        }
        let here = rank(folder, module).unwrap_or_else(|| panic!("{path} has no row"));
        for found in import.captures_iter(&source) {
            let inner = found.get(2).map_or("mod", |inner| inner.as_str());
            for name in word.find_iter(inner).map(|name| name.as_str()) {
                let Some(there) = rank(&found[1], name) else { continue };
                assert!(there >= here, "{path} imports {}::{name}, which is above it", &found[1]);
                let is_behind_client = (ranks["engine"]..=ranks["domain/skill"]).contains(&there);
                assert!(here > 0 || !is_behind_client, "{path} reaches {name} past the client");
            }
        }
    }
}

#[test]
fn no_variable_is_called_own() {
    let binding = Regex::new(r"(\||\blet (mut )?|Some\()own\b").unwrap();
    for (name, source) in sources("src") {
        assert!(!binding.is_match(&source), "{name}: call it after what it holds");
    }
}

fn sources(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = walkdir::WalkDir::new(root.join(folder)).into_iter().flatten();
    let read = |path: &Path| {
        let name = path.strip_prefix(root).unwrap().display().to_string();
        (name, std::fs::read_to_string(path).unwrap())
    };
    let files = files.filter(|entry| entry.path().extension().is_some_and(|own| own == "rs"));
    files.map(|entry| read(entry.path())).collect()
}

#[test]
fn the_machine_the_ledger_and_the_gate_know_no_runtime_database_clock_or_language() {
    let impure = r"tokio|\basync\b|\bsql!|store::|::now\(|std::(fs|env|net|process)|\btr!|Language";
    let impure = Regex::new(impure).unwrap();
    for (name, source) in
        ["machine", "ledger", "gate"].iter().flat_map(|name| sources(&format!("src/domain/{name}")))
    {
        assert_eq!(impure.find(&source).map(|found| found.as_str()), None, "{name}");
    }
}

#[test]
fn only_the_runner_adds_or_changes_runs_and_calls() {
    let writes = Regex::new(r"(INSERT INTO|UPDATE) (runs|calls)\b").unwrap();
    let writers = sources("src").into_iter().filter(|(_, source)| writes.is_match(source));
    let others: Vec<String> = writers
        .map(|(name, _)| name)
        .filter(|name| !name.starts_with("src/action/runner/"))
        .collect();
    assert_eq!(others, Vec::<String>::new());
}
