//! Answers questions about projected parts, and keeps those that it has had to read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::read::{self, Book};
use super::stored;
use crate::data::graph::{Instance, View};
use crate::domain::bkn::Projection;
use crate::domain::projection::{Course, Dated, Part, Pegging, Period, movements};
use crate::domain::protocol::{Amount, Date, Fields, Movement, Stop};
use crate::support::words::{Text, text, tr};

/// Only so many of the earliest are listed.
const MAX_STOPS: usize = 1000;
/// Past so many, the parts that were read for one answer are not kept for the next.
const MAX_KEPT: usize = 20_000;

pub struct Lookout<'v> {
    view: &'v View<'v>,
    projection: &'v Arc<Projection>,
    /// None if nothing is stored yet.
    period: Option<Period>,
    /// With their own rows as the view has them.
    looked_at: HashMap<String, Part>,
    stored: HashMap<String, Part>,
    courses: HashMap<String, Result<Arc<Course>, Text>>,
}

impl<'v> Lookout<'v> {
    pub async fn new(view: &'v View<'v>) -> Result<Self> {
        let projection = view.network.projection.as_ref().with_context(|| {
            tr!("this workspace does not look ahead; add `projection` to config/signalbox.yaml")
        })?;
        let period = match &view.projected {
            Some(plant) => Some(plant.period),
            None => stored::basis(view.store).await?.map(|basis| basis.period),
        };
        let (looked_at, stored, courses) = Default::default();
        Ok(Self { view, projection, period, looked_at, stored, courses })
    }

    /// Reads the parts' own rows and orders anew, unless they have just been projected.
    pub async fn look_at(&mut self, instances: &[Instance], is_for_a_run: bool) -> Result<()> {
        let keys = Vec::from_iter(instances.iter().map(|instance| &instance.key));
        self.load(&keys).await?;
        if self.view.projected.is_some() {
            return Ok(());
        }
        let book = Book {
            object_type: &self.projection.object_type,
            moved: &HashMap::new(),
            is_for_a_run,
        };
        let mut orders = book.orders(self.view.store, Some(&keys)).await?;
        for (key, reading) in
            keys.into_iter().zip(read::rows(self.view, self.projection, instances, false).await?)
        {
            let mut part = self.stored.remove(key).unwrap_or_default();
            // Its lines were not read again, and may be what is wrong with it.
            let lacks_lines = part.components.is_empty() && self.projection.components.is_some();
            if !(lacks_lines && matches!(part.figures, Some(Err(_)))) {
                part.figures = reading.figures;
            }
            part.orders = orders.remove(key).unwrap_or_default();
            self.looked_at.insert(key.clone(), part);
        }
        Ok(())
    }

    pub async fn load(&mut self, keys: &[&String]) -> Result<()> {
        let lacking = Vec::from_iter(keys.iter().copied().filter(|key| self.part(key).is_none()));
        self.stored.extend(stored::parts(self.view.store, &lacking).await?);
        Ok(())
    }

    fn part(&self, key: &str) -> Option<&Part> {
        let projected = self.view.projected.as_ref().and_then(|plant| plant.parts.get(key));
        projected.or(self.looked_at.get(key)).or(self.stored.get(key))
    }

    /// Of a part that has been loaded or looked at.
    pub fn course(&self, key: &str) -> Result<Course, Text> {
        let found = self.part(key).zip(self.period);
        let (part, period) =
            found.ok_or_else(|| text!("it has not been projected yet; run `build`"))?;
        Course::of(part, period)
    }

    /// The demand that would wait for this part.
    pub async fn stops(&mut self, key: &str) -> Result<Vec<Stop>> {
        Ok(self.stops_of_each(&[key.to_owned()]).await?.pop().unwrap_or_default())
    }

    /// With as few reads for a batch of parts as for one. They are all loaded afterwards.
    pub async fn stops_of_each(&mut self, keys: &[String]) -> Result<Vec<Vec<Stop>>> {
        let peggings = keys.iter().map(|key| Pegging::from([key.clone()]));
        self.first_stops(peggings.collect(), MAX_STOPS).await
    }

    /// For any of these parts, or of the stored ones that are bought and run out.
    pub async fn all_stops(&mut self, mut keys: Vec<String>) -> Result<Vec<Stop>> {
        keys.extend(stored::bought_and_out(self.view.store).await?);
        Ok(self.first_stops(vec![Pegging::from(keys)], usize::MAX).await?.pop().unwrap_or_default())
    }

    /// Follows each one up to the top of the bill of materials, a level at a time.
    async fn follow(&mut self, peggings: &mut [Pegging]) -> Result<()> {
        if self.courses.len() > MAX_KEPT {
            (self.stored, self.courses) = Default::default();
        }
        loop {
            let wanted = Vec::from_iter(peggings.iter_mut().map(Pegging::wanted));
            let keys: HashSet<&String> = wanted.iter().flatten().collect();
            if keys.is_empty() {
                return Ok(());
            }
            self.load(&Vec::from_iter(keys)).await?;
            for (pegging, wanted) in peggings.iter_mut().zip(&wanted) {
                for key in wanted {
                    if !self.courses.contains_key(key) {
                        self.courses.insert(key.clone(), self.course(key).map(Arc::new));
                    }
                    if let (Some(part), Ok(course)) = (self.part(key), &self.courses[key]) {
                        pegging.take(key, part, course);
                    }
                }
            }
        }
    }

    async fn first_stops(
        &mut self,
        mut peggings: Vec<Pegging>,
        most: usize,
    ) -> Result<Vec<Vec<Stop>>> {
        self.follow(&mut peggings).await?;
        let mut found = Vec::from_iter(peggings.iter().map(Pegging::stops));
        found.iter_mut().for_each(|stops| stops.truncate(most));
        let mut rows: HashMap<(usize, String), Fields> = HashMap::new();
        for (list, demand) in self.projection.demand.iter().enumerate() {
            let of_list = found.iter().flatten().filter(|(row, _)| row.list == list);
            let keys = of_list.flat_map(|(row, _)| &row.key).map(ToString::to_string).collect();
            let Some(object_type) = &demand.of else { continue };
            let instances =
                self.view.by_keys(self.view.network.object_type(object_type)?, &keys).await?;
            rows.extend(instances.into_iter().map(|one| ((list, one.key), one.row)));
        }
        let today = self.period.unwrap_or_default().today;
        let stop = |(dated, via): (&Dated, _)| Stop {
            name: dated.title().to_owned(),
            date: dated.date.map_or(today, Date),
            qty: Amount(dated.qty),
            via,
            row: dated
                .key
                .as_ref()
                .and_then(|key| rows.get(&(dated.list, key.to_string())))
                .cloned()
                .unwrap_or_default(),
        };
        Ok(found.into_iter().map(|stops| stops.into_iter().map(&stop).collect()).collect())
    }

    pub async fn movements(&mut self, key: &str) -> Result<Vec<Movement>> {
        let (course, part) = (self.course(key)?, self.part(key).cloned().unwrap_or_default());
        self.load(&Vec::from_iter(part.assemblies.iter().map(|(line, _)| &line.0))).await?;
        Ok(movements(&part, &course, |assembly| self.course(assembly).ok()))
    }
}
