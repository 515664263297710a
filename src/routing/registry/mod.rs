//! Reads the registry. What it hands out comes from the stored bytes, never from a folder.

mod catalogue;
mod columns;
mod edges;
mod quality;
mod releases;
mod search;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::config::Config;
use crate::data::store::{Query, Row, Store, Via, sql};
use crate::domain::bkn::Network;
use crate::domain::protocol::{SkillSummary, SkillVersion, Time};
use crate::domain::skill::{Contract, Entry, Loaded, Package, Skill, id_of, programs};
use crate::support::words::{Language, Text, suggest, text, tr};

pub use catalogue::STAMP;
pub use edges::record as record_edge;
pub use releases::next_label;

const MAX_LOADED: usize = 1000;

#[derive(Clone)]
pub struct Registry {
    store: Store,
    network: Arc<Network>,
    config: Arc<Config>,
    catalogue: Arc<catalogue::Catalogue>,
    /// By id and digest. A version never changes, so this never goes stale.
    loaded: Arc<Mutex<HashMap<String, Arc<Loaded>>>>,
}

/// The state of the version `v` of the skill `s`.
const STATE: &str = "CASE WHEN v.number = s.current THEN s.state WHEN v.was_published = 1 THEN 'superseded' ELSE 'draft' END";

fn versions() -> Query {
    sql!(format!(
        "SELECT v.*, {STATE} AS state FROM skills s JOIN skill_versions v ON v.skill_id = s.id WHERE 1 = 1"
    ))
}

fn current_versions() -> Query {
    versions().push("AND v.number = s.current")
}

fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        id: row.get("skill_id")?,
        state: row.named("state")?,
        number: row.get("number")?,
        version: row.get("version")?,
        digest: row.get("digest")?,
        description: row.get("description")?,
        object_type: row.get("object_type")?,
        folder: row.get("folder")?,
    })
}

impl Registry {
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn new(store: Store, network: Arc<Network>, config: Arc<Config>) -> Self {
        Self { store, network, config, catalogue: Arc::default(), loaded: Arc::default() }
    }

