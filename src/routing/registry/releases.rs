//! Changes the registry: add, publish, retire, roll back. A stored version is never altered.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::Registry;
use super::{entry, versions};
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{Tx, insert_rows, sql};
use crate::domain::protocol::{Problem, SkillState, Time};
use crate::domain::skill::{CONTRACT, Entry, INSTRUCTIONS, Package, Skill};
use crate::support::words::{Text, tr};

const SKILLS: &str = "skills";

/// A version as it now stands, and whether that is news.
pub type Release = (Entry, bool);

/// A change to the registry.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Add,
    Publish,
    Upgrade,
    Rollback,
    Retire,
}

impl Change {
    fn audit_action(self) -> &'static str {
        match self {
            Self::Add => "skill_add",
            Self::Publish => "skill_publish",
            Self::Upgrade => "skill_upgrade",
            Self::Rollback => "skill_rollback",
            Self::Retire => "skill_retire",
        }
    }
}

impl Registry {
    /// All of `packages`, or none if any has an error.
    /// `base` is the folder that their places are below. Each release comes with its warnings.
    pub async fn add(
        &self,
        packages: Vec<(String, Package)>,
        base: &str,
        publish: bool,
        actor: &str,
    ) -> Result<Vec<(Release, Vec<String>)>> {
        let (mut skills, mut problems) = (Vec::new(), Vec::new());
        for (place, package) in packages {
            let skill =
                Skill::read(package, &place, &self.network, &self.config.vars, &mut problems);
            skills.extend(skill.map(|skill| (place, skill)));
        }
        crate::domain::skill::clashes::settle(&mut skills, &mut problems);
        Problem::refuse(&problems)?;
        let mut by_file: HashMap<String, Vec<String>> = HashMap::new();
        for Problem { file, line, message, .. } in problems {
            by_file.entry(file.clone()).or_default().push(format!("{file}:{line}: {message}"));
        }

        let mut tx = self.store.begin().await?;
        let mut releases = Vec::new();
        for (place, skill) in &skills {
            let files = [INSTRUCTIONS, CONTRACT]
                .map(|file| by_file.remove(&format!("{place}/{file}")).unwrap_or_default());
            let (folder, mut warnings) = (&origin(place, base, &self.config.root), files.concat());
            let before = Self::entries(&mut tx, std::slice::from_ref(&skill.id)).await?.pop();
            let (stored, is_new) = store_version(&mut tx, skill, folder, actor).await?;
            let is_from_elsewhere = |before: &Entry| {
                !before.folder.is_empty() && !is_same_folder(&before.folder, folder)
            };
            if let Some(before) = before.filter(|before| is_new && is_from_elsewhere(before)) {
                let Entry { id, version, folder, object_type, .. } = before;
                ensure!(
                    object_type.is_none() || !skill.is_only_instructions(),
                    tr!(
                        "{place}: name clash with {id} from {folder}, which can run, as this one cannot; rename it",
                        place,
                        id,
                        folder
                    )
                );
                warnings.push(tr!("name clash: {id} {version} came from {folder}; it is kept, and this one is its next version", id, version, folder));
            }
            let (stored, moved) = if publish {
                make_current(&mut tx, &stored, Change::Publish, actor).await?
            } else {
                (stored, false)
            };
            releases.push(((stored, is_new || moved), warnings));
        }
        tx.commit().await?;
        Ok(releases)
    }

    /// Publishes each skill in place of the version beside it, or none if any of those is no longer the published one.
    pub async fn upgrade(&self, upgrades: &[(&Entry, &Skill)], actor: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        for (replaced, skill) in upgrades {
            ensure!(
                numbered(&mut tx, &replaced.id, replaced.number).await?.state
                    == SkillState::Published,
                tr!(
                    "{id} was changed meanwhile, so nothing was upgraded; try again",
                    id = replaced.id
                )
            );
            let (stored, _) = store_version(&mut tx, skill, &replaced.folder, actor).await?;
            let (_, is_news) = make_current(&mut tx, &stored, Change::Upgrade, actor).await?;
            // Only its folder was behind, and the rewriting of that is on record too.
            if !is_news {
                log(&mut tx, Change::Upgrade, &stored, actor).await?;
            }
        }
        tx.commit().await
    }

