//! Edits bindings: completes skill names, and has the engine judge each version before it is saved.

use crossterm::event::KeyCode;

use super::field::Field;
use super::form::{field_label, optional};
use super::{Dialog, Flow, Sheet};
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::event::{Input, Ticket};
use crate::console::keys::Key;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{
    LABEL_WIDTH, beside, gap, highlighted, label, labelled, prefixed, wrap,
};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, spans};
use crate::domain::protocol::{
    BindReport, Selection, SkillConditions, SkillState, SkillSummary, Stage, ask,
};
use crate::support::words::{localized, suggest, tr};

const SUGGESTIONS: usize = 4;
/// In bytes, which is three letters or one Chinese character.
const SHORTEST_SEARCH: usize = 3;
const CHANGES_SHOWN: usize = 4;

/// Keys, each with the skills that the operator saw.
type Seen = Vec<(String, Vec<String>)>;

pub struct Editor {
    ticket: Ticket,
    title: String,
    selection: Selection,
    seen: Option<Seen>,
    registry: Vec<SkillSummary>,
    object_type: Option<String>,
    /// The word that search was last asked about.
    searched: String,
    /// The skills that it found.
    found: Vec<String>,
    skills: Field,
    reason: Field,
    suggestion: Option<usize>,
    /// The engine's dry run of these skills.
    verdict: Option<(Vec<String>, Result<BindReport, String>)>,
    checking: bool,
    /// The replay of that dry run, which is asked for apart so that it holds nothing up.
    replaying: Option<Ticket>,
    save_wanted: bool,
    saving: bool,
}

impl Editor {
    /// Without a `proposal`, it starts with the skills that were `seen`.
    pub fn open(
        app: &mut App,
        subject: String,
        selection: Selection,
        seen: Option<Seen>,
        proposal: Option<Vec<String>>,
    ) {
        let object_type = match &selection {
            Selection::Keys(targets) => {
                targets.first().and_then(|target| target.object_type.clone())
            }
            Selection::Where { object_type, .. } | Selection::Standing { object_type, .. } => {
                object_type.clone()
            }
        };
        app.prepare(ask::Skills {}, move |app, mut registry| {
            registry.sort_by_key(|skill| {
                (skill.object_type != object_type, skill.state != SkillState::Published)
            });
            let bound = proposal.or_else(|| Some(seen.as_ref()?.first()?.1.clone()));
            let bound = bound.unwrap_or_default().join(" ");
            let mut editor = Self {
                ticket: app.ticket(),
                title: tr!("Bindings of {subject}", subject),
                skills: Field::proposing(&bound)
                    .placeholder(&tr!("skill names, first choice first; none unbinds")),
                reason: Field::new("").placeholder(&tr!("why, for the history")),
                selection,
                seen,
                registry,
                object_type,
                searched: String::new(),
                found: Vec::new(),
                suggestion: None,
                verdict: None,
                checking: false,
                replaying: None,
                save_wanted: false,
                saving: false,
            };
            editor.focus_skills(true);
            editor.advance(app);
            app.open_as(editor.ticket, editor);
        });
    }

    fn focus_skills(&mut self, on_skills: bool) {
        self.skills.focus(on_skills);
        self.reason.focus(!on_skills);
        self.suggestion = None;
    }

