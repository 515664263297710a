//! The mode in which the model calls tools itself, until it has executed a skill or declined.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexSet;
use serde_json::{Value, from_value, json};

use super::{Answer, Conversation, Tools, converse, functions};
use crate::action::runner::{Runner, Trace};
use crate::agent::briefing::Briefing;
use crate::agent::session::Session;
use crate::agent::tools::{
    self, Allowance, Audience, DECLINE, EXECUTE_SKILL, Execution, FIND_SKILLS, LOAD_SKILL, Naming,
    READ_FILE,
};
use crate::agent::{explain, walk};
use crate::domain::machine::Ending;
use crate::domain::protocol::{Fields, Outcome, Reason, Step, StepStatus, ToolUse, text_of};
use crate::domain::skill;
use crate::support::words::{Text, text};

/// A larger result would crowd everything else out of a small model's context.
const MAX_RESULT: usize = 32 << 10;

/// A call that is written so counts, for a model whose server has not taught it any other way.
const FORM_OF_A_CALL: &str = r#"Write it as JSON alone: {"name": TOOL, "arguments": {...}}"#;

static OFFERED: LazyLock<Value> = LazyLock::new(|| functions(tools::specs(Audience::Run).to_vec()));

pub struct RunTools<'t, 's> {
    runner: &'t Runner,
    trace: &'t Trace,
    briefing: &'t Briefing,
    /// None while the model only advises. Its execution is then its answer, and nothing is sent.
    session: Option<&'t mut Session<'s>>,
    /// Its latest choice, or that it declines.
    pub answer: Option<Answer>,
    /// The outcome is on record, and the model may only explain it.
    has_ended: bool,
    /// Why the latest execution was refused before it reached the gate.
    refusal: Option<Text>,
    allowance: Allowance,
}

impl Tools for RunTools<'_, '_> {
    fn offered(&self) -> Cow<'static, Value> {
        Cow::Borrowed(&OFFERED)
    }

    fn is_finished(&self) -> bool {
        !self.has_ended && self.is_settled()
    }

    async fn call(&mut self, tool: &str, arguments: Result<Fields, String>) -> Result<Value> {
        let result = match &arguments {
            Ok(arguments) if tool == EXECUTE_SKILL => self.execute(arguments).await?,
            Ok(arguments) if tool == DECLINE => {
                self.decline(arguments).map_err(|error| (&error).into())
            }
            Ok(arguments) => self.read(tool, arguments).await.map_err(|error| (&error).into()),
            Err(why) => Err(why.as_str().into()),
        };
        let mut told = result.clone().unwrap_or_else(|why| json!({"error": why}));
        if told.is_object() && !self.is_settled() {
            told["next"] = self.next_step().into();
        }
        if let Ok(arguments) = arguments {
            let arguments = arguments.into();
            self.trace.used(ToolUse { tool: tool.to_owned(), arguments, result: told.clone() });
        }
        let step = match tool {
            FIND_SKILLS => Step::Recall,
            LOAD_SKILL | READ_FILE => Step::Load,
            EXECUTE_SKILL | DECLINE => Step::Gate,
            _ => Step::Evidence,
        };
        match result {
            Err(why) => {
                let detail = text!("{tool} was refused: {why}", tool, why);
                self.trace.add(step, StepStatus::Failed, detail, Vec::new())?;
            }
            // What comes of these is put on the trace as it happens.
            Ok(_) if step == Step::Gate => {}
            Ok(result) => self.put_on_trace(step, tool, &result)?,
        }
        Ok(told)
    }
}

impl<'t, 's> RunTools<'t, 's> {
    pub fn advising(runner: &'t Runner, trace: &'t Trace, briefing: &'t Briefing) -> Self {
        let (session, answer, has_ended, refusal, allowance) = Default::default();
        Self { runner, trace, briefing, session, answer, has_ended, refusal, allowance }
    }

    pub fn in_run(session: &'t mut Session<'s>, briefing: &'t Briefing) -> Self {
        let advising = Self::advising(session.runner, session.trace, briefing);
        Self { session: Some(session), ..advising }
    }

    /// Briefs the model, and answers its calls. It gives the model's last words, if it ended with words.
    pub async fn see_through(&mut self, talk: &mut Conversation<'_>) -> Result<Option<String>> {
        let briefing = self.briefing.in_words();
        let loaded = self.load_candidates(talk, briefing.len()).await?;
        talk.tell(format!("{briefing}\n\n{loaded}{}", self.next_step()));
        let mut words = converse(talk, self).await?;
        let mut reminded_of = String::new();
        // Small models describe a call in place of making it. Each step gets one reminder.
        while let Some(earlier) = words.clone()
            && self.answer.is_none()
            && self.refusal.is_none()
            && reminded_of != self.next_step()
        {
            reminded_of = self.next_step();
            talk.tell(format!(
                "Nothing has been done yet, as only a tool call counts. {reminded_of} {FORM_OF_A_CALL}"
            ));
            words = converse(talk, self).await?.map(|more| format!("{earlier} {more}"));
        }
        Ok(words)
    }

