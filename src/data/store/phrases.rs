//! Stores the wording of JSON once, and beside each use of it only its own values.
//!
//! A value is a word with a digit in it: a quantity, a key, a time. What is left is the same for most
//! runs of a skill. Nothing is lost, and text with no phrase is stored as it is.

use anyhow::Result;

use super::{Row, Tx, insert_rows};

/// JSON escapes every control character, so this is in none.
const GAP: char = '\u{1}';
/// Longer words are digests, which change as seldom as the wording does.
const LONGEST_VALUE: usize = 63;

/// For a query, beside the columns of the table that has the `phrase_id`.
pub const COLUMN: &str = "(SELECT phrase FROM phrases WHERE phrases.id = phrase_id) AS phrase";

#[derive(Clone)]
pub struct Phrase {
    pub id: i64,
    text: String,
}

/// The phrase and the values. `apart` is a further value, which may have no digit.
pub(super) fn pack(json: &str, apart: &str) -> (Phrase, String) {
    let (mut text, mut values) = (String::with_capacity(json.len()), String::new());
    match json.split_once(apart).filter(|_| !apart.is_empty()) {
        Some((before, after)) => {
            take_values(before, &mut text, &mut values);
            text.push(GAP);
            values.extend([apart, "\u{1}"]);
            take_values(after, &mut text, &mut values);
        }
        None => take_values(json, &mut text, &mut values),
    }
    let id = xxhash_rust::xxh3::xxh3_64(text.as_bytes()).cast_signed();
    (Phrase { id, text }, values)
}

fn take_values(mut json: &str, text: &mut String, values: &mut String) {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-:.".contains(byte);
    while let Some(digit) = json.bytes().position(|byte| byte.is_ascii_digit()) {
        let start = digit - json[..digit].bytes().rev().take_while(is_in_word).count();
        let end = digit + json[digit..].bytes().take_while(is_in_word).count();
        let start = start + usize::from(json[start..].starts_with(':'));
        if end - start > LONGEST_VALUE {
            text.push_str(&json[..end]);
        } else {
            text.push_str(&json[..start]);
            text.push(GAP);
            values.push_str(&json[start..end]);
            values.push(GAP);
        }
        json = &json[end..];
    }
    text.push_str(json);
}

fn unpack(phrase: &str, values: &str) -> String {
    let values = values.split(GAP).chain([""]);
    phrase.split(GAP).zip(values).flat_map(|(text, value)| [text, value]).collect()
}

impl Row {
    /// The JSON whose values are in `column`. The query must have [`COLUMN`].
    pub fn unpacked(&self, column: &str) -> Result<String> {
        let values = self.get::<Option<String>>(column)?.unwrap_or_default();
        Ok(match self.get::<Option<String>>("phrase")? {
            Some(phrase) => unpack(&phrase, &values),
            None => values,
        })
    }
}

impl Tx {
    /// The `phrase_id` and the values to store for `json`.
    pub fn pack(&mut self, json: &str) -> (i64, String) {
        let (phrase, values) = pack(json, "");
        let id = phrase.id;
        self.phrases.push(phrase);
        (id, values)
    }
}

pub(super) async fn store(tx: &mut Tx, mut phrases: Vec<&Phrase>) -> Result<()> {
    phrases.sort_unstable_by_key(|phrase| phrase.id);
    phrases.dedup_by_key(|phrase| phrase.id);
    let rows = phrases.iter().map(|phrase| vec![phrase.id.into(), (&phrase.text).into()]);
    insert_rows(tx, "INSERT INTO phrases (id, phrase)", rows.collect(), "ON CONFLICT DO NOTHING")
        .await
}

#[test]
fn what_is_packed_comes_back_whole_and_shares_its_wording() {
    let order = |key, qty| {
        format!(r#"{{"say":"订购 {qty} × {key}","qty":{qty},"at":"2027-01-03T01:02:03Z"}}"#)
    };
    assert_eq!(pack(&order("P-1", 65), "").0.id, pack(&order("MAT-22", 7), "").0.id);
    assert_eq!(pack(&order("Bolt", 65), "Bolt").0.id, pack(&order("Nut", 7), "Nut").0.id);

    let mut random = fastrand::Rng::with_seed(1);
    let letters = Vec::from_iter("a1 \":.-_é料\\{7".chars());
    for _ in 0..2000 {
        let mut text = |most| -> String {
            (0..random.usize(..most)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        let (json, apart) = (text(200) + &"9".repeat(70) + &text(9), text(3));
        let (phrase, values) = pack(&json, &apart);
        assert_eq!(unpack(&phrase.text, &values), json);
    }
}
