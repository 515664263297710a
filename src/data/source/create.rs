//! Makes a new SQLite source: its tables, then its seed rows.

use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::driver::Connection;
use super::driver::sqlite::{column_type, quoted};
use super::{Column, Session, Source, import};
use crate::config::{self, Config, SourceAddress};
use crate::domain::bkn::{Kind, Network, Relation, SKILLS};
use crate::domain::protocol::{LeftOutRow, Problem, ask};
use crate::support::files;
use crate::support::words::tr;

const SCHEMA: &str = "assets/schema.sql";

/// `file` appears whole, and only if there are no errors among the problems returned.
pub async fn create(file: &Path, config: &Config, network: &Network) -> Result<Vec<Problem>> {
    let network = &network.whole();
    let folder = file.parent().with_context(|| tr!("`source.url` names no file"))?;
    std::fs::create_dir_all(folder)
        .with_context(|| tr!("cannot create {path}", path = folder.display()))?;
    let scratch = files::private_folder_in(folder)?;
    let draft_file = scratch.path().join("source.db");
    // SQLite gives the files that it makes beside it the same permissions.
    files::create_private(&draft_file)?;
    let draft = Source::with_queries(SourceAddress::Sqlite(draft_file.clone()), &config.source);

    let statements = match config.root.join(SCHEMA).exists() {
        true => files::read_definition(&config.root, SCHEMA),
        false => Ok(tables_of(network, config.source.seed.as_deref())),
    };
    let mut connection = draft.connect().await?;
    // So that taking a snapshot never blocks the system that owns the data.
    connection.script("PRAGMA journal_mode = WAL").await?;
    let refusal = match statements {
        Ok(statements) => run_schema(&mut connection, &statements).await,
        Err(problem) => Some(problem),
    };
    connection.close().await?;
    if let Some(problem) = refusal {
        return Ok(vec![problem]);
    }

    let mut session = draft.read().await?;
    let mut problems = super::describe(&mut session, &mut network.clone()).await?;
    session.commit().await?;
    let mut session = draft.write().await?;
    problems.extend(seed(&mut session, config, network).await?);
    session.commit().await?;
    if Problem::refuse(&problems).is_ok() {
        std::fs::rename(draft_file, file)?;
    }
    Ok(problems)
}

/// Loads each `TABLE.csv` of the seed folder.
pub async fn seed(
    session: &mut Session,
    config: &Config,
    network: &Network,
) -> Result<Vec<Problem>> {
    let Some(folder) = &config.source.seed else { return Ok(Vec::new()) };
    let Ok(entries) = std::fs::read_dir(folder) else {
        let message = tr!(
            "the seed folder {path} is missing; create it, or remove `source.seed`",
            path = files::relative_name(&config.root, folder)
        );
        return Ok(vec![Problem::error(config::FILE, config.source.line, message)]);
    };
    let paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    let is_seed = |path: &&std::path::PathBuf| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
    };
    let mut seeds: Vec<_> = paths
        .iter()
        .filter(is_seed)
        .map(|path| (path.file_stem().unwrap_or_default().to_string_lossy(), path))
        .collect();
    // In the order the tables were made, which is the order their foreign keys need.
    let tables = session.table_names().await?;
    seeds.sort_by_key(|(table, path)| {
        (tables.iter().position(|name| name.eq_ignore_ascii_case(table)), *path)
    });
    // KWeaver keeps its catalogue of skills as data. Here that is the registry.
    seeds.retain(|(table, _)| table != SKILLS || tables.iter().any(|name| name == SKILLS));

    let stakes =
        import::Stakes { currency: config.currency.clone(), is_seed: true, ..Default::default() };
    let mut problems = Vec::new();
    for (table, path) in seeds {
        let name = files::relative_name(&config.root, path);
        let request =
            ask::Import { path: path.clone(), table: table.into_owned(), ..ask::Import::default() };
        match import::apply(session, network, &request, &stakes, &|_| {}, &mut |_| {}).await {
            Ok(import::Imported { report, .. }) => {
                if !report.ignored.is_empty() {
                    let message = tr!(
                        "these headers match no column: {headers}",
                        headers = report.ignored.join(", ")
                    );
                    problems.push(Problem::warning(&name, 1, message));
                }
                for LeftOutRow { row, text } in report.left_out {
                    let message =
                        tr!("`{text}` looks like a total or a note, and is left out", text);
                    problems.push(Problem::warning(&name, row, message));
                }
            }
            Err(error) if error.is::<import::Empty>() => {}
            Err(error) => match error.downcast::<crate::domain::protocol::ImportRefusal>() {
                Ok(refusal) => problems.extend(
                    refusal
                        .faults
                        .into_iter()
                        .map(|fault| Problem::error(&name, fault.row.unwrap_or(1), fault.cause)),
                ),
                Err(error) => problems.push(Problem::error(&name, 1, format!("{error:#}"))),
            },
        }
    }
    Ok(problems)
}

