//! A yes is for the call as it was shown, and the source is read before each one.

use serde_json::{Value, json};

use crate::serving::{Serving, token};
use crate::supply::plant;
use crate::support::{CONFIG, Mock, Workspace, assert_holds, fields, wait_until};

#[test]
fn a_stale_snapshot_orders_nothing_that_the_source_shows_to_be_covered() {
    let workspace = plant("A,40,100,0 B,40,100,0");
    workspace.sql("UPDATE materials SET on_order = 60 WHERE sku = 'A'");
    workspace.sql("UPDATE materials SET current_stock = 30 WHERE sku = 'B'");
    let mut runs = workspace.fields("run --all", "key outcome reason_code inputs.qty");
    runs.sort();
    assert_eq!(runs, ["A blocked source_changed 60", "B verified done 60"]);
}

#[test]
fn a_preview_goes_as_shown_while_stock_falls_and_its_amounts_cannot_be_forged() {
    let workspace = Workspace::demo();
    workspace.sql("UPDATE materials SET unit_price = 2");
    workspace.ok("build");
    let token = token(&workspace, "ann", "dispatcher");
    let server = Serving::start(&workspace);
    let preview = |key: &str| server.post(&token, "/v1/preview", json!({"target": {"key": key}}));
    let run = |key: &str, expect: &Value| {
        server.post(&token, "/v1/run", json!({"target": {"key": key}, "expect": expect}))
    };
    let shown = ["MAT-001", "MAT-002", "MAT-003"].map(|key| (key, preview(key)));
    workspace.sql("UPDATE materials SET current_stock = current_stock - 3");
    workspace.ok("build");

    let unsigned = format!("{}0", shown[2].1["fingerprint"].as_str().unwrap());
    assert_eq!(fields(&run("MAT-003", &unsigned.into()), "reason_code"), "not_as_previewed");
    for (key, shown) in &shown {
        let sent = run(key, &shown["fingerprint"]);
        assert_eq!(sent["outcome"], "verified", "{sent}");
        assert_eq!(fields(&sent, "summary cost"), fields(shown, "summary cost"));
    }
}

#[test]
fn an_overrun_that_has_grown_is_put_to_a_person_again() {
    let workspace = plant("A,0,101,0 B,1,100,0");
    workspace.sql("UPDATE materials SET unit_price = 10");
    workspace
        .write(CONFIG, workspace.read(CONFIG) + "budgets: [{id: daily, limit: 1000, per: day}]\n");
    workspace.ok("build");
    assert_holds(&workspace.fields("run A", "outcome reason")[0], &["needs_approval", "by 10."]);
    assert_eq!(workspace.fields("run B", "outcome"), ["verified"]);
    assert_holds(
        &workspace.fields("approve 1", "outcome reason")[0],
        &["needs_approval", "by 1,000."],
    );
    assert_eq!(workspace.fields("approve 1", "outcome"), ["verified"]);
}

#[test]
fn a_reply_is_stored_once_and_every_reader_gets_it() {
    let workspace = Workspace::demo_on_sqlite();
    let number = workspace.row("run MAT-003")["result"]["po_number"].as_str().unwrap().to_owned();
    for line in ["runs", "calls", "trace 1"] {
        assert_holds(&Value::from(workspace.rows(line)).to_string(), &[&number]);
    }
    assert_eq!(Value::from(workspace.rows("events")).to_string().matches(&number).count(), 2);
    workspace.sql_in("state.db", "VACUUM");
    let stored = std::fs::read(workspace.root().join(".signalbox/state.db")).unwrap();
    assert_eq!(String::from_utf8_lossy(&stored).matches(r#""po_number":"PO"#).count(), 1);
}

#[test]
fn runs_that_wait_long_for_their_turn_read_the_source_again_and_none_is_lost() {
    let workspace = plant("A,10,100,0 B,20,100,0 C,30,100,0 D,40,100,0");
    let mock = Mock::behind(&workspace, "--delay-ms 1100", "");
    let token = token(&workspace, "ann", "dispatcher");
    let server = Serving::start(&workspace);
    let run = |key| json!({"target": {"object_type": "material", "key": key}, "alerted": true});
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the first order is out", || !mock.orders().is_empty());
            workspace.sql("UPDATE materials SET on_order = 500 WHERE sku = 'C'");
        });
        server.post(&token, "/v1/run_together", json!({"runs": (["A", "B", "C", "D"].map(run))}))
    });
    let outcomes = runs.as_array().unwrap().iter().map(|run| fields(run, "key reason_code"));
    assert_eq!(Vec::from_iter(outcomes), ["A done", "B done", "C source_changed", "D done"]);
}
