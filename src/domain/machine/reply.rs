//! What came back from a backend.

use std::time::Duration;

use serde_json::Value;

use crate::domain::protocol::{Evidence, message_in, text_of};
use crate::support::words::{Text, ToText, text};

const QUOTED_REPLY: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reply {
    pub evidence: Evidence,
    pub status: Option<u16>,
    /// They are not stored.
    pub headers: Value,
    /// JSON, or else the text.
    pub body: Value,
    pub error: Option<Text>,
    /// After which the backend invites another try.
    pub pause: Option<Duration>,
    pub duration_ms: i64,
}

impl Reply {
    /// With no status, a lookup or a person has given it.
    pub fn new(status: Option<u16>, body: Value) -> Self {
        let evidence = status.map_or(Evidence::Accepted, Evidence::of);
        Self {
            evidence,
            status,
            headers: Value::Null,
            body,
            error: None,
            pause: None,
            duration_ms: 0,
        }
    }

    pub fn none(evidence: Evidence, error: Text) -> Self {
        Self { evidence, error: Some(error), ..Self::new(None, Value::Null) }
    }

    /// The status of a reply that came whole.
    pub fn whole_status(&self) -> Option<u16> {
        self.status.filter(|_| self.error.is_none())
    }

    pub fn answer(&self) -> Text {
        self.error.clone().unwrap_or_else(|| text_of(&self.body).into())
    }

    /// The status, or why there is none.
    pub fn brief(&self) -> Text {
        self.status.map_or_else(|| self.answer(), |status| status.to_text())
    }

    pub fn summary(&self) -> Text {
        let Some(status) = self.status else { return self.answer() };
        let message = message_in(&self.body).unwrap_or_else(|| text_of(&self.body));
        let quoted: String = message.chars().take(QUOTED_REPLY).collect();
        let answer =
            self.error.clone().unwrap_or_else(|| quoted.trim().trim_end_matches('.').into());
        text!("it answered {status}", status).and(answer)
    }
}

/// A backend that refuses one request is in working order. These others refuse whatever is asked.
/// A 500 is a refusal only where the contract's `refused` has recognised it.
pub fn is_about_the_request(status: Option<i64>, evidence: Option<Evidence>) -> bool {
    let is_specific = |status| (200..=500).contains(&status) && ![401, 407, 429].contains(&status);
    evidence == Some(Evidence::Refused) && status.is_some_and(is_specific)
}