    /// The version named, or else a waiting draft, or else the current version of a retired skill.
    pub async fn to_publish(&self, name: &str, version: Option<&str>) -> Result<Entry> {
        let named = self.require(name, version).await?;
        let drafts = versions()
            .and_equal("s.id", Some(&named.id))
            .push("AND v.number > s.current AND v.was_published = 0 ORDER BY v.number");
        let draft = drafts.map(&self.store, entry).await?.pop().filter(|_| version.is_none());
        Ok(draft.unwrap_or(named))
    }

    pub async fn publish(&self, name: &str, version: Option<&str>, actor: &str) -> Result<Release> {
        self.release(&self.to_publish(name, version).await?, Change::Publish, actor).await
    }

    pub async fn rollback(
        &self,
        name: &str,
        version: Option<&str>,
        actor: &str,
    ) -> Result<Release> {
        self.release(&self.to_roll_back_to(name, version).await?, Change::Rollback, actor).await
    }

    pub async fn to_roll_back_to(&self, name: &str, version: Option<&str>) -> Result<Entry> {
        let mut wanted = self.require(name, version).await?;
        if version.is_none() {
            let replaced = sql!(
                "SELECT replaced FROM skill_versions WHERE skill_id = $1 AND number = $2",
                &wanted.id,
                wanted.number
            );
            let number = replaced.scalar::<i64>(&self.store).await?;
            let number = number.ok_or_else(|| {
                anyhow!(tr!("{id} has no earlier published version to go back to", id = wanted.id))
            })?;
            wanted = numbered(&self.store, &wanted.id, number).await?;
        } else if wanted.state == SkillState::Draft {
            bail!(tr!(
                "{id} {version} was never published; use `skill publish`",
                id = wanted.id,
                version = wanted.version
            ));
        }
        Ok(wanted)
    }

    pub async fn retire(&self, name: &str, actor: &str) -> Result<Release> {
        let current = self.require(name, None).await?;
        let mut tx = self.store.begin().await?;
        let changed = sql!(
            "UPDATE skills SET state = 'retired' WHERE id = $1 AND state <> 'retired'",
            &current.id
        )
        .run(&mut tx)
        .await?
            > 0;
        if changed {
            log(&mut tx, Change::Retire, &current, actor).await?;
        }
        tx.commit().await?;
        Ok((Entry { state: SkillState::Retired, ..current }, changed))
    }

    async fn release(&self, version: &Entry, change: Change, actor: &str) -> Result<Release> {
        let errors = Text::join("\n", self.load(version).await?.errors.clone());
        if !errors.is_empty() {
            bail!(anyhow!(errors).context(tr!(
                "{id} {version} does not fit the network",
                id = version.id,
                version = version.version
            )));
        }
        let mut tx = self.store.begin().await?;
        let release = make_current(&mut tx, version, change, actor).await?;
        tx.commit().await?;
        Ok(release)
    }
}

/// Its path below `base`, with at least its parent's name: two libraries may each have a folder `pdf`.
/// Many call that parent `skills`, so outside the workspace the library's name goes before it.
fn origin(place: &str, base: &str, workspace: &Path) -> String {
    let names = |path: &str| -> Vec<String> {
        path.split(['/', '\\'])
            .filter(|name| !matches!(*name, "" | "." | ".."))
            .map(str::to_owned)
            .collect()
    };
    let below = names(place.strip_prefix(base).unwrap_or_default());
    let is_own = |real: &PathBuf| real.parent() == Some(&workspace.join(SKILLS));
    let outside =
        Path::new(place).canonicalize().ok().filter(|real| !base.is_empty() && !is_own(real));
    let in_library =
        outside.filter(|real| real.parent().is_some_and(|folder| folder.ends_with(SKILLS)));
    let (all, least) = match in_library {
        Some(real) => (names(&real.to_string_lossy()), 3),
        None => (names(place), 2),
    };
    all[all.len().saturating_sub(below.len().max(least))..].join("/")
}

/// One may have been named from further up than the other.
fn is_same_folder(a: &str, b: &str) -> bool {
    let in_skills = |path: &str| path.rsplit('/').nth(1) == Some(SKILLS);
    let is_own = |path: &str| path.split('/').count() == 2;
    if in_skills(a) && in_skills(b) && is_own(a) != is_own(b) {
        return false;
    }
    a.rsplit('/').zip(b.rsplit('/')).all(|(a, b)| a == b)
}

