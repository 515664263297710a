//! The tools that read the workspace's collections of documents.

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::table::{object, spec};
use crate::config::Written;
use crate::domain::protocol::{Fields, Passage, Problem, ToolSpec, text_of};
use crate::domain::skill::Loaded;
use crate::routing::knowledge::{ROUTING_FILE, Routing};
use crate::routing::workspace::Workspace;

pub const SEARCH: &str = "knowledge_search";
pub const FETCH: &str = "fetch_page_content";
const PAGE_BYTES: usize = 24 << 10;

#[derive(Deserialize)]
pub struct Search {
    query: String,
    indexes: Option<Vec<String>>,
    top_k: Option<usize>,
}

#[derive(Deserialize)]
pub struct Fetch {
    page: String,
    from: Option<usize>,
}

pub fn specs() -> Vec<ToolSpec> {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let indexes = json!({"type": "array", "items": text, "description": "Collections to search. Leave it out, and the query's words decide."});
    let search = object(json!({"query": text, "indexes": indexes, "top_k": count}), &["query"]);
    let fetch = object(json!({"page": text, "from": count}), &["page"]);
    vec![
        spec(
            SEARCH,
            "Finds passages in the company's documents. Cite one by its id, in square brackets.",
            search,
        ),
        spec(
            FETCH,
            "Reads the document that a passage is from, by its id. If the result has `next`, pass that as `from` for more.",
            fetch,
        ),
    ]
}

/// By the routing file of `skill`, if it has one; else every collection is searched. Routing always includes `always`.
/// Collections that the caller names are searched alone.
pub async fn search(
    workspace: &Workspace,
    skill: Option<&Loaded>,
    always: &[Written],
    Search { query, indexes, top_k }: Search,
) -> Result<Value> {
    let top_k = top_k.filter(|top_k| *top_k != 0).unwrap_or(5);
    ensure!(top_k <= 20, "`top_k` must be from 1 to 20");
    let documents = workspace.library.open().await?;
    let known = documents.collections();
    let named = indexes.filter(|indexes| !indexes.is_empty());
    let routing = if named.is_none() { routing_of(skill, Some(&known))? } else { None };
    let within = named.unwrap_or(known);
    let mut found = documents.search(&query, &within, top_k).await?;
    let (mut indexes, routes) = routing.map_or((within, Vec::new()), |routing| {
        routing.apply(&query, always.iter().map(|name| &name.text))
    });
    // Keywords only guess where the answer is. If the best passage is elsewhere, they guessed wrong.
    let found_in = || found.hits.iter().map(|(_, passage)| collection_of(passage).to_owned());
    let missed: IndexSet<String> = found_in().filter(|name| !indexes.contains(name)).collect();
    let is_misrouted = found_in().next().is_some_and(|best| missed.contains(&best));
    if !is_misrouted && !missed.is_empty() {
        found = documents.search(&query, &indexes, top_k).await?;
    }
    let widened = Vec::from_iter(missed.into_iter().filter(|_| is_misrouted));
    indexes.extend(widened.iter().cloned());
    let passages: Vec<_> = found.hits.into_iter().map(|(_, passage)| passage).collect();
    Ok(
        json!({"passages": passages, "indexes": indexes, "routes": routes, "widened": widened, "method": found.method, "warnings": found.warnings}),
    )
}

fn collection_of(passage: &Passage) -> &str {
    passage.page.split('/').next().unwrap_or_default()
}

/// An outside server has collections of its own, so the routing is not held to the workspace's.
pub fn route_for_outside(
    arguments: &mut Fields,
    skill: Option<&Loaded>,
    always: &[Written],
) -> Result<()> {
    if arguments.get("indexes").and_then(Value::as_array).is_none_or(Vec::is_empty) {
        let query = arguments.get("query").map(text_of).unwrap_or_default();
        let (indexes, _) = routing_of(skill, None)?
            .unwrap_or_default()
            .apply(&query, always.iter().map(|name| &name.text));
        arguments.extend((!indexes.is_empty()).then(|| ("indexes".to_owned(), indexes.into())));
    }
    Ok(())
}

fn routing_of(skill: Option<&Loaded>, known: Option<&[String]>) -> Result<Option<Routing>> {
    let Some(Loaded { skill, .. }) = skill else { return Ok(None) };
    let Some(bytes) = skill.package.file(ROUTING_FILE) else { return Ok(None) };
    let mut problems = Vec::new();
    let routing =
        Routing::read(&format!("{}/{ROUTING_FILE}", skill.id), bytes, known, &mut problems);
    Problem::refuse(&problems)?;
    Ok(Some(routing))
}

pub fn fetch(workspace: &Workspace, Fetch { page, from }: Fetch) -> Result<Value> {
    let (all, skipped, mut bytes) =
        (workspace.library.page(&page)?, from.unwrap_or(1).saturating_sub(1), 0);
    let fits = |passage: &&Passage| {
        let before = bytes;
        bytes += passage.text.len();
        before == 0 || bytes <= PAGE_BYTES
    };
    let passages: Vec<_> = all.iter().skip(skipped).take_while(fits).collect();
    let next = Some(skipped.saturating_add(passages.len() + 1)).filter(|next| *next <= all.len());
    Ok(json!({"page": page, "passages": passages, "next": next}))
}
