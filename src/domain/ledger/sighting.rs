//! Tells from a part's figures which of its orders the data shows, and which have arrived.

use rust_decimal::Decimal;

use super::{Levels, Order, Progress, Sign};
use crate::domain::protocol::{Calendar, Time};

/// One order, with what a snapshot has of it.
pub struct Sighting {
    pub order: Order,
    pub levels: Levels,
    /// Its contract's `seen` holds, or somebody's word says that the data has it.
    pub is_shown: bool,
    /// False if the source has it as a row of its own, so that totals have no say.
    pub goes_by_totals: bool,
    /// A person has told of it, so the data may have had it before the book did.
    pub is_by_hand: bool,
    /// What that row says is still to come.
    pub left: Option<Decimal>,
}

#[derive(Clone, Copy)]
pub struct Look {
    pub now: Time,
    /// The snapshot has all that the source held then, if that is known.
    pub read_at: Option<Time>,
    /// The part has no unresolved alert.
    pub has_recovered: bool,
    pub calendar: Calendar,
}

/// How a part's figures have moved since the last look. A blank on order counts as none.
#[derive(Clone, Copy)]
struct Movement {
    stock: Decimal,
    on_order: Decimal,
    now_on_order: Decimal,
}

/// Brings the orders of one part up to date. The oldest comes first.
pub fn follow_orders(sightings: &mut [Sighting], look: Look) {
    let mut rest = Vec::from_iter(sightings);
    // One movement shows one order, so those that go by the same figures are judged together.
    while let Some(first) = rest.first() {
        let figures = |one: &Sighting| (one.order.levels.unwrap_or(one.levels), one.levels);
        let (before, now) = figures(first);
        let mut alike = Vec::from_iter(rest.extract_if(.., |one| figures(one) == (before, now)));
        let on_order = |levels: Levels| levels.on_order.unwrap_or_default().max(Decimal::ZERO);
        let movement = Movement {
            stock: now.stock.zip(before.stock).map_or(Decimal::ZERO, |(a, b)| a.saturating_sub(b)),
            on_order: on_order(now) - on_order(before),
            now_on_order: on_order(now),
        };
        for Sighting { order, .. } in alike.iter_mut().map(|one| &mut **one) {
            if order.state == Progress::Vanished && before != now {
                let has_come = movement.stock == order.qty;
                order.state = if has_come { Progress::Received } else { Progress::Dropped };
            }
            order.sign = order.sign.max(sign(order, movement, look));
            order.note_levels(now, look.now, look.calendar);
        }
        let was_open = Vec::from_iter(alike.iter().map(|one| one.order.state == Progress::Open));
        let newly_booked = see(&mut alike, movement, look);
        receive(&mut alike, &was_open, movement, newly_booked, look);
    }
}

fn sign(order: &Order, movement: Movement, look: Look) -> Sign {
    let has_risen = movement.stock > Decimal::ZERO;
    // Where the stock is known and has not risen, it is the threshold that has moved.
    let has_no_figure = order.levels.is_none_or(|levels| levels.stock.is_none());
    if has_risen && movement.stock >= order.qty / Decimal::TWO {
        Sign::Strong
    } else if has_risen
        || movement.now_on_order > Decimal::ZERO
        || (has_no_figure && look.has_recovered)
    {
        Sign::Weak
    } else {
        Sign::None
    }
}

/// Gives the sum of the orders that this very movement has shown.
fn see(alike: &mut [&mut Sighting], movement: Movement, look: Look) -> Decimal {
    let is_awaited = |one: &Sighting| one.order.state == Progress::Awaited && one.goes_by_totals;
    let awaited = Vec::from_iter((0..alike.len()).filter(|place| is_awaited(alike[*place])));
    let quantities = Vec::from_iter(awaited.iter().map(|place| alike[*place].order.qty));
    // An earlier order may have been delivered in the same stretch.
    let open = alike.iter().map(|one| &one.order).filter(|order| order.state == Progress::Open);
    let delivered =
        open.map(|order| order.left).filter(|left| movement.stock > left / Decimal::TWO);
    let exact = [Decimal::ZERO, movement.stock].into_iter().chain(delivered);
    let mut exact = exact.map(|further| movement.on_order.saturating_add(further));
    let matched = exact.find_map(|rise| adding_up_to(&quantities, rise)).unwrap_or_default();

    let mut unexplained = movement.now_on_order - in_figures(alike);
    let (mut newly_booked, mut spare) = (Decimal::ZERO, movement.stock);
    for (place, Sighting { order, is_shown, goes_by_totals, is_by_hand, .. }) in
        alike.iter_mut().map(|one| &mut **one).enumerate()
    {
        if order.state != Progress::Awaited {
            continue;
        }
        let is_matched = matched.clone().any(|index| awaited[index] == place);
        let is_on_the_shelf = !order.is_booked && order.qty > Decimal::ZERO && order.qty <= spare;
        let was_there = *is_by_hand && order.qty > Decimal::ZERO && order.qty == unexplained;
        let is_in_totals =
            is_matched || is_on_the_shelf || was_there || has_had_time(order, movement, look);
        if was_there {
            unexplained = Decimal::ZERO;
        }
        if is_matched || is_on_the_shelf {
            (newly_booked, spare) = (newly_booked + order.qty, spare - order.qty);
        }
        if *is_shown || (*goes_by_totals && is_in_totals) {
            order.mark_seen();
        }
    }
    newly_booked
}

