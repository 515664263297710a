//! Suppliers with no API.

use std::io::{BufRead, BufReader};
use std::process::Command;

use super::{book, plant};
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds};

fn messages(workspace: &Workspace, folder: &str) -> Vec<String> {
    let files = std::fs::read_dir(workspace.root().join(folder)).into_iter().flatten();
    let mut messages =
        Vec::from_iter(files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    messages.sort_by_key(|message| !message.contains("Subject: Order"));
    messages
}

#[test]
fn with_the_mock_the_mail_lands_in_a_folder() {
    let workspace = plant("A,15,80,0 =B,20,100,0", "order_by_mail");
    workspace.update("A", "name = 'Bolt' || char(13, 10) || 'Bcc: spy@example.com'");
    assert_eq!(workspace.fields("run --all", "outcome lines"), ["verified 2"; 2]);
    let number = &workspace.fields("orders A", "number")[0];
    let sent = messages(&workspace, ".signalbox/mock-mail");
    assert_eq!(sent.len(), 1);
    assert_holds(
        &sent[0],
        &["To: sales@volt.example", &format!("Subject: Order {number}"), "Quantity", "order.csv"],
    );
    assert!(!sent[0].contains("\nBcc:"), "{}", sent[0]);

    workspace.ok("order amend 1 --set qty=6");
    assert_eq!(book(&workspace), ["1 6 6 awaited", "2 80 80 awaited"]);
    assert_eq!(workspace.fields("report", "cost"), ["12", "160"]);
    assert_holds(&messages(&workspace, ".signalbox/mock-mail")[1], &["Subject: Change to order"]);
}

#[test]
fn what_is_no_address_stops_the_preview_too() {
    for address in ["n/a", "a@volt.example; b@volt.example"] {
        let workspace = plant("A,15,80,0", "order_by_mail");
        workspace.replace("assets/data/suppliers.csv", "sales@volt.example", address);
        let previewed = workspace.fields("run A --dry-run", "outcome reason").concat();
        assert_holds(&previewed, &["blocked", &format!("`{address}` is not one mail address")]);
    }
}

#[test]
fn a_mail_server_needs_a_sender_and_is_never_idempotent() {
    let workspace = plant("A,15,80,0", "order_by_mail");
    workspace.use_backend("smtp://127.0.0.1:1", "idempotent: true");
    assert_holds(&workspace.error("status"), &["`from`", "`idempotent`"]);
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_real_server_gets_it_once_over_tls_and_a_cut_connection_leaves_it_in_doubt() {
    for (scheme, password, server_does, outcome, count) in [
        ("smtp", "s3cret-word", "accept", "verified", 1),
        ("smtps", "s3cret-word", "accept", "verified", 1),
        ("smtp", "wrong-word", "accept", "failed", 0),
        ("smtp", "s3cret-word", "refuse", "failed", 0),
        ("smtp", "s3cret-word", "cut", "unknown", 1),
    ] {
        let workspace = plant("A,15,80,0", "order_by_mail");
        let certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let made = Ran::of(
            Command::new("openssl")
                .args(certificate.split_whitespace())
                .current_dir(workspace.root()),
        );
        assert_eq!(made.status, 0, "{made:?}");
        let python = std::env::var("SIGNALBOX_TEST_PYTHON").expect("SIGNALBOX_TEST_PYTHON");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mail_server.py");
        let mut server = Process::start(
            Command::new(python).args([script, scheme, server_does]).current_dir(workspace.root()),
        );
        let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let settings = "from: buy@plant.example, tls: {ca: cert.pem}";
        workspace.use_backend(&format!("{scheme}://buyer:{password}@127.0.0.1:{port}"), settings);

        assert_eq!(
            workspace.fields("run --all", "outcome"),
            [outcome],
            "{}",
            workspace.ok("trace 1")
        );
        if outcome != "failed" {
            workspace.run("run --all");
            workspace.run("retry 1");
        }
        assert_eq!(messages(&workspace, "inbox").len(), count, "{scheme} {server_does}");
        let record =
            ["trace 1", "--json calls", "--json runs"].map(|line| workspace.ok(line)).concat();
        assert!(workspace.read(CONFIG).contains(password) && !record.contains(password));
    }
}
