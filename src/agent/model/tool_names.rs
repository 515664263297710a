//! Offers each tool under a name that every provider takes. MCP allows dots and 128 characters, and OpenAI does not.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

const MAX_LENGTH: usize = 64;

/// The tools that go by another name towards the model, by that name.
#[derive(Default)]
pub struct Aliases(HashMap<String, String>);

impl Aliases {
    /// `tools` as the model gets them.
    pub fn offer<'t>(&mut self, tools: &'t Value) -> Cow<'t, Value> {
        let mut offered = Cow::Borrowed(tools);
        for (at, tool) in tools.as_array().into_iter().flatten().enumerate() {
            let Some(name) = tool["function"]["name"].as_str() else { continue };
            if let Some(alias) = alias_of(name) {
                offered.to_mut()[at]["function"]["name"] = alias.as_str().into();
                self.0.insert(alias, name.to_owned());
            }
        }
        offered
    }

    pub fn restore(&self, called: &mut String) {
        if let Some(name) = self.0.get(called) {
            called.clone_from(name);
        }
    }
}

/// None if the name will do. The digest keeps `a.b` apart from `a/b` and `a_b`, whichever are on offer.
fn alias_of(name: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    // Gemini's rule.
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_LENGTH && name.chars().all(is_allowed) {
        return None;
    }
    let digest = format!("_{:08x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32);
    let letters = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    let letters = (!starts_well).then_some('_').into_iter().chain(letters);
    Some(letters.take(MAX_LENGTH - digest.len()).chain(digest.chars()).collect())
}
