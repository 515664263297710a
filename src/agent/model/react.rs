//! The mode in which the model calls a run's tools itself.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, from_value, json};

use super::{Tools, functions};
use crate::agent::explain;
use crate::agent::session::Session;
use crate::agent::tools::{
    self, Allowance, EXECUTE_SKILL, Execution, FIND_SKILLS, LOAD_SKILL, READ_FILE, knowledge,
};
use crate::domain::protocol::{Fields, Step, StepStatus, Target, ToolUse, text_of};
use crate::domain::skill;
use crate::support::words::{Text, text};

/// A larger result would crowd everything else out of a small model's context.
const MAX_RESULT: usize = 32 << 10;

pub struct RunTools<'t, 's> {
    pub session: &'t mut Session<'s>,
    /// The model is stopped once the outcome is fixed, so that this can go on record first.
    pub until_settled: bool,
    /// Why the latest execution was refused before it reached the gate.
    pub refusal: Option<Text>,
    allowance: Allowance,
    has_recalled: bool,
}

impl Tools for RunTools<'_, '_> {
    fn offered(&self) -> Cow<'static, Value> {
        static ALL: LazyLock<Value> = LazyLock::new(|| {
            let search =
                knowledge::specs().into_iter().filter(|spec| spec.name == knowledge::SEARCH);
            functions(tools::specs(tools::Audience::Run).into_iter().chain(search).collect())
        });
        Cow::Borrowed(&ALL)
    }

    fn is_finished(&self) -> bool {
        self.until_settled && self.session.is_settled()
    }

    async fn call(&mut self, tool: &str, arguments: Result<Fields, String>) -> Result<Value> {
        let trace = self.session.trace;
        let result = match &arguments {
            Ok(arguments) if tool == EXECUTE_SKILL => self.execute(arguments).await?,
            Ok(arguments) => self.read(tool, arguments).await.map_err(|error| (&error).into()),
            Err(why) => Err(why.as_str().into()),
        };
        let mut told = result.clone().unwrap_or_else(|why| json!({"error": why}));
        self.has_recalled |= tool == FIND_SKILLS && result.is_ok();
        if told.is_object() && !self.session.is_settled() {
            told["next"] = self.next_step().into();
        }
        if let Ok(arguments) = arguments {
            let arguments = arguments.into();
            trace.used(ToolUse { tool: tool.to_owned(), arguments, result: told.clone() });
        }
        let step = match tool {
            FIND_SKILLS => Step::Recall,
            LOAD_SKILL | READ_FILE => Step::Load,
            EXECUTE_SKILL => Step::Gate,
            _ => Step::Evidence,
        };
        match result {
            Err(why) => {
                let detail = text!("{tool} was refused: {why}", tool, why);
                trace.add(step, StepStatus::Failed, detail, Vec::new())?;
            }
            // The gate, the call and the checks have put themselves on the trace.
            Ok(_) if tool == EXECUTE_SKILL => {}
            Ok(result) => {
                let (detail, notes) = self.describe(tool, &result);
                trace.add(step, StepStatus::Done, detail, notes)?;
            }
        }
        Ok(told)
    }
}

impl<'t, 's> RunTools<'t, 's> {
    pub fn new(session: &'t mut Session<'s>) -> Self {
        Self {
            session,
            has_recalled: false,
            until_settled: true,
            refusal: None,
            allowance: Allowance::default(),
        }
    }

    /// A small model follows the last thing that it was told, and loses its place in a procedure.
    pub fn next_step(&self) -> String {
        if !self.allowance.is_empty() {
            format!("Call {EXECUTE_SKILL} with the `skill_id` and your `reason`.")
        } else if self.has_recalled {
            format!("Choose one of the `entries`, and call {LOAD_SKILL} with its `skill_id`.")
        } else {
            format!("Call {FIND_SKILLS}, with no arguments.")
        }
    }

    async fn read(&mut self, tool: &str, arguments: &Fields) -> Result<Value> {
        let (setting, version) = (&*self.session, self.session.version);
        let workspace = &setting.runner.workspace;
        self.allowance.permit(tool)?;
        let own_run = Some(setting.run.id);
        let result = match tool {
            knowledge::SEARCH => {
                knowledge::search(workspace, None, &[], from_value(arguments.clone().into())?)
                    .await?
            }
            FIND_SKILLS => self.recall(arguments.clone()).await?,
            _ => tools::read(workspace, version, own_run, tool, arguments.clone().into()).await?,
        };
        if let Some(why) = result["error"].as_str() {
            return Err(anyhow!(why.to_owned()));
        }
        self.allowance.note_result(&workspace.registry, tool, &result).await?;
        let is_about_skills = [FIND_SKILLS, LOAD_SKILL, READ_FILE].contains(&tool);
        ensure!(
            is_about_skills || result.to_string().len() <= MAX_RESULT,
            "the result is too large; ask for fewer rows or properties"
        );
        Ok(result)
    }

