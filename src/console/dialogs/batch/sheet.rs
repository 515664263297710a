//! What a batch shows: its total, the causes of any trouble, and each order with its lines.

use std::cmp::Reverse;

use crossterm::event::KeyCode;
use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::item::{Item, Plan};
use super::{Batch, MOST_PREVIEWS, Phase};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::dialogs::Sheet;
use crate::console::dialogs::form::field_label;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{clip, gap, hang, heading, highlighted, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, names, spans};
use crate::domain::protocol::{Outlay, Overspend};
use crate::support::words::tr;

const MOST_ROWS: usize = 20;
const MOST_CAUSES: usize = 4;

pub fn sheet<'b>(batch: &'b Batch, app: &App, width: usize, height: usize) -> Sheet<'b> {
    let is_asking = matches!(batch.phase, Phase::Loading | Phase::Asking);
    let mut sheet = Sheet::new(&batch.title, if is_asking { Warn } else { Accent });
    sheet.lines = wrap(if is_asking { forecast(batch, app) } else { progress(batch) }, width);
    if let (true, unseen @ 1..) =
        (batch.is_handling, batch.items.len().saturating_sub(MOST_PREVIEWS))
    {
        let warning = tr!(
            "Only the first {most} are previewed. The other {unseen} are not sent.",
            most = MOST_PREVIEWS,
            unseen
        );
        sheet.lines.extend(wrap(Warn.ink(warning), width));
    }
    if batch.phase == Phase::Asking {
        for caution in cautions(batch, app) {
            sheet.lines.extend(hang(Warn.bold("! "), Warn.ink(caution), width));
        }
    }
    sheet.lines.extend(causes(batch, width));
    sheet.blank();
    if let Some(reason) = &batch.reason {
        let label = tr!("Reason");
        sheet.input(field_label(&label, label.width(), reason), reason);
        sheet.blank();
    }

    let room = height.saturating_sub(3 + sheet.lines.len()).clamp(1, MOST_ROWS);
    let (rows, cursor_row) = rows(batch, app, room, width);
    let first = cursor_row.saturating_sub(room / 2).min(rows.len().saturating_sub(room));
    let is_cut = rows.get(cursor_row).is_some_and(|row| row.to_string().contains('…'));
    sheet.steady_height = Some((rows.len().min(room) + sheet.lines.len().max(3)) as u16 + 7);
    sheet.lines.extend(rows.into_iter().skip(first).take(room));
    if let Some(item) = batch.items.get(batch.cursor).filter(|_| is_cut) {
        sheet.blank();
        sheet.lines.extend(hang(gap(2), detail(item, app), width).into_iter().take(2));
    }
    sheet.hints = hints(batch, app);
    sheet
}

fn total<'i>(items: impl Iterator<Item = &'i Item>, app: &App) -> String {
    let going = items.filter(|item| item.request().is_some());
    Outlay::of(going.map(|item| &item.quote)).total(app.currency()).to_string()
}

fn forecast(batch: &Batch, app: &App) -> Line {
    let badge = labels::backends(app.is_mock());
    if batch.phase == Phase::Loading {
        return spans![badge, gap(1), Muted.ink(tr!("Working out the calls…"))];
    }
    let count =
        |fits: fn(&Plan) -> bool| batch.items.iter().filter(|item| fits(&item.plan)).count();
    let mut tally = tr!("Runs: {count}.", count = batch.to_send().count());
    if batch.is_handling {
        tally = tr!(
            "{send} to send, {blocked} blocked, {skipped} skipped.",
            send = batch.to_send().count(),
            blocked = count(|plan| matches!(plan, Plan::Blocked)),
            skipped = count(|plan| matches!(plan, Plan::Skipped))
        );
    }
    let total = tr!("In all: {total}", total = total(batch.items.iter(), app));
    spans![badge, gap(1), Plain.bold(tally), gap(2), Warn.bold(total)]
}

fn cautions(batch: &Batch, app: &App) -> Vec<String> {
    let mut cautions: Vec<String> = batch.caution.iter().cloned().collect();
    let Some(status) = app.status().filter(|_| batch.spends) else { return cautions };
    cautions.extend(status.dispatch.holds.iter().cloned());
    if batch.is_handling && status.source_changed {
        cautions.push(crate::console::dialogs::preview::outdated_warning(app));
    }
    if let count @ 1.. = batch.to_send().filter(|item| item.will_wait).count() {
        cautions.push(tr!("Of these, {count} will only be put up for approval.", count));
    }
    cautions.extend(batch.sums.waits.iter().filter(|_| batch.is_handling).cloned());
    for Overspend { budget, by } in &batch.sums.overspent {
        let by = by.money(&status.currency);
        cautions.push(if batch.is_handling {
            tr!(
                "This is {by} more than the budget {budget} has left, so some will wait.",
                by,
                budget
            )
        } else {
            tr!("Together they would pass the budget {budget} by {by}.", budget, by)
        });
    }
    cautions
}

