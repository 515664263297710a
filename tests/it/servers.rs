//! Real database servers, each in a scratch folder and behind TLS.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection};
use tempfile::TempDir;

use crate::support::{CONFIG, Ran, Workspace, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// MariaDB, or the MySQL whose `mysqld` is named by `SIGNALBOX_TEST_MYSQLD`.
    MySql,
    Postgres,
}

pub struct Server {
    pub kind: Kind,
    folder: TempDir,
    pub port: u16,
    /// Further flags for the server.
    flags: String,
    /// PostgreSQL's programs, if they are not the system's.
    tools: Option<PathBuf>,
    process: Option<Child>,
}

fn succeed(command: &mut Command) {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 0, "{ran:?}");
}

/// PostgreSQL refuses to run as root.
pub fn as_postgres(program: &Path) -> Command {
    if !rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("setpriv");
    command
        .args(["--reuid=postgres", "--regid=postgres", "--init-groups"])
        .arg(program)
        .current_dir("/");
    command
}

fn mysqld() -> Option<PathBuf> {
    std::env::var_os("SIGNALBOX_TEST_MYSQLD").map(PathBuf::from)
}

impl Server {
    /// With the demo's tables in the database `plant`, and nothing in them.
    pub fn start(kind: Kind) -> Self {
        Self::with(kind, "", None)
    }

    pub fn postgres_18() -> Self {
        let tools = std::env::var_os("SIGNALBOX_TEST_PG18")
            .expect("SIGNALBOX_TEST_PG18 must name its bin folder");
        Self::with(Kind::Postgres, "", Some(tools.into()))
    }

    fn tool(&self, name: &str) -> Command {
        let newest = || {
            let versions =
                std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
            versions.flatten().map(|version| version.path()).max().unwrap().join("bin")
        };
        as_postgres(&self.tools.clone().unwrap_or_else(newest).join(name))
    }

    pub fn with(kind: Kind, flags: &str, tools: Option<PathBuf>) -> Self {
        let (folder, port) = (
            TempDir::new().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        );
        let mut server = Self { kind, folder, port, flags: flags.to_owned(), tools, process: None };
        let certificate = "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem -subj /CN=localhost \
                           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        succeed(
            Command::new("openssl")
                .args(certificate.split_whitespace())
                .current_dir(server.folder.path()),
        );
        let data = format!("--datadir={}", server.path("data"));
        // A server that starts deletes the temporary tables in its folder, another server's too.
        let scratch = format!("--tmpdir={}", server.folder.path().display());
        match (kind, mysqld()) {
            (Kind::MySql, Some(mysqld)) => succeed(Command::new(mysqld).args([
                "--no-defaults",
                "--initialize-insecure",
                "--user=root",
                &data,
                &scratch,
            ])),
            (Kind::MySql, None) => succeed(Command::new("mariadb-install-db").args([
                "--no-defaults",
                &data,
                &scratch,
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
            ])),
            (Kind::Postgres, _) => {
                if rustix::process::geteuid().is_root() {
                    succeed(
                        Command::new("chown").args(["-R", "postgres"]).arg(server.folder.path()),
                    );
                }
                succeed(server.tool("initdb").args([
                    "-D",
                    &server.path("data"),
                    "-U",
                    "postgres",
                    "-A",
                    "trust",
                    "-E",
                    "UTF8",
                    "--no-locale",
                    "--no-sync",
                ]));
            }
        }
        server.launch();
        server.try_sql("", "CREATE DATABASE plant").unwrap();
        let schema = std::fs::read_to_string(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/schema.sql"),
        )
        .unwrap();
        server.sql(&schema.replace(" TEXT", " VARCHAR(80)"));
        server
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn launch(&mut self) {
        let (port, data, cert, key) =
            (self.port, self.path("data"), self.path("cert.pem"), self.path("key.pem"));
        let (mut command, flags) = match self.kind {
            Kind::MySql => (
                Command::new(mysqld().unwrap_or("mariadbd".into())),
                format!(
                    "--no-defaults --user=root --datadir={data} --tmpdir={data} --socket={data}/socket --bind-address=127.0.0.1 --port={port} --loose-mysqlx=OFF \
                     --server-id=1 --log-bin=binlog --binlog-format=ROW --character-set-server=utf8mb4 --ssl-cert={cert} --ssl-key={key}"
                ),
            ),
            Kind::Postgres => (
                self.tool("postgres"),
                format!(
                    "-D {data} -p {port} -k {data} -h 127.0.0.1 -c wal_level=logical -c TimeZone=Asia/Shanghai -c ssl=on -c ssl_cert_file={cert} -c ssl_key_file={key}"
                ),
            ),
        };
        self.process = Some(
            command
                .args(flags.split_whitespace().chain(self.flags.split_whitespace()))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_until("the server answers", || self.try_sql("", "SELECT 1").is_ok());
    }

    pub fn restart_with(&mut self, flags: &str) {
        self.stop();
        self.flags = flags.to_owned();
        self.launch();
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let signal = if self.kind == Kind::Postgres {
                rustix::process::Signal::INT
            } else {
                rustix::process::Signal::TERM
            };
            rustix::process::kill_process(rustix::process::Pid::from_child(&process), signal).ok();
            process.wait().ok();
        }
    }

