//! An order: what an action brings, from when it is sent until it has arrived.

use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Event, Ledger, Refusal, Run};
use crate::domain::protocol::{Calendar, ChangeKind, Date, OrderStatus, Outcome, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    pub state: Progress,
    /// Below zero for what a cancellation or an amendment takes out of the source's figures.
    pub qty: Decimal,
    /// What is still to come.
    pub left: Decimal,
    pub cost: Option<Decimal>,
    pub number: Option<String>,
    pub supplier: Option<String>,
    pub placed_at: Time,
    pub due: Option<Time>,
    /// The day that the source's own row last had for it.
    pub due_in_source: Option<Date>,
    /// From then on, the data should show it.
    pub shown_by: Time,
    /// As the latest trusted snapshot had them.
    pub levels: Option<Levels>,
    pub sign: Sign,
    /// The source has had a figure for the part's stock on order.
    pub is_booked: bool,
    /// When the part runs out, going by `levels`.
    pub out_at: Option<Time>,
    /// It is not in the book, and stands for a change to another order until the data shows that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_correction: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Awaited,
    Open,
    Received,
    /// It has left stock on order early, and nothing came. The stock may yet be booked.
    Vanished,
    /// The same, for good. Only a person's word frees its cost.
    Dropped,
    Cancelled,
}

/// A part's figures in one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Levels {
    pub stock: Option<Decimal>,
    pub on_order: Option<Decimal>,
    pub daily_use: Option<Decimal>,
    /// The days until it runs out, where those are known better than from `daily_use`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasts: Option<Decimal>,
}

/// What the data has shown since an order was sent that may be the order.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    #[default]
    None,
    Weak,
    /// Stock has risen by half of its quantity or more.
    Strong,
}

/// What a run does to an earlier order, once it has taken effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    /// The run that placed it.
    pub order: i64,
    pub kind: ChangeKind,
    pub due: Option<Time>,
    /// These two are for an amendment.
    pub qty: Option<Decimal>,
    pub cost: Option<Decimal>,
    /// For a cancellation: the inputs with which the part is then ordered anew.
    pub anew: Vec<(String, String)>,
    pub reason: String,
}

/// What the data does not count yet, of one case's orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Awaited {
    pub coming: Decimal,
    /// It is cancelled, and the data still has it on order.
    pub withdrawn: Decimal,
}

impl Awaited {
    pub fn of(quantities: impl IntoIterator<Item = Decimal>) -> Self {
        let mut sum = Self::default();
        for qty in quantities {
            let side = if qty < Decimal::ZERO { &mut sum.withdrawn } else { &mut sum.coming };
            *side = side.saturating_add(qty.abs());
        }
        sum
    }

    /// Whoever asks for a further order knows of those that are coming, and wants it on top.
    pub fn net(self, is_extra: bool) -> Decimal {
        if is_extra { -self.withdrawn } else { self.coming - self.withdrawn }.normalize()
    }
}

impl Change {
    pub fn new(order: i64, kind: ChangeKind) -> Self {
        let (due, qty, cost, anew, reason) = Default::default();
        Self { order, kind, due, qty, cost, anew, reason }
    }
}

impl Order {
    pub fn is_over(&self) -> bool {
        !matches!(self.state, Progress::Awaited | Progress::Open)
    }

    /// One with no quantity only keeps its case alive.
    pub fn is_listed(&self) -> bool {
        self.qty > Decimal::ZERO && !self.is_correction
    }

    /// Later snapshots may still change it.
    pub fn is_followed(&self) -> bool {
        !self.is_over() || self.state == Progress::Vanished
    }

    /// But for being late, which rests on the time.
    pub fn status(&self) -> OrderStatus {
        match self.state {
            Progress::Awaited => OrderStatus::Awaited,
            Progress::Open => OrderStatus::Open,
            Progress::Received => OrderStatus::Received,
            Progress::Vanished | Progress::Dropped | Progress::Cancelled => OrderStatus::Cancelled,
        }
    }

    pub fn mark_seen(&mut self) {
        if self.state == Progress::Awaited {
            self.state = Progress::Open;
            self.take_off(Decimal::ZERO);
        }
    }

    pub(super) fn take_off(&mut self, received: Decimal) {
        self.left = (self.left - received).max(Decimal::ZERO);
        if self.left.is_zero() {
            self.state = Progress::Received;
        }
    }

    /// A date that a person or a rush has set since stands, until the source's own changes.
    pub fn note_due(&mut self, date: Date, calendar: Calendar) {
        let is_news = self.due_in_source.replace(date) != Some(date);
        if is_news && self.due.is_none_or(|due| calendar.date(due) != date) {
            self.due = Some(calendar.start_of(date));
        }
    }

    pub fn note_levels(&mut self, levels: Levels, now: Time, calendar: Calendar) {
        if self.levels == Some(levels) {
            return;
        }
        self.is_booked |= levels.on_order.is_some();
        let lasts = levels.stock.and_then(|stock| match levels.daily_use {
            _ if stock <= Decimal::ZERO => Some(Duration::ZERO),
            daily_use => calendar.span(levels.lasts.or_else(|| stock.checked_div(daily_use?))?),
        });
        (self.levels, self.out_at) = (Some(levels), lasts.map(|span| now.after(span)));
    }

    /// From when a person should look into why the data does not show it.
    pub fn missed_at(&self, calendar: Calendar) -> Option<Time> {
        let is_missed = self.state == Progress::Awaited && !self.is_correction;
        let by_now = match (self.is_booked, self.due) {
            (false, Some(due)) => calendar.day_after(due),
            // The next read of the source will show it, so there is only trouble if none comes.
            _ if self.sign > Sign::None => self.shown_by.after(self.shown_by.since(self.placed_at)),
            _ => self.shown_by,
        };
        is_missed.then_some(by_now)
    }
}

