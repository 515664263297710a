//! KWeaver's `agent.json`, standing in for the agent's settings.

use std::path::Path;

use serde_json::Value;

use super::Vars;
use super::model::{self, ModelMode};
use crate::domain::protocol::{Fields, Problem, Prompt};
use crate::support::files;
use crate::support::words::tr;

const SAMPLING: [&str; 6] =
    ["max_tokens", "temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"];

/// Where KWeaver's examples keep it.
const AT_THE_TOP: &str = "agent.json";

pub fn place(root: &Path) -> &'static str {
    let places = ["config/agent.json", AT_THE_TOP];
    places.into_iter().find(|file| root.join(file).exists()).unwrap_or(places[0])
}

#[derive(Default)]
pub struct AgentFile {
    pub prompt: Option<Prompt>,
    pub mode: Option<ModelMode>,
    /// As written. If there are any, no other skill may run.
    pub skills: Vec<String>,
    pub sampling: Fields,
}

impl AgentFile {
    pub fn read(root: &Path, vars: &Vars, problems: &mut Vec<Problem>) -> Self {
        let (file, known) = (place(root), problems.len());
        let mut agent = Self::read_file(root, file, vars, problems);
        // A file that merely lies at the top, as KWeaver left it, must not keep the workspace from opening.
        for problem in
            problems[known..].iter_mut().filter(|problem| !problem.warning && file == AT_THE_TOP)
        {
            problem.warning = true;
            problem.message =
                tr!("{fault} (until then, this file limits no skills)", fault = problem.message);
            agent.skills.clear();
        }
        agent
    }

    fn read_file(root: &Path, file: &str, vars: &Vars, problems: &mut Vec<Problem>) -> Self {
        if !root.join(file).exists() {
            return Self::default();
        }
        let parsed = files::read_definition(root, file).and_then(|text| {
            let not_json = |error: serde_json::Error| {
                Problem::error(file, error.line(), tr!("not a JSON object: {error}", error))
            };
            Ok((serde_json::from_str::<Fields>(&text).map_err(not_json)?, text))
        });
        let Ok((mut top, text)) = parsed.map_err(|problem| problems.push(problem)) else {
            return Self::default();
        };
        let line_of = |word: &str| {
            text.lines().position(|line| line.contains(&format!("\"{word}\""))).unwrap_or(0) + 1
        };
        // An exported agent holds its settings under `config`.
        if let Some(Value::Object(settings)) = top.shift_remove("config") {
            top.extend(settings);
        }
        let mut top = Value::from(top);
        let mut take =
            |pointer: &str| top.pointer_mut(pointer).map(Value::take).unwrap_or_default();

        let prompt = take("/system_prompt")
            .as_str()
            .filter(|text| !text.trim().is_empty())
            .map(|text| model::prompt(file, &vars.fill(text)));
        let mode = match take("/mode").as_str() {
            Some("react") => Some(ModelMode::React),
            Some("default") => Some(ModelMode::Guided),
            Some(other) => {
                problems.push(Problem::warning(
                    file,
                    line_of("mode"),
                    tr!(
                        "the mode `{other}` is ignored; use `react`, or `default` for guided",
                        other
                    ),
                ));
                None
            }
            None => None,
        };
        let mut skills = Vec::new();
        // An empty list allows every skill, so nothing unreadable may be passed over.
        let unreadable = |value: &Value| {
            let message = tr!(
                "cannot read {value} as skills; write `\"skills\": {\"skills\": [{\"skill_id\": \"NAME\"}]}`",
                value
            );
            Problem::error(file, line_of("skills"), message)
        };
        let listed = take("/skills/skills");
        problems.extend((!listed.is_null() && !listed.is_array()).then(|| unreadable(&listed)));
        for entry in listed.as_array().into_iter().flatten() {
            let Some(id) = entry["skill_id"].as_str().or(entry.as_str()) else {
                problems.push(unreadable(entry));
                continue;
            };
            match vars.fill(id) {
                unfilled if unfilled.contains("{{") => {
                    let message = tr!(
                        "`{id}` has no value, so it names no skill; give it one under `vars` in {file}",
                        id,
                        file = super::FILE
                    );
                    problems.push(Problem::error(file, line_of(id), message));
                }
                id => skills.push(id),
            }
        }
        let llms = take("/llms");
        let mut llms = llms.as_array().into_iter().flatten();
        let llm = llms
            .clone()
            .find(|llm| llm["is_default"] == true)
            .or(llms.next())
            .and_then(|llm| llm["llm_config"].as_object());
        let (sampling, other): (Fields, Fields) = llm
            .cloned()
            .into_iter()
            .flatten()
            .partition(|(name, value)| SAMPLING.contains(&name.as_str()) && value.is_number());

        problems.extend(
            (!top["skills"].is_null() && !top["skills"].is_object())
                .then(|| unreadable(&top["skills"])),
        );

        let left = |value: &Value, prefix: &str| -> Vec<String> {
            let fields = value
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, value)| !value.is_null() && *name != "skills");
            fields.map(|(name, _)| format!("{prefix}{name}")).collect()
        };
        let ignored = [
            left(&top, ""),
            left(&top["skills"], "skills."),
            left(&other.into(), "llms.llm_config."),
        ]
        .concat();
        problems.extend(
            (!ignored.is_empty()).then(|| {
                Problem::warning(file, 1, tr!("ignored: {keys}", keys = ignored.join(", ")))
            }),
        );
        Self { prompt, mode, skills, sampling }
    }
}
