//! The engine's account of a run, in plain sentences.

use serde_json::Value;

use crate::execute::{Ending, Ruling};
use crate::protocol::{Excluded, NearMiss, Outcome, text_of};
use crate::words::tr;

/// What the policy saw, and what it made of it.
pub struct Reasoning {
    pub key: String,
    pub snapshot: i64,
    pub candidates: Vec<String>,
    pub excluded: Vec<Excluded>,
    pub near_misses: Vec<NearMiss>,
    pub evidence: Vec<String>,
    pub chosen: Option<String>,
    pub chooser: Chooser,
}

#[derive(PartialEq)]
pub enum Chooser {
    BuiltIn,
    Person,
    /// With the reason that it gave.
    Model(String),
    Outside,
}

impl Reasoning {
    pub fn why_no_candidate(&self) -> String {
        if self.excluded.is_empty() {
            return tr!(
                "No skill is bound to {key}; bind one, then take a new snapshot.",
                key = self.key
            );
        }
        self.exclusions().collect::<Vec<_>>().join(" ")
    }

    fn exclusions(&self) -> impl Iterator<Item = String> {
        self.excluded.iter().map(|found| {
            tr!("{skill} is excluded: {reason}", skill = found.skill, reason = found.reason)
        })
    }

    pub fn passed_over(&self) -> Vec<String> {
        let others = self.candidates.iter().filter(|skill| Some(*skill) != self.chosen.as_ref());
        (self.exclusions())
            .chain(others.map(|skill| tr!("{skill} also qualifies, and was passed over.", skill)))
            .chain(unbound(&self.near_misses))
            .collect()
    }

    pub fn explanation(&self, ruling: Option<&Ruling>, ending: &Ending) -> String {
        let Self { key, snapshot, .. } = self;
        let choice = match &self.chosen {
            None => tr!("{key} has no candidate in snapshot {snapshot}.", key, snapshot),
            Some(skill) if self.chooser == Chooser::Person => {
                tr!("A person chose {skill} for {key}.", skill, key)
            }
            Some(skill) if self.chooser == Chooser::Outside => {
                tr!("An outside agent chose {skill} for {key}.", skill, key)
            }
            Some(skill) if self.chooser != Chooser::BuiltIn => {
                tr!("The model chose {skill} for {key}.", skill, key)
            }
            Some(skill) if self.candidates.len() + self.excluded.len() == 1 => {
                tr!(
                    "{skill} is the only skill bound to {key} in snapshot {snapshot}, and its requirements hold.",
                    skill,
                    key,
                    snapshot
                )
            }
            Some(skill) => tr!(
                "{skill} is the first skill bound to {key} in snapshot {snapshot} whose requirements hold.",
                skill,
                key,
                snapshot
            ),
        };
        let mut sentences = vec![choice];
        if let Chooser::Model(reason) = &self.chooser {
            sentences.extend(models_words(reason));
        }
        sentences.push(tr!("Rows read: {rows}.", rows = self.evidence.join("; ")));
        sentences.extend(self.passed_over());
        if self.chosen.is_some() || self.excluded.is_empty() {
            sentences.push(outcome(ruling, ending));
        }
        sentences.join(" ")
    }
}

/// What was sent, if anything, and what came of it.
pub fn outcome(ruling: Option<&Ruling>, ending: &Ending) -> String {
    let was_sent = matches!(
        ending.outcome,
        Outcome::Verified | Outcome::Unverified | Outcome::Unknown | Outcome::Failed
    );
    match ruling
        .and_then(|ruling| ruling.call.as_ref())
        .filter(|call| was_sent && call.method != "PLAN")
    {
        Some(call) => tr!(
            "The action was {method} {path} with {body}. {reason}",
            method = call.method,
            path = call.path,
            body = call.body,
            reason = ending.reason
        ),
        None => ending.reason.clone(),
    }
}

/// `label KEY (name=value, ...)`, with those values of `rows` that a contract reads.
pub fn cite(label: &str, object: &Value, rows: &[&Value], reads: &[String]) -> String {
    let key: Vec<String> = object["_instance_identity"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, value)| text_of(value))
        .collect();
    let values = rows
        .iter()
        .filter_map(|row| row.as_object())
        .flatten()
        .filter(|(name, value)| reads.contains(name) && !value.is_null());
    let values: Vec<String> =
        values.map(|(name, value)| format!("{name}={}", text_of(value))).collect();
    if values.is_empty() {
        format!("{label} {}", key.join("/"))
    } else {
        format!("{label} {} ({})", key.join("/"), values.join(", "))
    }
}

pub fn unbound(near_misses: &[NearMiss]) -> impl Iterator<Item = String> {
    near_misses
        .iter()
        .filter(|found| found.would_qualify)
        .map(|found| tr!("{skill} would qualify but is not bound.", skill = found.skill))
}

pub fn recalled(count: usize, snapshot: i64) -> String {
    match count {
        1 => tr!("1 candidate at snapshot {snapshot}", snapshot),
        count => tr!("{count} candidates at snapshot {snapshot}", count, snapshot),
    }
}

/// Marked as the model's, since nothing in them has been checked.
pub fn models_words(words: &str) -> Option<String> {
    const MAX_LENGTH: usize = 2000;
    let words: String = words
        .rsplit("</think>")
        .next()
        .unwrap_or_default()
        .trim()
        .chars()
        .take(MAX_LENGTH)
        .collect();
    (!words.is_empty()).then(|| tr!("The model says: “{words}”", words))
}
