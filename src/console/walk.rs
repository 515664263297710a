//! A walk through the network, from one instance or skill to the next.

use super::app::App;
use super::data::Element;
use super::view::{Pane, View};
use crate::domain::protocol::{Target, Window, ask};

#[derive(Clone, PartialEq)]
pub enum Place {
    Instance(Target),
    Skill(String),
}

impl Place {
    pub fn name(&self) -> &str {
        match self {
            Self::Instance(target) => &target.key,
            Self::Skill(skill) => skill,
        }
    }
}

#[derive(Default)]
pub struct Walk {
    pub here: Option<Place>,
    /// Among the places that `here` leads to.
    pub cursor: usize,
    /// The way back: each place, with the cursor that it had.
    pub trail: Vec<(Place, usize)>,
}

impl Walk {
    pub fn from(target: Option<Target>) -> Self {
        Self { here: target.map(Place::Instance), ..Self::default() }
    }

    pub fn step_back(&mut self) {
        if let Some((place, cursor)) = self.trail.pop() {
            self.here = Some(place);
            self.cursor = cursor;
        }
    }
}

impl App {
    /// The neighbours and then the skills of an instance, or what is bound to a skill.
    pub fn ways_on(&self) -> Vec<Place> {
        if let Some(skill) = self.data.skill.get() {
            return skill.bound.keys.iter().map(|key| Place::Instance(Target::key(key))).collect();
        }
        let neighbours =
            self.data.neighbourhood.get().into_iter().flat_map(|centre| &centre.neighbours);
        let mut places: Vec<Place> = neighbours
            .map(|neighbour| Place::Instance(Target::new(&neighbour.object_type, &neighbour.key)))
            .collect();
        if let Some(set) = self.data.candidates.get() {
            places.extend(
                set.candidates.iter().map(|candidate| Place::Skill(candidate.skill.clone())),
            );
            places.extend(set.excluded.iter().map(|excluded| Place::Skill(excluded.skill.clone())));
        }
        places
    }

    pub(super) fn walk_from_selection(&mut self) {
        self.show(View::Network);
        self.focus = Pane::Graph;
    }

    /// In the list of the network, it starts at the first instance of the selected type.
    pub(super) fn walk_on(&mut self) {
        if self.focus == Pane::Graph {
            let next = self.ways_on().into_iter().nth(self.walk.cursor);
            if let Some(left) = next.and_then(|next| self.walk.here.replace(next)) {
                self.walk.trail.push((left, std::mem::take(&mut self.walk.cursor)));
            }
            return;
        }
        let object_type = match self.data.network.selected() {
            Some(Element::Type(kind, _)) => kind.id.clone(),
            Some(Element::Relation(relation)) => relation.source.clone(),
            Some(Element::Rule(rule)) => rule.object_type.clone(),
            None => return,
        };
        let (object_type, window) = (Some(object_type), Window::first(1));
        self.prepare(ask::Bindings { object_type, filter: String::new(), window }, |app, page| {
            if let Some(row) = page.rows.first() {
                app.walk = Walk::from(Some(Target::new(&row.object_type, &row.key)));
            }
            if app.view == View::Network {
                app.focus = Pane::Graph;
            }
        });
    }
}
