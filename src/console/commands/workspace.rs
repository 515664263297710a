//! Snapshots, imports and housekeeping.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};

use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, required};
use crate::console::dialogs::reader::Reader;
use crate::console::event::Effect;
use crate::console::look::theme::Tone::*;
use crate::console::reveal::Reveal;
use crate::console::spotlight::Points;
use crate::console::view::View;
use crate::domain::protocol::{BuildReport, PruneReport, ask};
use crate::support::words::tr;

const RESET_PHRASE: &str = "reset";

impl App {
    pub(super) fn take_snapshot(&mut self) {
        self.refresh = Some(self.ask(ask::Build {}, |app, report| {
            app.refresh = None;
            app.invalidate();
            match report {
                Ok(report) => app.report_build(report),
                Err(error) => app.fail(&error),
            }
        }));
    }

    fn report_build(&mut self, report: BuildReport) {
        let news = tr!(
            "Snapshot {snapshot}: rows +{added} ~{changed} -{removed}, alerts {alerts_opened} new, {alerts_resolved} resolved",
            snapshot = report.snapshot,
            added = report.added,
            changed = report.changed,
            removed = report.removed,
            alerts_opened = report.alerts_opened,
            alerts_resolved = report.alerts_resolved,
        );
        if report.warnings.is_empty() {
            return self.tell(Good, news);
        }
        let text = format!("{news}\n\n{}", report.warnings.join("\n"));
        self.open(Reader::text(tr!("Warning"), Warn, text));
    }

    pub(super) fn toggle_comparison(&mut self) {
        let selected = self.data.snapshots.selected().map(|row| row.snapshot);
        self.compared_snapshot = selected.filter(|_| selected != self.compared_snapshot);
    }

    pub(super) fn check(&mut self) {
        self.prepare(ask::Check {}, |app, problems| {
            let tone = if problems.iter().all(|problem| problem.warning) { Warn } else { Bad };
            let mut lines: Vec<String> = problems.iter().map(ToString::to_string).collect();
            if let Some(status) = app.status() {
                let held = status.dispatch.held.iter().filter(|why| !status.warnings.contains(why));
                lines.extend(status.warnings.iter().chain(held).cloned());
                let trouble = status.stream.as_ref().and_then(|stream| stream.trouble.clone());
                let unsaid =
                    trouble.filter(|trouble| !lines.iter().any(|line| line.contains(trouble)));
                lines.extend(unsaid);
            }
            match lines.is_empty() {
                true => app.tell(Good, tr!("The workspace has no problems.")),
                false => app.open(Reader::text(tr!("Problems"), tone, lines.join("\n\n"))),
            }
        });
    }

    pub(super) fn verify_audit(&mut self) {
        self.start(Errand::new(ask::VerifyAudit {}, |app, check| {
            let (count, head) = (check.entries, &check.head);
            let text = match check.broken_at {
                Some(entry) => {
                    tr!("The chain breaks at entry {entry}: it was edited or is missing.", entry)
                }
                None => {
                    tr!("The chain is intact. Entries: {count}. Last hash: {head}", count, head)
                }
            };
            app.open(Reader::text(tr!("Audit"), if check.intact { Good } else { Bad }, text));
        }));
    }

    pub(super) fn export_audit(&mut self) {
        let title = tr!("Write the audit log to a CSV file");
        let form = Form::new(title, tr!("export"), |_, values| {
            let path = PathBuf::from(required(&values[0], tr!("File"))?);
            Ok(Some(Errand::new(ask::AuditCsv {}, |app, csv| {
                app.effects.push(Effect::Save(path, csv.into()))
            })))
        });
        form.field(tr!("File"), &self.now.local("audit-%Y%m%d-%H%M%S.csv"), "").open(self);
    }

    pub(super) fn backup(&mut self) {
        let title = tr!("Back the workspace up to a folder");
        let form = Form::new(title, tr!("back up"), |_, values| {
            let folder = required(&values[0], tr!("Folder"))?.into();
            Ok(Some(Errand::new(ask::Backup { folder }, |app, report| {
                let (path, mut lacking) = (report.folder, report.left_out);
                lacking.extend((!report.source_included).then(|| tr!("the business database")));
                if lacking.is_empty() {
                    return app.tell(Good, tr!("Wrote {path}", path));
                }
                let what = lacking.join(", ");
                app.tell(Warn, tr!("Wrote {path}, without {what}", path, what));
            })))
        });
        form.field(tr!("Folder"), &self.now.local("backup-%Y%m%d-%H%M%S"), "").open(self);
    }

    pub(super) fn prune(&mut self) {
        let form = Form::new(tr!("Delete old snapshots"), tr!("go on"), |app, values| {
            let keep = values[0].parse().map_err(|_| anyhow!(tr!("write a whole number")))?;
            let errand =
                Errand::new(ask::Prune { keep }, |app, PruneReport { pruned, kept, .. }| {
                    app.tell(Good, tr!("Snapshots deleted: {pruned}. Kept: {kept}.", pruned, kept));
                });
            let body = tr!(
                "All but the newest {keep} go for good, except those that a run refers to.",
                keep
            );
            app.open(Confirm::plain(tr!("Delete old snapshots"), &[body], tr!("delete"), errand));
            Ok(None)
        });
        form.field(tr!("Keep"), "100", "").open(self);
    }

    /// After a reset, as nothing that was selected or shown exists any longer.
    pub fn start_afresh(&mut self) {
        self.show(View::Alerts);
        self.marks.clear();
        self.reveal = Reveal::default();
        self.points = Points::default();
        self.spotlight = None;
        self.compared_snapshot = None;
        self.skill_version = None;
        self.data.candidates.clear();
        self.invalidate();
    }

    pub(super) fn reset(&mut self) {
        let phrase = RESET_PHRASE;
        let title = tr!("Reset a mock workspace to its seed data");
        let form = Form::new(title, tr!("reset"), move |_, values| {
            ensure!(values[0] == phrase, tr!("type `{phrase}` to confirm", phrase));
            Ok(Some(Errand::new(ask::Reset {}, |app, _| {
                app.end_tour();
                app.start_afresh();
                app.tell(Good, tr!("The workspace is back to its seed data."));
            })))
        });
        form.says(tr!("Every run and binding change is lost."))
            .field(tr!("Confirm"), "", &tr!("type `{phrase}` to confirm", phrase))
            .open(self);
    }
}
