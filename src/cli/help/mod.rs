//! `--help`, in groups and in the reader's language. None of this work is done for a line that parses.
//!
//! A new command needs doc comments, an entry in `assets/help/commands.yaml`, and its Chinese in
//! `assets/locales/help.zh.yaml`. Then `UPDATE_DOCS=1 cargo test --lib help` writes `docs/commands.md`.

mod misuse;
mod outline;
mod page;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser, ValueEnum};

use self::outline::Outline;
use self::page::Pages;
use super::arguments::Arguments;
use crate::support::words::Language;

const EXIT_STATUS: &str = "Exit status: 0 when done, 1 on an error, 2 on wrong usage, and 3 when \
                           a run needs attention or was held.";

/// This process's arguments. If they are wrong or ask for help, it says so and exits.
pub fn parse() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|error| answer(&error, std::env::args_os().collect()))
}

/// Shows the page that `line` asks for, or else what is wrong with it.
fn answer(error: &clap::Error, mut line: Vec<OsString>) -> ! {
    if error.kind() == ErrorKind::DisplayVersion {
        error.exit()
    }
    let named = std::iter::from_fn(|| take_language(&mut line)).last();
    let is_chinese = named.unwrap_or_else(Language::of_locale) == Language::Chinese;
    let catalogue = if is_chinese { chinese() } else { HashMap::new() };
    let translate = |english: &str| catalogue.get(english).map_or(english, |text| text).to_owned();
    let pages = Pages { outline: &Outline::read(), translate: &translate };
    // clap reads the line again, so it is clap that says which page is meant.
    let helps = [ErrorKind::DisplayHelp, ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand];
    if let Err(page) = with_pages(grammar(), &pages, &line).try_get_matches_from(&line)
        && helps.contains(&page.kind())
    {
        page.exit()
    }
    if is_chinese && let Some(mistake) = misuse::explain(error, &pages) {
        write!(std::io::stderr(), "{mistake}").ok();
        std::process::exit(error.exit_code())
    }
    error.exit()
}

/// Takes `--lang` off the line. clap stops reading at `--help`, and after `help` it takes no flag.
fn take_language(line: &mut Vec<OsString>) -> Option<Language> {
    let flags = line.iter().take_while(|word| *word != "--");
    let (places, language) = flags.enumerate().find_map(|(place, word)| {
        let (last, name) = match word.to_str()?.strip_prefix("--lang")? {
            "" => (place + 1, line.get(place + 1)?.to_str()?),
            rest => (place, rest.strip_prefix('=')?),
        };
        Some((place..=last, Language::from_str(name, false).ok()?))
    })?;
    line.drain(places);
    Some(language)
}

/// A test proves that the file parses.
fn chinese() -> HashMap<String, String> {
    serde_yaml::from_str(include_str!("../../../assets/locales/help.zh.yaml")).unwrap_or_default()
}

/// With each command's full name and the global flags filled in.
fn grammar() -> Command {
    let mut grammar = Arguments::command();
    grammar.build();
    grammar
}

/// Only the pages of the commands that `line` names are laid out.
fn with_pages(mut command: Command, pages: &Pages, line: &[OsString]) -> Command {
    let page = pages.of(&mut command);
    command
        .mut_subcommands(|inner| match inner.get_name() {
            // The help of clap's own `help` command is the list that it belongs to.
            "help" => inner.override_help(page.clone()),
            name if line.iter().any(|word| word == name) => with_pages(inner, pages, line),
            _ => inner,
        })
        .override_help(page)
}

/// The grammar with its examples and notes, the daily commands first.
pub fn for_man_pages() -> Command {
    fn annotated(command: Command, path: &str, outline: &Outline) -> Command {
        command.mut_subcommands(|inner| {
            let path = format!("{path} {}", inner.get_name());
            let path = path.trim_start();
            let Some((place, entry)) = outline.find(path) else { return inner };
            let examples = entry.examples.iter().map(|example| format!("$ signalbox {example}"));
            let notes = outline.notes(path).into_iter().map(str::to_owned);
            let text = notes.chain(examples).collect::<Vec<_>>().join("\n\n");
            annotated(inner, path, outline).display_order(place).after_help(text)
        })
    }
    annotated(Arguments::command(), "", &Outline::read())
        .after_help(format!("{}\n\n{EXIT_STATUS}", page::FIRST_STEP))
}
