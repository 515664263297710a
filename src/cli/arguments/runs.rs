//! The grammar of the commands for runs and their calls.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Newest, OfType, Reason, Since, first_equals};

#[derive(Subcommand)]
pub enum RunCommand {
    /// Handle alerts: choose a skill for each, and send its call
    Run(Run),
    /// List the runs, and how each one ended
    Runs {
        /// List only those of the instance with this key
        key: Option<String>,
        #[command(flatten)]
        of: OfType,
        /// List only those that wait for a person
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
        /// Sum it by day, skill, backend, actor, key or any property
        #[arg(long, value_name = "WHAT")]
        by: Option<String>,
        /// Print it as CSV
        #[arg(long, conflicts_with = "json")]
        csv: bool,
        /// Write it as an Excel workbook
        #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "csv"])]
        xlsx: Option<PathBuf>,
    },
    /// Send runs that wait for approval
    Approve {
        /// The number of a run, as `runs` lists it
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<i64>,
        #[command(flatten)]
        reason: Reason,
    },
    /// Refuse a run that waits for approval or for an input
    Reject {
        /// The number of a run, as `runs` lists it
        run: i64,
        #[command(flatten)]
        reason: Reason,
    },
    /// Try a run again, or have it go on from where it stopped
    Retry {
        /// The number of a run, as `runs` lists it
        run: i64,
        /// Give an input that the run lacked; in a plan, NODE.INPUT=VALUE
        #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
        set: Vec<(String, String)>,
        /// Give a plan a corrected file
        #[arg(long, value_name = "NAME=PATH", value_parser = first_equals)]
        file: Vec<(String, String)>,
    },
    /// Record what became of a call whose outcome is unknown
    #[command(group = clap::ArgGroup::new("verdict").required(true))]
    Settle {
        /// The number of a run, as `runs` lists it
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
    Cancel {
        /// The number of a run, as `runs` lists it
        run: i64,
    },
    /// Show the system prompt that a model gets, and its digest
    Prompt,
    /// Show each step that a run took
    Trace {
        /// The number of a run, as `runs` lists it
        run: i64,
    },
    /// Draw a run's plan, with each node's inputs and checks
    Plan {
        /// The number of a run, as `runs` lists it
        run: i64,
        /// Save the files that it made into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List the calls that were sent to your systems
    Calls {
        /// List only this run's calls
        #[arg(long)]
        run: Option<i64>,
        #[command(flatten)]
        newest: Newest,
    },
    /// Pause or resume all that is sent with no person looking
    #[command(subcommand)]
    Dispatch(DispatchCommand),
}

#[derive(Args)]
pub struct Run {
    /// The key of an instance, such as a part's number
    #[arg(value_name = "KEY", required_unless_present = "all", conflicts_with = "all")]
    pub keys: Vec<String>,
    #[command(flatten)]
    pub of: OfType,
    /// Handle every open alert
    #[arg(long)]
    pub all: bool,
    /// Act once more on what was already handled
    #[arg(long)]
    pub again: bool,
    /// Show the exact call, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Use this one of the candidate skills
    #[arg(long)]
    pub skill: Option<String>,
    /// Set an input that the skill leaves to you, as in qty=65
    #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
    pub set: Vec<(String, String)>,
    /// How many alerts to work on at once
    #[arg(long, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,
}

#[derive(Subcommand)]
pub enum DispatchCommand {
    /// Show whether automatic dispatch is on, and what holds it back
    Status,
    /// Hold automatic dispatch, `run --all` and outside agents
    Pause,
    /// End the pause, and vouch for data that is in doubt
    Resume,
    /// Make one pass of automatic dispatch, as from a scheduler
    Once,
}
