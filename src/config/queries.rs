//! The files of `assets/queries`. Each is one SELECT, and stands as a table of the source.

use std::path::Path;

use crate::domain::protocol::Problem;
use crate::support::files;

pub const FOLDER: &str = "assets/queries";

#[derive(Clone)]
pub struct Query {
    pub name: String,
    pub file: String,
    /// With its lines where the file has them, and no `;` at its end.
    pub text: String,
}

pub fn read_all(root: &Path, problems: &mut Vec<Problem>) -> Vec<Query> {
    let entries = std::fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let mut queries: Vec<Query> = Vec::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.')
            || !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql"))
        {
            continue;
        }
        let file = files::relative_name(root, &path);
        if let Some(twin) = queries.iter().find(|other| other.name.eq_ignore_ascii_case(&name)) {
            problems.push(Problem::error(
                &file,
                1,
                format!("{} has the same name; rename one", twin.file),
            ));
        }
        match files::read_definition(root, &file) {
            Ok(text) => queries.push(Query { name, file, text: without_terminator(&text) }),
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
