//! What each kind of answer, or silence, proves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::{Mock, Ran, Workspace, assert_holds, fields};

/// A backend that answers as told, and keeps each request as it came.
pub struct Canned {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Canned {
    /// `answer` gives everything after `HTTP/1.0 `.
    pub fn start(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let canned = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&canned.requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut request).unwrap() > 2 {}
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "))
                    .map_or(0, |length| length.parse().unwrap());
                reader.take(length).read_to_string(&mut request).unwrap();
                let answer = answer(&request);
                requests.lock().unwrap().push(request);
                write!(stream, "HTTP/1.0 {answer}").ok();
            }
        });
        canned
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn state(workspace: &Workspace) -> String {
    workspace.fields("alerts --all --filter mat-003", "state").join(" ")
}

#[test]
fn a_refused_connection_fails_and_can_be_run_again() {
    let workspace = Workspace::demo();
    // Bound and not listening, so it refuses, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    workspace.use_backend(&url, "");
    assert_holds(
        &workspace.fields("run MAT-003", "outcome reason")[0],
        &["failed", "cannot connect", "`url`"],
    );
    assert_eq!(state(&workspace), "open");
    workspace.replace(crate::support::CONFIG, &url, "mock");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["verified"]);
}

#[test]
fn a_4xx_fails_and_retry_starts_anew_but_never_after_a_success() {
    let workspace = Workspace::demo();
    let mock = Mock::behind(&workspace, "--error-rate 1 --error-status 422 --fault-limit 1", "");
    assert_holds(
        &workspace.fields("run MAT-003 --set qty=70", "outcome reason")[0],
        &["failed", "422"],
    );
    assert_eq!(state(&workspace), "open");
    assert_eq!(workspace.fields("retry 1", "outcome inputs.qty"), ["verified 70"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["skipped"]);
    assert_eq!(mock.orders().len(), 1);
}

#[test]
fn retry_after_is_honoured_with_the_same_key_then_fails() {
    for (status, settings, outcome, attempts) in [
        ("429 Busy", "", "failed", 3),
        ("503 Busy", "", "unknown", 1),
        ("503 Busy", "idempotent: true", "unknown", 3),
    ] {
        let workspace = Workspace::demo();
        let backend = Canned::start(move |_| format!("{status}\r\nRetry-After: 0\r\n\r\n"));
        workspace.use_backend(&backend.url, settings);
        assert_eq!(workspace.fields("run MAT-003", "outcome"), [outcome]);
        assert_eq!(backend.requests(), vec![backend.requests()[0].clone(); attempts]);
        assert_holds(
            &backend.requests()[0],
            &[&format!("idempotency-key: {}", workspace.fields("calls", "idempotency_key")[0])],
        );
    }
    let workspace = Workspace::demo();
    let _mock = Mock::behind(
        &workspace,
        "--error-rate 1 --error-status 503 --retry-after 0 --fault-limit 2",
        "idempotent: true",
    );
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["verified"]);
    assert_eq!(workspace.fields("calls", "attempts"), ["3"]);
}

#[test]
fn silence_or_a_5xx_is_unknown_and_waits_for_settle() {
    for (faults, taken) in [
        ("--delay-ms 60000", 1),
        ("--drop-rate 1", 1),
        ("--error-rate 1", 0),
        ("--error-rate 1 --error-status 503", 0),
        ("--error-rate 1 --error-status 303", 0),
    ] {
        let workspace = Workspace::demo();
        let mock = Mock::behind(&workspace, faults, "timeout: 2s");
        assert_eq!(workspace.fields("run MAT-003", "outcome"), ["unknown"], "{faults}");
        mock.set_faults("{}");
        assert_eq!(state(&workspace), "waiting");
        assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
        assert_eq!(workspace.fields("run MAT-003 --again", "outcome"), ["blocked"]);
        assert_holds(&workspace.error("retry 1"), &["not `idempotent`", "settle"]);
        assert_eq!(mock.orders().len(), taken);
        let (verdict, settled) = if taken == 1 {
            ("--done", "unverified handled")
        } else {
            ("--not-done", "failed open")
        };
        assert_eq!(
            format!(
                "{} {}",
                workspace.fields(&format!("settle 1 {verdict}"), "outcome")[0],
                state(&workspace)
            ),
            settled
        );
    }
}

#[test]
fn an_idempotent_backend_gets_the_same_key_and_body_again() {
    for resend in ["retry 1", "run MAT-003", "run --all"] {
        let workspace = Workspace::with_materials(
            "sku,current_stock,safety_stock,bound_skill_id\nMAT-003,15,80,standard_replenish\n",
        );
        let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "idempotent: true");
        assert_eq!(workspace.fields("run MAT-003", "outcome"), ["unknown"]);
        workspace.update("MAT-003", "current_stock = 1");
        assert_eq!(workspace.fields(resend, "run outcome inputs.qty"), ["1 verified 65"]);
        assert_eq!(
            mock.orders().iter().map(|order| fields(order, "body.qty")).collect::<Vec<_>>(),
            ["65"]
        );
        assert_eq!(workspace.fields("calls", "attempts state"), ["2 accepted"]);
    }
}

