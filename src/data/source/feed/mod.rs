//! Follows the source's changes. Each feed sends whole transactions, and says so when only a fresh read can be trusted.

mod binlog;
mod binlog_login;
mod binlog_setup;
mod binlog_values;
mod cascades;
mod debezium;
mod debezium_values;
mod kafka;
mod logical;
mod logical_setup;
mod polling;
mod tunnel;

use std::fmt;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::{Column, Session, Source};
use crate::config::{SourceAddress, SourceSettings};
use crate::domain::bkn::{Network, Property, Table};
use crate::domain::protocol::{Fields, SyncMode, Time};
use crate::support::watchdog::CONNECT_WITHIN;
use crate::support::words::tr;

pub use logical_setup::drop_slot;

/// A larger transaction is cheaper to read from the tables than to hold in memory.
const MAX_CHANGES: usize = 200_000;
const UNANSWERED_LOGIN: &str = "the server did not answer the stream's login";
pub const ALTERED: &str = "a table was altered, or another server answers";

/// A place in a feed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Grows along the feed, so that two places can be compared.
    pub mark: u64,
    /// Differs if the tables have been altered, which not every feed announces.
    pub schema: String,
    /// Whatever else the feed needs in order to go on from here.
    pub resume: Value,
}

/// One row, by property. `before` may hold only the key, and `after` may leave out what did not change.
#[derive(Debug)]
pub struct Change {
    /// The id of the object type, or of the relation whose link table it is.
    pub table: String,
    pub before: Option<Fields>,
    pub after: Option<Fields>,
}

pub enum Event {
    /// A transaction, with no changes if it touched nothing that the network reads.
    Commit { changes: Vec<Change>, position: Position, at: Option<Time> },
    /// Something changed, and only reading the tables will tell what.
    Touched,
}

/// The feed cannot go on from where it was. Reading the tables afresh mends that.
#[derive(Debug)]
pub struct Stale(pub String);

impl std::error::Error for Stale {}

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A fresh read could not have the tables to itself.
#[derive(Debug)]
pub struct Busy;

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot lock the tables for the moment in which the snapshot and the log meet")
    }
}

/// A feed's two lines to the engine.
pub struct Outlet {
    pub events: mpsc::Sender<Event>,
    /// The mark up to which changes are stored, and the source may forget them.
    pub stored: watch::Receiver<u64>,
}

#[derive(Clone, Copy)]
pub struct Feed<'f> {
    pub source: &'f Source,
    pub settings: &'f SourceSettings,
    pub network: &'f Network,
    /// Not `batch`.
    pub mode: SyncMode,
}

