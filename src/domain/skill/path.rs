//! The path of a call, with slots for inputs and other values.

use base64::prelude::{BASE64_URL_SAFE, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::domain::expr::{Expr, Scope, Shape, Shapes};
use crate::domain::protocol::{Fields, text_of};
use crate::support::words::{Text, suggest, text, tr};
use crate::support::yaml::Node;

const PATH_SAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct PathTemplate {
    parts: Vec<Part>,
}

enum Part {
    Plain(String),
    Input(String),
    Value(Expr),
    /// `{base64url(EXPR)}`, for a filter that an API takes as encoded JSON.
    Encoded(Expr),
}

impl PathTemplate {
    pub fn none() -> Self {
        Self { parts: Vec::new() }
    }

    pub fn read(node: &Node, scope: &Shapes, inputs: &Shapes) -> Option<Self> {
        let written = node.text()?;
        if !written.starts_with('/') {
            node.problem(tr!(
                "`path` must start with `/`; the host belongs under `backends` in the config"
            ));
        }
        let mut pieces = written.split('{');
        let mut parts = vec![Part::Plain(pieces.next().unwrap_or_default().to_owned())];
        for piece in pieces {
            let (slot, rest) = piece.split_once('}').unwrap_or((piece, ""));
            match Part::of_slot(slot, scope, inputs) {
                Ok(part) => parts.extend([part, Part::Plain(rest.to_owned())]),
                Err(why) => node.problem(why),
            }
        }
        Some(Self { parts })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().filter_map(|part| match part {
            Part::Value(value) | Part::Encoded(value) => Some(value),
            Part::Plain(_) | Part::Input(_) => None,
        })
    }

    pub fn reads_input(&self, name: &str) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Input(input) if input == name))
            || self.expressions().any(|slot| slot.reads_path(&["inputs", name]))
    }

    pub fn fill(&self, inputs: &Fields, scope: &impl Scope) -> Result<String, Text> {
        let mut path = String::new();
        for part in &self.parts {
            let value_of = |slot: &Expr| {
                let value = slot.value(scope).map(|value| text_of(&value));
                value.map_err(|why| text!("Cannot work out {name}: {why}.", name = "path", why))
            };
            let (name, text) = match part {
                Part::Plain(plain) => {
                    path += plain;
                    continue;
                }
                Part::Input(name) => (&**name, inputs.get(name).map(text_of).unwrap_or_default()),
                Part::Value(slot) => (slot.text(), value_of(slot)?),
                Part::Encoded(slot) => (slot.text(), BASE64_URL_SAFE.encode(value_of(slot)?)),
            };
            // No encoding keeps these from changing which resource the path means.
            if matches!(text.as_str(), "" | "." | "..") {
                return Err(text!(
                    "{name} is `{text}`, which cannot be part of a path.",
                    name,
                    text
                ));
            }
            path.extend(utf8_percent_encode(&text, PATH_SAFE));
        }
        Ok(path)
    }
}

impl Part {
    fn of_slot(slot: &str, scope: &Shapes, inputs: &Shapes) -> Result<Self, String> {
        if inputs.contains_key(slot) {
            return Ok(Self::Input(slot.to_owned()));
        }
        if !scope.contains_key(slot) && !slot.contains(['.', '(', '[']) {
            let remedy = suggest(slot, inputs.keys().map(String::as_str));
            return Err(tr!("`{{slot}}` is not an input; {remedy}", slot, remedy));
        }
        match slot.strip_prefix("base64url(").and_then(|rest| rest.strip_suffix(')')) {
            Some(inner) => Expr::compile(inner, scope, &Shape::Any).map(Self::Encoded),
            None => Expr::compile(slot, scope, &Shape::Any).map(Self::Value),
        }
    }
}
