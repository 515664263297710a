//! Hands each request to the module that answers it.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::build::Builder;
use super::{
    Engine, bundles, compare, dispatch, handover, housekeeping, import, inspect, outlook, overview,
    queue, relocate, replay, skill_upgrades, skills, stream_state, tokens, upkeep,
};
use crate::action::runner::{self, Runner, calls, holds, orders, report, runs, seen};
use crate::action::{act, plan};
use crate::agent;
use crate::agent::assistant::{self, memory};
use crate::data::graph;
use crate::data::store::audit;
use crate::domain::ledger::Asker;
use crate::domain::machine::Subject;
use crate::domain::protocol::{
    Alert, BindReport, Intake, OutsideAlert, Reason, Reply, Request, Role, RunRecord, SyncMode,
    Target, ask,
};
use crate::domain::skill::MAX_LINES;
use crate::routing::alert::{self, Triage};
use crate::routing::binding::{self, Binder};
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const TURNS_SHOWN: i64 = 100;
const MAX_JOBS: usize = 256;

pub async fn serve(engine: &Engine, request: Request) -> Result<Reply> {
    ensure!(
        !engine.options.read_only || request.only_reads(),
        tr!("Signalbox is read-only here; start it without --read-only to change anything")
    );
    if let Some(why) = engine.role.lacks(request.role()) {
        bail!(why);
    }
    let builder = engine.builder();
    if request.needs_snapshot() {
        Box::pin(builder.ensure_snapshot()).await?;
        super::columns::take_snapshot_if_due(engine).await;
        if !engine.source_watch.is_kept() {
            // An MCP server lasts as long as its client does.
            let is_lasting = matches!(request, Request::UseTool(_));
            if Box::pin(engine.follower().catch_up_if_due(is_lasting)).await?
                && let Err(error) = Box::pin(upkeep::catch_up(engine, is_lasting)).await
            {
                // The record can be read even where it cannot be written.
                tracing::warn!("{error:#}");
            }
        }
    }
    let (runner, policy) = (engine.runner.clone(), Arc::clone(&engine.policy));
    let workspace = &*engine.workspace;
    let store = &workspace.store;
    let (actor, registry) = (builder.actor, &workspace.registry);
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
        Status(_) => inspect::status(engine).await,
        Check(_) => super::check_and_preview(&workspace.config.root).await,
        Network(_) => inspect::network(workspace).await,

        Labels(_) => Ok(inspect::labels(&workspace.network)),
        Stages(_) => Ok(alert::stages::by_stage(store).await?.into_iter().collect()),
        Overview(asked) => overview::overview(&runner, asked.stretches).await,
        Handover(asked) => handover::handover(&runner, &asked.since).await,

        Alerts(asked) => outlook::list(&runner, asked).await,
        Outlooks(asked) => outlook::by_id(&runner, &asked.alerts).await,
        NotEvaluated(asked) => alert::not_evaluated(store, asked.window).await,
        Assign(asked) => triage(&runner, &asked.target, Triage::Owner(asked.owner)).await,
        Note(asked) => triage(&runner, &asked.target, Triage::Note(asked.note)).await,
        Snooze(asked) => triage(&runner, &asked.target, Triage::Snooze(asked.span)).await,
        MarkSeen(asked) => {
            let (object_type, instance) = workspace.resolve(&workspace.latest_view().await?, &asked.target).await?;
            seen::mark(&runner, &Subject::new(&object_type.id, &instance.key), asked.reason.as_deref()).await?;
            alert::unresolved_of(store, &object_type.id, &instance.key).await
        },

        Candidates(asked) => workspace.candidates(&asked.target, asked.at).await,
        Neighbourhood(asked) => inspect::neighbourhood(workspace, &asked.target).await,
        Preview(asked) => {
            let preview = agent::preview(&runner, &policy, asked).await?;
            Ok(crate::domain::protocol::Preview { warnings: inspect::cautions(engine, true).await?, ..preview })
        },
        Advise(asked) => agent::advise_on(&runner, &policy, &asked.target).await,
        Workload(asked) => dispatch::workload(engine, asked.again).await,
        Run(request) => {
            let asker = asker_of(&runner, [&request]);
            let warnings = inspect::cautions(engine, request.dry_run).await?;
            let handled = engine.to_the_end(async move { agent::handle(&runner, &policy, request, asker).await });
            Ok(RunRecord { warnings, ..handled.await?.context("the run was held back")? })
        },
        Bundles(asked) => {
            let targets = match asked.targets {
                Some(targets) => with_types(workspace, targets).await?,
                None => dispatch::workload(engine, asked.again).await?,
            };
            bundles::of(workspace, targets, asked.skill.as_deref()).await
        },
        RunTogether(asked) => {
            ensure!(asked.runs.len() <= MAX_LINES, tr!("at most {most} runs can go together", most = MAX_LINES));
            // A misspelt key must not hide what was sent for the others.
            let view = workspace.latest_view().await?;
            for run in &asked.runs {
                workspace.resolve(&view, &run.target).await?;
            }
            let asker = asker_of(&runner, &asked.runs);
            let warnings = inspect::cautions(engine, false).await?;
            let handled = engine.to_the_end(async move { agent::handle_together(&runner, &policy, asked.runs, asker).await });
            Ok(handled.await?.into_iter().map(|record| RunRecord { warnings: [&record.warnings[..], &warnings].concat(), ..record }).collect())
        },
        RunBundles(asked) => {
            let is_small = |bundle: &Vec<ask::Run>| bundle.len() <= MAX_LINES;
            ensure!(asked.bundles.iter().all(is_small), tr!("at most {most} runs can go together", most = MAX_LINES));
            let asker = asker_of(&runner, asked.bundles.iter().flatten());
            let is_dry_run = asked.bundles.iter().flatten().all(|run| run.dry_run);
            let warnings = inspect::cautions(engine, is_dry_run).await?;
            let jobs = asked.jobs.min(MAX_JOBS);
            let mut handled = engine.to_the_end(async move { agent::handle_bundles(&runner, &policy, asked.bundles, asker, jobs).await }).await?;
            handled.iter_mut().flatten().for_each(|record| record.warnings.extend_from_slice(&warnings));
            Ok(handled)
        },
        Report(asked) => report::list(workspace, &asked).await,
        Totals(asked) => report::totals(workspace, asked.since.as_deref(), &asked.by).await,
        ReportCsv(asked) => report::csv(workspace, asked.since.as_deref(), asked.by.as_deref()).await,
        ReportXlsx(asked) => Ok(BASE64_STANDARD.encode(report::xlsx(workspace, asked.since.as_deref(), asked.by.as_deref()).await?)),
        Replay(asked) => {
            let built_in = asked.built_in || engine.role == Role::Viewer;
            replay::page(&runner, &policy, &ask::Replay { built_in, ..asked }).await
        },
        ReplayRebinding(asked) => replay::rebinding(workspace, &asked.rows).await,
        Afford(asked) => Ok(crate::domain::protocol::Sums {
            overspent: act::afford(workspace, &asked.lines).await?,
            waits: super::bundles::waits(workspace, &asked.lines).await?,
        }),
        Orders(asked) => {
            let mut page = orders::list(workspace, &asked).await?;
            page.rows = unless_unknown(workspace, asked.target.as_ref(), page.rows).await?;
            Ok(page)
        },
        ChangeOrder(asked) => engine.to_the_end(async move { act::change_order(&policy.actor(&runner), asked).await }).await,
        Ahead(asked) => crate::routing::forecast::list(workspace, &asked).await,
        Forecast(asked) => crate::routing::forecast::forecast(workspace, &asked.target).await,
        AddOrder(asked) => act::add_order(&runner, asked).await,
        RushSkill(asked) => skills::that_rushes(workspace, &asked.target, asked.order).await,
        Runs(asked) => {
            // A later page may be empty though the instance has runs.
            let target = asked.target.as_ref().filter(|_| asked.after.unwrap_or(0) == 0);
            unless_unknown(workspace, target, runs::list(&runner, &asked).await?).await
        },
        Queue(asked) => queue::list(&runner, asked.window).await,
        Approve(asked) => approve(engine, vec![asked]).await?.pop().context("the run did not end"),
        ApproveTogether(asked) => approve(engine, asked.runs).await,
        Requeue(_) => runner::requeue(&runner).await,
        Reject(asked) => runner::reject(&runner, asked.run, asked.reason.as_deref()).await,
        Retry(asked) => engine.to_the_end(async move { agent::retry(&runner, &policy, asked).await }).await,
        Settle(asked) => engine.to_the_end(async move {
            let settled = runner::settle(&runner, asked).await?;
            Ok(act::order_anew(&policy.actor(&runner), &settled).await?.unwrap_or(settled))
        }).await,
        Cancel(asked) => match asked.run {
            Some(run) => runner::cancel(&runner, run).await,
            None => {
                runner.stop_waiting_for_models(Reason::Cancelled { actor: runner.actor.clone() });
                Ok(())
            }
        },
        Prompt(_) => Ok(workspace.config.model.prompt.clone()),
        SetByHand(asked) => runs::set_by_hand(store, asked.run).await,
        Tools(_) => Ok(agent::outside_tools(engine.options.read_only || engine.role == Role::Viewer)),
        UseTool(asked) => engine.to_the_end(async move { agent::use_tool(&runner, &policy, asked).await }).await,
        Trace(asked) => {
            let run = runs::get(&runner, asked.run).await?;
            let mut events = runner::trace_of(store, run.run).await?;
            agent::illustrate(workspace, &run, &mut events).await;
            Ok(events)
        },
        Calls(asked) => {
            if let Some(run) = asked.run {
                runs::get(&runner, run).await?;
            }
            match asked.after {
                Some(after) => report::calls_after(store, asked.run, after, asked.window).await,
                None => calls::list(store, asked.run, asked.window).await,
            }
        },
        Pause(asked) => {
            holds::pause(&runner, asked.paused).await?;
            dispatch::status(workspace).await
        },
        Dispatch(_) => {
            dispatch::wait_until_settled(engine).await?;
            dispatch::once(engine, None).await
        },

        Bindings(asked) => binding::bindings(&workspace.latest_view().await?, &workspace.rules, &asked).await,
        Binding(asked) => binder(builder, &workspace.latest_view().await?).current(&asked.target).await,
        StandingRoutes(_) => binding::routes::standing(store, None, binding::routes::LATEST).await,
        Bind(asked) => {
            let lock = lock_unless(builder, asked.dry_run).await?;
            let report = binder(builder, &workspace.latest_view().await?).bind(&asked).await?;
            put_to_use(engine, lock, report).await
        },
        Undo(asked) => {
            let lock = lock_unless(builder, asked.dry_run).await?;
            let report = binder(builder, &workspace.latest_view().await?).undo(&asked).await?;
            put_to_use(engine, lock, report).await
        },
        Changes(asked) => {
            let changes = binding::changes(store, asked.target.as_ref(), asked.window).await?;
            unless_unknown(workspace, asked.target.as_ref(), changes).await
        },
        Audit(asked) => audit::newest(store, asked.window).await,
        AuditCsv(_) => audit::csv(store).await,
        VerifyAudit(_) => audit::verify(store).await,

        Skills(_) => workspace.registry.list().await,
        Skill(asked) => skills::detail(workspace, &asked).await,
        SearchSkills(asked) => skills::search(workspace, asked).await,
        EvaluateSearch(asked) => workspace.registry.search_quality(&asked.queries).await,
        AddSkills(asked) => {
            require_upload(engine.role, asked.content.as_deref())?;
            skills::add(workspace, actor, &asked).await
        },
        Publish(asked) => skills::released(workspace, registry.publish(&asked.skill, asked.version.as_deref(), actor).await?).await,
        ReleasePreview(asked) => skills::preview_release(&runner, asked).await,
        Retire(asked) => skills::released(workspace, registry.retire(&asked.skill, actor).await?).await,
        Rollback(asked) => skills::released(workspace, registry.rollback(&asked.skill, asked.version.as_deref(), actor).await?).await,
        UpgradeSkills(asked) => skill_upgrades::upgrade(&runner, actor, &asked).await,

        Build(_) => builder.build(&builder.lock().await?, actor).await,
        SwitchSync(asked) => stream_state::switch_to(builder, asked).await,
        DropSlot(_) => super::slot::remove(builder).await,
        Snapshots(asked) => graph::list(store, asked.window).await,
        Differences(asked) => graph::differences(store, asked.snapshot, asked.since, asked.limit).await,
        Import(asked) => {
            require_upload(engine.role, asked.content.as_deref())?;
            import::import(builder, &asked).await.inspect(|_| engine.source_watch.suspect())
        },
        Backup(asked) => housekeeping::backup(builder, engine.role, &asked.folder).await,
        Prune(asked) => super::retention::prune(builder, asked.keep).await,
        Reset(_) => {
            let _no_runs = engine.in_flight.write().await;
            housekeeping::reset(builder).await
        },

        RunSkill(asked) => engine.to_the_end(async move { act::run_skill(&policy.actor(&runner), asked).await }).await,
        PlanOf(asked) => runner::plans::shown(store, asked.run).await,
        ArtifactContent(asked) => plan::artifacts::export(store, &asked.digest).await,
        Edges(asked) => workspace.registry.edges_from(&[crate::domain::skill::id_of(&asked.skill)]).await,
        Compare(asked) => compare::compare(&runner, &policy, &engine.options.model, &asked.skill, &asked.cases).await,

        Assistants(_) => Ok(assistant::summaries(&workspace.config)),
        Question(asked) => engine.to_the_end(async move { assistant::answer(&runner, &policy, asked).await }).await,
        Conversation(asked) => memory::conversation(&runner, assistant_name(workspace, asked.agent)?, TURNS_SHOWN).await,
        AssistantNotes(asked) => memory::notes(store, assistant_name(workspace, asked.agent)?).await,
        Remember(asked) => memory::remember(&runner, assistant_name(workspace, asked.agent)?, &asked.note).await,
        Forget(asked) => memory::forget(&runner, asked.id).await,

        Events(asked) => runner::events(store, asked.after, asked.limit).await,
        Tallies(_) => inspect::tallies(workspace).await,
        Raise(asked) => raise(workspace, asked.alerts).await,
        AddToken(asked) => tokens::add(store, actor, &asked.name, asked.role).await,
        Tokens(_) => tokens::list(store).await,
        RevokeToken(asked) => tokens::revoke(store, actor, &asked.name).await,
        MoveState(asked) => relocate::move_state(workspace, builder.source, &asked.url).await,
    })
}

