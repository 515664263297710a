//! `sync: kafka` against a broker that speaks the protocol. The tests play Debezium for the demo's SQLite source.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpListener;
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{CONFIG, Process, Workspace, assert_holds, wait_until};

const TOPICS: [&str; 4] = ["erp.materials", "erp.substitutes", "erp.material_skills", "vendors"];

struct Broker {
    address: String,
    process: Process,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Broker {
    fn start(topics: &[&str]) -> Self {
        let python = std::env::var("SIGNALBOX_TEST_PYTHON").unwrap_or("python3".to_owned());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka_broker.py");
        let mut process =
            Process::start(Command::new(python).arg(script).args(topics).stdin(Stdio::piped()));
        let mut answers = BufReader::new(process.0.stdout.take().unwrap()).lines();
        Self {
            address: answers.next().expect("the broker did not start").unwrap(),
            process,
            answers,
        }
    }

    /// A null value is a tombstone.
    fn send(&mut self, topic: &str, key: Value, value: Value) {
        self.send_with_headers(topic, key, value, json!({}));
    }

    fn send_with_headers(&mut self, topic: &str, key: Value, value: Value, headers: Value) {
        let value = (!value.is_null()).then(|| value.to_string());
        writeln!(
            self.process.0.stdin.as_mut().unwrap(),
            "{}",
            json!([[topic, key.to_string(), value, headers]])
        )
        .unwrap();
        assert_eq!(self.answers.next().unwrap().unwrap(), "0");
    }

    fn material(&mut self, operation: &str, row: Value) {
        self.send(
            TOPICS[0],
            json!({"sku": row["sku"]}),
            json!({"op": operation, "before": null, "after": row}),
        );
    }
}

fn workspace_on(broker: &str) -> Workspace {
    let workspace = Workspace::demo();
    let kafka = format!(
        "sync: kafka\n  kafka: {{brokers: ['{broker}'], topic_prefix: erp, topics: {{suppliers: vendors}}}}"
    );
    workspace.replace(CONFIG, "sync: batch", &kafka);
    workspace
}

/// With a stock of 15 and a safety stock of 80, in base64 at the columns' scale of 4.
fn connector(sku: &str, skill: &str) -> Value {
    json!({
        "sku": sku, "name": "Connector", "current_stock": "Aknw", "safety_stock": "DDUA", "material_risk": "normal",
        "supplier_id": "SUP-3", "bound_skill_id": skill, "on_order": null, "min_order": null, "pack_size": null, "active": null,
        "max_stock": null, "unit_price": null, "daily_use": null, "lead_time_days": null,
    })
}

fn alerting(workspace: &Workspace) -> Vec<String> {
    let mut keys = workspace.fields("alerts", "key");
    keys.sort();
    keys
}

#[test]
#[ignore = "needs confluent-kafka, which .ci/run installs"]
fn the_topics_bring_the_snapshot_to_what_a_batch_read_gives() {
    let mut broker = Broker::start(&TOPICS);
    let workspace = workspace_on(&broker.address);
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(alerting(&workspace), ["MAT-001", "MAT-002", "MAT-003"]);
    workspace.sql(
        "UPDATE materials SET sku = 'MAT-004', bound_skill_id = 'supplier_expedite' WHERE sku = 'MAT-003';
         DELETE FROM materials WHERE sku = 'MAT-002';
         INSERT INTO material_skills VALUES ('MAT-004', 'standard_replenish', 1)",
    );
    assert_eq!(
        alerting(&workspace),
        ["MAT-001", "MAT-002", "MAT-003"],
        "only the topics are followed"
    );

    broker.material("r", connector("MAT-003", "standard_replenish"));
    for sku in ["MAT-003", "MAT-002"] {
        broker.send(
            TOPICS[0],
            json!({"sku": sku}),
            json!({"op": "d", "before": {"sku": sku}, "after": null}),
        );
        broker.send(TOPICS[0], json!({"sku": sku}), Value::Null);
    }
    for _replayed in 0..2 {
        broker.material("c", connector("MAT-004", "standard_replenish"));
    }
    let mut update = connector("MAT-004", "supplier_expedite");
    update["name"] = json!("__debezium_unavailable_value");
    broker.material("u", update);
    let link = json!({"sku": "MAT-004", "skill_id": "standard_replenish", "priority": 1});
    let key =
        json!({"schema": null, "payload": {"sku": "MAT-004", "skill_id": "standard_replenish"}});
    broker.send(TOPICS[2], key, json!({"schema": null, "payload": {"op": "c", "after": link}}));

    assert_eq!(workspace.run("status").stderr, "", "nothing called for a fresh read");
    assert_eq!(alerting(&workspace), ["MAT-001", "MAT-004"]);
    assert_eq!(workspace.fields("status", "sync stream.connected"), ["kafka true"]);
    workspace.ok("sync batch");
    assert_eq!(workspace.fields("build", "added changed removed"), ["0 0 0"]);
}

#[test]
#[ignore = "needs confluent-kafka, which .ci/run installs"]
fn what_cannot_be_followed_ends_in_a_fresh_read() {
    let mut broker = Broker::start(&TOPICS);
    let workspace = workspace_on(&broker.address);
    workspace.sql("DELETE FROM materials WHERE sku = 'MAT-001'");
    broker.send(TOPICS[0], json!({"sku": "MAT-001"}), json!("not an event"));
    assert_eq!(alerting(&workspace), ["MAT-002", "MAT-003"]);

    // The mock keeps 5 MB of a partition, so these push the next offset out of it.
    workspace.sql("DELETE FROM materials WHERE sku = 'MAT-002'");
    let mut random = fastrand::Rng::with_seed(1);
    let incompressible: String = (0..900_000).map(|_| random.alphanumeric()).collect();
    let supplier = json!({"supplier_id": "SUP-9", "name": incompressible, "capability": null});
    for _ in 0..8 {
        broker.send(
            TOPICS[3],
            json!({"supplier_id": "SUP-9"}),
            json!({"op": "u", "after": supplier}),
        );
    }
    assert_eq!(alerting(&workspace), ["MAT-003"]);

    workspace.sql("DELETE FROM materials");
    broker.send(TOPICS[0], Value::Null, json!({"op": "t"}));
    assert_eq!(alerting(&workspace), [""; 0]);

    drop(broker);
    assert_eq!(workspace.fields("status", "stream.connected"), ["false"]);
}

#[test]
#[ignore = "needs confluent-kafka, which .ci/run installs"]
fn check_names_a_missing_topic() {
    let broker = Broker::start(&TOPICS[..3]);
    assert_holds(&workspace_on(&broker.address).error("check"), &["Kafka has no topic `vendors`"]);
}

#[test]
fn check_names_missing_settings_and_a_broker_that_hangs_up() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "sync: batch", "sync: kafka");
    assert_holds(&workspace.error("check"), &["source.kafka.brokers"]);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    assert_holds(
        &workspace_on(&address).error("check"),
        &[&format!("cannot reach Kafka at {address}")],
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs confluent-kafka and MariaDB"]
fn a_cluster_that_demands_tls_and_a_login_is_followed_through_a_cascade() {
    let server = crate::servers::Server::start(crate::servers::Kind::MySql);
    let workspace = server.workspace("batch");
    server.sql("ALTER TABLE materials ADD FOREIGN KEY (supplier_id) REFERENCES suppliers (supplier_id) ON DELETE CASCADE");
    let (cert, key) = (server.path("cert.pem"), server.path("key.pem"));
    let mut broker = Broker::start(&[&["--guard", &cert, &key][..], &TOPICS].concat());
    let login = format!("tls: {{ca: '{cert}'}}, sasl: {{username: plant, password: wrong-secret}}");
    let kafka = format!(
        "brokers: ['{}'], topic_prefix: erp, topics: {{suppliers: vendors}}",
        broker.address
    );
    workspace.replace(
        CONFIG,
        "sync: batch",
        &format!("sync: kafka\n  kafka: {{{kafka}, {login}}}"),
    );
    let refusal = workspace.error("check");
    assert!(refusal.contains("`sasl`") && !refusal.contains("wrong-secret"), "{refusal}");

    workspace.replace(CONFIG, "wrong-secret", "right-secret");
    assert_eq!(alerting(&workspace), ["MAT-001", "MAT-002", "MAT-003"]);
    server.sql("DELETE FROM suppliers WHERE supplier_id = 'SUP-3'");
    let key = json!({"supplier_id": "SUP-3"});
    broker.send(TOPICS[3], key.clone(), json!({"op": "d", "before": key}));
    assert_eq!(alerting(&workspace), ["MAT-001", "MAT-002"]);
}

#[test]
#[ignore = "needs confluent-kafka, which .ci/run installs"]
fn a_message_that_the_client_cannot_have_costs_a_fresh_read_and_no_more() {
    for (flags, headers, why) in
        [(&[][..], json!({"trace": null}), "cannot be decoded"), (&["--zstd"], json!({}), "zstd")]
    {
        let mut broker = Broker::start(&[flags, &TOPICS].concat());
        let workspace = workspace_on(&broker.address);
        assert!(alerting(&workspace).contains(&"MAT-003".to_owned()));
        assert_eq!(workspace.ok("check").contains("compression.type=zstd"), why == "zstd");
        workspace.sql("UPDATE materials SET current_stock = 9000 WHERE sku = 'MAT-003'");
        broker.send_with_headers(TOPICS[0], json!({"sku": "MAT-003"}), json!({}), headers);
        assert_holds(&workspace.run("status").stderr, &["afresh", why]);
        assert!(!alerting(&workspace).contains(&"MAT-003".to_owned()));
    }
}

#[test]
#[ignore = "needs confluent-kafka, which .ci/run installs"]
fn a_stopped_connector_hides_no_change_for_good_and_vouches_for_no_order() {
    let broker = Broker::start(&TOPICS);
    let workspace = workspace_on(&broker.address);
    workspace.replace(CONFIG, "sync: kafka", "sync: kafka\n  every: 100ms");
    workspace.sql("DELETE FROM materials WHERE sku = 'MAT-001'");
    let follower = Process::start(&mut workspace.command("follow"));
    wait_until("the tables are read", || alerting(&workspace) == ["MAT-002", "MAT-003"]);
    drop(follower);

    workspace.replace(CONFIG, "{url: mock}", "{url: mock, shown_after: 0s}");
    workspace.sql("DELETE FROM materials WHERE sku = 'MAT-002'");
    assert_eq!(alerting(&workspace), ["MAT-003"]);
}

#[test]
fn a_plain_login_to_another_machine_needs_tls_or_leave_to_do_without() {
    // The resolver reads `127.1` as loopback. To the rule it is a name like any other machine's.
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let workspace = workspace_on(&format!("127.1:{port}"));
    workspace.replace(CONFIG, "topic_prefix:", "sasl: {username: a, password: b}, topic_prefix:");
    assert_holds(&workspace.error("check"), &["in clear", "tls: true"]);
    workspace.replace(CONFIG, "sasl:", "tls: false, sasl:");
    assert_holds(&workspace.error("check"), &["cannot reach Kafka"]);
}
