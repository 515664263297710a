//! Something to read in full.

use std::path::PathBuf;
use std::rc::Rc;

use super::form::{Form, required};
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, RunScope};
use crate::console::chrome::Hint;
use crate::console::look::Line;
use crate::console::look::text::paragraphs;
use crate::console::look::theme::Tone;
use crate::support::words::tr;

type Export = Rc<dyn Fn(&mut App, PathBuf)>;

pub struct Reader {
    title: String,
    tone: Tone,
    width: u16,
    lines: Box<dyn Fn(usize) -> Vec<Line>>,
    run: Option<i64>,
    /// A name to propose for its file, and what writes it.
    export: Option<(String, Export)>,
}

impl Reader {
    /// `lines` lays the content out for a width.
    pub fn new(title: String, lines: impl Fn(usize) -> Vec<Line> + 'static) -> Self {
        let lines = Box::new(lines);
        Self { title, tone: Tone::Accent, width: 96, lines, run: None, export: None }
    }

    pub fn text(title: String, tone: Tone, text: String) -> Self {
        let lines = move |width| paragraphs(Tone::Plain, &text, width);
        Self { tone, width: 72, ..Self::new(title, lines) }
    }

    pub fn exported_by(self, file: String, write: impl Fn(&mut App, PathBuf) + 'static) -> Self {
        Self { export: Some((file, Rc::new(write))), ..self }
    }

    pub fn leading_to(self, run: i64) -> Self {
        Self { run: Some(run), ..self }
    }
}

impl Dialog for Reader {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        if let (Action::Export, Some((file, write))) = (action, self.export.clone()) {
            let form = Form::new(self.title.clone(), tr!("export"), move |app, values| {
                write(app, required(&values[0], tr!("File"))?.into());
                Ok(None)
            });
            form.field(tr!("File"), &file, "").open(app);
            return Flow::Stay;
        }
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
        sheet
            .hints
            .extend(self.export.as_ref().map(|_| Hint::of(app, Action::Export, tr!("export"))));
        sheet.hints.push(Hint::of(app, Action::Back, tr!("close")));
        sheet
    }
}