fn progress(batch: &Batch) -> Line {
    let (done, count) = (batch.done, batch.items.len());
    let troubled = batch.items[..done].iter().filter(|item| item.trouble.is_some()).count();
    let tone = if troubled == 0 { Good } else { Warn };
    let mut line = figures::bar(done as f64 / count.max(1) as f64, 20, tone);
    line.spans.extend([gap(2), Plain.bold(tr!("{done} of {count} done", done, count))]);
    if troubled > 0 {
        line.spans.extend([gap(2), Warn.ink(tr!("{troubled} to look into", troubled))]);
    }
    line
}

/// The most frequent first.
fn causes(batch: &Batch, width: usize) -> Vec<Line> {
    let mut counts: IndexMap<&String, usize> = IndexMap::new();
    for trouble in batch.items.iter().filter_map(|item| item.trouble.as_ref()) {
        *counts.entry(trouble).or_default() += 1;
    }
    counts.sort_by_cached_key(|_, count| Reverse(*count));
    let line = |(trouble, count): (&&String, &usize)| {
        clip(spans![Bad.bold(format!("{count:>4} × ")), Plain.ink(trouble)], width)
    };
    counts.iter().take(MOST_CAUSES).map(line).collect()
}

/// Those near the cursor, each order under its heading, and which of them the cursor is on.
fn rows(batch: &Batch, app: &App, room: usize, width: usize) -> (Vec<Line>, usize) {
    let places = batch.cursor.saturating_sub(room)..batch.items.len().min(batch.cursor + room + 1);
    let columns = [column(""), column(""), column("").elastic(4), column("").right()];
    let cells = places.clone().map(|place| cells(batch, place, app)).collect();
    let (mut rows, mut cursor_row, mut order) = (Vec::new(), 0, &None);
    for (place, row) in places.zip(untitled(&columns, cells, width.saturating_sub(2))) {
        let item = &batch.items[place];
        if item.order != *order {
            order = &item.order;
            let lines = || batch.items.iter().filter(|line| line.order == item.order);
            let title = match order {
                None => tr!("Each in a call of its own"),
                Some((_, group)) if batch.phase != Phase::Asking => group.clone(),
                Some((_, group)) => tr!(
                    "{group} · one call · lines: {count} · {total}",
                    group,
                    count = lines().filter(|line| line.request().is_some()).count(),
                    total = total(lines(), app)
                ),
            };
            rows.push(heading(&title, width));
        }
        if place == batch.cursor {
            cursor_row = rows.len();
        }
        rows.push(highlighted(row, place == batch.cursor, width));
    }
    (rows, cursor_row)
}

fn detail(item: &Item, app: &App) -> Line {
    match item.call.as_ref().filter(|_| app.detailed && item.request().is_some()) {
        Some(call) => prefixed(spans![Plain.ink(&call.path), gap(1)], markup::json(&call.body)),
        None => item.detail.clone(),
    }
}

fn cells(batch: &Batch, place: usize, app: &App) -> Vec<Line> {
    let item = &batch.items[place];
    let mut cost = Warn.ink(names::cost(&item.quote, app.currency()));
    let state = match (&item.plan, batch.phase) {
        (Plan::Unseen, _) if place >= MOST_PREVIEWS => Muted.ink(tr!("not previewed")),
        (Plan::Dropped(_), _) => {
            cost = gap(0);
            Muted.ink(format!("– {}", tr!("left out")))
        }
        (Plan::Send(_), Phase::Over) => Muted.ink(tr!("not started")),
        (_, Phase::Working | Phase::Stopping) if place == batch.done => figures::spinner(app.now),
        _ => item.state.clone(),
    };
    vec![Plain.bold(&item.target.key).into(), state.into(), detail(item, app), cost.into()]
}

fn hints(batch: &Batch, app: &App) -> Vec<Hint> {
    let place = Hint::note("↑↓", format!("{}/{}", batch.cursor + 1, batch.items.len()));
    if batch.is_typing() {
        let (go_on, cancel) = (tr!("go on"), tr!("cancel"));
        return vec![Hint::fixed(KeyCode::Enter, go_on), Hint::fixed(KeyCode::Esc, cancel), place];
    }
    let is_asking = batch.phase == Phase::Asking;
    let count = batch.to_send().count();
    let verb =
        if batch.is_handling { tr!("send {count}", count) } else { tr!("confirm {count}", count) };
    let is_editable = batch.items.get(batch.cursor).is_some_and(|item| !item.inputs.is_empty());
    let is_outdated = batch.is_handling && app.status().is_some_and(|status| status.source_changed);
    let again = batch.to_try_again().len();
    let leave = match batch.phase {
        Phase::Loading | Phase::Asking => tr!("cancel"),
        Phase::Working | Phase::Stopping => tr!("stop after this one"),
        Phase::Over => tr!("close"),
    };
    let hints = [
        (batch.can_begin(), Action::Confirm, verb),
        (again > 0, Action::Again, tr!("try {count} again", count = again)),
        (is_asking && is_outdated, Action::RefreshHere, tr!("refresh")),
        (is_asking, Action::DropLine, tr!("leave out")),
        (is_asking && is_editable, Action::EditInputs, tr!("edit inputs")),
        (true, Action::Back, leave),
    ];
    let mut hints = Hint::offered(app, hints);
    hints.extend(batch.reason.is_some().then(|| Hint::fixed(KeyCode::Tab, tr!("edit the reason"))));
    hints.push(place);
    hints
}
