//! Hands each request to the module that answers it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Engine;
use crate::agent::assistant::{self, memory};
use crate::agent::{self, Order};
use crate::alert::{self, Triage};
use crate::binding::{self, Binder};
use crate::execute::{calls, plan, runs};
use crate::graph;
use crate::protocol::{Alert, Intake, OutsideAlert, Reply, Request, Role, Target};
use crate::store::audit;
use crate::words::tr;

const TURNS_SHOWN: i64 = 100;

impl Engine {
    pub async fn serve(self: &Arc<Self>, request: Request) -> Result<Reply> {
        ensure!(
            !self.options.read_only || request.only_reads(),
            tr!("Signalbox is read-only here; start it without --read-only to change anything")
        );
        self.role.lacks(request.role()).map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
        if request.needs_snapshot() {
            Box::pin(self.ensure_snapshot()).await?;
            Box::pin(self.catch_up_if_due(matches!(request, Request::UseTool(_)))).await?;
        }
        let (executor, policy, store) =
            (Arc::clone(&self.executor), Arc::clone(&self.policy), &self.executor.store);
        // Each arm is boxed, or this one future would be as large as all of them together.
        macro_rules! answer {
            ($($name:ident($asked:pat) => $work:expr,)+) => {
                match request {
                    $(Request::$name($asked) => {
                        let work: futures::future::BoxFuture<'_, Result<_>> = Box::pin(async move { $work });
                        Reply::$name(Box::new(work.await?))
                    })+
                }
            };
        }
        Ok(answer! {
            Status(_) => self.status().await,
            Check(_) => super::check(&executor.config.root).await,
            Network(_) => self.network().await,

            Alerts(asked) => alert::list(store, &asked, &alert::groupings(&executor.network, &executor.rules)).await,
            NotEvaluated(asked) => alert::not_evaluated(store, asked.window).await,
            Assign(asked) => self.triage(&asked.target, Triage::Owner(asked.owner)).await,
            Note(asked) => self.triage(&asked.target, Triage::Note(asked.note)).await,
            Snooze(asked) => self.triage(&asked.target, Triage::Snooze(asked.span)).await,

            Candidates(asked) => executor.candidates(&asked.target, asked.at).await,
            Neighbourhood(asked) => self.neighbourhood(&asked.target).await,
            Preview(asked) => agent::preview(&executor, &policy, asked).await,
            Workload(asked) => self.workload(asked.again).await,
            Run(request) => {
                let order = Order { request, automatic: false };
                self.to_the_end(async move { agent::handle(&executor, &policy, order).await?.context("the run was held back") }).await
            },
            Runs(asked) => self.unless_unknown(asked.target.as_ref(), runs::list(store, &asked).await?).await,
            Approve(asked) => self.to_the_end(async move { agent::approve(&executor, asked).await }).await,
            Reject(asked) => executor.reject(asked.run, asked.reason.as_deref()).await,
            Retry(asked) => self.to_the_end(async move { agent::retry(&executor, &policy, asked).await?.context("the run was held back") }).await,
            Settle(asked) => executor.settle(asked.run, asked.done, asked.reason.as_deref()).await,
            Cancel(asked) => match asked.run {
                Some(run) => executor.cancel(run).await,
                None => {
                    executor.stop_waiting_for_models();
                    Ok(())
                }
            },
            Prompt(_) => Ok(executor.config.model.prompt.clone()),
            SetByHand(asked) => executor.proposal_to_repeat(asked.run).await.map(|proposal| proposal.set),
            Tools(_) => Ok(agent::outside_tools(self.options.read_only || self.role == Role::Viewer)),
            UseTool(asked) => self.to_the_end(async move { agent::use_tool(&executor, asked).await }).await,
            Trace(asked) => store.events(runs::get(store, asked.run).await?.run).await,
            Calls(asked) => {
                if let Some(run) = asked.run {
                    runs::get(store, run).await?;
                }
                calls::list(store, asked.run, asked.window).await
            },
            Pause(asked) => {
                executor.pause(asked.paused).await?;
                self.dispatch_status().await
            },
            Dispatch(_) => self.dispatch().await,

            Bindings(asked) => binding::bindings(&executor.latest_view().await?, &asked).await,
            Binding(asked) => self.binder(&executor.latest_view().await?).current(&asked.target).await,
            Bind(asked) => {
                let _alone = self.lock_unless(asked.dry_run).await?;
                self.binder(&executor.latest_view().await?).bind(&asked).await.inspect(|_| self.suspect_source())
            },
            Undo(asked) => {
                let _alone = self.lock_unless(asked.dry_run).await?;
                self.binder(&executor.latest_view().await?).undo(&asked).await.inspect(|_| self.suspect_source())
            },
            Changes(asked) => {
                let changes = binding::changes(store, asked.target.as_ref(), asked.window).await?;
                self.unless_unknown(asked.target.as_ref(), changes).await
            },
            Audit(asked) => audit::newest(store, asked.window).await,
            AuditCsv(_) => audit::csv(store).await,
            VerifyAudit(_) => audit::verify(store).await,

            Skills(_) => executor.registry.list().await,
            Skill(asked) => self.skill(&asked).await,
            SearchSkills(asked) => self.search_skills(asked).await,
            EvaluateSearch(asked) => executor.registry.search_quality(&asked.queries).await,
            AddSkills(asked) => self.add_skills(&asked).await,
            Publish(asked) => self.released(executor.registry.publish(&asked.skill, asked.version.as_deref(), &executor.actor).await?).await,
            Retire(asked) => self.released(executor.registry.retire(&asked.skill, &executor.actor).await?).await,
            Rollback(asked) => self.released(executor.registry.rollback(&asked.skill, asked.version.as_deref(), &executor.actor).await?).await,

            Build(_) => self.build(&self.build_lock().await?, &executor.actor).await,
            SwitchSync(asked) => self.switch_sync(asked.streaming).await,
            DropSlot(_) => self.drop_slot().await,
            Snapshots(asked) => graph::list(store, asked.window).await,
            Differences(asked) => graph::differences(store, asked.snapshot, asked.since, asked.limit).await,
            Import(asked) => self.import(&asked).await.inspect(|_| self.suspect_source()),
            Backup(asked) => self.backup(&asked.folder).await,
            Prune(asked) => self.prune(asked.keep).await,
            Reset(_) => self.reset().await,

            RunSkill(asked) => self.to_the_end(async move { agent::plans::run_skill(&executor, asked).await }).await,
            PlanOf(asked) => plan::record::get(store, runs::get(store, asked.run).await?.run).await,
            ArtifactContent(asked) => plan::artifacts::export(store, &asked.digest).await,
            Edges(asked) => executor.registry.edges_from(&[crate::skill::id_of(&asked.skill)]).await,
            Compare(asked) => self.compare(&asked.skill, &asked.cases).await,

            Assistants(_) => Ok(assistant::summaries(&executor.config)),
            Question(asked) => self.to_the_end(async move { assistant::answer(&executor, &policy, asked).await }).await,
            Conversation(asked) => memory::conversation(&executor, self.assistant(asked.agent)?, TURNS_SHOWN).await,
            AssistantNotes(asked) => memory::notes(store, self.assistant(asked.agent)?).await,
            Remember(asked) => memory::remember(&executor, self.assistant(asked.agent)?, &asked.note).await,
            Forget(asked) => memory::forget(&executor, asked.id).await,

            Events(asked) => store.logged_events(asked.after, asked.limit).await,
            Tallies(_) => self.tallies().await,
            Raise(asked) => self.raise(asked.alerts).await,
            AddToken(asked) => self.add_token(&asked.name, asked.role).await,
            Tokens(_) => self.tokens().await,
            RevokeToken(asked) => self.revoke_token(&asked.name).await,
            MoveState(asked) => self.move_state(&asked.url).await,
        })
    }

