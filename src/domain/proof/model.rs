//! Every order of events for one alert, or for two that share a call or a budget, with a bounded
//! number of troubles and of requests.

use stateright::{Checker, HasDiscoveries, Model, Property};

use super::setup::{OldFault, Setup, Shape};
use super::size_from_env;
use super::world::{Move, PROMISES, World};
use crate::domain::protocol::Reason;

struct Plant {
    setup: Setup,
    alerts: i64,
    troubles: u8,
    requests: u8,
}

impl Model for Plant {
    type State = World;
    type Action = Move;

    fn init_states(&self) -> Vec<World> {
        // Two alerts either share a call, or race for a budget that has room for one.
        let is_about_money = self.setup.has(OldFault::ChargesFirstBackendAlone);
        let orders = if self.setup.shape.is_shared() && !is_about_money { self.alerts } else { 1 };
        vec![World::new(&self.setup, self.alerts, orders, self.troubles, self.requests)]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Move>) {
        actions.extend(world.moves(&self.setup));
    }

    fn next_state(&self, world: &World, chosen: Move) -> Option<World> {
        let mut next = world.clone();
        next.play(&self.setup, chosen).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        fn always<const N: usize>() -> Property<Plant> {
            Property::always(PROMISES[N].0, |plant: &Plant, world| {
                PROMISES[N].1(&plant.setup, world)
            })
        }
        vec![
            always::<0>(),
            always::<1>(),
            always::<2>(),
            always::<3>(),
            always::<4>(),
            always::<5>(),
            // A world in which nothing can happen would keep every promise.
            Property::sometimes("an approved order lands", |plant: &Plant, world: &World| {
                (plant.requests == 0 && plant.setup.need == 50)
                    || world.backend.orders.iter().any(|(order, _)| order.is_approved)
            }),
            Property::sometimes("lines share a call", |plant: &Plant, world: &World| {
                plant.setup.shape != Shape::Group
                    || world.ledger.runs.values().any(|run| run.lines > 1)
            }),
            Property::sometimes("a person settles a doubt", |_, world: &World| {
                let is_settled =
                    |reason: &Reason| matches!(reason.bare(), Reason::SettledDone { .. });
                world.ledger.runs.values().filter_map(|run| run.reason.as_ref()).any(is_settled)
            }),
            Property::sometimes("a part is ordered again", |_, world: &World| {
                !world.has_human_error && world.backend.count(1, 0) > 1
            }),
            Property::sometimes("an order is cancelled", |plant: &Plant, world: &World| {
                plant.requests == 0 || world.ledger.runs.values().any(|run| run.is_cancelled())
            }),
            Property::sometimes("a call lands after it was settled", |_, world: &World| {
                world.has_human_error
            }),
        ]
    }
}

#[test]
fn every_order_of_events_keeps_the_promises() {
    let troubles = size_from_env("SIGNALBOX_MODEL_TROUBLES", 1) as u8;
    // An order of 150 waits for approval with nobody having typed it.
    for (shape, need) in [
        (Shape::Call, 50),
        (Shape::Call, 150),
        (Shape::Script, 50),
        (Shape::Plan, 50),
        (Shape::Steps, 50),
    ] {
        for is_idempotent in [false, true] {
            let setup = Setup { is_idempotent, need, ..Setup::of(shape) };
            // People's requests multiply the states, so a quick run has them for the plain call alone.
            let is_plain = (shape, need) == (Shape::Call, 50);
            let requests = size_from_env("SIGNALBOX_MODEL_REQUESTS", is_plain.into()) as u8;
            let plant = Plant { setup, alerts: 1, troubles, requests };
            let checked = plant.checker().threads(2).spawn_dfs().join();
            checked.assert_properties();
            let states = checked.unique_state_count();
            println!("model: {shape:?} of {need}, idempotent {is_idempotent}: {states} states");
        }
    }
}

/// A second alert multiplies the states, so these go by depth, as far as a number of them allows.
#[test]
fn two_alerts_that_share_a_call_or_a_budget_keep_the_promises() {
    let most = size_from_env("SIGNALBOX_MODEL_STATES", 20_000) as usize;
    let troubles = size_from_env("SIGNALBOX_MODEL_TROUBLES", 0).min(1) as u8;
    for (shape, is_idempotent) in
        [(Shape::Group, false), (Shape::Group, true), (Shape::Steps, false), (Shape::Call, false)]
    {
        let setup = Setup { is_idempotent, ..Setup::of(shape) };
        let plant = Plant { setup, alerts: 2, troubles, requests: 0 };
        let checked = plant.checker().target_state_count(most).spawn_bfs().join();
        for (promise, _) in PROMISES {
            let found = checked.discovery(promise).map(|path| path.into_actions());
            assert_eq!(found, None, "{setup:?} breaks \"{promise}\"");
        }
        checked.assert_any_discovery("lines share a call");
        let (states, depth) = (checked.unique_state_count(), checked.max_depth());
        let extent = if checked.state_count() < most { "all" } else { "the first" };
        println!(
            "model: two alerts, {shape:?}, idempotent {is_idempotent}: {extent} {states} states, {depth} deep"
        );
    }
}

#[test]
fn it_finds_old_faults_that_are_put_back() {
    use OldFault::*;
    for (setup, promise) in OldFault::all() {
        // No more than each needs, since the states multiply.
        let (alerts, troubles, requests) = match setup.fault.unwrap() {
            ChargesFirstBackendAlone => (2, 0, 0),
            RefundsUnsureCancellation => (2, 1, 1),
            RefundsDoubt | FreesOtherLines => (2, 1, 0),
            KeysNeverExpire | TrustsWrongClock => (1, 2, 0),
            RetrySkipsGate => (1, 2, 1),
            ForgetsSwappedFile => (1, 1, 1),
            AuthorApproves => (1, 0, 1),
            _ => (1, 1, 0),
        };
        let plant = Plant { setup, alerts, troubles, requests };
        let checker = plant.checker().finish_when(HasDiscoveries::AnyOf([promise].into()));
        let checked = checker.target_state_count(1_000_000).spawn_bfs().join();
        let states = checked.state_count();
        let path = checked.discovery(promise);
        let path = path.unwrap_or_else(|| panic!("{setup:?} went unnoticed in {states} states"));
        println!(
            "model: {:?} breaks \"{promise}\" after {states} states, by {:?}",
            setup.fault,
            path.into_actions()
        );
    }
}
