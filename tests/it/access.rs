//! Backends behind OAuth2, a client certificate and a private CA.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::depot::{self, ONE_CALL};
use crate::relay::Relay;
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds};

#[test]
fn a_token_is_shared_is_renewed_when_it_is_refused_and_reaches_no_record() {
    let issued = AtomicUsize::new(0);
    let issuer = Relay::start(move |asked| match asked.authorization.as_str() {
        // app:s3cret%2Bvalue
        "Basic YXBwOnMzY3JldCUyQnZhbHVl" => {
            let token = format!("bearer-token-{}", issued.fetch_add(1, SeqCst));
            (200, json!({"access_token": token, "expires_in": "300"}).to_string())
        }
        _ => (401, json!({"error": "invalid_client", "echo": "wrong+value"}).to_string()),
    });
    let erp = Relay::start(|asked| {
        let status = if asked.authorization.ends_with("-0") { 401 } else { 200 };
        (status, json!({"echo": asked.authorization}).to_string())
    });
    let workspace = depot::on_sqlite(ONE_CALL);
    depot::route_all(&workspace);
    let oauth2 = format!(
        "oauth2: {{token_url: '{}', client_id: app, client_secret: wrong+value, scope: a b}}",
        issuer.url
    );
    workspace.use_backend(&erp.url, &oauth2);
    assert_holds(
        &workspace.fields("run A", "outcome reason").concat(),
        &["failed", "401 invalid_client"],
    );
    assert_eq!(erp.asked().len(), 0);

    workspace.replace(CONFIG, "wrong+value", "s3cret+value");
    let ran = Ran::of(workspace.command("run --all --jobs 1").env("SIGNALBOX_LOG", "trace"));
    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!((issuer.asked().len(), erp.asked().len()), (3, 3));
    assert_eq!(issuer.asked()[1].body, "grant_type=client_credentials&scope=a%20b");
    let state = std::fs::read(workspace.root().join(".signalbox/state.db")).unwrap();
    let all =
        String::from_utf8_lossy(&state).into_owned() + &ran.stderr + &workspace.ok("--json calls");
    assert!(all.contains("[redacted]"));
    for secret in ["bearer-token", "s3cret", "wrong+value"] {
        assert!(!all.contains(secret), "{secret}");
    }
}

const TLS_SERVER: &str = "
import http.server, ssl, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['Content-Length']))
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n{}')
class Server(http.server.HTTPServer):
    def get_request(self):
        plain, address = self.socket.accept()
        kept.append(plain.dup())  # Closed with unread data, it would send a reset ahead of the alert.
        return context.wrap_socket(plain, server_side=True), address
kept = []
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='ca.pem')
context.verify_mode = ssl.CERT_REQUIRED
context.load_cert_chain('server.pem', 'server.key')
server = Server(('127.0.0.1', 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
";

#[test]
#[ignore = "needs openssl"]
fn a_private_ca_and_a_client_certificate_let_a_call_in_and_their_lack_has_no_effect() {
    let workspace = depot::on_sqlite(ONE_CALL);
    depot::route_all(&workspace);
    let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("server", leaf), ("client", leaf)] {
        make_certificate(&workspace, name, more);
    }
    let (_server, port) = serve_with_tls(&workspace, TLS_SERVER);
    workspace.use_backend(&format!("https://127.0.0.1:{port}"), "tls: {}");
    assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    workspace.replace(CONFIG, "tls: {}", "tls: {ca: ca.pem}");
    assert_holds(
        &workspace.fields("run A", "outcome reason").concat(),
        &["failed", "CertificateRequired"],
    );
    workspace.replace(CONFIG, "ca.pem", "ca.pem, cert: client.pem");
    assert_holds(&workspace.error("check"), &["signalbox.yaml:5: ", "tls.key"]);
    workspace.replace(CONFIG, "client.pem", "client.pem, key: client.key");
    assert_eq!(workspace.fields("run A", "outcome"), ["unverified"]);
}

#[test]
#[ignore = "needs openssl"]
fn a_self_signed_certificate_is_believed_only_if_it_is_the_named_one_and_fits_the_host() {
    let for_host = "-addext subjectAltName=IP:127.0.0.1";
    for (more, named, outcome) in [
        (for_host, "server", "unverified"),
        (for_host, "ca", "failed"),
        ("-addext subjectAltName=IP:127.0.0.9", "server", "failed"),
    ] {
        let workspace = depot::on_sqlite(ONE_CALL);
        depot::route_all(&workspace);
        make_certificate(&workspace, "ca", for_host);
        make_certificate(&workspace, "server", more);
        let (_server, port) = serve_with_tls(&workspace, &TLS_SERVER.replace("REQUIRED", "NONE"));
        let url = format!("https://127.0.0.1:{port}");
        workspace.use_backend(&url, &format!("tls: {{ca: {named}.pem}}"));
        assert_eq!(workspace.fields("run A", "outcome"), [outcome], "{more} {named}");
    }
}

fn make_certificate(workspace: &Workspace, name: &str, more: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt group:P-256 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} {more}"
    );
    let ran = Ran::of(
        Command::new("openssl").args(line.split_whitespace()).current_dir(workspace.root()),
    );
    assert_eq!(ran.status, 0, "{ran:?}");
}

/// With its port.
fn serve_with_tls(workspace: &Workspace, script: &str) -> (Process, String) {
    let mut server =
        Process::start(Command::new("python3").args(["-c", script]).current_dir(workspace.root()));
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, port)
}
