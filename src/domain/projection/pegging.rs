//! Follows a shortage up the bill of materials, to the demand that would wait for it.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rust_decimal::Decimal;

use super::{Course, Dated, Part};

type Days = BTreeSet<usize>;

/// The caller looks up each part that it [wants](Self::wanted), until it wants none.
#[derive(Default)]
pub struct Pegging {
    reached: IndexMap<String, Reached>,
    /// Places in `reached`, of those that have news for their assemblies.
    pending: BTreeSet<usize>,
}

#[derive(Default)]
struct Reached {
    /// The component that first held it up. None for a part that is short itself.
    from: Option<usize>,
    /// The days on which work on it cannot begin.
    held: Days,
    /// Those on which demand for it then waits.
    waits: Days,
    rows: Vec<Dated>,
}

impl Pegging {
    pub fn from(short: impl IntoIterator<Item = String>) -> Self {
        let reached = IndexMap::from_iter(short.into_iter().map(|key| (key, Reached::default())));
        Self { pending: (0..reached.len()).collect(), reached }
    }

    pub fn wanted(&mut self) -> Vec<String> {
        let places = std::mem::take(&mut self.pending).into_iter();
        places.filter_map(|place| Some(self.reached.get_index(place)?.0.clone())).collect()
    }

    pub fn take(&mut self, key: &str, part: &Part, course: &Course) {
        let Some((place, _, reached)) = self.reached.get_full_mut(key) else { return };
        let waits = course.waits(reached.from.map(|_| &reached.held));
        if waits == reached.waits {
            return;
        }
        let is_waiting = |row: &&Dated| {
            row.qty > Decimal::ZERO && waits.contains(&course.period.day_of(row.date))
        };
        let rows = part.figures.iter().flatten().flat_map(|figures| &figures.demand);
        reached.rows = rows.filter(|row| row.key.is_some()).filter(is_waiting).cloned().collect();
        reached.waits.clone_from(&waits);
        for (line, _) in &part.assemblies {
            let entry = self.reached.entry(line.0.clone());
            let above = entry.index();
            let held =
                &mut entry.or_insert(Reached { from: Some(place), ..Reached::default() }).held;
            if !waits.is_subset(held) {
                held.extend(&waits);
                self.pending.insert(above);
            }
        }
    }

    /// Earliest first, each with the keys from the short part up to its own.
    pub fn stops(&self) -> Vec<(&Dated, Vec<String>)> {
        let mut stops = Vec::new();
        for (place, reached) in
            self.reached.values().enumerate().filter(|(_, one)| !one.rows.is_empty())
        {
            let way = std::iter::successors(Some(place), |place| self.reached[*place].from);
            let mut via = Vec::from_iter(
                way.filter_map(|place| Some(self.reached.get_index(place)?.0.clone())),
            );
            via.reverse();
            stops.extend(reached.rows.iter().map(|row| (row, via.clone())));
        }
        stops.sort_by_key(|(row, _)| (row.date, row.title()));
        stops
    }
}

impl Course {
    /// The days on which demand finds too little, if no work can begin on the `held` days. With
    /// none given, nothing more is ordered at all.
    fn waits(&self, held: Option<&Days>) -> Days {
        let (mut rises, mut made, mut is_held) =
            (self.rises().peekable(), Decimal::ZERO, held.is_none());
        let mut waits = Days::new();
        for (day, (level, demand)) in self.levels.iter().zip(&self.demand).enumerate() {
            if let Some((_, qty)) = rises.next_if(|(rise, _)| *rise == day) {
                match held.is_none_or(|held| held.contains(&self.start_for(day))) {
                    true => is_held = true,
                    false => made += qty,
                }
            }
            if is_held && *demand > Decimal::ZERO && level + made < Decimal::ZERO {
                waits.insert(day);
            }
        }
        waits
    }
}
