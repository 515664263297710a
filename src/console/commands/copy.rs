//! Copying a value, and the messages that have gone by.

use crate::console::app::App;
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::reader::Reader;
use crate::console::event::Effect;
use crate::console::look::text::{gap, hang};
use crate::console::look::theme::Tone::*;
use crate::console::look::{figures, names, spans};
use crate::console::view::Pane;
use crate::domain::protocol::Quote;
use crate::support::words::{printable, tr};

impl App {
    pub(super) fn copy(&mut self) {
        let entry = |(name, value): (String, String)| {
            Entry::new(name, value.clone(), move |app| {
                app.effects.push(Effect::Copy(printable(&value).into_owned()));
                app.tell(Good, tr!("Sent to the clipboard: {value}", value));
            })
        };
        let values = self.values().into_iter().filter(|(_, value)| !value.is_empty());
        let entries: Vec<Entry> = values.map(entry).collect();
        if entries.is_empty() {
            return self.tell(Warn, tr!("Nothing is selected."));
        }
        self.open(Menu::new(tr!("Copy"), entries));
    }

    /// Of the row in focus, each with its name.
    fn values(&self) -> Vec<(String, String)> {
        let of_action = |key: &str, receipt: Option<String>, quote: &Quote| {
            vec![
                (tr!("Key"), key.to_owned()),
                (tr!("Number"), receipt.unwrap_or_default()),
                (tr!("Action"), names::summary(quote)),
                (tr!("Cost"), quote.cost.map(|cost| cost.to_string()).unwrap_or_default()),
            ]
        };
        let mut values = Vec::new();
        if let Some(call) = self.data.calls.selected().filter(|_| self.focus == Pane::Calls) {
            values = of_action(&call.key, call.receipt(), &call.quote);
            values.push((tr!("Call key"), call.idempotency_key.clone()));
            values.push((tr!("Request"), call.body.to_string()));
        } else if let Some(run) = self.selected_run() {
            values = of_action(&run.key, run.receipt(), &run.quote);
            values.push((tr!("Reason"), run.reason.to_string()));
        } else if let Some(alert) = self.selected_alert() {
            let outlook = self.outlook(alert).cloned().unwrap_or_default();
            values = of_action(&alert.key, outlook.receipt, &outlook.quote);
            values.push((tr!("Name"), alert.name.clone()));
        } else if let Some(target) = self.selected_target() {
            values.push((tr!("Key"), target.key));
        }
        values
    }

    pub(super) fn show_messages(&mut self) {
        let (messages, now) = (self.messages.clone(), self.now);
        if messages.is_empty() {
            return self.tell(Muted, tr!("There has been no message."));
        }
        self.open(Reader::new(tr!("Messages"), move |width| {
            let time = |at| spans![Muted.ink(figures::clock(at, now)), gap(2)];
            messages.iter().flat_map(|(at, line)| hang(time(*at), line.clone(), width)).collect()
        }));
    }
}
