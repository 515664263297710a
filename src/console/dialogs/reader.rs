//! Something to read in full.

use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, RunScope};
use crate::console::chrome::Hint;
use crate::console::look::Line;
use crate::console::look::text::paragraphs;
use crate::console::look::theme::Tone;
use crate::words::tr;

pub struct Reader {
    title: String,
    tone: Tone,
    width: u16,
    lines: Box<dyn Fn(usize) -> Vec<Line>>,
    run: Option<i64>,
}

impl Reader {
    /// `lines` lays the content out for a width.
    pub fn new(title: String, lines: impl Fn(usize) -> Vec<Line> + 'static) -> Self {
        Self { title, tone: Tone::Accent, width: 96, lines: Box::new(lines), run: None }
    }

    pub fn text(title: String, tone: Tone, text: String) -> Self {
        Self {
            tone,
            width: 72,
            ..Self::new(title, move |width| paragraphs(Tone::Plain, &text, width))
        }
    }

    pub fn leading_to(self, run: i64) -> Self {
        Self { run: Some(run), ..self }
    }
}

impl Dialog for Reader {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match (action, self.run) {
            (Action::FollowCall, Some(run)) => app.show_runs(RunScope::One(run)),
            (Action::Choose, _) => {}
            _ => return Flow::Pass,
        }
        Flow::Close
    }

    fn width(&self) -> u16 {
        self.width
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, self.tone);
        sheet.lines = (self.lines)(width);
        sheet.hints.extend(
            self.run.map(|run| Hint::of(app, Action::FollowCall, tr!("go to run {run}", run))),
        );
        sheet.hints.push(Hint::of(app, Action::Back, tr!("close")));
        sheet
    }
}
