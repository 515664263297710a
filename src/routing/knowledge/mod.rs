//! The workspace's documents, searched a passage at a time. Each folder of `assets/knowledge/` is a collection.

mod formats;
mod passages;
mod routing;
mod shelf;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::task::spawn_blocking;

use self::formats::{Contents, Unread};
use self::shelf::File;
use crate::config::Config;
use crate::data::store::Store;
use crate::domain::protocol::{Passage, Problem};
use crate::routing::search::{Document, Found, Index, Search};
use crate::support::words::{suggest, tr};

pub use routing::{FILE as ROUTING_FILE, Routing};

pub const FOLDER: &str = "assets/knowledge";
/// How many unread files one search names. `check` names them all.
const UNREAD_NAMED: usize = 3;

struct Indexed {
    files: Vec<File>,
    index: Index,
    /// The files that are left out, in whole or in part, by name.
    unread: Vec<(String, Unread)>,
}

#[derive(Clone)]
pub struct Library {
    config: Arc<Config>,
    store: Store,
    /// In memory, and made again when the files that it is for have changed.
    index: Arc<tokio::sync::Mutex<Option<Arc<Indexed>>>>,
}

/// Those that are in a collection.
fn files(config: &Config) -> Result<Vec<File>> {
    let mut files = shelf::list(&config.root)?;
    files.retain(|file| file.collection().is_some());
    Ok(files)
}

pub fn collections(config: &Config) -> Result<Vec<String>> {
    let mut names: Vec<String> =
        files(config)?.iter().filter_map(File::collection).map(str::to_owned).collect();
    names.dedup();
    Ok(names)
}

/// None where an assistant has an outside server, whose collections the routing may name too.
pub fn own_collections(config: &Config) -> Result<Option<Vec<String>>> {
    let is_local = config.assistants.iter().all(|assistant| assistant.servers.is_empty());
    is_local.then(|| collections(config)).transpose()
}

fn left_out(read: &Result<Contents, Unread>) -> Option<Unread> {
    match read {
        Ok(contents) if contents.unread_pages.is_empty() => None,
        Ok(contents) => Some(Unread::Pages(contents.unread_pages.clone())),
        Err(why) => Some(why.clone()),
    }
}

fn check_file(root: &Path, file: &File) -> Option<Problem> {
    let name = format!("{FOLDER}/{}", file.name);
    if file.collection().is_none() {
        let message = tr!("it is not searched; move it into a collection's folder");
        return Some(Problem::warning(&name, 1, message));
    }
    let why = left_out(&match file.read(root) {
        // The machine may only have been busy.
        Err(Unread::TooSlow) => file.read_afresh(root),
        read => read,
    })?;
    Some(Problem::warning(&name, why.line(), why.in_words()))
}