/// What the source should have on order, by the book.
fn in_figures(alike: &[&mut Sighting]) -> Decimal {
    let share = |Sighting { order, left, .. }: &Sighting| match order.state {
        Progress::Open if order.is_booked && left.is_none() => order.left,
        Progress::Awaited if order.is_correction => -order.qty.max(Decimal::ZERO),
        _ => Decimal::ZERO,
    };
    alike.iter().map(|one| share(one)).sum::<Decimal>().max(Decimal::ZERO)
}

/// The oldest few, or else any one. "At least so much" would take a colleague's order for ours.
fn adding_up_to(quantities: &[Decimal], rise: Decimal) -> Option<std::ops::Range<usize>> {
    let places = 0..quantities.len();
    let mut runs = places.clone().map(|end| 0..end + 1).chain(places.map(|one| one..one + 1));
    runs.find(|run| !rise.is_zero() && quantities[run.clone()].iter().sum::<Decimal>() == rise)
}

fn has_had_time(order: &Order, movement: Movement, look: Look) -> bool {
    let is_read_after = |time: Time| look.read_at.is_some_and(|read| read >= time);
    if order.qty < Decimal::ZERO {
        let is_gone = movement.on_order < Decimal::ZERO || movement.now_on_order < -order.qty;
        return is_gone || is_read_after(order.shown_by);
    }
    if order.is_correction {
        return order.sign == Sign::Strong || is_read_after(order.shown_by);
    }
    // One that is due sooner than the data is given to show it may show by its arrival.
    let has_arrived = |due: &Time| order.sign == Sign::Strong && *due < order.shown_by;
    match (order.sign, order.due.filter(|due| !order.is_booked || has_arrived(due))) {
        (Sign::None, _) => false,
        // Only its arrival can show it, and a small return is not that.
        (sign, Some(due)) => {
            is_read_after(due.before(look.calendar.day))
                || (sign == Sign::Strong && is_read_after(order.shown_by))
        }
        (_, None) => is_read_after(order.shown_by),
    }
}

