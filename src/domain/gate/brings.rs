//! Works out what an action brings, and what the data says of it later.

use std::time::Duration;

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::Worksheet;
use crate::domain::bkn::{AHEAD, LATE_ORDER};
use crate::domain::expr::{Expr, Overlay, Scope, decimal_of, json_number};
use crate::domain::ledger::{Change, Levels, Order};
use crate::domain::protocol::{Calendar, ChangeKind, Fields, Time, receipt, text_of};
use crate::domain::skill::{AWAITED, Brings, NEXT_ORDER};
use crate::support::clock;

/// For a contract with no `within`.
pub const SHOWN_WITHIN_DAYS: u32 = 3;

impl Worksheet {
    /// As it is known before the call. `snapshot` is the instance's scope, which later ones are
    /// compared with.
    pub fn order(&self, snapshot: &Fields, now: Time, calendar: Calendar) -> Option<Order> {
        let contract = self.skill.contract().ok()?;
        let brings = contract.brings.as_ref()?;
        let within: Option<Duration> = contract.follow.as_ref().and_then(|follow| follow.within);
        let lead_time = contract.lead_time.as_ref().and_then(|days| days.number(&self.scope).ok());
        let mut order = Order {
            cost: self.cost().ok(),
            placed_at: now,
            due: lead_time.and_then(|days| calendar.span(days)).map(|span| now.after(span)),
            shown_by: now.after(within.unwrap_or(calendar.day * SHOWN_WITHIN_DAYS)),
            ..Order::default()
        };
        self.complete(&mut order, &Fields::from_iter([("result".to_owned(), Value::Null)]));
        // Only a review knows the rule whose level stands for a `stock` that is not given.
        if brings.stock.is_some() {
            let scope = Overlay { above: snapshot, below: &self.scope };
            order.note_levels(levels(brings, &scope), now, calendar);
        }
        Some(order)
    }

    /// Adds what the reply tells. `names` are those of the calls, with `result`.
    pub fn complete(&self, order: &mut Order, names: &Fields) {
        let Some(brings) = self.skill.contract().ok().and_then(|found| found.brings.as_ref())
        else {
            return;
        };
        let scope = Overlay { above: names, below: &self.scope };
        let text = |written: &Option<Expr>| {
            let value = written.as_ref()?.value(&scope).ok()?;
            Some(text_of(&value)).filter(|text| !text.is_empty())
        };
        let qty = brings.qty.number(&scope).map(|qty| qty.max(Decimal::ZERO));
        // The data may have shown some of it while its call was in doubt.
        if let Some(qty) = qty.ok().filter(|qty| *qty != order.qty) {
            (order.qty, order.left) = (qty, qty);
        }
        let in_reply = || receipt(names.get("result")?, &self.inputs.clone().into());
        order.number = text(&brings.number).or_else(in_reply);
        order.supplier = text(&brings.supplier);
        let due = text(&brings.due).and_then(|date| clock::instant(&date));
        order.due = due.map(|due| Time(due.as_millisecond())).or(order.due);
    }

    fn of_instance(&self, name: &str) -> Option<&Value> {
        self.scope.get(self.skill.contract().ok()?.object_type.as_ref()?)?.get(name)
    }

    /// The awaited orders that its arithmetic took in. None if it does not count them.
    pub fn counted(&self) -> Option<Decimal> {
        let counts = self.skill.contract().ok()?.counts_awaited();
        self.of_instance(AWAITED).filter(|_| counts).and_then(decimal_of)
    }

    /// The earlier order that it makes come by `due`.
    pub fn rush(&self, due: Option<Time>) -> Option<Change> {
        let rushes = self.skill.contract().ok()?.brings.as_ref()?.rushes.as_ref()?;
        let late = self.scope.get(AHEAD).and_then(|ahead| ahead.get(LATE_ORDER));
        let next = late.filter(|late| !late.is_null()).or(self.of_instance(NEXT_ORDER));
        let order = next?["run"].as_i64()?;
        let change = Change { due, ..Change::new(order, ChangeKind::Rush) };
        (rushes.holds(&self.scope) == Ok(true)).then_some(change)
    }
}

pub fn levels(brings: &Brings, scope: &impl Scope) -> Levels {
    let figure = |written: &Option<Expr>| written.as_ref()?.number(scope).ok();
    Levels {
        stock: figure(&brings.stock),
        on_order: figure(&brings.on_order),
        daily_use: figure(&brings.daily_use),
        lasts: figure(&brings.lasts),
    }
}

/// What `order` is, in `follow` and in the steps of a change.
pub fn order_in_scope(order: &Order, result: &Value, reason: &str) -> Value {
    json!({
        "number": order.number,
        "qty": json_number(order.qty),
        "left": json_number(order.left),
        "due": order.due.map(|due| due.local("%F")),
        "result": result,
        "reason": reason,
    })
}
