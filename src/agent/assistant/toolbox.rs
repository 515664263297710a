//! The tools of one question: which are on offer just now, and what using them has turned up.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, from_value, json};

use super::memory;
use super::servers::Connected;
use crate::action::runner::{Runner, Trace};
use crate::agent::model::{Tools, functions};
use crate::agent::tools::{
    self, Allowance, Audience, LOAD_SKILL, Naming, PREVIEW, READ_FILE, REMEMBER, SEARCH_SKILLS,
    knowledge, object, spec,
};
use crate::agent::{Policy, preview};
use crate::config::{ALL_SKILLS, Assistant};
use crate::domain::protocol::{
    Fields, GivenFile, Passage, SkillConditions, SkillHit, SkillState, Step, StepStatus, Target,
    ToolSpec, ToolUse, Turn, ask, text_of,
};
use crate::domain::skill::id_of;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const DRAFT: &str = "draft_plan";
const DRAFTING: &str = "Drafts a plan of several loaded skills, which waits for a person's approval. `nodes` maps each node's id to \
    {skill, goal, inputs, after}. An input is a value, {from: EXPRESSION} where `nodes.ID.result` is an earlier node's result, or \
    {artifact: NAME, producer: ID}. A skill that is only instructions leaves the files named in its node's `outputs`. \
    A skill that is a plan is drafted as the only node. Give `key` if it is for an instance.";
/// With more skills than this, a model is shown those that search ranks first for the question.
const SKILLS_SHOWN: usize = 12;
const MAX_RESULT: usize = 64 << 10;

pub struct Toolbox<'t> {
    pub runner: &'t Runner,
    pub policy: &'t Policy,
    pub assistant: &'t Assistant,
    trace: &'t Trace,
    version: i64,
    /// Names and descriptions.
    pub catalogue: Vec<Value>,
    allowance: Allowance,
    servers: Vec<Connected>,
    outside_results: Vec<String>,
    /// Those that came with the question.
    pub files: Vec<GivenFile>,
    pub answer: Turn,
}

impl Tools for Toolbox<'_> {
    fn offered(&self) -> Cow<'static, Value> {
        Cow::Owned(functions(self.specs()))
    }

    async fn call(&mut self, tool: &str, arguments: Result<Fields, String>) -> Result<Value> {
        match arguments {
            Ok(arguments) => self.use_tool(tool, arguments).await,
            Err(why) => Ok(json!({"error": why})),
        }
    }
}

impl<'t> Toolbox<'t> {
    pub async fn open(
        runner: &'t Runner,
        policy: &'t Policy,
        assistant: &'t Assistant,
        trace: &'t Trace,
        mut answer: Turn,
    ) -> Result<Self> {
        let workspace = &*runner.workspace;
        let mut servers = Vec::new();
        for (name, server) in &assistant.servers {
            // Going on without it would quietly answer from other documents than were meant.
            let connected = Connected::to(name, server, &workspace.config.root).await;
            servers.push(connected.with_context(|| {
                format!("cannot use the MCP server `{name}` in {}", assistant.file)
            })?);
        }
        let mut catalogue = catalogue(workspace, assistant, &mut answer).await?;
        let version = workspace.snapshot().await?.version;
        let (mut allowance, outside_results): (Allowance, _) = Default::default();
        let skills = Vec::from_iter(catalogue.iter().map(|entry| text_of(&entry["skill_id"])));
        let request = json!(Self::own_specs()).to_string().len();
        let loaded = tools::load_if_cheap(&workspace.registry, skills, request).await?;
        for (entry, mut result) in catalogue.iter_mut().zip(loaded) {
            allowance.note_result(&workspace.registry, LOAD_SKILL, &result).await?;
            (result["description"], result["is_loaded"]) =
                (entry["description"].take(), true.into());
            *entry = result;
        }
        Ok(Self {
            runner,
            policy,
            assistant,
            trace,
            version,
            catalogue,
            allowance,
            servers,
            outside_results,
            files: Vec::new(),
            answer,
        })
    }

    /// The answer so far, and what outside tools returned.
    pub async fn close(self) -> (Turn, Vec<String>) {
        futures::future::join_all(self.servers.into_iter().map(Connected::close)).await;
        (self.answer, self.outside_results)
    }

    fn own_specs() -> Vec<ToolSpec> {
        let text = json!({"type": "string"});
        let nodes = json!({"nodes": {"type": "object"}, "key": text, "object_type": text});
        let draft = spec(DRAFT, DRAFTING, object(nodes, &["nodes"]));
        tools::specs(Audience::Assistant).iter().cloned().chain([draft]).collect()
    }