async fn approve(engine: &Engine, mut runs: Vec<ask::Approve>) -> Result<Vec<RunRecord>> {
    ensure!(runs.len() <= MAX_LINES, tr!("at most {most} runs can go together", most = MAX_LINES));
    let mut listed = std::collections::HashSet::new();
    runs.retain(|asked| listed.insert(asked.run));
    let warnings = inspect::cautions(engine, true).await?;
    let (runner, policy) = (engine.runner.clone(), Arc::clone(&engine.policy));
    let approved =
        engine.to_the_end(async move { act::approve(&policy.actor(&runner), runs).await });
    let mut records = approved.await?;
    records.first_mut().into_iter().for_each(|first| first.warnings.clone_from(&warnings));
    Ok(records)
}

/// A run that came off a list of alerts, with no preview, is one that no person has looked at.
fn asker_of<'r>(runner: &Runner, runs: impl IntoIterator<Item = &'r ask::Run>) -> Asker {
    let name = runner.actor.clone();
    let is_unseen = |run: &ask::Run| run.alerted && run.expect.is_none();
    if runs.into_iter().any(is_unseen) { Asker::Unattended(name) } else { Asker::Routine(name) }
}

async fn with_types(workspace: &Workspace, targets: Vec<Target>) -> Result<Vec<Target>> {
    let view = workspace.latest_view().await?;
    let mut typed = Vec::new();
    for target in targets {
        if target.object_type.is_some() {
            typed.push(target);
        } else {
            let (object_type, instance) = workspace.resolve(&view, &target).await?;
            typed.push(Target::new(&object_type.id, &instance.key));
        }
    }
    Ok(typed)
}

