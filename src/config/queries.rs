//! The files of `assets/queries`. Each is one SELECT, and stands as a table of the source.

use std::path::Path;

use super::{ApiTable, Backends};
use crate::domain::protocol::Problem;
use crate::support::files;
use crate::support::words::tr;

pub const FOLDER: &str = "assets/queries";

#[derive(Clone)]
pub struct Query {
    pub name: String,
    pub file: String,
    /// With its lines where the file has them, and no `;` at its end.
    pub text: String,
}

/// Those in YAML. A SQL query may read them.
pub fn read_api_tables(
    root: &Path,
    backends: &Backends,
    problems: &mut Vec<Problem>,
) -> Vec<ApiTable> {
    let mut tables = Vec::new();
    for (name, file, text) in files_of(root, &["yaml", "yml"], problems) {
        let table = ApiTable::read((name, &file, &text), backends, &tables, problems);
        tables.extend(table);
    }
    tables
}

pub fn read_all(root: &Path, problems: &mut Vec<Problem>) -> Vec<Query> {
    let query =
        |(name, file, text): (_, _, String)| Query { name, file, text: without_terminator(&text) };
    files_of(root, &["sql"], problems).into_iter().map(query).collect()
}

/// Each with its table's name, its place and its text.
fn files_of(
    root: &Path,
    endings: &[&str],
    problems: &mut Vec<Problem>,
) -> Vec<(String, String, String)> {
    let entries = std::fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let mut queries: Vec<(String, String, String)> = Vec::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.')
            || !path.extension().is_some_and(|ending| {
                endings.iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        {
            continue;
        }
        let file = files::relative_name(root, &path);
        if let Some(twin) = queries.iter().find(|other| other.0.eq_ignore_ascii_case(&name)) {
            problems.push(Problem::error(
                &file,
                1,
                tr!("{other} has the same name; rename one", other = twin.1),
            ));
        }
        match files::read_definition(root, &file) {
            Ok(text) => queries.push((name, file, text)),
            Err(problem) => problems.push(problem),
        }
    }
    queries
}

/// A last `;` may have comments after it.
fn without_terminator(text: &str) -> String {
    let is_comment = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("--");
    let last = text.match_indices(';').find(|(at, _)| {
        let line_so_far = text[..*at].rsplit('\n').next().unwrap_or_default();
        !line_so_far.contains("--") && text[at + 1..].lines().all(is_comment)
    });
    text[..last.map_or(text.len(), |(at, _)| at)].to_owned()
}
