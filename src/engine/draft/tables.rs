//! Gathers the tables to draft from: those that were asked for, with their keys.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::data::source::import::Outline;
use crate::data::source::{ForeignKey, Listed};
use crate::support::words::suggest;

/// All of `names` if none is `wanted`. A `*` at the end stands for any ending.
pub fn choose(mut names: Vec<String>, wanted: &[String]) -> Result<Vec<String>> {
    let fits = |pattern: &String, name: &String| match pattern.trim().strip_suffix('*') {
        Some(start) => name.to_lowercase().starts_with(&start.to_lowercase()),
        None => name.eq_ignore_ascii_case(pattern.trim()),
    };
    if let Some(missing) =
        wanted.iter().find(|pattern| !names.iter().any(|name| fits(pattern, name)))
    {
        bail!(
            "--tables: there is no table `{missing}`; {}",
            suggest(missing, names.iter().map(String::as_str))
        );
    }
    names.retain(|name| wanted.is_empty() || wanted.iter().any(|pattern| fits(pattern, name)));
    Ok(names)
}

/// A foreign key to a table that was not asked for is just a column.
pub fn drop_keys_to_others(tables: &mut [Listed]) {
    let names: Vec<String> = tables.iter().map(|table| table.name.to_lowercase()).collect();
    for table in tables {
        table.foreign_keys.retain(|key| names.contains(&key.target.to_lowercase()));
    }
}

/// Each CSV file, with the name of its table.
pub fn in_folder(folder: &Path, wanted: &[String]) -> Result<Vec<(String, Outline)>> {
    let mut paths: Vec<_> =
        std::fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv")));
    paths.sort();
    let name_of = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let chosen = choose(paths.iter().map(|path| name_of(path)).collect(), wanted)?;
    let mut tables = Vec::new();
    for path in paths.iter().filter(|path| chosen.contains(&name_of(path))) {
        tables
            .push((name_of(path), Outline::of(path).with_context(|| path.display().to_string())?));
    }
    Ok(tables)
}

/// `keys` are tables, each with its key's columns between commas.
pub fn set_keys(tables: &mut [Listed], keys: &[(String, String)]) -> Result<()> {
    let names: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
    for (name, columns) in keys {
        let table = tables
            .iter_mut()
            .find(|table| table.name.eq_ignore_ascii_case(name))
            .with_context(|| {
                format!(
                    "--key: there is no table `{name}`; {}",
                    suggest(name, names.iter().map(String::as_str))
                )
            })?;
        table.columns.iter_mut().for_each(|column| column.is_key = false);
        for wanted in columns.split(',').map(str::trim) {
            let Some(at) =
                table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(wanted))
            else {
                let remedy =
                    suggest(wanted, table.columns.iter().map(|column| column.name.as_str()));
                bail!("--key: `{name}` has no column `{wanted}`; {remedy}");
            };
            table.columns[at].is_key = true;
        }
    }
    Ok(())
}

/// Files have no foreign keys, so a column that is named like one other file's key is taken for one.
pub fn link_by_name(tables: &mut [Listed]) {
    let only_key = |table: &Listed| match table
        .columns
        .iter()
        .filter(|column| column.is_key)
        .collect::<Vec<_>>()[..]
    {
        [key] => Some((table.name.clone(), key.name.clone())),
        _ => None,
    };
    let keys: Vec<(String, String)> = tables.iter().filter_map(only_key).collect();
    for table in tables {
        let own_key = only_key(table).map(|(_, key)| key);
        for column in table.columns.iter().filter(|column| Some(&column.name) != own_key.as_ref()) {
            let mut fitting = keys.iter().filter(|(_, key)| key.eq_ignore_ascii_case(&column.name));
            if let (Some((target, key)), None) = (fitting.next(), fitting.next()) {
                let pairs = vec![(column.name.clone(), key.clone())];
                table.foreign_keys.push(ForeignKey { target: target.clone(), pairs });
            }
        }
    }
}
