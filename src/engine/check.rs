//! Finds every problem in a definition, and changes nothing in it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::definition::{Definition, skill_folders};
use super::{check_guards, stream_state};
use crate::action::sandbox;
use crate::config::{self, Config};
use crate::data::source::{self, Source};
use crate::data::store::Store;
use crate::domain::protocol::{Problem, SyncMode};
use crate::domain::skill::{self, Skill};
use crate::routing::alert::Rule;
use crate::routing::knowledge;
use crate::routing::registry::Registry;
use crate::support::words::tr;

/// With none, `ahead` is null, and a rule that waits for it would never fire.
fn check_rules_have_a_projection(config: &Config, rules: &[Rule], problems: &mut Vec<Problem>) {
    let projected = config.projection.as_ref().map(|projection| &projection.object_type.text);
    for settings in config.alerts.iter().filter(|rule| projected != Some(&rule.object_type.text)) {
        let mut compiled = rules.iter().filter(|rule| rule.id == settings.id);
        if compiled.any(|rule| rule.expressions().any(|expression| expression.reads_ahead())) {
            let message = tr!(
                "rule `{id}` reads `ahead`, which is null, as its type has no `projection`",
                id = settings.id
            );
            problems.push(Problem::warning(config::FILE, settings.when.line, message));
        }
    }
}

pub async fn check(root: &Path) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    if let Some(mut definition) = Definition::load(root, &mut problems)? {
        let store = existing_store(&definition.config.state).await.unwrap_or_else(|error| {
            problems.push(Problem::error(config::FILE, 1, format!("{error:#}")));
            None
        });
        if let Err(error) = check_source(&mut definition, store.as_ref(), &mut problems).await {
            problems.push(Problem::error(
                config::FILE,
                definition.config.source.line,
                format!("{error:#}"),
            ));
        }
        let rules = Rule::all(&definition.config, &definition.network, &mut problems);
        definition.config.compile_projection(&definition.network, &mut problems);
        check_rules_have_a_projection(&definition.config, &rules, &mut problems);
        let skills = check_skills(&definition, &mut problems)?;
        check_allowed_skills(&definition, store.as_ref(), &skills, &mut problems).await?;
        crate::routing::binding::check_routes(
            &definition.config,
            &definition.network,
            store.as_ref(),
            &mut problems,
        )
        .await?;
        check_certificates(&definition.config, &mut problems);
        problems.extend(definition.config.unset.iter().cloned());
        let labels = match &store {
            Some(store) => Registry::labels(store).await?,
            None => Vec::new(),
        };
        super::check_plans::check(&skills, &labels, &mut problems);
        knowledge::check(&definition.config, &mut problems).await?;
        let settings = &definition.config.sandbox;
        if let Some(shortfall) = sandbox::shortfall(settings)
            && (settings.is_required() || skills.iter().any(|(_, skill)| skill.has_script()))
        {
            problems.push(Problem {
                warning: !settings.is_required(),
                ..Problem::error(config::FILE, settings.line, shortfall.to_string())
            });
        }
        let (config, network) = (Arc::new(definition.config), Arc::new(definition.network));
        let registry = |store| Registry::new(store, Arc::clone(&network), Arc::clone(&config));
        let registry = store.clone().map(registry);
        problems.extend(check_guards::budgets(&config, &network, registry.as_ref()).await?);
        if let Some(store) = store {
            compare_with_registry(&store, &skills, &mut problems).await?;
            super::skill_upgrades::check(&store, &config.root, &mut problems).await?;
            store.close().await?;
        }
    }
    problems.sort();
    problems.dedup();
    Ok(problems)
}