/// An empty history of a key that does not exist is an error, not an answer.
async fn unless_unknown<T>(
    workspace: &Workspace,
    target: Option<&Target>,
    history: Vec<T>,
) -> Result<Vec<T>> {
    if let Some(target) = target.filter(|_| history.is_empty()) {
        workspace.resolve(&workspace.latest_view().await?, target).await?;
    }
    Ok(history)
}

async fn triage(runner: &Runner, target: &Target, change: Triage) -> Result<Vec<Alert>> {
    let workspace = &*runner.workspace;
    let store = &workspace.store;
    let (object_type, key) = match workspace.resolve(&workspace.latest_view().await?, target).await
    {
        Ok((object_type, instance)) => (object_type.id.clone(), instance.key),
        Err(unknown) => {
            (alert::outside::named(store, target).await?.ok_or(unknown)?, target.key.clone())
        }
    };
    alert::triage(store, &object_type, &key, change, &runner.actor).await
}

fn assistant_name(workspace: &Workspace, name: Option<String>) -> Result<&str> {
    Ok(&assistant::named(&workspace.config, name.as_deref())?.name)
}

async fn raise(workspace: &Workspace, alerts: Vec<OutsideAlert>) -> Result<Intake> {
    let webhooks = &workspace.config.webhooks;
    let placed = alert::outside::place(&workspace.latest_view().await?, webhooks, alerts).await?;
    let mut tx = workspace.store.begin().await?;
    let intake = alert::outside::take_in(&mut tx, webhooks, placed).await?;
    let tx = runner::withdraw_moot(workspace, tx).await?;
    tx.commit().await.map(|()| intake)
}

