//! How a plan starts other than through a binding.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{Planner, artifacts, foresee, governance};
use crate::action::runner::{self, Claim, HeldRun, LedgerTx, Runner};
use crate::domain::bkn::SKILLS;
use crate::domain::expr::Reach;
use crate::domain::gate::{self, Offer, Proposal, Worksheet};
use crate::domain::machine::Subject;
use crate::domain::machine::{Choice, Ending, Entry};
use crate::domain::protocol::{
    Artifact, Authority, Fields, GIVEN, GivenFile, NodeInput, NodeSpec, Outcome, Plan, PlanNode,
    PlannedCall, Problem, Reason, RunRecord, Step, StepStatus, Target, text_of,
};
use crate::domain::skill::{self, Action};
use crate::routing::alert;
use crate::support::words::{Text, text, tr};
use crate::support::yaml::Document;

impl Planner<'_> {
    /// A plan for the published `skill`, with a person's values and files.
    pub(super) async fn with_inputs(
        &self,
        authority: Authority,
        skill: &str,
        set: &[(String, String)],
        files: &[GivenFile],
    ) -> Result<(Offer, Plan)> {
        let workspace = self.workspace;
        let spec = NodeSpec { skill: skill::id_of(skill), ..NodeSpec::default() };
        let offer = governance::pinned(&workspace.registry, &spec).await??;
        let given =
            artifacts::take_in(&workspace.store, files, offer.loaded.skill.consumes()).await?;
        let mut scope = Fields::new();
        if offer
            .loaded
            .skill
            .contract
            .as_ref()
            .is_some_and(|contract| matches!(contract.action, Action::Plan(_)))
        {
            let contract = offer.contract()?;
            let facts = workspace.facts(self.subject, governance::question(&offer)).await?;
            if let (None, Some(theirs)) = (&facts.object_type, &contract.object_type) {
                bail!("{skill} is for an instance of {theirs}; bind it, and use `run KEY`");
            }
            let mut required = contract.consumes.iter().filter(|port| port.required);
            if let Some(port) = required.find(|port| !given.contains_key(&port.name)) {
                bail!("{skill} needs a {}; give it with --file {}=PATH", port.kind, port.name);
            }
            let proposal = Proposal { set: set.to_vec(), ..Proposal::default() };
            let sheet = gate::fill(
                facts.object_type.as_deref(),
                &offer,
                contract.work_out(&facts.scope)?,
                &proposal,
            );
            scope = sheet.map_err(|stopped| Text::from(stopped.reason))?.scope;
        }
        let plan = foresee::of_skill(authority, &offer, scope, as_fields(set), given);
        Ok((offer, plan))
    }

    /// A draft that names just one skill, which is a plan, is that plan with its checks.
    async fn drafted(
        &self,
        specs: Vec<NodeSpec>,
        scope: Fields,
        files: &[GivenFile],
    ) -> Result<Plan> {
        if let [only] = specs.as_slice()
            && let Ok(offer) = governance::pinned(&self.workspace.registry, only).await?
            && offer.contract().is_ok_and(|contract| {
                contract.object_type.is_none() && !contract.nodes().is_empty()
            })
        {
            let files = by_port(files, only, &offer);
            let value = |(name, input): (&String, &NodeInput)| match input {
                NodeInput::Value(value) => Some((name.clone(), text_of(value))),
                _ => None,
            };
            let set: Vec<_> = only.inputs.iter().filter_map(value).collect();
            return Ok(self.with_inputs(Authority::Drafted, &only.skill, &set, &files).await?.1);
        }
        let given = artifacts::take_in(&self.workspace.store, files, &[]).await?;
        Ok(Plan { given, ..foresee::of_nodes(Authority::Drafted, specs, scope) })
    }
}

/// Names each file after the input that the draft gives it to. The others fill the rest in order.
fn by_port(files: &[GivenFile], draft: &NodeSpec, plan: &Offer) -> Vec<GivenFile> {
    let ports = plan.loaded.skill.consumes().iter().map(|port| &port.name);
    let is_given = |name: &String| files.iter().any(|file| file.name == *name);
    let wired: Vec<_> = draft.artifacts().filter(|(_, name, _)| is_given(name)).collect();
    let mut free = ports.filter(|port| !wired.iter().any(|(input, ..)| input == port));
    let rename = |file: &GivenFile| {
        let chosen = wired.iter().find(|(_, name, _)| **name == file.name);
        let port = chosen.map(|(input, ..)| *input).or_else(|| free.next());
        GivenFile { name: port.unwrap_or(&file.name).clone(), ..file.clone() }
    };
    files.iter().map(rename).collect()
}

/// A file that nothing reads must not seem to have been worked on.
fn require_all_used(plan: &Plan, whole: Option<&Offer>) -> Result<()> {
    let inputs = || plan.nodes.iter().flat_map(|node| node.spec.inputs.values());
    let is_port = |name: &String| {
        whole.is_some_and(|whole| {
            whole.loaded.skill.consumes().iter().any(|port| port.name == *name)
        })
    };
    for (name, Artifact { file, .. }) in plan.given.iter().filter(|(name, _)| !is_port(name)) {
        let given = NodeInput::Artifact { name: name.clone(), producer: GIVEN.to_owned() };
        ensure!(
            inputs().any(|input| *input == given),
            tr!(
                "no step would read {file}, given as `{name}`; `skill show` lists what a skill takes",
                file,
                name
            )
        );
    }
    Ok(())
}

