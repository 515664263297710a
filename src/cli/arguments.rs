//! The command line's grammar. Its doc comments are the help; `help` says what else a command needs.

mod assistants;
mod bindings;
mod data;
mod runs;
mod skills;
mod team;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

pub use self::assistants::{AgentCommand, Ask};
pub use self::bindings::{BindingCommand, Change};
pub use self::data::{DataCommand, SyncCommand};
pub use self::runs::{DispatchCommand, Run, RunCommand};
pub use self::skills::{Search, SkillCommand};
pub use self::team::{StateCommand, TeamCommand, TokenCommand};
use crate::action::mock;
use crate::config::ModelFlags;
use crate::console;
use crate::demo::{plant, tour};
use crate::domain::protocol::{Role, Sorting, Target};
use crate::support::words::Language;

/// Signalbox watches your stock, raises an alert when a part runs short, and handles it with a skill, such as placing an order
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    /// Use the workspace in this folder. Other paths stay relative to where you are
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    pub workspace: Option<PathBuf>,
    /// Work through a server, with the token in SIGNALBOX_TOKEN [default: SIGNALBOX_SERVER, unless -C is given]
    #[arg(long, global = true, value_name = "URL", help_heading = "Global options")]
    pub server: Option<String>,
    /// Print only JSON Lines, one object for each row. Errors and warnings go to stderr
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Refuse every change
    #[arg(long, global = true, help_heading = "Global options")]
    pub read_only: bool,
    /// The language of the console, the output and the help. CSV stays English [default: the locale's]
    #[arg(long, global = true, help_heading = "Global options")]
    pub lang: Option<Language>,
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub console: console::Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a workspace, from the demo or from your own data
    Init {
        /// The folder for the new workspace
        dir: PathBuf,
        /// Draft it from a database (sqlite:PATH, mysql://... or postgres://...) or a folder of CSV files
        #[arg(long, value_name = "URL")]
        from: Option<String>,
        /// Write a ready workspace: tryton, odoo (from its database or its API), or purchasing (from one file or table)
        #[arg(long, value_name = "NAME", requires = "from", conflicts_with = "key")]
        template: Option<String>,
        /// Take only these tables and views; stock_* matches by prefix
        #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "from")]
        tables: Vec<String>,
        /// The key of a view, or of a table that has none
        #[arg(long, value_name = "TABLE=COLUMN,...", value_parser = first_equals, requires = "from")]
        key: Vec<(String, String)>,
        #[command(flatten)]
        columns: Box<super::questions::Columns>,
    },
    /// Take the guided tour, in a temporary folder
    Demo(Demo),
    /// Report every problem in the workspace
    Check,
    #[command(flatten)]
    Alerts(AlertCommand),
    #[command(flatten)]
    Runs(RunCommand),
    #[command(flatten)]
    Orders(super::orders::OrdersCommand),
    /// List the parts that will be short, and the orders they stop
    Ahead(super::ahead::Ahead),
    /// Compare past decisions with what would be decided today
    Replay(super::replay::Replay),
    #[command(flatten)]
    Bindings(BindingCommand),
    #[command(flatten)]
    Data(DataCommand),
    /// Add, find, publish and retire skills
    #[command(subcommand)]
    Skill(SkillCommand),
    #[command(flatten)]
    Team(TeamCommand),
    /// Put a question to an assistant
    Ask(Ask),
    /// List the assistants, and keep their notes
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Serve an MCP client on standard input and output
    Mcp,
    /// Serve a mock ERP, supplier portal and MES to practise on
    Mock(Mock),
    #[command(flatten)]
    Generate(super::generate::GenerateCommand),
}

impl Command {
    /// The role that it needs, if its first request is only a look and would not tell.
    pub fn role_needed(&self) -> Option<Role> {
        match self {
            Self::Runs(RunCommand::Run(_)) | Self::Ask(Ask { history: false, .. }) => {
                Some(Role::Dispatcher)
            }
            Self::Runs(RunCommand::Dispatch(DispatchCommand::Status)) | Self::Mcp => {
                Some(Role::Viewer)
            }
            Self::Runs(RunCommand::Dispatch(_)) => Some(Role::Operator),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct Demo {
    /// Play the tour without a terminal, and check each claim
    #[arg(long)]
    pub check: bool,
    /// Open a living plant of a few hundred materials instead
    #[arg(long, conflicts_with = "check")]
    pub plant: bool,
    #[command(flatten)]
    pub tour: tour::Options,
    #[command(flatten)]
    pub plant_options: plant::Options,
    #[command(flatten)]
    pub console: console::Options,
}

#[derive(Args)]
pub struct Mock {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8765")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub faults: mock::Faults,
}

#[derive(Args)]
pub struct Key {
    /// The key of an instance, such as a part's number
    pub key: String,
    #[command(flatten)]
    pub of: OfType,
}

#[derive(Args)]
pub struct OfType {
    /// The object type, where two types have the same key
    #[arg(long = "type", value_name = "TYPE")]
    pub object_type: Option<String>,
}

impl Key {
    pub fn target(&self) -> Target {
        self.of.target(&self.key)
    }
}

impl OfType {
    pub fn target(&self, key: &str) -> Target {
        Target { object_type: self.object_type.clone(), key: key.to_owned() }
    }
}

#[derive(Args)]
pub struct Reason {
    /// Say why, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Args)]
pub struct Since {
    /// Go back this far: a length of time, such as 7d, or a date
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
}

#[derive(Args)]
pub struct Newest {
    /// Take only the newest N
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
}

#[derive(Subcommand)]
pub enum AlertCommand {
    /// List the unresolved alerts, the most pressing first
    Alerts {
        /// Keep the rows that match every term: word, !word (without it), ~word (roughly), /regex, field=value or column<3
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        filter: String,
        /// Sort by any column, or by severity, level, runs_out, age, key, state, owner or need (the console's order)
        #[arg(long, default_value = "severity")]
        sort: Sorting,
        /// List resolved alerts too
        #[arg(long)]
        all: bool,
        /// List only those that seem handled, but need a person's look
        #[arg(long)]
        attention: bool,
        /// List the rows that a rule could not judge, instead
        #[arg(long, conflicts_with_all = ["filter", "all"])]
        not_evaluated: bool,
    },
    /// Give an alert an owner, or take its owner off
    Assign {
        #[command(flatten)]
        key: Key,
        /// Who looks after it. Leave it out for nobody
        owner: Option<String>,
    },
    /// Put a note on an alert, or remove its note
    Note {
        #[command(flatten)]
        key: Key,
        /// The note. Leave it out to remove the note
        text: Option<String>,
    },
    /// Set an alert aside until the time is up or it gets worse
    Snooze {
        #[command(flatten)]
        key: Key,
        /// For how long, such as 30m or 2d
        #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
        span: Duration,
    },
    /// Bring back an alert that was set aside
    Wake(Key),
    /// Confirm that your data now shows what was sent for an alert
    Seen {
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        reason: Reason,
    },
    /// Show which skills may handle an alert, and why others may not
    Candidates {
        #[command(flatten)]
        key: Key,
        /// Use the data of this earlier snapshot
        #[arg(long, value_name = "VERSION")]
        at: Option<i64>,
    },
}

pub fn first_equals(text: &str) -> Result<(String, String), &'static str> {
    pair(text.split_once('='))
}

/// A header may itself hold a `=`.
pub fn last_equals(text: &str) -> Result<(String, String), &'static str> {
    pair(text.rsplit_once('='))
}

fn pair(halves: Option<(&str, &str)>) -> Result<(String, String), &'static str> {
    halves
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .ok_or("write it with `=` between the two parts")
}