/// A source that does not exist yet is made in a scratch folder, which tries the schema and the seed files.
async fn check_source(
    definition: &mut Definition,
    store: Option<&Store>,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let Some(mut address) = definition.config.source.address.clone() else { return Ok(()) };
    let scratch = tempfile::tempdir()?;
    if address.file().is_some_and(|file| !file.exists()) && !has_snapshot(store).await? {
        let file = scratch.path().join("source.db");
        address = config::SourceAddress::Sqlite(file.clone());
        problems.extend(source::create(&file, &definition.config, &definition.network).await?);
        if !file.exists() {
            return Ok(());
        }
    }
    let source = &Source::with_queries(address, &definition.config.source);
    if definition.network.reads_on_demand() {
        definition.learn_columns(source, store).await?;
    }
    let settings = &definition.config.source;
    problems.extend(source::describe(&mut source.read().await?, &mut definition.network).await?);
    problems.extend(source::try_queries(source, &definition.network).await?);
    if problems.iter().all(|problem| problem.warning) {
        problems.extend(source::strays(&mut source.read().await?, &definition.network).await?);
    }
    let (mode, trouble) = match store {
        Some(store) => (
            stream_state::mode_in_force(store, settings.sync).await?,
            stream_state::trouble(store).await?,
        ),
        None => (settings.sync, None),
    };
    if mode == SyncMode::Batch {
        return Ok(());
    }
    let feed = source::feed::Feed { source, settings, network: &definition.network, mode };
    let obstacles = feed.try_out().await?;
    if obstacles.is_empty() && problems.iter().all(|problem| problem.warning) {
        let mut cautions = feed.cautions().await?;
        cautions
            .extend(trouble.map(|trouble| {
                tr!("the last try to follow the source failed: {trouble}", trouble)
            }));
        if definition.config.retention.snapshots.is_none() {
            cautions.push(tr!("each change makes a snapshot, and none is ever deleted; add `retention: {snapshots: 7d}`"));
        }
        problems.extend(
            cautions
                .into_iter()
                .map(|caution| Problem::warning(config::FILE, settings.line, caution)),
        );
    }
    problems.extend(
        obstacles.into_iter().map(|obstacle| Problem::error(config::FILE, settings.line, obstacle)),
    );
    Ok(())
}

async fn existing_store(address: &config::StateAddress) -> Result<Option<Store>> {
    if Store::exists(address).await? { Store::open(address).await.map(Some) } else { Ok(None) }
}

async fn has_snapshot(store: Option<&Store>) -> Result<bool> {
    let Some(store) = store else { return Ok(false) };
    Ok(crate::data::graph::latest(store).await?.is_some())
}

fn check_skills(
    Definition { config, network }: &Definition,
    problems: &mut Vec<Problem>,
) -> Result<Vec<(String, Skill)>> {
    let (mut skills, mut folders) = (Vec::new(), HashMap::new());
    for (folder, package) in skill_folders(&config.root)? {
        let (instructions, contract) =
            (format!("{folder}/{}", skill::INSTRUCTIONS), format!("{folder}/{}", skill::CONTRACT));
        let Ok(package) = package
            .map_err(|error| problems.push(Problem::error(&instructions, 1, format!("{error:#}"))))
        else {
            continue;
        };
        let Some(mut skill) = Skill::read(package, &folder, network, &config.vars, problems) else {
            continue;
        };
        skill.add_further_inputs(config, network, problems);
        if let Some(other) = folders.insert(skill.id.clone(), folder.clone()) {
            problems.push(Problem::error(
                &instructions,
                1,
                tr!("{other} has the same name; rename one", other),
            ));
        }
        if let Some(lack) = skill.contract.as_ref().and_then(|found| found.lacks(config)) {
            let file = if skill.package.file(skill::CONTRACT).is_some() {
                &contract
            } else {
                &instructions
            };
            // A plant may have no use for a shipped skill, but these two can only be slips.
            let mut called = skill.contract.iter().flat_map(|contract| contract.backends());
            let is_slip = called
                .any(|name| config.backends.is_empty() || config.backends.meant_by(name).is_some());
            let message = tr!("{id} is excluded. {lack}", id = skill.id, lack);
            problems.push(Problem { warning: !is_slip, ..Problem::error(file, 1, message) });
        } else if skill.is_only_instructions()
            && !named_skills(config).any(|(_, _, id)| id == skill.id)
        {
            problems.push(Problem::warning(
                &instructions,
                1,
                tr!("{id} has no {contract} and no `Entry shell:` line, so it cannot run for an alert", id = skill.id, contract = skill::CONTRACT),
            ));
        }
        if let Some(declared) = &skill.contract
            && declared.follow.is_none()
            && !matches!(declared.action, skill::Action::EntryShell(_))
            && declared.object_type.is_some()
            && (skill.has_effects() || !declared.nodes().is_empty())
        {
            let advice =
                tr!("it has no `follow`, so it acts once, however long a shortage lasts; add \
                          `follow` with `again` (when more is needed), and `brings` (what it \
                          orders, and the figures that show it)");
            problems.push(Problem::warning(&contract, 1, advice));
        }
        if let Some(bytes) = skill.package.file(knowledge::ROUTING_FILE) {
            let file = format!("{folder}/{}", knowledge::ROUTING_FILE);
            let known = knowledge::own_collections(config)?;
            knowledge::Routing::read(&file, bytes, known.as_deref(), problems);
        }
        skills.push((folder, skill));
    }
    Ok(skills)
}

