//! Passes what each assembly must make down the bill of materials, and only beneath what changed.

use indexmap::IndexMap;
use rust_decimal::Decimal;

use super::{Booked, Course, Figures, Line, Part, Period, share};
use crate::support::words::Text;

/// How many of a loop's parts its message names.
const NAMED: usize = 12;

/// Some or all of the parts.
#[derive(Default)]
pub struct Plant {
    pub period: Period,
    pub parts: IndexMap<String, Part>,
}

/// What the data says of a part now. The default stands for one that is gone.
#[derive(Clone, Default)]
pub struct Reading {
    pub figures: Option<Result<Figures, Text>>,
    pub orders: Vec<Booked>,
    pub components: Vec<Line>,
}

/// What a part's components have been told of it.
#[derive(Default, PartialEq)]
struct Told {
    starts: Vec<(usize, Decimal)>,
    /// None if they do not have it among their assemblies.
    level: Option<usize>,
}

impl Plant {
    /// It must hold every stored part beneath the changed ones, by their old lines and their new.
    /// Gives the keys of the parts that are now different.
    pub fn update(&mut self, changed: Vec<(String, Reading)>) -> Vec<String> {
        let mut told = Vec::from_iter(self.parts.iter().map(|_| None));
        for (key, Reading { figures, orders, components }) in changed {
            let place = self.place_of(&key, &mut told);
            let part = &self.parts[place];
            if (&part.figures, &part.orders, &part.components) == (&figures, &orders, &components) {
                continue;
            }
            self.touch(place, &mut told);
            if self.parts[place].components != components {
                self.tell(place, Told::default(), &mut told);
                components.iter().for_each(|line| _ = self.place_of(&line.0, &mut told));
            }
            let part = &mut self.parts[place];
            (part.figures, part.orders, part.components) = (figures, orders, components);
        }
        let groups = self.groups_from_the_top();
        for group in &groups {
            let names = self.loop_among(group);
            for &place in group {
                if self.parts[place].in_loop != names {
                    self.touch(place, &mut told);
                    self.parts[place].in_loop.clone_from(&names);
                }
            }
            for &place in group {
                if told[place].is_some() {
                    self.tell(place, self.news_of(place), &mut told);
                }
            }
        }
        let mut touched = Vec::new();
        for ((key, part), _) in self.parts.iter_mut().zip(told).filter(|(_, told)| told.is_some()) {
            let last = part.taken.iter().rposition(|qty| !qty.is_zero());
            part.taken.truncate(last.map_or(0, |last| last + 1));
            part.assemblies.sort_by(|(a, _), (b, _)| (&a.0, a.1).cmp(&(&b.0, b.1)));
            touched.push(key.clone());
        }
        touched
    }

    fn place_of(&mut self, key: &str, told: &mut Vec<Option<Told>>) -> usize {
        self.parts.get_index_of(key).unwrap_or_else(|| {
            told.push(None);
            self.parts.insert_full(key.to_owned(), Part::default()).0
        })
    }

    fn news_of(&self, place: usize) -> Told {
        let part = &self.parts[place];
        if part.components.is_empty() {
            return Told::default();
        }
        let starts = Course::of(part, self.period).map(|course| course.starts());
        Told { starts: starts.unwrap_or_default(), level: Some(part.level()) }
    }

    /// To be called before a part is changed, while it still gives what its components were told.
    fn touch(&self, place: usize, told: &mut [Option<Told>]) {
        told[place].get_or_insert_with(|| self.news_of(place));
    }

    /// Takes what a part's components were told off them, and puts `news` in its place.
    fn tell(&mut self, place: usize, news: Told, told: &mut [Option<Told>]) {
        if told[place].as_ref() == Some(&news) {
            return;
        }
        let lines = self.parts[place].components.iter();
        let lines = Vec::from_iter(
            lines.filter_map(|line| Some((self.parts.get_index_of(&line.0)?, line.1))),
        );
        lines.iter().for_each(|(component, _)| self.touch(*component, told));
        let old = told[place].take().unwrap_or_default();
        let key = self.parts.get_index(place).map(|(key, _)| key.clone()).unwrap_or_default();
        for &(component, per) in &lines {
            let component = &mut self.parts[component];
            component.taken.reserve_exact((self.period.horizon + 1) - component.taken.len());
            component.taken.resize(self.period.horizon + 1, Decimal::ZERO);
            old.starts.iter().for_each(|(day, qty)| component.taken[*day] -= share(*qty, per));
            news.starts.iter().for_each(|(day, qty)| component.taken[*day] += share(*qty, per));
            if old.level.is_some() && old.level != news.level {
                component.assemblies.retain(|(line, _)| line.0 != key);
            }
        }
        for (component, per) in lines.into_iter().filter(|_| old.level != news.level) {
            let line = news.level.map(|level| (Line(key.clone(), per), level));
            self.parts[component].assemblies.extend(line);
        }
        told[place] = Some(news);
    }

    fn loop_among(&self, group: &[usize]) -> Option<String> {
        let (key, first) = self.parts.get_index(group[0])?;
        if group.len() == 1 && !first.components.iter().any(|line| line.0 == *key) {
            return None;
        }
        let keys = group.iter().filter_map(|place| self.parts.get_index(*place));
        let mut keys = Vec::from_iter(keys.map(|(key, _)| key.as_str()));
        keys.sort_unstable();
        if keys.len() > NAMED {
            keys.splice(NAMED.., ["…"]);
        }
        Some(keys.join(", "))
    }

    /// Assemblies come before their components, and the parts of a loop are one group. This is
    /// Kosaraju's method, with no recursion, as a bill may be of any depth.
    fn groups_from_the_top(&self) -> Vec<Vec<usize>> {
        let places = |part: &Part| {
            Vec::from_iter(
                part.components.iter().filter_map(|line| self.parts.get_index_of(&line.0)),
            )
        };
        let mut below = Vec::from_iter(self.parts.values().map(places));
        let mut above = vec![Vec::new(); below.len()];
        for (place, components) in below.iter().enumerate() {
            components.iter().for_each(|component| above[*component].push(place));
        }
        let (mut finished, mut is_met) = (Vec::new(), vec![false; below.len()]);
        let meet =
            |is_met: &mut [bool], place: &usize| !std::mem::replace(&mut is_met[*place], true);
        for first in 0..below.len() {
            let mut path = Vec::from_iter(meet(&mut is_met, &first).then_some(first));
            while let Some(&last) = path.last() {
                match below[last].pop() {
                    Some(next) => path.extend(meet(&mut is_met, &next).then_some(next)),
                    None => finished.extend(path.pop()),
                }
            }
        }
        is_met.fill(false);
        let mut groups = Vec::new();
        for first in finished.into_iter().rev() {
            let mut group = Vec::from_iter(meet(&mut is_met, &first).then_some(first));
            let mut done = 0;
            while let Some(&next) = group.get(done) {
                group.extend(above[next].iter().filter(|place| meet(&mut is_met, place)));
                done += 1;
            }
            groups.extend((!group.is_empty()).then_some(group));
        }
        groups
    }
}
