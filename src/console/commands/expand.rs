//! Rows in full: a trace step's tools, a call's request and reply, a run, a change, an audit entry.

use serde_json::Value;

use crate::console::app::App;
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::{LABEL_WIDTH, beside, gap, hang, heading, label, labelled, wrap};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, labels, markup, spans};
use crate::console::panes::runs::call_status;
use crate::console::view::Pane;
use crate::domain::protocol::{AuditEntry, BindingChange, CallRecord, RunRecord, TraceEvent};
use crate::support::words::tr;

const FULL_TIME: &str = "%Y-%m-%d %H:%M:%S %Z";

impl App {
    pub(super) fn expand(&mut self) {
        let (data, cursor) = (&self.data, self.reveal.cursor);
        let reader = match self.focus {
            Pane::Trace => data.trace.get().and_then(|all| all.get(cursor)).cloned().map(step),
            Pane::Calls => data.calls.selected().cloned().map(call),
            Pane::Runs => data.runs.selected().cloned().map(run),
            Pane::History => data.history.selected().cloned().map(change),
            Pane::Audit => data.audit.selected().cloned().map(audit_entry),
            _ => None,
        };
        if let Some(reader) = reader {
            self.open(reader);
        }
    }
}

fn json(name: String, value: &Value, width: usize) -> Vec<Line> {
    beside(label(&name), markup::json_block(value, width.saturating_sub(LABEL_WIDTH)))
}

/// Labelled values, leaving out the blank ones.
fn facts(facts: &[(String, Tone, String)], width: usize) -> Vec<Line> {
    let known = facts.iter().filter(|(.., value)| !value.trim().is_empty());
    known.flat_map(|(name, tone, value)| labelled(name, tone.ink(value), width)).collect()
}

fn step(event: TraceEvent) -> Reader {
    let title = format!("{} · {}", labels::word(event.step), event.at.local("%H:%M:%S%.3f"));
    Reader::new(title, move |width| {
        let mut lines = hang(labels::step_mark(event.status), Plain.ink(&event.detail), width);
        lines.extend(event.notes.iter().flat_map(|note| {
            beside(gap(2), markup::working(&note.to_string(), width.saturating_sub(2)))
        }));
        for tool in &event.tools {
            lines.extend([Line::default(), heading(&tool.tool, width)]);
            lines.extend(json(tr!("Arguments"), &tool.arguments, width));
            lines.extend(json(tr!("Result"), &tool.result, width));
        }
        lines
    })
}

fn call(call: CallRecord) -> Reader {
    let run = call.run;
    let title = format!("{} {} · {}", call.method, call.path, call.key);
    let about = [
        (tr!("Backend"), Data, call.backend.clone()),
        (tr!("Time"), Plain, call.at.local(FULL_TIME)),
        (tr!("Call key"), Plain, call.idempotency_key.clone()),
        (tr!("Attempts"), Plain, call.attempts.to_string()),
    ];
    let reader = Reader::new(title, move |width| {
        let mut lines = facts(&about, width);
        lines.push(Line::default());
        lines.extend(json(tr!("Request"), &call.body, width));
        lines.push(Line::default());
        let took = call.duration_ms.map(|ms| format!("{ms} ms")).unwrap_or_default();
        let status = spans![call_status(&call), gap(2), Muted.ink(took)];
        lines.extend(labelled(&tr!("Status"), status, width));
        lines.extend(json(tr!("Reply"), &call.reply, width));
        let problem = call.error.clone().unwrap_or_default().to_string();
        lines.extend(facts(&[(tr!("Problem"), Bad, problem)], width));
        lines
    });
    reader.leading_to(run)
}

fn run(run: RunRecord) -> Reader {
    Reader::new(format!("{} · {}", tr!("run {run}", run = run.run), run.key), move |width| {
        let mut lines =
            hang(spans![labels::outcome(run.outcome), gap(2)], Plain.ink(&run.reason), width);
        lines.push(Line::default());
        let skill =
            [&run.skill, &run.version].map(|part| part.as_deref().unwrap_or_default()).join(" ");
        let about = [
            (tr!("Action"), Plain, run.quote.in_full("").to_string()),
            (tr!("Skill"), Skill, skill),
            (tr!("Digest"), Muted, run.digest.clone().unwrap_or_default()),
            (tr!("Snapshot"), Plain, run.snapshot.to_string()),
            (tr!("Policy"), Plain, run.policy.clone()),
            (tr!("By"), Plain, run.actor.clone()),
            (tr!("Time"), Plain, run.started_at.local(FULL_TIME)),
        ];
        lines.extend(facts(&about, width));
        lines.extend(json(tr!("Inputs"), &run.inputs.clone().into(), width));
        lines.extend(json(tr!("Result"), &run.result, width));
        lines.push(Line::default());
        lines.extend(wrap(Plain.ink(&run.explanation), width));
        lines
    })
}

fn change(change: BindingChange) -> Reader {
    Reader::new(tr!("Change {change}", change = change.change), move |width| {
        let about = [
            (tr!("By"), Plain, change.actor.clone()),
            (tr!("Time"), Plain, change.at.local(FULL_TIME)),
            (tr!("Reason"), Plain, change.reason.clone().unwrap_or_default()),
            (tr!("Rows"), Plain, change.count.to_string()),
        ];
        let mut lines = facts(&about, width);
        lines.push(Line::default());
        for row in &change.rows {
            let (before, after) = (labels::route(&row.before), labels::route(&row.after));
            let route = spans![Bad.ink(before), Muted.ink(" → "), Good.ink(after)];
            lines.extend(hang(spans![Plain.bold(&row.key), gap(2)], route, width));
        }
        lines
    })
}

fn audit_entry(entry: AuditEntry) -> Reader {
    let about = [
        (tr!("By"), Plain, entry.actor),
        (tr!("Time"), Plain, entry.at.local(FULL_TIME)),
        (tr!("Subject"), Plain, entry.subject),
        (tr!("Detail"), Plain, entry.detail),
        (tr!("Reason"), Plain, entry.reason.unwrap_or_default()),
        (tr!("Hash"), Muted, entry.hash),
    ];
    Reader::new(format!("{} · {}", entry.id, entry.action), move |width| facts(&about, width))
}