/// A token's holder may not have the server read its own files.
fn require_upload(role: Role, content: Option<&str>) -> Result<()> {
    ensure!(
        role == Role::Owner || content.is_some(),
        "send the file itself, in base64, as `content`"
    );
    Ok(())
}

fn binder<'b>(builder: Builder<'b>, view: &'b graph::View<'b>) -> Binder<'b> {
    Binder {
        view,
        registry: &builder.workspace.registry,
        rules: &builder.workspace.rules,
        source: builder.source,
        actor: builder.actor,
    }
}

async fn lock_unless(
    builder: Builder<'_>,
    dry_run: bool,
) -> Result<Option<crate::data::store::Lock>> {
    if dry_run { Ok(None) } else { builder.lock().await.map(Some) }
}

/// No stream brings a route that the state keeps, so outside batch mode a snapshot is taken for it.
async fn put_to_use(
    engine: &Engine,
    lock: Option<crate::data::store::Lock>,
    mut report: BindReport,
) -> Result<BindReport> {
    engine.source_watch.suspect();
    let Some(lock) = lock.filter(|_| report.in_state) else { return Ok(report) };
    if stream_state::mode(&engine.workspace).await? != SyncMode::Batch
        && let Err(error) = engine.builder().build(&lock, &engine.runner.actor).await
    {
        report
            .warnings
            .push(tr!("it holds from the next snapshot on: {cause}", cause = format!("{error:#}")));
    }
    Ok(report)
}
