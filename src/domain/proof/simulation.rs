//! Random events in a plant of several alerts, until the troubles stop and nothing is left to do.

use fastrand::Rng;

use super::setup::{OldFault, Setup, Shape};
use super::size_from_env;
use super::world::{Move, PROMISES, World};

const ALERTS: i64 = 5;
const TROUBLES: u8 = 12;
const REQUESTS: u8 = 10;
/// Far more than any world needs, unless something goes round in circles.
const MAX_MOVES: usize = 5000;

/// Gives the number of runs, or the promise that was broken with the moves that broke it.
fn play(setup: &Setup, random: &mut Rng) -> Result<usize, (&'static str, Vec<Move>)> {
    let mut world = World::new(setup, ALERTS, ALERTS.min(3), TROUBLES, REQUESTS);
    let mut played = Vec::new();
    while played.len() < MAX_MOVES {
        let mut moves = world.moves(setup);
        random.shuffle(&mut moves);
        // Most moves are ordinary work, or the troubles would be spent before anything was sent.
        if random.u8(..5) > 0 {
            moves.sort_by_key(|next| {
                matches!(
                    next,
                    Move::Trouble(_)
                        | Move::Ask { .. }
                        | Move::Cancel { .. }
                        | Move::CancelOrder { .. }
                )
            });
        }
        match moves.into_iter().find(|chosen| world.play(setup, *chosen)) {
            Some(chosen) => played.push(chosen),
            None => {
                let broken = PROMISES.iter().find(|(_, holds)| !holds(setup, &world));
                return broken
                    .map_or(Ok(world.ledger.runs.len()), |(name, _)| Err((*name, played)));
            }
        }
    }
    Err(("the work ends", played))
}

#[test]
fn random_events_keep_the_promises() {
    let wanted = size_from_env("SIGNALBOX_SIMULATION_RUNS", 3000) as usize;
    play_from(size_from_env("SIGNALBOX_SIMULATION_SEED", 0), wanted);
}

/// In this world, a snapshot ends a reservation between another run's judgement and its admission.
#[test]
fn a_reservation_is_held_to_the_latest_limit() {
    play_from(813, 1);
}

/// In this world, the need is back at its old height by the time that a call is sent again.
#[test]
fn a_resend_may_go_by_a_snapshot_that_is_newer_than_its_read() {
    play_from(3_004_046, 1);
}

fn play_from(first: u64, wanted: usize) {
    let mut runs = 0;
    for seed in first.. {
        let mut random = Rng::with_seed(seed);
        let shape = Shape::ALL[random.usize(..Shape::ALL.len())];
        let setup = Setup {
            shape,
            is_idempotent: random.bool(),
            fault: None,
            need: if random.u8(..4) == 0 { 150 } else { 50 },
            quantities: &[70, 500, 5000],
        };
        runs += play(&setup, &mut random).unwrap_or_else(|(promise, moves)| {
            panic!("seed {seed} breaks \"{promise}\" in {setup:?} by {moves:?}")
        });
        if runs >= wanted {
            return println!("simulation: {runs} runs in {} worlds", seed - first + 1);
        }
    }
}

#[test]
fn it_finds_old_faults_that_are_put_back() {
    for (setup, promise) in OldFault::all() {
        let breaks = |seed: &u64| {
            play(&setup, &mut Rng::with_seed(*seed)).is_err_and(|(broken, _)| broken == promise)
        };
        let seed = (0..3000).find(breaks).unwrap_or_else(|| panic!("{setup:?} went unnoticed"));
        println!("simulation: {:?} breaks \"{promise}\" with seed {seed}", setup.fault);
    }
}
