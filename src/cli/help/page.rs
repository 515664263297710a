//! Lays out one command's help. clap's own layout has no groups of commands, has English built in,
//! and cannot break a line of Chinese.

use clap::builder::{PossibleValue, StyledStr, Styles};
use clap::{Arg, ArgAction, Command};
use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::EXIT_STATUS;
use super::outline::{Entry, Outline, path_of, split};
use crate::console::wrap;
use crate::support::words::fill;

pub const FIRST_STEP: &str =
    "With no command, it opens the console. Newcomers start with `signalbox demo`.";
pub const WIDTH: usize = 80;
/// A longer flag stands on a line of its own, so that the others' text keeps its room.
const WIDEST_LABEL: usize = 22;
const STYLES: Styles = Styles::styled();

pub struct Pages<'a> {
    pub outline: &'a Outline,
    /// Every text passes through this, which is how a test knows what the catalogue must hold.
    pub translate: &'a dyn Fn(&str) -> String,
}

/// A command or a flag, with what is said of it.
struct Row {
    label: String,
    paragraphs: Vec<String>,
}

impl Pages<'_> {
    /// `command` is part of a built grammar.
    pub fn of(&self, command: &mut Command) -> StyledStr {
        let usage = usage(command);
        let (command, path) = (&*command, path_of(command));
        let mut blocks = vec![paragraph(&self.about(command))];
        if path.is_empty() {
            blocks.push(self.paragraph(FIRST_STEP));
        }
        blocks.extend(self.outline.notes(path).into_iter().map(|note| self.paragraph(note)));
        let usage = usage.iter().map(|form| format!("  {}\n", self.placeholders(form)));
        blocks.push(self.heading("Usage") + &usage.collect::<String>());
        if command.has_subcommands() {
            blocks.extend(self.commands(command));
        } else if let Some((_, entry)) = self.outline.find(path) {
            let examples =
                entry.examples.iter().map(|example| format!("  $ signalbox {example}\n"));
            blocks.push(self.heading("Examples") + &examples.collect::<String>());
        }
        blocks.extend(self.flags(command));
        if command.has_subcommands() {
            let hint = "`signalbox COMMAND --help` explains one command and its options.";
            blocks.push(self.paragraph(hint));
        }
        blocks.push(if path.is_empty() {
            self.paragraph(EXIT_STATUS)
        } else {
            self.globals(command)
        });
        blocks.join("\n").into()
    }

    /// The commands right under `parent`: in their groups at the top, and else in one list.
    fn commands(&self, parent: &Command) -> Vec<String> {
        let row = |(path, entry): (&String, &Entry)| {
            let (above, name) = split(path);
            let command = parent.find_subcommand(name).filter(|_| above == path_of(parent))?;
            let example = format!("$ signalbox {}", entry.examples.first()?);
            Some(Row { label: name.to_owned(), paragraphs: vec![self.about(command), example] })
        };
        let longest = parent.get_subcommands().map(|command| command.get_name().len()).max();
        let groups = self.outline.groups.iter().filter_map(|group| {
            let rows: Vec<Row> = group.commands.iter().filter_map(row).collect();
            let title = if path_of(parent).is_empty() { &group.title } else { "Commands" };
            (!rows.is_empty()).then(|| self.heading(title) + &table(&rows, longest.unwrap_or(0)))
        });
        groups.collect()
    }

    fn flags(&self, command: &Command) -> Vec<String> {
        let mut sections: IndexMap<&str, Vec<Row>> = IndexMap::new();
        let mut arguments: Vec<&Arg> = own_arguments(command).collect();
        arguments.sort_by_key(|argument| {
            (!argument.is_positional(), argument.get_help_heading().is_some())
        });
        for argument in arguments {
            let plain = if argument.is_positional() { "Arguments" } else { "Options" };
            let section = sections.entry(argument.get_help_heading().unwrap_or(plain)).or_default();
            section.push(Row { label: self.label(argument), paragraphs: self.explain(argument) });
        }
        let section = |(title, rows): (&str, Vec<Row>)| {
            let widths = rows.iter().map(|row| row.label.width());
            let longest = widths.filter(|width| *width <= WIDEST_LABEL).max();
            self.heading(title) + &table(&rows, longest.unwrap_or(WIDEST_LABEL))
        };
        sections.into_iter().map(section).collect()
    }

    fn globals(&self, command: &Command) -> String {
        let globals = command.get_arguments().filter(|argument| argument.is_global_set());
        let flags = globals.map(flag_name).collect::<Vec<_>>().join(", ");
        let hint = "`signalbox --help` explains the options of every command: {flags}.";
        paragraph(&self.filled(hint, "flags", flags))
    }

    /// Such as `--since <TIME>`.
    pub fn label(&self, argument: &Arg) -> String {
        let (name, whole) = (flag_name(argument), argument.to_string());
        let value = self.placeholders(whole.strip_prefix(&name).unwrap_or(&whole));
        match (argument.get_short(), argument.get_long()) {
            (Some(short), Some(_)) => format!("-{short}, {name}{value}"),
            _ => name + &value,
        }
    }

    /// What it does, with its choices and its default, and then a line for each choice that has one.
    pub fn explain(&self, argument: &Arg) -> Vec<String> {
        let mut parts = vec![(self.translate)(&match argument.get_action() {
            ArgAction::Help => "Show this help".to_owned(),
            ArgAction::Version => "Show the version".to_owned(),
            _ => argument.get_help().map(StyledStr::to_string).unwrap_or_default(),
        })];
        if !argument.get_action().takes_values() {
            return parts;
        }
        let choices = argument.get_possible_values();
        if !choices.is_empty() {
            let names: Vec<&str> = choices.iter().map(PossibleValue::get_name).collect();
            parts.push(self.filled("[one of: {values}]", "values", names.join(", ")));
        }
        if let [value] = argument.get_default_values()
            && !argument.is_hide_default_value_set()
        {
            parts.push(self.filled("[default: {value}]", "value", value.display()));
        }
        if let Some(variable) = argument.get_env() {
            parts.push(self.filled("[or set {variable}]", "variable", variable.display()));
        }
        let explained = choices.iter().filter_map(|choice| {
            let help = (self.translate)(&choice.get_help()?.to_string());
            Some(format!("{}: {help}", choice.get_name()))
        });
        std::iter::once(parts.join(" ")).chain(explained).collect()
    }

    pub fn about(&self, command: &Command) -> String {
        (self.translate)(&command.get_about().map(StyledStr::to_string).unwrap_or_default())
    }

    /// Translates the words in capitals, which stand for values.
    pub fn placeholders(&self, text: &str) -> String {
        let letters: Vec<char> = text.chars().collect();
        let runs = letters.chunk_by(|a, b| a.is_uppercase() == b.is_uppercase());
        runs.map(|run| match String::from_iter(run) {
            word if word.starts_with(char::is_uppercase) => (self.translate)(&word),
            other => other,
        })
        .collect()
    }

    pub fn filled(&self, template: &str, name: &str, value: impl ToString) -> String {
        fill(&(self.translate)(template), &[(name, value.to_string())])
    }

    fn heading(&self, english: &str) -> String {
        let style = STYLES.get_header();
        format!("{style}{}:{style:#}\n", (self.translate)(english))
    }

    fn paragraph(&self, english: &str) -> String {
        paragraph(&(self.translate)(english))
    }
}

