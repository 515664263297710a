//! A state database of an earlier format opens whole.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::backend::{Backend, Request};
#[cfg(unix)]
use crate::servers::{Kind, Server};
use crate::support::{CONFIG, Workspace, fields};

#[test]
fn format_1_keeps_its_record_and_its_links() {
    let workspace = Workspace::demo();
    workspace.ok("status");
    workspace.write(".signalbox/state.db", "");
    workspace.sql_in("state.db", include_str!("../fixtures/state-format-1.sql"));

    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    assert_eq!(workspace.rows("trace 1").len(), 8);
    assert_eq!(workspace.fields("audit --verify", "intact"), ["true"]);
    assert_eq!(
        fields(&workspace.row("candidates MAT-002 --at 1"), "candidates.0.skill"),
        "supplier_expedite"
    );
    assert_eq!(workspace.fields("skill show supplier_expedite", "bound.count"), ["0"]);
    // The source here is the seed's, so this undoes the rebind.
    workspace.ok("build");
    assert_eq!(workspace.fields("skill show supplier_expedite", "bound.count"), ["1"]);
    assert_eq!(workspace.fields("skill show standard_replenish", "bound.keys.0"), ["MAT-003"]);
}

/// The workspace of tests/fixtures/format-5, with its backends as it left them.
struct Used {
    workspace: Workspace,
    erp: Backend,
    safe: Backend,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-5").join(name)
}