impl Run {
    /// It only changes an earlier order, and is no answer to a shortage.
    pub fn is_errand(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.kind != ChangeKind::Rush)
    }

    /// Its order, if that was placed or may have been.
    pub fn placed(&self) -> Option<&Order> {
        self.order.as_ref().filter(|_| self.outcome.is_done() || self.is_unsettled())
    }

    pub fn is_cancelled(&self) -> bool {
        self.order.as_ref().is_some_and(|order| order.state == Progress::Cancelled)
    }

    fn awaited(&self) -> Option<&Order> {
        self.placed().filter(|order| order.state == Progress::Awaited)
    }
}

impl Ledger {
    /// An order in doubt is left out, since it holds its case anyway.
    pub fn awaited(&self, case: Option<i64>) -> Awaited {
        let done = self.runs_of(case).filter(|run| run.outcome.is_done());
        Awaited::of(done.filter_map(Run::awaited).map(|order| order.qty))
    }

    /// While it does, the case outlives its alerts.
    pub fn awaits_an_order(&self, case: Option<i64>) -> bool {
        self.runs_of(case).any(|run| run.awaited().is_some())
    }

    /// The run that cancelled an order, unless a person has had the part handled since.
    pub fn left_to_people(&self, case: Option<i64>) -> Option<&Run> {
        let cancels =
            |run: &Run| run.change.as_ref().is_some_and(|change| change.kind == ChangeKind::Cancel);
        let mut done = self.runs_of(case).filter(|run| run.outcome.is_done());
        done.find(|run| cancels(run) || !run.is_errand()).filter(|run| cancels(run))
    }

    /// The order that a change is for, if it may be changed now.
    pub fn changeable(&self, change: &Change, is_by_hand: bool) -> Result<&Order, Refusal> {
        let run = self.run(change.order)?;
        let order = run.placed().filter(|order| order.is_listed());
        let order = order.ok_or(Refusal::NoOrder { run: run.id })?;
        run.require(&[Outcome::Verified, Outcome::Unverified])?;
        // Totals cannot tell a delivery from a cancellation in the ERP, and a person can.
        let is_a_correction = is_by_hand && change.kind == ChangeKind::Cancel;
        if order.state == Progress::Cancelled || (order.is_over() && !is_a_correction) {
            return Err(Refusal::OrderOver { run: run.id, status: order.status() });
        }
        Ok(order)
    }
}

/// What follows when `run` has taken effect.
pub(super) fn take_effect(ledger: &Ledger, run: &Run, now: Time) -> Vec<Event> {
    let mut events = Vec::new();
    let target = run.change.as_ref().and_then(|change| {
        let order = ledger.runs.get(&change.order)?.order.as_ref()?;
        Some((change, order)).filter(|_| order.state != Progress::Cancelled)
    });
    let mut correction = None;
    if let Some((change, before)) = target {
        let (id, after) = (change.order, changed(before, change));
        match after.cost {
            _ if after.state == Progress::Cancelled && after.qty == before.qty => {
                events.push(Event::Rebooked { run: id, part: None, stands: false });
            }
            Some(cost) if after.cost != before.cost => {
                events.push(Event::Repriced { run: id, cost })
            }
            _ => {}
        }
        let qty = unshown(before, &after, change.kind);
        if !qty.is_zero() {
            let Order { levels, is_booked, .. } = *before;
            let shown_by = now.after(before.shown_by.since(before.placed_at));
            let order = Order { qty, levels, placed_at: now, shown_by, ..Order::default() };
            correction = Some(Order { is_booked, is_correction: true, ..order });
        }
        let is_over = after.is_over();
        events.push(Event::Ordered { run: id, order: Box::new(after) });
        if is_over && before.state == Progress::Awaited {
            events.extend(super::follow::seen(id));
        }
    }
    // The data may have shown an order while its call was in doubt.
    let is_shown = run.order.as_ref().is_some_and(|order| order.state != Progress::Awaited);
    match correction {
        Some(order) => events.push(Event::Ordered { run: run.id, order: Box::new(order) }),
        None if run.is_errand() || is_shown => events.extend(super::follow::seen(run.id)),
        None => {}
    }
    events
}

/// By how much a change makes the source's figures wrong, until they show it.
fn unshown(before: &Order, after: &Order, kind: ChangeKind) -> Decimal {
    match (before.state, kind) {
        (Progress::Awaited, ChangeKind::Receive) if before.sign < Sign::Strong => before.left,
        (Progress::Open, ChangeKind::Cancel | ChangeKind::Amend) if before.is_booked => {
            after.left - before.left
        }
        _ => Decimal::ZERO,
    }
}

fn changed(before: &Order, change: &Change) -> Order {
    let mut order = Order { due: change.due.or(before.due), ..before.clone() };
    match change.kind {
        ChangeKind::Cancel => {
            // What has arrived stays bought.
            if before.state == Progress::Open && before.left < before.qty {
                order.qty = before.qty - before.left;
                order.cost = before.cost.map(|cost| (cost / before.qty * order.qty).round_dp(6));
            }
            (order.state, order.left) = (Progress::Cancelled, Decimal::ZERO);
        }
        ChangeKind::Amend => {
            (order.qty, order.cost) = (change.qty.unwrap_or(before.qty), change.cost);
            // A cut that was made in the ERP first has been taken for a delivery.
            let is_shown = order.qty == before.left || order.qty <= before.qty - before.left;
            order.take_off(match is_shown {
                true => before.left - before.left.min(order.qty),
                false => before.qty - order.qty,
            });
        }
        ChangeKind::Receive => order.take_off(before.left),
        ChangeKind::Chase | ChangeKind::Rush => {}
    }
    order
}
