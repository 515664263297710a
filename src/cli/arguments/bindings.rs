//! The grammar of the commands for bindings and the audit log.

use clap::{Args, Subcommand};

use super::{Newest, OfType, Reason};

#[derive(Subcommand)]
pub enum BindingCommand {
    /// Say which skills may handle an instance, the preferred first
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
        /// The key of an instance, such as a part's number
        #[arg(required_unless_present = "condition", conflicts_with = "condition")]
        key: Option<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Take back a change of bindings
    Undo {
        /// The number of the change, as `changes` lists it
        change: i64,
        /// Show what would happen, and change nothing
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
        /// Keep the rows that match every term: word, !word (without it), ~word (roughly), /regex, field=value or column<3
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        filter: String,
    },
    /// List the changes of bindings
    Changes {
        /// List only those of the instance with this key
        key: Option<String>,
        #[command(flatten)]
        of: OfType,
        #[command(flatten)]
        newest: Newest,
    },
    /// List who changed what
    Audit {
        /// Check that no entry was edited or removed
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
    /// Change every instance that fits this filter, such as supplier=SUP-2, or expression
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
    #[command(flatten)]
    pub of: OfType,
    /// Treat --where as a standing route, for any instance, now or later, without its own binding
    #[arg(long, requires = "condition")]
    pub standing: bool,
    /// Write only if these skills are still bound ('' for none)
    #[arg(long, value_name = "SKILL,...", conflicts_with = "condition")]
    pub expect: Option<String>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub reason: Reason,
}
