//! Brings a workspace's copies of the shipped skills up to this release, and leaves the user's edits alone.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::definition::skill_folders;
use super::skills::difference;
use crate::action::runner::{Runner, runs};
use crate::data::store::Store;
use crate::domain::protocol::{Outcome, Problem, SkillState, SkillUpgrade, UpgradeStatus, ask};
use crate::domain::skill::shipped::{self, Shipped};
use crate::domain::skill::{self, Entry, Package, Skill};
use crate::routing::registry::Registry;
use crate::routing::workspace::Workspace;
use crate::support::words::{suggest, tr};

/// A shipped skill, and what the workspace has of it.
struct Installed {
    shipped: Shipped,
    current: Entry,
    /// Oldest first.
    versions: Vec<Entry>,
    folder: Option<Folder>,
    /// The digests of its copies that are a release's but for their pins: see [`Label`].
    repinned: Vec<String>,
}

/// How a shipped plan pins a skill, and what this registry calls the same bytes. The two differ
/// after an upgrade, since other bytes never take over a label.
struct Label {
    shipped: String,
    here: String,
}

struct Folder {
    /// Its path in the workspace.
    path: String,
    /// Empty if the folder cannot be read, which makes it count as edited.
    package: Package,
    digest: String,
}

/// Each shipped skill that is in the registry.
async fn installed(store: &Store, root: &Path) -> Result<Vec<Installed>> {
    let read = |(path, package): (String, Result<Package>)| {
        let package = package.unwrap_or_default();
        Folder { path, digest: package.digest(), package }
    };
    let mut folders: Vec<Folder> = skill_folders(root)?.into_iter().map(read).collect();
    let mut found = Vec::new();
    for shipped in shipped::all() {
        let ids = std::slice::from_ref(&shipped.id);
        let Some(current) = Registry::entries(store, ids).await?.pop() else { continue };
        let versions = Registry::versions_of(store, &shipped.id).await?;
        let by_name =
            |folder: &Folder| skill::id_of(&folder.path) == format!("skills/{}", shipped.id);
        // The user may have renamed the folder.
        let by_origin = |folder: &Folder| folder.path == current.folder;
        let place = folders.iter().position(by_name).or_else(|| folders.iter().position(by_origin));
        let folder = place.map(|place| folders.swap_remove(place));
        found.push(Installed { shipped, current, versions, folder, repinned: Vec::new() });
    }
    let released: Vec<Label> = found.iter().flat_map(Installed::released_labels).collect();
    let newest: Vec<Label> = found.iter().filter_map(Installed::newest_label).collect();
    for installed in &mut found {
        installed.find_repinned(store, &released).await?;
        let pins = newest.iter().map(|label| (&label.shipped, &label.here));
        installed.shipped.package = repin(&installed.shipped.package, pins);
        installed.shipped.digest = installed.shipped.package.digest();
    }
    Ok(found)
}

fn repin<'p>(package: &Package, pins: impl Iterator<Item = (&'p String, &'p String)>) -> Package {
    let mut repinned = package.clone();
    if let Some(Ok(contract)) = package.file(skill::CONTRACT).map(str::from_utf8) {
        let contract = pins.fold(contract.to_owned(), |contract, (old, new)| {
            contract.replace(&format!(" {old}\n"), &format!(" {new}\n"))
        });
        repinned.insert(skill::CONTRACT.to_owned(), contract.into_bytes());
    }
    repinned
}

impl Installed {
    fn label(&self, here: &str) -> Label {
        let (name, declared) = (&self.shipped.name, here.split('+').next().unwrap_or(here));
        Label { shipped: format!("{name}@{declared}"), here: format!("{name}@{here}") }
    }

    fn released_labels(&self) -> impl Iterator<Item = Label> {
        let released = self.versions.iter().filter(|version| self.is_released(&version.digest));
        released.map(|version| self.label(&version.version))
    }

    /// What the registry calls the shipped version, or will once that is taken.
    fn newest_version(&self) -> String {
        let stored = self.versions.iter().find(|version| version.digest == self.shipped.digest);
        let coming =
            || crate::routing::registry::next_label(Some(&self.shipped.version), &self.versions);
        stored.map_or_else(coming, |version| version.version.clone())
    }

    fn newest_label(&self) -> Option<Label> {
        let is_in_use = matches!(self.status(), UpgradeStatus::Current | UpgradeStatus::Available);
        let was_taken = self.versions.iter().any(|version| version.digest == self.shipped.digest);
        (is_in_use || was_taken).then(|| self.label(&self.newest_version()))
    }

    async fn find_repinned(&mut self, store: &Store, labels: &[Label]) -> Result<()> {
        let mut copies: Vec<Package> =
            self.folder.iter().map(|folder| folder.package.clone()).collect();
        for version in self.in_registry().filter(|version| !self.is_released(&version.digest)) {
            copies.push(Registry::stored_package(store, version).await?);
        }
        for copy in copies {
            let as_shipped = repin(&copy, labels.iter().map(|label| (&label.here, &label.shipped)));
            if self.shipped.was_released_as(&as_shipped.digest()) {
                self.repinned.push(copy.digest());
            }
        }
        Ok(())
    }

