//! Holds the outline, the catalogue and docs/commands.md to the grammar.

mod reference;

use std::cell::RefCell;
use std::collections::BTreeSet;

use clap::{Command, CommandFactory};
use unicode_width::UnicodeWidthStr;

use super::outline::{self, Outline, path_of};
use super::page::{Pages, WIDTH, own_arguments};
use super::{Arguments, chinese, grammar, misuse};

/// One of each kind that `misuse` puts into words.
const MISTAKES: [&str; 7] =
    ["alrets", "run --al", "run", "run --all --all", "run A --all", "run --jobs", "trace x"];

/// `signalbox` itself, and then all that are under it.
fn commands() -> Vec<Command> {
    fn under(command: &Command) -> Vec<Command> {
        let inner = command.get_subcommands().filter(|inner| inner.get_name() != "help");
        std::iter::once(command.clone()).chain(inner.flat_map(under)).collect()
    }
    under(&grammar())
}

/// Unlike `Outline::read`, it says what is wrong with the file.
fn outline() -> Outline {
    serde_yaml::from_str(outline::FILE).unwrap()
}

fn pages(translate: &dyn Fn(&str) -> String) -> Vec<String> {
    let pages = Pages { outline: &outline(), translate };
    commands().iter_mut().map(|command| pages.of(command).to_string()).collect()
}

#[test]
fn every_command_is_in_one_group() {
    let (commands, outline) = (commands(), outline());
    let mut known: Vec<&str> = commands[1..].iter().map(path_of).collect();
    let mut listed: Vec<&str> = outline.entries().map(|(path, _)| path.as_str()).collect();
    known.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, known, "assets/help/commands.yaml must list each command once");
}

#[test]
fn every_command_has_examples_of_itself_that_parse() {
    for (path, entry) in outline().entries() {
        assert!(!entry.examples.is_empty(), "`{path}` has no example");
        for example in &entry.examples {
            assert!(format!("{example} ").starts_with(&format!("{path} ")), "{path}: {example}");
            let words = shlex::split(&format!("signalbox {example}")).unwrap();
            let parsed = Arguments::command().try_get_matches_from(words);
            parsed.unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}

#[test]
fn every_command_and_flag_is_explained() {
    for command in commands() {
        let path = path_of(&command);
        assert!(command.get_about().is_some(), "`{path}` has no doc comment");
        assert!(command.get_long_about().is_none(), "`{path}`: put the rest under `more`");
        for argument in own_arguments(&command) {
            assert!(argument.get_help().is_some(), "`{path} {argument}` has no doc comment");
        }
    }
}

#[test]
fn the_chinese_catalogue_has_exactly_the_texts_of_the_help() {
    let used = RefCell::new(BTreeSet::new());
    let note = |english: &str| {
        used.borrow_mut().insert(english.to_owned());
        english.to_owned()
    };
    pages(&note);
    for line in MISTAKES {
        let words = std::iter::once("signalbox").chain(line.split(' '));
        let error = Arguments::command().try_get_matches_from(words).unwrap_err();
        let pages = Pages { outline: &outline(), translate: &note };
        assert!(misuse::explain(&error, &pages).is_some(), "{line}");
    }
    let (used, known) = (used.into_inner(), chinese().into_keys().collect::<BTreeSet<_>>());
    let (missing, unused) = (&used - &known, &known - &used);
    assert!(
        missing.is_empty() && unused.is_empty(),
        "to assets/locales/help.zh.yaml, add {missing:#?} and remove {unused:#?}"
    );
}

#[test]
fn every_page_fits_80_columns_in_both_languages() {
    let (catalogue, outline) = (chinese(), outline());
    let in_chinese = pages(&|english| catalogue.get(english).cloned().unwrap_or_default());
    for page in pages(&str::to_owned).iter().chain(&in_chinese) {
        for line in page.lines() {
            assert!(line.width() <= WIDTH, "too wide: {line}");
            // An example that was broken in two could not be copied.
            if let Some((_, shown)) = line.split_once("$ signalbox ") {
                let mut examples = outline.entries().flat_map(|(_, entry)| &entry.examples);
                assert!(examples.any(|example| example == shown), "too long: {line}");
            }
        }
    }
}

#[test]
fn the_command_reference_is_current() {
    let (path, page) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md"), reference::page());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == page, "run `UPDATE_DOCS=1 cargo test --lib command_reference`");
}
