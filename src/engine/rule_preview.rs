//! Has `check` say what edited rules would do to the alerts, before they have judged a snapshot.

use std::path::Path;

use anyhow::Result;

use super::build::JUDGED_BY;
use super::definition::Definition;
use super::edits::{self, Wording};
use crate::config::{self, RuleSettings};
use crate::data::graph;
use crate::data::source::Source;
use crate::data::store::{self, Store};
use crate::domain::protocol::Problem;
use crate::routing::alert::{Rule, Shift};
use crate::routing::workspace::{IN_FORCE, Workspace};
use crate::support::files;
use crate::support::words::tr;
use crate::support::yaml::{Document, FromYaml};

/// A running process takes up the config within seconds. It never reads this copy, so the `alerts`
/// in it can be tried first.
pub const DRAFT: &str = "config/draft.yaml";

/// Every problem in the workspace and, if none is an error, a warning for each edited rule.
pub async fn check_and_preview(root: &Path) -> Result<Vec<Problem>> {
    let mut problems = super::check(root).await?;
    if problems.iter().all(|problem| problem.warning)
        && let Some(definition) = Definition::load(root, &mut Vec::new())?
        && Store::exists(&definition.config.state).await?
    {
        let store = Store::open(&definition.config.state).await?;
        let found = Box::pin(preview(definition, &store)).await;
        store.close().await?;
        problems.extend(found?);
    }
    Ok(problems)
}

async fn preview(mut definition: Definition, store: &Store) -> Result<Vec<Problem>> {
    // An edit of the config itself is about to be in force, so it comes before a draft.
    let as_configured = Wording::of(&definition.config, &definition.network);
    let is_edited = |earlier: Wording| !as_configured.edited_rules(&earlier).is_empty();
    let has_draft = definition.config.root.join(DRAFT).exists()
        && !Wording::in_force(store).await?.is_some_and(is_edited);
    let (file, mut problems) = (if has_draft { DRAFT } else { config::FILE }, Vec::new());
    if has_draft {
        definition.config.alerts = drafted_rules(&definition.config.root, &mut problems);
    }
    let wording = Wording::of(&definition.config, &definition.network);
    let edited = Wording::in_force(store).await?.map(|earlier| wording.edited_rules(&earlier));
    // In batch mode, rules that are in force judge nothing until the next `build`.
    let has_judged =
        store::setting(store, JUDGED_BY).await? == store::setting(store, IN_FORCE).await?;
    let is_settled = has_judged && edited.as_ref().is_some_and(Vec::is_empty);
    let address = definition.config.source.address.clone();
    let Some(address) = address.filter(|_| problems.is_empty() && !is_settled) else {
        return Ok(problems);
    };
    if graph::latest(store).await?.is_none() {
        return Ok(problems);
    }

    let source = Source::with_queries(address, &definition.config.source);
    definition.learn_columns(&source, Some(store)).await?;
    let Definition { config, mut network } = definition;
    let rules = Rule::all(&config, &network, &mut problems);
    network.projection = config.compile_projection(&network, &mut Vec::new()).map(Into::into);
    problems.retain(|problem| !problem.warning);
    if !problems.is_empty() {
        let in_draft = |problem| Problem { file: file.to_owned(), ..problem };
        return Ok(problems.into_iter().map(in_draft).collect());
    }
    let workspace = Workspace::new(store.clone(), config, network.into(), rules.into());
    let warning = |id: &String, message: String| {
        let rule = workspace.config.alerts.iter().find(|rule| rule.id == *id);
        let trigger = workspace.network.triggers.iter().find(|trigger| trigger.id == *id);
        match trigger {
            Some(trigger) => Problem::warning(&trigger.place.file, trigger.place.line, message),
            None => Problem::warning(file, rule.map_or(1, |rule| rule.when.line), message),
        }
    };
    let edited = edited.unwrap_or_default();
    let Some(mut shifts) = edits::shifts(&workspace).await? else {
        let uncounted = |id: &String| {
            let message = tr!(
                "rule `{id}` is edited, and its alerts cannot be counted until a `build` has read \
                 the columns that are now in use",
                id
            );
            warning(id, message)
        };
        return Ok(edited.iter().map(uncounted).collect());
    };
    // A draft is there to be asked about, so it gets an answer even where nothing changes.
    for id in edited.iter().filter(|_| has_draft) {
        shifts.entry(id.clone()).or_default();
    }
    shifts.retain(|id, shift| {
        (has_draft && edited.contains(id)) || !shift.opens.is_empty() || !shift.closes.is_empty()
    });
    Ok(shifts.iter().map(|(id, shift)| warning(id, in_words(id, shift))).collect())
}

/// The rest of the file is not read, so it may be a whole copy of the config.
fn drafted_rules(root: &Path, problems: &mut Vec<Problem>) -> Vec<RuleSettings> {
    let parsed = files::read_definition(root, DRAFT).and_then(|text| Document::parse(DRAFT, &text));
    let Ok(document) = parsed.map_err(|problem| problems.push(problem)) else { return Vec::new() };
    let document = document.with_environment(&[]);
    let rules = document.root().require("alerts").and_then(|alerts| Vec::read(&alerts));
    problems.extend(document.into_problems());
    rules.unwrap_or_default()
}

fn in_words(id: &str, shift: &Shift) -> String {
    const NAMED: usize = 3;
    let some_of = |keys: &[String]| {
        let mut sorted = Vec::from_iter(keys.iter().map(String::as_str));
        sorted.sort_unstable();
        match sorted.len() {
            0 => "0".to_owned(),
            count @ ..=NAMED => format!("{count} ({})", sorted.join(", ")),
            count => format!("{count} ({}, …)", sorted[..NAMED].join(", ")),
        }
    };
    let mut words = tr!(
        "as edited, rule `{id}` goes from {before} alerts to {after}. New: {opens}. Resolved: {closes}.",
        id,
        before = shift.before,
        after = shift.after(),
        opens = some_of(&shift.opens),
        closes = some_of(&shift.closes)
    );
    if shift.unjudged > 0 {
        words = tr!("{words} Rows that it cannot judge: {count}.", words, count = shift.unjudged);
    }
    words
}
