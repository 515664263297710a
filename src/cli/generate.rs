//! What shells, `man` and editors need to know of Signalbox.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand, ValueEnum};
use serde_json::json;

use super::arguments::Arguments;
use super::help;
use super::output::Output;

#[derive(Subcommand)]
pub enum GenerateCommand {
    /// Print the script that completes commands in a shell
    Completions {
        /// The shell that you use
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write each command's into a folder
    Man {
        /// The folder to write the pages into
        dir: Option<PathBuf>,
    },
    /// Print the JSON Schema by which an editor can check a file
    Schema {
        /// The kind of file
        #[arg(value_name = "FORMAT")]
        of: Format,
    },
}

#[derive(Clone, ValueEnum)]
pub enum Format {
    /// The workspace's config/signalbox.yaml
    Config,
    /// A skill's assets/contract.yaml
    Contract,
}

pub fn run(command: GenerateCommand, out: &Output) -> Result<ExitCode> {
    let mut text = Vec::new();
    match command {
        GenerateCommand::Completions { shell } => {
            clap_complete::generate(shell, &mut Arguments::command(), "signalbox", &mut text);
        }
        GenerateCommand::Man { dir: None } => {
            clap_mangen::Man::new(help::for_man_pages()).render(&mut text)?
        }
        GenerateCommand::Man { dir: Some(dir) } => {
            let written = std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(help::for_man_pages(), &dir));
            written.with_context(|| format!("cannot write to {}", dir.display()))?;
            let line = format!("Wrote the man pages to {}.", dir.display());
            out.tell(&json!({"folder": dir}), line)?;
            return Ok(ExitCode::SUCCESS);
        }
        GenerateCommand::Schema { of } => {
            let schema = match of {
                Format::Config => crate::config::schema(),
                Format::Contract => crate::engine::client::contract_schema(),
            };
            out.record(&schema, |schema| {
                format!("{schema:#}").lines().map(str::to_owned).collect()
            })?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    if out.json {
        out.record(&json!({"text": String::from_utf8(text)?}), |_| Vec::new())?;
    } else {
        super::output::write(&String::from_utf8(text)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