/// Which file each node reads, and what looks wrong. It goes into the run's reason, which every
/// way of approving shows.
fn wiring_of(plan: &Plan) -> Text {
    let of_node = |node: &PlanNode| {
        let files = node.spec.inputs.values();
        let files = files.filter(|input| matches!(input, NodeInput::Artifact { .. }));
        let files = Text::join("; ", files.filter_map(|input| input.origin(plan)));
        (!files.is_empty()).then(|| text!("{node} reads {files}.", node = node.spec.node, files))
    };
    Text::join(" ", plan.nodes.iter().filter_map(of_node).chain(plan.warnings()))
}

fn as_fields(set: &[(String, String)]) -> Fields {
    set.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
}

/// It is for no instance, so no node can have an outside effect. The run is then on record.
pub async fn by_hand(
    runner: &Runner,
    skill: &str,
    set: &[(String, String)],
    files: &[GivenFile],
) -> Result<(HeldRun, Plan)> {
    let workspace = &*runner.workspace;
    let subject = Subject::new(SKILLS, &skill::id_of(skill));
    let planner = Planner { workspace, subject: &subject, run: None };
    let (skill, plan) = planner.with_inputs(Authority::ByHand, skill, set, files).await?;
    let plan = planner.foresee(plan).await??.plan;
    require_all_used(&plan, Some(&skill))?;

    let run = runner::open_unbound(runner, subject, "by hand").await?;
    let sheet = Worksheet::of(skill, as_fields(set), Fields::new());
    let mut ledger_tx = LedgerTx::of_held(workspace, &run).await?;
    let choice = Choice::of(
        &run.subject.key,
        ledger_tx.book.stamp.snapshot,
        Proposal::default(),
        Some(&sheet),
    );
    ledger_tx.book.entries.extend([
        Entry::Choice { run: run.id, choice: choice.into() },
        Entry::Plan { run: run.id, plan: plan.clone().into() },
    ]);
    ledger_tx.commit(runner).await?;
    Ok((run, plan))
}

/// What a person asked for, and the files that came with it.
pub struct Request<'r> {
    pub words: String,
    pub files: &'r [GivenFile],
}

/// Checks a model's plan like any other, and puts it up for approval. `nodes` is as in a contract.
pub async fn draft(
    runner: &Runner,
    nodes: &Value,
    target: Option<&Target>,
    Request { words, files }: Request<'_>,
    policy: &str,
) -> Result<RunRecord> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let found = match target {
        Some(target) => Some(workspace.resolve(&view, target).await?),
        None => None,
    };
    let network = workspace.network.as_read();
    let shapes = found
        .as_ref()
        .map(|(kind, _)| network.scope(&network.object_types[&kind.id]))
        .unwrap_or_default();
    let document = Document::parse("plan", &nodes.to_string());
    let document = document.map_err(|problem| anyhow!(problem.message))?;
    let specs = skill::read_plan(&document.root(), &shapes, None);
    Problem::refuse(&document.into_problems())?;

    let mut subject = Subject::new(SKILLS, "drafted");
    let mut scope = Fields::new();
    if let Some((object_type, instance)) = &found {
        let assessor = workspace.assessor(&view, None);
        let alerts = alert::unresolved_of(view.store, &object_type.id, &instance.key).await?;
        let reach = Reach::of(specs.iter().flat_map(skill::expressions));
        let mentioned = |name: &str| reach.mentions(name);
        let reads = alert::Reads { whole: Box::new(mentioned), ..alert::Reads::of([]) };
        scope = assessor.scope(object_type, instance, &alerts, &reads).await?;
        subject = Subject::new(&object_type.id, &instance.key);
    }
    let planner = Planner { workspace, subject: &subject, run: None };
    let mut foreseen = planner.foresee(planner.drafted(specs, scope, files).await?).await??;
    require_all_used(
        &foreseen.plan,
        governance::own_skill(&workspace.registry, &foreseen.plan).await?.as_ref(),
    )?;

    planner.add_warnings(&mut foreseen.plan).await?;
    let wiring = wiring_of(&foreseen.plan);

    let mut acts = false;
    for node in &foreseen.plan.nodes {
        acts |=
            governance::pinned(&workspace.registry, &node.spec).await??.loaded.skill.has_effects();
    }
    // One that only reads or writes words must not count as the instance's one action.
    let run = match found.as_ref().filter(|_| acts) {
        None => runner::open_unbound(runner, subject, policy).await?,
        Some((object_type, instance)) => {
            let claimant = runner::claimant(runner, subject, view.version, policy);
            match runner::claim(runner, (object_type, instance), claimant, 0).await? {
                Claim::Granted(run) => run,
                Claim::Refused(record) => bail!(record.reason),
                Claim::HeldBack => bail!("the run was held back"),
            }
        }
    };
    let mut ledger_tx = LedgerTx::of_held(workspace, &run).await?;
    let plan = Plan { request: Some(words), shown: foreseen.amounts, ..foreseen.plan };
    ledger_tx.book.entries.push(Entry::Plan { run: run.id, plan: plan.into() });
    ledger_tx.commit(runner).await?;
    let PlannedCall { path, body: calls, .. } = foreseen.call;
    let why = if files.is_empty() || acts {
        text!(
            "A model drafted the plan {path}, so it waits for approval. Its calls: {calls}",
            path,
            calls
        )
    } else {
        text!("The plan {path} waits for approval. It works on files, and calls no backend.", path)
    };
    run.trace.add(Step::Gate, StepStatus::Doubtful, why.clone(), foreseen.notes)?;
    let why = why.and(wiring);
    let waits = Ending::new(Outcome::NeedsApproval, Reason::NeedsApproval { why });
    let waits = Ending { awaiting: foreseen.awaiting, ..waits };
    runner::finish(runner, &run, None, &waits, Text::default()).await
}
