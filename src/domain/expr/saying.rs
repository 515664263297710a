//! A sentence with `{EXPR}` slots, in English and perhaps in Chinese.

use serde_json::Value;

use super::{Expr, Scope, Shape, Shapes, decimal_of};
use crate::domain::protocol::text_of;
use crate::support::words::{Text, tr};

pub struct Saying {
    pub en: Template,
    pub zh: Option<Template>,
}

/// Each piece of text is followed by a slot, but for the last.
pub struct Template(Vec<(String, Option<Expr>)>);

impl Saying {
    pub fn fill(&self, scope: &impl Scope) -> Text {
        let mut filled = Vec::new();
        let en = self.en.fill(scope, &mut filled);
        match &self.zh {
            Some(zh) => Text::Bilingual { en, zh: zh.fill(scope, &mut filled) },
            None => en.into(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let pieces = self.zh.iter().chain([&self.en]).flat_map(|template| &template.0);
        pieces.filter_map(|(_, slot)| slot.as_ref())
    }
}

impl Template {
    pub fn compile(text: &str, scope: &Shapes) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), text.trim());
        while let Some((words, slot)) = rest.split_once('{') {
            let end = end_of_slot(slot)
                .ok_or_else(|| tr!("a `{` is never closed; write a slot as {EXPR}"))?;
            pieces.push((words.to_owned(), Some(Expr::compile(&slot[..end], scope, &Shape::Any)?)));
            rest = &slot[end + 1..];
        }
        pieces.push((rest.to_owned(), None));
        Ok(Self(pieces))
    }

    /// `filled` has the slots that were worked out already, each by its text.
    fn fill<'t>(&'t self, scope: &impl Scope, filled: &mut Vec<(&'t str, String)>) -> String {
        let mut sentence = String::new();
        for (words, slot) in &self.0 {
            sentence += words;
            let Some(slot) = slot else { continue };
            let place = filled.iter().position(|(text, _)| *text == slot.text());
            let place = place.unwrap_or_else(|| {
                filled.push((slot.text(), shown(slot, scope)));
                filled.len() - 1
            });
            sentence += &filled[place].1;
        }
        sentence
    }
}

/// Words are no reason to stop an action, so a slot with no value shows as `?`.
fn shown(slot: &Expr, scope: &impl Scope) -> String {
    match slot.value(scope) {
        Ok(Value::Null) | Err(_) => "?".to_owned(),
        Ok(value) => decimal_of(&value).map_or_else(
            || crate::support::clock::shown(text_of(&value)),
            |number| number.round_dp(6).normalize().to_string(),
        ),
    }
}

/// An expression may hold braces of its own.
fn end_of_slot(slot: &str) -> Option<usize> {
    let mut depth = 1;
    slot.find(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        depth == 0
    })
}
