//! Changes to the skill registry.

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::{gap, hang, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::domain::protocol::{
    ReleasePreview, SkillChange, SkillDetail, SkillUpgrade, UpgradeStatus, ask,
};
use crate::support::words::tr;

const MOST_DIFFERING_LINES: usize = 1000;

impl App {
    pub(super) fn change_skill(&mut self, action: Action) {
        let Some(skill) = self.data.skills.selected().map(|row| row.skill.clone()) else { return };
        let chosen = self.chosen_version(&skill);
        let request = ask::Skill { skill, version: chosen.clone() };
        self.prepare(request, move |app, detail| match action {
            Action::Versions => app.choose_version(&detail),
            _ => app.confirm_skill_change(action, detail, chosen),
        });
    }

    fn choose_version(&mut self, detail: &SkillDetail) {
        let entries = detail.versions.iter().map(|version| {
            let choice = (detail.skill.clone(), version.version.clone());
            let state = labels::skill_state(version.state).content;
            let about = format!("{state}  {}", figures::clock(version.added_at, self.now));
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
        let skill = detail.skill.clone();
        let report = |app: &mut Self, change| app.report_skills(vec![change]);
        let keys: Vec<&str> = detail.bound.keys.iter().take(8).map(String::as_str).collect();
        let count = detail.bound.count;
        let bound = spans![
            Warn.ink(tr!("Bound to it: {count}", count)),
            gap(2),
            Muted.ink(keys.join(", "))
        ];
        if action == Action::Retire {
            let body =
                vec![Plain.ink(tr!("It will be excluded wherever it is bound.")).into(), bound];
            let (title, verb) = (format!("{skill} · {}", tr!("retire")), tr!("retire"));
            let errand = Errand::new(ask::Retire { skill }, report);
            return self.open(Confirm::new(title, body, verb, errand));
        }
        let back = action == Action::Rollback;
        let newest = detail.versions.first().filter(|_| !back).map(|newest| newest.version.clone());
        let asked = ask::ReleasePreview { skill: skill.clone(), version: chosen.or(newest), back };
        self.prepare(asked, move |app, preview| {
            let verb = if back { tr!("roll back") } else { tr!("publish") };
            let title = format!("{skill} · {verb}");
            let body = release_lines(&preview, bound, app.currency());
            let version = Some(preview.version);
            let errand = if back {
                Errand::new(ask::Rollback { skill, version }, report)
            } else {
                Errand::new(ask::Publish { skill, version }, report)
            };
            app.open(Confirm::new(title, body, verb, errand));
        });
    }

    pub(super) fn add_skills(&mut self) {
        let form = Form::new(tr!("Add skills from a folder or a zip"), tr!("add"), |_, values| {
            let path = required(&values[0], tr!("Path"))?.into();
            let request = ask::AddSkills { path, content: None, publish: false };
            Ok(Some(Errand::new(request, Self::report_skills)))
        });
        form.says(tr!("They arrive as drafts, which never run."))
            .field(tr!("Path"), "", "")
            .open(self);
    }

    pub(super) fn upgrade_skills(&mut self) {
        self.prepare(ask::UpgradeSkills { skills: Vec::new(), dry_run: true }, |app, upgrades| {
            let available = upgrades.iter().filter(|one| one.status == UpgradeStatus::Available);
            let skills: Vec<String> = available.map(|upgrade| upgrade.skill.clone()).collect();
            if skills.is_empty() {
                return app.report_upgrades(upgrades);
            }
            let request = ask::UpgradeSkills { skills, dry_run: false };
            let errand = Errand::new(request, Self::report_upgrades);
            let body = upgrade_lines(&upgrades);
            app.open(Confirm::new(tr!("Shipped skills"), body, tr!("upgrade"), errand));
        });
    }

    fn report_upgrades(&mut self, upgrades: Vec<SkillUpgrade>) {
        self.skill_version = None;
        let lines = upgrade_lines(&upgrades);
        self.open(Reader::new(tr!("Shipped skills"), move |width| {
            lines.iter().flat_map(|line| wrap(line.clone(), width)).collect()
        }));
    }

    fn report_skills(&mut self, changes: Vec<SkillChange>) {
        self.skill_version = None;
        match changes.as_slice() {
            [only] if only.warnings.is_empty() => self.announce(change_line(only)),
            _ => self.open(Reader::new(tr!("Skills"), move |width| {
                let mut lines = Vec::new();
                for change in &changes {
                    lines.push(change_line(change));
                    for warning in &change.warnings {
                        lines.extend(hang(Warn.ink("  ! "), Plain.ink(warning), width));
                    }
                }
                lines
            })),
        }
    }
}

fn change_line(change: &SkillChange) -> Line {
    let unchanged = if change.changed { String::new() } else { tr!("Nothing had to change.") };
    let name = Skill.bold(format!("{} {}", change.skill, change.version));
    spans![labels::skill_state(change.state), gap(2), name, gap(2), Muted.ink(unchanged)]
}

/// Each skill's status, and then the differences that have not been taken.
fn upgrade_lines(upgrades: &[SkillUpgrade]) -> Vec<Line> {
    if upgrades.is_empty() {
        return vec![Muted.ink(tr!("This workspace has none of the shipped skills.")).into()];
    }
    let mut lines = Vec::new();
    for upgrade in upgrades {
        let tone = match upgrade.status {
            UpgradeStatus::Available | UpgradeStatus::Upgraded => Good,
            UpgradeStatus::Edited | UpgradeStatus::DoesNotFit => Warn,
            UpgradeStatus::Current | UpgradeStatus::NotPublished | UpgradeStatus::RolledBack => {
                Muted
            }
        };
        lines.push(tone.ink(upgrade.summary()).into());
        let notes = upgrade.obstacles.iter().cloned().chain(upgrade.consequences());
        lines.extend(notes.map(|note| spans![Warn.ink("  ! "), Plain.ink(note)]));
    }
    for SkillUpgrade { skill, status, difference, .. } in upgrades {
        if *status != UpgradeStatus::Upgraded && !difference.is_empty() {
            lines.extend([Line::default(), Skill.bold(skill).into()]);
            lines.extend(markup::difference(difference).into_iter().take(MOST_DIFFERING_LINES));
        }
    }
    lines
}

fn release_lines(preview: &ReleasePreview, bound: Line, currency: &str) -> Vec<Line> {
    let version = &preview.version;
    let mut lines =
        vec![Plain.ink(tr!("New runs will use version {version}.", version)).into(), bound];
    if let count @ 1.. = preview.voided.len() {
        lines.push(Bad.bold(tr!("Waiting approvals that this voids: {count}", count)).into());
    }
    for run in preview.voided.iter().take(8) {
        let action = Plain.ink(run.quote.in_full(currency));
        lines.push(spans![gap(2), Plain.bold(&run.key), gap(2), action]);
    }
    lines.push(Line::default());
    if preview.difference.is_empty() {
        lines.push(Muted.ink(tr!("Its files are those of the current version.")).into());
    }
    lines.extend(markup::difference(&preview.difference).into_iter().take(MOST_DIFFERING_LINES));
    lines
}
