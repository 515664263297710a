//! A scratch workspace, the binary run inside it, and the mock as a process of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use tempfile::TempDir;

pub const DEMO_SKILLS: usize = 12;

pub const BINARY: &str = env!("CARGO_BIN_EXE_signalbox");
pub const CONFIG: &str = "config/signalbox.yaml";

pub const SQLITE_STATE: &str = "sqlite:.signalbox/state.db";

/// Set to a PostgreSQL server's URL, it gives each workspace a state database there.
pub const STATE_SERVER: &str = "SIGNALBOX_TEST_STATE";

pub struct Workspace {
    folder: TempDir,
    /// None where the state stays on SQLite.
    state_server: Option<String>,
    /// Made when the workspace first has a config.
    state_database: OnceLock<StateDatabase>,
}

/// Dropped with its workspace.
struct StateDatabase {
    server: String,
    name: String,
}

impl StateDatabase {
    fn create(server: &str) -> Self {
        let name = format!("state_{}", uuid::Uuid::new_v4().simple());
        in_postgres(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).unwrap();
        Self { server: server.to_owned(), name }
    }

    fn url(&self) -> String {
        format!("{}/{}?sslmode=disable", self.server, self.name)
    }
}

impl Drop for StateDatabase {
    fn drop(&mut self) {
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        in_postgres(&format!("{}/postgres", self.server), &statement).ok();
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn rows(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{self:?}")))
            .collect()
    }
}

impl Workspace {
    pub fn empty() -> Self {
        Self { state_server: std::env::var(STATE_SERVER).ok(), ..Self::empty_on_sqlite() }
    }

    /// For a test of the SQLite file itself, or one that chooses its own state.
    pub fn empty_on_sqlite() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            state_server: None,
            state_database: OnceLock::new(),
        }
    }

    pub fn demo() -> Self {
        Self::empty().with_demo()
    }

    /// For a test of the SQLite file itself.
    pub fn demo_on_sqlite() -> Self {
        Self::empty_on_sqlite().with_demo()
    }

    fn with_demo(self) -> Self {
        self.ok("init .");
        self
    }

    /// Under [`STATE_SERVER`], points a config that has the default state at a database there.
    /// It is called after each command and each write, since either may have made the config.
    fn use_state_server(&self) {
        let Some(server) = &self.state_server else { return };
        let path = self.root().join(CONFIG);
        let Ok(text) = std::fs::read_to_string(&path) else { return };
        // A restored backup brings its record in this file.
        if self.root().join(".signalbox/state.db").exists() {
            return;
        }
        let url = || self.state_database.get_or_init(|| StateDatabase::create(server)).url();
        // As text, since some tests write YAML that would take all memory to parse.
        let text = if text.contains(SQLITE_STATE) {
            text.replace(SQLITE_STATE, &url())
        } else if text.contains("state:") || text.contains("\"state\":") {
            return;
        } else if let Some(rest) = text.strip_prefix('{') {
            format!("{{\"state\": \"{}\", {rest}", url())
        } else if text.contains("version: 1\n") {
            text.replacen("version: 1\n", &format!("version: 1\nstate: {}\n", url()), 1)
        } else {
            return;
        };
        std::fs::write(path, text).unwrap();
    }

    /// The demo with these rows of `materials` in place of its own, and no substitutes.
    pub fn with_materials(csv: &str) -> Self {
        let workspace = Self::demo();
        workspace.write("assets/data/materials.csv", csv);
        workspace.write("assets/data/substitutes.csv", "");
        workspace
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        self.use_state_server();
        path
    }

    /// Writes each file under `source` into the workspace's `folder`.
    pub fn copy_in(&self, source: &Path, folder: &str) {
        for entry in walkdir::WalkDir::new(source) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                let name = Path::new(folder).join(path.strip_prefix(source).unwrap());
                self.write(name.to_str().unwrap(), std::fs::read(&path).unwrap());
            }
        }
    }

    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} does not hold {old:?}");
        self.write(name, text.replace(old, new));
    }

    /// Sends every call to `url`. `settings` are further keys, such as `idempotent: true`.
    pub fn use_backend(&self, url: &str, settings: &str) {
        self.replace(CONFIG, "{url: mock}", &format!("{{url: \"{url}\", {settings}}}"));
    }

    /// `line` is split at spaces, except inside «...».
    pub fn command(&self, line: &str) -> Command {
        let pieces = line.split(['«', '»']).enumerate();
        let words = pieces.flat_map(|(index, piece)| {
            if index % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() }
        });
        let mut command = Command::new(BINARY);
        command.current_dir(self.root()).args(words).stdin(Stdio::null());
        command
            .env_remove("SIGNALBOX_SERVER")
            .env("SIGNALBOX_ACTOR", "tester")
            .env("LANGUAGE", "en")
            .env("LC_ALL", "C.UTF-8");
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let ran = Ran::of(&mut self.command(line));
        self.use_state_server();
        ran
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.stdout
    }

    /// What a command that must exit 1 says.
    #[track_caller]
    pub fn error(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 1, "{line}: {ran:?}");
        ran.stdout + &ran.stderr
    }

    /// The `--json` rows of a command that exits 0, or 3 if it reports a run that needs attention.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        let ran = self.run(&format!("--json {line}"));
        let is_fine = |row: &Value| {
            matches!(
                row["outcome"].as_str(),
                None | Some("verified" | "unverified" | "skipped" | "previewed")
            )
        };
        let expected =
            if line.starts_with("runs") || ran.rows().iter().all(is_fine) { 0 } else { 3 };
        assert_eq!(ran.status, expected, "{line}: {ran:?}");
        ran.rows()
    }

    #[track_caller]
    pub fn row(&self, line: &str) -> Value {
        let mut rows = self.rows(line);
        assert_eq!(rows.len(), 1, "{line}: {rows:?}");
        rows.remove(0)
    }

    /// These fields of each row, joined by spaces.
    #[track_caller]
    pub fn fields(&self, line: &str, names: &str) -> Vec<String> {
        self.rows(line).iter().map(|row| fields(row, names)).collect()
    }

    /// What `check` finds in the files. Whether this machine can confine scripts is left out.
    #[track_caller]
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.fields("check", "file message");
        problems.retain(|problem| !problem.contains("sandbox.required"));
        problems
    }

    /// Changes the business database as its owner would.
    pub fn sql(&self, statements: &str) {
        self.ok("status");
        self.sql_in("business.db", statements);
    }

    pub fn sql_in(&self, database: &str, statements: &str) {
        if let Some(state) = self.state_database.get().filter(|_| database == "state.db") {
            let statements = format!("SET search_path = signalbox; {statements}");
            return in_postgres(&state.url(), &statements).unwrap();
        }
        let options =
            SqliteConnectOptions::new().filename(self.root().join(".signalbox").join(database));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                let mut connection = options.connect().await.unwrap();
                sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await.unwrap();
                connection.close().await.unwrap();
            },
        );
    }

    /// Sets columns of one material, and takes a snapshot.
    pub fn update(&self, sku: &str, assignments: &str) {
        self.sql(&format!("UPDATE materials SET {assignments} WHERE sku = '{sku}'"));
        self.ok("build");
    }

    /// What the built-in mock itself has on its books.
    pub fn orders(&self) -> Vec<Value> {
        let ledger = std::fs::read_to_string(self.root().join(".signalbox/mock-orders.jsonl"))
            .unwrap_or_default();
        ledger.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn in_postgres(url: &str, statements: &str) -> sqlx::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut connection = sqlx::PgConnection::connect(url).await?;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await.map(drop)
    })
}

