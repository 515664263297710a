//! Lists of runs, and of the calls they made.

use super::or_blank;
use super::{Context, Panel, Table};
use crate::console::app::RunScope;
use crate::console::look::table::column;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Span, figures, labels, markup, names};
use crate::domain::protocol::{CallRecord, CallState, Waiting, text_of};
use crate::support::words::tr;

pub fn queue(context: Context) -> Panel {
    let app = context.app;
    let name = |row: &Waiting| Plain.ink(row.alert.as_ref().map_or("", |alert| &alert.name));
    let needs = |row: &Waiting| match (row.attention(), &row.run) {
        (Some(attention), _) => labels::attention(attention),
        (None, Some(run)) => labels::outcome(run.outcome),
        (None, None) => Span::default(),
    };
    let reason = |row: &Waiting| Muted.ink(row.reason());
    let quote = |row: &Waiting| row.run.as_ref().map(|run| run.quote.clone()).unwrap_or_default();
    let action = |row: &Waiting| Plain.ink(names::summary(&quote(row)));
    let cost = |row: &Waiting| Warn.ink(names::cost(&quote(row), app.currency()));
    let age = |row: &Waiting| Muted.ink(figures::age(app.now.since(row.since)));
    let panel = Table::new(context, &app.data.queue)
        .with(column(tr!("KEY")), |row| Plain.bold(row.target().key))
        .with(column(tr!("NAME")).whole(10).optional(2), name)
        .with(column(tr!("NEEDS")), needs)
        .with(column(tr!("ACTION")).whole(24).optional(3), action)
        .with(column(tr!("COST")).right().optional(1), cost)
        .with(column(tr!("WAITS")).right().optional(1), age)
        .with(column(tr!("REASON")).elastic(30).optional(4), reason)
        .marking(|row| app.marks.contains(&row.target()))
        .panel(tr!(
            "Nothing waits on a person.\nApprovals, missing inputs and unknown outcomes come here."
        ));
    Panel { note: context.marks_note().unwrap_or_default(), ..panel }
}

pub fn runs(context: Context) -> Panel {
    let (app, currency) = (context.app, context.app.currency());
    let mut panel = Table::new(context, &app.data.runs)
        .with(column(tr!("RUN")).right(), |run| Muted.ink(run.run))
        .with(column(tr!("TIME")).optional(3), |run| context.clock(run.started_at))
        .with(column(tr!("KEY")), |run| Plain.bold(&run.key))
        .with(column(tr!("SKILL")).optional(2), |run| Skill.ink(or_blank(&run.skill)))
        .with(column(tr!("OUTCOME")), |run| labels::outcome(run.outcome))
        .with(column(tr!("BY")).optional(4), |run| Data.ink(&run.actor))
        .with(column(tr!("RESULT")).whole(16).optional(1), |run| names::result(run, currency))
        .panel(tr!("No runs yet."));
    let scope = app.run_scope.as_ref().map(|scope| match scope {
        RunScope::Of(target) => target.key.clone(),
        RunScope::One(run) => tr!("run {run}", run),
    });
    panel.note =
        scope.map(|subject| Warn.ink(tr!("only {subject}", subject))).into_iter().collect();
    panel
}

pub fn calls(context: Context) -> Panel {
    let app = context.app;
    if app.detailed {
        return calls_in_detail(context);
    }
    let result = |call: &CallRecord| match call.receipt() {
        Some(receipt) => Good.bold(format!("✓ {receipt}")),
        None => call_status(call),
    };
    let action = |call: &CallRecord| {
        let mut action = names::summary(&call.quote);
        if let count @ 1.. = call.runs.len().saturating_sub(1) {
            action = format!("{action}, {}", tr!("and {count} more", count));
        }
        let trouble = call.error.iter().map(|error| Bad.ink(error).into());
        names::dotted([Plain.ink(action).into()].into_iter().chain(trouble))
    };
    // The steps of one order have one cost.
    let cost = |call: &CallRecord| {
        Warn.ink(if call.step > 1 {
            String::new()
        } else {
            names::cost(&call.quote, app.currency())
        })
    };
    Table::new(context, &app.data.calls)
        .with(column(tr!("TIME")).optional(3), |call| context.clock(call.at))
        .with(column(tr!("BACKEND")), |call| Data.ink(names::backend(&call.backend)))
        .with(column(tr!("RESULT")), result)
        .with(column(tr!("KEY")).optional(4), |call| Plain.bold(&call.key))
        .with(column(tr!("ACTION")).whole(24), action)
        .with(column(tr!("COST")).right(), cost)
        .with(column(tr!("CALL")).optional(2), |call| Muted.ink(request_line(call)))
        .panel(tr!("Nothing has been sent."))
}

fn calls_in_detail(context: Context) -> Panel {
    let took =
        |call: &CallRecord| call.duration_ms.map(|ms| format!("{ms} ms")).unwrap_or_default();
    Table::new(context, &context.app.data.calls)
        .with(column(tr!("TIME")).optional(1), |call| context.clock(call.at))
        .with(column(tr!("RUN")).right().optional(5), |call| Muted.ink(call.run))
        .with(column(tr!("KEY")).optional(4), |call| Plain.bold(&call.key))
        .with(column(tr!("BACKEND")).optional(2), |call| Data.ink(&call.backend))
        .with(column(tr!("CALL")), |call| Plain.ink(request_line(call)))
        .with(column(tr!("STATUS")), call_status)
        .with(column(tr!("TOOK")).right().optional(3), |call| Muted.ink(took(call)))
        .with(column(tr!("BODY")).elastic(24), |call| markup::json(&call.body))
        .with(column(tr!("REPLY")).elastic(24).optional(6), |call| match &call.error {
            Some(error) => Bad.ink(error),
            None => Muted.ink(text_of(&call.reply)),
        })
        .panel(tr!("Nothing has been sent."))
}

fn request_line(call: &CallRecord) -> String {
    format!("{} {}", call.method, call.path)
}

pub fn call_status(call: &CallRecord) -> Span {
    let (tone, mark) = match call.state {
        CallState::Sending => (Accent, '◐'),
        CallState::Accepted => (Good, '✓'),
        CallState::Refused => (Bad, '✗'),
        CallState::Unknown => (Warn, '?'),
    };
    // A 200 whose reply was lost or is in doubt must not read as a success.
    let status = call.status.filter(|_| call.state != CallState::Unknown);
    tone.ink(format!(
        "{mark} {}",
        status.map_or(labels::word(call.state), |status| status.to_string())
    ))
}
