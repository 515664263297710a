//! What comes with an installed binary: completions, man pages, schemas, and a word on what to do first.

use std::path::Path;
use std::process::Command;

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
    assert_holds(
        &workspace.read("pages/signalbox-skill-publish.1"),
        &["SYNOPSIS", "$ signalbox skill publish"],
    );
}

/// A file with every mapping that `schema` describes, in which each key is also there misspelt.
fn misspelt(schema: &Value, keys: &mut Vec<String>) -> Value {
    if let Some(form) = schema.get("then").or(schema["oneOf"].get(0)) {
        return misspelt(form, keys);
    }
    if let Some(item) = schema.get("items") {
        return json!([misspelt(item, keys)]);
    }
    if schema["additionalProperties"].is_object() {
        return json!({"entry": misspelt(&schema["additionalProperties"], keys)});
    }
    let Some(properties) = schema["properties"].as_object() else { return json!("material") };
    let mut mapping = json!({});
    for (key, value) in properties {
        mapping[key] = misspelt(value, keys);
        mapping[format!("{key}x")] = json!(1);
        keys.push(key.clone());
    }
    mapping
}

#[test]
fn the_schemas_have_the_keys_that_the_readers_take() {
    for (format, file) in [
        ("config", "config/signalbox.yaml"),
        ("contract", "skills/standard-replenish/assets/contract.yaml"),
    ] {
        let workspace = Workspace::demo();
        let mut keys = Vec::new();
        let written = misspelt(&workspace.row(&format!("schema {format}")), &mut keys);
        workspace.write(file, serde_yaml::to_string(&written).unwrap());
        let ran = workspace.run("check");
        let said = ran.stdout + &ran.stderr;
        assert!(keys.len() > 30);
        assert_eq!(said.matches("unknown key").count(), keys.len(), "{said}");
        for key in keys {
            assert_holds(&said, &[&format!("unknown key `{key}x`; did you mean `{key}`?")]);
        }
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
