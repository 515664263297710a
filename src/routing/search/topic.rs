//! Whether a document is about a query, or only shares a word with it. Something always ranks first.

use anyhow::Result;

use super::index::{Index, Place, Stored};

/// How many of the best-ranked documents are looked at.
pub const BEST: usize = 5;
/// A long query is never half covered, and so many shared words are no accident.
const ENOUGH_WORDS: usize = 5;
/// Most pairs of Chinese characters straddle two words, and so are in no document.
const ABSENT_PAIR: f32 = 0.4;
/// They say that something is asked, and not what.
const ASKING: &str = "what which who whom when where why how do does did can could should would may must \
    i me my we us our you your please need want some any about from has have many much make tell just draw create get give show";

pub fn is_among(index: &Index, query: &str, ranked: &[(f32, Stored)]) -> Result<bool> {
    let (all, asking) = (index.words_of(query)?, index.words_of(ASKING)?);
    let words: Vec<&String> = all.keys().filter(|word| !asking.contains_key(*word)).collect();
    for (_, document) in ranked.iter().take(BEST) {
        let (mut found, mut in_heading, mut absent) = (0, 0, 0.0);
        let mut has_strange_word = false;
        for (word, place) in words.iter().zip(index.places(document, &words)?) {
            has_strange_word |= place == Place::Absent;
            // Whoever asks for one word wants it wherever it stands.
            let is_accident = place == Place::Passing && words.len() > 1;
            if is_accident || matches!(place, Place::Absent | Place::Elsewhere) {
                absent += if word.is_ascii() { 1.0 } else { ABSENT_PAIR };
            } else {
                found += 1;
                in_heading += usize::from(place == Place::Heading);
            }
        }
        if found >= ENOUGH_WORDS
            || found as f32 > absent
            || (found as f32 == absent && in_heading > usize::from(has_strange_word))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
