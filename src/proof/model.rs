//! Every order of events for one alert, or two that share a call, with a bounded number of troubles and of requests.

use stateright::{Checker, HasDiscoveries, Model, Property};

use super::setup::{OldFault, Setup, Shape};
use super::size_from_env;
use super::world::{Move, PROMISES, World};
use crate::protocol::Outcome;

struct Plant {
    setup: Setup,
    troubles: u8,
    requests: u8,
}

impl Model for Plant {
    type State = World;
    type Action = Move;

    fn init_states(&self) -> Vec<World> {
        // A second alert costs about as many states as a request does.
        let second = u8::from(self.setup.shape == Shape::Group);
        let requests = self.requests.saturating_sub(second);
        vec![World::new(&self.setup, 1 + i64::from(second), self.troubles, requests)]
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
            // A world in which nothing can happen would keep every promise.
            Property::sometimes("an approved order lands", |_, world: &World| {
                world.backend.orders.iter().any(|(order, _)| order.is_approved)
            }),
            Property::sometimes("lines share a call", |plant: &Plant, world: &World| {
                plant.setup.shape != Shape::Group
                    || world.ledger.runs.values().any(|run| run.lines > 1)
            }),
            Property::sometimes("a person settles a doubt", |_, world: &World| {
                world.ledger.runs.values().any(|run| run.outcome == Outcome::Unverified)
            }),
            Property::sometimes("a part is ordered again", |_, world: &World| {
                !world.has_human_error && world.backend.count(1, 0) > 1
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
    let requests = size_from_env("SIGNALBOX_MODEL_REQUESTS", 1) as u8;
    for shape in Shape::ALL {
        for is_idempotent in [false, true] {
            let setup = Setup { shape, is_idempotent, fault: None, quantities: &[500] };
            let checked =
                Plant { setup, troubles, requests }.checker().threads(2).spawn_dfs().join();
            checked.assert_properties();
            let states = checked.unique_state_count();
            println!("model: {shape:?}, idempotent {is_idempotent}: {states} states");
        }
    }
}

#[test]
fn it_finds_old_faults_that_are_put_back() {
    for (setup, promise) in OldFault::all() {
        let checker = Plant { setup, troubles: 2, requests: 1 }.checker();
        let checked =
            checker.finish_when(HasDiscoveries::AnyOf([promise].into())).spawn_bfs().join();
        let path = checked.discovery(promise).unwrap_or_else(|| panic!("{setup:?} went unnoticed"));
        println!("model: {:?} breaks \"{promise}\" by {:?}", setup.fault, path.into_actions());
    }
}
