//! What comes with an installed binary: completions, man pages, schemas, and a word on what to do first.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Ran, Workspace, assert_holds};

#[test]
fn outside_a_workspace_it_says_what_to_do_next() {
    assert_holds(&Workspace::empty().error(""), &["signalbox init DIR", "signalbox demo"]);
}

#[test]
fn bash_completes_commands() {
    let workspace = Workspace::empty();
    let script = workspace.ok("completions bash");
    let ask = "COMP_WORDS=(signalbox skill pub); COMP_CWORD=2; _signalbox signalbox pub skill; echo $COMPREPLY";
    let file = workspace.write("complete.sh", script + ask);
    assert_eq!(Ran::of(Command::new("bash").arg(file)).stdout, "publish\n");
    assert_holds(&workspace.ok("completions fish"), &["complete -c signalbox"]);
}

#[test]
fn each_command_has_a_man_page() {
    let workspace = Workspace::empty();
    assert_holds(&workspace.ok("man"), &[".TH signalbox 1", "signalbox\\-run(1)", "Exit status"]);
    workspace.ok("man pages");
    assert_holds(&workspace.read("pages/signalbox-skill-publish.1"), &["SYNOPSIS"]);
}

fn key_sets(schema: &Value, sets: &mut BTreeSet<BTreeSet<String>>) {
    sets.extend(schema["properties"].as_object().map(|keys| keys.keys().cloned().collect()));
    let parts = schema.as_object().into_iter().flat_map(|parts| parts.values());
    parts.chain(schema.as_array().into_iter().flatten()).for_each(|part| key_sets(part, sets));
}

#[test]
fn the_schemas_have_the_keys_that_the_readers_take() {
    let (list, key) = (
        Regex::new(r"(?:only_keys\(&|let keys = )\[([^\]]*)\]").unwrap(),
        Regex::new(r"\w+").unwrap(),
    );
    for (format, readers) in [
        (
            "config",
            "config/read config/source config/kafka config/backends config/sandbox config/model config/team config/search",
        ),
        ("contract", "skill/contract_reader skill/plan_reader skill/ports"),
    ] {
        let source = |file| {
            std::fs::read_to_string(format!("{}/src/{file}.rs", env!("CARGO_MANIFEST_DIR")))
                .unwrap()
        };
        let source: String = readers.split(' ').map(source).collect();
        let keys = |found: regex::Captures| {
            key.find_iter(&found[1]).map(|key| key.as_str().to_owned()).collect()
        };
        let mut taken: BTreeSet<BTreeSet<String>> = list.captures_iter(&source).map(keys).collect();
        // Only for the error when `run` has neither or both.
        taken.retain(|keys| !(keys.contains("http") && keys.contains("script")));
        let mut described = BTreeSet::new();
        key_sets(&Workspace::empty().row(&format!("schema {format}")), &mut described);
        assert_eq!(taken, described);
    }
}

#[test]
#[ignore = "needs the Python package jsonschema"]
fn the_shipped_files_fit_the_schemas_and_a_misspelt_one_does_not() {
    const VALIDATE: &str =
        "import json, sys, jsonschema; jsonschema.validate(*json.load(open(sys.argv[1])))";
    let workspace = Workspace::demo();
    let fits = |format: &str, yaml: &str| {
        let pair = json!([
            serde_yaml::from_str::<Value>(yaml).unwrap(),
            workspace.row(&format!("schema {format}"))
        ]);
        let python =
            std::env::var("SIGNALBOX_TEST_PYTHON").expect("SIGNALBOX_TEST_PYTHON is not set");
        Ran::of(
            Command::new(python)
                .args(["-c", VALIDATE])
                .arg(workspace.write("pair.json", pair.to_string())),
        )
    };
    let mut count = 0;
    for folder in [workspace.root(), &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")]
    {
        for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
            let format = match entry.file_name().to_str() {
                Some("signalbox.yaml") => "config",
                Some("contract.yaml") => "contract",
                _ => continue,
            };
            let text = std::fs::read_to_string(entry.path()).unwrap();
            assert_eq!(fits(format, &text).stderr, "", "{}", entry.path().display());
            assert_holds(
                &fits(format, &(text + "\nchekcs: []\n")).stderr,
                &["'chekcs' was unexpected"],
            );
            count += 1;
        }
    }
    assert!(count > 10);
}
