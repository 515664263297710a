//! What comes along when YAML is pasted from a web page or a chat, and that a parser's error does not name.

use crate::support::words::tr;

/// One is not an error in itself, as it may stand inside a text. It explains an error that is near.
pub struct Stray {
    pub line: usize,
    pub message: String,
    /// A parser may notice it a line early, or a few lines late.
    explains: std::ops::RangeInclusive<usize>,
}

/// Lines that are blank or comments do not count.
const NOTICED_WITHIN: usize = 2;

pub fn find(text: &str) -> Vec<Stray> {
    let is_content =
        |line: &str| !matches!(line.trim_start_matches(' ').chars().next(), None | Some('#'));
    let content: Vec<(usize, &str)> =
        (1..).zip(text.lines()).filter(|(_, line)| is_content(line)).collect();
    let stray = |(place, &(line, text)): (usize, &(usize, &str))| {
        let first = content[place.saturating_sub(1)].0;
        let last = content.get(place + NOTICED_WITHIN).map_or(usize::MAX, |later| later.0);
        Some(Stray { line, message: in_line(text)?, explains: first..=last })
    };
    content.iter().enumerate().filter_map(stray).collect()
}

/// The likeliest cause of an error on `line`.
pub fn near(strays: &[Stray], line: usize) -> Option<&Stray> {
    let near = strays.iter().filter(|stray| stray.explains.contains(&line));
    near.min_by_key(|stray| stray.line.abs_diff(line))
}

fn in_line(line: &str) -> Option<String> {
    if line.starts_with("```") || line.starts_with("~~~") {
        return Some(tr!(
            "this line is a Markdown code fence; delete it, and the one at the other end"
        ));
    }
    if line.trim_start_matches([' ', '-']).starts_with('\t') {
        return Some(tr!("this line is indented with a tab; use spaces"));
    }
    let before_comment = line.split(" #").next().unwrap_or_default();
    before_comment.chars().zip(1..).find_map(|(character, column)| {
        let kind = match character {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => tr!("a no-break space"),
            '\u{200b}' | '\u{2060}' | '\u{feff}' => tr!("a zero-width space"),
            other if other.is_whitespace() && !other.is_ascii() => tr!("a wide or thin space"),
            _ => return None,
        };
        Some(tr!(
            "column {column} holds {kind} (U+{code}), which YAML does not take for a space; \
             type that part again",
            column,
            kind,
            code = format!("{:04X}", u32::from(character))
        ))
    })
}
