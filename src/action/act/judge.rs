//! Takes a proposal through the gate, with the scripts and the reads that lie between its stages.

use anyhow::Result;

use crate::action::plan::{self, Planner};
use crate::action::runner::{HeldRun, spending};
use crate::domain::gate::{self, Cleared, Facts, Foreseen, Proposal, Stopped, Worksheet};
use crate::domain::ledger::Ledger;
use crate::domain::machine::{self, Book, Ending, Subject};
use crate::domain::protocol::{Authority, Plan, PlannedCall, Reason, Time, TraceEvent};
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
    let verdict = judge(Planner { workspace, subject, run }, facts, proposal).await?;
    let config = &workspace.config;
    let budgets = spending::left((&workspace.store).into(), config).await?;
    let (ledger, currency) = (Ledger { budgets, ..Ledger::default() }, config.currency.clone());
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