    /// `account` is a user name, with a password if it has one.
    pub fn url(&self, account: &str) -> String {
        match self.kind {
            Kind::MySql => format!(
                "mysql://{account}@127.0.0.1:{}/plant?ssl-mode=verify_identity&ssl-ca={}",
                self.port,
                self.path("cert.pem")
            ),
            Kind::Postgres => format!(
                "postgres://{account}@127.0.0.1:{}/plant?sslmode=verify-full&sslrootcert={}",
                self.port,
                self.path("cert.pem")
            ),
        }
    }

    /// With no database and no TLS.
    pub fn plain_url(&self) -> String {
        format!("{}://{}@127.0.0.1:{}", self.pick("mysql", "postgres"), self.admin(), self.port)
    }

    /// How many binary logs MySQL keeps.
    pub fn logs(&self) -> usize {
        std::fs::read_to_string(self.path("data/binlog.index")).unwrap().lines().count()
    }

    pub fn admin(&self) -> &'static str {
        self.pick("root", "postgres")
    }

    pub fn pick<T>(&self, mysql: T, postgres: T) -> T {
        if self.kind == Kind::MySql { mysql } else { postgres }
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.try_sql("plant", statements).unwrap();
    }

    pub fn try_sql(&self, database: &str, statements: &str) -> sqlx::Result<()> {
        let url = format!("{}/{database}", self.plain_url());
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            match self.kind {
                Kind::MySql => {
                    statements.execute(&mut MySqlConnection::connect(&url).await?).await.map(drop)
                }
                Kind::Postgres => {
                    statements.execute(&mut PgConnection::connect(&url).await?).await.map(drop)
                }
            }
        })
    }

    /// The demo workspace on this server, with its seed rows imported.
    pub fn workspace(&self, sync: &str) -> Workspace {
        let workspace = Workspace::demo();
        workspace.replace(CONFIG, "sqlite:.signalbox/business.db", &self.url(self.admin()));
        for table in ["suppliers", "materials", "substitutes"] {
            workspace.ok(&format!("import assets/data/{table}.csv --table {table}"));
        }
        workspace.replace(CONFIG, "sync: batch", &format!("sync: {sync}"));
        workspace.ok("build");
        workspace
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A test for each kind of server, from a function that takes one.
macro_rules! on_each_server {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            #[ignore = "needs MariaDB"]
            fn mysql() {
                super::$test(crate::servers::Server::start(crate::servers::Kind::MySql));
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$test(crate::servers::Server::start(crate::servers::Kind::Postgres));
            }
        }
    )+};
}
pub(crate) use on_each_server;
