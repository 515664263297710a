//! The passages of the company's documents that bear on one choice.

use anyhow::Result;

use crate::domain::protocol::{CandidateSet, Passage};
use crate::routing::knowledge;
use crate::routing::workspace::Workspace;
use crate::support::words::{localized, tr};

/// A rule about the instance itself must not be crowded out by its specifications.
const ON_THE_INSTANCE: usize = 8;
/// On its neighbours, and on the skills.
const PASSAGES: usize = 3;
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
    let collections = knowledge::collections(&workspace.config)?;
    if set.candidates.is_empty() || collections.is_empty() {
        return Ok(Handbook::default());
    }
    let (mut found, mut gaps) = naming(workspace, &[set.key.clone(), set.name.clone()]).await?;
    if found.len() > ON_THE_INSTANCE {
        let rest = found.split_off(ON_THE_INSTANCE);
        let ids = Vec::from_iter(rest.iter().take(SEARCHED).map(|passage| passage.id.as_str()));
        gaps.push(tr!("Further passages name it: {pages}", pages = ids.join(", ")));
    }
    neighbours.dedup();
    neighbours.truncate(MOST_NEIGHBOURS);
    let (mut around, _) = naming(workspace, &neighbours).await?;
    around.retain(|passage| !found.contains(passage));
    found.extend(around.into_iter().take(PASSAGES));

    let about = |skill: &str, description| format!("{skill} {}", localized(description));
    let skills =
        set.candidates.iter().map(|candidate| about(&candidate.skill, &candidate.description));
    let query = skills.collect::<Vec<_>>().join(" ");
    let hits =
        workspace.library.search(&format!("{query:.2000}"), &collections, PASSAGES).await?.hits;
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
async fn naming(workspace: &Workspace, names: &[String]) -> Result<(Vec<Passage>, Vec<String>)> {
    let mut names = Vec::from_iter(names.iter().map(|name| localized(name)));
    names.retain(|name| is_telling(name));
    let has_one = |text: &str| names.iter().any(|name| names_it(text, name));
    let (in_files, unread) = workspace.library.named(has_one).await?;
    let mut found = Vec::new();
    for passage in workspace.library.by_words(&names, SEARCHED).await?.concat() {
        if has_one(&format!("{}\n{}", passage.title, passage.text)) && !found.contains(&passage) {
            found.push(passage);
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

/// As a whole: MAT-1 is not named by MAT-10.
fn names_it(text: &str, name: &str) -> bool {
    // A word processor puts dashes of its own into a key.
    let [text, name] = [text, name]
        .map(|words| words.to_lowercase().replace(['\u{2010}', '\u{2011}', '\u{2013}'], "-"));
    text.match_indices(&name).any(|(at, _)| {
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
        assert_eq!(names_it(text, name), expected, "{text}");
    }
}
