//! What was wrong with a command line, for a reader of Chinese. clap says it only in English.

use std::error::Error as _;

use clap::error::{ContextKind, ErrorKind};

use super::page::Pages;
use crate::support::words::{fill, printable};

/// None for a rare kind of mistake, which keeps clap's words.
pub fn explain(error: &clap::Error, pages: &Pages) -> Option<String> {
    let said = |kind| error.get(kind).map(ToString::to_string).filter(|text| !text.is_empty());
    let (value, other) = (said(ContextKind::InvalidValue), said(ContextKind::PriorArg));
    let typed = said(ContextKind::InvalidArg).or(said(ContextKind::InvalidSubcommand))?;
    let mistake = match error.kind() {
        ErrorKind::InvalidSubcommand => "There is no command `{typed}`.",
        ErrorKind::UnknownArgument => "This command does not take `{typed}`.",
        ErrorKind::MissingRequiredArgument => "This command needs `{wanted}`.",
        ErrorKind::ArgumentConflict if other.as_ref() == Some(&typed) => {
            "Give `{wanted}` only once."
        }
        ErrorKind::ArgumentConflict if other.is_some() => "`{wanted}` cannot go with `{other}`.",
        ErrorKind::InvalidValue if value.is_none() => "`{wanted}` needs a value.",
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => "`{wanted}` cannot be `{value}`.",
        _ => return None,
    };
    let values = [
        ("wanted", pages.placeholders(&typed)),
        ("other", pages.placeholders(&other.unwrap_or_default())),
        ("value", value.unwrap_or_default()),
        ("typed", typed),
    ];
    let mut lines = vec![fill(&(pages.translate)(mistake), &values)];
    lines.extend(error.source().map(ToString::to_string));
    let choices = said(ContextKind::ValidValue);
    lines.extend(choices.map(|names| pages.filled("[one of: {values}]", "values", names)));
    let nearest = said(ContextKind::SuggestedSubcommand).or(said(ContextKind::SuggestedArg));
    lines.extend(nearest.map(|name| pages.filled("Did you mean `{name}`?", "name", name)));
    lines.push((pages.translate)("Add `--help` to see how the command is used."));
    Some(lines.iter().map(|line| printable(line).into_owned() + "\n").collect())
}
