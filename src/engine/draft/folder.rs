//! Drafts from a folder of CSV files. Their copies seed a database of the workspace's own.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::plan::Plan;
use super::{Drafted, SEED_FOLDER, from_tables, tables, write};
use crate::config::STATE_FOLDER;
use crate::data::source::Listed;
use crate::data::source::import::Outline;
use crate::domain::protocol::{DraftOptions, Problem};

/// A file that would not load is left out, so that the draft passes `check`.
pub async fn draft(folder: &Path, options: &DraftOptions) -> Result<Drafted> {
    let files = tables::in_folder(folder, &options.tables)?;
    let listed = |(name, outline): &(String, Outline)| Listed {
        name: name.clone(),
        columns: outline.columns.clone(),
        foreign_keys: Vec::new(),
    };
    let mut tables: Vec<_> = files.iter().map(listed).collect();
    tables::set_keys(&mut tables, &options.keys)?;
    tables::link_by_name(&mut tables);

    let mut left_out = leave_out(&mut tables, repeated_header);
    loop {
        let (written, mut draft) = with_copies(folder, &tables, &files).map_err(|error| {
            anyhow::anyhow!(
                "{}",
                [vec![format!("{error:#}")], left_out.clone()].concat().join("\n")
            )
        })?;
        let trial = crate::support::files::private_folder()?;
        write(trial.path(), &written)?;
        let problems = Box::pin(crate::engine::check(trial.path())).await?;
        let refused = leave_out(&mut tables, |table| {
            let copy = copy_of(table);
            let Problem { line, message, .. } =
                problems.iter().find(|problem| !problem.warning && problem.file == copy)?;
            Some(format!("row {line}, with the header as row 1, cannot be loaded: {message}"))
        });
        if refused.is_empty() {
            Problem::refuse(&problems).context("these files make no sound workspace")?;
            draft.left_out.extend(left_out);
            return Ok((written, draft));
        }
        left_out.extend(refused);
    }
}

fn with_copies(folder: &Path, tables: &[Listed], files: &[(String, Outline)]) -> Result<Drafted> {
    let source = format!("url: sqlite:{STATE_FOLDER}/business.db\n  seed: {SEED_FOLDER}");
    let (mut written, draft) = from_tables(tables, &folder.display().to_string(), &source)?;
    let plan = Plan::of(tables);
    for (name, outline) in files {
        if let Some(table) = tables.iter().find(|table| table.name == *name)
            && let Some(columns) = plan.columns_of(table)
        {
            written.push((copy_of(table), outline.with_only(&columns)?));
        }
    }
    Ok((written, draft))
}

fn copy_of(table: &Listed) -> String {
    format!("{SEED_FOLDER}/{}.csv", table.name)
}

/// Removes each table that has a `fault`, and names it with that.
fn leave_out(tables: &mut Vec<Listed>, fault: impl Fn(&Listed) -> Option<String>) -> Vec<String> {
    let mut left_out = Vec::new();
    tables.retain(|table| {
        let why = fault(table);
        left_out.extend(why.iter().map(|why| format!("`{}`: {why}", table.name)));
        why.is_none()
    });
    left_out
}

fn repeated_header(table: &Listed) -> Option<String> {
    let mut seen = HashSet::new();
    let twin =
        table.columns.iter().find(|column| !seen.insert(column.name.to_ascii_lowercase()))?;
    Some(format!("two of its columns are named `{}`; rename one", twin.name))
}
