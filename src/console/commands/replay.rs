//! Replays past decisions. The figures grow as the pages come in, and closing the dialog stops it.

use unicode_width::UnicodeWidthStr;

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::chrome::Hint;
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::dialogs::{Dialog, Flow, Sheet};
use crate::console::event::Ticket;
use crate::console::look::table::{column, titled};
use crate::console::look::text::{fit, gap, hang, paragraphs};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, figures, spans};
use crate::domain::protocol::{
    BUILT_IN, Decided, REPLAYED_SINCE, ReplayPage, ReplaySum, Replayed, ask,
};
use crate::support::words::tr;

/// The `replay` command lists them all.
const ROWS_SHOWN: usize = 200;

impl App {
    pub(super) fn replay(&mut self) {
        let form = Form::new(tr!("Replay past decisions"), tr!("replay"), |_, values| {
            let since = Some(required(&values[0], tr!("Since"))?.to_owned());
            let newest = optional(&values[1]).map(|count| count.parse()).transpose();
            let newest = newest.map_err(|_| anyhow::anyhow!(tr!("write a whole number")))?;
            let asked = ask::Replay { since, newest, ..ask::Replay::default() };
            // With none to replay, this only checks the fields.
            let trial = ask::Replay { newest: Some(0), ..asked.clone() };
            Ok(Some(Errand::new(trial, |app, page| Replay::open(app, asked, page.policy))))
        });
        form.says(tr!("Today's bindings, skills, rules and policy decide again. Nothing is sent."))
            .field(tr!("Since"), REPLAYED_SINCE, "")
            .field(tr!("Only the newest"), "", &tr!("all"))
            .open(self);
    }
}

struct Replay {
    ticket: Ticket,
    asked: ask::Replay,
    policy: String,
    total: i64,
    sum: ReplaySum,
    /// The first of those that differ, and how many more there are.
    news: Vec<Replayed>,
    left_out: usize,
    /// None while pages are still to come.
    end: Option<Result<(), String>>,
}

impl Replay {
    fn open(app: &mut App, asked: ask::Replay, policy: String) {
        let (total, sum, news, left_out, end) = Default::default();
        let replay = Self { ticket: app.ticket(), asked, policy, total, sum, news, left_out, end };
        replay.ask_on(app);
        app.open_as(replay.ticket, replay);
    }

    fn ask_on(&self, app: &mut App) {
        let ticket = self.ticket;
        app.errands += 1;
        app.ask(self.asked.clone(), move |app, page| {
            app.errands -= 1;
            app.update_dialog(ticket, |replay: &mut Self, app| match page {
                Ok(page) => replay.take(page, app),
                Err(error) => replay.end = Some(Err(format!("{error:#}"))),
            });
        });
    }

    fn take(&mut self, page: ReplayPage, app: &mut App) {
        self.total = page.total.unwrap_or(self.total);
        for decision in page.decisions {
            self.sum.add(&decision);
            match decision.is_news() {
                true if self.news.len() < ROWS_SHOWN => self.news.push(decision),
                is_news => self.left_out += usize::from(is_news),
            }
        }
        self.asked.after = page.next;
        match page.next {
            Some(_) => self.ask_on(app),
            None => self.end = Some(Ok(())),
        }
    }

    /// Two lines for each, then and now, and the remark below them.
    fn differences(&self, currency: &str, width: usize) -> Vec<Line> {
        let side = |when: String, tone: Tone, decided: Option<&Decided>| {
            let choice = decided.map_or("-".to_owned(), Decided::choice);
            let terms = decided.map(|decided| decided.terms(currency)).unwrap_or_default();
            [Muted.ink(when), tone.ink(choice), Plain.ink(terms)]
        };
        let rows = self.news.iter().flat_map(|row| {
            let tone = if row.agrees == Some(true) { Skill } else { Warn };
            let then = (
                [Muted.ink(row.run), Plain.bold(&row.key)],
                side(tr!("then"), Skill, Some(&row.then)),
            );
            let now = ([gap(0), gap(0)], side(tr!("now"), tone, row.now.as_ref()));
            [then, now].map(|(who, what)| who.into_iter().chain(what).map(Line::from).collect())
        });
        let columns = [
            column(tr!("RUN")).right(),
            column(tr!("KEY")),
            column(""),
            column(tr!("SKILL")).elastic(12),
            column(tr!("COST")).right(),
        ];
        let (heading, rows) = titled(&columns, rows.collect(), width);
        let mut lines = vec![heading];
        for (pair, decision) in rows.chunks(2).zip(&self.news) {
            lines.extend_from_slice(pair);
            let remark = optional(&decision.remark());
            lines.extend(remark.into_iter().flat_map(|it| hang(gap(5), Muted.ink(it), width)));
        }
        let count = self.left_out;
        lines.extend((count > 0).then(|| Muted.ink(tr!("and {count} more", count)).into()));
        lines
    }

    fn is_by_a_model(&self) -> bool {
        self.policy != BUILT_IN
    }
}

impl Dialog for Replay {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match action {
            Action::Next if self.is_by_a_model() => {
                let asked = ask::Replay { built_in: true, after: None, ..self.asked.clone() };
                Self::open(app, asked, BUILT_IN.to_owned());
                Flow::Stay
            }
            Action::Choose => Flow::Close,
            _ => Flow::Pass,
        }
    }

    fn width(&self) -> u16 {
        84
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let (totals, policy) = (self.sum.totals(), &self.policy);
        let (count, total) = (totals.decisions, self.total);
        let mut sheet = Sheet::new(tr!("Replay past decisions"), Accent);
        sheet.lines = match &self.end {
            None => {
                let words = tr!("Replayed {count} of {total} by {policy}…", count, total, policy);
                vec![spans![figures::spinner(app.now), gap(1), Muted.ink(words)]]
            }
            Some(Err(error)) => paragraphs(Bad, &format!("✗ {error}"), width),
            Some(Ok(())) if count == 0 => {
                paragraphs(Muted, &tr!("Nothing was decided in that time."), width)
            }
            Some(Ok(())) => {
                let words = tr!("Decisions: {count}. Policy now: {policy}.", count, policy);
                paragraphs(Plain, &words, width)
            }
        };
        let figures = totals.figures(app.currency());
        let indent = figures.iter().map(|(label, _)| label.width() + 2).max().unwrap_or(0);
        for (label, words) in figures {
            sheet.lines.extend(hang(fit(Muted.ink(label), indent), Plain.bold(words), width));
        }
        if !self.news.is_empty() {
            sheet.blank();
            sheet.lines.extend(self.differences(app.currency(), width));
        }
        if self.is_by_a_model() {
            sheet.hints.push(Hint::of(app, Action::Next, tr!("by the built-in policy")));
        }
        sheet.hints.push(Hint::of(app, Action::Back, tr!("close")));
        sheet
    }
}
