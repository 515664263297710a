//! JSON from outside. The record and the protocol wrap it in further levels, and serde_json reads no
//! more than 127, so a value near that depth could be stored and never read again.

use serde::de::{DeserializeOwned, Error as _};

const MAX_DEPTH: usize = 64;

/// As `serde_json::from_slice`, but it refuses what nests too deep.
pub fn read<T: DeserializeOwned>(text: impl AsRef<[u8]>) -> serde_json::Result<T> {
    if depth(text.as_ref()) > MAX_DEPTH {
        let why = format!("it nests deeper than the limit of {MAX_DEPTH}");
        return Err(serde_json::Error::custom(why));
    }
    serde_json::from_slice(text.as_ref())
}

/// How many lists and objects lie inside each other.
pub fn depth(text: &[u8]) -> usize {
    let (mut open, mut deepest, mut is_quoted) = (0_usize, 0, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'"', _) => is_quoted = !is_quoted,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) => open += 1,
            (b']' | b'}', false) => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_brackets_outside_quotes_count() {
        for (text, depth) in [
            ("7", 0),
            (r#"[[], {"a": []}, []]"#, 3),
            (r#"["[[[", "\"[["]"#, 1),
            (r#"["\\", [[]]]"#, 3),
        ] {
            assert_eq!(super::depth(text.as_bytes()), depth, "{text}");
        }
    }
}
