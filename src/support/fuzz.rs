//! Feeds a parser seeded mutations of good input. It must neither panic nor stall.
//! `SIGNALBOX_FUZZ_SECONDS=60 cargo test --lib fuzz` gives each parser that long, from a new seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::config::{self, Config, Vars};
use crate::domain::bkn::{Condition, Network};
use crate::domain::expr::{Expr, Shape};
use crate::domain::skill::{self, Package, Skill};

const ROUNDS: usize = 300;
const STALL: Duration = Duration::from_secs(20);
const AWKWARD: &str = "\n~\r~\0~ ~\t~\u{feff}~\u{a0}~é~İ~ß~中~：~（~🧯~\"~'~`~\\~|~#~:~,~.~..~-~--~---\n~```\n~### ~(~)~[~]~{~}~{{~}}~<~>~$~*~&~%~@~/~\
    0~-1~1e400~1e-400~0.0000000000000000000000000001~79228162514264337593543950335~9223372036854775807~99999999999999999999999999999999~\
    null~true~[]~{}~\"\"~ / 0~ % 0~ ^ 999~ * 99999999999999999999~[-1]~[5:2]";

fn mutated(seeds: &[&str], random: &mut Rng) -> String {
    let awkward: Vec<&str> = AWKWARD.split('~').collect();
    let mut text: Vec<char> = seeds[random.usize(..seeds.len())].chars().collect();
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..=text.len());
        let length = random.choice([0, 0, 1, 3, 40, usize::MAX]).unwrap().min(text.len() - at);
        let other: Vec<char> = match random.u8(..5) {
            0 => Vec::new(),
            1 => text[at..at + length.min(40)].repeat(random.usize(2..30)),
            2 => seeds[random.usize(..seeds.len())]
                .chars()
                .skip(random.usize(..=at))
                .take(random.usize(..60))
                .collect(),
            _ => awkward[random.usize(..awkward.len())].chars().collect(),
        };
        text.splice(at..at + length, other);
    }
    text.into_iter().collect()
}

/// The seeds are tried as they are too, so an input that once failed is kept as one.
pub fn run<T>(seeds: &[&str], mut parse: impl FnMut(&str) -> T) {
    let budget = std::env::var("SIGNALBOX_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (mut random, started) = (budget.map_or(Rng::with_seed(0), |_| Rng::new()), Instant::now());
    let mutations = std::iter::repeat_with(|| mutated(seeds, &mut random));
    for (round, text) in seeds.iter().map(|seed| seed.to_string()).chain(mutations).enumerate() {
        let began = Instant::now();
        assert!(
            catch_unwind(AssertUnwindSafe(|| drop(parse(&text)))).is_ok(),
            "it panicked on {text:?}"
        );
        assert!(budget.is_none() || began.elapsed() < STALL, "it stalled on {text:?}");
        if budget.map_or(round >= ROUNDS, |budget| started.elapsed() > budget) {
            return println!("{round} inputs");
        }
    }
}

/// For a reader of JSON: one value deep inside is exchanged, since few mutations of the text would still be JSON.
pub fn run_json<T>(seeds: &[Value], mut read: impl FnMut(&Value) -> T) {
    let mut random = Rng::with_seed(0);
    run(
        &[
            "1",
            "-0.5",
            "\"a\"",
            "[1, \"b\"]",
            "{\"a\": null}",
            "\"2026-12-25T10:00:00Z\"",
            "\"AQID\"",
        ],
        |text| {
            let mut whole = seeds[random.usize(..seeds.len())].clone();
            let mut part = &mut whole;
            loop {
                let count = part
                    .as_array()
                    .map(Vec::len)
                    .or(part.as_object().map(|fields| fields.len()))
                    .unwrap_or(0);
                if count == 0 || random.u8(..8) == 0 {
                    break;
                }
                part = match part {
                    Value::Array(items) => &mut items[random.usize(..count)],
                    other => other
                        .as_object_mut()
                        .unwrap()
                        .values_mut()
                        .nth(random.usize(..count))
                        .unwrap(),
                };
            }
            *part = serde_json::from_str(text).unwrap_or(text.into());
            read(&whole)
        },
    );
}

fn files(folder: &str, ending: &str) -> Vec<String> {
    let found = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .sort_by_file_name();
    let paths = found
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().to_string_lossy().ends_with(ending));
    paths.map(|entry| std::fs::read_to_string(entry.path()).unwrap()).collect()
}