async fn numbered<'v>(
    via: impl Into<crate::data::store::Via<'v>>,
    id: &str,
    number: i64,
) -> Result<Entry> {
    let found = versions()
        .and_equal("s.id", Some(id))
        .and_equal("v.number", Some(number))
        .map(via, entry)
        .await?
        .pop();
    found.with_context(|| format!("the registry has lost version {number} of {id}"))
}

/// Other bytes never take over a label, even where the author forgot to raise it.
pub fn next_label(declared: Option<&str>, earlier: &[Entry]) -> String {
    let number = earlier.len() + 1;
    let mut label = declared.map_or(number.to_string(), str::to_owned);
    while earlier.iter().any(|version| version.version == label) {
        label = format!("{label}+{number}");
    }
    label
}

async fn store_version(tx: &mut Tx, skill: &Skill, folder: &str, actor: &str) -> Result<Release> {
    let digest = skill.package.digest();
    let earlier = versions().and_equal("s.id", Some(&skill.id)).map(&mut *tx, entry).await?;
    if let Some(same) = earlier.iter().find(|version| version.digest == digest) {
        return Ok((same.clone(), false));
    }
    let number = earlier.len() as i64 + 1;
    let label = next_label(skill.declared_version.as_deref(), &earlier);
    let object_type = skill.contract.as_ref().and_then(|contract| contract.object_type.as_ref());
    let insert = "INSERT INTO skill_versions (skill_id, number, version, digest, description, object_type, added_at, actor, folder, was_published)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0)";
    sql!(
        insert,
        &skill.id,
        number,
        label,
        &digest,
        &skill.description,
        object_type,
        Time::now(),
        actor,
        folder
    )
    .run(tx)
    .await?;
    let files = skill.package.files().map(|(path, content)| {
        vec![(&digest).into(), path.into(), BASE64_STANDARD.encode(content).into()]
    });
    insert_rows(
        tx,
        "INSERT INTO skill_files (digest, path, base64)",
        files.collect(),
        "ON CONFLICT DO NOTHING",
    )
    .await?;
    let products = skill
        .contract
        .iter()
        .flat_map(|contract| &contract.produces)
        .map(|made| vec![(&made.kind).into(), (&digest).into()]);
    insert_rows(
        tx,
        "INSERT INTO skill_products (kind, digest)",
        products.collect(),
        "ON CONFLICT DO NOTHING",
    )
    .await?;
    let upsert = "INSERT INTO skills (id, state, current) VALUES ($1, 'draft', $2)
                  ON CONFLICT (id) DO UPDATE SET current = $2 WHERE skills.state = 'draft'";
    sql!(upsert, &skill.id, number).run(tx).await?;
    let stored = numbered(&mut *tx, &skill.id, number).await?;
    log(tx, Change::Add, &stored, actor).await?;
    Ok((stored, true))
}

async fn make_current(
    tx: &mut Tx,
    version: &Entry,
    change: Change,
    actor: &str,
) -> Result<Release> {
    let (id, number) = (&version.id, version.number);
    let published = Entry { state: SkillState::Published, ..version.clone() };
    if numbered(&mut *tx, id, number).await?.state == SkillState::Published {
        return Ok((published, false));
    }
    // A rollback leaves `replaced` alone, so that a second one goes further back rather than forth.
    if change != Change::Rollback {
        let replaced =
            "SELECT number FROM skill_versions JOIN skills ON id = skill_id AND number = current
                         WHERE id = $1 AND was_published = 1 AND number <> $2";
        let update = format!(
            "UPDATE skill_versions SET was_published = 1, replaced = COALESCE(({replaced}), replaced) WHERE skill_id = $1 AND number = $2"
        );
        sql!(update, id, number).run(tx).await?;
    }
    sql!("UPDATE skills SET state = 'published', current = $2 WHERE id = $1", id, number)
        .run(tx)
        .await?;
    log(tx, change, version, actor).await?;
    Ok((published, true))
}

async fn log(tx: &mut Tx, change: Change, version: &Entry, actor: &str) -> Result<()> {
    super::catalogue::mark_changed(tx).await?;
    let (action, detail) =
        (change.audit_action(), format!("{} {}", version.version, version.digest));
    audit::record(
        tx,
        NewEntry { actor, action, subject: version.id.clone(), detail, ..NewEntry::default() },
    )
    .await
}
