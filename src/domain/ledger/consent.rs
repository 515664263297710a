//! What a person says yes to: a call as it was shown, or a budget's overrun.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Overrun;
use crate::domain::protocol::Fields;

/// It is stored, and shown in a plan, as one line of text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Consent {
    Call(Shown),
    Overrun(Overrun),
}

/// A call as a preview or a request for approval showed it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shown {
    /// Of the skill's bytes and the call.
    pub digest: String,
    /// With none, only the very same digest will do.
    pub figures: Option<Figures>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Figures {
    /// The end of the skill's digest.
    pub skill: String,
    /// The quantities that were worked out. Those of a plan's nodes go by `NODE.INPUT`.
    pub amounts: Fields,
    pub cost: Option<Decimal>,
}

impl Consent {
    /// Whether a yes to this is also one to `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Call(given), Self::Call(wanted)) => given.covers(wanted),
            (Self::Overrun(given), Self::Overrun(wanted)) => given.covers(wanted),
            _ => false,
        }
    }
}

impl Shown {
    /// It is the same call, for the same amounts, and costs no more.
    pub fn covers(&self, now: &Self) -> bool {
        let on_the_same_terms = match (&self.figures, &now.figures) {
            (Some(old), Some(new)) => old.amounts == new.amounts && !new.is_dearer_than(old),
            _ => true,
        };
        self.digest == now.digest && on_the_same_terms
    }

    /// Each figure that keeps it from covering `now`, as `name old → new`.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let (Some(old), Some(new)) = (&self.figures, &now.figures) else { return Vec::new() };
        let mut changes = Vec::new();
        for (name, amount) in &old.amounts {
            if let Some(changed) = new.amounts.get(name).filter(|changed| *changed != amount) {
                changes.push(format!("{name} {amount} → {changed}"));
            }
        }
        if new.is_dearer_than(old) {
            let [old, new] = [old, new].map(|figures| in_figures(figures.cost, "?"));
            changes.push(format!("cost {old} → {new}"));
        }
        changes
    }

    /// Terms that cannot be read count as none.
    pub fn read(text: &str) -> Self {
        let (digest, figures) = text.split_once('.').unwrap_or((text, ""));
        let figures =
            BASE64.decode(figures).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { digest: digest.to_owned(), figures }
    }
}

impl Figures {
    /// A cost that is no longer known may be anything.
    fn is_dearer_than(&self, old: &Self) -> bool {
        old.cost.is_some_and(|old| self.cost.is_none_or(|new| new > old))
    }
}

fn in_figures(amount: Option<Decimal>, unknown: &str) -> String {
    amount.map_or_else(|| unknown.to_owned(), |amount| amount.normalize().to_string())
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digest)?;
        let Some(figures) = &self.figures else { return Ok(()) };
        write!(f, ".{}", BASE64.encode(serde_json::to_vec(figures).map_err(|_| fmt::Error)?))
    }
}

/// An overrun is `budget ID TASK COST`, with `/BY` if it is known by how much.
impl From<Consent> for String {
    fn from(consent: Consent) -> Self {
        match consent {
            Consent::Call(shown) => shown.to_string(),
            Consent::Overrun(Overrun { budget, task, cost, by }) => {
                let by = by.map(|by| format!("/{}", by.normalize())).unwrap_or_default();
                format!("budget {budget} {task} {}{by}", in_figures(cost, ""))
            }
        }
    }
}

impl From<String> for Consent {
    fn from(text: String) -> Self {
        let words = text.strip_prefix("budget ").map(|rest| Vec::from_iter(rest.rsplitn(3, ' ')));
        let Some(&[sums, task, budget]) = words.as_deref() else {
            return Self::Call(Shown::read(&text));
        };
        let (cost, by) = sums.split_once('/').unwrap_or((sums, ""));
        let (budget, task) = (budget.to_owned(), task.to_owned());
        Self::Overrun(Overrun { budget, task, cost: cost.parse().ok(), by: by.parse().ok() })
    }
}
