//! Lists of runs, and of the calls they made.

use super::{Context, Panel, Table, cells};
use crate::console::app::RunScope;
use crate::console::list::List;
use crate::console::look::table::column;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Span, figures, labels, markup, names};
use crate::protocol::{CallRecord, CallState, RunRecord, Waiting, text_of};
use crate::words::tr;

pub fn queue(context: Context) -> Panel {
    let columns = [
        column(tr!("KEY")),
        column(tr!("NAME")).elastic(10).optional(2),
        column(tr!("NEEDS")),
        column(tr!("ACTION")).elastic(14).optional(3),
        column(tr!("COST")).right().optional(1),
        column(tr!("WAITS")).right().optional(1),
        column(tr!("REASON")).elastic(16).optional(4),
    ];
    let cells = |row: &Waiting| {
        let (needs, reason) = match (row.attention(), &row.run) {
            (Some(attention), _) => (labels::attention(attention), attention.explanation()),
            (None, Some(run)) => (labels::outcome(run.outcome), run.reason.to_string()),
            (None, None) => Default::default(),
        };
        let quote = row.run.as_ref().map(|run| run.quote.clone()).unwrap_or_default();
        cells![
            Plain.bold(row.target().key),
            Plain.ink(row.alert.as_ref().map_or("", |alert| &alert.name)),
            needs,
            Plain.ink(names::summary(&quote)),
            Warn.ink(names::cost(&quote, context.app.currency())),
            Muted.ink(figures::age(context.app.now.since(row.since))),
            Muted.ink(reason),
        ]
    };
    let empty = tr!(
        "Nothing waits on a person.\nApprovals, missing inputs and unknown outcomes come here."
    );
    let is_marked = |row: &Waiting| context.app.marks.contains(&row.target());
    let table = Table { columns: &columns, cells: &cells, is_marked: Some(&is_marked), empty };
    let note = context.marks_note().unwrap_or_default();
    Panel { note, ..Panel::table(context, &context.app.data.queue, table) }
}

pub fn runs(context: Context) -> Panel {
    let mut panel = run_table(context, &context.app.data.runs, tr!("No runs yet."));
    let scope = context.app.run_scope.as_ref().map(|scope| match scope {
        RunScope::Of(target) => target.key.clone(),
        RunScope::One(run) => tr!("run {run}", run),
    });
    panel.note =
        scope.map(|subject| Warn.ink(tr!("only {subject}", subject))).into_iter().collect();
    panel
}

fn run_table(context: Context, list: &List<RunRecord>, empty: String) -> Panel {
    let columns = [
        column(tr!("RUN")).right(),
        column(tr!("TIME")).optional(3),
        column(tr!("KEY")),
        column(tr!("SKILL")).optional(2),
        column(tr!("OUTCOME")),
        column(tr!("BY")).optional(4),
        column(tr!("RESULT")).elastic(16).optional(1),
    ];
    let cells = |run: &RunRecord| {
        cells![
            Muted.ink(run.run.to_string()),
            Muted.ink(figures::clock(run.started_at, context.app.now)),
            Plain.bold(&run.key),
            Skill.ink(run.skill.as_deref().unwrap_or_default()),
            labels::outcome(run.outcome),
            Data.ink(&run.actor),
            names::result(run, context.app.currency()),
        ]
    };
    Panel::table(context, list, Table { columns: &columns, cells: &cells, is_marked: None, empty })
}

pub fn calls(context: Context) -> Panel {
    let app = context.app;
    if app.detailed {
        return calls_in_detail(context);
    }
    let columns = [
        column(tr!("TIME")).optional(3),
        column(tr!("BACKEND")),
        column(tr!("RESULT")),
        column(tr!("KEY")).optional(4),
        column(tr!("ACTION")).elastic(24),
        column(tr!("COST")).right().optional(1),
        column(tr!("CALL")).optional(2),
    ];
    let cells = |call: &CallRecord| {
        let mut action = names::summary(&call.quote);
        if let count @ 1.. = call.runs.len().saturating_sub(1) {
            action = format!("{action}, {}", tr!("and {count} more", count));
        }
        let trouble = call.error.iter().map(|error| Bad.ink(error).into());
        let result = match call.receipt() {
            Some(receipt) => Good.bold(format!("✓ {receipt}")),
            None => call_status(call),
        };
        cells![
            Muted.ink(figures::clock(call.at, app.now)),
            Data.ink(names::backend(&call.backend)),
            result,
            Plain.bold(&call.key),
            names::dotted([Plain.ink(action).into()].into_iter().chain(trouble)),
            // The steps of one order have one cost.
            Warn.ink(if call.step > 1 {
                String::new()
            } else {
                names::cost(&call.quote, app.currency())
            }),
            Muted.ink(format!("{} {}", call.method, call.path)),
        ]
    };
    let empty = tr!("Nothing has been sent.");
    let table = Table { columns: &columns, cells: &cells, is_marked: None, empty };
    Panel::table(context, &app.data.calls, table)
}

fn calls_in_detail(context: Context) -> Panel {
    let columns = [
        column(tr!("TIME")).optional(1),
        column(tr!("RUN")).right().optional(5),
        column(tr!("KEY")).optional(4),
        column(tr!("BACKEND")).optional(2),
        column(tr!("CALL")),
        column(tr!("STATUS")),
        column(tr!("TOOK")).right().optional(3),
        column(tr!("BODY")).elastic(24),
        column(tr!("REPLY")).elastic(24).optional(6),
    ];
    let cells = |call: &CallRecord| {
        cells![
            Muted.ink(figures::clock(call.at, context.app.now)),
            Muted.ink(call.run.to_string()),
            Plain.bold(&call.key),
            Data.ink(&call.backend),
            Plain.ink(format!("{} {}", call.method, call.path)),
            call_status(call),
            Muted.ink(call.duration_ms.map(|ms| format!("{ms} ms")).unwrap_or_default()),
            markup::json(&call.body),
            call.error
                .as_ref()
                .map_or_else(|| Muted.ink(text_of(&call.reply)), |error| Bad.ink(error)),
        ]
    };
    let empty = tr!("Nothing has been sent.");
    Panel::table(
        context,
        &context.app.data.calls,
        Table { columns: &columns, cells: &cells, is_marked: None, empty },
    )
}

pub fn call_status(call: &CallRecord) -> Span {
    let (tone, mark, word) = match call.state {
        CallState::Sending => (Accent, '◐', tr!("sending")),
        CallState::Accepted => (Good, '✓', tr!("accepted")),
        CallState::Refused => (Bad, '✗', tr!("refused")),
        CallState::Unknown => (Warn, '?', tr!("unknown")),
    };
    // A 200 whose reply was lost or is in doubt must not read as a success.
    let status = call.status.filter(|_| call.state != CallState::Unknown);
    tone.ink(format!("{mark} {}", status.map_or(word, |status| status.to_string())))
}
