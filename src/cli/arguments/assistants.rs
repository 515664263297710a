//! The grammar of the commands for assistants.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::OfType;

#[derive(Args)]
pub struct Ask {
    /// The question
    #[arg(required_unless_present = "history", conflicts_with = "history")]
    pub text: Vec<String>,
    /// Ask this assistant of config/agents [default: dispatcher]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The instance that the question is about
    #[arg(long, value_name = "KEY")]
    pub about: Option<String>,
    #[command(flatten)]
    pub of: OfType,
    /// Ask for a plan for this file, which then waits for approval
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
    Notes {
        /// The assistant's name, as `agent list` shows it
        agent: Option<String>,
    },
    /// Give an assistant a note, for all its conversations
    Remember {
        /// The assistant's name, as `agent list` shows it
        agent: String,
        /// What it should remember
        note: String,
    },
    /// Remove a note
    Forget {
        /// The number of the note, as `agent notes` lists it
        id: i64,
    },
}