fn receive(
    alike: &mut [&mut Sighting],
    was_open: &[bool],
    movement: Movement,
    newly_booked: Decimal,
    look: Look,
) {
    let is_unshown = |order: &&Order| order.is_correction && order.state == Progress::Awaited;
    let unshown = alike.iter().map(|one| &one.order).filter(is_unshown);
    let unshown: Decimal = unshown.map(|order| order.qty.max(Decimal::ZERO)).sum();
    let mut open = Vec::new();
    for (Sighting { order, left, .. }, was_open) in
        alike.iter_mut().map(|one| &mut **one).zip(was_open)
    {
        match left {
            _ if order.state != Progress::Open => {}
            Some(left) => order.take_off(order.left - *left),
            None if order.is_booked => {
                let may_vanish = order.left == order.qty && (*was_open || order.sign == Sign::None);
                open.push((order, may_vanish));
            }
            None if order.sign > Sign::None => order.take_off(order.left),
            None => {}
        }
    }
    open.sort_by_key(|(order, _)| order.due);
    let is_near = |due: Time| due.before(look.calendar.day) <= look.now;
    let mut fall = (newly_booked - movement.on_order).max(Decimal::ZERO);
    let mut risen = movement.stock;
    if let Some((order, _)) = open.iter_mut().find(|(order, _)| order.left == fall) {
        risen -= order.left;
        order.left -= std::mem::take(&mut fall);
    }
    // A new order hides the fall, so one that is due has also come if the stock rises by about as much.
    for (order, _) in open.iter_mut().filter(|(order, _)| order.due.is_some_and(is_near)) {
        let used = order.levels.and_then(|levels| levels.daily_use).unwrap_or_default();
        let hidden = used.saturating_mul(Decimal::TWO).min(order.left / Decimal::TWO);
        if risen > fall && risen.saturating_add(hidden) >= order.left {
            (risen, fall) = (risen - order.left, (fall - order.left).max(Decimal::ZERO));
            order.left = Decimal::ZERO;
        }
    }
    // Any other fall may be a colleague's order, so it counts only for those of ours that are due.
    for (order, _) in open.iter_mut().filter(|(order, _)| order.due.is_none_or(is_near)) {
        let received = fall.min(order.left);
        fall -= received;
        order.left -= received;
    }
    let ours: Decimal = open.iter().map(|(order, _)| order.left).sum();
    let mut excess = (ours - unshown - movement.now_on_order).max(Decimal::ZERO);
    for (order, may_vanish) in open {
        let received = excess.min(order.left);
        excess -= received;
        order.take_off(received);
        let has_come = movement.stock > Decimal::ZERO || order.due.is_some_and(is_near);
        if order.is_over() && may_vanish && !has_come {
            order.state = Progress::Vanished;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Orders are placed on day 0, and due on day 7. Each look is `DAY STOCK ON_ORDER`, with `-`
    /// for a blank. The part is short below 80.
    fn after(quantities: &[i64], looks: &str) -> String {
        let day = |days: u64| Time(0).after(Duration::from_hours(24 * days));
        let mut sightings = Vec::new();
        for (place, text) in looks.split(", ").enumerate() {
            let words = Vec::from_iter(text.split(' '));
            let [stock, on_order] = [words[1], words[2]].map(|word| word.parse().ok());
            let (levels, now) =
                (Levels { stock, on_order, ..Levels::default() }, day(words[0].parse().unwrap()));
            for &qty in quantities.iter().filter(|_| place == 0) {
                let (qty, due) = (Decimal::from(qty), Some(day(7)));
                let order = Order { qty, left: qty, due, shown_by: day(3), ..Order::default() };
                let (is_shown, goes_by_totals, is_by_hand, left) = (false, true, false, None);
                sightings.push(Sighting {
                    order,
                    levels,
                    is_shown,
                    goes_by_totals,
                    is_by_hand,
                    left,
                });
            }
            sightings.iter_mut().for_each(|one| one.levels = levels);
            let (read_at, has_recovered) = (Some(now), stock >= Some(80.into()));
            let look = Look { now, read_at, has_recovered, calendar: Calendar::default() };
            follow_orders(&mut sightings, look);
        }
        let told = |one: &Sighting| format!("{:?} {}", one.order.state, one.order.left);
        Vec::from_iter(sightings.iter().map(told)).join(", ")
    }

    #[test]
    fn totals_show_an_order_by_one_rule() {
        for (quantities, looks, expected) in [
            (&[65][..], "0 15 0, 1 10 65", "Open 65"),
            (&[65], "0 15 0, 1 45 35", "Open 35"),
            (&[65], "0 15 0, 1 80 0", "Received 0"),
            (&[65], "0 15 -, 1 15 65", "Open 65"),
            // A colleague's order, and a return.
            (&[65], "0 15 0, 1 15 100, 2 15 0", "Awaited 65"),
            (&[401], "0 79 0, 1 81 0, 2 79 0", "Awaited 401"),
            (&[65], "0 15 0, 1 10 165, 3 5 165", "Open 65"),
            (&[65], "0 15 0, 9 5 0", "Awaited 65"),
            (&[65, 65], "0 15 0, 1 15 65", "Open 65, Awaited 65"),
            (&[65, 5], "0 15 0, 1 15 70", "Open 65, Open 5"),
            (&[65, 5], "0 15 0, 1 15 65, 2 75 5", "Received 0, Open 5"),
            // A colleague's delivery is not ours.
            (&[65], "0 15 20, 1 15 85, 2 30 65", "Open 65"),
            (&[65], "0 15 20, 1 15 85, 7 40 55", "Open 35"),
            (&[65], "0 15 0, 1 15 65, 7 80 40", "Received 0"),
            // It is cancelled in the ERP, or received in two commits.
            (&[65], "0 15 0, 1 15 65, 2 15 0, 3 10 0", "Dropped 0"),
            (&[65], "0 15 0, 1 15 65, 2 15 0, 2 80 0", "Received 0"),
            // With no figure for stock on order.
            (&[65], "0 15 -, 1 210 -", "Received 0"),
            (&[65], "0 15 -, 1 17 -, 4 12 -", "Awaited 65"),
            (&[65], "0 15 -, 4 70 -", "Received 0"),
            (&[65], "0 15 -, 9 0 -", "Awaited 65"),
            (&[-650, 65], "0 15 650, 1 15 65", "Received 0, Open 65"),
        ] {
            assert_eq!(after(quantities, looks), expected, "{quantities:?} by {looks}");
        }
    }
}