impl Feed<'_> {
    /// Each setting of the server that is in the way, with the statement that mends it.
    pub async fn obstacles(self) -> Result<Vec<String>> {
        let names = self.table_names();
        let queries = names.iter().filter_map(|name| self.source.queries.named(name));
        let queries: Vec<String> = queries
            .map(|query| {
                tr!(
                    "{file} is a query, whose changes are in no log; use `sync: polling`",
                    file = query.file
                )
            })
            .collect();
        match &self.source.address {
            _ if self.rereads() => Ok(Vec::new()),
            SourceAddress::Api => Ok(vec![tr!("an API has no log to follow; use `sync: polling`")]),
            _ if !queries.is_empty() => Ok(queries),
            _ if self.mode == SyncMode::Kafka => kafka::obstacles(self).await,
            SourceAddress::Sqlite(_) => Ok(Vec::new()),
            SourceAddress::MySql(_) => binlog_setup::obstacles(self).await,
            SourceAddress::Postgres(_) => logical_setup::obstacles(self).await,
        }
    }

    /// The obstacles, or else whether the stream's own client can log in.
    pub async fn try_out(self) -> Result<Vec<String>> {
        let obstacles = self.obstacles().await?;
        if !obstacles.is_empty() || self.mode != SyncMode::Streaming {
            return Ok(obstacles);
        }
        let login = async {
            match &self.source.address {
                SourceAddress::Sqlite(_) | SourceAddress::Api => Ok(()),
                SourceAddress::MySql(url) => binlog::try_login(self, url).await,
                SourceAddress::Postgres(url) => logical::try_login(url).await,
            }
        };
        let login = tokio::time::timeout(CONNECT_WITHIN, login)
            .await
            .ok()
            .with_context(|| tr!("it did not answer"));
        let refused = |error: anyhow::Error| {
            let cause = error.root_cause();
            tr!("the stream cannot log in: {cause}; mend that, or use `sync: polling`", cause)
        };
        Ok(login.flatten().err().map(refused).into_iter().collect())
    }

    /// What does not stop the feed, but makes it costly or incomplete.
    pub async fn cautions(self) -> Result<Vec<String>> {
        match &self.source.address {
            _ if self.rereads() => Ok(Vec::new()),
            _ if self.mode == SyncMode::Kafka => kafka::cautions(self).await,
            SourceAddress::Sqlite(_) | SourceAddress::Api => Ok(Vec::new()),
            SourceAddress::MySql(_) => binlog_setup::cautions(self).await,
            SourceAddress::Postgres(_) => logical_setup::cautions(self).await,
        }
    }

    /// A read of the tables, and the place in the feed that is just after it.
    pub async fn anchor(self) -> Result<(Session, Position)> {
        self.require_no_obstacles().await?;
        match &self.source.address {
            _ if self.mode == SyncMode::Kafka => kafka::anchor(self).await,
            SourceAddress::MySql(_) if !self.rereads() => binlog::anchor(self).await,
            SourceAddress::Postgres(_) if !self.rereads() => logical::anchor(self).await,
            _ => {
                let position = self.head().await?;
                Ok((self.source.read().await?, position))
            }
        }
    }

    /// Where the feed ends just now.
    pub async fn head(self) -> Result<Position> {
        match &self.source.address {
            _ if self.mode == SyncMode::Polling => Ok(Position::default()),
            _ if self.mode == SyncMode::Kafka => kafka::head(self).await,
            SourceAddress::Api => Ok(Position::default()),
            SourceAddress::Sqlite(file) => Ok(polling::head(file)),
            SourceAddress::MySql(_) => binlog::head(self).await,
            SourceAddress::Postgres(_) => logical::head(self).await,
        }
    }

    /// As [`Self::head`], once the feed has all that readers of the tables could see when this began.
    pub async fn head_after_commits(self) -> Result<Position> {
        if self.streams_from_postgres() {
            logical::wait_for_flush(self).await?;
        }
        self.head().await
    }

    fn streams_from_postgres(self) -> bool {
        self.mode == SyncMode::Streaming
            && matches!(self.source.address, SourceAddress::Postgres(_))
    }

    /// Ends only with an error, which may be [`Stale`].
    pub async fn follow(self, from: Position, outlet: Outlet) -> Result<()> {
        match &self.source.address {
            _ if self.mode == SyncMode::Polling => polling::on_a_timer(self, outlet).await,
            _ if self.mode == SyncMode::Kafka => kafka::follow(self, from, outlet).await,
            SourceAddress::Api => polling::on_a_timer(self, outlet).await,
            SourceAddress::Sqlite(file) => polling::follow(self, file, outlet).await,
            SourceAddress::MySql(url) => binlog::follow(self, url, from, outlet).await,
            SourceAddress::Postgres(url) => logical::follow(self, url, from, outlet).await,
        }
    }

    /// Polling follows no log, and SQLite has none. The tables are read again.
    pub fn rereads(self) -> bool {
        self.mode == SyncMode::Polling
            || (self.mode == SyncMode::Streaming && self.source.file().is_some())
    }

    pub async fn require_no_obstacles(self) -> Result<()> {
        let obstacles = self.obstacles().await?;
        if obstacles.is_empty() {
            return Ok(());
        }
        if self.streams_from_postgres() {
            logical_setup::withdraw_if_harmful(self).await?;
        }
        bail!("{}", obstacles.join("\n"))
    }

    /// The names of the tables that the network reads, each once.
    fn table_names(self) -> Vec<String> {
        let names: std::collections::BTreeSet<&str> =
            self.network.tables().iter().map(|table| table.name).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    async fn followed(self, session: &mut Session) -> Result<Vec<Followed>> {
        let mut followed = Vec::new();
        for name in self.table_names() {
            let columns = session.columns(&name).await?;
            let readers = self.network.tables().into_iter().filter(|table| table.name == name);
            let read = readers
                .flat_map(|table| table.properties)
                .map(|property| property.column.to_lowercase())
                .collect();
            followed.push(Followed { name, columns, read });
        }
        Ok(followed)
    }
}

/// A table of the source whose changes matter.
#[derive(Debug)]
struct Followed {
    name: String,
    columns: Vec<Column>,
    /// The columns that the network reads, in lower case.
    read: Vec<String>,
}

impl Followed {
    fn reads(&self, column: &str) -> bool {
        self.read.contains(&column.to_lowercase())
    }
}

fn costs_a_fresh_read(table: &str, column: &str) -> String {
    tr!(
        "the stream cannot read `{table}.{column}`, so a change to it costs a fresh read of every table; \
         leave it out of the network, or use `sync: polling`",
        table,
        column
    )
}

fn digest_of(description: &impl fmt::Debug) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{description:?}").as_bytes()))
}

/// A row by column. One that the feed left out is absent.
type Image<'i> = Vec<(&'i Column, Value)>;

/// The changes of the transaction being read.
#[derive(Default)]
struct Transaction(Vec<Change>);

impl Transaction {
    /// One change for each way in which the network reads the table.
    fn add(
        &mut self,
        tables: &[Table],
        name: &str,
        before: Option<Image>,
        after: Option<Image>,
    ) -> Result<(), Stale> {
        for table in tables.iter().filter(|table| table.name == name) {
            let by_property = |image: &Image| -> Fields {
                let field = |property: &Property| {
                    let mut cells = image.iter();
                    let (column, value) = cells
                        .find(|(column, _)| column.name.eq_ignore_ascii_case(&property.column))?;
                    Some((
                        property.name.clone(),
                        column.as_property(table, property, value.clone()),
                    ))
                };
                table.properties.iter().filter_map(field).collect()
            };
            self.0.push(Change {
                table: table.id.to_owned(),
                before: before.as_ref().map(by_property),
                after: after.as_ref().map(by_property),
            });
        }
        if self.0.len() > MAX_CHANGES {
            Err(Stale(format!("one transaction changed more than {MAX_CHANGES} rows")))
        } else {
            Ok(())
        }
    }

    async fn commit(
        &mut self,
        outlet: &Outlet,
        position: &Position,
        at: Option<Time>,
    ) -> Result<()> {
        let event =
            Event::Commit { changes: std::mem::take(&mut self.0), position: position.clone(), at };
        outlet
            .events
            .send(event)
            .await
            .map_err(|_| anyhow::anyhow!("nobody takes the changes any more"))
    }
}