    fn names(&self) -> Vec<String> {
        let text = self.skills.text().replace('-', "_");
        text.split(is_separator).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    fn is_known(&self, name: &str) -> bool {
        self.registry.iter().any(|skill| skill.skill == name)
    }

    /// The names that are finished, and the one being typed. A proposal is about to be replaced whole.
    fn split(&self) -> (Vec<String>, String) {
        let mut names = if self.skills.is_proposal() { Vec::new() } else { self.names() };
        let partial = if self.skills.text().ends_with(is_separator) { None } else { names.pop() };
        (names, partial.unwrap_or_default())
    }

    fn suggestions(&self) -> Vec<&SkillSummary> {
        let (finished, partial) = self.split();
        let partial = partial.to_lowercase();
        let fits = |skill: &&SkillSummary| {
            skill.skill.contains(&partial) && !finished.contains(&skill.skill)
        };
        let mut fitting: Vec<_> = self.registry.iter().filter(fits).collect();
        fitting.sort_by_key(|skill| (skill.skill != partial, !skill.skill.starts_with(&partial)));
        let found = self.found.iter().filter(|id| !id.contains(&partial) && !finished.contains(id));
        fitting
            .extend(found.filter_map(|id| self.registry.iter().find(|skill| skill.skill == *id)));
        fitting
    }

    /// For whoever knows what a skill does, and not what it is called.
    fn search(&mut self, app: &mut App) {
        let (ticket, (_, word)) = (self.ticket, self.split());
        if self.searched == word {
            return;
        }
        (self.searched, self.found) = (word.clone(), Vec::new());
        if word.len() < SHORTEST_SEARCH || self.is_known(&word) {
            return;
        }
        let (state, object_type) = (Some(SkillState::Published), self.object_type.clone());
        let conditions = SkillConditions { state, object_type, ..SkillConditions::default() };
        let request =
            ask::SearchSkills { text: word.clone(), limit: None, related: None, conditions };
        app.ask(request, move |app, answer| {
            app.update_dialog(ticket, |editor: &mut Self, _| {
                if editor.searched == word {
                    let hits = answer.unwrap_or_default().hits;
                    editor.found = hits.into_iter().map(|hit| hit.skill).collect();
                }
            });
        });
    }

    fn complete(&mut self) {
        let (mut names, _) = self.split();
        if let Some(skill) = self.suggestions().get(self.suggestion.unwrap_or(0)) {
            names.push(skill.skill.clone());
            self.skills.replace(&(names.join(" ") + " "));
        }
        self.suggestion = None;
    }

    fn is_completing(&self) -> bool {
        let (_, partial) = self.split();
        self.suggestion.is_some() || (!partial.is_empty() && !self.is_known(&partial))
    }

    /// The one that `tab` would take.
    fn chosen_suggestion(&self) -> Option<usize> {
        self.suggestion.or(self.is_completing().then_some(0))
    }

    fn move_suggestion(&mut self, by: isize) {
        let count = self.suggestions().len().max(1) as isize;
        let from = self.chosen_suggestion().map_or(-by.max(0), |place| place as isize);
        self.suggestion = Some((from + by).rem_euclid(count) as usize);
    }

    fn current_verdict(&self) -> Option<&Result<BindReport, String>> {
        let (skills, verdict) = self.verdict.as_ref()?;
        (*skills == self.names()).then_some(verdict)
    }

    fn request(&self, expect: Option<Seen>, dry_run: bool) -> ask::Bind {
        let reason = optional(self.reason.text().trim());
        ask::Bind { reason, expect, dry_run, ..ask::Bind::of(self.selection.clone(), self.names()) }
    }

    /// Has the present text judged, and then saves it if that was asked for.
    fn advance(&mut self, app: &mut App) -> Flow {
        match self.current_verdict() {
            _ if self.checking || self.saving => {}
            None if self.names().iter().all(|name| self.is_known(name)) => self.check(app),
            Some(Ok(report)) if self.save_wanted && report.rows.is_empty() => {
                app.tell(Muted, tr!("Nothing had to change."));
                return Flow::Close;
            }
            Some(Ok(report)) if self.save_wanted => {
                let shown =
                    report.rows.iter().map(|row| (row.key.clone(), row.before.clone())).collect();
                self.save(self.seen.clone().unwrap_or(shown), app);
            }
            _ => self.save_wanted = false,
        }
        Flow::Stay
    }

    fn check(&mut self, app: &mut App) {
        let (ticket, names) = (self.ticket, self.names());
        self.checking = true;
        app.ask(self.request(None, true), move |app, report| {
            app.with_dialog(ticket, |editor: &mut Self, app| {
                editor.verdict = Some((names, report.map_err(|error| format!("{error:#}"))));
                editor.checking = false;
                editor.replay(app);
                editor.advance(app)
            });
        });
    }

    fn replay(&mut self, app: &mut App) {
        self.replaying.take().into_iter().for_each(|outdated| app.cancel(outdated));
        let report = self.current_verdict().and_then(|verdict| verdict.as_ref().ok());
        let Some(request) = report.and_then(BindReport::to_replay) else { return };
        let ticket = self.ticket;
        self.replaying = Some(app.ask(request, move |app, totals| {
            app.update_dialog(ticket, |editor: &mut Self, _| {
                editor.replaying = None;
                match (&mut editor.verdict, totals) {
                    (Some((_, Ok(report))), Ok(totals)) => report.replay = Some(totals),
                    (Some((_, Ok(report))), Err(error)) => {
                        report.warnings.push(format!("{error:#}"))
                    }
                    _ => {}
                }
            });
        }));
    }

    fn save(&mut self, expect: Seen, app: &mut App) {
        let ticket = self.ticket;
        (self.saving, self.save_wanted) = (true, false);
        let saved = app.ask(self.request(Some(expect), false), move |app, report| {
            app.with_dialog(ticket, |editor: &mut Self, app| {
                // After a refusal the operator is shown the rows as they are now, and may save over those.
                (editor.saving, editor.seen, editor.verdict) = (false, None, None);
                if report.is_ok() { Flow::Close } else { editor.advance(app) }
            });
            match report {
                Ok(report) => app.report_binding(report),
                Err(error) => app.fail(&error),
            }
        });
        app.opening = Some(saved);
    }

    fn suggestion_lines(&self, width: usize) -> Vec<Line> {
        let chosen = self.chosen_suggestion().filter(|_| self.skills.has_focus());
        let first = (chosen.unwrap_or(0) + 1).saturating_sub(SUGGESTIONS);
        let cells = self.suggestions().into_iter().skip(first).take(SUGGESTIONS).map(|skill| {
            let state =
                (skill.state != SkillState::Published).then(|| labels::skill_state(skill.state));
            vec![
                Skill.ink(&skill.skill).into(),
                state.into_iter().collect(),
                Muted.ink(localized(&skill.description)).into(),
            ]
        });
        let columns = [column(""), column(""), column("").elastic(8).optional(1)];
        let rows = untitled(&columns, cells.collect(), width.saturating_sub(2));
        let mut lines: Vec<Line> = (first..)
            .zip(rows)
            .map(|(place, row)| highlighted(row, Some(place) == chosen, width))
            .collect();
        lines.resize(SUGGESTIONS.min(self.registry.len()), Line::default());
        lines
    }

    fn verdict_lines(&self, currency: &str, width: usize) -> Vec<Line> {
        let problem = |text: &str| labelled(&tr!("Problem"), Bad.ink(format!("✗ {text}")), width);
        let (_, partial) = self.split();
        match (self.names().iter().find(|name| !self.is_known(name)), self.current_verdict()) {
            (Some(name), _)
                if *name == partial
                    && self.skills.has_focus()
                    && !self.suggestions().is_empty() =>
            {
                vec![]
            }
            (Some(name), _) => {
                let advice = suggest(name, self.registry.iter().map(|skill| skill.skill.as_str()));
                problem(&tr!("no skill is named `{name}`; {advice}", name, advice))
            }
            (None, Some(Ok(report))) => report_lines(report, currency, width),
            (None, Some(Err(error))) => problem(error),
            (None, None) => labelled(&tr!("Change"), Muted.ink(tr!("Working…")), width),
        }
    }
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, ',' | '，')
}

