//! `signalbox serve` as a process of its own, and the ways to reach it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{Process, Ran, Workspace, fields};

pub struct Serving {
    pub url: String,
    pub process: Process,
    log: NamedTempFile,
}

pub fn token(workspace: &Workspace, name: &str, role: &str) -> String {
    fields(&workspace.row(&format!("token add {name} --role {role}")), "token")
}

impl Serving {
    pub fn start(workspace: &Workspace) -> Self {
        Self::at(workspace, "127.0.0.1:0")
    }

    pub fn at(workspace: &Workspace, address: &str) -> Self {
        Self::of(&mut workspace.command(&format!("--json serve --listen {address}")))
    }

    pub fn of(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut process =
            Process(command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        let line =
            line.unwrap_or_else(|| panic!("{:?}", std::fs::read_to_string(log.path()))).unwrap();
        Self { url: fields(&serde_json::from_str(&line).unwrap(), "url"), process, log }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// A command on another machine: `desk` has no workspace.
    pub fn command(&self, desk: &Workspace, token: &str, line: &str) -> Command {
        let mut command = desk.command(&format!("--server {} {line}", self.url));
        command.env("SIGNALBOX_TOKEN", token);
        command
    }

    pub fn run(&self, token: &str, line: &str) -> Ran {
        Ran::of(&mut self.command(&Workspace::empty(), token, &format!("--json {line}")))
    }

    /// `head` is the method and path, then any header lines.
    pub fn open(&self, token: &str, head: &str, body: &str) -> BufReader<TcpStream> {
        let (start, headers) = head
            .split_once('\n')
            .map_or((head, String::new()), |(start, rest)| (start, format!("{rest}\r\n")));
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let usual = "Host: plant\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream";
        let length = body.len();
        let request = format!(
            "{start} HTTP/1.0\r\n{usual}\r\nAuthorization: Bearer {token}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        BufReader::new(stream)
    }

    pub fn status(&self, token: &str, head: &str, body: &str) -> u16 {
        self.open(token, head, body).lines().next().unwrap().unwrap()[9..12].parse().unwrap()
    }

    #[track_caller]
    pub fn text(&self, token: &str, head: &str, body: &str) -> String {
        let mut reply = String::new();
        self.open(token, head, body).read_to_string(&mut reply).unwrap();
        assert_eq!(&reply[9..12], "200", "{reply}");
        reply.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    #[track_caller]
    pub fn post(&self, token: &str, path: &str, body: Value) -> Value {
        serde_json::from_str(&self.text(token, &format!("POST {path}"), &body.to_string())).unwrap()
    }
}

/// The logged events of a stream, until it ends.
pub fn logged(stream: BufReader<TcpStream>) -> impl Iterator<Item = Value> {
    let data = stream
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    data.filter(|data| data.get("id").is_some())
}
