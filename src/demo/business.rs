//! Plays the business system: it writes the source on a connection of its own, behind the engine's back.

use std::path::Path;

use anyhow::{Context, Result};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{AssertSqlSafe, SqlitePool};

use crate::config::STATE_FOLDER;

pub struct Business(SqlitePool);

impl Business {
    pub async fn open(workspace: &Path) -> Result<Self> {
        let options =
            SqliteConnectOptions::new().filename(workspace.join(STATE_FOLDER).join("business.db"));
        Ok(Self(
            SqlitePoolOptions::new()
                .max_connections(1)
                .connect_with(options)
                .await
                .context("cannot open the demo's business database")?,
        ))
    }

    /// Returns how many rows it changed.
    pub async fn execute(&self, statement: &str) -> Result<u64> {
        Ok(sqlx::query(AssertSqlSafe(statement)).execute(&self.0).await?.rows_affected())
    }

    pub fn pool(&self) -> &SqlitePool {
        &self.0
    }
}
