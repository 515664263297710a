//! A first pass over YAML's events, which builds nothing. It finds the lines that serde_yaml does not keep, and stops a
//! document that would take serde_yaml minutes or gigabytes.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use saphyr_parser::{Event, Parser};

use crate::support::words::tr;

const MAX_DEPTH: usize = 64;
/// Both count each alias as what it stands for.
const MAX_VALUES: usize = 50_000;
const MAX_TEXT: usize = 4 << 20;

/// Values, and the bytes of their text and their paths.
type Size = [usize; 2];

struct Open {
    is_mapping: bool,
    children: usize,
    current: String,
    anchor: usize,
    size_before: Size,
}

/// By path, such as `alerts.0.when`. The error has a line too.
pub fn lines_by_path(text: &str) -> Result<HashMap<String, usize>, (usize, String)> {
    let (mut lines, mut anchors) = (HashMap::new(), HashMap::<usize, Size>::new());
    let (mut open, mut size) = (Vec::<Open>::new(), [0, 0]);
    for parsed in Parser::new_from_str(text) {
        let (event, span) = match parsed {
            Ok(found) => found,
            Err(error) if error.info().contains("recursion limit") => {
                return Err((error.marker().line(), too_deep()));
            }
            Err(_) if is_harmless(text) => break,
            Err(error) => return Err((error.marker().line(), super::invalid(error.info()))),
        };
        let (added, anchor) = match &event {
            Event::MappingEnd | Event::SequenceEnd => {
                anchors.extend(
                    open.pop().map(|ended| {
                        (ended.anchor, [0, 1].map(|n| size[n] - ended.size_before[n]))
                    }),
                );
                continue;
            }
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => ([1, 0], *anchor),
            Event::Scalar(text, _, anchor, _) => ([1, text.len()], *anchor),
            // One inside its own anchor has no end.
            Event::Alias(anchor) => (anchors.get(anchor).copied().unwrap_or([MAX_VALUES, 0]), 0),
            _ => continue,
        };
        let (size_before, line) = (size, span.start.line());
        size = [size[0] + added[0], size[1] + added[1]];
        if let Some(parent) = open.last_mut() {
            match &event {
                _ if !parent.is_mapping => parent.current = parent.children.to_string(),
                Event::Scalar(key, ..) if parent.children % 2 == 0 => {
                    parent.current = key.to_string()
                }
                _ => {}
            }
            parent.children += 1;
            let path =
                open.iter().map(|level| level.current.as_str()).collect::<Vec<_>>().join(".");
            size[1] += path.len();
            lines.entry(path).or_insert(line);
        }
        match event {
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                let is_mapping = matches!(event, Event::MappingStart(..));
                open.push(Open {
                    is_mapping,
                    children: 0,
                    current: String::new(),
                    anchor,
                    size_before,
                });
            }
            _ => drop(anchors.insert(anchor, added)),
        }
        if open.len() > MAX_DEPTH {
            return Err((line, too_deep()));
        }
        if size[0] > MAX_VALUES || size[1] > MAX_TEXT {
            let limit =
                tr!("{limit} values or {size} MiB", limit = MAX_VALUES, size = MAX_TEXT >> 20);
            return Err((
                line,
                tr!(
                    "with its aliases written out, the YAML is over the limit of {limit}; shorten it",
                    limit
                ),
            ));
        }
    }
    Ok(lines)
}

fn too_deep() -> String {
    tr!("the YAML nests deeper than the limit of {limit}; flatten it", limit = MAX_DEPTH)
}

/// serde_yaml forgives more, such as a bracket's content that is not indented. It gets such a text if that cannot be large.
fn is_harmless(text: &str) -> bool {
    static ALIAS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[\s\[{,:])\*[\w-]").expect("a fixed pattern"));
    ALIAS.find_iter(text).count() <= 12 && text.matches(['[', '{', ',', '\n']).count() <= 5000
}
