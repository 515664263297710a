//! The skill registry, and one skill in full.

use super::{Context, Panel, Table, cells};
use crate::console::look::markdown::markdown;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{gap, hang, heading, labelled, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::protocol::short_digest;
use crate::protocol::{SkillDetail, SkillSummary};
use crate::words::{localized, tr};

pub fn skills(context: Context) -> Panel {
    let columns = [
        column(tr!("SKILL")).elastic(20),
        column(tr!("VERSION")),
        column(tr!("STATE")),
        column(tr!("DRAFT")).optional(1),
        column(tr!("FOR")).optional(2),
    ];
    let cells = |skill: &SkillSummary| {
        cells![
            Skill.bold(&skill.skill),
            Plain.ink(&skill.version),
            labels::skill_state(skill.state),
            Warn.ink(skill.draft.as_deref().unwrap_or_default()),
            Muted.ink(skill.object_type.as_deref().unwrap_or_default()),
        ]
    };
    let empty = tr!("The registry is empty.");
    Panel::table(
        context,
        &context.app.data.skills,
        Table { columns: &columns, cells: &cells, is_marked: None, empty },
    )
}

pub fn skill(context: Context) -> Panel {
    let (slot, width) = (&context.app.data.skill, context.width);
    let Some(skill) = slot.get() else {
        return Panel::vacant(context, &slot.fetch, &tr!("Nothing is selected."));
    };
    let mut lines = wrap(Plain.ink(localized(&skill.description)), width);
    let matters = skill.contract.is_some() || skill.bound.count > 0;
    lines.extend(
        skill
            .unusable
            .iter()
            .filter(|_| matters)
            .flat_map(|reason| hang(Bad.bold("✗ "), Bad.ink(reason), width)),
    );
    lines.push(Line::default());
    let more = if skill.bound.count > skill.bound.keys.len() { ", …" } else { "" };
    let bound = spans![
        Plain.bold(skill.bound.count.to_string()),
        gap(2),
        Muted.ink(skill.bound.keys.join(", ") + more)
    ];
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
        cells![
            if version.version == skill.version {
                Plain.bold(&version.version)
            } else {
                Muted.ink(&version.version)
            },
            labels::skill_state(version.state),
            Muted.ink(short_digest(&version.digest)),
            Muted.ink(figures::clock(version.added_at, context.app.now)),
            Data.ink(&version.actor),
        ]
    });
    untitled(&columns, rows.collect(), context.width)
}
