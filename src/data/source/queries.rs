//! Queries that stand as tables: their columns, their time limit, and what is wrong with one.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use regex::Regex;

use super::driver::{Connection, OutOfTime};
use super::{Column, Source};
use crate::config::{Query, SourceSettings};
use crate::domain::bkn::{Network, Property, Table, joined};
use crate::domain::protocol::{Fields, Problem};
use crate::support::failure;
use crate::support::words::tr;

#[derive(Clone)]
pub(super) struct Queries {
    pub all: Arc<[Query]>,
    pub timeout: Duration,
}

impl Default for Queries {
    fn default() -> Self {
        Self { all: Arc::default(), timeout: SourceSettings::QUERY_TIMEOUT }
    }
}

/// A query that the database does not take.
#[derive(Debug)]
pub struct BadQuery(pub Problem);

impl std::error::Error for BadQuery {}

impl std::fmt::Display for BadQuery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}", self.0.file, self.0.line, self.0.message)
    }
}

impl Queries {
    pub fn of(settings: &SourceSettings) -> Self {
        Self { all: settings.queries.clone().into(), timeout: settings.query_timeout }
    }

    /// A query goes before a table of its name, which it may itself read.
    pub fn named(&self, name: &str) -> Option<&Query> {
        self.all.iter().find(|query| query.name.eq_ignore_ascii_case(name))
    }

    /// Empty if there are none.
    pub fn digest(&self) -> String {
        let digest =
            |query: &Query| format!("{:x}", xxhash_rust::xxh3::xxh3_64(query.text.as_bytes()));
        self.all.iter().map(digest).collect()
    }

    /// An error from running a query, with its file and, if it ran out of time, the remedy.
    pub fn explain(&self, query: &Query, error: &anyhow::Error) -> anyhow::Error {
        let mut message = format!("{error:#}");
        if error.is::<OutOfTime>() {
            let limit = humantime::format_duration(self.timeout);
            message = tr!(
                "it took longer than {limit}; make it faster, or raise `source.query_timeout`",
                limit
            );
        }
        anyhow!(BadQuery(Problem::error(&query.file, 1, message)))
    }

    /// Under the time limit, since even planning may wait for a lock, or run a subquery.
    pub async fn columns(&self, connection: &mut Connection, query: &Query) -> Result<Vec<Column>> {
        connection.limit_time(Some(self.timeout)).await?;
        let described = async {
            let mut columns = describe(connection, query).await?;
            connection.learn_collations(&as_table(query), &mut columns).await?;
            anyhow::Ok(columns)
        };
        let described = described.await.map_err(|error| match error.is::<OutOfTime>() {
            true => self.explain(query, &error),
            false => error,
        });
        let lifted = connection.limit_time(None).await;
        described.and_then(|columns| lifted.map(|()| columns))
    }
}

/// As a table to select from. Its lines keep their numbers.
pub(super) fn as_table(query: &Query) -> String {
    format!("({}\n) AS own_query", query.text)
}

/// Text that is a statement by itself, and also a table, is one SELECT and nothing more.
async fn describe(connection: &mut Connection, query: &Query) -> Result<Vec<Column>> {
    let bad = |line, message: String| anyhow!(BadQuery(Problem::error(&query.file, line, message)));
    let is_not_its_fault =
        |error: &anyhow::Error| failure::is_ours(error) || error.is::<OutOfTime>();
    // After an error, PostgreSQL refuses the rest of the transaction.
    connection.script("SAVEPOINT own_query").await?;
    let described = match connection.describe(&query.text).await {
        Ok(columns) => {
            match connection.describe(&format!("SELECT * FROM {}", as_table(query))).await {
                Ok(_) => Ok(columns),
                Err((error, _)) if is_not_its_fault(&error) => Err(error),
                Err((error, _)) => {
                    Err(bad(1, tr!("write one SELECT that only reads ({error})", error)))
                }
            }
        }
        Err((error, _)) if is_not_its_fault(&error) => Err(error),
        Err((error, position)) => {
            let message = error.to_string();
            Err(bad(
                line_of(&query.text, &message, position),
                tr!("the database refuses it: {message}", message),
            ))
        }
    };
    let undone = connection.script("ROLLBACK TO SAVEPOINT own_query").await;
    let columns = described?;
    undone?;
    let mut names = HashSet::new();
    match columns.iter().find(|column| !names.insert(column.name.to_lowercase())) {
        Some(twin) => Err(bad(
            1,
            tr!("two columns are called `{name}`; rename one with AS", name = twin.name),
        )),
        None => Ok(columns),
    }
}

