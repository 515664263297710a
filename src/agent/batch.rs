//! Handles many alerts as a batch: read once, evaluated once, and claimed as their calls leave.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{FutureExt, StreamExt, stream};

use super::Policy;
use super::findings::look;
use super::procedure::{as_asked, handle_at, see_through};
use super::session::Session;
use super::together::side_by_side;
use super::walk::{Selection, built_in_choice, select};
use crate::action::act::{self, Acted, Entrant, Submission};
use crate::action::runner::{HeldRun, Pace, Runner};
use crate::domain::bkn::ObjectType;
use crate::domain::gate::Proposal;
use crate::domain::ledger::Asker;
use crate::domain::machine::{self, Closing, Subject};
use crate::domain::protocol::{RunRecord, ask};
use crate::routing::alert::cases;

/// After this a request for many bundles is answered, so that its asker can show them or stop.
const ANSWER_AFTER: Duration = Duration::from_millis(500);
const LARGEST_BATCH: usize = 32;
const MOST_LINES: usize = 256;

/// Requests whose runs may share a call.
type Bundle = Vec<ask::Run>;

/// In the order of `requests`, less those that automatic dispatch held back.
pub async fn handle_together(
    runner: &Runner,
    policy: &Policy,
    requests: Bundle,
    asker: Asker,
) -> Result<Vec<RunRecord>> {
    Ok(handle_bundles(runner, policy, vec![requests], asker, 1).await?.concat())
}

/// The records of the leading bundles that it got to. An error never hides what was sent before it.
pub async fn handle_bundles(
    runner: &Runner,
    policy: &Policy,
    bundles: Vec<Bundle>,
    asker: Asker,
    jobs: usize,
) -> Result<Vec<Vec<RunRecord>>> {
    let until = Instant::now() + ANSWER_AFTER;
    let jobs = machine::dispatch::calls_at_once(jobs, !runner.workspace.config.budgets.is_empty());
    let batch =
        Batch { runner, policy, asker, pace: Pace { jobs, until: Some(until + ANSWER_AFTER) } };
    let (mut handled, mut rest) = (Vec::<Vec<RunRecord>>::new(), &bundles[..]);
    while !rest.is_empty() {
        let count = batch_size(rest, jobs);
        let done = match batch.handle(&rest[..count]).await {
            Ok(done) => done,
            Err(error) => match handled.iter_mut().flatten().next_back() {
                Some(RunRecord { warnings, .. }) => {
                    warnings.push(format!("{error:#}"));
                    // The asker does not come back to the bundles that failed.
                    handled.extend(std::iter::repeat_n(Vec::new(), count));
                    break;
                }
                None => return Err(error),
            },
        };
        let is_cut_short = done.len() < count || done.iter().flatten().any(RunRecord::was_held);
        handled.extend(done);
        if is_cut_short || Instant::now() > until || runner.is_stopping() {
            break;
        }
        rest = &rest[count..];
    }
    Ok(handled)
}

/// Enough bundles to keep the jobs busy, as long as they are few lines to hold in memory.
fn batch_size(bundles: &[Bundle], jobs: usize) -> usize {
    let mut lines = 0;
    for (count, bundle) in bundles.iter().enumerate() {
        lines += bundle.len();
        if lines > LARGEST_BATCH && (count >= jobs || (count > 0 && lines > MOST_LINES)) {
            return count;
        }
    }
    bundles.len()
}

struct Batch<'b> {
    runner: &'b Runner,
    policy: &'b Policy,
    asker: Asker,
    pace: Pace,
}

/// What is still to be done for a request.
enum Rest {
    /// Nothing. It has no record if it was held back.
    Ended(Result<Option<Box<RunRecord>>>),
    /// All of it, as one run by itself.
    Alone(ask::Run),
    /// It lost a race, and selects again.
    Overtaken(Box<(HeldRun, Proposal)>),
}

