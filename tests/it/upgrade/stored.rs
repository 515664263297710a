//! A used workspace from tests/fixtures, put back as it was left.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::backend::{Backend, Request};
#[cfg(unix)]
use crate::servers::{Kind, Server};
use crate::support::{CONFIG, SQLITE_STATE, Workspace, fields};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Where the state is put back. A fixture has a folder for each.
pub enum Database {
    Sqlite,
    #[cfg(unix)]
    Postgres(Server),
}

impl Database {
    #[cfg(unix)]
    pub fn postgres() -> Self {
        Self::Postgres(Server::start(Kind::Postgres))
    }
}

pub struct Stored {
    workspace: Workspace,
    /// The fixture's own folder, and the one inside it for this database.
    folders: [PathBuf; 2],
    /// By name. The fixture has `<NAME>` in place of each one's address.
    backends: Vec<(&'static str, Backend)>,
    database: Database,
}

impl Deref for Stored {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

/// A backend that the fixture's workspace has sent orders to.
pub struct UsedBackend {
    pub name: &'static str,
    pub is_idempotent: bool,
}

impl Stored {
    /// What the earlier release decided is decided alike, or is named as not replayable.
    pub fn assert_replays(&self) {
        let totals = self.row("replay --since 2000-01-01 --totals");
        let count = |name: &str| totals[name].as_u64().unwrap();
        assert_eq!(count("agree") + count("not_replayable"), count("decisions"), "{totals}");
        assert!(count("agree") >= 10 && count("cost_difference") == 0, "{totals}");
    }

    /// No command has opened it yet, so its state still has the fixture's format.
    pub fn restore(name: &str, backends: &[UsedBackend], database: Database) -> Self {
        let folder = fixture(name);
        let of_database = folder.join(match database {
            Database::Sqlite => "sqlite",
            #[cfg(unix)]
            Database::Postgres(_) => "postgres",
        });
        let mut stored = Self {
            workspace: Workspace::empty_on_sqlite(),
            folders: [folder.clone(), of_database],
            backends: Vec::new(),
            database,
        };
        for &UsedBackend { name, is_idempotent } in backends {
            let orders = stored.stored_text(&format!("{name}-orders.jsonl"));
            let orders: Vec<Request> =
                orders.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            stored.backends.push((name, Backend::start(is_idempotent, orders)));
        }
        stored.copy_in(&folder.join("workspace"), "");
        stored.write(CONFIG, stored.stored_text(&format!("workspace/{CONFIG}")));
        stored.write(".signalbox/mock-orders.jsonl", stored.stored_text("mock-orders.jsonl"));
        stored.write(".signalbox/business.db", "");
        stored.sql_in("business.db", &stored.stored_text("business.sql"));
        match &stored.database {
            Database::Sqlite => drop(stored.write(".signalbox/state.db", "")),
            #[cfg(unix)]
            Database::Postgres(server) => {
                stored.replace(CONFIG, SQLITE_STATE, &server.url("postgres"));
            }
        }
        stored.sql_in_state(&stored.stored_text("state.sql"));
        stored
    }

    /// A file of the fixture, with the backends' addresses filled in.
    pub fn stored_text(&self, name: &str) -> String {
        let mut paths = self.folders.iter().map(|folder| folder.join(name));
        let path = paths.find(|path| path.exists()).unwrap_or_else(|| panic!("no {name}"));
        let fill = |text: String, (name, backend): &(&str, Backend)| {
            text.replace(&format!("<{name}>"), &backend.url)
        };
        self.backends.iter().fold(std::fs::read_to_string(path).unwrap(), fill)
    }

    /// Use it only before the first command, while the tables are still those of the fixture.
    pub fn sql_in_state(&self, statements: &str) {
        match &self.database {
            Database::Sqlite => self.sql_in("state.db", statements),
            #[cfg(unix)]
            Database::Postgres(server) => {
                server.sql(&format!("SET search_path = signalbox; {statements}"));
            }
        }
    }

    pub fn backend(&self, name: &str) -> &Backend {
        &self.backends.iter().find(|(known, _)| *known == name).unwrap().1
    }

    /// Gives `command` the part's latest run in place of `RUN`, and returns that run's outcome.
    #[track_caller]
    pub fn decide(&self, sku: &str, command: &str) -> String {
        let run = &self.fields(&format!("runs {sku}"), "run")[0];
        let rows = self.rows(&command.replace("RUN", run));
        fields(rows.iter().find(|row| row["key"] == sku).unwrap(), "outcome")
    }

    /// Each command of printed.json prints what it did then, in the rows that `existed` then.
    /// The audit log may have grown, and is intact.
    pub fn assert_prints_as_before(&self, existed: impl Fn(&Value) -> bool) {
        let printed: Value = serde_json::from_str(&self.stored_text("printed.json")).unwrap();
        for (line, then) in printed.as_object().unwrap() {
            let lines = self.ok(&format!("--json {line}"));
            let mut now: Vec<Value> =
                lines.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
            now.retain(&existed);
            if line == "audit" {
                let last = then.as_array().unwrap().iter().map(|entry| entry["id"].as_i64()).max();
                now.retain(|entry| Some(entry["id"].as_i64()) <= last);
            }
            assert_kept(then, &now.into(), line);
        }
        assert_eq!(self.fields("audit --verify", "intact"), ["true"]);
    }

    #[cfg(unix)]
    pub fn assert_token_works(&self) {
        let (server, token) = (crate::serving::Serving::start(self), self.stored_text("token.txt"));
        assert_eq!(server.status(token.trim(), "POST /v1/status", "{}"), 200);
    }

    pub fn assert_nothing_was_sent(&self) {
        for (name, backend) in &self.backends {
            assert_eq!(backend.received(), [], "{name}");
        }
    }
}

/// Objects may have gained fields. Nothing else may differ.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (name, value) in then {
                assert!(now.contains_key(name), "{place} has lost {name}");
                assert_kept(value, &now[name], &format!("{place}.{name}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{place}[{index}]"));
            }
        }
        // An order that was not seen when the fixture was stored is past its date by now.
        _ if place.ends_with(".attention") && now == "late" => {}
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// A test for each database, from a function that takes one.
macro_rules! on_each_database {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(super::Database::Sqlite);
            }

            #[cfg(unix)]
            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$test(super::Database::postgres());
            }
        }
    )+};
}
pub(super) use on_each_database;