/// PostgreSQL gives a character, MySQL a line or a name, and SQLite a name or a word.
fn line_of(text: &str, message: &str, position: Option<usize>) -> usize {
    static CLUE: LazyLock<Regex> = LazyLock::new(|| {
        let clues = r#"^[^'"]*['"](?<quoted>[^'"]+)|: (?<last>\S+)$"#;
        Regex::new(clues).expect("a fixed pattern")
    });
    if let Some(position) = position {
        return text.chars().take(position.saturating_sub(1)).filter(|c| *c == '\n').count() + 1;
    }
    if let Some(line) = message.rsplit_once("at line ").and_then(|(_, line)| line.parse().ok()) {
        return line;
    }
    let Some(clue) =
        CLUE.captures(message).and_then(|found| found.name("quoted").or(found.name("last")))
    else {
        return 1;
    };
    let word = regex::escape(clue.as_str().rsplit('.').next().unwrap_or_default());
    let word = Regex::new(&format!(r"(^|\W){word}($|\W)")).ok();
    let has_it = |line: &str| {
        !line.trim_start().starts_with("--") && word.iter().any(|word| word.is_match(line))
    };
    text.lines().position(has_it).map_or(1, |index| index + 1)
}

/// Runs each query to its end, as the network reads it. One that nothing reads is run too.
pub async fn try_queries(source: &Source, network: &Network) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for query in source.queries.all.iter() {
        match try_query(source, network, query).await.map_err(anyhow::Error::downcast::<BadQuery>) {
            Ok(found) => problems.extend(found),
            Err(Ok(BadQuery(problem))) => problems.push(problem),
            Err(Err(error)) => return Err(error),
        }
    }
    Ok(problems)
}

async fn try_query(source: &Source, network: &Network, query: &Query) -> Result<Vec<Problem>> {
    let mut session = source.read().await?;
    let columns = session.columns(&query.name).await?;
    let properties: Vec<_> =
        columns.iter().map(|column| Property::of_column(&column.name, column.kind)).collect();
    let mut tables = network.tables();
    // A wrong column has been reported already.
    let is_there = |property: &Property| {
        columns.iter().any(|column| column.name.eq_ignore_ascii_case(&property.column))
    };
    tables.retain(|table| {
        table.name.eq_ignore_ascii_case(&query.name) && table.properties.iter().all(is_there)
    });
    if tables.is_empty() {
        tables.push(Table::plain(&query.name, &properties, Vec::new()));
    }
    let mut problems = Vec::new();
    for table in &tables {
        let mut rows = pin!(session.select(table, &Fields::new()).await?);
        let (mut keys, mut blank) = (HashSet::new(), 0);
        while let Some(row) = rows.try_next().await? {
            let key = joined(&row, &table.keys).filter(|key| !key.is_empty() && !table.is_link);
            blank += usize::from(key.is_none() && !table.is_link && !table.keys.is_empty());
            if let Some(key) = key.and_then(|key| keys.replace(key)) {
                let message = tr!(
                    "two rows have the key `{key}`; have the query give one, or widen the primary key in {file}",
                    key,
                    file = table.place.file
                );
                problems.push(Problem::error(&query.file, 1, message));
                break;
            }
        }
        if blank > 0 {
            let message = tr!(
                "{blank} of its rows have a blank key, and are left out; have the query give each one",
                blank
            );
            problems.push(Problem::warning(&query.file, 1, message));
        }
    }
    Ok(problems)
}
