//! Takes a proposal through the gate's stages, and runs the scripts that lie between them.

use anyhow::Result;

use crate::action::sandbox;
use crate::config::Config;
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{self, Draft, Offer, Proposal, Stopped};
use crate::domain::protocol::Reason;
use crate::domain::skill::{Invocation, Working};

/// It writes nothing, and calls no backend.
pub async fn examine(
    config: &Config,
    object_type: Option<&ObjectType>,
    (skill, working): (&Offer, Working),
    proposal: &Proposal,
) -> Result<Result<Draft, Stopped>> {
    let contract = skill.contract()?;
    if let Some(why) = sandbox::lacks(config, contract, &skill.loaded.skill.package).await? {
        return Ok(Err(Reason::CannotRun { why }.into()));
    }
    let sheet = match gate::fill(object_type, skill, working, proposal) {
        Ok(sheet) => sheet,
        Err(stopped) => return Ok(Err(stopped)),
    };
    let Some(command) = &contract.prepare else { return Ok(sheet.draft()) };
    let package = &skill.loaded.skill.package;
    let invocation = Invocation::of(command);
    let output = sandbox::run(config, &invocation, package, &sheet.inputs, None, None).await?;
    Ok(sheet.take_prepared(output).and_then(gate::Worksheet::draft))
}
