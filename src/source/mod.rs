//! The business database: read it, import into it, write a binding back.

mod create;
pub mod import;
mod rows;
mod schema;
mod sqlite;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::bkn::Kind;

pub use create::{create, seed};
pub use rows::Session;
pub use schema::describe;

/// Holds no connection, so a file that was replaced or restored is read as it is now.
#[derive(Clone)]
pub struct Source {
    file: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub is_key: bool,
}

impl Source {
    pub fn at(file: &Path) -> Self {
        Self { file: file.to_owned() }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Sees every table as of one moment.
    pub async fn read(&self) -> Result<Session> {
        self.session(sqlite::BEGIN_READ).await
    }

    /// Changes nothing until it is committed.
    pub async fn write(&self) -> Result<Session> {
        self.session(sqlite::BEGIN_WRITE).await
    }

    /// Cheap. If it is as it was, so is the data; if not, the data may have changed.
    pub fn stamp(&self) -> String {
        sqlite::stamp(&self.file)
    }

    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        sqlite::Connection::open(&self.file).await?.copy_to(file).await
    }

    async fn session(&self, begin: &str) -> Result<Session> {
        let name = self.file.display();
        ensure!(self.file.exists(), "the business database {name} is missing; restore it, or mend `source.url`");
        Session::begin(&self.file, begin).await.with_context(|| format!("cannot open the business database {name}"))
    }
}
