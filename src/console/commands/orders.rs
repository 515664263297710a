//! Changes to an order: each is previewed, and then waits for the confirming key.

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::preview::PreviewDialog;
use crate::console::look::text::{gap, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, spans};
use crate::domain::protocol::{
    Amount, ChangeKind, OrderChange, OrderGrouping, OrderRecord, Target, ask,
};
use crate::support::words::tr;

impl App {
    /// What can be done about an order, for a menu.
    pub(super) fn changes_to(&self, order: &OrderRecord) -> Vec<Entry> {
        use Action::{AmendOrder, CancelOrder, ChaseOrder, ReceiveOrder, RushOrder};
        let entry = |action: Action| {
            let (order, spec) = (order.clone(), action.spec());
            let label = spec.hint.map_or_else(|| tr!("it has arrived"), |hint| hint());
            Entry::new(label, (spec.summary)(), move |app| app.change_order(action, order.clone()))
        };
        let actions = [ChaseOrder, RushOrder, AmendOrder, CancelOrder, ReceiveOrder].into_iter();
        let fits = |action: &Action| order.run.is_some() || *action == RushOrder;
        actions.filter(fits).filter(|action| self.may(*action)).map(entry).collect()
    }

    pub(super) fn about_order(&self, order: &OrderRecord) -> Line {
        let what = format!("{} · {} × {}", order.title(), order.quantity(), order.key);
        let due = order.due.as_ref().map(|due| tr!("due {time}", time = due));
        let remarks = Vec::from_iter(
            due.into_iter().chain(order.remark()).chain(order.advice.map(|advice| advice.words())),
        )
        .join(" · ");
        spans![Plain.bold(what), gap(2), Warn.ink(remarks)]
    }

    pub(super) fn change_order(&mut self, action: Action, order: OrderRecord) {
        let title = format!("{} · {}", order.key, order.name);
        let kind = match action {
            Action::ChaseOrder => ChangeKind::Chase,
            Action::AmendOrder => ChangeKind::Amend,
            Action::CancelOrder => ChangeKind::Cancel,
            Action::ReceiveOrder => ChangeKind::Receive,
            Action::RushOrder => return self.rush(order.target(), order.id),
            _ => {
                let menu = Menu::new(title, self.changes_to(&order));
                return self.open(menu.intro(vec![self.about_order(&order)]));
            }
        };
        let Some(run) = order.run else {
            return self
                .tell(Warn, tr!("This order was placed in the source, so it is changed there."));
        };
        let form = Form::new((action.spec().summary)(), tr!("preview"), move |_, values| {
            let mut asked = ask::ChangeOrder { dry_run: true, ..ask::ChangeOrder::of(run, kind) };
            let mut values = values.iter().map(|value| optional(value));
            match kind {
                ChangeKind::Chase => asked.due = values.next().flatten(),
                ChangeKind::Amend => asked.set.extend(values.next().flatten().map(input)),
                _ => {}
            }
            asked.reason = values.next().flatten();
            asked.by_hand = values.next().flatten().map_or(Ok(false), |word| is_yes(&word))?;
            Ok(Some(Errand::new(asked.clone(), |app, preview| app.confirm_change(asked, preview))))
        });
        let mut form = form.intro([self.about_order(&order)]);
        form = match kind {
            ChangeKind::Chase => form.field(tr!("Due"), "", &tr!("the date that they now promise")),
            ChangeKind::Amend => form.field(tr!("Quantity"), &order.qty.to_string(), "NAME=VALUE"),
            _ => form,
        };
        form = form.field(tr!("Reason"), "", &tr!("why, for the history"));
        if kind != ChangeKind::Receive {
            form = form.field(tr!("By hand"), "", &tr!("yes, to record it and send nothing"));
        }
        form.open(self);
    }

    fn confirm_change(&mut self, asked: ask::ChangeOrder, preview: OrderChange) {
        let mut body = Vec::new();
        for (summary, call) in &preview.steps {
            body.push(match call {
                Some(_) => spans![labels::backends(self.is_mock()), gap(1), Plain.bold(summary)],
                None => Plain.bold(summary).into(),
            });
            body.push(match call {
                Some(call) => {
                    let request = Muted.ink(format!("{} {} ", call.method, call.path));
                    prefixed(request, markup::json(&call.body))
                }
                None => Muted.ink(tr!("It is only recorded; nothing is sent.")).into(),
            });
        }
        let title = preview.orders.first().map(OrderRecord::title).unwrap_or_default();
        let asked = ask::ChangeOrder { dry_run: false, expect: Some(preview.fingerprint), ..asked };
        let errand = Errand::new(asked, |app, changed| {
            changed.runs.into_iter().for_each(|run| app.report_run(run));
        });
        // Keys typed before this was on screen are no answer to it.
        self.typed_ahead.clear();
        self.open(Confirm::new(title, body, tr!("go on"), errand).by_key_alone());
    }

    fn rush(&mut self, target: Target, order: i64) {
        self.prepare(
            ask::RushSkill { target: target.clone(), order: Some(order) },
            |app, skill| match skill {
                Some(_) => {
                    PreviewDialog::open(app, ask::Preview { skill, ..ask::Preview::of(target) })
                }
                None => app.tell(Warn, tr!("No published skill rushes an order.")),
            },
        );
    }

    pub(super) fn add_order(&mut self) {
        let selected = self.selected_target().unwrap_or_default();
        let key = selected.key.clone();
        let form =
            Form::new((Action::AddOrder.spec().summary)(), tr!("record"), move |_, values| {
                let key = required(&values[0], tr!("Key"))?;
                let qty = required(&values[1], tr!("Quantity"))?;
                let asked = ask::AddOrder {
                    target: if key == selected.key { selected.clone() } else { Target::key(key) },
                    qty: Amount(
                        qty.parse()
                            .map_err(|_| anyhow::anyhow!(tr!("`{qty}` is no number", qty)))?,
                    ),
                    number: values[2].clone(),
                    due: optional(&values[3]),
                    supplier: None,
                    reason: None,
                };
                Ok(Some(Errand::new(asked, |app, order| app.announce(app.about_order(&order)))))
            });
        form.field(tr!("Key"), &key, "")
            .field(tr!("Quantity"), "", "")
            .field(tr!("Order number"), "", "")
            .field(tr!("Due"), "", &tr!("after its lead time"))
            .open(self);
    }

    pub(super) fn regroup_orders(&mut self) {
        self.order_book.group = match self.order_book.group {
            OrderGrouping::None => OrderGrouping::Order,
            OrderGrouping::Order => OrderGrouping::Supplier,
            OrderGrouping::Supplier => OrderGrouping::None,
        };
        self.data.orders.nav.rearrange(true);
    }
}

/// A bare value is the quantity.
fn input(typed: String) -> (String, String) {
    let (name, value) = typed.split_once('=').unwrap_or(("qty", &typed));
    (name.trim().to_owned(), value.trim().to_owned())
}

fn is_yes(word: &str) -> anyhow::Result<bool> {
    match word.to_lowercase().as_str() {
        "y" | "yes" | "是" => Ok(true),
        "n" | "no" | "否" => Ok(false),
        _ => anyhow::bail!(tr!("answer yes or no")),
    }
}