#[test]
fn a_refusal_after_silence_is_still_unknown() {
    let workspace = Workspace::demo();
    let mock = Mock::behind(&workspace, "--drop-rate 1", "idempotent: true");
    workspace.rows("run MAT-003");
    mock.set_faults(r#"{"error_rate": 1, "error_status": 409}"#);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unknown"]);
    drop(mock);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unknown"]);
}

#[test]
fn a_200_without_a_number_is_unknown_and_not_resent_by_itself() {
    let workspace = Workspace::demo();
    let _mock = Mock::behind(&workspace, "--blank-rate 1 --fault-limit 1", "idempotent: true");
    assert_holds(&workspace.fields("run MAT-003", "outcome reason")[0], &["unknown", "po_number"]);
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    assert_eq!(workspace.fields("run --all", "key"), ["MAT-002", "MAT-001"]);
    assert_eq!(workspace.fields("calls --run 1", "attempts"), ["1"]);
}

#[test]
fn resolving_an_alert_never_clears_an_unknown() {
    let workspace = Workspace::demo();
    workspace.replace(crate::support::CONFIG, "hold: 30m", "hold: 0s");
    let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "");
    workspace.rows("run MAT-003");
    workspace.update("MAT-003", "current_stock = 80");
    assert_eq!(workspace.fields("runs --waiting", "outcome"), ["unknown"]);
    workspace.update("MAT-003", "current_stock = 70");
    assert_eq!(state(&workspace), "resolved open", "it recovered, so this is a new shortage");
    assert_eq!(workspace.fields("run MAT-003", "outcome inputs.qty"), ["verified 10"]);
    assert_eq!(workspace.fields("runs --waiting", "run outcome"), ["1 unknown"]);
    assert_eq!(mock.orders().len(), 2);
}

#[test]
fn a_secret_is_sent_and_never_recorded() {
    let workspace = Workspace::demo_on_sqlite();
    let backend = Canned::start(|request| format!("401 No\r\n\r\n{request}"));
    workspace.use_backend(&backend.url, "headers: {Authorization: \"Bearer ${ERP_TOKEN}\"}");
    let printed = ["run MAT-003", "--json trace 1", "--json calls", "--json runs"]
        .map(|line| Ran::of(workspace.command(line).env("ERP_TOKEN", "hush-hush-77")).stdout);
    assert_holds(&backend.requests()[0], &["authorization: Bearer hush-hush-77"]);
    assert!(
        printed.iter().all(|text| text.contains("401") && !text.contains("hush-hush")),
        "{printed:?}"
    );
    let stored = std::fs::read(workspace.root().join(".signalbox/state.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("hush-hush"));
}

#[test]
fn a_key_stays_text_in_a_path() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id\n../a b?x#y,1,2,standard_replenish\n..,1,2,standard_replenish\n",
    );
    workspace.replace(
        "skills/standard-replenish/assets/contract.yaml",
        "/procurement/order",
        "\"/parts/{sku}/order\"",
    );
    let backend = Canned::start(|_| "200 OK\r\n\r\n{\"po_number\": 1}".to_owned());
    workspace.use_backend(&format!("{}/api/", backend.url), "");
    assert_eq!(workspace.fields("run --all", "outcome"), ["blocked", "verified"]);
    assert_holds(&backend.requests()[0], &["POST /api/parts/..%2Fa%20b%3Fx%23y/order "]);
}

#[test]
fn a_secret_is_blanked_however_the_reply_spells_it() {
    let workspace = Workspace::demo();
    let backend = Canned::start(|request| {
        let header = request.lines().find(|line| line.starts_with("authorization")).unwrap();
        format!("401 No\r\n\r\n{{\"got\": [\"{header}\", \"hush\\/hush\"]}}")
    });
    workspace.use_backend(&backend.url.replace("//", "//bob:hush%2Fhush@"), "");
    assert_eq!(
        workspace.fields("run MAT-003", "result.got"),
        [r#"["authorization: Basic [redacted]","[redacted]"]"#]
    );
    assert_eq!(workspace.fields("calls", "address"), [backend.url]);
}

#[test]
fn a_call_in_doubt_is_not_resent_to_another_address() {
    let workspace = Workspace::demo();
    let mock = Mock::behind(&workspace, "--drop-rate 1", "");
    workspace.rows("run MAT-003");
    workspace.replace(crate::support::CONFIG, &mock.url, "mock");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    assert_holds(&workspace.error("retry 1"), &["no longer points there"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_failed_run_is_not_retried_into_a_later_shortage() {
    let workspace = Workspace::demo();
    workspace.replace(crate::support::CONFIG, "hold: 30m", "hold: 0s");
    let mock = Mock::behind(&workspace, "--error-rate 1 --error-status 400 --fault-limit 1", "");
    workspace.rows("run MAT-003 --set qty=900");
    workspace.update("MAT-003", "current_stock = 80");
    workspace.update("MAT-003", "current_stock = 79");
    assert_holds(&workspace.error("retry 1"), &["is over"]);
    assert!(mock.orders().is_empty());
}

#[test]
fn with_a_live_backend_a_lost_record_is_not_started_afresh() {
    let workspace = Workspace::demo_on_sqlite();
    let mock = Mock::behind(&workspace, "", "");
    workspace.ok("run MAT-003");
    workspace.replace(crate::support::CONFIG, "state.db", "stat.db");
    assert_holds(&workspace.error("run MAT-003"), &["stat.db is missing", "has-record"]);
    assert_eq!(mock.orders().len(), 1);
}
