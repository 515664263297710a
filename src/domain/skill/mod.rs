//! Skill packages and their contracts.

mod approval;
mod brings;
pub mod clashes;
mod columns;
mod command_line;
mod contract;
mod contract_keys;
mod contract_reader;
mod entry_shell;
pub mod front;
mod further_inputs;
mod http;
mod input;
mod mail;
pub mod mentions;
mod options;
mod package;
mod path;
mod plan_reader;
mod ports;
pub mod programs;
mod published_checks;
mod release;
pub mod shipped;
mod versions;
mod wiring;
mod working;

use self::command_line::{GATEWAY_PLACEHOLDER, tighten_placeholders};
use crate::config::Vars;
use crate::domain::bkn::Network;
use crate::domain::protocol::Problem;
use crate::support::files;
use crate::support::words::{Text, tr};
use crate::support::yaml::Document;

pub use brings::{AWAITED, Brings, NEXT_ORDER};
pub use command_line::{CommandLine, GATEWAY_VARIABLE, Invocation};
pub use contract::{Action, Contract};
pub use contract_keys::schema as contract_schema;
pub use contract_reader::MAX_LINES;
pub use front::Traits;
pub use http::{HttpStep, Lookup};
pub use input::{Input, Origin};
pub use mail::recipient;
pub use options::{candidate_name, option_in, pinned};
pub use package::Package;
pub use plan_reader::{
    DEFAULT_RETRIES, MAX_NODES, expressions, nodes_read, read as read_plan, sort as sort_nodes,
};
pub use ports::{Consumes, Produces, kind_of_file, plain_name};
pub use programs::unmet as unmet_program;
pub use release::{Entry, Loaded};
pub use wiring::{EVERY_FILE, MODEL_OUTPUT, faults};
pub use working::{Objection, Working};

pub const INSTRUCTIONS: &str = "SKILL.md";
pub const CONTRACT: &str = "assets/contract.yaml";

/// A skill's id from either spelling of its name.
pub fn id_of(name: &str) -> String {
    // A candidate's name may have an option after the skill's.
    name.split('#').next().unwrap_or_default().trim().to_lowercase().replace('-', "_")
}

/// The last part of a package's place.
fn folder_name(place: &str) -> &str {
    place.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// One version of a skill, read from its package.
pub struct Skill {
    pub id: String,
    pub description: String,
    /// `metadata.version` in SKILL.md.
    pub declared_version: Option<String>,
    pub traits: Traits,
    pub instructions: String,
    /// None for a skill that is only instructions, or whose contract has errors.
    pub contract: Option<Contract>,
    /// Why its `Entry shell:` line cannot be used. KWeaver has a shell, so that keeps no skill out of the registry.
    pub unusable_line: Option<Text>,
    pub package: Package,
}

impl Skill {
    /// None if not even SKILL.md can be read. Problems name files under `folder`.
    pub fn read(
        package: Package,
        folder: &str,
        network: &Network,
        vars: &Vars,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let text = |file| {
            let name = format!("{folder}/{file}");
            package
                .file(file)
                .map(|bytes| files::definition_text(&name, bytes).map(|text| (name, text)))
        };
        let mut contract = text(CONTRACT).and_then(|text| {
            let document = text
                .and_then(|(name, text)| Document::parse(&name, &text))
                .map_err(|problem| problems.push(problem))
                .ok()?;
            let contract = contract_reader::read(&document.root(), network, &package);
            let found = document.into_problems();
            let is_sound = Problem::refuse(&found).is_ok();
            problems.extend(found);
            contract.filter(|_| is_sound)
        });

        let missing = || {
            Err(Problem::error(
                &format!("{folder}/{INSTRUCTIONS}"),
                1,
                tr!("missing; every skill needs one"),
            ))
        };
        let (name, text) = text(INSTRUCTIONS)
            .unwrap_or_else(missing)
            .map_err(|problem| problems.push(problem))
            .ok()?;
        let mut departures = Vec::new();
        let (
            front::Front { id, description, version: declared_version, traits },
            body,
            lines_above,
        ) = front::read(&name, &text, folder_name(folder), &mut departures);

        let (body, mut unusable_line) = (&tighten_placeholders(body), None);
        let read_line = || entry_shell::read(body, &package, vars);
        match read_line().filter(|_| package.file(CONTRACT).is_none()) {
            Some((_, Ok(found))) => contract = Some(found),
            Some((index, Err(why))) => {
                let message = tr!("this `Entry shell:` cannot run: {why}", why);
                problems.push(Problem::warning(&name, lines_above + index + 1, message));
                let why = || read_line().and_then(|(_, line)| line.err()).unwrap_or_default();
                unusable_line = Some(Text::in_each_language(why));
            }
            // A skill with such a line follows KWeaver's format rather than the specification.
            None => problems.extend(departures),
        }
        let parts: Vec<String> =
            body.trim().split(GATEWAY_PLACEHOLDER).map(|part| vars.fill(part)).collect();
        let instructions = parts.join(GATEWAY_PLACEHOLDER);
        Some(Self {
            id,
            description,
            declared_version,
            traits,
            instructions,
            contract,
            unusable_line,
            package,
        })
    }

    pub fn is_only_instructions(&self) -> bool {
        self.contract.is_none()
            && self.unusable_line.is_none()
            && self.package.file(CONTRACT).is_none()
    }

    pub fn has_script(&self) -> bool {
        self.contract.as_ref().is_some_and(|contract| contract.programs().next().is_some())
    }
}

/// Every departure from the Agent Skills specification in the packages at `path`, as an error.
pub fn validate(path: &std::path::Path) -> anyhow::Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (place, package) in Package::find(path)? {
        let file = format!("{place}/{INSTRUCTIONS}");
        // `.` is a folder with a name too.
        let folder =
            std::fs::canonicalize(&place).map_or(place.clone(), |path| path.display().to_string());
        match files::definition_text(&file, package.file(INSTRUCTIONS).unwrap_or_default()) {
            Ok(text) => drop(front::read(&file, &text, folder_name(&folder), &mut problems)),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(problems.into_iter().map(|problem| Problem { warning: false, ..problem }).collect())
}
