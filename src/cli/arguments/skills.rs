//! The grammar of the commands for skills.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{OfType, first_equals};
use crate::domain::protocol::SkillState;

#[derive(Subcommand)]
pub enum SkillCommand {
    /// List the skills
    List,
    /// Show a skill's instructions, contract and versions
    Show {
        /// The skill's name, as `skill list` shows it
        skill: String,
        /// One of the skill's versions, as `skill show` lists them
        version: Option<String>,
    },
    /// Add skills, or new versions of them, as drafts
    Add {
        /// A skill's folder, a folder of such folders, or a zip file
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        /// Publish them at once
        #[arg(long)]
        publish: bool,
    },
    /// Run a skill that has no outside effect, such as a report
    Run {
        /// The skill's name, as `skill list` shows it
        skill: String,
        /// Set an input that the skill leaves to you, as in qty=65
        #[arg(long, value_name = "NAME=VALUE", value_parser = first_equals)]
        set: Vec<(String, String)>,
        /// Give a file, by its input's name or kind
        #[arg(long, value_name = "NAME=PATH", value_parser = first_equals)]
        file: Vec<(String, String)>,
        /// Save the files that it made into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List what a skill needs, and which skills produce that
    Deps {
        /// The skill's name, as `skill list` shows it
        skill: String,
    },
    /// Try a plan and four simpler forms of it against the mock
    Compare {
        /// The skill's name, as `skill list` shows it
        skill: String,
        /// A JSON Lines file of the cases to try
        cases: PathBuf,
    },
    /// Check skills strictly against the Agent Skills specification
    Validate {
        /// A skill's folder, or a folder of such folders
        path: PathBuf,
    },
    /// Find the skills that best fit some words, drafts included
    Search(Search),
    /// Score the search against questions with known answers
    Eval {
        /// A JSON Lines file of {"text": ..., "relevant": [SKILL, ...]}
        file: PathBuf,
    },
    /// Let runs use a version, by default the newest draft
    Publish {
        /// The skill's name, as `skill list` shows it
        skill: String,
        /// One of the skill's versions, as `skill show` lists them
        version: Option<String>,
    },
    /// Stop runs from using a skill, and list what is bound to it
    Retire {
        /// The skill's name, as `skill list` shows it
        skill: String,
    },
    /// Go back to the version published before, or to the one named
    Rollback {
        /// The skill's name, as `skill list` shows it
        skill: String,
        /// One of the skill's versions, as `skill show` lists them
        version: Option<String>,
    },
    /// Take the new versions of shipped skills that you have not edited
    Upgrade {
        /// Upgrade only these skills
        #[arg(value_name = "SKILL")]
        skills: Vec<String>,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub struct Search {
    /// What the skill should do, in your own words
    #[arg(required = true)]
    pub text: Vec<String>,
    /// How many skills to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub limit: usize,
    /// Keep skills in this state: draft, published or retired
    #[arg(long)]
    pub state: Option<SkillState>,
    #[command(flatten)]
    pub of: OfType,
    /// Keep this instance's candidates
    #[arg(long = "for", value_name = "KEY")]
    pub candidate_of: Option<String>,
    /// Keep skills that use only these tools
    #[arg(long, value_name = "TOOL,...", value_delimiter = ',')]
    pub tools: Option<Vec<String>>,
    /// Keep skills with this output, such as xlsx
    #[arg(long, value_name = "FORMAT")]
    pub output: Option<String>,
    /// Keep skills that declare this, such as "keeps formulas"
    #[arg(long, value_name = "TEXT")]
    pub constraint: Vec<String>,
    /// Add the skills that these depend on, up to this many tokens
    #[arg(long, value_name = "TOKENS")]
    pub related: Option<u64>,
}