    /// The current versions of those of `ids` that exist.
    pub async fn entries<'v>(via: impl Into<Via<'v>>, ids: &[String]) -> Result<Vec<Entry>> {
        current_versions().and_in("s.id", ids).map(via, entry).await
    }

    pub async fn current(&self, ids: &[String]) -> Result<Vec<Entry>> {
        Self::entries(&self.store, ids).await
    }

    /// Each version's skill and label.
    pub async fn labels(store: &Store) -> Result<Vec<(String, String)>> {
        sql!("SELECT skill_id, version FROM skill_versions")
            .map(store, |row| Ok((row.get("skill_id")?, row.get("version")?)))
            .await
    }

    /// Of every version ever added.
    pub async fn digests(store: &Store) -> Result<std::collections::HashSet<String>> {
        Ok(sql!("SELECT digest FROM skill_versions").column(store).await?.into_iter().collect())
    }

    /// Every version of one skill, oldest first.
    pub async fn versions_of(store: &Store, id: &str) -> Result<Vec<Entry>> {
        versions().and_equal("s.id", Some(id)).push("ORDER BY v.number").map(store, entry).await
    }

    /// Published skills, by id.
    pub async fn published(&self, object_type: Option<&str>, limit: i64) -> Result<Vec<Entry>> {
        let query = current_versions()
            .push("AND s.state = 'published'")
            .and_equal("v.object_type", object_type);
        query
            .push("ORDER BY s.id")
            .window(crate::domain::protocol::Window::first(limit))
            .map(&self.store, entry)
            .await
    }

    /// Published skills that name no object type, by id.
    pub async fn published_untyped(&self, limit: i64) -> Result<Vec<Entry>> {
        let query = current_versions()
            .push("AND s.state = 'published' AND v.object_type IS NULL ORDER BY s.id");
        query.window(crate::domain::protocol::Window::first(limit)).map(&self.store, entry).await
    }

    pub async fn require(&self, name: &str, version: Option<&str>) -> Result<Entry> {
        Ok(self.find(name, version).await??)
    }

    /// The inner error says that there is no such skill or version. The outer one is the database's.
    pub async fn find(&self, name: &str, version: Option<&str>) -> Result<Result<Entry, Text>> {
        let id = id_of(name);
        let Some(current) = self.current(std::slice::from_ref(&id)).await?.pop() else {
            return self.unknown(&id).await.map(Err);
        };
        let Some(version) = version else { return Ok(Ok(current)) };
        let all = Self::versions_of(&self.store, &id).await?;
        let remedy = all.iter().map(|found| found.version.as_str()).collect::<Vec<_>>().join(", ");
        let found = all.into_iter().find(|found| found.version == version);
        let lacking =
            || text!("{id} has no version {version}; it has: {remedy}", id, version, remedy);
        Ok(found.ok_or_else(lacking))
    }

    async fn unknown(&self, id: &str) -> Result<Text> {
        let folder = format!("skills/{}", id.replace('_', "-"));
        let known: Vec<String> =
            sql!("SELECT id FROM skills ORDER BY id").column(&self.store).await?;
        let remedy = if self.config.root.join(&folder).is_dir() {
            text!("add it with `skill add {folder} --publish`", folder)
        } else {
            suggest(id, known.iter().map(String::as_str))
        };
        Ok(text!("the registry has no skill `{id}`; {remedy}", id, remedy))
    }

    pub async fn list(&self) -> Result<Vec<SkillSummary>> {
        let drafts = versions()
            .push("AND v.number > s.current AND v.was_published = 0 ORDER BY v.number")
            .map(&self.store, entry)
            .await?;
        let drafts: HashMap<String, String> =
            drafts.into_iter().map(|draft| (draft.id, draft.version)).collect();
        let summary =
            |Entry { id, version, state, digest, description, object_type, .. }| SkillSummary {
                draft: drafts.get(&id).cloned(),
                skill: id,
                version,
                state,
                digest,
                description,
                object_type,
            };
        Ok(current_versions()
            .push("ORDER BY s.id")
            .map(&self.store, entry)
            .await?
            .into_iter()
            .map(summary)
            .collect())
    }

    /// Newest first.
    pub async fn history(&self, id: &str) -> Result<Vec<SkillVersion>> {
        let read = |row: &Row| {
            let Entry { version, state, digest, .. } = entry(row)?;
            Ok(SkillVersion {
                version,
                state,
                digest,
                added_at: Time(row.get("added_at")?),
                actor: row.get("actor")?,
            })
        };
        versions()
            .and_equal("s.id", Some(id))
            .push("ORDER BY v.number DESC")
            .map(&self.store, read)
            .await
    }

    pub async fn load(&self, entry: &Entry) -> Result<Arc<Loaded>> {
        let cache = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{} {}", entry.id, entry.digest);
        if let Some(loaded) = cache().get(&key) {
            return Ok(Arc::clone(loaded));
        }
        let (loaded, mut cache) = (Arc::new(self.read(entry).await?), cache());
        if cache.len() >= MAX_LOADED {
            cache.clear();
        }
        cache.insert(key, Arc::clone(&loaded));
        Ok(loaded)
    }

    pub async fn stored_package(store: &Store, entry: &Entry) -> Result<Package> {
        let mut package = Package::default();
        for row in sql!("SELECT path, base64 FROM skill_files WHERE digest = $1", &entry.digest)
            .all(store)
            .await?
        {
            package.insert(row.get("path")?, BASE64_STANDARD.decode(row.get::<String>("base64")?)?);
        }
        Ok(package)
    }

    async fn read(&self, entry: &Entry) -> Result<Loaded> {
        let package = Self::stored_package(&self.store, entry).await?;
        let damaged = || {
            tr!(
                "the stored files of {id} {version} do not match their digest; restore the state from a backup",
                id = entry.id,
                version = entry.version
            )
        };
        ensure!(package.digest() == entry.digest, damaged());
        // Readers of either language share what is loaded, and runs put its errors on record.
        let read_for =
            |language: Language, package| language.within(|| self.compile(entry, package));
        let (skill, english) = read_for(Language::English, package).with_context(damaged)?;
        if english.is_empty() {
            return Ok(Loaded { skill, errors: Vec::new() });
        }
        let (_, chinese) =
            read_for(Language::Chinese, skill.package.clone()).with_context(damaged)?;
        let errors = english.into_iter().zip(chinese).map(|(en, zh)| Text::Bilingual { en, zh });
        Ok(Loaded { skill, errors: errors.collect() })
    }

    /// The skill, and its errors with their files and lines.
    fn compile(&self, entry: &Entry, package: Package) -> Option<(Skill, Vec<String>)> {
        let mut problems = Vec::new();
        let mut skill =
            Skill::read(package, &entry.id, &self.network, &self.config.vars, &mut problems)?;
        // After a name clash, its id is not its name.
        skill.id.clone_from(&entry.id);
        skill.add_further_inputs(&self.config, &self.network, &mut problems);
        let errors = problems.iter().filter(|problem| !problem.warning);
        Some((skill, errors.map(ToString::to_string).collect()))
    }

    /// Its contract, or why it cannot run on this machine with this workspace.
    pub fn runnable<'l>(&self, loaded: &'l Loaded) -> Result<&'l Contract, Text> {
        let allowed = &self.config.allowed_skills;
        if !allowed.is_empty() && !allowed.iter().any(|name| id_of(name) == loaded.skill.id) {
            return Err(text!("It is not in the skill list of agent.json."));
        }
        match (&loaded.skill.contract, loaded.errors.first()) {
            (_, Some(problem)) => {
                Err(text!("Its contract does not fit the network: {problem}", problem))
            }
            (None, None) => Err(match &loaded.skill.unusable_line {
                Some(why) => text!("Its `Entry shell:` line cannot run: {why}.", why),
                None => text!(
                    "It has no contract and no `Entry shell:` line, so there is nothing to run."
                ),
            }),
            (Some(contract), None) => contract.lacks(&self.config).map_or(Ok(contract), Err),
        }
    }
}

impl Contract {
    /// A program or a backend that it needs and does not have here.
    pub fn lacks(&self, config: &Config) -> Option<Text> {
        if let Some(program) = self.programs().find(|program| !programs::is_on_path(program)) {
            return Some(text!("It needs {program}, which is not on the PATH.", program));
        }
        let backend = self.backends().find(|name| config.backends.get(name).is_none());
        backend.map(|backend| match config.backends.meant_by(backend) {
            Some(listed) => text!(
                "It calls the backend `{backend}`, and the config has `{listed}`; spell them alike, \
                 or list both.",
                backend,
                listed
            ),
            None => text!(
                "It calls the backend `{backend}`, which is not under `backends` in the config.",
                backend
            ),
        })
    }
}