/// Statement by statement, to tell the line of the one that fails.
async fn run_schema(connection: &mut Connection, statements: &str) -> Option<Problem> {
    let (mut pending, mut first_line) = (String::new(), 1);
    let mut lines = statements.lines().zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        if pending.is_empty() && (line.trim().is_empty() || line.trim_start().starts_with("--")) {
            continue;
        }
        first_line = if pending.is_empty() { number } else { first_line };
        pending.extend([line, "\n"]);
        let is_last = lines.peek().is_none();
        if line.trim_end().ends_with(';') || is_last {
            match connection.script(&pending).await {
                Ok(()) => pending.clear(),
                // The body of a trigger holds semicolons of its own.
                Err(error) if !is_last && error.to_string() == "incomplete input" => {}
                Err(error) => {
                    return Some(Problem::error(
                        SCHEMA,
                        first_line,
                        tr!("SQLite refuses this statement: {error}", error),
                    ));
                }
            }
        }
    }
    None
}

/// No BKN file lists a link table's further columns, so they are those of its seed file.
fn seeded_link_columns(relation: &Relation, seed: Option<&Path>) -> Option<Vec<Column>> {
    let file = seed?.join(format!("{}.csv", relation.link.as_ref()?.table));
    // Loading it reports a file that cannot be read.
    let columns = import::Outline::of(&file).ok()?.columns;
    // Under another spelling, one of these would be taken for a further column.
    let mut linking = relation.source.link_columns.iter().chain(&relation.target.link_columns);
    linking.all(|name| columns.iter().any(|column| column.name == *name)).then_some(columns)
}

fn tables_of(network: &Network, seed: Option<&Path>) -> String {
    let seeded: Vec<_> =
        network.relations.iter().map(|relation| seeded_link_columns(relation, seed)).collect();
    let mut tables: IndexMap<&str, (IndexMap<&str, Kind>, Vec<&str>)> = IndexMap::new();
    for object_type in network.business_types() {
        let (columns, keys) = tables.entry(&object_type.table).or_default();
        columns.extend(
            object_type.properties.iter().map(|property| (property.column.as_str(), property.kind)),
        );
        if keys.is_empty() {
            keys.extend(
                object_type
                    .keys
                    .iter()
                    .filter_map(|key| Some(object_type.property(key)?.column.as_str())),
            );
        }
    }
    for (relation, seeded) in network.relations.iter().zip(&seeded) {
        let Some(link) = &relation.link else { continue };
        let (columns, keys) = tables.entry(&link.table).or_default();
        let is_new = keys.is_empty();
        for end in [&relation.source, &relation.target] {
            for (property, column) in end.properties.iter().zip(&end.link_columns) {
                let property = network
                    .object_types
                    .get(&end.object_type)
                    .and_then(|found| found.property(property));
                columns
                    .entry(column)
                    .or_insert(property.map_or(Kind::Text, |property| property.kind));
                keys.extend(is_new.then_some(column.as_str()));
            }
        }
        if [&relation.source, &relation.target].iter().any(|end| end.object_type == SKILLS) {
            columns.entry("priority").or_insert(Kind::Integer);
        }
        for column in seeded.iter().flatten() {
            if !columns.keys().any(|name| name.eq_ignore_ascii_case(&column.name)) {
                columns.insert(&column.name, column.kind);
            }
        }
    }
    let statement = |(name, (columns, keys)): (&str, (IndexMap<&str, Kind>, Vec<&str>))| {
        let mut parts: Vec<String> = columns
            .iter()
            .map(|(name, kind)| format!("{} {}", quoted(name), column_type(*kind)))
            .collect();
        let keys: Vec<String> = keys.into_iter().map(quoted).collect();
        parts.extend((!keys.is_empty()).then(|| format!("PRIMARY KEY ({})", keys.join(", "))));
        format!("CREATE TABLE {} ({});\n", quoted(name), parts.join(", "))
    };
    tables.into_iter().filter(|(_, (columns, _))| !columns.is_empty()).map(statement).collect()
}
