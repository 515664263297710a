//! `skill ...`

use std::process::ExitCode;

use anyhow::Result;

use super::arguments::SkillCommand;
use super::names::name_of;
use super::output::{self, Column, Output, aligned, or_dash, when};
use crate::domain::protocol::{
    Bound, SkillChange, SkillDetail, SkillState, SkillSummary, SkillUpgrade, SkillVersion, ask,
};
use crate::engine::client::Client;
use crate::support::words::{localized, tr};

pub async fn run(command: SkillCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        SkillCommand::List => {
            let columns: [Column<SkillSummary>; _] = [
                (tr!("SKILL"), &|row| row.skill.clone()),
                (tr!("VERSION"), &|row| row.version.clone()),
                (tr!("STATE"), &|row| name_of(row.state)),
                (tr!("DRAFT"), &|row| or_dash(row.draft.as_ref())),
                (tr!("FOR"), &|row| or_dash(row.object_type.as_ref())),
                (tr!("DESCRIPTION"), &|row| localized(&row.description).to_owned()),
            ];
            out.list(&client.ask(ask::Skills {}).await?, &tr!("No skills."), columns)?;
        }
        SkillCommand::Show { skill, version } => {
            out.record(&client.ask(ask::Skill { skill, version }).await?, detail)?
        }
        SkillCommand::Add { paths, publish } => {
            for path in paths {
                let changes = client.ask(ask::AddSkills { path, content: None, publish }).await?;
                changes.iter().try_for_each(|change| print(change, out))?;
            }
        }
        SkillCommand::Validate { path } => {
            return super::setup::report(&Client::validate(&path)?, out);
        }
        SkillCommand::Run { skill, set, file, out: folder } => {
            let request =
                ask::RunSkill { skill, set, files: super::plans::given(file, "".as_ref())? };
            return super::plans::run_skill(request, folder, client, out).await;
        }
        SkillCommand::Deps { skill } => super::plans::dependencies(skill, client, out).await?,
        SkillCommand::Compare { skill, cases } => {
            super::plans::compare(skill, &cases, client, out).await?
        }
        SkillCommand::Search(asked) => super::search::search(asked, client, out).await?,
        SkillCommand::Eval { file } => super::search::evaluate(&file, client, out).await?,
        SkillCommand::Publish { skill, version } => {
            print(&client.ask(ask::Publish { skill, version }).await?, out)?
        }
        SkillCommand::Retire { skill } => print(&client.ask(ask::Retire { skill }).await?, out)?,
        SkillCommand::Rollback { skill, version } => {
            print(&client.ask(ask::Rollback { skill, version }).await?, out)?
        }
        SkillCommand::Upgrade { skills, dry_run } => {
            let upgrades = client.ask(ask::UpgradeSkills { skills, dry_run }).await?;
            print_upgrades(&upgrades, out)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(change: &SkillChange, out: &Output) -> Result<()> {
    for warning in &change.warnings {
        output::warn(&format!("{}: {warning}", change.skill));
    }
    out.record(change, |SkillChange { skill, version, state, changed, bound, .. }| {
        let mut lines = vec![if *changed {
            tr!("{skill} {version} is now {state}.", skill, version, state = name_of(state))
        } else {
            tr!("{skill} {version} was already {state}.", skill, version, state = name_of(state))
        }];
        match state {
            SkillState::Draft => {
                lines.push(tr!("No run uses it until `skill publish {skill}`.", skill))
            }
            SkillState::Retired if bound.count > 0 => {
                lines.push(tr!("Still bound, and now excluded: {keys}", keys = keys(bound)))
            }
            _ => {}
        }
        lines
    })
}

/// The differences come first, so that what happened to each skill is still on the screen at the end.
fn print_upgrades(upgrades: &[SkillUpgrade], out: &Output) -> Result<()> {
    if upgrades.is_empty() {
        return out.say(&tr!("This workspace has none of the shipped skills."));
    }
    for upgrade in upgrades.iter().filter(|upgrade| !upgrade.difference.is_empty()) {
        out.say(&format!("=== {}", upgrade.skill))?;
        upgrade.difference.lines().chain([""]).try_for_each(|line| out.say(line))?;
    }
    upgrades.iter().try_for_each(|upgrade| {
        out.record(upgrade, |upgrade| {
            let notes = upgrade.obstacles.iter().cloned().chain(upgrade.consequences());
            std::iter::once(upgrade.summary())
                .chain(notes.map(|note| format!("  {note}")))
                .collect()
        })
    })
}

fn keys(bound: &Bound) -> String {
    match bound.count - bound.keys.len() {
        _ if bound.count == 0 => tr!("nothing"),
        0 => bound.keys.join(", "),
        more => tr!("{first}, and {count} more", first = bound.keys.join(", "), count = more),
    }
}

fn detail(skill: &SkillDetail) -> Vec<String> {
    let mut lines = vec![
        format!("{} {} ({})", skill.skill, skill.version, name_of(skill.state)),
        localized(&skill.description).to_owned(),
        tr!("Bound: {keys}", keys = keys(&skill.bound)),
    ];
    lines.extend(skill.unusable.iter().map(|why| tr!("Cannot run: {why}", why)));
    lines.extend([tr!("Files: {files}", files = skill.files.join(", ")), String::new()]);
    let version = |SkillVersion { version, state, digest, added_at, actor }: &SkillVersion| {
        [version.clone(), name_of(state), when(*added_at), actor.clone(), digest.clone()]
    };
    lines.extend(aligned(skill.versions.iter().map(version)));
    for text in std::iter::once(&skill.instructions).chain(&skill.contract) {
        lines.push(String::new());
        lines.extend(text.lines().map(str::to_owned));
    }
    lines
}