pub async fn check(config: &Config, problems: &mut Vec<Problem>) -> Result<()> {
    let (root, listed) = (config.root.clone(), shelf::list(&config.root)?);
    let read_all = move || Vec::from_iter(listed.iter().filter_map(|file| check_file(&root, file)));
    problems.extend(spawn_blocking(read_all).await?);
    let known = collections(config)?;
    for assistant in config.assistants.iter().filter(|assistant| assistant.servers.is_empty()) {
        for name in assistant.indexes.iter().filter(|name| !known.contains(&name.text)) {
            let remedy = suggest(&name.text, known.iter().map(String::as_str));
            problems.push(Problem::error(
                &assistant.file,
                name.line,
                tr!("there is no collection `{name}`; {remedy}", name = name.text, remedy),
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
        found.warnings.extend(indexed.warnings(text, found.hits.is_empty())?);
        Ok(found)
    }

    /// The files whose names `is_wanted`: the passages of those that can be read, and a warning for each other.
    pub async fn named(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(Vec<Passage>, Vec<String>)> {
        let indexed = self.index().await?;
        let files = indexed.files.iter().filter(|file| is_wanted(&file.name));
        let passages = files.flat_map(|file| self.page(&file.name).unwrap_or_default()).collect();
        let unread = indexed.unread.iter().filter(|(name, _)| is_wanted(name));
        Ok((passages, unread.map(|(name, why)| warning(name, why)).collect()))
    }

    /// For each of `texts`, the passages that share the most words with it. No endpoint is asked.
    pub async fn by_words(&self, texts: &[&str], limit: usize) -> Result<Vec<Vec<Passage>>> {
        let indexed = self.index().await?;
        let passages = |text: &&str| {
            let matches = indexed.index.matches(text, None, limit)?;
            matches.map(|found| Ok(serde_json::from_str(&found?.1.data)?)).collect()
        };
        texts.iter().map(passages).collect()
    }

    /// Only a listed file, so that no name can lead outside the collections.
    /// A PDF is given from the page that `name` cites on.
    pub fn page(&self, name: &str) -> Result<Vec<Passage>> {
        let wanted = name.rsplit_once('#').map_or(name, |(file, _)| file);
        let listed =
            files(&self.config)?.into_iter().find(|file| [name, wanted].contains(&&*file.name));
        let file = listed.with_context(|| {
            format!("there is no page `{name}`; use a `page` that a search gave")
        })?;
        let contents = file.read(&self.config.root);
        let contents = contents.map_err(|why| anyhow!(warning(&file.name, &why)))?;
        let mut passages = passages::of(&file.name, &contents);
        let cited = passages.iter().position(|found| found.id == name && name.contains("#page="));
        Ok(passages.split_off(cited.unwrap_or(0)))
    }

    async fn index(&self) -> Result<Arc<Indexed>> {
        let (files, mut held) = (files(&self.config)?, self.index.lock().await);
        if let Some(indexed) = held.as_ref().filter(|indexed| indexed.files == files) {
            return Ok(Arc::clone(indexed));
        }
        let root = self.config.root.clone();
        let indexed = spawn_blocking(move || Indexed::of(&root, files)).await??;
        Ok(Arc::clone(held.insert(Arc::new(indexed))))
    }
}

fn warning(name: &str, why: &Unread) -> String {
    format!("{FOLDER}/{name}: {}", why.in_words())
}

impl Indexed {
    fn of(root: &Path, files: Vec<File>) -> Result<Self> {
        let (index, mut unread) = (Index::open(None)?, Vec::new());
        let mut writer = index.writer()?;
        for file in &files {
            let read = file.read(root);
            unread.extend(left_out(&read).map(|why| (file.name.clone(), why)));
            let passages = passages::of(&file.name, &read.unwrap_or_default());
            for (number, passage) in passages.into_iter().enumerate() {
                writer.add(Document {
                    key: format!("{}#{number}", file.name),
                    group: file.collection().unwrap_or_default().to_owned(),
                    data: serde_json::to_string(&passage)?,
                    heading: passage.title,
                    body: passage.text,
                })?;
            }
        }
        writer.commit("")?;
        shelf::forget_all_but(root, &files);
        Ok(Self { files, index, unread })
    }

    /// A document that is missing altogether may have changed any answer. A picture, a drawing or an
    /// odd page matters only if the query has a word of its file's name, or if nothing was found.
    fn warnings(&self, query: &str, found_nothing: bool) -> Result<Vec<String>> {
        let (asked, mut matter) = (self.index.words_of(query)?, Vec::new());
        for (name, why) in &self.unread {
            let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
            let is_named = self.index.words_of(&stem)?.keys().any(|word| asked.contains_key(word));
            let is_minor = matches!(why, Unread::UnknownKind | Unread::Pages(_));
            if is_named || found_nothing || !is_minor {
                matter.push((!is_named, is_minor, name, why));
            }
        }
        matter.sort_by_key(|(is_unnamed, is_minor, ..)| (*is_unnamed, *is_minor));
        let count = matter.len().saturating_sub(UNREAD_NAMED);
        let rest = (count > 0).then(|| {
            tr!("More files are not searched in full: {count}. `check` names them.", count)
        });
        let named = matter.iter().take(UNREAD_NAMED).map(|(.., name, why)| warning(name, why));
        Ok(named.chain(rest).collect())
    }
}
