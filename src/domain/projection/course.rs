//! One part's level, day by day, and what follows from it.

use rust_decimal::Decimal;

use super::{Figures, MAX_LEVELS, MAX_QUANTITY, Part, Period};
use crate::domain::protocol::{Advice, AdviceKind, Ahead, Amount, Curve};
use crate::support::words::{Text, text};

/// Nobody wants to be told to move a delivery back by a day or two.
const PUSH_OUT_DAYS: usize = 7;

/// The vectors have a figure for each day of the period.
#[derive(Clone)]
pub struct Course {
    pub period: Period,
    pub on_hand: Decimal,
    pub floor: Decimal,
    pub lead_time: usize,
    pub daily_use: Decimal,
    /// By day, and whatever their dates.
    pub supplies: Vec<Supply>,
    on_order: Option<Decimal>,
    /// All that goes out on that day.
    pub(super) demand: Vec<Decimal>,
    /// At the end of that day, with nothing more ordered.
    pub(super) levels: Vec<Decimal>,
    /// The floor, and the demand so far, less what is on hand.
    lacking: Vec<Decimal>,
    /// The most that has been lacking up to that day.
    peaks: Vec<Decimal>,
    all_supply: Decimal,
}

#[derive(Clone, Default)]
pub struct Supply {
    pub day: usize,
    /// As it was given, even if that is in the past.
    pub date: Option<i32>,
    pub qty: Decimal,
    pub name: String,
    pub supplier: Option<String>,
    /// It is a row of the source.
    pub is_row: bool,
    pub is_awaited: bool,
    /// The run that placed it, if it is ours.
    pub run: Option<i64>,
}

impl Course {
    /// The error says why the part is not evaluated.
    pub fn of(part: &Part, period: Period) -> Result<Self, Text> {
        if let Some(parts) = &part.in_loop {
            return Err(text!("the bill of materials has a loop: {parts}", parts));
        }
        if part.level() >= MAX_LEVELS {
            return Err(text!(
                "the bill of materials has more than {most} levels",
                most = MAX_LEVELS
            ));
        }
        let figures = part.figures.as_ref().ok_or_else(|| text!("it has no row"))?;
        let figures = figures.as_ref().map_err(Text::clone)?;
        let Figures { on_hand, floor, lead_time, daily_use, .. } = *figures;
        let rows = figures.supply.iter().flatten().chain(&figures.demand).map(|row| row.qty);
        let mut all = rows.chain([on_hand, floor, daily_use]).chain(part.taken.iter().copied());
        let ours = part.orders.iter().map(|order| order.qty);
        let most = Decimal::from(MAX_QUANTITY);
        if all.by_ref().chain(ours).any(|qty| !qty.is_zero() && qty.abs() >= most) {
            return Err(text!("a quantity is over the limit of 10^15"));
        }

        let mut demand = part.taken.clone();
        demand.resize(period.horizon + 1, Decimal::ZERO);
        for row in &figures.demand {
            demand.get_mut(period.day_of(row.date)).into_iter().for_each(|sum| *sum += row.qty);
        }
        demand[1..].iter_mut().for_each(|sum| *sum += daily_use);
        let supplies = supplies(part, figures, period);
        let (mut lacking, mut levels) =
            (Vec::with_capacity(demand.len()), Vec::with_capacity(demand.len()));
        let (mut left, mut delivered, mut due) =
            (on_hand, Decimal::ZERO, supplies.iter().peekable());
        for (day, demand) in demand.iter().enumerate() {
            left -= demand;
            while let Some(supply) = due.next_if(|supply| supply.day == day) {
                delivered += supply.qty;
            }
            lacking.push(floor - left);
            levels.push(left + delivered);
        }
        let peak = |most: &mut Decimal, lacking: &Decimal| {
            *most = (*most).max(*lacking);
            Some(*most)
        };
        Ok(Self {
            peaks: lacking.iter().scan(Decimal::MIN, peak).collect(),
            all_supply: supplies.iter().map(|supply| supply.qty).sum(),
            on_order: figures.supply.as_ref().map(|rows| rows.iter().map(|row| row.qty).sum()),
            period,
            on_hand,
            floor,
            lead_time,
            daily_use,
            supplies,
            demand,
            levels,
            lacking,
        })
    }

    /// What must be ordered for the days up to this one. An order that comes too late is pulled in,
    /// and not placed again, so all supply counts.
    fn required(&self, day: usize) -> Decimal {
        (self.lacking[day.min(self.period.horizon)] - self.all_supply).max(Decimal::ZERO)
    }

