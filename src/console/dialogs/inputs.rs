//! The inputs of a call that a person may set.

use super::form::Form;
use crate::console::app::Errand;
use crate::console::look::text::{gap, labelled, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, spans};
use crate::domain::protocol::{InputValue, text_of};
use crate::support::words::tr;

pub fn input_line(input: &InputValue, width: usize) -> Vec<Line> {
    let value = if input.value.is_null() {
        Bad.bold(tr!("missing"))
    } else {
        Warn.bold(text_of(&input.value))
    };
    wrap(
        spans![Data.ink(&input.name), Muted.ink(" = "), value, gap(3), Muted.ink(limits(input))],
        width,
    )
}

fn limits(input: &InputValue) -> String {
    match (&input.min, &input.max) {
        _ if !input.choices.is_empty() => {
            input.choices.iter().map(text_of).collect::<Vec<_>>().join(" | ")
        }
        (Some(min), Some(max)) => format!("{}, {min} – {max}", input.kind),
        (Some(min), None) => format!("{}, ≥ {min}", input.kind),
        (None, Some(max)) => format!("{}, ≤ {max}", input.kind),
        (None, None) => input.kind.clone(),
    }
}

/// Only what the person changes is set, so the rest is still computed. A blank gives an input back.
pub fn inputs_form(
    title: String,
    verb: String,
    inputs: Vec<InputValue>,
    already_set: Vec<(String, String)>,
    errand: impl Fn(Vec<(String, String)>) -> Errand + 'static,
) -> Form {
    let shown = inputs.clone();
    let form = Form::new(title, verb, move |_, values| {
        let is_set = |(input, value): &(&InputValue, &String)| {
            let earlier = already_set.iter().any(|(name, _)| *name == input.name);
            !value.is_empty() && (earlier || **value != text_of(&input.value))
        };
        let set = inputs.iter().zip(values).filter(is_set);
        let set = set.map(|(input, value)| (input.name.clone(), value.clone()));
        Ok(Some(errand(set.collect())))
    });
    shown.iter().fold(form, |form, input| {
        let limits = labelled(&input.name, Muted.ink(limits(input)), usize::MAX);
        form.intro(limits).field(input.name.clone(), &text_of(&input.value), "")
    })
}
