//! Holds an answer's citations against what was really retrieved.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::domain::protocol::{Citation, Turn};

/// `outside` is what outside servers' tools returned, whose ids have no form that Signalbox knows.
pub fn check(words: &str, answer: &Turn, earlier: &[Turn], outside: &[String]) -> Vec<Citation> {
    let passages = earlier.iter().chain([answer]).flat_map(|turn| &turn.passages);
    let before =
        earlier.iter().flat_map(|turn| &turn.citations).filter(|citation| citation.retrieved);
    let known: Vec<&str> = (passages.flat_map(|passage| [&passage.id, &passage.page]))
        .chain(before.map(|citation| &citation.id))
        .map(String::as_str)
        .collect();
    let was_retrieved = |id: &str| {
        // Whole, so that `page#1` does not pass for the start of `page#12`.
        let goes_on = |c: char| c.is_alphanumeric() || "-_/".contains(c);
        let stands_in = |text: &String| {
            text.match_indices(id).any(|(at, _)| !text[at + id.len()..].starts_with(goes_on))
        };
        known.contains(&id) || (id.len() > 3 && outside.iter().any(stands_in))
    };
    // A link that a passage holds is that passage's own text.
    let is_quoted = |id: &String| {
        let mut passages = earlier.iter().chain([answer]).flat_map(|turn| &turn.passages);
        !was_retrieved(id) && passages.any(|passage| holds_link(&passage.text, id))
    };
    cited(words, &known)
        .into_iter()
        .filter(|id| !is_quoted(id))
        .map(|id| Citation { retrieved: was_retrieved(&id), id })
        .collect()
}

/// Plain text has no brackets around a path or an address.
fn holds_link(text: &str, id: &str) -> bool {
    text.contains(&format!("[{id}]")) || (id.parse::<u8>().is_err() && text.contains(id))
}

/// A page's name anywhere, and in square brackets also a path, an address or a footnote's number.
fn cited(words: &str, known: &[&str]) -> IndexSet<String> {
    const PAGE: &str =
        r"[A-Za-z0-9_][\w.-]*/[\w./-]+\.(?i:markdown|md|pdf|docx|x?html?|te?xt)(?:#(?:page=)?\d+)?";
    static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let places =
            format!(r"(?:[\[【]([^\[\]【】\n]{{1,500}})[\]】](?:\(([^()\s]+)\))?)|({PAGE})");
        [places.as_str(), r"^(?:\S*[a-z]\S*[/#]\S+|\S+\.md|#(?:page=)?\d+)$"]
            .map(|pattern| Regex::new(pattern).expect("a fixed pattern"))
    });
    let ([places, reference], mut cited) = (&*PLACES, IndexSet::<String>::new());
    for found in places.captures_iter(words) {
        let Some(inside) = [2, 1, 3].into_iter().find_map(|group| found.get(group)) else {
            continue;
        };
        let is_index =
            words[..found.get_match().start()].ends_with(|c: char| c.is_ascii_alphanumeric());
        if known.contains(&inside.as_str()) || (inside.as_str().parse::<u8>().is_ok() && !is_index)
        {
            cited.insert(inside.as_str().to_owned());
            continue;
        }
        // A company's files have spaces in their names.
        let file = inside.as_str().rsplit_once('#').map(|(file, _)| file);
        if file.is_some_and(|file| file.contains(' ') && known.contains(&file)) {
            cited.insert(inside.as_str().to_owned());
            continue;
        }
        let mut page = "";
        for part in inside
            .as_str()
            .split([',', ';', '，', '`', ' '])
            .filter(|part| reference.is_match(part))
        {
            page = part.split('#').next().filter(|name| !name.is_empty()).unwrap_or(page);
            cited.insert(if part.starts_with('#') {
                format!("{page}{part}")
            } else {
                part.to_owned()
            });
        }
    }
    cited
}

#[test]
fn citations_are_found_as_models_write_them() {
    let words = "At [15:00], [N/A], item[0]. [Source: `a/b.md#2`, #3] (a/fake.md#1) [c/Keys, (v2).md#1] [wiki/page] [7]";
    let found = Vec::from_iter(cited(words, &["c/Keys, (v2).md#1"]));
    assert_eq!(
        found,
        ["a/b.md#2", "a/b.md#3", "a/fake.md#1", "c/Keys, (v2).md#1", "wiki/page", "7"]
    );
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &["See [a/b.md#2, #3], 【中/文.md】 and [x](https://y/z) [7]."],
        |text| cited(text, &[]),
    );
}