/// The diff of a binding change, and the alerts that it reroutes.
pub fn report_lines(report: &BindReport, currency: &str, width: usize) -> Vec<Line> {
    let inner = width.saturating_sub(LABEL_WIDTH);
    if report.rows.is_empty() {
        let none = tr!("none; rows matched: {count}", count = report.matched);
        return labelled(&tr!("Change"), Muted.ink(none), width);
    }
    let more = |count: usize, shown: usize| {
        (count > shown)
            .then(|| Line::from(Muted.ink(tr!("and {count} more", count = count - shown))))
    };
    let diff = report.rows.iter().take(CHANGES_SHOWN / 2).flat_map(|row| {
        let before = Bad.ink(format!("- {}", labels::route(&row.before)));
        let after = Good.ink(format!("+ {}", labels::route(&row.after)));
        let key = if row.standing { tr!("standing") } else { row.key.clone() };
        beside(spans![Plain.bold(key), gap(2)], vec![before.into(), after.into()])
    });
    let diff = diff.chain(more(report.rows.len(), CHANGES_SHOWN / 2));
    let mut lines = beside(label(&tr!("Change")), diff.collect());
    let mut impact = match report.impact.len() {
        0 => wrap(Muted.ink(tr!("No alert changes route.")), inner),
        count => wrap(Warn.ink(tr!("Alerts that change route: {count}", count)), inner),
    };
    if let Some(takers) = report.takers().filter(|_| !report.is_unused()) {
        impact.extend(wrap(Plain.ink(takers), inner));
    }
    for route in report.impact.iter().take(CHANGES_SHOWN) {
        let sides = [(&route.from, route.covered_before), (&route.to, route.covered_after)];
        let [from, to] = sides.map(|(skill, covered)| match skill {
            Some(name) => Skill.ink(name),
            None if covered => Good.ink(labels::word(Stage::Covered)),
            None => Bad.ink(tr!("blocked")),
        });
        let mut line = spans![Plain.bold(&route.key), gap(2), from, Muted.ink(" → "), to];
        if route.handled {
            line.spans.extend([gap(2), Muted.ink(tr!("(already ordered)"))]);
        }
        impact.extend(wrap(line, inner));
    }
    impact.extend(more(report.impact.len(), CHANGES_SHOWN));
    lines.extend(beside(label(&tr!("Impact")), impact));
    let BindReport { before, after, .. } = report;
    if report.has_terms() {
        let (before, after) = (Muted.ink(before.terms(currency)), Warn.bold(after.terms(currency)));
        lines.extend(labelled(&tr!("Spend"), spans![before, Muted.ink(" → "), after], width));
    }
    if let Some(words) = report.replay.as_ref().and_then(|replay| replay.of_rebinding(currency)) {
        lines.extend(labelled(&tr!("Replay"), Plain.ink(words), width));
    }
    for warning in &report.warnings {
        lines.extend(labelled(&tr!("Warning"), Warn.ink(warning), width));
    }
    lines
}

