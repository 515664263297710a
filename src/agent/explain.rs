//! The engine's account of a run, in plain sentences.

use std::collections::BTreeSet;

use crate::domain::protocol::{
    Candidate, CandidateSet, Fields, ModelAdvice, NearMiss, Reason, text_of,
};
use crate::support::words::{Text, text};

/// What the policy saw, and what it made of it.
pub struct Reasoning<'r> {
    pub set: &'r CandidateSet,
    pub evidence: &'r [Text],
    pub chosen: Option<String>,
    pub chooser: Chooser,
}

pub enum Chooser {
    BuiltIn,
    Person,
    /// A person who had this advice before them.
    Advised(Text),
    /// With the reason that it gave.
    Model(String),
    Outside(String),
}

impl Reasoning<'_> {
    pub fn why_no_candidate(&self) -> Reason {
        if self.set.excluded.is_empty() {
            return Reason::NothingBound { key: self.set.key.clone() };
        }
        Reason::NoCandidate { why: Text::join(" ", self.exclusions()) }
    }

    fn exclusions(&self) -> impl Iterator<Item = Text> {
        self.set.excluded.iter().map(|found| {
            text!("{skill} is excluded: {reason}", skill = found.skill, reason = found.reason)
        })
    }

    /// Why the rule's `choose` favours the skill, if that is what decided.
    pub fn why(&self) -> Option<Text> {
        self.set.why.clone().filter(|_| matches!(self.chooser, Chooser::BuiltIn))
    }

    /// The reason that a model or an outside agent gave, or its advice.
    pub fn given_reason(&self) -> Option<Text> {
        if let Chooser::Advised(advice) = &self.chooser {
            return Some(advice.clone());
        }
        let (Chooser::Model(reason) | Chooser::Outside(reason)) = &self.chooser else {
            return None;
        };
        Some(models_words(reason)).filter(|words| !words.is_empty())
    }

    pub fn passed_over(&self) -> Vec<Text> {
        let skills = self.set.candidates.iter().map(|candidate| &candidate.skill);
        let others = skills
            .filter(|skill| Some(*skill) != self.chosen.as_ref())
            .map(|skill| text!("{skill} also qualifies, and was passed over.", skill));
        self.exclusions().chain(others).chain(unbound(&self.set.near_misses)).collect()
    }

    pub fn explanation(&self) -> Text {
        let rows = Text::join("; ", self.evidence.to_vec());
        let sentences = [self.choice(), text!("Rows read: {rows}.", rows)];
        Text::join(" ", sentences.into_iter().chain(self.passed_over()))
    }

    fn choice(&self) -> Text {
        let CandidateSet { key, snapshot, candidates, excluded, .. } = self.set;
        let Some(skill) = &self.chosen else {
            return text!("{key} has no candidate in snapshot {snapshot}.", key, snapshot);
        };
        if let Some(why) = self.why() {
            return why;
        }
        match &self.chooser {
            Chooser::Person => text!("A person chose {skill} for {key}.", skill, key),
            Chooser::Advised(advice) => {
                advice.clone().and(text!("A person chose {skill} for {key}.", skill, key))
            }
            Chooser::Outside(reason) => {
                text!("An outside agent chose {skill} for {key}.", skill, key)
                    .and(models_words(reason))
            }
            Chooser::Model(reason) => {
                text!("The model chose {skill} for {key}.", skill, key).and(models_words(reason))
            }
            Chooser::BuiltIn if candidates.len() + excluded.len() == 1 => text!(
                "{skill} is the only skill bound to {key} in snapshot {snapshot}, and its \
                 requirements hold.",
                skill,
                key,
                snapshot
            ),
            Chooser::BuiltIn => text!(
                "{skill} is the first skill bound to {key} in snapshot {snapshot} whose \
                 requirements hold.",
                skill,
                key,
                snapshot
            ),
        }
    }
}

/// The candidates side by side, a line for each.
pub fn options(set: &CandidateSet, currency: &str) -> Vec<Text> {
    let line = |candidate: &Candidate| {
        let score = candidate
            .score
            .map(|score| text!("score {score}", score = score.0.round_dp(2).normalize()));
        let terms = [candidate.quote.in_full(currency)].into_iter().chain(score);
        Text::join(" · ", terms).labelled(&candidate.skill)
    };
    set.candidates.iter().map(line).collect()
}

/// `label KEY (name=value, ...)`, with those values of `rows` that a contract reads.
pub fn cite<'r>(
    label: &str,
    key: &str,
    rows: impl IntoIterator<Item = &'r Fields>,
    reads: &BTreeSet<&String>,
) -> Text {
    let values: Vec<String> = (rows.into_iter().flatten())
        .filter(|(name, value)| reads.contains(name) && !value.is_null())
        .map(|(name, value)| format!("{name}={}", text_of(value)))
        .collect();
    if values.is_empty() {
        return format!("{label} {key}").into();
    }
    format!("{label} {key} ({})", values.join(", ")).into()
}

pub fn unbound(near_misses: &[NearMiss]) -> impl Iterator<Item = Text> {
    near_misses
        .iter()
        .filter(|found| found.would_qualify)
        .map(|found| text!("{skill} would qualify but is not bound.", skill = found.skill))
}

pub fn recalled(count: usize, snapshot: i64) -> Text {
    match count {
        0 => text!("No way to handle it (snapshot {snapshot})", snapshot),
        1 => text!("1 way to handle it (snapshot {snapshot})", snapshot),
        count => text!("{count} ways to handle it (snapshot {snapshot})", count, snapshot),
    }
}

/// Without its thinking, and no longer than a person would read.
pub fn tidied(words: &str) -> String {
    const MAX_LENGTH: usize = 2000;
    words.rsplit("</think>").next().unwrap_or_default().trim().chars().take(MAX_LENGTH).collect()
}

/// Marked as the model's, since nothing in them has been checked.
pub fn models_words(words: &str) -> Text {
    let words = tidied(words);
    if words.is_empty() { Text::default() } else { text!("The model says: “{words}”", words) }
}

/// What a person was told before they decided.
pub fn advised(advice: &ModelAdvice) -> Text {
    let inputs = advice.inputs.iter().map(|(name, value)| format!(" {name}={}", text_of(value)));
    let choice = match &advice.skill {
        Some(skill) => {
            text!(
                "The model advised {choice}.",
                choice = format!("{skill}{}", String::from_iter(inputs))
            )
        }
        None => text!("The model advised sending nothing."),
    };
    choice.and(models_words(&advice.reason))
}
