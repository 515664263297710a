//! Which instance the route and the trace are about, when that is not the one under the cursor.

use std::collections::BTreeSet;
use std::time::Duration;

use super::app::App;
use super::view::View;
use crate::domain::protocol::{Stage, Target, Time};

/// After a run is told, its route stays for as long as so many of its steps took.
const LINGERING_STEPS: u32 = 20;
const FLASH: Duration = Duration::from_secs(2);

/// An instance that was just acted on.
pub struct Spotlight {
    target: Target,
    holds_route: bool,
    /// When it lets go of the route, once its run is told.
    pub until: Option<Time>,
}

/// Where the drawn route leads, and where it led before the latest change.
#[derive(Default)]
pub struct Points {
    key: String,
    bound: BTreeSet<String>,
    skill: Option<String>,
    pub former: Option<String>,
    /// A change stands out until then.
    pub flashes_until: Option<Time>,
}

impl App {
    pub fn watch(&mut self, target: Target) {
        self.spotlight = Some(Spotlight { target, holds_route: true, until: None });
    }

    /// While its run unfolds, the instance just acted on; else the selected one.
    pub fn route_subject(&self) -> Option<Target> {
        let held = self.spotlight.as_ref().filter(|spotlight| spotlight.holds_route);
        held.map(|spotlight| spotlight.target.clone()).or_else(|| self.selected_target())
    }

    /// The instance whose newest run is traced in place of the selected alert's.
    pub fn watched(&self) -> Option<Target> {
        let has_own_run = self.selected_alert().is_some_and(|alert| alert.run.is_some());
        let spotlight =
            self.spotlight.as_ref().filter(|spotlight| spotlight.holds_route || !has_own_run);
        spotlight.map(|spotlight| spotlight.target.clone())
    }

    /// After a send, the cursor goes on to the next alert to act on. The tour leads it itself.
    pub fn move_on_from(&mut self, sent: Target) {
        if self.view != View::Alerts || self.tour.running {
            return;
        }
        let alerts = &mut self.data.alerts;
        let open = alerts.held().filter(|(_, alert)| alert.stage == Some(Stage::ToAct));
        let places: Vec<usize> =
            open.filter(|(_, alert)| alert.target() != sent).map(|(place, _)| place).collect();
        let next = places.iter().find(|place| **place > alerts.nav.cursor).or(places.first());
        alerts.nav.cursor = next.copied().unwrap_or(alerts.nav.cursor);
        self.watch(sent);
    }

    pub(super) fn move_spotlight(&mut self) {
        let (now, is_busy) = (self.now, self.is_working());
        let lingering = self.pace() * LINGERING_STEPS;
        if let Some(spotlight) = self.spotlight.as_mut().filter(|spotlight| spotlight.holds_route) {
            spotlight.until = (!is_busy).then(|| spotlight.until.unwrap_or(now.after(lingering)));
            spotlight.holds_route = spotlight.until.take_if(|until| *until <= now).is_none();
        }
        self.follow_newest_run();

        self.points.flashes_until.take_if(|until| *until <= now);
        let Some(set) = self.data.candidates.get() else { return };
        let skill = set.candidates.first().map(|first| first.skill.clone());
        let bound = set.candidates.iter().map(|candidate| &candidate.skill);
        let bound =
            bound.chain(set.excluded.iter().map(|excluded| &excluded.skill)).cloned().collect();
        let points = &mut self.points;
        if set.key != points.key {
            *points = Points { key: set.key.clone(), ..Points::default() };
        } else if bound != points.bound && skill != points.skill {
            points.former = points.skill.take();
            points.flashes_until = Some(now.after(FLASH));
        }
        points.bound = bound;
        points.skill = skill.or(points.skill.take());
    }

    /// In follow mode. Runs that come while one is being told are passed over.
    fn follow_newest_run(&mut self) {
        let Some(newest) = self.data.newest_run.get().and_then(|runs| runs.first()) else { return };
        let is_telling = self.spotlight.as_ref().is_some_and(|spotlight| spotlight.holds_route);
        let is_new = self.followed_run.is_some_and(|last| last != newest.run);
        if !is_new || is_telling || !self.dialogs.is_empty() {
            return;
        }
        let target = newest.target();
        self.followed_run = Some(newest.run);
        self.data.alerts.select(|alert| alert.target() == target);
        self.watch(target);
    }
}
