//! The business database: read it, follow it, import into it, write a binding back.

mod api;
mod bulk;
mod catalogue;
mod column;
mod create;
mod driver;
pub mod feed;
pub mod import;
mod matching;
mod queries;
mod rows;
mod schema;
mod statements;

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};

use self::driver::{Connection, sqlite};
use self::queries::Queries;
use crate::config::{SourceAddress, SourceSettings};
use crate::domain::protocol::Time;
use crate::support::failure::Failure;
use crate::support::words::tr;

pub use catalogue::{ForeignKey, Listed, catalogue};
pub use column::Column;
pub use create::{create, seed};
pub use matching::{matching, strays};
pub use queries::try_queries;
pub use rows::Session;
pub use schema::describe;

/// How often a console in batch mode reads a server's tables, to see whether they are ahead of the snapshot.
const SERVER_STAMP_MILLIS: i64 = 30_000;

/// Holds no connection, so a server that restarted or a file that was replaced is read as it is now.
#[derive(Clone)]
pub struct Source {
    address: SourceAddress,
    queries: Queries,
    api: api::Tables,
}

impl Source {
    pub fn at(address: SourceAddress) -> Self {
        Self { address, queries: Queries::default(), api: api::Tables::default() }
    }

    /// With the workspace's queries among its tables.
    pub fn with_queries(address: SourceAddress, settings: &SourceSettings) -> Self {
        Self { address, queries: Queries::of(settings), api: api::Tables::of(settings) }
    }

    pub fn file(&self) -> Option<&Path> {
        self.address.file()
    }

    /// Sees every table as of one moment.
    pub async fn read(&self) -> Result<Session> {
        let mut connection = self.connect().await?;
        Box::pin(self.api.load(&mut connection, self.queries.timeout)).await?;
        Session::begin(connection, false, self.queries.clone()).await
    }

    /// Changes nothing until it is committed.
    pub async fn write(&self) -> Result<Session> {
        ensure!(
            self.address != SourceAddress::Api,
            "the source is an API, which is only read; change the rows there"
        );
        Session::begin(self.connect().await?, true, self.queries.clone()).await
    }

    /// Cheap. While it stays the same, the rows need not be read again. A server has nothing of the kind, so its stamp just expires.
    pub fn stamp(&self) -> String {
        static PROCESS: LazyLock<uuid::Uuid> = LazyLock::new(uuid::Uuid::new_v4);
        match self.file() {
            Some(file) => sqlite::stamp(file) + &self.queries.digest(),
            None => format!("{} {}", *PROCESS, Time::now().0 / SERVER_STAMP_MILLIS),
        }
    }

    /// Only for SQLite.
    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        let mut connection = self.connect().await?;
        connection.execute("VACUUM INTO ?".to_owned(), vec![file.to_string_lossy().into()]).await?;
        connection.close().await
    }

    async fn connect(&self) -> Result<Connection> {
        ensure!(
            self.file().is_none_or(Path::exists),
            Failure::unavailable(tr!(
                "the business database {path} is missing; restore it, or mend `source.url`",
                path = self.address
            ))
        );
        Connection::open(&self.address, self.queries.timeout).await
    }
}
