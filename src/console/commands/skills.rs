//! Changes to the skill registry.

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::{gap, hang};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::protocol::{SkillChange, SkillDetail, ask};
use crate::words::tr;

impl App {
    pub(super) fn change_skill(&mut self, action: Action) {
        let Some(skill) = self.data.skills.selected().map(|row| row.skill.clone()) else { return };
        let chosen = self.chosen_version(&skill);
        self.prepare(
            ask::Skill { skill, version: chosen.clone() },
            move |app, detail| match action {
                Action::Versions => app.choose_version(&detail),
                _ => app.confirm_skill_change(action, detail, chosen),
            },
        );
    }

    fn choose_version(&mut self, detail: &SkillDetail) {
        let entries = detail.versions.iter().map(|version| {
            let choice = (detail.skill.clone(), version.version.clone());
            let about = format!(
                "{}  {}",
                labels::skill_state(version.state).content,
                figures::clock(version.added_at, self.now)
            );
            Entry::new(&version.version, about, move |app| app.skill_version = Some(choice.clone()))
                .current(version.version == detail.version)
        });
        self.open(Menu::new(tr!("Versions of {skill}", skill = detail.skill), entries.collect()));
    }

    fn confirm_skill_change(
        &mut self,
        action: Action,
        detail: SkillDetail,
        chosen: Option<String>,
    ) {
        let skill = detail.skill;
        let report = |app: &mut Self, change| app.report_skills(vec![change]);
        let (verb, question, errand) = match action {
            Action::Publish => {
                let version =
                    chosen.or(detail.versions.first().map(|newest| newest.version.clone()));
                let question = tr!(
                    "New runs will use version {version}.",
                    version = version.as_deref().unwrap_or_default()
                );
                (
                    tr!("publish"),
                    question,
                    Errand::new(ask::Publish { skill: skill.clone(), version }, report),
                )
            }
            Action::Retire => {
                let question = tr!("It will be excluded wherever it is bound.");
                (tr!("retire"), question, Errand::new(ask::Retire { skill: skill.clone() }, report))
            }
            _ => {
                let question = match &chosen {
                    Some(version) => tr!("New runs will use version {version}.", version),
                    None => {
                        tr!("New runs will use the version that was published before this one.")
                    }
                };
                (
                    tr!("roll back"),
                    question,
                    Errand::new(ask::Rollback { skill: skill.clone(), version: chosen }, report),
                )
            }
        };
        let bound = tr!("Bound to it: {count}", count = detail.bound.count);
        let keys =
            detail.bound.keys.iter().take(8).map(String::as_str).collect::<Vec<_>>().join(", ");
        let body =
            vec![Plain.ink(question).into(), spans![Warn.ink(bound), gap(2), Muted.ink(keys)]];
        self.open(Confirm::new(format!("{skill} · {verb}"), body, verb, errand));
    }

    pub(super) fn add_skills(&mut self) {
        let form = Form::new(tr!("Add skills from a folder or a zip"), tr!("add"), |_, values| {
            let path = required(&values[0], tr!("Path"))?.into();
            Ok(Some(Errand::new(
                ask::AddSkills { path, content: None, publish: false },
                Self::report_skills,
            )))
        });
        form.says(tr!("They arrive as drafts, which never run."))
            .field(tr!("Path"), "", "")
            .open(self);
    }

    fn report_skills(&mut self, changes: Vec<SkillChange>) {
        self.skill_version = None;
        match changes.as_slice() {
            [only] if only.warnings.is_empty() => self.announce(change_line(only)),
            _ => self.open(Reader::new(tr!("Skills"), move |width| {
                let lines = changes.iter().flat_map(|change| {
                    let warnings = change
                        .warnings
                        .iter()
                        .flat_map(|text| hang(Warn.ink("  ! "), Plain.ink(text), width));
                    std::iter::once(change_line(change)).chain(warnings)
                });
                lines.collect()
            })),
        }
    }
}

fn change_line(change: &SkillChange) -> Line {
    let unchanged = if change.changed { String::new() } else { tr!("Nothing had to change.") };
    let name = Skill.bold(format!("{} {}", change.skill, change.version));
    spans![labels::skill_state(change.state), gap(2), name, gap(2), Muted.ink(unchanged)]
}
