//! Reads tables from backends' APIs into a database in memory. A page that fails fails the whole read.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::driver::{Connection, Statement};
use crate::config::{ApiTable, Backend, SourceSettings};
use crate::data::access::{Access, Answer};
use crate::domain::expr::Expr;
use crate::domain::protocol::{Fields, PlannedCall, message_in, text_of};
use crate::support::failure::Failure;
use crate::support::web;
use crate::support::words::tr;

const MAX_PAGES: usize = 10_000;
const MAX_ROWS: usize = 1_000_000;
const MAX_PAGE_BYTES: usize = 32 << 20;
/// For a backend that asks for a pause of no time.
const LEAST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub(super) struct Tables {
    root: PathBuf,
    all: Arc<[ApiTable]>,
}

impl Tables {
    pub fn of(settings: &SourceSettings) -> Self {
        Self { root: settings.root.clone(), all: Arc::clone(&settings.api_tables) }
    }

    /// `limit` is for each table.
    pub async fn load(&self, connection: &mut Connection, limit: Duration) -> Result<()> {
        for table in self.all.iter() {
            let deadline = Instant::now() + limit.min(Duration::from_hours(24));
            let loaded =
                tokio::time::timeout_at(deadline, self.load_one(table, connection, deadline)).await;
            let limit = humantime::format_duration(limit);
            let loaded = loaded.ok().with_context(|| {
                tr!(
                    "it took longer than {limit}; ask for less, or raise `source.query_timeout`",
                    limit
                )
            });
            loaded
                .flatten()
                .map_err(|error| Failure::unavailable(format!("{}: {error:#}", table.file)))?;
        }
        Ok(())
    }

    /// A login lasts as long as its backend's settings do.
    async fn access(&self, backend: &Arc<Backend>) -> Result<Arc<Access>> {
        static KNOWN: Mutex<Vec<(Weak<Backend>, Arc<Access>)>> = Mutex::const_new(Vec::new());
        let mut known = KNOWN.lock().await;
        known.retain(|(settings, _)| settings.strong_count() > 0);
        if let Some((_, access)) =
            known.iter().find(|(settings, _)| settings.as_ptr() == Arc::as_ptr(backend))
        {
            return Ok(Arc::clone(access));
        }
        let access = Arc::new(Access::new(&self.root, backend, backend.address.url()?)?);
        known.push((Arc::downgrade(backend), Arc::clone(&access)));
        Ok(access)
    }

    async fn load_one(
        &self,
        table: &ApiTable,
        connection: &mut Connection,
        deadline: Instant,
    ) -> Result<()> {
        let (access, name) = (self.access(&table.backend).await?, connection.table(&table.name));
        let columns = Vec::from_iter(table.columns.iter().map(|column| connection.quoted(column)));
        connection.script(&format!("CREATE TABLE {name} ({})", columns.join(", "))).await?;
        let insert: Arc<str> =
            format!("INSERT INTO {name} VALUES ({})", vec!["? ->> '$'"; columns.len()].join(", "))
                .into();

        let mut scope = Fields::from_iter([("columns".to_owned(), table.columns.clone().into())]);
        let (mut count, mut link, mut previous) = (0, None, None);
        for page in 0..MAX_PAGES {
            scope.extend([("page".to_owned(), page.into()), ("offset".to_owned(), count.into())]);
            let call = request(table, link.take(), &scope)?;
            ensure!(
                previous.as_ref() != Some(&call),
                tr!(
                    "its next page would be the same request; have it read `offset`, `page` or `last`"
                )
            );
            let Answer { body, headers, .. } = ask(&access, table, &call, deadline)
                .await
                .with_context(|| tr!("page {number}", number = page + 1))?;
            scope.extend([("result".to_owned(), body), ("headers".to_owned(), headers)]);
            let rows = table
                .rows
                .as_ref()
                .map_or(Ok(scope["result"].clone()), |rows| value(rows, "rows", &scope))?;
            let rows = rows.as_array().with_context(|| {
                tr!("page {number} has no list where `rows` says", number = page + 1)
            })?;
            count += rows.len();
            ensure!(
                count <= MAX_ROWS,
                tr!("it is over the limit of {limit} rows; ask for fewer", limit = MAX_ROWS)
            );
            // An API may leave out a blank, but a column that no row has is misspelt.
            let is_absent = |column: &&String| {
                page == 0 && !rows.is_empty() && rows.iter().all(|row| row.get(*column).is_none())
            };
            if let Some(column) = table.columns.iter().find(is_absent) {
                bail!(tr!(
                    "no row has the column `{column}`; mend `columns`, or give it with `rows`",
                    column
                ));
            }
            let statement = |row: &Value| Statement {
                text: Arc::clone(&insert),
                params: cells(table, row),
                row: None,
            };
            if let Some((_, error)) =
                connection.execute_all(rows.iter().map(statement).collect()).await?
            {
                return Err(error);
            }
            scope.extend([
                ("last".to_owned(), rows.last().cloned().into()),
                ("rows".to_owned(), rows.clone().into()),
            ]);
            if let Some(next) = &table.next {
                link = Some(text_of(&value(next, "next", &scope)?)).filter(|link| !link.is_empty());
            }
            if link.is_none()
                && table.more.as_ref().map(|more| value(more, "more", &scope)).transpose()?
                    != Some(true.into())
            {
                return Ok(());
            }
            previous = Some(call);
        }
        bail!(tr!("it is over the limit of {limit} pages; ask for larger ones", limit = MAX_PAGES))
    }
}

