//! The steps before a choice: the candidates of some instances, and the rows that their contracts read.

use anyhow::Result;

use super::{explain, tools};
use crate::data::graph::Instance;
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{Facts, Offer};
use crate::domain::protocol::{
    CandidateSet, Fields, Reference, Step, StepStatus, Time, TraceEvent,
};
use crate::domain::skill::id_of;
use crate::routing::binding::{Assessment, Assessor};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

pub const RELATED_ROWS: usize = 20;

pub struct Findings {
    pub set: CandidateSet,
    pub facts: Facts,
    /// The instance's own row, and the related rows that the contracts read, each cited in a line.
    pub evidence: Vec<Text>,
    pub steps: Vec<TraceEvent>,
}

/// None unless it is one of the candidates.
pub fn offer_of<'f>(set: &CandidateSet, facts: &'f Facts, skill: &str) -> Option<&'f Offer> {
    let mut names = set.candidates.iter().map(|candidate| &candidate.skill);
    let is_one = names.any(|name| name == skill || id_of(name) == skill);
    facts.skills.iter().find(|offer| is_one && offer.entry.id == id_of(skill))
}

/// With as few reads for many instances as for one. They are those of the snapshot `version`.
pub async fn look(
    workspace: &Workspace,
    version: i64,
    object_type: &ObjectType,
    instances: &[Instance],
    own_run: Option<i64>,
) -> Result<Vec<Findings>> {
    let (latest, mut stamp) = workspace.stamped_snapshot().await?;
    stamp.snapshot = version;
    let view = workspace.view(version);
    // In a batch the gate is about to work that out, and nobody compares.
    let quotes_sole_skill = instances.len() == 1;
    let assessor =
        Assessor { near_misses: true, quotes_sole_skill, ..workspace.assessor(&view, own_run) };
    let keep = |assessment: Assessment| {
        (tools::names_read(view.network, &assessment), assessment.set, assessment.facts)
    };
    let assessed = assessor.assess_all(object_type, instances, keep).await?;

    let mut along = Vec::new();
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    for hop in view.network.hops(&object_type.id).into_iter().filter(|hop| !hop.leads_to_skills()) {
        if assessed.iter().any(|(reads, ..)| reads.contains(&hop.relation.id)) {
            along.push((&hop.relation.id, view.follow(hop, &rows).await?));
        }
    }

    let (mut all, snapshot) = (Vec::new(), version);
    let step = |step, detail, refers_to| TraceEvent {
        refers_to: Some(refers_to),
        ..TraceEvent::new(step, StepStatus::Done, detail, Time::now())
    };
    for (place, (instance, (reads, set, facts))) in instances.iter().zip(assessed).enumerate() {
        let mut evidence =
            vec![explain::cite(&object_type.id, &instance.key, [&instance.row], &reads)];
        let mut relations = Vec::new();
        for (relation, related) in along.iter().filter(|(relation, _)| reads.contains(relation)) {
            if related[place].is_empty() {
                evidence.push(text!("{relation}: no rows", relation));
            }
            for found in related[place].iter().take(RELATED_ROWS) {
                let rows = [&found.instance.row].into_iter().chain(&found.link);
                evidence.push(explain::cite(relation, &found.instance.key, rows, &reads));
            }
            relations.push((*relation).clone());
        }
        let skills: Vec<String> =
            set.candidates.iter().map(|candidate| candidate.skill.clone()).collect();
        let steps = vec![
            step(
                Step::Recall,
                explain::recalled(skills.len(), snapshot),
                Reference::Candidates { snapshot, skills },
            ),
            step(
                Step::Evidence,
                Text::join("; ", evidence.clone()),
                Reference::Rows { snapshot, relations },
            ),
        ];
        let facts = Facts { stamp: stamp.clone(), fits_network: workspace.fits(&latest), ..facts };
        all.push(Findings { set, facts, evidence, steps });
    }
    Ok(all)
}
