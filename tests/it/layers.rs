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
        if ["lib", "main", "fuzz"].contains(&module) || path.iter().any(|part| part == "tests") {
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
