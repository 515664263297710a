//! `plan`, `skill run`, `skill deps` and `skill compare`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::Value;

use super::names::name_of;
use super::output::{Column, Output, or_dash, padded};
use crate::domain::protocol::{
    Case, Comparison, Edge, GivenFile, Plan, Repair, Verdict, ask, short_digest, text_of,
};
use crate::engine::client::{self, Client};
use crate::support::words::tr;

/// Each is a name and a path, which is relative to `base`.
pub fn given(
    named: impl IntoIterator<Item = (String, String)>,
    base: &Path,
) -> Result<Vec<GivenFile>> {
    named.into_iter().map(|(name, path)| client::given_file(Some(name), &base.join(path))).collect()
}

pub async fn run_skill(
    request: ask::RunSkill,
    folder: Option<PathBuf>,
    client: &Client,
    out: &Output,
) -> Result<ExitCode> {
    let record = client.ask(request).await?;
    super::runs::print(&record, "", client, out).await?;
    let plan = client.ask(ask::PlanOf { run: record.run }).await?.unwrap_or_default();
    // What a model says may be its whole answer, or that it could not do the task.
    for node in
        plan.nodes.iter().filter(|node| node.outputs.values().any(|output| output.kind == "text"))
    {
        let Some(words) = node.result["text"].as_str() else { continue };
        out.say(&tr!("The model says: “{words}”", words))?;
        if node.outputs.len() == 1 {
            out.say(&tr!("It saved no file in outputs/."))?;
        }
    }
    match folder {
        Some(folder) => save(&plan, &folder, client, out).await?,
        None => out.say(&tr!(
            "`plan {run}` shows its nodes, and `plan {run} --out DIR` saves what they made.",
            run = record.run
        ))?,
    }
    Ok(super::runs::status(record.outcome.is_fine()))
}

async fn plan_of(run: i64, client: &Client) -> Result<Plan> {
    client
        .ask(ask::PlanOf { run })
        .await?
        .with_context(|| tr!("run {run} has no plan; `trace {run}` shows its steps", run))
}

pub async fn show(run: i64, folder: Option<PathBuf>, client: &Client, out: &Output) -> Result<()> {
    let plan = plan_of(run, client).await?;
    out.record(&plan, lines)?;
    match folder {
        Some(folder) => save(&plan, &folder, client, out).await,
        None => Ok(()),
    }
}

fn lines(plan: &Plan) -> Vec<String> {
    let request = plan.request.iter().flat_map(|request| request.lines());
    let mut lines: Vec<String> = request.map(|line| format!("> {line}")).collect();
    for (node, (lead, below)) in plan.nodes.iter().zip(plan.lanes()) {
        let (spec, seen) = (&node.spec, &node.saw);
        let (name, skill, version) = (&spec.node, &spec.skill, &spec.version);
        let (state, reason) = (name_of(node.state), &node.reason);
        lines.push(format!("{lead}● {name}  {skill} {version}  {state}  {reason}"));
        let mut facts = vec![(tr!("why"), node.why.to_string())];
        let intentions = node.intentions(plan).into_iter();
        facts.extend(intentions.map(|(label, fact)| (label.to_string(), fact.to_string())));
        facts.extend(node.warnings.iter().map(|warning| ("!".to_owned(), warning.to_string())));
        if !seen.inputs.is_empty() {
            facts.push((tr!("saw"), Value::from(seen.inputs.clone()).to_string()));
        }
        for (name, found) in &seen.artifacts {
            let (producer, digest) = (&found.producer, short_digest(&found.digest));
            let artifact = tr!("{name} from {producer}, {digest}", name, producer, digest);
            facts.push((tr!("saw"), artifact));
        }
        for made in node.outputs.values() {
            facts.push((tr!("made"), format!("{}, {}", made.file, short_digest(&made.digest))));
        }
        for Verdict { check, finding, detail } in &node.verdicts {
            let found =
                tr!("{finding}: {check}. {detail}", finding = name_of(finding), check, detail);
            facts.push((tr!("check"), found));
        }
        if node.tokens > 0 {
            facts.push((tr!("spent"), tr!("{count} tokens", count = node.tokens)));
        }
        for repair in plan.repairs.iter().filter(|repair| repair.node == spec.node) {
            let Repair { kind, observation, hypothesis, verified_by, .. } = repair;
            let done = tr!("{kind}; seen: {observation}", kind = name_of(kind), observation);
            let proof = or_dash(verified_by.as_ref());
            let guess = tr!("guess: {hypothesis} Verified by: {proof}", hypothesis, proof);
            facts.extend([(tr!("repair"), done), (String::new(), guess)]);
        }
        lines
            .extend(facts.iter().map(|(label, fact)| format!("{below}{}{fact}", padded(label, 7))));
    }
    lines
}

