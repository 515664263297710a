//! `plan`, `skill run`, `skill deps` and `skill compare`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::Value;

use super::output::{Output, or_dash};
use crate::client::Client;
use crate::files::{self, MIB};
use crate::protocol::{Case, GivenFile, Plan, ask, short_digest, text_of};

const MAX_FILE: u64 = 32 * MIB;

/// Each is a name and a path, which is relative to `base`.
pub fn given(
    named: impl IntoIterator<Item = (String, String)>,
    base: &Path,
) -> Result<Vec<GivenFile>> {
    let read = |(name, path): (String, String)| {
        let (path, bytes) = (base.join(&path), files::read(&base.join(&path), MAX_FILE)?);
        Ok(GivenFile {
            name,
            file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            base64: BASE64_STANDARD.encode(bytes),
        })
    };
    named.into_iter().map(read).collect()
}

pub async fn run_skill(
    request: ask::RunSkill,
    folder: Option<PathBuf>,
    client: &Client,
    out: &Output,
) -> Result<ExitCode> {
    let record = client.ask(request).await?;
    super::runs::print(&record, "", client, out).await?;
    match folder {
        Some(folder) => save(&plan_of(record.run, client).await?, &folder, client, out).await?,
        None => out.say(&format!(
            "`plan {0}` shows its nodes, and `plan {0} --out DIR` saves what they made.",
            record.run
        ))?,
    }
    Ok(super::runs::status(record.outcome.is_fine()))
}

async fn plan_of(run: i64, client: &Client) -> Result<Plan> {
    client
        .ask(ask::PlanOf { run })
        .await?
        .with_context(|| format!("run {run} has no plan; `trace {run}` shows its steps"))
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
    let mut lines = Vec::new();
    for (node, (lead, below)) in plan.nodes.iter().zip(plan.lanes()) {
        let (spec, seen) = (&node.spec, &node.saw);
        lines.push(format!(
            "{lead}● {}  {} {}  {}  {}",
            spec.node, spec.skill, spec.version, node.state, node.reason
        ));
        let mut facts = vec![format!("why    {}", node.why)];
        facts.extend(
            (!seen.inputs.is_empty())
                .then(|| format!("saw    {}", Value::from(seen.inputs.clone()))),
        );
        facts.extend(seen.artifacts.iter().map(|(name, found)| {
            format!("saw    {name} from {}, {}", found.producer, short_digest(&found.digest))
        }));
        facts.extend(
            node.outputs
                .values()
                .map(|made| format!("made   {}, {}", made.file, short_digest(&made.digest))),
        );
        facts.extend(node.verdicts.iter().map(|verdict| {
            format!("check  {}: {}. {}", verdict.finding, verdict.check, verdict.detail)
        }));
        for repair in plan.repairs.iter().filter(|repair| repair.node == spec.node) {
            facts.push(format!("repair {}; seen: {}", repair.kind, repair.observation));
            facts.push(format!(
                "       guess: {} Verified by: {}",
                repair.hypothesis,
                or_dash(repair.verified_by.as_ref())
            ));
        }
        lines.extend(facts.iter().map(|fact| format!("{below}{fact}")));
    }
    lines
}

/// What finished nodes made. Nothing that differs is overwritten.
async fn save(plan: &Plan, folder: &Path, client: &Client, out: &Output) -> Result<()> {
    let made: Vec<_> = plan
        .nodes
        .iter()
        .filter(|node| node.state.is_done())
        .flat_map(|node| node.outputs.values())
        .collect();
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for artifact in &made {
        let is_shared = made.iter().filter(|other| other.file == artifact.file).count() > 1;
        let name = if is_shared {
            format!("{}-{}", artifact.producer, artifact.file)
        } else {
            artifact.file.clone()
        };
        let path = folder.join(Path::new(&name).file_name().context("an artifact has no name")?);
        let bytes = BASE64_STANDARD
            .decode(client.ask(ask::ArtifactContent { digest: artifact.digest.clone() }).await?)?;
        if std::fs::read(&path).is_ok_and(|there| there == bytes) {
            continue;
        }
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(&bytes));
        written.with_context(|| {
            format!("cannot write {}; `plan RUN --out DIR` saves it elsewhere", path.display())
        })?;
        out.say(&format!("Wrote {}", path.display()))?;
    }
    Ok(())
}

pub async fn dependencies(skill: String, client: &Client, out: &Output) -> Result<()> {
    let headers = ["CONSUMER", "KIND", "PRODUCER", "NEED", "ORIGIN", "VERSION", "WHEN"];
    out.table(&client.ask(ask::Edges { skill }).await?, "It consumes nothing.", headers, |edge| {
        let need = if edge.required { "required" } else { "optional" };
        let (producer, version, when) = (
            or_dash(edge.producer.as_ref()),
            or_dash(edge.version.as_ref()),
            or_dash(edge.when.as_ref()),
        );
        [
            edge.consumer.clone(),
            edge.kind.clone(),
            producer,
            need.to_owned(),
            edge.origin.to_string(),
            version,
            when,
        ]
    })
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
        Ok(Case {
            key: key.as_ref().map(text_of),
            set,
            files: given(files, file.parent().unwrap_or(file))?,
            expect,
        })
    };
    let cases = super::search::json_lines(file, r#"{"key": "...", "expect": "..."}"#)?
        .into_iter()
        .map(case)
        .collect::<Result<_>>()?;
    let headers = ["VARIANT", "SUCCEEDED", "CALLS", "ATTEMPTS", "TIME", "TOKENS"];
    out.table(&client.ask(ask::Compare { skill, cases }).await?, "", headers, |row| {
        [
            row.variant.clone(),
            format!("{} of {}", row.succeeded, row.cases),
            row.calls.to_string(),
            row.attempts.to_string(),
            format!("{} ms", row.ms),
            row.tokens.to_string(),
        ]
    })
}
