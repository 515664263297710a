//! The book of orders.

use super::{Context, Panel, Table, or_blank};
use crate::console::look::table::column;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Span, labels};
use crate::domain::protocol::{OrderGrouping, OrderRecord};
use crate::support::words::tr;

pub fn orders(context: Context) -> Panel {
    let (app, group) = (context.app, context.app.order_book.group);
    let list = &app.data.orders;
    // In a group, only the first row names what they share.
    let repeats =
        |order: &OrderRecord, of: OrderGrouping, shared: fn(&OrderRecord) -> &Option<String>| {
            let place = list.held().find(|(_, other)| other.id == order.id).map(|(place, _)| place);
            let above =
                place.filter(|place| *place > list.nav.top).and_then(|place| list.get(place - 1));
            group == of && above.is_some_and(|above| shared(above) == shared(order))
        };
    let number = |order: &OrderRecord| match repeats(order, OrderGrouping::Order, |one| &one.number)
    {
        true if order.number.is_some() => Faint.ink("  ┊"),
        _ => Plain.bold(order.title()),
    };
    let supplier =
        |order: &OrderRecord| match repeats(order, OrderGrouping::Supplier, |one| &one.supplier) {
            true => Faint.ink("  ┊"),
            false => Data.ink(or_blank(&order.supplier)),
        };
    let cost = |order: &OrderRecord| order.cost.map(|cost| cost.money(app.currency()));
    let standing = |order: &OrderRecord| -> Span {
        let remark = order.remark().map(|remark| Bad.bold(format!("! {remark}")));
        remark.unwrap_or_else(|| labels::order_status(order.status))
    };
    let this_year = app.now.local("%Y-");
    let due = |order: &OrderRecord| {
        let due = or_blank(&order.due);
        Muted.ink(due.strip_prefix(&this_year).unwrap_or(due))
    };
    let mut table = Table::new(context, list)
        .with(column(tr!("NUMBER")), number)
        .with(column(tr!("KEY")), |order| Plain.bold(&order.key))
        .with(column(tr!("NAME")).whole(10).optional(1), |order| Plain.ink(&order.name))
        .with(column(tr!("SUPPLIER")).whole(12).optional(2), supplier)
        .with(column(tr!("QTY")).right(), |order| Plain.ink(order.quantity()))
        .with(column(tr!("COST")).right().optional(3), |order| Warn.ink(or_blank(&cost(order))))
        .with(column(tr!("DUE")), due)
        .with(column(tr!("STATUS")).elastic(usize::MAX), standing);
    if list.held().any(|(_, order)| order.advice.is_some()) {
        table = table
            .with(column(tr!("ADVICE")).elastic(usize::MAX), |order| labels::advice(order.advice));
    }
    let panel = table.panel(tr!(
        "Nothing is on its way.\nEach order that is sent stays here until it has arrived."
    ));
    let notes = [
        (group == OrderGrouping::Order).then(|| tr!("by order")),
        (group == OrderGrouping::Supplier).then(|| tr!("by supplier")),
        app.order_book.all.then(|| tr!("with closed orders")),
    ];
    Panel {
        note: Muted.ink(Vec::from_iter(notes.into_iter().flatten()).join(" · ")).into(),
        ..panel
    }
}
