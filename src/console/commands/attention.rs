//! The ways out for an alert that seems taken care of, and needs a person all the same.

use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::*;
use crate::console::look::{labels, spans};
use crate::domain::protocol::{Alert, Attention, OrderRecord, Stage, Target, ask};
use crate::support::words::tr;

pub fn is_awaited(alert: &Alert) -> bool {
    alert.stage == Some(Stage::Awaited)
}

impl App {
    /// False if the selected alert needs no attention.
    pub(super) fn offer_ways_out(&mut self) -> bool {
        let Some(alert) = self.selected_alert().cloned() else { return false };
        let Some(attention) = alert.attention else { return false };
        // It has had no action yet, so there is only the usual way.
        if attention == Attention::Declined {
            self.preview(alert.target());
            return true;
        }
        let orders = ask::Orders { target: Some(alert.target()), ..Default::default() };
        self.prepare(orders, move |app, page| {
            app.list_ways_out(&alert, attention, page.rows.first())
        });
        true
    }

    /// `order` is the most overdue of its part's.
    fn list_ways_out(&mut self, alert: &Alert, attention: Attention, order: Option<&OrderRecord>) {
        let entry = |label, detail, way: fn(&mut Self, Target)| {
            let target = alert.target();
            Entry::new(label, detail, move |app| way(app, target.clone()))
        };
        let mut entries = match (attention, order) {
            (Attention::NotEvaluated, _) => {
                let detail = tr!("List the rows that a rule could not judge");
                vec![entry(tr!("see why"), detail, |app, _| app.list_not_evaluated())]
            }
            (Attention::Late | Attention::RunsOut, Some(order)) => self.changes_to(order),
            _ => vec![entry(tr!("order again"), tr!("Preview another call"), Self::preview)],
        };
        if is_awaited(alert) {
            let detail = tr!("Say that the data shows the awaited action");
            entries.push(entry(tr!("mark it seen"), detail, Self::mark_seen));
        }
        let snooze = |app: &mut Self, target| app.snooze(vec![target]);
        entries.push(entry(tr!("snooze"), tr!("Snooze for a while, or wake"), snooze));
        let intro =
            spans![labels::attention(attention), gap(2), Plain.ink(attention.explanation())];
        let intro = [intro].into_iter().chain(order.map(|order| self.about_order(order))).collect();
        self.open(Menu::new(format!("{} · {}", alert.key, alert.name), entries).intro(intro));
    }

    pub(super) fn mark_seen(&mut self, target: Target) {
        let title = tr!("Mark {key} as seen", key = target.key);
        let body = tr!(
            "The data is taken to count the action. If it does not, the part may be ordered twice."
        );
        let errand = Errand::new(ask::MarkSeen { target, reason: None }, |app, _| {
            app.tell(Good, tr!("It is marked as seen."));
        });
        self.open(Confirm::plain(title, &[body], tr!("mark it seen"), errand).by_key_alone());
    }
}
