//! Whether a document is about a query, or only shares a word with it. Something always ranks first.

use std::collections::HashMap;

use anyhow::Result;

use super::index::{Index, Place, Stored, is_cjk};

/// How many of the best-ranked documents are looked at.
pub const BEST: usize = 5;
/// A long query is never half covered, and so many shared words are no accident.
const ENOUGH_WORDS: usize = 5;
/// Most Chinese words have two characters, so one weighs half a word, unless it stands alone.
const WORD: usize = 2;
const CHARACTER: usize = 1;
/// They say that something is asked, and not what.
const ASKING: &str = "what which who whom when where why how do does did can could should would may must \
    i me my we us our you your please need want some any about from has have many much make tell just draw create get give show \
    find look put prepare help up out more those them \
    s t m d ll re ve don am been were had he him his she her its all each every one other same so than too very now today \
    here while again also something anything";
const ASKING_IN_CHINESE: &str = "什么 怎么 怎样 如何 多少 多久 哪些 哪里 是否 可以 能不能 有没有 需要 应该 一下 一份 一张 \
    我们 生成 制作 准备 请 帮 我 你 谁 哪 吗 呢 吧 了 的 把 给 个 些 几 这 那 是 有 要 想 能 做 找 查 画 用 在 里 和";

pub fn is_among(index: &Index, query: &str, ranked: &[(f32, Stored)]) -> Result<bool> {
    let (all, asking) = (index.words_of(query)?, index.words_of(ASKING)?);
    let words: Vec<&String> = all.keys().filter(|word| !asking.contains_key(*word)).collect();
    let characters = characters_of(query);
    for (_, document) in ranked.iter().take(BEST) {
        let places: HashMap<&str, Place> =
            words.iter().map(|word| word.as_str()).zip(index.places(document, &words)?).collect();
        // Whoever asks for one word wants it wherever it stands.
        let is_found =
            |place: Place| place <= Place::Body || (place == Place::Passing && words.len() == 1);
        let of_words = places.iter().filter(|(word, _)| !word.starts_with(is_cjk));
        let of_characters = characters.iter().filter_map(|pairs| {
            let stands_alone = pairs.iter().all(|pair| pair.chars().count() == 1);
            let place = pairs.iter().filter_map(|pair| places.get(pair)).min()?;
            Some((*place, if stands_alone { WORD } else { CHARACTER }))
        });
        let weighed: Vec<(Place, usize)> =
            of_words.map(|(_, place)| (*place, WORD)).chain(of_characters).collect();
        let weight = |counts: &dyn Fn(Place) -> bool| -> usize {
            weighed.iter().filter(|(place, _)| counts(*place)).map(|(_, weight)| weight).sum()
        };
        let (found, missing) = (weight(&is_found), weight(&|place| !is_found(place)));
        let has_strange_word = weight(&|place| place == Place::Absent) > 0;
        let in_heading = weight(&|place| place == Place::Heading) / WORD;
        if places.values().filter(|place| is_found(**place)).count() >= ENOUGH_WORDS
            || found > missing
            || (found == missing && in_heading > usize::from(has_strange_word))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For each Chinese character that does not only ask, the indexed words that it is part of. Most pairs
/// straddle two words and are in no document, so a character is found if either of its pairs is.
fn characters_of(query: &str) -> Vec<Vec<&str>> {
    let mut characters = Vec::new();
    for run in query.split(|letter| !is_cjk(letter)) {
        let mut asks = vec![false; run.len()];
        for (at, word) in ASKING_IN_CHINESE.split(' ').flat_map(|word| run.match_indices(word)) {
            asks[at..at + word.len()].fill(true);
        }
        let bounds: Vec<usize> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
        let pair = |first: usize| Some(&run[*bounds.get(first)?..*bounds.get(first + 2)?]);
        for at in (0..bounds.len() - 1).filter(|at| !asks[bounds[*at]]) {
            let pairs = at.checked_sub(1).and_then(pair).into_iter().chain(pair(at));
            characters.push(if bounds.len() == 2 { vec![run] } else { pairs.collect() });
        }
    }
    characters
}
