//! The command line's grammar.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::action::mock;
use crate::config::ModelFlags;
use crate::console;
use crate::demo::{plant, tour};
use crate::domain::protocol::{Role, SkillState, Sorting, Target};
use crate::support::words::Language;

/// Routes supply-chain alerts to skills through a business knowledge network. With no command, opens the console.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done, 1 error, 2 usage, 3 some run needs attention, or was held."
)]
pub struct Arguments {
    /// The workspace folder [default: this one]
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    pub workspace: Option<PathBuf>,
    /// Work through a `signalbox serve`, with the token in SIGNALBOX_TOKEN [default: SIGNALBOX_SERVER, unless -C is given]
    #[arg(long, global = true, value_name = "URL", help_heading = "Global options")]
    pub server: Option<String>,
    /// Print JSON Lines: one object per row, and nothing else
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Refuse every change
    #[arg(long, global = true, help_heading = "Global options")]
    pub read_only: bool,
    /// The language of the console and of explanations [default: the locale's]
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
    /// Write the demo workspace into a folder, or draft one from a database
    Init {
        dir: PathBuf,
        /// Draft it from this database's tables: sqlite:PATH, mysql://... or postgres://...; or from a folder of CSV files
        #[arg(long, value_name = "URL")]
        from: Option<String>,
        /// Write a ready workspace: tryton, odoo (from its database or its API), or purchasing (from one file or table)
        #[arg(long, value_name = "NAME", requires = "from", conflicts_with = "key")]
        template: Option<String>,
        /// Only these tables and views; NAME* stands for all that start so
        #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "from")]
        tables: Vec<String>,
        /// The key of a view, or of a table that has none
        #[arg(long, value_name = "TABLE=COLUMN,...", value_parser = first_equals, requires = "from")]
        key: Vec<(String, String)>,
        #[command(flatten)]
        columns: Box<super::questions::Columns>,
    },
    /// Run the demo in a temporary folder
    Demo(Demo),
    /// Report every problem in the workspace
    Check,
    #[command(flatten)]
    Alerts(AlertCommand),
    #[command(flatten)]
    Runs(RunCommand),
    #[command(flatten)]
    Orders(super::orders::OrdersCommand),
    /// List the parts that will be short, with the orders that they stop
    Ahead(super::ahead::Ahead),
    /// Put past decisions to today's bindings, skills, rules and policy, and send nothing
    Replay(super::replay::Replay),
    #[command(flatten)]
    Bindings(BindingCommand),
    #[command(flatten)]
    Data(DataCommand),
    /// The skill registry
    #[command(subcommand)]
    Skill(SkillCommand),
    #[command(flatten)]
    Team(TeamCommand),
    /// Put a question to an assistant
    Ask(Ask),
    /// The assistants, and their notes
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Offer the agent's tools to an MCP client, on standard input and output
    Mcp,
    /// Serve the mock MES, supplier portal and ERP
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
    /// Run the whole story without a terminal, and check each claim
    #[arg(long)]
    pub check: bool,
    /// A living plant of a few hundred materials, in place of the guided tour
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
    /// An instance's key, such as a SKU
    pub key: String,
    #[command(flatten)]
    pub of: OfType,
}

#[derive(Args)]
pub struct OfType {
    /// The object type, where a key alone is ambiguous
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
    /// Why, for the audit log
    #[arg(long)]
    pub reason: Option<String>,
}

#[derive(Args)]
pub struct Since {
    /// Only since then: a length of time, such as 7d, or a date
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
}

#[derive(Args)]
pub struct Newest {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
}