fn run_on<T>(seeds: &[String], parse: impl FnMut(&str) -> T) {
    run(&seeds.iter().map(String::as_str).collect::<Vec<_>>(), parse);
}

fn demo() -> (tempfile::TempDir, Network) {
    let folder = tempfile::tempdir().unwrap();
    crate::demo::workspace::write(folder.path()).unwrap();
    let network = Network::load(folder.path(), &Vars::default(), &mut Vec::new());
    (folder, network)
}

fn material() -> Value {
    json!({"sku": "é1", "name": "中", "current_stock": 40, "safety_stock": 100.5, "on_order": null, "active": true})
}

#[test]
fn bkn() {
    let (folder, _) = demo();
    run_on(&[files("bkn", ".bkn"), files("tests/fixtures", ".bkn")].concat(), |text| {
        std::fs::write(folder.path().join("bkn/object_types/material.bkn"), text).unwrap();
        Network::load(folder.path(), &Vars::default(), &mut Vec::new()).layout()
    });
}

#[test]
fn settings() {
    let (folder, _) = demo();
    let blocks = files("docs", ".md").concat();
    let examples = blocks
        .split("```yaml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned());
    run_on(
        &[files("config", ".yaml"), files("config", ".md"), examples.collect()].concat(),
        |text| {
            for file in [config::FILE, "config/agents/other.md"] {
                std::fs::write(folder.path().join(file), text).unwrap();
            }
            Config::load(folder.path(), &mut Vec::new())
        },
    );
}

#[test]
fn skills() {
    let (_folder, network) = demo();
    for (file, ending) in [(skill::CONTRACT, "contract.yaml"), (skill::INSTRUCTIONS, "SKILL.md")] {
        run_on(&[files("skills", ending), files("tests/fixtures", ending)].concat(), |text| {
            let mut package = Package::default();
            for (path, content) in [(skill::INSTRUCTIONS, "x"), ("send.py", ""), (file, text)] {
                package.insert(path.to_owned(), content.into());
            }
            Skill::read(package, "x", &network, &Vars::default(), &mut Vec::new())
        });
    }
}

#[test]
fn expressions() {
    let (_folder, network) = demo();
    let shapes = network.scope(network.object_type("material").unwrap());
    let scope = json!({"material": material(), "substitutable_by": [material(), material()]});
    let seeds = [
        "ceil(max([material.safety_stock - material.current_stock, material.on_order ?? 0]) / 5) * 5",
        "material.current_stock in [0..50) ? material.sku[0:1] + upper(material.name) : `${material.sku}`",
        "sum(map(filter(substitutable_by, #.active), #.current_stock * #.safety_stock)) % 7 + avg([1, 2 ^ 3])",
        "{a: round(material.safety_stock, 2), b: d('2026-12-25').add(1, 'day').format('%Y'), c: split(material.sku, '')}",
        "map([0..len(substitutable_by)), substitutable_by[#].sku + string(number('1.5')))",
        &"material.current_stock in [0.. ".repeat(29),
        &format!("1 in [0..5) ? material.sku[0:1]{}", " +]".repeat(29)),
    ];
    run(&seeds, |text| {
        let scope = scope.as_object().unwrap();
        Expr::compile(text, &shapes, &Shape::Any)
            .map(|found| (found.value(scope), found.with_values(scope)))
    });
}

#[test]
fn conditions() {
    let (_folder, network) = demo();
    let leaf =
        |operation, field, value| json!({"operation": operation, "field": field, "value": value});
    let leaves = [
        leaf("range", "current_stock", json!([1, 50])),
        leaf("regex", "sku", json!("^M")),
        leaf("like", "name", json!("%a")),
    ];
    run_json(&[json!({"operation": "or", "sub_conditions": leaves})], |json| {
        let parsed = Condition::parse(json, network.object_type("material").unwrap());
        parsed
            .map(|found| (found.holds(material().as_object().unwrap()).is_ok(), found.to_string()))
    });
}

#[test]
fn short_texts() {
    run(
        &[
            "mat !crit ~pwr /^m.t-\\d+/",
            "256MiB",
            "ctrl-s",
            "1.50e3",
            "mysql://a:b@c:1/d?password=e",
        ],
        |text| {
            let address = config::SourceAddress::parse(Path::new(""), text)
                .map(|found| found.without_password("P"));
            let numbers = (
                crate::domain::expr::parse_decimal(text),
                crate::domain::expr::exact_number(text),
                text.parse::<config::Size>(),
            );
            (crate::data::store::Filter::parse(text), address, numbers)
        },
    );
}
