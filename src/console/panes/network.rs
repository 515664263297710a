//! The business knowledge network: object types, relations and alert rules.

use super::{Context, Panel, Table, cells};
use crate::console::data::Element;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{clip, gap, heading, labelled, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, spans};
use crate::domain::protocol::{ObjectTypeSummary, RelationSummary};
use crate::support::words::{localized, tr};

pub fn network(context: Context) -> Panel {
    let kind = |element: &Element| match element {
        Element::Type(..) => Accent.ink(format!("■ {}", tr!("type"))),
        Element::Relation(_) => Data.ink(format!("→ {}", tr!("relation"))),
        Element::Rule(_) => Warn.ink(format!("▲ {}", tr!("rule"))),
    };
    let about = |element: &Element| match element {
        Element::Type(kind, _) => Muted.ink(localized(&kind.name)),
        Element::Relation(link) => Muted.ink(format!("{} → {}", link.source, link.target)),
        Element::Rule(rule) => Muted.ink(&rule.object_type),
    };
    let count = |element: &Element| match element {
        Element::Type(kind, _) => Plain.ink(kind.count),
        Element::Relation(link) => Plain.ink(link.count),
        Element::Rule(_) => Plain.ink(""),
    };
    Table::new(context, &context.app.data.network)
        .with(column(tr!("KIND")).optional(1), kind)
        .with(column("ID").whole(8), |element| Plain.bold(element.id()))
        .with(column("").whole(16).optional(2), about)
        .with(column(tr!("COUNT")).right(), count)
        .panel(tr!("The network is empty."))
}

pub fn definition(context: Context) -> Panel {
    let (list, width) = (&context.app.data.network, context.width);
    let Some(element) = list.selected() else {
        return Panel::vacant(context, &list.nav.fetch, &tr!("Nothing is selected."));
    };
    let lines = match element {
        Element::Type(kind, relations) => object_type(kind, relations, width),
        Element::Relation(relation) => {
            let mut lines = introduction(&relation.name, &relation.description, width);
            lines.extend([arrow(relation), Line::default()]);
            if let Some(table) = &relation.link_table {
                lines.extend(labelled(&tr!("Table"), Data.ink(table), width));
            }
            lines.extend(labelled(&tr!("Joins on"), Plain.ink(&relation.mapping), width));
            lines
        }
        Element::Rule(rule) => {
            let mut lines = labelled(&tr!("Object type"), Accent.ink(&rule.object_type), width);
            lines.extend(labelled(&tr!("Fires when"), Data.ink(&rule.when), width));
            lines
        }
    };
    Panel::prose(element.id(), lines)
}

fn introduction(name: &str, description: &str, width: usize) -> Vec<Line> {
    let mut lines =
        wrap(spans![Plain.bold(localized(name)), gap(2), Muted.ink(localized(description))], width);
    lines.push(Line::default());
    lines
}

fn arrow(relation: &RelationSummary) -> Line {
    let (source, target) = (Accent.ink(&relation.source), Accent.ink(&relation.target));
    spans![
        source,
        Faint.ink(" ── "),
        Data.ink(&relation.id),
        Faint.ink(" ─"),
        Muted.ink("▶ "),
        target
    ]
}

fn object_type(kind: &ObjectTypeSummary, relations: &[RelationSummary], width: usize) -> Vec<Line> {
    let mut lines = introduction(&kind.name, &kind.description, width);
    let table = kind.table.clone().unwrap_or_else(|| tr!("The skill registry"));
    lines.extend(labelled(&tr!("Table"), Data.ink(table), width));
    lines.extend([Line::default(), heading(&tr!("Relations"), width)]);
    lines.extend(relations.iter().map(|link| {
        let count = Muted.ink(format!("  ×{}", link.count));
        prefixed(clip(arrow(link), width.saturating_sub(count.width())), count)
    }));
    lines.extend([Line::default(), heading(&tr!("Properties"), width)]);
    let rows = kind.properties.iter().map(|property| {
        let about = [&property.display_name, &property.description].map(|text| localized(text));
        let about = spans![Plain.ink(about[0]), gap(2), Muted.ink(about[1])];
        let mark = match (kind.keys.contains(&property.name), property.unread) {
            (true, _) => Warn.ink(tr!("key")),
            (_, true) => Muted.ink(tr!("not read")),
            _ => Plain.ink(""),
        };
        cells![Plain.ink(&property.name), Data.ink(&property.kind), mark, about]
    });
    let columns = [column(""), column(""), column(""), column("").elastic(10)];
    lines.extend(untitled(&columns, rows.collect(), width));
    lines
}
