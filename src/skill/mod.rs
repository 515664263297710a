//! Skill packages, their contracts, and the registry that says which version may run.

mod contract;
mod contract_reader;
mod input;
mod package;
mod registry;
mod releases;
mod working;

use crate::bkn::Network;
use crate::config::Vars;
use crate::files;
use crate::protocol::Problem;
use crate::yaml::Document;

pub use contract::{Action, Contract};
pub use input::{Input, Origin};
pub use package::Package;
pub use registry::{Entry, Loaded, Registry};
pub use working::Working;

pub const INSTRUCTIONS: &str = "SKILL.md";
pub const CONTRACT: &str = "assets/contract.yaml";

/// A skill's id from either spelling of its name.
pub fn id_of(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}

/// One version of a skill, read from its package.
pub struct Skill {
    pub id: String,
    pub description: String,
    /// `metadata.version` in SKILL.md.
    pub declared_version: Option<String>,
    pub instructions: String,
    /// None for a skill that is only instructions, or whose contract has errors.
    pub contract: Option<Contract>,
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
            package.file(file).map(|bytes| files::definition_text(&name, bytes).map(|text| (name, text)))
        };
        let contract = text(CONTRACT).and_then(|text| {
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

        let missing = || Err(Problem::error(&format!("{folder}/{INSTRUCTIONS}"), 1, "missing; every skill needs one"));
        let (name, text) = text(INSTRUCTIONS).unwrap_or_else(missing).map_err(|problem| problems.push(problem)).ok()?;
        let (head, body, _) = Document::frontmatter(&name, &text).map_err(|problem| problems.push(problem)).ok()?;
        let root = head.root();
        let id = root.require("name").and_then(|node| node.accept(valid_id(&node.text()?)));
        let description = root.require("description").and_then(|node| node.text());
        let declared_version = root
            .get("metadata")
            .and_then(|metadata| metadata.get("version"))
            .or(root.get("version"))
            .and_then(|node| node.text());
        problems.extend(head.into_problems());
        let (description, instructions) = (description?.trim().to_owned(), vars.fill(body.trim()));
        Some(Self { id: id?, description, declared_version, instructions, contract, package })
    }
}

fn valid_id(name: &str) -> Result<String, &'static str> {
    let id = id_of(name);
    let is_valid = (1..=64).contains(&id.chars().count()) && id.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_valid.then_some(id).ok_or("use up to 64 letters, digits and hyphens")
}