fn value(written: &Expr, name: &str, scope: &Fields) -> Result<Value> {
    written.value(scope).map_err(|why| anyhow!(tr!("cannot work out `{name}`: {why}", name, why)))
}

/// Each as JSON, which SQLite reads into a number, a text or null.
fn cells(table: &ApiTable, row: &Value) -> Vec<Value> {
    let cell = |column: &String| match &row[column] {
        value if *value == table.blank => Value::Null,
        value => value.to_string().into(),
    };
    table.columns.iter().map(cell).collect()
}

fn request(table: &ApiTable, link: Option<String>, scope: &Fields) -> Result<PlannedCall> {
    let base = table.backend.address.url()?;
    let mut url: Url = web::below(base, &table.path)?;
    match (link, &table.query) {
        (Some(link), _) => url = url.join(&link).with_context(|| tr!("`next` gives no address"))?,
        (None, Some(query)) => {
            let given = value(query, "query", scope)?;
            let given =
                given.as_object().with_context(|| tr!("`query` must give an object"))?.iter();
            let pairs = given.filter(|(_, value)| !value.is_null());
            url.query_pairs_mut().extend_pairs(pairs.map(|(name, value)| (name, text_of(value))));
            // Not every server reads a plus as a space.
            url.set_query(url.query().map(|query| query.replace('+', "%20")).as_deref());
        }
        (None, None) => {}
    }
    // Or the backend's credentials would go wherever a reply says.
    let path = url
        .as_str()
        .strip_prefix(base.as_str().trim_end_matches('/'))
        .filter(|path| path.starts_with('/'));
    Ok(PlannedCall {
        path: path
            .with_context(|| tr!("its next page lies outside the backend's address"))?
            .to_owned(),
        method: table.method.to_string(),
        body: table.body.as_ref().map_or(Ok(Value::Null), |body| value(body, "body", scope))?,
        ..PlannedCall::default()
    })
}

async fn ask(
    access: &Access,
    table: &ApiTable,
    call: &PlannedCall,
    deadline: Instant,
) -> Result<Answer> {
    let mut has_new_token = false;
    loop {
        let answer = access.send(&table.backend, call, MAX_PAGE_BYTES, || Ok(())).await?;
        let answer = answer
            .map_err(|error| anyhow!(tr!("no reply ({cause})", cause = web::cause(error))))?;
        match (answer.status.as_u16(), answer.retry_after) {
            (429 | 503, Some(pause)) => {
                let asked = humantime::format_duration(pause);
                ensure!(
                    pause < deadline - Instant::now(),
                    tr!(
                        "it asks for a pause of {asked}, which `source.query_timeout` leaves no time for",
                        asked
                    )
                );
                tokio::time::sleep(pause.max(LEAST_PAUSE)).await;
            }
            _ if answer.has_lost_token && !std::mem::replace(&mut has_new_token, true) => {}
            (200..300, _) => {
                ensure!(
                    answer.cut.is_none(),
                    tr!("the reply broke off, or is over the limit of 32 MiB")
                );
                return Ok(answer);
            }
            (status, _) => bail!(tr!(
                "it answered {status}: {reply}",
                status,
                reply = format!(
                    "{:.300}",
                    message_in(&answer.body).unwrap_or_else(|| text_of(&answer.body))
                )
            )),
        }
    }
}
