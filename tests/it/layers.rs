//! Holds the source against the module table in docs/architecture.md.

use std::collections::HashMap;
use std::path::Path;

use regex::Regex;

#[test]
fn no_import_points_up_and_front_ends_go_through_the_client() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows =
        page.split("## Modules").nth(1).unwrap().lines().filter(|line| line.starts_with("| `"));
    let names = |row| str::split(row, '|').nth(1).unwrap().split('`').skip(1).step_by(2);
    let ranks: HashMap<&str, usize> =
        rows.enumerate().flat_map(|(rank, row)| names(row).map(move |name| (name, rank))).collect();
    let (import, word) =
        (Regex::new(r"crate::(\w+|\{[^;]*)").unwrap(), Regex::new(r"\w+").unwrap());

    for entry in walkdir::WalkDir::new(root.join("src"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let path = entry.path().strip_prefix(root.join("src")).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main", "fuzz", "proof"].contains(&module)
            || path.iter().any(|part| part == "tests")
        {
            continue;
        }
        let (source, own) = (std::fs::read_to_string(entry.path()).unwrap(), ranks[module]);
        let used = import.find_iter(&source).flat_map(|found| word.find_iter(found.as_str()));
        for (name, rank) in used.filter_map(|name| ranks.get_key_value(name.as_str())) {
            assert!(*rank >= own, "{} imports {name}, which is above it", path.display());
            let is_behind_client = (ranks["engine"]..=ranks["store"]).contains(rank);
            assert!(
                own > 0 || !is_behind_client,
                "{} reaches {name} past the client",
                path.display()
            );
        }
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
fn the_ledger_and_the_gate_know_no_runtime_database_clock_or_language() {
    let impure = r"tokio|\basync\b|\bsql!|store::|::now\(|std::(fs|env|net|process)|\btr!|Language";
    let impure = Regex::new(impure).unwrap();
    for (name, source) in [sources("src/ledger"), sources("src/gate")].concat() {
        assert_eq!(impure.find(&source).map(|found| found.as_str()), None, "{name}");
    }
}

#[test]
fn only_the_runner_adds_or_changes_runs_and_calls() {
    let writes = Regex::new(r"(INSERT INTO|UPDATE) (runs|calls)\b").unwrap();
    let writers = sources("src").into_iter().filter(|(_, source)| writes.is_match(source));
    let others: Vec<String> =
        writers.map(|(name, _)| name).filter(|name| !name.starts_with("src/runner/")).collect();
    assert_eq!(others, Vec::<String>::new());
}
