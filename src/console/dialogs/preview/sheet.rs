//! What a preview shows: first what happens and for how much, and then the exact call.

use serde_json::Value;

use super::PreviewDialog;
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::dialogs::Sheet;
use crate::console::dialogs::inputs::input_line;
use crate::console::look::text::{LABEL_WIDTH, abridge, beside, fit, gap, hang, label, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, names, spans};
use crate::console::panes::reasoning;
use crate::domain::protocol::{Outcome, PlannedCall, Preview, RunRecord, text_of};
use crate::support::words::{localized, tr};

pub fn sheet<'d>(dialog: &'d PreviewDialog, app: &App, width: usize) -> Sheet<'d> {
    let preview = &dialog.preview;
    let set = &preview.candidates;
    let tone = match preview.outcome {
        Outcome::Previewed if dialog.rival().is_none() => Accent,
        Outcome::Blocked => Bad,
        _ => Warn,
    };
    let mut sheet = Sheet::new(tr!("Handle {key} · {name}", key = set.key, name = set.name), tone);
    sheet.lines = [headline(preview, app, width), cautions(dialog, app, width)].concat();

    let inner = width.saturating_sub(LABEL_WIDTH);
    let mut section = |name: String, mut lines: Vec<Line>| {
        lines.retain(|line| line.width() > 0);
        if !lines.is_empty() && !sheet.lines.is_empty() {
            sheet.blank();
        }
        sheet.lines.extend(beside(label(&name), lines));
    };
    section(tr!("Data"), abridge(app.names().figures(&preview.read), inner, 4));
    section(tr!("Skill"), skills(preview, app, inner));
    let remedy = |(place, skill): (usize, &&str)| {
        if place == dialog.remedy {
            spans![Accent.ink("▶ "), Skill.bold(skill)]
        } else {
            spans![gap(2), Plain.ink(skill)]
        }
    };
    section(tr!("Would do"), dialog.remedies().iter().enumerate().map(remedy).collect());
    section(
        tr!("Call"),
        preview.call.iter().flat_map(|planned| call(planned, app, inner)).collect(),
    );
    let inputs = dialog.editable();
    section(tr!("Editable"), inputs.iter().flat_map(|input| input_line(input, inner)).collect());
    if app.detailed {
        let working = preview.arithmetic.iter();
        let working = working.flat_map(|line| markup::working(&line.to_string(), inner));
        section(tr!("Arithmetic"), working.collect());
    }
    sheet.hints = hints(dialog, app);
    sheet
}

fn headline(preview: &Preview, app: &App, width: usize) -> Vec<Line> {
    if preview.call.is_none() {
        return Vec::new();
    }
    let centre = app.neighbourhood_of(&preview.candidates.key);
    let terms = names::dotted([
        Warn.bold(preview.quote.terms(app.currency())).into(),
        centre.map(|centre| app.names().partners(centre)).unwrap_or_default(),
    ]);
    let inner = width.saturating_sub(LABEL_WIDTH);
    let mut lines = wrap(Plain.bold(names::summary(&preview.quote)), inner);
    lines.extend(wrap(terms, inner).into_iter().filter(|line| line.width() > 0));
    beside(fit(labels::backends(app.is_mock()), LABEL_WIDTH), lines)
}

fn cautions(dialog: &PreviewDialog, app: &App, width: usize) -> Vec<Line> {
    let preview = &dialog.preview;
    let mut warnings: Vec<String> =
        dialog.rival().map(|run| earlier_warning(run, app)).into_iter().collect();
    warnings.extend(app.status().into_iter().flat_map(|status| status.dispatch.holds.clone()));
    if is_outdated(preview, app) {
        warnings.push(outdated_warning(app));
    }
    warnings.extend(app.is_read_only().then(|| tr!("This console is read-only.")));
    warnings.extend(preview.declined.iter().map(ToString::to_string));
    warnings.extend(preview.note.iter().map(|words| tr!("The note: “{words}”", words)));
    let mut lines: Vec<Line> = warnings
        .iter()
        .flat_map(|warning| hang(Warn.bold("! "), Warn.ink(warning), width))
        .collect();
    if preview.outcome != Outcome::Previewed {
        let set = &preview.candidates;
        // Each skill's own reason follows.
        let reason = if set.candidates.is_empty() && !set.excluded.is_empty() {
            tr!("None of its skills can be used now.")
        } else {
            preview.reason.to_string()
        };
        let outcome = spans![labels::outcome(preview.outcome), gap(2)];
        lines.extend(hang(outcome, Plain.ink(reason), width));
    }
    lines.extend(dialog.advice_lines(app, width));
    if preview.call.is_some() && !lines.is_empty() {
        lines.insert(0, Line::default());
    }
    lines
}

pub fn outdated_warning(app: &App) -> String {
    let key = app.settings.keymap.label(Action::RefreshHere);
    tr!("The source has changed, and this goes by the old route and figures. {key} refreshes.", key)
}

fn is_outdated(preview: &Preview, app: &App) -> bool {
    app.status().is_some_and(|status| {
        status.source_changed && status.snapshot <= preview.candidates.snapshot
    })
}