    fn is_released(&self, digest: &str) -> bool {
        self.shipped.was_released_as(digest) || self.repinned.iter().any(|known| known == digest)
    }

    /// The current version, and the drafts that wait to follow it.
    fn in_registry(&self) -> impl Iterator<Item = &Entry> {
        let is_waiting = |version: &&Entry| {
            version.state == SkillState::Draft && version.number > self.current.number
        };
        std::iter::once(&self.current).chain(self.versions.iter().filter(is_waiting))
    }

    /// Of every copy that an upgrade would displace.
    fn digests(&self) -> impl Iterator<Item = &str> {
        let of_folder = self.folder.iter().map(|folder| folder.digest.as_str());
        of_folder.chain(self.in_registry().map(|version| version.digest.as_str()))
    }

    /// By the digests alone. Whether the shipped version fits the workspace is asked afterwards.
    fn status(&self) -> UpgradeStatus {
        let Shipped { digest, .. } = &self.shipped;
        let was_left =
            |version: &Entry| version.digest == *digest && version.state == SkillState::Superseded;
        let is_folder_current = self.folder.iter().all(|folder| folder.digest == *digest);
        if self.current.state != SkillState::Published {
            UpgradeStatus::NotPublished
        } else if !self.digests().all(|digest| self.is_released(digest)) {
            UpgradeStatus::Edited
        } else if self.current.digest == *digest && is_folder_current {
            UpgradeStatus::Current
        } else if self.versions.iter().any(was_left) {
            UpgradeStatus::RolledBack
        } else {
            UpgradeStatus::Available
        }
    }

    /// From the copy that has the user's edits or, with none, from the one that is behind.
    async fn difference(&self, registry: &Registry) -> Result<String> {
        let mut copies: Vec<Package> =
            self.folder.iter().map(|folder| folder.package.clone()).collect();
        for version in self.in_registry() {
            copies.push(registry.load(version).await?.skill.package.clone());
        }
        let edited = copies.iter().find(|copy| !self.is_released(&copy.digest()));
        let behind = || copies.iter().rfind(|copy| copy.digest() != self.shipped.digest);
        let copy = edited.or_else(behind).unwrap_or(&self.shipped.package);
        Ok(difference(Some(copy), &self.shipped.package))
    }

    /// File by file, so that hidden files, which are no part of a package, stay.
    fn rewrite_folder(&self, root: &Path) -> Result<()> {
        let (Some(folder), new) = (&self.folder, &self.shipped.package) else { return Ok(()) };
        if folder.digest == self.shipped.digest {
            return Ok(());
        }
        let place = root.join(&folder.path);
        let mut dropped = folder.package.files().filter(|(path, _)| new.file(path).is_none());
        let rewritten = new.unpack(&place).and_then(|()| {
            dropped.try_for_each(|(path, _)| Ok(std::fs::remove_file(place.join(path))?))
        });
        rewritten.with_context(|| {
            tr!(
                "the new versions are published, but {folder} cannot be rewritten; mend that, and upgrade again",
                folder = folder.path
            )
        })
    }
}

/// One skill on its way through an upgrade.
struct Candidate {
    installed: Installed,
    report: SkillUpgrade,
    /// The shipped version, read against this workspace, for as long as it is to be taken.
    taken: Option<Skill>,
}

impl Candidate {
    async fn judge(workspace: &Workspace, installed: Installed, is_named: bool) -> Result<Self> {
        let status = match installed.status() {
            UpgradeStatus::RolledBack if is_named => UpgradeStatus::Available,
            status => status,
        };
        let report = SkillUpgrade {
            skill: installed.shipped.id.clone(),
            version: installed.current.version.clone(),
            shipped: installed.newest_version(),
            status,
            obstacles: Vec::new(),
            difference: installed.difference(&workspace.registry).await?,
            waiting: Vec::new(),
        };
        let mut candidate = Self { installed, report, taken: None };
        if status == UpgradeStatus::Available {
            candidate.try_against(workspace).await?;
        }
        Ok(candidate)
    }

    async fn try_against(&mut self, workspace: &Workspace) -> Result<()> {
        let Workspace { registry, network, config, .. } = workspace;
        let (Shipped { package, name, .. }, mut problems) = (&self.installed.shipped, Vec::new());
        self.taken = Skill::read(package.clone(), name, network, &config.vars, &mut problems);
        problems.retain(|problem| !problem.warning);
        if !problems.is_empty() {
            let remedy = tr!(
                "Add what is missing to the source and to the network in bkn/, run `build`, and upgrade again."
            );
            self.hold_back(problems.iter().map(Problem::to_string).chain([remedy]));
        }
        // A skill that runs today must not be swapped for one that is excluded.
        let contract = self.taken.as_ref().and_then(|skill| skill.contract.as_ref());
        if let Some(lack) = contract.and_then(|contract| contract.lacks(config))
            && registry.runnable(&*registry.load(&self.installed.current).await?).is_ok()
        {
            self.hold_back([lack.to_string()]);
        }
        Ok(())
    }