    /// Puts the outcome on record, and gives the engine's account of it.
    pub async fn end_run(
        &mut self,
        answer: Option<&Answer>,
        words: &str,
    ) -> Result<(Reason, Text)> {
        let session = self.session.as_mut().context("advice has no run to end")?;
        let mut account = None;
        let ending = match (answer, &session.acted, self.refusal.take()) {
            (Some(Answer { skill: None, reason, .. }), ..) => walk::decline(self.trace, reason)?,
            (_, Some(acted), _) => {
                account = Some(acted.account.clone());
                acted.ending.clone()
            }
            (_, None, Some(why)) => Ending::new(Outcome::Blocked, Reason::ModelRefused { why }),
            (_, None, None) => Ending::new(Outcome::Blocked, Reason::ModelDidNothing)
                .and(explain::models_words(words)),
        };
        session.finish(&ending, Text::default()).await?;
        self.has_ended = true;
        Ok((ending.reason.clone(), account.unwrap_or_else(|| ending.reason.into())))
    }

    fn is_settled(&self) -> bool {
        let is_declined = self.answer.as_ref().is_some_and(|answer| answer.skill.is_none());
        let has_acted = self.session.as_ref().map_or(self.answer.is_some(), |run| run.is_settled());
        self.has_ended || is_declined || has_acted
    }

    /// A small model follows the last thing that it was told, and loses its place in a procedure.
    fn next_step(&self) -> String {
        let step = match self.allowance.is_empty() {
            true => format!("Choose a candidate, and call {LOAD_SKILL} with its `skill_id`."),
            false => format!("Call {EXECUTE_SKILL} with your `reason` and the `skill_id`."),
        };
        match self.briefing.chosen {
            Some(_) => step,
            None => {
                format!("{step} If no candidate should run, call {DECLINE} with your `reason`.")
            }
        }
    }

    /// The candidates' instructions, where asking for them would cost more than showing them all.
    async fn load_candidates(
        &mut self,
        talk: &mut Conversation<'_>,
        briefing: usize,
    ) -> Result<String> {
        let (registry, candidates) =
            (&self.runner.workspace.registry, &self.briefing.set.candidates);
        let entries = candidates.iter().map(|one| tools::entry(&one.skill, &one.description));
        talk.loading.offer(&entries.collect::<Vec<_>>());
        let chosen = self.briefing.chosen.as_deref().map(skill::id_of);
        let mut skills: IndexSet<String> =
            candidates.iter().map(|one| skill::id_of(&one.skill)).collect();
        skills.retain(|skill| chosen.as_ref().is_none_or(|chosen| chosen == skill));
        let mut shown = String::new();
        for result in
            tools::load_if_cheap(registry, skills, briefing + OFFERED.to_string().len()).await?
        {
            self.allowance.note_result(registry, LOAD_SKILL, &result).await?;
            talk.loading.note_result(LOAD_SKILL, &result);
            self.put_on_trace(Step::Load, LOAD_SKILL, &result)?;
            shown += &format!("This skill is loaded already: {result}\n\n");
        }
        Ok(shown)
    }

    /// After a lost race, the run goes on from a later snapshot.
    fn version(&self) -> i64 {
        self.session.as_ref().map_or(self.briefing.set.snapshot, |session| session.version)
    }

    async fn read(&mut self, tool: &str, arguments: &Fields) -> Result<Value> {
        ensure!(tools::is_offered(Audience::Run, tool), "there is no tool `{tool}`");
        self.allowance.permit(tool)?;
        let mut arguments = arguments.clone();
        if tool == FIND_SKILLS {
            let Briefing { set, identity, .. } = self.briefing;
            // Advice may be about the past, for which only the briefing has the candidates.
            if self.session.is_none() {
                let entries = set.candidates.iter();
                let entries = entries.map(|one| tools::entry(&one.skill, &one.description));
                return Ok(
                    json!({"entries": entries.collect::<Value>(), "excluded": set.excluded}),
                );
            }
            arguments.entry("object_type_id").or_insert(set.object_type.as_str().into());
            arguments.entry("instance_identities").or_insert(json!([identity]));
        }
        let own_run = self.session.as_ref().map(|session| session.run.id);
        let mut result =
            tools::read(self.runner, self.version(), own_run, tool, arguments.into()).await?;
        if let Some(why) = result["error"].as_str() {
            return Err(anyhow!(why.to_owned()));
        }
        if let Some(fields) = result.as_object_mut().filter(|_| tool == FIND_SKILLS) {
            // The briefing has had the rest.
            fields.retain(|name, value| {
                !["near_misses", "reads"].contains(&name.as_str()) && !value.is_null()
            });
        }
        self.allowance.note_result(&self.runner.workspace.registry, tool, &result).await?;
        let is_about_skills = [FIND_SKILLS, LOAD_SKILL, READ_FILE].contains(&tool);
        ensure!(
            is_about_skills || result.to_string().len() <= MAX_RESULT,
            "the result is too large; ask for fewer rows or properties"
        );
        Ok(result)
    }

