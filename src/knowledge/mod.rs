//! The workspace's Markdown collections, searched a passage at a time. Each folder of `assets/knowledge/` is one.

mod passages;
mod routing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use walkdir::WalkDir;

use crate::config::Config;
use crate::files;
use crate::protocol::{Passage, Problem};
use crate::search::{Document, Found, Index, Search};
use crate::store::Store;
use crate::words::{suggest, tr};

pub use routing::{FILE as ROUTING_FILE, Routing};

pub const FOLDER: &str = "assets/knowledge";
const MAX_PAGES: usize = 20_000;

/// A page's name, which begins with its collection, and what shows that it was edited.
type Listed = (String, u64, Option<SystemTime>);

type Indexed = (Vec<Listed>, Arc<Index>);

#[derive(Clone)]
pub struct Library {
    config: Arc<Config>,
    store: Store,
    /// In memory, and made again when the pages that it is for have changed.
    index: Arc<tokio::sync::Mutex<Option<Indexed>>>,
}

fn pages(config: &Config) -> Result<Vec<Listed>> {
    let folder: PathBuf = config.root.join(FOLDER);
    let walk = WalkDir::new(&folder).sort_by_file_name().into_iter();
    let mut pages = Vec::new();
    for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten() {
        if entry.depth() > 1
            && entry.file_type().is_file()
            && entry.path().extension().is_some_and(|own| own.eq_ignore_ascii_case("md"))
        {
            let about = entry.metadata()?;
            pages.push((files::relative_name(&folder, entry.path()), about.len(), about.modified().ok()));
            ensure!(pages.len() <= MAX_PAGES, "{FOLDER} is over the limit of {MAX_PAGES} pages");
        }
    }
    Ok(pages)
}

fn collection_of(page: &str) -> &str {
    page.split('/').next().unwrap_or_default()
}

pub fn collections(config: &Config) -> Result<Vec<String>> {
    let mut names: Vec<String> = pages(config)?.iter().map(|(page, ..)| collection_of(page).to_owned()).collect();
    names.dedup();
    Ok(names)
}

fn read(config: &Config, page: &str) -> Result<String, Problem> {
    files::read_definition(&config.root, &format!("{FOLDER}/{page}"))
}

pub fn check(config: &Config, problems: &mut Vec<Problem>) -> Result<()> {
    problems.extend(pages(config)?.iter().filter_map(|(page, ..)| read(config, page).err()));
    Ok(())
}

impl Library {
    pub fn new(config: Arc<Config>, store: Store) -> Self {
        Self { config, store, index: Arc::default() }
    }

    pub async fn search(&self, text: &str, within: &[String], limit: usize) -> Result<Found<Passage>> {
        let known = collections(&self.config)?;
        if let Some(name) = within.iter().find(|name| !known.contains(name)) {
            bail!(tr!(
                "there is no collection `{name}`; {remedy}",
                name,
                remedy = suggest(name, known.iter().map(String::as_str))
            ));
        }
        let search = Search { text, groups: Some(within), admits: &|_| true, limit };
        search.run(&*self.index().await?, &self.config, &self.store).await
    }

    /// Only a listed page, so that no name can lead outside the collections.
    pub fn page(&self, name: &str) -> Result<Vec<Passage>> {
        let wanted = name.rsplit_once('#').map_or(name, |(page, _)| page);
        let listed =
            pages(&self.config)?.into_iter().map(|(page, ..)| page).find(|page| page == name || page == wanted);
        let page = listed.with_context(|| format!("there is no page `{name}`; use a `page` that a search gave"))?;
        Ok(passages::of(&page, &read(&self.config, &page).map_err(|problem| anyhow!("{problem}"))?))
    }

    async fn index(&self) -> Result<Arc<Index>> {
        let (pages, mut held) = (pages(&self.config)?, self.index.lock().await);
        if let Some((_, index)) = held.as_ref().filter(|(of, _)| *of == pages) {
            return Ok(Arc::clone(index));
        }
        let index = Index::open(None)?;
        let mut writer = index.writer()?;
        for (page, ..) in &pages {
            for passage in passages::of(page, &read(&self.config, page).map_err(|problem| anyhow!("{problem}"))?) {
                let (group, data) = (collection_of(page).to_owned(), serde_json::to_string(&passage)?);
                writer.add(Document { key: passage.id, group, heading: passage.title, body: passage.text, data })?;
            }
        }
        writer.commit("")?;
        Ok(Arc::clone(&held.insert((pages, Arc::new(index))).1))
    }
}
