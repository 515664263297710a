//! The network's own words for its ids, and an action in a buyer's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::text::{gap, join};
use super::theme::Tone::*;
use super::{Line, spans};
use crate::domain::protocol::{Fields, Neighbourhood, Quote, RunRecord, text_of};
use crate::support::words::localized;

#[derive(Clone, Copy)]
pub struct Names<'a>(pub Option<&'a BTreeMap<String, String>>);

impl Names<'_> {
    pub fn of(self, id: &str) -> String {
        match self.0.and_then(|labels| labels.get(id)) {
            Some(name) => localized(name).to_owned(),
            None => id.replace('_', " "),
        }
    }

    /// For a trace's `label KEY (name=value, ...); label KEY ...`.
    pub fn in_evidence(self, text: &str) -> String {
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(^|; )(\w+)|(\w+)=").expect("a valid pattern"));
        let named = |found: &Captures| match found.get(3) {
            Some(property) => self.of(property.as_str()) + " ",
            None => found[1].to_owned() + &self.of(&found[2]),
        };
        ID.replace_all(text, named).into_owned()
    }

    /// The values of a row that are numbers.
    pub fn figures(self, row: &Fields) -> Line {
        let numbers = row.iter().filter(|(_, value)| value.is_number());
        let figure = |(id, value): (&String, _)| {
            spans![Muted.ink(self.of(id)), gap(1), Plain.ink(text_of(value))]
        };
        dotted(numbers.map(figure))
    }

    /// What the instance itself points to, such as whoever supplies it.
    pub fn partners(self, centre: &Neighbourhood) -> Line {
        let direct =
            centre.neighbours.iter().filter(|partner| partner.outgoing && partner.link.is_none());
        let partners = direct.map(|partner| {
            let name = if partner.name.is_empty() { &partner.key } else { &partner.name };
            spans![Muted.ink(self.of(&partner.relation)), gap(1), Plain.ink(name)]
        });
        dotted(partners)
    }
}

/// `erp` reads as ERP, and `supplier` as Supplier.
pub fn backend(id: &str) -> String {
    let mut letters = id.chars();
    match letters.next() {
        Some(first) if id.len() > 3 => first.to_uppercase().chain(letters).collect(),
        _ => id.to_uppercase(),
    }
}

pub fn summary(quote: &Quote) -> String {
    quote.summary.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn cost(quote: &Quote, currency: &str) -> String {
    quote.cost.filter(|cost| !cost.0.is_zero()).map(|cost| cost.money(currency)).unwrap_or_default()
}

/// Those of `parts` that are not blank, with dots between them.
pub fn dotted(parts: impl IntoIterator<Item = Line>) -> Line {
    join(parts.into_iter().filter(|part| part.width() > 0), &Faint.ink(" · "))
}

/// What a run did, or else why it did not.
pub fn result(run: &RunRecord, currency: &str) -> Line {
    if !run.outcome.is_done() || run.quote.summary.is_none() {
        return Plain.ink(&run.reason).into();
    }
    dotted([
        Good.bold(run.receipt().unwrap_or_default()).into(),
        Plain.ink(summary(&run.quote)).into(),
        Warn.ink(cost(&run.quote, currency)).into(),
    ])
}