/// Editing a folder changes nothing until it is added and published, which is easy to forget.
async fn compare_with_registry(
    store: &Store,
    skills: &[(String, Skill)],
    problems: &mut Vec<Problem>,
) -> Result<()> {
    // Until the first snapshot, the next command publishes whatever it finds.
    let (stored, is_set_up) = (Registry::digests(store).await?, has_snapshot(Some(store)).await?);
    for (folder, _) in
        skills.iter().filter(|(_, skill)| is_set_up && !stored.contains(&skill.package.digest()))
    {
        let message = tr!(
            "runs do not use this folder as it is now; release it with `signalbox skill add {folder} --publish`",
            folder
        );
        problems.push(Problem::warning(&format!("{folder}/{}", skill::INSTRUCTIONS), 1, message));
    }
    Ok(())
}

/// A skill may be in a folder, or only in the registry.
async fn check_allowed_skills(
    Definition { config, .. }: &Definition,
    store: Option<&Store>,
    skills: &[(String, Skill)],
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let allowed = config
        .allowed_skills
        .iter()
        .map(|name| (config::agent_file(&config.root), 1, skill::id_of(name)));
    let configured = config
        .skills
        .iter()
        .map(|(name, settings)| (config::FILE, settings.object_type.line, skill::id_of(name)));
    for (file, line, id) in allowed.chain(configured).chain(named_skills(config)) {
        let is_stored = match store {
            Some(store) => !Registry::entries(store, std::slice::from_ref(&id)).await?.is_empty(),
            None => false,
        };
        if !is_stored && id != config::ALL_SKILLS && !skills.iter().any(|(_, skill)| skill.id == id)
        {
            let remedy = crate::support::words::suggest(
                &id,
                skills.iter().map(|(_, skill)| skill.id.as_str()),
            );
            problems.push(Problem::warning(
                file,
                line,
                tr!("`{id}` names no skill; {remedy}", id, remedy),
            ));
        }
    }
    Ok(())
}

fn check_certificates(config: &config::Config, problems: &mut Vec<Problem>) {
    for backend in config.backends.all() {
        let (Some(line), config::Address::Live(url)) = (backend.tls.line(), &backend.address)
        else {
            continue;
        };
        let builder = backend.tls.apply(&config.root, crate::support::web::client_for(url));
        if let Err(error) = builder.and_then(|builder| Ok(builder.build()?)) {
            problems.push(Problem::error(config::FILE, line, format!("{error:#}")));
        }
    }
}

/// The file, line and id of each skill that an assistant lists.
fn named_skills(config: &config::Config) -> impl Iterator<Item = (&str, usize, String)> {
    config.assistants.iter().flat_map(|found| {
        found.skills.iter().map(|name| (found.file.as_str(), name.line, skill::id_of(&name.text)))
    })
}
