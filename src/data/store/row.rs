//! A row from either database, read in the types that both share.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::{Column, Row as _, TypeInfo};

use super::Param;
use super::dialect::sqlite::Values;
use crate::domain::protocol::Time;
use crate::support::failure::Failure;

pub trait Cell: Sized {
    fn read_nullable(row: &Row, column: usize) -> Result<Option<Self>>;

    fn read(row: &Row, column: usize) -> Result<Self> {
        Self::read_nullable(row, column)?.context("it is null")
    }
}

impl Cell for i64 {
    fn read_nullable(row: &Row, column: usize) -> Result<Option<Self>> {
        match row {
            Row::Sqlite(row) => row.integer(column),
            // A number that is written in a statement has 32 bits there.
            Row::Postgres(row) => row
                .try_get(column)
                .or_else(|_| Ok(row.try_get::<Option<i32>, _>(column)?.map(i64::from))),
        }
    }
}

impl Cell for String {
    fn read_nullable(row: &Row, column: usize) -> Result<Option<Self>> {
        match row {
            Row::Sqlite(row) => Ok(row.text(column)?.map(str::to_owned)),
            Row::Postgres(row) => Ok(row.try_get(column)?),
        }
    }
}

impl<T: Cell> Cell for Option<T> {
    fn read_nullable(row: &Row, column: usize) -> Result<Option<Self>> {
        T::read_nullable(row, column).map(Some)
    }
}

pub enum Row {
    Sqlite(Values),
    Postgres(PgRow),
}

impl Row {
    pub fn get<T: Cell>(&self, column: &str) -> Result<T> {
        let index = match self {
            Self::Sqlite(row) => row.columns.iter().position(|(name, _)| name == column),
            Self::Postgres(row) => row.try_column(column).ok().map(Column::ordinal),
        };
        T::read(self, index.unwrap_or(usize::MAX))
            .with_context(|| Failure::internal(format!("the stored `{column}` cannot be read")))
    }

    /// Each column's name, and whether it is declared as text.
    fn columns(&self) -> Vec<(&str, bool)> {
        match self {
            Self::Sqlite(row) => {
                row.columns.iter().map(|(name, is_text)| (name.as_str(), *is_text)).collect()
            }
            Self::Postgres(row) => row
                .columns()
                .iter()
                .map(|column| (column.name(), column.type_info().name() == "TEXT"))
                .collect(),
        }
    }

    pub(super) fn column_names(&self) -> Vec<&str> {
        self.columns().into_iter().map(|(name, _)| name).collect()
    }

    pub(super) fn cells(&self) -> Result<Vec<Param>> {
        let cell = |(name, is_text)| {
            Ok(if is_text { Param::Text(self.get(name)?) } else { Param::Integer(self.get(name)?) })
        };
        self.columns().into_iter().map(cell).collect()
    }

    pub fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.get::<i64>(column)? != 0)
    }

    pub fn time(&self, column: &str) -> Result<Option<Time>> {
        Ok(self.get::<Option<i64>>(column)?.map(Time))
    }

    pub fn named<T: std::str::FromStr<Err = anyhow::Error>>(&self, column: &str) -> Result<T> {
        self.get::<String>(column)?.parse()
    }

    /// SQL's null reads as JSON's.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        let text: Option<String> = self.get(column)?;
        serde_json::from_str(text.as_deref().unwrap_or("null"))
            .with_context(|| Failure::internal(format!("the stored `{column}` is damaged")))
    }
}
