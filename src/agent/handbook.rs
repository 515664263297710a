//! The passages of the company's documents that bear on one choice.

use anyhow::Result;

use crate::domain::protocol::{CandidateSet, Passage};
use crate::routing::knowledge;
use crate::routing::workspace::Workspace;
use crate::support::words::localized;

/// For each of the instance, its neighbours and the skills.
const PASSAGES: usize = 3;
const MOST_NEIGHBOURS: usize = 24;

/// Those that name the instance, those that name one of `neighbours`, and those on the candidates.
pub async fn passages(
    workspace: &Workspace,
    set: &CandidateSet,
    mut neighbours: Vec<String>,
) -> Result<Vec<Passage>> {
    let collections = knowledge::collections(&workspace.config)?;
    if set.candidates.is_empty() || collections.is_empty() {
        return Ok(Vec::new());
    }
    neighbours.dedup();
    neighbours.truncate(MOST_NEIGHBOURS);
    let mut found = Vec::new();
    for names in [vec![set.key.clone(), set.name.clone()], neighbours] {
        let enough = found.len() + PASSAGES;
        let mut names = Vec::from_iter(names.iter().map(|name| localized(name)));
        names.retain(|name| is_telling(name));
        for (name, passages) in
            names.iter().zip(workspace.library.by_words(&names, 4 * PASSAGES).await?)
        {
            for passage in passages {
                let text = format!("{}\n{}", passage.title, passage.text);
                if found.len() < enough && names_it(&text, name) && !found.contains(&passage) {
                    found.push(passage);
                }
            }
        }
    }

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
    Ok(found)
}

/// A key such as `12` stands in many a sentence that is not about it.
fn is_telling(name: &str) -> bool {
    let length = name.chars().count();
    length <= 200 && (length > 4 || (length > 1 && name.contains(char::is_alphabetic)))
}

/// As a whole: MAT-1 is not named by MAT-10.
fn names_it(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    text.match_indices(&name).any(|(at, _)| {
        let around = [text[..at].chars().next_back(), text[at + name.len()..].chars().next()];
        !around.into_iter().flatten().any(|letter| letter.is_ascii_alphanumeric())
    })
}

#[test]
fn a_passage_names_a_thing_only_as_a_whole() {
    for (text, name, expected) in [
        ("Buy MAT-001 only new.", "MAT-001", true),
        ("# mat-001", "MAT-001", true),
        ("MAT-0010 is on hold", "MAT-001", false),
        ("XMAT-001, and MAT-001.", "MAT-001", true),
        ("电芯须用原厂件", "电芯", true),
    ] {
        assert_eq!(names_it(text, name), expected, "{text}");
    }
}
