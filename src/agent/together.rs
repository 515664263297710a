//! Lets runs whose policy goes its own way, as a model does, share one call.
//!
//! Each gets as far as its proposal, one after another, and leaves that in a mailbox. Once all have
//! done so or ended, the proposals go to the machine as one batch.

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{mpsc, oneshot};

use crate::action::act::{self, Acted, Actor, Submission};
use crate::action::runner::Pace;

type Letter = (Submission, oneshot::Sender<Result<Acted>>);

pub struct Mailbox {
    letters: mpsc::UnboundedSender<Letter>,
    /// How many were waiting when its run set out.
    pub gathered: usize,
}

impl Mailbox {
    pub async fn submit(&self, submission: Submission) -> Result<Acted> {
        let (answer, answered) = oneshot::channel();
        self.letters.send((submission, answer)).ok();
        answered.await.context("the shared call was given up")?
    }
}

/// Gives what `begin` makes of each of `items`, in their order.
pub async fn side_by_side<'f, I, T>(
    actor: &Actor<'_>,
    items: Vec<I>,
    begin: impl Fn(I, Mailbox) -> BoxFuture<'f, T>,
) -> Result<Vec<T>> {
    let (sender, mut letters) = mpsc::unbounded_channel();
    let mut going = FuturesUnordered::new();
    let (mut waiting, mut ended) = (Vec::<Letter>::new(), Vec::new());
    // Only runs that wait for an answer stand still, and they hold no lock.
    macro_rules! until_one_stops {
        () => {
            tokio::select! {
                Some(end) = going.next() => ended.push(end),
                Some(letter) = letters.recv() => waiting.push(letter),
            }
        };
    }
    for (place, item) in items.into_iter().enumerate() {
        let work = begin(item, Mailbox { letters: sender.clone(), gathered: waiting.len() });
        going.push(async move { (place, work.await) });
        until_one_stops!();
    }
    // A run that loses a race selects again, and may come back.
    while !waiting.is_empty() {
        let (submissions, askers): (_, Vec<_>) = std::mem::take(&mut waiting).into_iter().unzip();
        let mut answers = act::submit(actor, submissions, Pace::ONE_BY_ONE).await?.into_iter();
        for asker in askers {
            asker.send(answers.next().flatten().context("the run was held back").flatten()).ok();
            until_one_stops!();
        }
    }
    ended.sort_by_key(|(place, _)| *place);
    Ok(ended.into_iter().map(|(_, end)| end).collect())
}
