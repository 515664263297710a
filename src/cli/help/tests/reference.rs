//! Writes docs/commands.md, by filling in `assets/help/reference.md`.

use clap::{Arg, Command};
use indexmap::IndexMap;

use super::{commands, outline};
use crate::cli::help::outline::{Entry, path_of};
use crate::cli::help::page::{Pages, flag_name, own_arguments, usage};
use crate::support::words::fill;

/// A flag that means the same to this many commands is explained once.
const SHARED_BY: usize = 3;

struct Reference<'a> {
    pages: Pages<'a>,
    /// The lines of the flags that are explained at the top.
    explained: Vec<String>,
}

pub fn page() -> String {
    let (commands, outline) = (commands(), outline());
    let pages = Pages { outline: &outline, translate: &str::to_owned };
    let global: Vec<String> = flags(&commands[0]).map(|flag| line(&pages, flag)).collect();
    let mut uses: IndexMap<String, usize> = IndexMap::new();
    for flag in commands[1..].iter().flat_map(flags) {
        *uses.entry(line(&pages, flag)).or_default() += 1;
    }
    uses.retain(|_, count| *count >= SHARED_BY);
    let shared: Vec<String> = uses.into_keys().collect();
    let reference = Reference { pages, explained: [&global[..], &shared[..]].concat() };
    let mut groups = String::new();
    for (place, group) in outline.groups.iter().enumerate() {
        groups += &format!("\n## {}\n", group.title);
        for (path, entry) in &group.commands {
            let command = commands.iter().find(|command| path_of(command) == path).unwrap();
            groups += &reference.section(command, entry, place == 0);
        }
    }
    let parts = [("global", global.concat()), ("shared", shared.concat()), ("groups", groups)];
    let template = include_str!("../../../../assets/help/reference.md").replace("\r\n", "\n");
    fill(&template, &parts.map(|(name, text)| (name, text.trim().to_owned())))
}

impl Reference<'_> {
    /// To keep the page short, it explains the main flags of the daily commands, and names the rest.
    fn section(&self, command: &Command, entry: &Entry, is_daily: bool) -> String {
        let (mut named, mut lines) = (Vec::new(), String::new());
        // The usage has those that are required.
        for flag in flags(command).filter(|flag| !flag.is_required_set()) {
            let line = line(&self.pages, flag);
            if is_daily && flag.get_help_heading().is_none() && !self.explained.contains(&line) {
                lines += &line;
            } else {
                named.push(format!("`{}`", flag_name(flag)));
            }
        }
        let forms = usage(&mut command.clone()).into_iter().map(|form| {
            let form = form.replace("signalbox ", "").replace(" [OPTIONS]", "");
            format!("**`{}`**", form.replace(['<', '>'], ""))
        });
        let forms = forms.collect::<Vec<_>>().join(" or ");
        let mut sentences = vec![format!("{forms}: {}.", self.pages.about(command))];
        sentences.extend((!named.is_empty()).then(|| format!("Flags: {}.", named.join(", "))));
        sentences.extend(entry.exit.clone());
        sentences.extend(entry.json.as_ref().map(|fields| format!("JSON: {fields}.")));
        let gap = if lines.is_empty() { "" } else { "\n" };
        format!("\n{}\n{gap}{lines}", sentences.join(" "))
    }
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    own_arguments(command)
        .filter(|argument| !argument.is_positional() && argument.get_id() != "help")
}

fn line(pages: &Pages, flag: &Arg) -> String {
    let label = pages.label(flag).replace(['<', '>'], "");
    let text = pages.explain(flag).remove(0).replace('[', "(").replace(']', ")");
    format!("- `{label}`: {}.\n", text.replace('*', "\\*"))
}
