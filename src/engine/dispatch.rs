//! Decides which alerts get a run with nobody naming them: `run --all`, and automatic dispatch.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Engine;
use crate::agent::{self, Order};
use crate::alert::{self, Brief};
use crate::binding::Assessor;
use crate::config::DispatchMode;
use crate::execute::runs;
use crate::protocol::{AlertState, DispatchStatus, Outcome, RunRecord, Target, Time, ask};
use crate::words::tr;

impl Engine {
    pub(super) async fn workload(&self, again: bool) -> Result<Vec<Target>> {
        Ok(self.workable(again).await?.iter().map(Brief::target).collect())
    }

    /// One alert for each instance that is open, or whose unknown call is safe to send again.
    async fn workable(&self, again: bool) -> Result<Vec<Brief>> {
        let executor = &self.executor;
        executor.recover().await?;
        let (view, mut alerts, mut seen) =
            (executor.latest_view().await?, Vec::new(), HashSet::new());
        for alert in alert::unresolved(&executor.store).await? {
            let is_workable = match (alert.state, alert.run) {
                (AlertState::Open, _) => true,
                (AlertState::Handled, _) => again && alert.rule != alert::MANUAL,
                (AlertState::Waiting, Some(run)) => {
                    !again
                        && executor
                            .resends_by_itself(&runs::get(&executor.store, run).await?)
                            .await?
                }
                _ => false,
            };
            let names_nothing = is_workable
                && alert.rule.starts_with(alert::outside::PREFIX)
                && view.get(&alert.object_type, &alert.key).await?.is_none();
            if is_workable && !names_nothing && seen.insert(alert.target()) {
                alerts.push(alert);
            }
        }
        Ok(alerts)
    }

    pub(super) async fn dispatch_status(&self) -> Result<DispatchStatus> {
        let auto = self.executor.config.dispatch == DispatchMode::Auto;
        let brakes = self.executor.brakes().await?;
        Ok(DispatchStatus {
            auto,
            paused: brakes.paused,
            held: if auto { brakes.reasons() } else { Vec::new() },
        })
    }

    /// One alert at a time, so that the brakes are looked at before every call.
    pub(super) async fn dispatch(&self) -> Result<Vec<RunRecord>> {
        ensure!(
            self.executor.config.dispatch == DispatchMode::Auto,
            tr!("the config does not say `dispatch: auto`")
        );
        let mut records = Vec::new();
        for alert in self.workable(false).await? {
            // Other servers work down the same list, and people act on it.
            let current =
                alert::unresolved_of(&self.executor.store, &alert.object_type, &alert.key).await?;
            if !current
                .iter()
                .any(|now| (now.id, now.state, now.run) == (alert.id, alert.state, alert.run))
            {
                continue;
            }
            let brakes = self.executor.brakes().await?;
            if brakes.paused || brakes.stopped.is_some() {
                break;
            }
            if self.is_due(&alert, &brakes.failing).await? {
                let policy = Arc::clone(&self.policy);
                let (executor, request) = (
                    Arc::clone(&self.executor),
                    ask::Run {
                        target: alert.target(),
                        alerted: true,
                        after: alert.run,
                        ..ask::Run::default()
                    },
                );
                records.extend(
                    self.to_the_end(async move {
                        agent::handle(&executor, &policy, Order { request, automatic: true }).await
                    })
                    .await?,
                );
            }
        }
        Ok(records)
    }

    /// Without a person, nothing is tried again until there is some reason to expect another outcome.
    async fn is_due(&self, alert: &Brief, failing: &[String]) -> Result<bool> {
        let (executor, view) = (&self.executor, self.executor.latest_view().await?);
        let Some(instance) = view.get(&alert.object_type, &alert.key).await? else {
            return Ok(false);
        };
        let assessor = Assessor {
            view: &view,
            registry: &executor.registry,
            near_misses: false,
            own_run: alert.run,
        };
        let assessment =
            assessor.assess(view.network.object_type(&alert.object_type)?, &instance).await?;
        let first = assessment.eligible.first();
        if first
            .and_then(|first| first.loaded.skill.contract.as_ref()?.backend.as_ref())
            .is_some_and(|backend| failing.contains(backend))
        {
            return Ok(false);
        }
        let Some(last) = alert.run else { return Ok(true) };
        let last = runs::get(&executor.store, last).await?;
        let has_cooled = last
            .ended_at
            .is_some_and(|ended| Time::now().since(ended) >= executor.config.auto.cooldown);
        // A model that would not act is not asked again at once.
        let may_ask = has_cooled || last.policy == agent::BUILT_IN;
        Ok(match last.outcome {
            Outcome::Blocked => first.is_some_and(|first| {
                may_ask
                    && (last.digest.as_ref() != Some(&first.entry.digest)
                        || last.snapshot < view.version)
            }),
            Outcome::Failed | Outcome::Unknown | Outcome::Partial => has_cooled,
            // A person said no, or the run is somebody else's business.
            _ => false,
        })
    }
}