    fn require_open(&self) -> Result<()> {
        ensure!(
            !self.is_settled(),
            text!("this run has had its answer, and a run executes only once")
        );
        Ok(())
    }

    fn decline(&mut self, arguments: &Fields) -> Result<Value> {
        self.require_open()?;
        if let Some(chosen) = &self.briefing.chosen {
            anyhow::bail!(text!("a person chose {chosen} for this run", chosen));
        }
        let reason = arguments.get("reason").map(text_of).unwrap_or_default();
        self.answer = Some(Answer { skill: None, reason, inputs: Fields::new() });
        Ok(json!({"sent": false}))
    }

    /// The inner error is the model's to mend. After the outer one a call may have left.
    async fn execute(&mut self, arguments: &Fields) -> Result<Result<Value, Text>> {
        let reason = arguments.get("reason").map(text_of);
        // A model may load several skills to compare them. Its choice is the one that it executes.
        if let Some(skill) = arguments.get("skill_id").filter(|_| !self.is_settled()) {
            let skill = skill::candidate_name(&text_of(skill), None);
            let notes = Vec::from_iter(reason.as_deref().map(explain::models_words));
            self.trace.add(Step::Select, StepStatus::Done, skill, notes)?;
        }
        let screened = self.screen(arguments).map_err(|error| Text::from(&error));
        self.refusal = screened.as_ref().err().cloned();
        let (execution, skill) = match screened {
            Ok(screened) => screened,
            Err(why) => return Ok(Err(why)),
        };
        let (reason, inputs) =
            (reason.unwrap_or_default(), execution.inputs.clone().unwrap_or_default());
        self.answer = Some(Answer { skill: Some(skill), reason, inputs });
        Ok(Ok(match &mut self.session {
            Some(session) => session.execute(&execution).await?,
            None => json!({"sent": false}),
        }))
    }

    /// What the gate cannot know: which instance was meant, what the person chose, and what was read.
    /// With the execution comes the candidate's full name.
    fn screen(&self, arguments: &Fields) -> Result<(Execution, String)> {
        self.require_open()?;
        let Briefing { set, chosen, .. } = self.briefing;
        let execution: Execution = from_value(arguments.clone().into())?;
        let (name, key) = (skill::candidate_name(&execution.skill_id, None), &set.key);
        let skill = skill::id_of(&name);
        ensure!(
            self.is_own(&execution.instance()),
            text!("this run acts on {key} alone, and another instance was named", key)
        );
        if let Some(chosen) = chosen.as_deref().map(|chosen| skill::candidate_name(chosen, None)) {
            ensure!(
                chosen == skill || chosen == name,
                text!("a person chose {chosen} for this run", chosen)
            );
        }
        // A skill that is named with no option stands for its best.
        let mut candidates = set.candidates.iter().map(|candidate| &candidate.skill);
        let Some(candidate) =
            candidates.find(|other| **other == name || skill::id_of(other) == name)
        else {
            // In a run, the gate has the better reason.
            let (skill, key) = (name.clone(), key.clone());
            ensure!(self.session.is_some(), Text::from(Reason::NotBound { skill, key }));
            return Ok((execution, name));
        };
        ensure!(
            self.allowance.has_loaded(&skill),
            text!("{skill} must be loaded before it is executed", skill)
        );
        Ok((execution, candidate.clone()))
    }

    fn is_own(&self, named: &Naming) -> bool {
        let Briefing { set, identity, .. } = self.briefing;
        let spelt = |identity: &Fields| -> Vec<(String, String)> {
            identity.iter().map(|(name, value)| (name.clone(), text_of(value))).collect()
        };
        named.key.as_ref().is_none_or(|key| *key == set.key)
            && named.object_type_id.as_ref().is_none_or(|id| *id == set.object_type)
            && named
                .instance_identities
                .iter()
                .flatten()
                .all(|named| spelt(named) == spelt(identity))
    }

    fn put_on_trace(&self, step: Step, tool: &str, result: &Value) -> Result<()> {
        let field = |name: &str| text_of(&result[name]);
        let entries = result["entries"].as_array().into_iter().flatten();
        let (detail, notes) = match tool {
            FIND_SKILLS => (explain::recalled(entries.count(), self.version()), Vec::new()),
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
        };
        self.trace.add(step, StepStatus::Done, detail, notes)
    }
}