    /// Each day on which more is required than ever before, and how much more.
    pub(super) fn rises(&self) -> impl Iterator<Item = (usize, Decimal)> {
        let mut most = self.all_supply;
        self.lacking.iter().enumerate().filter_map(move |(day, &lacking)| {
            let rise = lacking - most;
            most = most.max(lacking);
            (rise > Decimal::ZERO).then_some((day, rise))
        })
    }

    /// When work must begin on what is required on `day`.
    pub(super) fn start_for(&self, day: usize) -> usize {
        day.saturating_sub(self.lead_time)
    }

    /// How much must be begun on each day that has any.
    pub(super) fn starts(&self) -> Vec<(usize, Decimal)> {
        let mut starts: Vec<(usize, Decimal)> = Vec::new();
        for (day, qty) in self.rises() {
            match starts.last_mut() {
                Some((last, sum)) if *last == self.start_for(day) => *sum += qty,
                _ => starts.push((self.start_for(day), qty)),
            }
        }
        starts
    }

    pub fn ahead(&self) -> Ahead {
        let below = |limit| self.levels.iter().position(|level| *level < limit);
        let (short, out) = (below(self.floor), below(Decimal::ZERO));
        let most = self.peaks[self.period.horizon].max(Decimal::ZERO);
        let amount = |qty: Decimal| Amount(qty.max(Decimal::ZERO).normalize());
        Ahead {
            short_on: short.map(|day| self.period.date_of(day)),
            out_on: out.map(|day| self.period.date_of(day)),
            need: amount(self.required(self.lead_time)),
            total: amount(self.required(self.period.horizon)),
            late: amount(
                self.in_turn().map(|(supply, before)| self.late_part(supply, before)).sum(),
            ),
            spare: amount(self.all_supply - most),
            short_in: short.map(|day| day as i32),
            out_in: out.map(|day| day as i32),
            on_order: self.on_order.map(|sum| Amount(sum.normalize())),
        }
    }

    /// Each supply, with the sum of those that are used before it.
    fn in_turn(&self) -> impl Iterator<Item = (&Supply, Decimal)> {
        self.supplies.iter().scan(Decimal::ZERO, |sum, supply| {
            Some((supply, std::mem::replace(sum, *sum + supply.qty)))
        })
    }

    /// How much of it is needed before it is due.
    fn late_part(&self, supply: &Supply, before: Decimal) -> Decimal {
        let needed = self.peaks[..supply.day.min(self.peaks.len())].last();
        needed.map_or(Decimal::ZERO, |needed| (needed - before).min(supply.qty).max(Decimal::ZERO))
    }

    /// Each supply, with what to do about it.
    pub fn advice(&self) -> impl Iterator<Item = (&Supply, Option<Advice>)> {
        self.in_turn().map(|(supply, before)| {
            let needed = Some(self.peaks.partition_point(|peak| *peak <= before))
                .filter(|day| *day <= self.period.horizon);
            let action = match needed {
                _ if supply.qty <= Decimal::ZERO || supply.date.is_none() => None,
                Some(day) if day < supply.day => Some(AdviceKind::PullIn),
                // Nobody moves back what is overdue, or what they have only just sent for.
                Some(_) if supply.is_awaited || supply.date < Some(self.period.today.0) => None,
                Some(day) if day >= supply.day + PUSH_OUT_DAYS => Some(AdviceKind::PushOut),
                // What is due after the horizon may be for demand that lies there too.
                None if supply.day <= self.period.horizon => Some(AdviceKind::Cancel),
                _ => None,
            };
            let needed_on = needed.map(|day| self.period.date_of(day));
            (supply, action.map(|action| Advice { action, needed_on }))
        })
    }

    /// The first order that is overdue, or due after it is needed.
    pub fn late_order(&self) -> Option<&Supply> {
        let is_overdue = |supply: &Supply| supply.date.is_some_and(|due| due < self.period.today.0);
        let is_late = |(supply, before): &(&Supply, Decimal)| {
            !supply.name.is_empty()
                && (is_overdue(supply) || !self.late_part(supply, *before).is_zero())
        };
        self.in_turn().find(is_late).map(|(supply, _)| supply)
    }

    /// The first order that is due after it is needed.
    pub fn needed_sooner(&self) -> Option<&Supply> {
        let mut all = self.in_turn();
        all.find(|(supply, before)| !self.late_part(supply, *before).is_zero()).map(|found| found.0)
    }

