//! Batch or streaming.

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::look::theme::Tone::*;
use crate::protocol::{SyncMode, ask};
use crate::words::tr;

impl App {
    pub fn is_streaming(&self) -> bool {
        self.status().is_some_and(|status| status.sync != SyncMode::Batch)
    }

    pub(super) fn switch_sync(&mut self) {
        self.start(Errand::new(
            ask::SwitchSync { streaming: !self.is_streaming() },
            |app, mode| {
                app.invalidate();
                let key = app.settings.keymap.label(Action::Refresh);
                let news = match mode {
                    SyncMode::Batch => tr!("Batch: changes in the source wait for {key}.", key),
                    SyncMode::Streaming | SyncMode::Kafka => {
                        tr!("Streaming: changes in the source arrive by themselves.")
                    }
                };
                app.tell(Good, news);
            },
        ));
    }

    pub(super) fn drop_slot(&mut self) {
        let errand = Errand::new(ask::DropSlot {}, |app, existed| match existed {
            true => app.tell(Good, tr!("The replication slot is dropped.")),
            false => app.tell(Good, tr!("There was no replication slot.")),
        });
        let body = tr!(
            "The server stops keeping its log for Signalbox. Streaming again starts with a full read."
        );
        let title = tr!("Drop the PostgreSQL replication slot");
        self.open(Confirm::new(title, vec![Plain.ink(body).into()], tr!("delete"), errand));
    }
}
