//! The Chinese catalogue has exactly the texts that the source translates.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files_under(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn texts_in_source() -> BTreeSet<String> {
    let call = Regex::new(r#"(?s)\b(?:tr|text)!\(\s*("(?:[^"\\]|\\.)*")"#).unwrap();
    let (comment, continuation) =
        (Regex::new(r"(?m)^\s*//.*$").unwrap(), Regex::new(r"\\\r?\n\s*").unwrap());
    let mut texts = BTreeSet::new();
    for path in files_under("src", "rs") {
        let source = fs::read_to_string(&path).unwrap();
        for found in call.captures_iter(&comment.replace_all(&source, "")) {
            let literal = continuation.replace_all(&found[1], "");
            texts.insert(
                serde_json::from_str(&literal).unwrap_or_else(|error| panic!("{literal}: {error}")),
            );
        }
    }
    assert!(texts.contains("Alerts"), "the scan no longer finds translated text");
    texts
}

fn catalogue() -> BTreeMap<String, String> {
    let mut whole = BTreeMap::new();
    for path in files_under("assets/locales/zh", "yaml") {
        let entries: BTreeMap<String, String> =
            serde_yaml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        for (english, chinese) in entries {
            let earlier = whole.insert(english.clone(), chinese.clone());
            assert!(
                earlier.is_none_or(|earlier| earlier == chinese),
                "two translations of {english:?}"
            );
        }
    }
    whole
}

#[test]
fn every_text_has_a_translation() {
    let catalogue = catalogue();
    let missing: Vec<String> =
        texts_in_source().into_iter().filter(|text| !catalogue.contains_key(text)).collect();
    assert!(missing.is_empty(), "add these to assets/locales/zh: {missing:#?}");
}

#[test]
fn every_translation_is_used() {
    let texts = texts_in_source();
    let unused: Vec<String> =
        catalogue().into_keys().filter(|english| !texts.contains(english)).collect();
    assert!(unused.is_empty(), "remove these from assets/locales/zh: {unused:#?}");
}

#[test]
fn translations_keep_their_placeholders() {
    let placeholder = Regex::new(r"\{\w+\}").unwrap();
    let names = |text: &str| {
        placeholder.find_iter(text).map(|name| name.as_str().to_owned()).collect::<BTreeSet<_>>()
    };
    for (english, chinese) in catalogue() {
        assert_eq!(names(&english), names(&chinese), "{english:?}");
    }
}