/// What finished nodes made. Nothing that differs is overwritten.
async fn save(plan: &Plan, folder: &Path, client: &Client, out: &Output) -> Result<()> {
    std::fs::create_dir_all(folder)
        .with_context(|| tr!("cannot make {folder}", folder = folder.display()))?;
    for (file, artifact) in plan.files_made() {
        let path = folder.join(file);
        let bytes = BASE64_STANDARD
            .decode(client.ask(ask::ArtifactContent { digest: artifact.digest.clone() }).await?)?;
        if std::fs::read(&path).is_ok_and(|there| there == bytes) {
            continue;
        }
        let written = crate::support::files::create_private(&path)
            .and_then(|mut file| file.write_all(&bytes));
        written.with_context(|| {
            tr!(
                "cannot write {path}; `plan RUN --out DIR` saves it elsewhere",
                path = path.display()
            )
        })?;
        out.say(&tr!("Wrote {path}", path = path.display()))?;
    }
    Ok(())
}

pub async fn dependencies(skill: String, client: &Client, out: &Output) -> Result<()> {
    let columns: [Column<Edge>; _] = [
        (tr!("CONSUMER"), &|edge| edge.consumer.clone()),
        (tr!("KIND"), &|edge| edge.kind.clone()),
        (tr!("PRODUCER"), &|edge| or_dash(edge.producer.as_ref())),
        (tr!("NEED"), &|edge| if edge.required { tr!("required") } else { tr!("optional") }),
        (tr!("ORIGIN"), &|edge| name_of(edge.origin)),
        (tr!("VERSION"), &|edge| or_dash(edge.version.as_ref())),
        (tr!("WHEN"), &|edge| or_dash(edge.when.as_ref())),
        (tr!("PASSAGE"), &|edge| or_dash(edge.passage.as_ref())),
    ];
    out.list(&client.ask(ask::Edges { skill }).await?, &tr!("It consumes nothing."), columns)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCase {
    key: Option<Value>,
    #[serde(default)]
    set: BTreeMap<String, Value>,
    #[serde(default)]
    files: BTreeMap<String, String>,
    expect: String,
}

pub async fn compare(skill: String, file: &Path, client: &Client, out: &Output) -> Result<()> {
    let case = |WrittenCase { key, set, files, expect }| {
        let set = set.into_iter().map(|(name, value)| (name, text_of(&value))).collect();
        let files = given(files, file.parent().unwrap_or(file))?;
        Ok(Case { key: key.as_ref().map(text_of), set, files, expect })
    };
    let cases = super::search::json_lines(file, r#"{"key": "...", "expect": "..."}"#)?
        .into_iter()
        .map(case)
        .collect::<Result<_>>()?;
    let rows = client.ask(ask::Compare { skill, cases }).await?;
    if !rows.iter().any(|row| row.variant == "direct_model") {
        out.say(&tr!("With a model connected, it also tries the model alone, and a flat choice among the skills."))?;
    }
    let columns: [Column<Comparison>; _] = [
        (tr!("VARIANT"), &|row| row.variant.clone()),
        (tr!("SUCCEEDED"), &|row| {
            tr!("{matched} of {total}", matched = row.succeeded, total = row.cases)
        }),
        (tr!("CALLS"), &|row| row.calls.to_string()),
        (tr!("ATTEMPTS"), &|row| row.attempts.to_string()),
        (tr!("TIME"), &|row| tr!("{ms} ms", ms = row.ms)),
        (tr!("TOKENS"), &|row| row.tokens.to_string()),
    ];
    out.list(&rows, "", columns)
}