/// `names` are separated by spaces, and may reach inside, as in `body.qty` or `candidates.0.skill`.
pub fn fields(row: &Value, names: &str) -> String {
    let text = |name: &str| match row.pointer(&format!("/{}", name.replace('.', "/"))) {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => panic!("no {name} in {row}"),
    };
    names.split(' ').map(text).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Asks again until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Public data that the repository does not carry. Only `#[ignore]`d tests may ask for it.
pub fn shared_data(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path.display().to_string()
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Mock {
    pub url: String,
    _process: Process,
}

impl Mock {
    pub fn start(workspace: &Workspace, flags: &str) -> Self {
        let mut process = Process::start(
            &mut workspace.command(&format!("--json mock --listen 127.0.0.1:0 {flags}")),
        );
        let line =
            BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url: fields(&serde_json::from_str(&line).unwrap(), "url"), _process: process }
    }

    /// Starts it, and points the workspace at it.
    pub fn behind(workspace: &Workspace, flags: &str, settings: &str) -> Self {
        let mock = Self::start(workspace, flags);
        workspace.use_backend(&mock.url, settings);
        mock
    }

    /// `head` is the method and path, then any header lines.
    pub fn request(&self, head: &str, body: &str) -> (u16, Value) {
        let (start, headers) = head
            .split_once('\n')
            .map_or((head, String::new()), |(start, rest)| (start, format!("{rest}\r\n")));
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        write!(stream, "{start} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (
            reply[9..12].parse().unwrap(),
            serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap(),
        )
    }

    pub fn orders(&self) -> Vec<Value> {
        self.request("GET /admin/orders", "").1.as_array().unwrap().clone()
    }

    pub fn set_faults(&self, faults: &str) {
        assert_eq!(self.request("POST /admin/faults", faults).0, 200);
    }
}