    /// The first outside server with such a tool, and the loaded skill that allows it, if one does.
    fn granted(&self, tool: &str) -> (Option<&Connected>, Option<&crate::domain::skill::Loaded>) {
        let server =
            self.servers.iter().find(|server| server.tools.iter().any(|spec| spec.name == tool));
        let qualified =
            server.map(|server| format!("mcp__{}__{tool}", server.name)).unwrap_or_default();
        (server, self.allowance.grantor(&[tool, &qualified]))
    }

    fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = Self::own_specs();
        let of_skills =
            self.servers.iter().flat_map(|server| server.tools.clone()).chain(knowledge::specs());
        for spec in of_skills.filter(|spec| self.granted(&spec.name).1.is_some()) {
            if !specs.iter().any(|offered| offered.name == spec.name) {
                specs.push(spec);
            }
        }
        specs
    }

    /// A tool's refusal is a result too, with an `error`.
    pub async fn use_tool(&mut self, tool: &str, arguments: Fields) -> Result<Value> {
        let result = self
            .attempt(tool, arguments.clone())
            .await
            .unwrap_or_else(|error| json!({"error": format!("{error:#}")}));
        let passages: Vec<Passage> = from_value(result["passages"].clone()).unwrap_or_default();
        let step =
            if [LOAD_SKILL, READ_FILE].contains(&tool) { Step::Load } else { Step::Evidence };
        let (status, detail) = match &result["error"] {
            Value::Null => (StepStatus::Done, format!("{tool} {}", json!(arguments))),
            why => (StepStatus::Failed, tr!("{tool} was refused: {why}", tool, why = text_of(why))),
        };
        let searched = result["indexes"]
            .as_array()
            .map(|indexes| indexes.iter().map(text_of).collect::<Vec<_>>().join(", "));
        let notes = searched
            .map(|indexes| tr!("searched: {indexes}", indexes))
            .into_iter()
            .chain(passages.iter().map(|passage| passage.id.clone()));
        self.trace.used(ToolUse {
            tool: tool.to_owned(),
            arguments: arguments.into(),
            result: result.clone(),
        });
        self.trace.add(step, status, detail, notes.map(Into::into).collect())?;
        self.answer
            .warnings
            .extend(from_value::<Vec<String>>(result["warnings"].clone()).unwrap_or_default());
        for passage in passages {
            if !self.answer.passages.contains(&passage) {
                self.answer.passages.push(passage);
            }
        }
        Ok(result)
    }

    async fn attempt(&mut self, tool: &str, arguments: Fields) -> Result<Value> {
        let (workspace, text) = (&*self.runner.workspace, |name: &str| {
            arguments.get(name).map(text_of).filter(|text| !text.is_empty())
        });
        let result = match tool {
            PREVIEW => self.preview(arguments).await?,
            SEARCH_SKILLS => {
                let hits = self.search(&text("query").unwrap_or_default()).await?;
                json!({"entries": hits.iter().map(|hit| tools::entry(&hit.skill, &hit.description)).collect::<Value>()})
            }
            DRAFT => {
                let nodes = arguments.get("nodes").unwrap_or_default();
                self.require_loaded(nodes)?;
                self.draft(
                    nodes,
                    text("key").map(|key| Target { key, object_type: text("object_type") }),
                )
                .await?
            }
            REMEMBER => {
                json!({"kept": memory::remember(self.runner, &self.assistant.name, &text("note").unwrap_or_default()).await?.id})
            }
            _ if tools::is_offered(Audience::Assistant, tool) => {
                let skill = text("skill_id").map(|name| id_of(&name));
                let is_own = |skill: &String| {
                    self.assistant
                        .skills
                        .iter()
                        .any(|listed| listed.text == ALL_SKILLS || id_of(&listed.text) == *skill)
                };
                ensure!(
                    skill.as_ref().is_none_or(is_own),
                    "that is not one of this assistant's skills"
                );
                let result =
                    tools::read(self.runner, self.version, None, tool, arguments.into()).await?;
                self.allowance.note_result(&workspace.registry, tool, &result).await?;
                result
            }
            _ => match self.granted(tool) {
                (_, None) => bail!(tr!("no loaded skill has it among its `allowed-tools`")),
                (Some(server), skill) => {
                    let mut arguments = arguments.clone();
                    if tool == knowledge::SEARCH && server.takes(tool, "indexes") {
                        knowledge::route_for_outside(
                            &mut arguments,
                            skill,
                            &self.assistant.indexes,
                        )?;
                    }
                    let result = server.call(tool, arguments).await?;
                    self.outside_results.push(result.to_string());
                    result
                }
                (None, skill) if tool == knowledge::SEARCH => {
                    knowledge::search(
                        workspace,
                        skill,
                        &self.assistant.indexes,
                        from_value(arguments.into())?,
                    )
                    .await?
                }
                (None, _) if tool == knowledge::FETCH => {
                    knowledge::fetch(workspace, from_value(arguments.into())?)?
                }
                (None, _) => bail!("there is no such tool here"),
            },
        };
        if result.to_string().len() > MAX_RESULT && tool != LOAD_SKILL {
            bail!("the result is too large; ask for less");
        }
        Ok(result)
    }

    /// Among this assistant's published skills.
    pub async fn search(&mut self, query: &str) -> Result<Vec<SkillHit>> {
        let hits = search(&self.runner.workspace, self.assistant, query, &mut self.answer.warnings)
            .await?;
        let names = hits.iter().map(|hit| hit.skill.as_str().into()).collect();
        self.trace.add(Step::Recall, StepStatus::Done, query, names)?;
        Ok(hits)
    }

    fn require_loaded(&self, nodes: &Value) -> Result<()> {
        for node in nodes.as_object().context("`nodes` must be an object")?.values() {
            let skill = id_of(text_of(&node["skill"]).split('@').next().unwrap_or_default());
            ensure!(self.allowance.has_loaded(&skill), "load `{skill}` before you plan with it");
        }
        Ok(())
    }

    pub async fn draft(&mut self, nodes: &Value, target: Option<Target>) -> Result<Value> {
        ensure!(self.answer.drafted.is_none(), "a plan has been drafted for this question already");
        let record = crate::action::plan::draft(
            self.runner,
            nodes,
            target.as_ref(),
            &self.files,
            &format!("drafted by {}", self.assistant.name),
        )
        .await?;
        let told = json!({"sent": false, "run": record.run, "outcome": record.outcome, "reason": record.reason});
        self.answer.drafted = Some(record);
        Ok(told)
    }

    /// The person gets the preview too, and can send it.
    async fn preview(&mut self, arguments: Fields) -> Result<Value> {
        let naming: Naming = from_value(arguments.clone().into())?;
        let subject = tools::named_instance(&self.runner.workspace, &naming).await?;
        let target = Target::new(&subject.object_type, &subject.key);
        self.answer.preview =
            Some(preview(self.runner, self.policy, ask::Preview::of(target)).await?);
        tools::read(self.runner, self.version, None, PREVIEW, arguments.into()).await
    }
}