impl Dialog for Editor {
    fn type_in(&mut self, input: &Input, app: &mut App) -> Flow {
        let on_skills = self.skills.has_focus();
        let key = if let Input::Key(key) = input { Some(*key) } else { None };
        self.save_wanted = false;
        match key.map(|key| key.code) {
            Some(KeyCode::Esc) => return Flow::Close,
            Some(KeyCode::PageUp | KeyCode::PageDown) => return Flow::Pass,
            Some(KeyCode::Down) if on_skills => self.move_suggestion(1),
            Some(KeyCode::Up) if on_skills => self.move_suggestion(-1),
            Some(KeyCode::Tab) if on_skills && self.is_completing() => self.complete(),
            Some(KeyCode::Enter) if on_skills => {
                if self.is_completing() {
                    self.complete();
                }
                self.focus_skills(!self.names().iter().all(|name| self.is_known(name)));
            }
            Some(KeyCode::Tab | KeyCode::BackTab | KeyCode::Up) => self.focus_skills(!on_skills),
            Some(KeyCode::Enter) => self.save_wanted = true,
            _ if key == Some(Key::ctrl('s')) => self.save_wanted = true,
            _ if on_skills => {
                self.skills.edit(input);
                self.suggestion = None;
            }
            _ => {
                self.reason.edit(input);
            }
        }
        self.search(app);
        self.advance(app)
    }

    fn width(&self) -> u16 {
        84
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, Accent);
        let indent = LABEL_WIDTH - 2;
        sheet.input(field_label(&tr!("Skills"), LABEL_WIDTH - 3, &self.skills), &self.skills);
        for line in self.suggestion_lines(width.saturating_sub(indent)) {
            let spans = line.spans.into_iter().map(|span| span.patch_style(line.style));
            sheet.lines.push(prefixed(gap(indent), spans.collect::<Line>()));
        }
        sheet.blank();
        sheet.input(field_label(&tr!("Reason"), LABEL_WIDTH - 3, &self.reason), &self.reason);
        sheet.blank();
        sheet.lines.extend(self.verdict_lines(app.currency(), width));
        sheet.steady_height = Some(20);
        sheet.hints = match self.skills.has_focus() {
            true => vec![
                Hint::note("↑↓", tr!("pick")),
                Hint::fixed(KeyCode::Tab, tr!("complete")),
                Hint::fixed(KeyCode::Enter, tr!("go on")),
            ],
            false => vec![
                Hint::fixed(KeyCode::Enter, tr!("save")),
                Hint::fixed(KeyCode::Tab, tr!("back to skills")),
            ],
        };
        sheet.hints.push(Hint::fixed(KeyCode::Esc, tr!("cancel")));
        sheet
    }
}
