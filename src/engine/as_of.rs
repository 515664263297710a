//! `import --as-of`: the importer's word that a file shows every call that was sent before a time.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::import::readers::reads_through_lets;
use crate::action::runner::seen::{self, Done};
use crate::data::source::import::FileRow;
use crate::domain::bkn::{ObjectType, Property};
use crate::domain::protocol::{Choice, Fault, ImportRefusal, ImportReport, Time, ask, text_of};
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

/// Clocks differ a little, and a person rounds.
const LEEWAY_MILLIS: i64 = 60_000;

/// What a file says of the instances that have an action on its way.
pub struct AsOf<'w> {
    pub time: Time,
    object_type: Option<&'w ObjectType>,
    actions: Vec<Done>,
    unlisted: HashSet<String>,
    /// The keys of the actions for which the file has no row, or a row without a needed figure.
    unproven: HashSet<String>,
    needed: Vec<Needed>,
}

/// A column by which a skill tells whether to act again. Without it, `again` would go by a figure
/// from before the call.
struct Needed {
    column: String,
    skill: String,
}

impl<'w> AsOf<'w> {
    pub async fn new(workspace: &'w Workspace, typed: &str, request: &ask::Import) -> Result<Self> {
        let table = request.table.as_str();
        let now = Time::now();
        let time = if typed.trim().eq_ignore_ascii_case("now") {
            now
        } else {
            Time::typed(typed, &workspace.config.timezone)?
        };
        ensure!(
            time.0 <= now.0 + LEEWAY_MILLIS,
            tr!("no file shows the future; give the time of the export, or `now`")
        );
        let network = &workspace.network;
        let mut types = network.types_by_likelihood().into_iter().flatten();
        let object_type =
            types.find(|found| found.id == table || found.table.eq_ignore_ascii_case(table));
        let (mut actions, mut needed) = (Vec::new(), Vec::new());
        if let Some(object_type) = object_type {
            actions = seen::done_for(&workspace.store, &object_type.id, time).await?;
            needed = needed_columns(workspace, object_type).await?;
            needed.retain(|Needed { column, .. }| !is_among(&request.unchanged, column));
        }
        let unlisted: HashSet<_> = actions.iter().map(|action| action.key.clone()).collect();
        Ok(Self { time, object_type, actions, unproven: unlisted.clone(), unlisted, needed })
    }

    pub fn notice(&mut self, row: &FileRow) {
        let Some(object_type) = self.object_type.filter(|_| !self.unlisted.is_empty()) else {
            return;
        };
        let part = |key: &String| row.get(&object_type.property(key)?.column).map(text_of);
        let parts: Option<Vec<String>> = object_type.keys.iter().map(part).collect();
        if let Some(key) = parts.map(|parts| parts.join("/"))
            && self.unlisted.remove(&key)
            && self.needed.iter().all(|needed| row.get(&needed.column).is_some())
        {
            self.unproven.remove(&key);
        }
    }

    /// The actions that the file newly shows, or why its word cannot be taken.
    pub fn shown(mut self, request: &ask::Import, report: &mut ImportReport) -> Result<Vec<Done>> {
        if self.object_type.is_none() {
            let warning =
                tr!("--as-of changes nothing here, as no skill acts on this table's rows");
            report.warnings.push(warning);
            return Ok(Vec::new());
        }
        let lacking = self.needed.iter().filter(|needed| is_among(&report.missing, &needed.column));
        let fault = |Needed { column, skill }: &Needed| {
            let cause = tr!(
                "the file lacks the column `{column}`, by which {skill} tells whether to act \
                 again; export it too, or leave out --as-of",
                column,
                skill
            );
            Fault::new(cause).settled_by([Choice::Unchanged(column.clone())])
        };
        let faults: Vec<Fault> = lacking.map(fault).collect();
        ensure!(faults.is_empty(), ImportRefusal::of(request, faults));
        self.actions.retain(|action| !self.unlisted.contains(&action.key));
        if let Some(Done { run, key, .. }) =
            self.actions.iter().find(|action| action.is_shown && action.ended_at > self.time)
        {
            bail!(tr!(
                "the file is older than run {run} for {key}, which the data already shows, so it \
                 would be ordered again; import a newer export",
                run,
                key
            ));
        }
        self.actions.retain(|action| {
            !action.is_shown && action.ended_at <= self.time && !self.unproven.contains(&action.key)
        });
        Ok(self.actions)
    }
}

fn is_among(columns: &[String], column: &str) -> bool {
    columns.iter().any(|name| name.eq_ignore_ascii_case(column))
}

async fn needed_columns(workspace: &Workspace, object_type: &ObjectType) -> Result<Vec<Needed>> {
    let rules = || workspace.rules.iter().filter(|rule| rule.object_type == object_type.id);
    // A threshold, such as a safety stock, is a setting. No call moves it.
    let is_setting = |property: &Property| {
        rules()
            .filter_map(|rule| rule.threshold_expression())
            .any(|limit| limit.mentions(&property.name))
    };
    let mut needed: Vec<Needed> = Vec::new();
    for entry in workspace.registry.published(Some(&object_type.id), i64::MAX).await? {
        let loaded = workspace.registry.load(&entry).await?;
        let Some(contract) = &loaded.skill.contract else { continue };
        let again = contract.follow.as_ref().and_then(|follow| follow.again.as_ref());
        let Some(again) = again else { continue };
        for property in &object_type.properties {
            let is_needed = again.mentions(&property.name)
                || (reads_through_lets(contract, again, &property.name) && !is_setting(property));
            if is_needed && !needed.iter().any(|other| other.column == property.column) {
                needed.push(Needed { column: property.column.clone(), skill: entry.id.clone() });
            }
        }
    }
    Ok(needed)
}