impl Batch<'_> {
    async fn handle(&self, bundles: &[Bundle]) -> Result<Vec<Vec<RunRecord>>> {
        let alone = |bundle: &Bundle| bundle.iter().cloned().map(Rest::Alone).collect();
        let mut rests: Vec<Vec<Rest>> = bundles.iter().map(alone).collect();
        // What keeps the batch from being read, such as one damaged skill, then stops only its own runs.
        if let Ok(entered) = Box::pin(self.enter(bundles)).await {
            Box::pin(self.submit(entered, &mut rests)).await?;
        }
        let finishing = Vec::from_iter(rests.into_iter().map(|rests| self.finish(rests)));
        let finished: Vec<_> = stream::iter(finishing).buffered(self.pace.jobs).collect().await;
        let (mut handled, mut errors) = (Vec::new(), Vec::new());
        for (results, requests) in finished.into_iter().zip(bundles) {
            let mut records = Vec::new();
            for (result, request) in results.into_iter().zip(requests) {
                match result {
                    Ok(record) => records.extend(record),
                    Err(error) => errors.push((&request.target.key, error)),
                }
            }
            handled.push(records);
        }
        // An error hides no record, and no record hides an error.
        match handled.iter_mut().flatten().next() {
            Some(first) => {
                first.warnings.extend(errors.iter().map(|(key, error)| format!("{key}: {error:#}")))
            }
            None if errors.is_empty() => {}
            None => return Err(errors.swap_remove(0).1),
        }
        Ok(handled)
    }

    /// Walks the built-in policy's steps for each request that needs no claim beforehand. With each
    /// submission comes its place in its bundle, and what was wished for.
    async fn enter(&self, bundles: &[Bundle]) -> Result<Vec<(Submission, usize, Proposal)>> {
        let workspace = &*self.runner.workspace;
        let (_, stamp) = workspace.stamped_snapshot().await?;
        let view = workspace.view(stamp.snapshot);
        let mut entered = Vec::new();
        let all = bundles.iter().enumerate().flat_map(|(bundle, requests)| {
            requests.iter().enumerate().map(move |(place, request)| (bundle, place, request))
        });
        let is_listed = |request: &ask::Run| request.alerted && !request.dry_run;
        // A bundle goes one way as a whole, so that its runs can share a call.
        let all = all.filter(|(bundle, ..)| {
            !self.policy.is_model() && bundles[*bundle].iter().all(is_listed)
        });
        let all = Vec::from_iter(all);
        for object_type in workspace.network.object_types.values() {
            let is_of_type =
                |request: &ask::Run| request.target.object_type.as_ref() == Some(&object_type.id);
            let requests = Vec::from_iter(all.iter().filter(|(.., request)| is_of_type(request)));
            if requests.is_empty() {
                continue;
            }
            let keys = || requests.iter().map(|(.., request)| &request.target.key);
            let instances = view.get_all(object_type, keys()).await?;
            let cases = cases::current_of(&workspace.store, &object_type.id, keys()).await?;
            let found = look(workspace, view.version, object_type, &instances, None).await?;
            let mut found: HashMap<_, _> =
                instances.iter().map(|instance| &instance.key).zip(found).collect();
            for &&(bundle, place, request) in &requests {
                let key = &request.target.key;
                let (case, is_in_doubt) = cases.get(key).copied().unzip();
                let Some(mut findings) = found.remove(key).filter(|_| is_in_doubt != Some(true))
                else {
                    continue;
                };
                let (asker, subject) = (self.asker.clone(), Subject::new(&object_type.id, key));
                let (mut claimant, asked_for) =
                    as_asked(self.runner, self.policy, request.clone(), asker, subject, &stamp);
                let choice = built_in_choice(&findings, &asked_for);
                let Selection { skill, reasoning, is_a_candidate } =
                    select(&mut findings, choice, &workspace.config.currency);
                (claimant.case, claimant.steps, claimant.wakes) =
                    (case, findings.steps, findings.facts.is_snoozed);
                let submission = Submission {
                    entrant: Entrant::New(Box::new(claimant)),
                    facts: findings.facts,
                    proposal: Proposal {
                        skill: skill.clone().unwrap_or_default(),
                        ..asked_for.clone()
                    },
                    no_choice: skill.err(),
                    closing: Closing::Chosen { reasoning, may_select_again: is_a_candidate },
                    bundle,
                };
                entered.push((submission, place, asked_for));
            }
        }
        entered.sort_by_key(|(submission, place, _)| (submission.bundle, *place));
        Ok(entered)
    }

    /// Leaves in `rests` the bundles that were started.
    async fn submit(
        &self,
        entered: Vec<(Submission, usize, Proposal)>,
        rests: &mut Vec<Vec<Rest>>,
    ) -> Result<()> {
        let (mut submissions, mut places) = (Vec::new(), Vec::new());
        for (submission, place, asked_for) in entered {
            places.push((submission.bundle, place, asked_for));
            submissions.push(submission);
        }
        let answers = act::submit(&self.policy.actor(self.runner), submissions, self.pace).await?;
        if let Some((bundle, ..)) = places.get(answers.len()) {
            rests.truncate(*bundle);
        }
        for ((bundle, place, asked_for), answer) in places.into_iter().zip(answers) {
            rests[bundle][place] = match answer.transpose() {
                Ok(Some(Acted { run: Some(run), .. })) => {
                    Rest::Overtaken(Box::new((run, asked_for)))
                }
                other => Rest::Ended(
                    other.map(|acted| acted.and_then(|acted| acted.record).map(Box::new)),
                ),
            };
        }
        Ok(())
    }

    async fn finish(&self, rests: Vec<Rest>) -> Vec<Result<Option<RunRecord>>> {
        let Self { runner, policy, .. } = *self;
        let is_shared = rests.iter().filter(|rest| !matches!(rest, Rest::Ended(_))).count() > 1;
        let finish = move |rest, mailbox| {
            async move {
                let mailbox = Some(&mailbox).filter(|_| is_shared);
                match rest {
                    Rest::Ended(ended) => ended.map(|record| record.map(|record| *record)),
                    Rest::Alone(request) => {
                        Box::pin(handle_at(runner, policy, request, self.asker.clone(), mailbox))
                            .await
                    }
                    Rest::Overtaken(overtaken) => {
                        let (run, asked_for) = *overtaken;
                        let view = runner.workspace.latest_view().await?;
                        let object_type: &ObjectType =
                            view.network.object_type(&run.subject.object_type)?;
                        let instance = view.get(&object_type.id, &run.subject.key).await?;
                        let gone = || crate::data::graph::Instance {
                            key: run.subject.key.clone(),
                            row: Default::default(),
                        };
                        let found = (object_type, instance.unwrap_or_else(gone));
                        let session =
                            Session::new((runner, policy), &run, found, view.version, asked_for);
                        Box::pin(see_through(Session { mailbox, ..session })).await.map(Some)
                    }
                }
            }
            .boxed()
        };
        side_by_side(&policy.actor(runner), rests, finish)
            .await
            .unwrap_or_else(|error| vec![Err(error)])
    }
}