async fn search(
    workspace: &Workspace,
    assistant: &Assistant,
    query: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<SkillHit>> {
    let listed: Vec<String> = assistant.skills.iter().map(|skill| id_of(&skill.text)).collect();
    let among =
        Some(listed.as_slice()).filter(|listed| !listed.iter().any(|skill| skill == ALL_SKILLS));
    let conditions =
        SkillConditions { state: Some(SkillState::Published), ..SkillConditions::default() };
    let found = workspace.registry.search(query, among, &conditions, SKILLS_SHOWN).await?;
    warnings.extend(found.warnings);
    Ok(found.hits)
}

async fn catalogue(
    workspace: &Workspace,
    assistant: &Assistant,
    answer: &mut Turn,
) -> Result<Vec<Value>> {
    let listed: Vec<String> = assistant.skills.iter().map(|skill| id_of(&skill.text)).collect();
    let among =
        Some(listed.as_slice()).filter(|listed| !listed.iter().any(|skill| skill == ALL_SKILLS));
    let mut entries = match among {
        Some(listed) => workspace.registry.current(listed).await?,
        None => workspace.registry.published(None, SKILLS_SHOWN as i64 + 1).await?,
    };
    entries.retain(|entry| entry.state == SkillState::Published);
    for skill in
        among.into_iter().flatten().filter(|skill| !entries.iter().any(|entry| entry.id == **skill))
    {
        answer.warnings.push(tr!("The skill {skill} is not published, so it was not used.", skill));
    }
    let mut skills: Vec<(String, String)> =
        entries.into_iter().map(|entry| (entry.id, entry.description)).collect();
    if skills.len() > SKILLS_SHOWN {
        let hits = search(workspace, assistant, &answer.question, &mut answer.warnings).await?;
        skills = hits.into_iter().map(|hit| (hit.skill, hit.description)).collect();
        // One that is named beside `*` is always on offer.
        let named = workspace.registry.current(if among.is_none() { &listed } else { &[] }).await?;
        skills.retain(|(id, _)| !named.iter().any(|entry| entry.id == *id));
        skills.extend(named.into_iter().map(|entry| (entry.id, entry.description)));
    }
    Ok(skills
        .into_iter()
        .map(|(id, description)| json!({"skill_id": id, "description": description}))
        .collect())
}