fn earlier_warning(earlier: &RunRecord, app: &App) -> String {
    let (run, actor) = (earlier.run, &earlier.actor);
    let age = figures::age(app.now.since(earlier.started_at));
    if earlier.outcome.is_fine() {
        tr!(
            "Already handled by {actor}, {age} ago (run {run}). Sending again is a second action.",
            actor,
            age,
            run
        )
    } else {
        let outcome = labels::outcome(earlier.outcome).content;
        tr!("Run {run} has this in hand: {outcome}.", run, outcome)
    }
}

fn skills(preview: &Preview, app: &App, width: usize) -> Vec<Line> {
    let set = &preview.candidates;
    let mut lines = Vec::new();
    let widest = set
        .candidates
        .iter()
        .map(|candidate| Plain.ink(candidate.title()).width())
        .max()
        .unwrap_or(0);
    for candidate in &set.candidates {
        let is_chosen = Some(&candidate.skill) == preview.skill.as_ref();
        let mut line = if is_chosen {
            spans![Good.ink("● "), Skill.bold(candidate.title())]
        } else {
            spans![Muted.ink("○ "), Plain.ink(candidate.title())]
        };
        if let Some(option) = &candidate.option {
            let price = option.price.iter().map(|price| tr!("at {price}", price));
            let minimum = option
                .minimum
                .iter()
                .filter(|least| !least.0.is_zero())
                .map(|least| tr!("minimum {least}", least));
            let terms = Some(candidate.quote.terms(app.currency()).to_string())
                .filter(|terms| !terms.is_empty());
            let terms = Vec::from_iter(price.chain(terms).chain(minimum)).join(" · ");
            line.spans.extend([gap(widest + 4 - line.width()), Muted.ink(terms)]);
        } else if set.candidates.len() > 1 {
            line.spans.extend([gap(2), Muted.ink(candidate.quote.terms(app.currency()))]);
        }
        lines.push(line);
        if is_chosen && app.detailed {
            let about = format!("{} · {}", candidate.version, localized(&candidate.description));
            let about = abridge(Muted.ink(about).into(), width.saturating_sub(2), 2);
            lines.extend(beside(gap(2), about));
        }
    }
    for excluded in &set.excluded {
        let line = spans![Plain.ink(&excluded.skill), gap(2), Muted.ink(&excluded.reason)];
        lines.extend(hang(Bad.ink("✗ "), line, width));
    }
    lines.extend(set.why.iter().flat_map(|why| wrap(Plain.ink(why), width)));
    let scores = reasoning::scores(&preview.arithmetic);
    lines.extend(scores.into_iter().flat_map(|scores| wrap(Plain.ink(scores), width)));
    lines
}

fn call(call: &PlannedCall, app: &App, width: usize) -> Vec<Line> {
    let request = Plain.bold(format!("{} {}", call.method, call.path));
    let arrow = if call.backend.is_empty() { "" } else { " → " };
    let backend = Data.bold(names::backend(&call.backend));
    let mut lines = wrap(spans![request, Muted.ink(arrow), backend], width);
    if app.detailed {
        lines.extend(markup::json_block(&call.body, width));
    } else {
        lines.extend(fields(&call.body, width));
    }
    lines
}

/// All of a body, without JSON's punctuation: its plain values on one line, and the rest beneath.
fn fields(body: &Value, width: usize) -> Vec<Line> {
    match body {
        Value::Array(items) => items.iter().flat_map(|item| fields(item, width)).collect(),
        Value::Object(members) => {
            let (nested, plain): (Vec<_>, Vec<_>) =
                members.iter().partition(|(_, value)| value.is_array() || value.is_object());
            let field = |(name, value): (&String, &Value)| {
                let value = if value.is_null() { "null".to_owned() } else { text_of(value) };
                spans![Muted.ink(name), gap(1), Plain.ink(value)]
            };
            let mut lines = wrap(names::dotted(plain.into_iter().map(field)), width);
            for (name, value) in nested {
                let name = spans![Muted.ink(name), gap(2)];
                let inner = fields(value, width.saturating_sub(name.width()));
                lines.extend(beside(name, inner));
            }
            lines
        }
        _ => wrap(Plain.ink(text_of(body)), width),
    }
}

fn hints(dialog: &PreviewDialog, app: &App) -> Vec<Hint> {
    let preview = &dialog.preview;
    let verb = match preview.outcome {
        Outcome::NeedsApproval => tr!("ask for approval"),
        _ if dialog.rival().is_some() => tr!("send again"),
        _ => tr!("send"),
    };
    let can_refresh = is_outdated(preview, app) && app.may(Action::RefreshHere);
    let hints = [
        (dialog.can_send() && !app.is_read_only(), Action::Confirm, verb),
        (dialog.other_advice().is_some(), Action::TakeAdvice, tr!("take the advice")),
        (dialog.can_bind(app), Action::BindHere, tr!("bind and refresh")),
        (can_refresh, Action::RefreshHere, tr!("refresh")),
        (!dialog.editable().is_empty(), Action::EditInputs, tr!("edit inputs")),
        (preview.candidates.candidates.len() > 1, Action::Next, tr!("next candidate")),
        (dialog.remedies().len() > 1, Action::Next, tr!("next skill")),
        (true, Action::Back, tr!("cancel")),
        (preview.call.is_some(), Action::Details, tr!("details")),
    ];
    Hint::offered(app, hints)
}
