//! The passages of the company's documents that bear on one choice.

use anyhow::Result;

use crate::domain::protocol::{CandidateSet, Passage};
use crate::routing::knowledge::Documents;
use crate::routing::workspace::Workspace;
use crate::support::words::{localized, tr};

/// A rule about the instance itself must not be crowded out by its specifications.
const ON_THE_INSTANCE: usize = 8;
const ON_ITS_NEIGHBOURS: usize = 3;
const MOST_NEIGHBOURS: usize = 24;
const SEARCHED: usize = 24;

#[derive(Default)]
pub struct Handbook {
    pub passages: Vec<Passage>,
    /// What else is about the instance, and is not among them.
    pub gaps: Vec<String>,
}

/// Those that name the instance, those that name one of `neighbours`, and those on the candidates.
pub async fn consult(
    workspace: &Workspace,
    set: &CandidateSet,
    mut neighbours: Vec<String>,
) -> Result<Handbook> {
    if set.candidates.is_empty() {
        return Ok(Handbook::default());
    }
    let documents = workspace.library.open().await?;
    let (mut found, mut gaps) = naming(&documents, &[set.key.clone(), set.name.clone()])?;
    if found.len() > ON_THE_INSTANCE {
        let rest = found.split_off(ON_THE_INSTANCE);
        let ids = Vec::from_iter(rest.iter().take(SEARCHED).map(|passage| passage.id.as_str()));
        gaps.push(tr!("Further passages name it: {pages}", pages = ids.join(", ")));
    }
    neighbours.dedup();
    neighbours.truncate(MOST_NEIGHBOURS);
    let (mut around, _) = naming(&documents, &neighbours)?;
    around.retain(|passage| !found.contains(passage));
    found.extend(around.into_iter().take(ON_ITS_NEIGHBOURS));

    let about = |skill: &str, description| format!("{skill} {}", localized(description));
    let skills =
        set.candidates.iter().map(|candidate| about(&candidate.skill, &candidate.description));
    let query = skills.collect::<Vec<_>>().join(" ");
    let hits = documents.on_subject(&format!("{query:.2000}")).await?;
    // A small model takes whatever a passage says for a fact about this alert.
    let least = hits.first().map_or(0.0, |(best, _)| best / 2.0);
    for (score, passage) in hits {
        if score >= least && !found.contains(&passage) {
            found.push(passage);
        }
    }
    Ok(Handbook { passages: found, gaps })
}

/// The passages that have one of `names` in their text or their file's name, and the files so named that cannot be read.
fn naming(documents: &Documents, names: &[String]) -> Result<(Vec<Passage>, Vec<String>)> {
    let mut names = Vec::from_iter(names.iter().map(|name| localized(name)));
    names.retain(|name| is_telling(name));
    let wanted = Vec::from_iter(names.iter().map(|name| folded(name)));
    let has_one = |text: &str| {
        let text = folded(text);
        wanted.iter().any(|name| names_it(&text, name))
    };
    let (in_files, unread) = documents.named(has_one);
    let mut found = Vec::new();
    for name in names {
        for passage in documents.by_words(name, SEARCHED)? {
            let words = format!("{}\n{}", passage.title, passage.text);
            if has_one(&words) && !found.contains(&passage) {
                found.push(passage);
            }
        }
    }
    found.extend(
        in_files.into_iter().filter(|passage| !found.contains(passage)).collect::<Vec<_>>(),
    );
    Ok((found, unread))
}

/// A key such as `12` stands in many a sentence that is not about it.
fn is_telling(name: &str) -> bool {
    let length = name.chars().count();
    length <= 200 && (length > 4 || (length > 1 && name.contains(char::is_alphabetic)))
}

/// A word processor puts dashes of its own into a key.
fn folded(words: &str) -> String {
    words.to_lowercase().replace(['\u{2010}', '\u{2011}', '\u{2013}'], "-")
}

/// As a whole: MAT-1 is not named by MAT-10. Both are [`folded`].
fn names_it(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let around = [text[..at].chars().next_back(), text[at + name.len()..].chars().next()];
        !around.into_iter().flatten().any(|letter| letter.is_ascii_alphanumeric())
    })
}

#[test]
fn a_passage_names_a_thing_only_as_a_whole() {
    for (text, name, expected) in [
        ("Buy MAT-001 only new.", "MAT-001", true),
        ("MAT\u{2011}001", "MAT-001", true),
        ("# mat-001", "MAT-001", true),
        ("MAT-0010 is on hold", "MAT-001", false),
        ("XMAT-001, and MAT-001.", "MAT-001", true),
        ("电芯须用原厂件", "电芯", true),
    ] {
        assert_eq!(names_it(&folded(text), &folded(name)), expected, "{text}");
    }
}
