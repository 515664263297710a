//! Takes a proposal through the gate, with the scripts and the reads that lie between its stages.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;

use crate::action::plan::{self, Planner};
use crate::action::runner::{HeldRun, runs, spending};
use crate::domain::gate::{self, Cleared, Facts, Foreseen, Proposal, Stopped, Work, Worksheet};
use crate::domain::ledger::{Account, Ledger, Part};
use crate::domain::machine::{self, Book, Ending, Role, Subject};
use crate::domain::protocol::{
    Amount, Authority, Fields, Overspend, Plan, Planned, PlannedCall, Reason, Time, TraceEvent,
};
use crate::routing::binding;
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

/// It writes nothing, and calls no backend.
pub(super) async fn judge(
    planner: Planner<'_>,
    facts: &Facts,
    proposal: &Proposal,
) -> Result<Result<Cleared, Stopped>> {
    let candidate = match gate::candidate(facts, &proposal.skill) {
        Ok(candidate) => candidate,
        Err(reason) => return Ok(Err(reason.into())),
    };
    let (config, object_type) = (&planner.workspace.config, facts.object_type.as_deref());
    let mut draft = match binding::examine(config, object_type, candidate, proposal).await? {
        Ok(draft) => draft,
        Err(stopped) => return Ok(Err(stopped)),
    };
    let further = names_another(planner, &draft.sheet, facts.stamp.snapshot).await?;
    if draft.sheet.skill.contract()?.is_planned() {
        draft = match Box::pin(foresee(planner, &draft.sheet, proposal)).await? {
            Ok(foreseen) => draft.with_plan(foreseen),
            Err(why) => return Ok(Err(draft.sheet.stop(Reason::PlanCannotStart { why }))),
        };
    }
    Ok(gate::judge(facts, proposal, draft, further))
}

async fn foresee(
    planner: Planner<'_>,
    sheet: &Worksheet,
    proposal: &Proposal,
) -> Result<Result<Foreseen, Text>> {
    let inputs = &sheet.skill.contract()?.inputs;
    let mut set = sheet.inputs.clone();
    set.retain(|name, _| inputs.iter().any(|input| input.name == *name && input.is_editable()));
    let plan = plan::of_skill(
        Authority::Bound,
        &sheet.skill,
        sheet.scope.clone(),
        set,
        Default::default(),
    );
    planner.foresee(Plan { shown: proposal.amounts.clone(), ..plan }).await
}

/// Why a policy's value for a slot needs approval: it is the key of some other instance.
async fn names_another(
    planner: Planner<'_>,
    sheet: &Worksheet,
    snapshot: i64,
) -> Result<Option<Text>> {
    let Subject { object_type, key } = planner.subject;
    let view = planner.workspace.view(snapshot);
    for (name, value) in &sheet.unanchored {
        let other = value.trim();
        if other != key && view.get(object_type, other).await?.is_some() {
            return Ok(Some(text!(
                "It needs approval, as {name} names {other}, and this run is for {key}.",
                name,
                other,
                key
            )));
        }
    }
    Ok(None)
}

/// What would become of a proposal if it were sent now.
pub struct Preview {
    pub ending: Ending,
    /// The gate's, for a trace.
    pub step: TraceEvent,
    /// As far as it got.
    pub sheet: Option<Worksheet>,
    /// With its fingerprint.
    pub call: Option<(PlannedCall, String)>,
}

/// Nothing is stored or sent.
pub async fn preview(
    workspace: &Workspace,
    subject: &Subject,
    run: Option<&HeldRun>,
    facts: &Facts,
    proposal: &Proposal,
) -> Result<Preview> {
    preview_in_place_of(None, workspace, subject, run, facts, proposal).await
}

/// As it would go once an order that has cost `freed` is cancelled.
pub(super) async fn preview_in_place_of(
    freed: Option<rust_decimal::Decimal>,
    workspace: &Workspace,
    subject: &Subject,
    run: Option<&HeldRun>,
    facts: &Facts,
    proposal: &Proposal,
) -> Result<Preview> {
    let verdict = judge(Planner { workspace, subject, run }, facts, proposal).await?;
    let config = &workspace.config;
    let budgets = spending::left((&workspace.store).into(), config).await?;
    let (mut ledger, currency) = (Ledger { budgets, ..Ledger::default() }, config.currency.clone());
    if let (Some(freed), Ok(Cleared { draft, .. })) = (freed, &verdict)
        && let Some(account) = Role::action().account(&draft.sheet, &Work::Steps, &ledger)
    {
        ledger.budgets.iter_mut().for_each(|budget| budget.take(&account, -freed));
    }
    let book = Book { ledger, currency, now: Time::now(), ..Book::default() };
    let (ending, step) = machine::foresee(&book, &verdict);
    Ok(match verdict {
        Ok(Cleared { draft, .. }) => {
            let fingerprint = facts.stamp.sign(&draft.shown());
            Preview {
                ending,
                step,
                sheet: Some(draft.sheet),
                call: Some((draft.call, fingerprint)),
            }
        }
        Err(stopped) => {
            Preview { ending, step, sheet: stopped.sheet.map(|sheet| *sheet), call: None }
        }
    })
}

/// The budgets that these would pass together, and by how much.
pub async fn afford(workspace: &Workspace, lines: &[Planned]) -> Result<Vec<Overspend>> {
    let budgets = spending::left((&workspace.store).into(), &workspace.config).await?;
    let mut ledger = Ledger { budgets, ..Ledger::default() };
    let (view, mut passed) = (workspace.latest_view().await?, IndexMap::new());
    let is_split = ledger.budgets.iter().any(|budget| budget.each.is_some());
    let mut skills = HashMap::new();
    for Planned { target, skill, cost } in
        lines.iter().filter(|_| !workspace.config.budgets.is_empty())
    {
        if !skills.contains_key(skill) {
            skills.insert(skill, runs::skill_of(workspace, Some(skill.clone()), None).await?);
        }
        let (Some(skill), mut scope) = (skills[skill].clone(), Fields::new()) else { continue };
        if is_split {
            let (object_type, instance) = workspace.resolve(&view, target).await?;
            scope.insert(object_type.id.clone(), instance.row.into());
        }
        let sheet = Worksheet::of(skill, Fields::new(), scope);
        // A plan's backends are its nodes', so it is held against the budgets that name none.
        let route = sheet.skill.entry.id.clone();
        let account = Role::action().account(&sheet, &Work::Steps, &ledger);
        let account = account.unwrap_or(Account { route, ..Account::default() });
        for overrun in ledger.overruns(&Part::default(), &account, Some(cost.0)) {
            passed.insert(overrun.budget, Amount(overrun.by.unwrap_or_default()));
        }
        ledger.budgets.iter_mut().for_each(|budget| budget.take(&account, cost.0));
    }
    Ok(passed.into_iter().map(|(budget, by)| Overspend { budget, by }).collect())
}
