//! Writes `tracing`'s events as JSON, one object a line, with the fields of the spans around them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};

use crate::domain::protocol::{Fields, Time};
use crate::support::words::{printable, tr};

const VARIABLE: &str = "SIGNALBOX_LOG";
const MAX_FILE: u64 = 2 << 20;

/// At the `default` level, unless the environment names another.
pub fn to_stderr(default: LevelFilter) -> Result<()> {
    start(default, |line| io::stderr().write_all(line.as_bytes()))
}

/// For when the terminal is taken. Lines are dropped while the file's folder does not exist.
pub fn to_file(path: PathBuf) -> Result<()> {
    let path = Mutex::new(path);
    start(LevelFilter::INFO, move |line| {
        append(&path.lock().unwrap_or_else(PoisonError::into_inner), line)
    })
}

fn start(
    default: LevelFilter,
    write: impl Fn(&str) -> io::Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let level = match value.to_string_lossy().trim().to_lowercase().as_str() {
        "" => default,
        "off" => LevelFilter::OFF,
        "error" => LevelFilter::ERROR,
        "warn" => LevelFilter::WARN,
        "info" => LevelFilter::INFO,
        "debug" => LevelFilter::DEBUG,
        "trace" => LevelFilter::TRACE,
        value => bail!(tr!(
            "SIGNALBOX_LOG is `{value}`; use off, error, warn, info, debug or trace",
            value
        )),
    };
    if level != LevelFilter::OFF {
        tracing::subscriber::set_global_default(Registry::default().with(Lines { level, write }))?;
    }
    Ok(())
}

/// A full file takes the place of the one before it. It is opened for each line, since another
/// console may have moved it.
fn append(path: &Path, line: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() >= MAX_FILE) {
        fs::rename(path, path.with_added_extension("1"))?;
    }
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)?.write_all(line.as_bytes())
}

struct Lines<W> {
    level: LevelFilter,
    write: W,
}

impl<W: Fn(&str) -> io::Result<()> + 'static> Layer<Registry> for Lines<W> {
    /// Dependencies are never heard, as they log headers and SQL. Spans count at every level, so
    /// that a warning still names its run.
    fn enabled(&self, metadata: &Metadata, _: Context<Registry>) -> bool {
        let is_own = metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"));
        is_own && (metadata.is_span() || *metadata.level() <= self.level)
    }

    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<Registry>) {
        let Some(span) = context.span(id) else { return };
        let mut values = Values::default();
        attributes.record(&mut values);
        span.extensions_mut().insert(values);
    }

    fn on_record(&self, id: &Id, record: &Record, context: Context<Registry>) {
        if let Some(span) = context.span(id)
            && let Some(values) = span.extensions_mut().get_mut::<Values>()
        {
            record.record(values);
        }
    }

    fn on_event(&self, event: &Event, context: Context<Registry>) {
        let mut line = Values::default();
        line.set("at", json!(Time::now()));
        line.set("level", event.metadata().level().as_str().to_lowercase());
        line.set("message", "");
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(values) = span.extensions().get::<Values>() {
                line.0.extend(values.0.clone());
            }
        }
        // `tracing` passes over a field that is None.
        for field in event.fields() {
            line.set(field.name(), Value::Null);
        }
        event.record(&mut line);
        let text = Value::Object(line.0).to_string();
        // A log that cannot be written must not stop the work.
        (self.write)(&format!("{}\n", printable(&text))).ok();
    }
}

#[derive(Default)]
struct Values(Fields);

impl Values {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl Visit for Values {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_the_fields_of_its_spans_and_dependencies_are_not_heard() {
        let (sender, lines) = std::sync::mpsc::channel();
        let write = move |line: &str| sender.send(line.to_owned()).map_err(io::Error::other);
        let subscriber = Registry::default().with(Lines { level: LevelFilter::WARN, write });
        tracing::subscriber::with_default(subscriber, || {
            let run = tracing::info_span!("run", run = tracing::field::Empty, key = "P-1");
            run.record("run", 7);
            let _run = run.enter();
            let _call = tracing::debug_span!("call", attempt = 2_u32).entered();
            tracing::info!("below the level");
            tracing::error!(target: "sqlx::query", "a secret");
            tracing::warn!(status = None::<u16>, "no\nanswer");
        });
        let lines: Vec<String> = lines.try_iter().collect();
        assert_eq!(lines.len(), 1, "{lines:?}");
        let mut line: Fields = serde_json::from_str(&lines[0]).unwrap();
        assert!(line.remove("at").unwrap().is_string());
        let expected = json!({
            "level": "warn", "message": "no\nanswer",
            "run": 7, "key": "P-1", "attempt": 2, "status": null,
        });
        assert_eq!(Value::Object(line), expected);
    }

    #[test]
    fn the_file_is_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("console.log");
        let half = "x".repeat(usize::try_from(MAX_FILE / 2).unwrap());
        for _ in 0..7 {
            append(&path, &half).unwrap();
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        assert_eq!(path.metadata().unwrap().len(), MAX_FILE / 2);
        assert_eq!(folder.path().join("console.log.1").metadata().unwrap().len(), MAX_FILE);
    }
}