impl Used {
    fn without_state(database: &str) -> Self {
        let orders = |backend: &str| -> Vec<Request> {
            let file = fixture(&format!("{database}/{backend}-orders.jsonl"));
            let text = std::fs::read_to_string(file).unwrap();
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        };
        let used = Self {
            workspace: Workspace::empty(),
            erp: Backend::start(false, orders("erp")),
            safe: Backend::start(true, orders("safe")),
        };
        for entry in walkdir::WalkDir::new(fixture("workspace")) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                let name = path.strip_prefix(fixture("workspace")).unwrap().to_str().unwrap();
                used.workspace.write(name, used.read(&format!("workspace/{name}")));
            }
        }
        let mock_orders = used.read(&format!("{database}/mock-orders.jsonl"));
        used.workspace.write(".signalbox/mock-orders.jsonl", mock_orders);
        used.load("business.db", "business.sql");
        used
    }

    fn on_sqlite() -> Self {
        let used = Self::without_state("sqlite");
        // By another name, as `sql_in` may take "state.db" to mean a database on a server.
        used.load("old.db", "sqlite/state.sql");
        used.workspace.replace(CONFIG, "state.db", "old.db");
        used
    }

    #[cfg(unix)]
    fn on_postgres(server: &Server) -> Self {
        let used = Self::without_state("postgres");
        server.sql(&used.read("postgres/state.sql"));
        used.workspace.replace(CONFIG, "sqlite:.signalbox/state.db", &server.url("postgres"));
        used
    }

    fn read(&self, name: &str) -> String {
        let text = std::fs::read_to_string(fixture(name)).unwrap();
        text.replace("<erp>", &self.erp.url).replace("<safe>", &self.safe.url)
    }

    fn load(&self, database: &str, dump: &str) {
        self.workspace.write(&format!(".signalbox/{database}"), "");
        self.workspace.sql_in(database, &self.read(dump));
    }

    /// What the three backends hold for a part.
    fn taken(&self, sku: &str) -> Vec<String> {
        let swaps = self.workspace.orders().into_iter();
        let swaps = swaps.filter(|swap| swap["body"]["from_sku"] == sku);
        let orders = self.erp.taken().into_iter().chain(self.safe.taken());
        let orders = orders.filter(|order| order.body["sku"] == sku);
        swaps
            .map(|swap| fields(&swap, "path body.qty"))
            .chain(orders.map(|order| format!("{} {}", order.path, order.body["qty"])))
            .collect()
    }

    /// Gives `command` the part's latest run, and returns the outcome.
    #[track_caller]
    fn decide(&self, sku: &str, command: &str) -> String {
        let run = &self.workspace.fields(&format!("runs {sku}"), "run")[0];
        fields(&self.workspace.row(&command.replace("RUN", run)), "outcome")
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
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn opens_whole(used: &Used) {
    let workspace = &used.workspace;
    let printed: Value = serde_json::from_str(&used.read("printed.json")).unwrap();
    for (line, then) in printed.as_object().unwrap() {
        let mut now = workspace.rows(line);
        // These came after the printing.
        now.retain(|row| !row["key"].as_str().is_some_and(|key| key.starts_with("KILLED")));
        if line == "audit" {
            let last = then.as_array().unwrap().iter().map(|entry| entry["id"].as_i64()).max();
            now.retain(|entry| Some(entry["id"].as_i64()) <= last);
        }
        assert_kept(then, &now.into(), line);
    }
    assert_eq!(workspace.fields("runs KILLED", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("runs KILLED-PLAN", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("audit --verify", "intact"), ["true"]);
    #[cfg(unix)]
    {
        let server = crate::serving::Serving::start(workspace);
        assert_eq!(server.status(used.read("token.txt").trim(), "POST /v1/status", "{}"), 200);
    }

    // One skill has reserved 40 of the spare's 200, and six plans have reserved 10 each.
    assert_eq!(workspace.fields("run WANTS-SPARE", "outcome"), ["blocked"]);
    workspace.sql("UPDATE parts SET safety = 100 WHERE sku = 'WANTS-SPARE'");
    workspace.ok("build");
    assert_eq!(workspace.fields("run WANTS-SPARE", "outcome"), ["verified"]);

    let handled = "run VERIFIED UNVERIFIED SETTLED VERIFIED-PLAN SWAPPED UNKNOWN-TAKEN PARTIAL";
    assert_eq!(workspace.fields(handled, "outcome"), ["skipped"; 7]);
    assert!(used.erp.received().is_empty() && used.safe.received().is_empty());
}

fn can_be_finished(used: &Used) {
    let swap_and_order = ["/mes/swap 10", "/order 30"];
    let swap_and_big_order = ["/mes/swap 10", "/order 1990"];
    assert_eq!(used.decide("UNKNOWN-LOST", "settle RUN --not-done"), "failed");
    assert_eq!(used.decide("UNKNOWN-PLAN", "settle RUN --not-done"), "partial");
    for (sku, command, outcome, taken) in [
        ("FAILED", "retry RUN", "verified", &["/order 40"][..]),
        ("FAILED-PLAN", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-SAFE", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-TAKEN", "settle RUN --done", "unverified", &["/order 40"]),
        ("UNKNOWN-LOST", "retry RUN", "verified", &["/order 40"]),
        ("UNKNOWN-SCRIPT", "retry RUN", "verified", &["/order 40", "/rush 40"]),
        ("UNKNOWN-PLAN", "retry RUN", "verified", &swap_and_order),
        ("SETTLED-PLAN", "retry RUN", "verified", &swap_and_order),
        ("PARTIAL", "retry RUN", "verified", &swap_and_order),
        ("APPROVAL", "approve RUN", "verified", &["/order 2000"]),
        ("APPROVAL-PLAN", "approve RUN", "verified", &swap_and_big_order),
        ("APPROVAL-NODE", "approve RUN", "verified", &swap_and_big_order),
        ("INPUT", "retry RUN --set text=Hurry", "unverified", &["/tell null"]),
        ("KILLED", "retry RUN", "verified", &["/order 40"]),
        ("KILLED-PLAN", "settle RUN --done", "unverified", &swap_and_order),
    ] {
        assert_eq!(used.decide(sku, command), outcome, "{sku}");
        assert_eq!(used.taken(sku), taken, "{sku}");
    }
    // The script's accepted call was answered from the record.
    let resent: Vec<String> = used.safe.received().into_iter().map(|call| call.path).collect();
    assert_eq!(resent, ["/order", "/rush", "/order"]);
    assert_eq!(used.workspace.rows("runs --waiting"), Vec::<Value>::new());
    assert_eq!(used.workspace.fields("audit --verify", "intact"), ["true"]);
}

#[test]
fn format_5_opens_whole() {
    opens_whole(&Used::on_sqlite());
}

#[test]
fn the_waiting_work_of_format_5_can_be_finished() {
    can_be_finished(&Used::on_sqlite());
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn format_5_opens_whole_on_postgres() {
    opens_whole(&Used::on_postgres(&Server::start(Kind::Postgres)));
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn the_waiting_work_of_format_5_can_be_finished_on_postgres() {
    can_be_finished(&Used::on_postgres(&Server::start(Kind::Postgres)));
}
