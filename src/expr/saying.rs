//! A sentence with `{EXPR}` slots, in English and perhaps in Chinese.

use serde_json::Value;

use super::{Expr, Shape, Shapes, decimal_of};
use crate::protocol::{Fields, text_of};
use crate::words::Text;

pub struct Saying {
    pub en: Template,
    pub zh: Option<Template>,
}

/// Each piece of text is followed by a slot, but for the last.
pub struct Template(Vec<(String, Option<Expr>)>);

impl Saying {
    pub fn fill(&self, scope: &Fields) -> Text {
        let en = self.en.fill(scope);
        match &self.zh {
            Some(zh) => Text::Bilingual { en, zh: zh.fill(scope) },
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
            let end = end_of_slot(slot).ok_or("a `{` is never closed; write a slot as {EXPR}")?;
            pieces.push((words.to_owned(), Some(Expr::compile(&slot[..end], scope, &Shape::Any)?)));
            rest = &slot[end + 1..];
        }
        pieces.push((rest.to_owned(), None));
        Ok(Self(pieces))
    }

    /// Words are no reason to stop an action, so a slot with no value shows as `?`.
    pub fn fill(&self, scope: &Fields) -> String {
        let shown = |slot: &Expr| match slot.value(scope) {
            Ok(Value::Null) | Err(_) => "?".to_owned(),
            Ok(value) => decimal_of(&value).map_or_else(
                || crate::clock::shown(text_of(&value)),
                |number| number.round_dp(6).normalize().to_string(),
            ),
        };
        let pieces = self.0.iter();
        pieces
            .map(|(words, slot)| words.clone() + &slot.iter().map(shown).collect::<String>())
            .collect()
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
