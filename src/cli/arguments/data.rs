//! The grammar of the commands for the source and its snapshots.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Subcommand;

use crate::cli::import::Import;

#[derive(Subcommand)]
pub enum DataCommand {
    /// Show what needs attention, the budgets and the snapshot in use
    Status,
    /// Add or update rows from a CSV, TSV or Excel file
    Import(Box<Import>),
    /// Take a new snapshot of your data, and show what changed
    Build,
    /// Choose how changes in your data reach Signalbox
    #[command(subcommand)]
    Sync(SyncCommand),
    /// Do the console's background work with no screen, until Ctrl-C
    Follow,
    /// List snapshots, or show what one changed
    Snapshots {
        /// Show what the snapshot with this number changed
        version: Option<i64>,
        /// Compare with this version rather than the one before
        #[arg(long, value_name = "VERSION", requires = "version")]
        since: Option<i64>,
    },
    /// Copy the workspace into a new folder, even while it is in use
    Backup {
        /// The new folder
        dir: PathBuf,
    },
    /// Delete old snapshots, except those that runs refer to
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
    /// Drop the replication slot that streaming made in PostgreSQL
    DropSlot,
}
