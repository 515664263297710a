//! The skill registry, and one skill in full.

use super::or_blank;
use super::{Context, Panel, Table, cells};
use crate::console::look::markdown::markdown;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{gap, hang, heading, labelled, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, spans};
use crate::domain::protocol::SkillDetail;
use crate::domain::protocol::short_digest;
use crate::support::words::{localized, tr};

pub fn skills(context: Context) -> Panel {
    Table::new(context, &context.app.data.skills)
        .with(column(tr!("SKILL")).whole(20), |skill| Skill.bold(&skill.skill))
        .with(column(tr!("VERSION")), |skill| Plain.ink(&skill.version))
        .with(column(tr!("STATE")), |skill| labels::skill_state(skill.state))
        .with(column(tr!("DRAFT")).optional(1), |skill| Warn.ink(or_blank(&skill.draft)))
        .with(column(tr!("FOR")).optional(2), |skill| Muted.ink(or_blank(&skill.object_type)))
        .panel(tr!("There are no skills yet."))
}

pub fn skill(context: Context) -> Panel {
    let (slot, width) = (&context.app.data.skill, context.width);
    let Some(skill) = slot.get() else {
        return Panel::vacant(context, &slot.fetch, &tr!("Nothing is selected."));
    };
    let mut lines = wrap(Plain.ink(localized(&skill.description)), width);
    let matters = skill.contract.is_some() || skill.bound.count > 0;
    if matters && let Some(reason) = &skill.unusable {
        lines.extend(hang(Bad.bold("✗ "), Bad.ink(reason), width));
    }
    lines.push(Line::default());
    let more = if skill.bound.count > skill.bound.keys.len() { ", …" } else { "" };
    let keys = Muted.ink(skill.bound.keys.join(", ") + more);
    let bound = spans![Plain.bold(skill.bound.count), gap(2), keys];
    lines.extend(labelled(&tr!("Bound"), bound, width).into_iter().take(3));
    lines.extend(labelled(&tr!("Files"), Muted.ink(skill.files.join(", ")), width));
    let mut section = |title: &str, body: Vec<Line>| {
        lines.extend([Line::default(), heading(title, width)]);
        lines.extend(body);
    };
    section(&tr!("Versions"), versions(context, skill));
    section("SKILL.md", markdown(&skill.instructions, width));
    if let Some(contract) = &skill.contract {
        section(&tr!("Contract"), markup::yaml(contract, width));
    }
    let note = labels::skill_state(skill.state).into();
    Panel { note, ..Panel::prose(&format!("{} {}", skill.skill, skill.version), lines) }
}

fn versions(context: Context, skill: &SkillDetail) -> Vec<Line> {
    let columns = [
        column(""),
        column(""),
        column("").optional(3),
        column("").optional(1),
        column("").optional(2),
    ];
    let rows = skill.versions.iter().map(|version| {
        let is_shown = version.version == skill.version;
        cells![
            if is_shown { Plain.bold(&version.version) } else { Muted.ink(&version.version) },
            labels::skill_state(version.state),
            Muted.ink(short_digest(&version.digest)),
            context.clock(version.added_at),
            Data.ink(&version.actor),
        ]
    });
    untitled(&columns, rows.collect(), context.width)
}
