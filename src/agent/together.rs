//! Handles many alerts at once, so that runs which agree on their group share one call.
//!
//! Each run goes its own way as far as the gate, one after another, and waits there. Once all have
//! arrived or ended, the calls go out, and each run goes on with its verdict.

use anyhow::{Context, Result, anyhow};
use futures::stream::{FuturesUnordered, StreamExt};
use indexmap::IndexMap;
use tokio::sync::{mpsc, oneshot};

use super::Policy;
use super::procedure::handle_at;
use crate::gate::Group;
use crate::ledger::{Asker, Refusal};
use crate::protocol::{RunRecord, ask};
use crate::runner::{self, Applicant, Ending, Runner};

/// How many runs put their ends on record at once.
const ENDING_AT_ONCE: usize = 16;

type Verdict = Result<Result<Ending, Refusal>>;
type Arrival = (Group, Applicant, oneshot::Sender<Verdict>);

/// A run's place among those that are handled together.
pub struct Seat {
    arrivals: mpsc::UnboundedSender<Arrival>,
    /// How many were waiting at the gate when it set out.
    pub gathered: i64,
}

impl Seat {
    pub async fn wait(&self, group: Group, applicant: Applicant) -> Verdict {
        let (answer, verdict) = oneshot::channel();
        self.arrivals.send((group, applicant, answer)).ok();
        verdict.await.context("the shared call was given up")?
    }
}

/// In the order of `requests`, less those that automatic dispatch held back.
pub async fn handle_together(
    runner: &Runner,
    policy: &Policy,
    requests: Vec<ask::Run>,
    asker: Asker,
) -> Result<Vec<RunRecord>> {
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    let mut going = FuturesUnordered::new();
    let (mut waiting, mut ended) = (Vec::<Arrival>::new(), Vec::new());
    // Only runs that wait at the gate stand still, and they hold no lock.
    macro_rules! until_one_stops {
        () => {
            tokio::select! {
                Some(end) = going.next() => ended.push(end),
                Some(arrival) = arrivals.recv() => waiting.push(arrival),
            }
        };
    }
    for (place, request) in requests.into_iter().enumerate() {
        let seat = Seat { arrivals: sender.clone(), gathered: waiting.len().try_into()? };
        let asker = asker.clone();
        going.push(
            async move { (place, handle_at(runner, policy, request, asker, Some(&seat)).await) },
        );
        until_one_stops!();
    }
    // A run that loses a race selects again, and may come back.
    while !waiting.is_empty() {
        let mut answers = send(runner, std::mem::take(&mut waiting)).await;
        while !answers.is_empty() {
            let count = answers.len().min(ENDING_AT_ONCE);
            for (answer, verdict) in answers.drain(..count) {
                answer.send(verdict).ok();
            }
            for _ in 0..count {
                until_one_stops!();
            }
        }
    }
    ended.sort_by_key(|(place, _)| *place);
    ended.into_iter().filter_map(|(_, record)| record.transpose()).collect()
}

async fn send(runner: &Runner, waiting: Vec<Arrival>) -> Vec<(oneshot::Sender<Verdict>, Verdict)> {
    let mut groups: IndexMap<Group, Vec<_>> = IndexMap::new();
    for (group, applicant, answer) in waiting {
        groups.entry(group).or_default().push((applicant, answer));
    }
    let mut answered = Vec::new();
    for (group, mut lines) in groups {
        while !lines.is_empty() {
            let (applicants, answers): (_, Vec<_>) =
                lines.drain(..lines.len().min(group.max)).unzip();
            match runner::send_together(runner, applicants).await {
                Ok(verdicts) => {
                    answered.extend(answers.into_iter().zip(verdicts.into_iter().map(Ok)))
                }
                Err(error) => {
                    answered.extend(answers.into_iter().map(|own| (own, Err(anyhow!("{error:#}")))))
                }
            }
        }
    }
    answered
}
