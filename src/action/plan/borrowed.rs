//! A check that a node takes from a published plan. Its script opens files by the names that they
//! have in that plan, so the node's own files are given those names.

use anyhow::Result;

use super::checks::{MADE, NamedFile};
use super::{Planner, governance};
use crate::action::sandbox;
use crate::domain::gate::Offer;
use crate::domain::protocol::{NodeCheck, NodeSpec};
use crate::domain::skill::kind_of_file;
use crate::support::words::{Text, text};

/// A published check, as it is run.
pub struct Borrowed {
    pub lender: Offer,
    pub command: Vec<String>,
    opens: Vec<Opened>,
}

/// A file that a check's script opens.
struct Opened {
    /// The name of that input or output.
    port: String,
    path: String,
    is_required: bool,
}

impl Planner<'_> {
    /// Pins each check that the node borrows. The inner error says why one cannot run.
    pub(super) async fn pin_checks(&self, spec: &mut NodeSpec) -> Result<Result<(), Text>> {
        for check in &mut spec.checks {
            let NodeCheck::Published { says, skill, version } = check else { continue };
            let lender = match self.borrow(skill, version, says).await? {
                Ok(borrowed) => borrowed.lender,
                Err(why) => return Ok(Err(why)),
            };
            let (config, package) = (&self.workspace.config, &lender.loaded.skill.package);
            if let Some(why) = sandbox::lacks(config, lender.contract()?, package).await? {
                return Ok(Err(why.labelled(says)));
            }
            *version = lender.entry.version;
        }
        Ok(Ok(()))
    }

    pub(super) async fn borrow(
        &self,
        skill: &str,
        version: &str,
        says: &str,
    ) -> Result<Result<Borrowed, Text>> {
        let registry = &self.workspace.registry;
        let pin = NodeSpec { skill: skill.into(), version: version.into(), ..NodeSpec::default() };
        let lender = match governance::pinned(registry, &pin).await? {
            Ok(lender) => lender,
            Err(why) => return Ok(Err(why)),
        };
        let check = match lender.loaded.skill.published_check(says) {
            Ok(check) => check,
            Err(why) => return Ok(Err(why)),
        };
        let checked = match registry.find(&check.node.skill, Some(&check.node.version)).await? {
            Ok(entry) => registry.load(&entry).await?,
            Err(why) => return Ok(Err(why)),
        };
        let mut opens = Vec::new();
        let mut add = |port: &str, path: String, is_required| {
            opens.push(Opened { port: port.to_owned(), path, is_required });
        };
        if checked.skill.contract.is_some() {
            for port in checked.skill.consumes() {
                add(&port.name, port.file.clone(), port.required);
            }
        } else {
            for (input, name, _) in check.node.artifacts() {
                let ending = name.rsplit_once('.').filter(|_| !input.contains('.'));
                let file = ending.map_or(input.clone(), |(_, ending)| format!("{input}.{ending}"));
                add(input, file, true);
            }
            check.node.outputs.iter().for_each(|file| add(file, format!("{MADE}/{file}"), true));
        }
        for product in checked.skill.products() {
            let path = format!("{MADE}/{}", product.file_name());
            add(&product.name, path, checked.skill.contract.is_some());
        }
        Ok(Ok(Borrowed { command: check.command.to_vec(), opens, lender }))
    }
}

impl Borrowed {
    /// For each file that the script opens, the node's file of that name, or else its only one with
    /// that ending. Inputs stand in for inputs, and outputs for outputs.
    pub fn rename(&self, files: &[NamedFile]) -> Result<Vec<NamedFile>, Text> {
        let is_made = |path: &str| path.contains('/');
        let mut renamed = Vec::new();
        for Opened { port, path, is_required } in &self.opens {
            let alike: Vec<&NamedFile> = files
                .iter()
                .filter(|(file, _)| is_made(file) == is_made(path))
                .filter(|(file, _)| kind_of_file(file) == kind_of_file(path))
                .collect();
            let is_named = |(file, _): &&&NamedFile| {
                file == path || std::path::Path::new(file).file_stem() == Some(port.as_ref())
            };
            match alike.iter().find(is_named).or(alike.first().filter(|_| alike.len() == 1)) {
                Some((_, bytes)) => renamed.push((path.clone(), bytes.clone())),
                None if !is_required => {}
                None => {
                    let count = alike.len();
                    return Err(text!(
                        "It opens {path}, and this node has {count} files like that, none of them named `{port}`.",
                        path,
                        count,
                        port
                    ));
                }
            }
        }
        Ok(renamed)
    }
}