    /// By default for the run's own instance, and then with all that bears on the choice.
    async fn recall(&self, mut arguments: Fields) -> Result<Value> {
        let setting @ Session { version, object_type, instance, .. } = &*self.session;
        let workspace = &setting.runner.workspace;
        let identities = json!([object_type.identity(&instance.row)]);
        arguments.entry("object_type_id").or_insert(object_type.id.as_str().into());
        let is_own =
            *arguments.entry("instance_identities").or_insert(identities.clone()) == identities;
        let own_run = Some(setting.run.id);
        let mut result =
            tools::read(workspace, *version, own_run, FIND_SKILLS, arguments.into()).await?;
        if let Some(fields) = result.as_object_mut().filter(|_| is_own) {
            // Small models pick what they are told may not run.
            fields.retain(|name, value| {
                !["near_misses", "reads"].contains(&name.as_str()) && !value.is_null()
            });
            let set =
                workspace.candidates(&Target::new(&object_type.id, &instance.key), None).await?;
            let facts =
                format!("{}\n{}", self.session.facts().await?, self.session.handbook(&set).await?);
            fields.insert("facts".to_owned(), facts.into());
        }
        Ok(result)
    }

    /// The inner error is the model's to mend. After the outer one a call may have left.
    async fn execute(&mut self, arguments: &Fields) -> Result<Result<Value, Text>> {
        // A model may load several skills to compare them. Its choice is the one that it executes.
        if let Some(skill) = arguments.get("skill_id").filter(|_| !self.session.is_settled()) {
            let skill = skill::candidate_name(&text_of(skill), None);
            let reason =
                arguments.get("reason").map(|words| explain::models_words(&text_of(words)));
            self.session.trace.add(
                Step::Select,
                StepStatus::Done,
                skill,
                Vec::from_iter(reason),
            )?;
        }
        let screened = self.screen(arguments).await.map_err(|error| Text::from(&error));
        self.refusal = screened.as_ref().err().cloned();
        match screened {
            Ok(execution) => Ok(Ok(self.session.execute(&execution).await?)),
            Err(why) => Ok(Err(why)),
        }
    }

    /// What the gate cannot know: which instance was meant, what the person chose, and what was read.
    async fn screen(&self, arguments: &Fields) -> Result<Execution> {
        let setting @ Session { object_type, instance, asked_for, .. } = &*self.session;
        ensure!(
            !self.session.is_settled(),
            text!("this run has already executed a skill, and a run executes only once")
        );
        let execution: Execution = from_value(arguments.clone().into())?;
        let skill = skill::id_of(&execution.skill_id);
        let key = &instance.key;
        let spelt = |identity: &Fields| -> Vec<(String, String)> {
            identity.iter().map(|(name, value)| (name.clone(), text_of(value))).collect()
        };
        let identity = spelt(&object_type.identity(&instance.row));
        let is_own = execution.object_type_id.as_ref().is_none_or(|id| *id == object_type.id)
            && execution.instance_identities.iter().flatten().all(|named| spelt(named) == identity);
        ensure!(is_own, text!("this run acts on {key} alone, and another instance was named", key));
        let chosen = skill::candidate_name(&asked_for.skill, None);
        ensure!(
            chosen.is_empty()
                || chosen == skill
                || chosen == skill::candidate_name(&execution.skill_id, None),
            text!("a person chose {chosen} for this run", chosen)
        );
        if !self.allowance.has_loaded(&skill) {
            let target = Target::new(&object_type.id, key);
            let set = setting.runner.workspace.candidates(&target, None).await?;
            // For anything but a candidate, the gate has the better reason.
            ensure!(
                !set.candidates.iter().any(|candidate| skill::id_of(&candidate.skill) == skill),
                text!("{skill} must be loaded before it is executed", skill)
            );
        }
        Ok(execution)
    }

    fn describe(&self, tool: &str, result: &Value) -> (Text, Vec<Text>) {
        let field = |name: &str| text_of(&result[name]);
        let entries = result["entries"].as_array().into_iter().flatten();
        match tool {
            FIND_SKILLS => (explain::recalled(entries.count(), self.session.version), Vec::new()),
            LOAD_SKILL => {
                let detail = format!("{} SKILL.md {}", field("skill_id"), field("version"));
                (detail.into(), vec![field("digest").into()])
            }
            READ_FILE => (field("file_path").into(), Vec::new()),
            _ => {
                let lists = ["datas", "passages", "object_types", "relation_types"]
                    .map(|name| &result[name]);
                let lists = entries.map(|entry| &entry["relation_paths"]).chain(lists);
                let count: usize = lists.filter_map(Value::as_array).map(Vec::len).sum();
                (text!("{tool}: {count} found", tool, count), Vec::new())
            }
        }
    }
}