    /// An empty history of a key that does not exist is an error, not an answer.
    async fn unless_unknown<T>(&self, target: Option<&Target>, history: Vec<T>) -> Result<Vec<T>> {
        if let Some(target) = target.filter(|_| history.is_empty()) {
            self.executor.resolve(&self.executor.latest_view().await?, target).await?;
        }
        Ok(history)
    }

    async fn triage(&self, target: &Target, change: Triage) -> Result<Vec<Alert>> {
        let store = &self.executor.store;
        let object_type =
            match self.executor.resolve(&self.executor.latest_view().await?, target).await {
                Ok((object_type, _)) => object_type.id.clone(),
                Err(unknown) => alert::outside::named(store, target).await?.ok_or(unknown)?,
            };
        alert::triage(store, &object_type, &target.key, change, &self.executor.actor).await
    }

    fn assistant(&self, name: Option<String>) -> Result<&str> {
        Ok(&assistant::named(&self.executor.config, name.as_deref())?.name)
    }

    async fn raise(&self, alerts: Vec<OutsideAlert>) -> Result<Intake> {
        let (executor, webhooks) = (&self.executor, &self.executor.config.webhooks);
        let placed =
            alert::outside::place(&executor.latest_view().await?, webhooks, alerts).await?;
        let mut tx = executor.store.begin().await?;
        let intake = alert::outside::take_in(&mut tx, webhooks, placed).await?;
        executor.withdraw_moot(&mut tx).await?;
        tx.commit().await.map(|()| intake)
    }

    /// A token's holder may not have the server read its own files.
    pub(super) fn require_upload(&self, content: Option<&str>) -> Result<()> {
        ensure!(
            self.role == Role::Owner || content.is_some(),
            "send the file itself, in base64, as `content`"
        );
        Ok(())
    }

    fn binder<'b>(&'b self, view: &'b graph::View<'b>) -> Binder<'b> {
        Binder {
            view,
            registry: &self.executor.registry,
            source: &self.source,
            actor: &self.executor.actor,
        }
    }

    async fn lock_unless(&self, dry_run: bool) -> Result<Option<crate::store::Lock>> {
        if dry_run { Ok(None) } else { self.build_lock().await.map(Some) }
    }
}