    /// How much supply could fall away before something must be ordered today. Below zero if it must be.
    pub fn margin(&self) -> Decimal {
        self.all_supply - self.lacking[self.lead_time.min(self.period.horizon)]
    }

    /// Whether the stock is gone while something is still to come.
    pub fn runs_out_first(&self) -> bool {
        let out = self.levels.iter().position(|level| *level < Decimal::ZERO);
        out.zip(self.supplies.last()).is_some_and(|(out, last)| out < last.day)
    }

    /// How much of what is on hand its own demand takes before an order could come.
    pub fn needed_of_stock(&self) -> Decimal {
        let lowest = self.levels.iter().take(self.lead_time + 1).min();
        lowest.map_or(Decimal::ZERO, |lowest| self.on_hand - lowest).max(Decimal::ZERO)
    }

    pub fn curve(&self) -> Curve {
        let amount = |qty: Decimal| Amount(qty.normalize());
        let beyond_use = |(day, qty): (usize, &Decimal)| {
            let dated = if day == 0 { *qty } else { qty - self.daily_use };
            (dated > Decimal::ZERO).then(|| (day, amount(dated)))
        };
        let of_day = |same: &[Supply]| (same[0].day, amount(same.iter().map(|one| one.qty).sum()));
        Curve {
            ahead: self.ahead(),
            today: self.period.today,
            floor: amount(self.floor),
            levels: self.levels.iter().copied().map(amount).collect(),
            deliveries: self.supplies.chunk_by(|a, b| a.day == b.day).map(of_day).collect(),
            demands: self.demand.iter().enumerate().filter_map(beyond_use).collect(),
        }
    }
}

/// The source's, with our own book held against them.
fn supplies(part: &Part, figures: &Figures, period: Period) -> Vec<Supply> {
    let mut all = Vec::from_iter(figures.supply.iter().flatten().map(|row| Supply {
        day: period.day_of(row.date),
        date: row.date,
        qty: row.qty,
        name: row.title().to_owned(),
        supplier: row.supplier.as_deref().map(str::to_owned),
        is_row: row.key.is_some(),
        ..Supply::default()
    }));
    all.sort_by_key(|supply| supply.day);
    let ours = |order: &super::Booked| Supply {
        // With no date of its own, it is not expected sooner than any other order.
        day: order.due.map_or(figures.lead_time, |due| period.day_of(Some(due))),
        date: order.due,
        qty: order.qty,
        name: order.number.clone().unwrap_or_else(|| format!("#{}", order.run)),
        supplier: order.supplier.clone(),
        is_row: false,
        is_awaited: true,
        run: Some(order.run),
    };
    for order in part.orders.iter().filter(|order| order.qty > Decimal::ZERO) {
        let place = |fits: &dyn Fn(&Supply) -> bool| {
            all.iter().position(|row| row.is_row && row.run.is_none() && fits(row))
        };
        let by_qty = || place(&|row| !order.is_awaited && row.qty == order.qty);
        match place(&|row| Some(&row.name) == order.number.as_ref()).or_else(by_qty) {
            Some(place) => all[place].run = Some(order.run),
            None if order.is_awaited => all.push(ours(order)),
            // The source has it only within a total, and our book knows when it comes.
            None => {
                let is_total = |supply: &&mut Supply| {
                    !supply.is_row && supply.date.is_none() && supply.run.is_none()
                };
                let total = all.iter_mut().find(is_total).filter(|total| total.qty > Decimal::ZERO);
                if let Some(total) = total.filter(|_| order.due.is_some()) {
                    let qty = order.qty.min(total.qty);
                    total.qty -= qty;
                    all.push(Supply { qty, is_awaited: false, ..ours(order) });
                }
            }
        }
    }
    // What is cancelled comes off a supply of just that size, or else off the latest.
    for order in part.orders.iter().filter(|order| order.qty < Decimal::ZERO && order.is_awaited) {
        let mut left = -order.qty;
        let mut theirs = Vec::from_iter(all.iter_mut().filter(|one| one.run.is_none()).rev());
        theirs.sort_by_key(|supply| supply.qty != left);
        for supply in theirs {
            let taken = left.min(supply.qty).max(Decimal::ZERO);
            (left, supply.qty) = (left - taken, supply.qty - taken);
        }
    }
    all.retain(|supply| !supply.qty.is_zero());
    all.sort_by_key(|supply| supply.day);
    all
}
