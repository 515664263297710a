//! The workspace's Markdown collections, searched a passage at a time. Each folder of `assets/knowledge/` is one.

mod passages;
mod routing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use walkdir::WalkDir;

use crate::config::Config;
use crate::data::store::Store;
use crate::domain::protocol::{Passage, Problem};
use crate::routing::search::{Document, Found, Index, Search};
use crate::support::files;
use crate::support::words::{suggest, tr};

pub use routing::{FILE as ROUTING_FILE, Routing};

pub const FOLDER: &str = "assets/knowledge";
const MAX_PAGES: usize = 20_000;

/// A page's name, which begins with its collection, and what shows that it was edited.
type Listed = (String, u64, Option<SystemTime>);

struct Indexed {
    pages: Vec<Listed>,
    index: Index,
    /// Why some pages are left out.
    unread: Vec<String>,
}

#[derive(Clone)]
pub struct Library {
    config: Arc<Config>,
    store: Store,
    /// In memory, and made again when the pages that it is for have changed.
    index: Arc<tokio::sync::Mutex<Option<Arc<Indexed>>>>,
}

fn pages(config: &Config) -> Result<Vec<Listed>> {
    let folder: PathBuf = config.root.join(FOLDER);
    let walk = WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
    let mut pages = Vec::new();
    for entry in
        walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten()
    {
        if entry.depth() > 1
            && entry.file_type().is_file()
            && entry.path().extension().is_some_and(|ending| {
                ["md", "markdown"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        {
            let about = entry.metadata()?;
            pages.push((
                files::relative_name(&folder, entry.path()),
                about.len(),
                about.modified().ok(),
            ));
            ensure!(pages.len() <= MAX_PAGES, "{FOLDER} is over the limit of {MAX_PAGES} pages");
        }
    }
    Ok(pages)
}

fn collection_of(page: &str) -> &str {
    page.split('/').next().unwrap_or_default()
}

pub fn collections(config: &Config) -> Result<Vec<String>> {
    let mut names: Vec<String> =
        pages(config)?.iter().map(|(page, ..)| collection_of(page).to_owned()).collect();
    names.dedup();
    Ok(names)
}

/// None where an assistant has an outside server, whose collections the routing may name too.
pub fn own_collections(config: &Config) -> Result<Option<Vec<String>>> {
    let is_local = config.assistants.iter().all(|assistant| assistant.servers.is_empty());
    is_local.then(|| collections(config)).transpose()
}

fn read(config: &Config, page: &str) -> Result<String, Problem> {
    files::read_definition(&config.root, &format!("{FOLDER}/{page}"))
}

pub fn check(config: &Config, problems: &mut Vec<Problem>) -> Result<()> {
    problems.extend(pages(config)?.iter().filter_map(|(page, ..)| read(config, page).err()));
    let known = collections(config)?;
    for assistant in config.assistants.iter().filter(|assistant| assistant.servers.is_empty()) {
        for name in assistant.indexes.iter().filter(|name| !known.contains(&name.text)) {
            let remedy = suggest(&name.text, known.iter().map(String::as_str));
            problems.push(Problem::error(
                &assistant.file,
                name.line,
                format!("there is no collection `{}`; {remedy}", name.text),
            ));
        }
    }
    for entry in std::fs::read_dir(config.root.join(FOLDER)).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|ending| ending == "md") {
            let file = files::relative_name(&config.root, &entry.path());
            problems.push(Problem::warning(
                &file,
                1,
                "it is not searched; move it into a collection's folder",
            ));
        }
    }
    Ok(())
}

impl Library {
    pub fn new(config: Arc<Config>, store: Store) -> Self {
        Self { config, store, index: Arc::default() }
    }

    pub async fn search(
        &self,
        text: &str,
        within: &[String],
        limit: usize,
    ) -> Result<Found<Passage>> {
        let known = collections(&self.config)?;
        if let Some(name) = within.iter().find(|name| !known.contains(name)) {
            bail!(tr!(
                "there is no collection `{name}`; {remedy}",
                name,
                remedy = suggest(name, known.iter().map(String::as_str))
            ));
        }
        let search = Search { text, groups: Some(within), admits: &|_| true, limit };
        let indexed = self.index().await?;
        let mut found = search.run(&indexed.index, &self.config, &self.store).await?;
        found.warnings.extend(indexed.unread.iter().cloned());
        Ok(found)
    }

    /// Only a listed page, so that no name can lead outside the collections.
    pub fn page(&self, name: &str) -> Result<Vec<Passage>> {
        let wanted = name.rsplit_once('#').map_or(name, |(page, _)| page);
        let listed = pages(&self.config)?
            .into_iter()
            .map(|(page, ..)| page)
            .find(|page| page == name || page == wanted);
        let page = listed.with_context(|| {
            format!("there is no page `{name}`; use a `page` that a search gave")
        })?;
        Ok(passages::of(&page, &read(&self.config, &page).map_err(|problem| anyhow!("{problem}"))?))
    }

    async fn index(&self) -> Result<Arc<Indexed>> {
        let (pages, mut held) = (pages(&self.config)?, self.index.lock().await);
        if let Some(indexed) = held.as_ref().filter(|indexed| indexed.pages == pages) {
            return Ok(Arc::clone(indexed));
        }
        let (index, mut unread) = (Index::open(None)?, Vec::new());
        let mut writer = index.writer()?;
        for (page, ..) in &pages {
            let Ok(text) =
                read(&self.config, page).map_err(|problem| unread.push(problem.to_string()))
            else {
                continue;
            };
            for passage in passages::of(page, &text) {
                let (group, data) =
                    (collection_of(page).to_owned(), serde_json::to_string(&passage)?);
                writer.add(Document {
                    key: passage.id,
                    group,
                    heading: passage.title,
                    body: passage.text,
                    data,
                })?;
            }
        }
        writer.commit("")?;
        Ok(Arc::clone(held.insert(Arc::new(Indexed { pages, index, unread }))))
    }
}
