//! The workspace's documents, searched a passage at a time. Each folder of `assets/knowledge/` is a collection.

mod formats;
mod passages;
mod routing;
mod shelf;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::Mutex;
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
const ON_A_SUBJECT: usize = 3;
const MOST_SUBJECTS: usize = 256;

struct Indexed {
    files: Vec<File>,
    index: Index,
    /// The files that are left out, in whole or in part, by name.
    unread: Vec<(String, Unread)>,
    subjects: Mutex<HashMap<String, Vec<(f32, Passage)>>>,
}

#[derive(Clone)]
pub struct Library {
    config: Arc<Config>,
    store: Store,
    /// In memory, and made again when the files that it is for have changed.
    index: Arc<Mutex<Option<Arc<Indexed>>>>,
}

/// The library as it was when it was opened.
pub struct Documents<'l> {
    library: &'l Library,
    indexed: Arc<Indexed>,
}

/// Those that are in a collection.
fn files(config: &Config) -> Result<Vec<File>> {
    let mut files = shelf::list(&config.root)?;
    files.retain(|file| file.collection().is_some());
    Ok(files)
}

pub fn collections(config: &Config) -> Result<Vec<String>> {
    Ok(collections_of(&files(config)?))
}

fn collections_of(files: &[File]) -> Vec<String> {
    let mut names = Vec::from_iter(files.iter().filter_map(File::collection));
    names.dedup();
    names.into_iter().map(str::to_owned).collect()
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

    /// Listing the files is the dear part of a search, so several searches share one opening.
    pub async fn open(&self) -> Result<Documents<'_>> {
        let (files, mut held) = (files(&self.config)?, self.index.lock().await);
        let indexed = match held.as_ref().filter(|indexed| indexed.files == files) {
            Some(indexed) => indexed,
            None => {
                let root = self.config.root.clone();
                held.insert(Arc::new(spawn_blocking(move || Indexed::of(&root, files)).await??))
            }
        };
        Ok(Documents { library: self, indexed: Arc::clone(indexed) })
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
}

impl Documents<'_> {
    pub fn collections(&self) -> Vec<String> {
        collections_of(&self.indexed.files)
    }

    pub async fn search(
        &self,
        text: &str,
        within: &[String],
        limit: usize,
    ) -> Result<Found<Passage>> {
        let known = self.collections();
        if let Some(name) = within.iter().find(|name| !known.contains(name)) {
            bail!(tr!(
                "there is no collection `{name}`; {remedy}",
                name,
                remedy = suggest(name, known.iter().map(String::as_str))
            ));
        }
        let search = Search { text, groups: Some(within), admits: &|_| true, limit };
        let Library { config, store, .. } = self.library;
        let mut found = search.run(&self.indexed.index, config, store).await?;
        found.warnings.extend(self.indexed.warnings(text, found.hits.is_empty())?);
        Ok(found)
    }

    /// The best few of all collections, for a query that comes again with every alert. It is
    /// searched for once, until the files change.
    pub async fn on_subject(&self, text: &str) -> Result<Vec<(f32, Passage)>> {
        if let Some(hits) = self.indexed.subjects.lock().await.get(text) {
            return Ok(hits.clone());
        }
        let search = Search { text, groups: None, admits: &|_| true, limit: ON_A_SUBJECT };
        let Library { config, store, .. } = self.library;
        let found = search.run(&self.indexed.index, config, store).await?;
        let mut subjects = self.indexed.subjects.lock().await;
        // A warning says that an endpoint failed, which it may not do next time.
        if found.warnings.is_empty() && subjects.len() < MOST_SUBJECTS {
            subjects.insert(text.to_owned(), found.hits.clone());
        }
        Ok(found.hits)
    }

    /// The files whose names `is_wanted`: the passages of those that can be read, and a warning for each other.
    pub fn named(&self, is_wanted: impl Fn(&str) -> bool) -> (Vec<Passage>, Vec<String>) {
        let files = self.indexed.files.iter().filter(|file| is_wanted(&file.name));
        let read = |file: &File| {
            passages::of(&file.name, &file.read(&self.library.config.root).unwrap_or_default())
        };
        let unread = self.indexed.unread.iter().filter(|(name, _)| is_wanted(name));
        (files.flat_map(read).collect(), unread.map(|(name, why)| warning(name, why)).collect())
    }

    /// The passages that share the most words with `text`. No endpoint is asked.
    pub fn by_words(&self, text: &str, limit: usize) -> Result<Vec<Passage>> {
        let matches = self.indexed.index.matches(text, None, limit)?;
        matches.map(|found| Ok(serde_json::from_str(&found?.1.data)?)).collect()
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
        Ok(Self { files, index, unread, subjects: Mutex::default() })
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