    fn hold_back(&mut self, obstacles: impl IntoIterator<Item = String>) {
        (self.taken, self.report.status) = (None, UpgradeStatus::DoesNotFit);
        self.report.obstacles.extend(obstacles);
    }
}

pub async fn upgrade(
    runner: &Runner,
    actor: &str,
    request: &ask::UpgradeSkills,
) -> Result<Vec<SkillUpgrade>> {
    let workspace = &*runner.workspace;
    let mut chosen = installed(&workspace.store, &workspace.config.root).await?;
    let named: Vec<String> = request.skills.iter().map(|name| skill::id_of(name)).collect();
    for id in &named {
        let known = || chosen.iter().map(|installed| installed.shipped.id.as_str());
        ensure!(
            known().any(|known| known == id),
            tr!(
                "this workspace has no shipped skill `{id}`; {remedy}",
                id,
                remedy = suggest(id, known())
            )
        );
    }
    chosen.retain(|installed| named.is_empty() || named.contains(&installed.shipped.id));

    let mut candidates = Vec::new();
    for installed in chosen {
        candidates.push(Candidate::judge(workspace, installed, !named.is_empty()).await?);
    }
    // A plan that is held back may itself be pinned by another.
    while let Some((place, obstacles)) = plan_with_unmet_pins(workspace, &candidates).await? {
        candidates[place].hold_back(obstacles);
    }

    let waiting = runs::list(runner, &ask::Runs { waiting: true, ..Default::default() }).await?;
    for Candidate { installed, report, .. } in
        candidates.iter_mut().filter(|one| one.taken.is_some())
    {
        // A run that waits for an input has sent nothing, and starts anew with any version.
        let stranded = waiting.iter().filter(|run| {
            run.outcome != Outcome::NeedsInput
                && run.skill.as_ref() == Some(&installed.shipped.id)
                && run.digest.as_ref() != Some(&installed.shipped.digest)
        });
        report.waiting = stranded.cloned().collect();
    }
    if !request.dry_run {
        take(workspace, &mut candidates, actor).await?;
    }
    Ok(candidates.into_iter().map(|candidate| candidate.report).collect())
}

/// The first plan to be taken that pins a version which the workspace would still lack.
async fn plan_with_unmet_pins(
    workspace: &Workspace,
    candidates: &[Candidate],
) -> Result<Option<(usize, Vec<String>)>> {
    let taken = || candidates.iter().filter(|candidate| candidate.taken.is_some());
    for (place, candidate) in candidates.iter().enumerate() {
        let contract = candidate.taken.as_ref().and_then(|plan| plan.contract.as_ref());
        let mut obstacles = Vec::new();
        for node in contract.map(skill::Contract::nodes).unwrap_or_default() {
            let (skill, version) = (&node.skill, &node.version);
            let is_coming =
                taken().any(|new| new.report.skill == *skill && new.report.shipped == *version);
            if !is_coming && crate::action::plan::pinned(&workspace.registry, node).await?.is_err()
            {
                obstacles.push(tr!(
                    "It is a plan that uses {skill} {version}, so that has to be published first.",
                    skill,
                    version
                ));
            }
        }
        if !obstacles.is_empty() {
            return Ok(Some((place, obstacles)));
        }
    }
    Ok(None)
}

/// The registry goes first. If a folder is then left behind, the next upgrade rewrites it.
async fn take(workspace: &Workspace, candidates: &mut [Candidate], actor: &str) -> Result<()> {
    let upgrades: Vec<(&Entry, &Skill)> = candidates
        .iter()
        .filter_map(|candidate| Some((&candidate.installed.current, candidate.taken.as_ref()?)))
        .collect();
    if upgrades.is_empty() {
        return Ok(());
    }
    workspace.registry.upgrade(&upgrades, actor).await?;
    super::skills::review_alerts(workspace).await?;
    for candidate in candidates.iter_mut().filter(|candidate| candidate.taken.is_some()) {
        candidate.installed.rewrite_folder(&workspace.config.root)?;
        candidate.report.status = UpgradeStatus::Upgraded;
    }
    Ok(())
}

/// Warns of each skill that this release has mended.
pub async fn check(store: &Store, root: &Path, problems: &mut Vec<Problem>) -> Result<()> {
    for installed in installed(store, root).await? {
        if installed.status() != UpgradeStatus::Available {
            continue;
        }
        let Installed { shipped, current, folder, .. } = &installed;
        let path = folder.as_ref().map_or(&current.folder, |folder| &folder.path);
        let message = tr!(
            "this release has a mended {id}; take it with `signalbox skill upgrade`",
            id = shipped.id
        );
        problems.push(Problem::warning(&format!("{path}/{}", skill::INSTRUCTIONS), 1, message));
    }
    Ok(())
}