/// Each form of the command, such as `signalbox trace [OPTIONS] <RUN>`.
pub fn usage(command: &mut Command) -> Vec<String> {
    let text = command.render_usage().to_string();
    text.lines().map(|form| form.trim_start_matches("Usage:").trim().to_owned()).collect()
}

/// Those that its page explains. The ones that every command takes are explained at the top alone.
pub fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_top = path_of(command).is_empty();
    command.get_arguments().filter(move |argument| {
        let is_common = argument.is_global_set() || argument.get_id() == "help";
        !argument.is_hide_set() && (is_top || !is_common)
    })
}

/// Empty for an argument that is given by its place.
pub fn flag_name(argument: &Arg) -> String {
    let long = argument.get_long().map(|long| format!("--{long}"));
    long.or(argument.get_short().map(|short| format!("-{short}"))).unwrap_or_default()
}

fn paragraph(text: &str) -> String {
    wrap(text.to_owned(), WIDTH).iter().map(|line| format!("{line}\n")).collect()
}

fn table(rows: &[Row], label_width: usize) -> String {
    let (style, margin) = (STYLES.get_literal(), label_width + 4);
    let mut text = String::new();
    for Row { label, paragraphs } in rows {
        text += &format!("  {style}{label}{style:#}");
        let mut used = label.width() + 2;
        if label.width() > label_width {
            text.push('\n');
            used = 0;
        }
        for line in paragraphs.iter().flat_map(|part| wrap(part.clone(), WIDTH - margin)) {
            text += &format!("{}{line}\n", " ".repeat(margin - used));
            used = 0;
        }
    }
    text
}
