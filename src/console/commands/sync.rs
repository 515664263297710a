//! Batch or streaming.

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::look::theme::Tone::*;
use crate::domain::protocol::{SyncMode, ask};
use crate::support::words::tr;

impl App {
    pub fn is_streaming(&self) -> bool {
        self.status().is_some_and(|status| status.sync != SyncMode::Batch)
    }

    pub(super) fn switch_sync(&mut self) {
        let streaming = !self.is_streaming();
        let key = self.settings.keymap.label(Action::Refresh);
        let effect = if streaming {
            tr!("Streaming: changes in the source arrive by themselves.")
        } else {
            tr!("Batch: changes in the source wait for {key}.", key)
        };
        let request = ask::SwitchSync { streaming, polling: false };
        self.confirm_switch(tr!("Switch between batch and streaming"), effect, request);
    }

    pub(super) fn switch_to_polling(&mut self) {
        let effect = tr!("Polling: the source is read again on a timer.");
        let request = ask::SwitchSync { streaming: false, polling: true };
        self.confirm_switch(tr!("Switch to polling"), effect, request);
    }

    fn confirm_switch(&mut self, title: String, effect: String, request: ask::SwitchSync) {
        let body = [effect.clone(), tr!("This goes for everyone who uses the workspace.")];
        let errand = Errand::new(request, |app, _| app.tell(Good, effect));
        self.open(Confirm::plain(title, &body, tr!("switch"), errand));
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
        self.open(Confirm::plain(title, &[body], tr!("delete"), errand));
    }
}
