//! A short version of the simulated year in `benches/year.py`.

use std::process::Command;

use crate::support::{BINARY, Ran};

#[test]
fn a_plant_gets_the_orders_of_a_min_max_policy_whichever_way_its_data_comes() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/year.py");
    let short = ["--parts", "16", "--days", "16", "--only", "faults"];
    let ran = Ran::of(Command::new("python3").args(["-B", script, BINARY]).args(short));
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_messy_plant_is_supplied_from_plain_imports() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/messy.py");
    let short = ["--parts", "9", "--days", "24"];
    let ran = Ran::of(Command::new("python3").args(["-B", script, BINARY]).args(short));
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
}