#[derive(Subcommand)]
pub enum AlertCommand {
    /// List unresolved alerts
    Alerts {
        /// Words that must all occur; !word must not, ~word is fuzzy, /pattern is a regex, field=value is exact
        #[arg(long, default_value = "", hide_default_value = true)]
        filter: String,
        /// severity, level, age, key, state, owner or need
        #[arg(long, default_value = "severity")]
        sort: Sorting,
        /// Resolved alerts too
        #[arg(long)]
        all: bool,
        /// Only those that seem taken care of, and need a person's look
        #[arg(long)]
        attention: bool,
        /// List the rows that a rule could not judge, instead
        #[arg(long, conflicts_with_all = ["filter", "all"])]
        not_evaluated: bool,
    },
    /// Give an instance's alerts an owner; with no name, nobody
    Assign {
        #[command(flatten)]
        key: Key,
        owner: Option<String>,
    },
    /// Put a note on an instance's alerts; with no text, remove it
    Note {
        #[command(flatten)]
        key: Key,
        text: Option<String>,
    },
    /// Set an instance's alerts aside, until the time is up or they get worse
    Snooze {
        #[command(flatten)]
        key: Key,
        /// For how long, such as 30m or 2d
        #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
        span: Duration,
    },
    /// End a snooze
    Wake(Key),
    /// Say that the data shows the action that an instance awaits
    Seen {
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        reason: Reason,
    },
    /// Show the skills that may handle an instance, and why others may not
    Candidates {
        #[command(flatten)]
        key: Key,
        /// With the data of an earlier snapshot
        #[arg(long, value_name = "VERSION")]
        at: Option<i64>,
    },
}

