//! Holds an answer's citations against what was really retrieved.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::protocol::{Citation, Turn};

/// `outside` is what outside servers' tools returned, whose ids have no form that Signalbox knows.
pub fn check(words: &str, answer: &Turn, earlier: &[Turn], outside: &[String]) -> Vec<Citation> {
    static BRACKETED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\[【]([^\[\]【】\n]{1,500})[\]】](?:\(([^()\s]+)\))?").expect("a fixed pattern")
    });
    let is_reference = |text: &&str| {
        text.contains(".md") || (!text.contains(' ') && text.contains(['/', '#', ':'])) || text.parse::<u8>().is_ok()
    };
    let cited: IndexSet<&str> = BRACKETED
        .captures_iter(words)
        .filter_map(|found| found.get(2).or(found.get(1)))
        .flat_map(|inside| inside.as_str().split([',', ';', '，']).map(str::trim).filter(is_reference))
        .collect();
    let was_retrieved = |id: &str| {
        let mut passages = earlier.iter().chain([answer]).flat_map(|turn| &turn.passages);
        let mut before = earlier.iter().flat_map(|turn| &turn.citations);
        // Whole, so that `page#1` does not pass for the start of `page#12`.
        let stands_in = |text: &String| {
            text.match_indices(id).any(|(at, _)| !text[at + id.len()..].starts_with(char::is_alphanumeric))
        };
        passages.any(|passage| passage.id == id || passage.page == id)
            || before.any(|citation| citation.retrieved && citation.id == id)
            || (id.len() > 3 && outside.iter().any(stands_in))
    };
    cited.into_iter().map(|id| Citation { id: id.to_owned(), retrieved: was_retrieved(id) }).collect()
}
