//! Drives the real machine in a simulated plant, and judges by what its backend holds.
//!
//! `model` tries every order of events in a small [`world::World`]. `simulation` plays random ones
//! in a larger world. Each also has old faults put back, to show that it would notice them.
//!
//! The plant has two workers, two people and two backends. It has crashes, lost leases, late
//! replies, misleading answers, a clock that is set back, approvals, settlements, cancelled orders,
//! swapped files, unbinding, retiring, a budget, shared calls, and a source that changes ahead of
//! its snapshot. Its plans have two nodes in a row and no repairs, and their need is not judged.

mod backend;
mod cases;
mod driver;
mod model;
mod people;
mod setup;
mod simulation;
mod world;

/// A setting of the long runs that `benches/run proof` makes.
fn size_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