#[derive(Subcommand)]
pub enum RunCommand {
    /// Handle open alerts
    Run(Run),
    /// List runs
    Runs {
        /// Only this instance's
        key: Option<String>,
        #[command(flatten)]
        of: OfType,
        /// Only those that wait on a person
        #[arg(long)]
        waiting: bool,
        #[command(flatten)]
        since: Since,
        #[command(flatten)]
        newest: Newest,
    },
    /// List what was sent, and what it cost
    Report {
        #[command(flatten)]
        since: Since,
        /// Sum it by day, skill, backend, actor, or a property such as a supplier's id
        #[arg(long, value_name = "WHAT")]
        by: Option<String>,
        /// Print it as CSV, for a spreadsheet
        #[arg(long, conflicts_with = "json")]
        csv: bool,
        /// Write it to this file as an xlsx workbook
        #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "csv"])]
        xlsx: Option<PathBuf>,
    },
    /// Send runs that wait for approval. Lines for one supplier go as one order
    Approve {
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<i64>,
        #[command(flatten)]
        reason: Reason,
    },
    /// Refuse a run that waits for approval or for an input
    Reject {
        run: i64,
        #[command(flatten)]
        reason: Reason,
    },
    /// Resend an unknown call with the same key, try a failed run anew, or have a plan go on
    Retry {
        run: i64,
        /// Give an input that the run lacked; in a plan, NODE.INPUT=VALUE
        #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
        set: Vec<(String, String)>,
        /// Give a plan a corrected file
        #[arg(long, value_name = "NAME=PATH", value_parser = first_equals)]
        file: Vec<(String, String)>,
    },
    /// Say what became of an unknown call
    #[command(group = clap::ArgGroup::new("verdict").required(true))]
    Settle {
        run: i64,
        /// It took effect
        #[arg(long, group = "verdict")]
        done: bool,
        /// It had no effect
        #[arg(long, group = "verdict")]
        not_done: bool,
        /// The reply that was lost, for later steps that read it
        #[arg(long, value_name = "JSON", conflicts_with = "not_done", value_parser = |text: &str| crate::support::json::read::<serde_json::Value>(text))]
        reply: Option<serde_json::Value>,
        #[command(flatten)]
        reason: Reason,
    },
    /// Stop a run that still waits for its model
    Cancel { run: i64 },
    /// Show the system prompt that a model gets, and its digest
    Prompt,
    /// Show a run's steps
    Trace { run: i64 },
    /// Draw a run's plan: why each node is there, what it saw, and how its checks ended
    Plan {
        run: i64,
        /// Save what its nodes made into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List backend calls
    Calls {
        /// Only this run's
        #[arg(long)]
        run: Option<i64>,
        #[command(flatten)]
        newest: Newest,
    },
    /// Hold or resume all that is sent with no person looking
    #[command(subcommand)]
    Dispatch(DispatchCommand),
}

#[derive(Args)]
pub struct Run {
    #[arg(value_name = "KEY", required_unless_present = "all", conflicts_with = "all")]
    pub keys: Vec<String>,
    #[command(flatten)]
    pub of: OfType,
    /// Every open alert
    #[arg(long)]
    pub all: bool,
    /// Act once more on what was already handled
    #[arg(long)]
    pub again: bool,
    /// Show the exact call, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Use this candidate rather than the one that would be chosen
    #[arg(long)]
    pub skill: Option<String>,
    /// Set a free or editable input
    #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
    pub set: Vec<(String, String)>,
    /// How many alerts to work on at once
    #[arg(long, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,
}

#[derive(Subcommand)]
pub enum DispatchCommand {
    /// Show whether it is on, and what holds it back
    Status,
    /// Hold automatic dispatch, `run --all` and outside agents, in every process
    Pause,
    /// Let it go on, and vouch for data that is in doubt
    Resume,
    /// Make one pass now, within its limits
    Once,
}

#[derive(Subcommand)]
pub enum BindingCommand {
    /// Replace an instance's skills, in the order given
    #[command(
        override_usage = "signalbox bind [OPTIONS] KEY SKILL...\n       signalbox bind [OPTIONS] --where EXPR [--standing] SKILL..."
    )]
    Bind {
        #[arg(value_name = "KEY SKILL", required = true, hide = true)]
        words: Vec<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Remove an instance's skills, or a standing route
    Unbind {
        #[arg(required_unless_present = "condition", conflicts_with = "condition")]
        key: Option<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Revert a binding change
    Undo {
        change: i64,
        /// Show what would change, and write nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        reason: Reason,
    },
    /// List every instance with its skills
    Bindings {
        #[command(flatten)]
        of: OfType,
        /// List the standing routes instead, in the order that they are tried
        #[arg(long, conflicts_with = "filter")]
        standing: bool,
        /// As for `alerts`
        #[arg(long, default_value = "", hide_default_value = true)]
        filter: String,
    },
    /// List binding changes
    Changes {
        /// Only this instance's
        key: Option<String>,
        #[command(flatten)]
        of: OfType,
        #[command(flatten)]
        newest: Newest,
    },
    /// List who changed what
    Audit {
        /// Check the hash chain, and exit 1 if an entry was edited or removed
        #[arg(long, conflicts_with = "csv")]
        verify: bool,
        /// Print the whole log as CSV
        #[arg(long, conflicts_with = "json")]
        csv: bool,
        #[command(flatten)]
        newest: Newest,
    },
}

#[derive(Args)]
pub struct Change {
    /// Every instance for which this expression holds
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
    #[command(flatten)]
    pub of: OfType,
    /// With --where: also for later instances, and only for those with no binding of their own
    #[arg(long, requires = "condition")]
    pub standing: bool,
    /// Write only if the instance is still bound to these skills ('' for none)
    #[arg(long, value_name = "SKILL,...", conflicts_with = "condition")]
    pub expect: Option<String>,
    /// Show what would change and which alerts change route, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub reason: Reason,
}

#[derive(Subcommand)]
pub enum DataCommand {
    /// Show the snapshot in use, and what needs attention
    Status,
    /// Upsert the rows of a CSV, TSV or xlsx file into the source
    Import(Box<super::import::Import>),
    /// Take a snapshot, and print what changed
    Build,
    /// Switch between batch, streaming and polling, for every process of the workspace
    #[command(subcommand)]
    Sync(SyncCommand),
    /// Do the console's background work with no screen, and print each new snapshot, until Ctrl-C
    Follow,
    /// List snapshots, or show what one changed
    Snapshots {
        version: Option<i64>,
        /// Compare with this version rather than the one before
        #[arg(long, value_name = "VERSION", requires = "version")]
        since: Option<i64>,
    },
    /// Copy the workspace, live, into a new folder
    Backup { dir: PathBuf },
    /// Drop old snapshots, except those that runs refer to
    Prune {
        /// How many of the newest to keep
        #[arg(long, value_name = "N", default_value = "10")]
        keep: NonZeroUsize,
    },
}

#[derive(Subcommand, PartialEq)]
pub enum SyncCommand {
    /// See changes only at `build`
    Batch,
    /// Follow the source's changes as they happen
    Streaming,
    /// Read the source again on a timer, with SELECT alone
    Polling,
    /// Drop the PostgreSQL replication slot, which makes the server keep its log while nobody follows it
    DropSlot,
}

#[derive(Subcommand)]
pub enum SkillCommand {
    /// List skills
    List,
    /// Show a skill's instructions, contract and versions
    Show { skill: String, version: Option<String> },
    /// Add new versions as drafts, from a skill folder, a folder of them, or a zip
    Add {
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        /// Publish them at once
        #[arg(long)]
        publish: bool,
    },
    /// Run a skill that has no outside effect, with the producers that it needs
    Run {
        skill: String,
        /// Set a free or editable input
        #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
        set: Vec<(String, String)>,
        /// Give a file, by the name of the input or by its kind
        #[arg(long, value_name = "NAME=PATH", value_parser = first_equals)]
        file: Vec<(String, String)>,
        /// Save what it makes into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List what a skill consumes, and who produces that
    Deps { skill: String },
    /// Run a JSON Lines file of cases through a plan and four lesser forms of it, against the mock
    Compare { skill: String, cases: PathBuf },
    /// Hold skills strictly to the Agent Skills specification
    Validate { path: PathBuf },
    /// Rank the registry's skills, drafts included
    Search(Search),
    /// Score search against a JSON Lines file of {"text": ..., "relevant": [SKILL, ...]}
    Eval { file: PathBuf },
    /// Let runs use a version: the newest draft, unless one is named
    Publish { skill: String, version: Option<String> },
    /// Stop runs from using a skill, and say what is still bound to it
    Retire { skill: String },
    /// Go back to the version published before, or to the one named
    Rollback { skill: String, version: Option<String> },
    /// Show and take this release's versions of the shipped skills, leaving those that you edited
    Upgrade {
        #[arg(value_name = "SKILL")]
        skills: Vec<String>,
        /// Show what differs, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub struct Search {
    #[arg(required = true)]
    pub text: Vec<String>,
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub limit: usize,
    /// Only skills that are draft, published or retired
    #[arg(long)]
    pub state: Option<SkillState>,
    #[command(flatten)]
    pub of: OfType,
    /// Only this instance's candidates
    #[arg(long = "for", value_name = "KEY")]
    pub candidate_of: Option<String>,
    /// Only skills whose allowed-tools are all among these
    #[arg(long, value_name = "TOOL,...", value_delimiter = ',')]
    pub tools: Option<Vec<String>>,
    /// Only skills that declare this output, such as xlsx
    #[arg(long, value_name = "FORMAT")]
    pub output: Option<String>,
    /// Only skills that declare this, such as "keeps formulas"
    #[arg(long)]
    pub constraint: Vec<String>,
    /// Add the skills that produce what the hits consume, up to this many tokens of their text
    #[arg(long, value_name = "TOKENS")]
    pub related: Option<u64>,
}

#[derive(Args)]
pub struct Ask {
    #[arg(required_unless_present = "history", conflicts_with = "history")]
    pub text: Vec<String>,
    /// A file in config/agents [default: dispatcher]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The instance that "this" means
    #[arg(long, value_name = "KEY")]
    pub about: Option<String>,
    #[command(flatten)]
    pub of: OfType,
    /// A file to work on: the answer is then a plan for it, which waits for approval
    #[arg(long, value_name = "PATH")]
    pub file: Vec<PathBuf>,
    /// Start another conversation
    #[arg(long)]
    pub new: bool,
    /// Show the steps too
    #[arg(long)]
    pub trace: bool,
    /// Print the conversation so far
    #[arg(long)]
    pub history: bool,
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// List the assistants
    List,
    /// List an assistant's notes
    Notes { agent: Option<String> },
    /// Give an assistant a note, for all its conversations
    Remember { agent: String, note: String },
    /// Drop a note
    Forget { id: i64 },
}

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Run the engine with no terminal, and offer it over HTTP
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8700")]
        listen: SocketAddr,
    },
    /// Who may use the server
    #[command(subcommand)]
    Token(TokenCommand),
    /// Print the event log: runs, their steps, audit entries, snapshots and alerts from outside
    Events {
        /// Only those after this event
        #[arg(long, value_name = "ID")]
        after: Option<i64>,
        /// Go on printing as they come, from now unless --after is given
        #[arg(long)]
        follow: bool,
    },
    /// The state database
    #[command(subcommand)]
    State(StateCommand),
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Add {
        /// Whom the record names for what is done with it
        name: String,
        /// viewer, dispatcher or operator; or alerter, which may only raise alerts
        #[arg(long)]
        role: Role,
    },
    /// List the holders
    List,
    /// Refuse a holder's token from now on
    Revoke { name: String },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Move a SQLite state into an empty PostgreSQL database, and point the config at it
    Move { url: String },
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
