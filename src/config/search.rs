//! The endpoints that search may use, and what it is told of this machine's programs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::Backend;
use super::read::setting;
use crate::yaml::Node;

pub struct SearchSettings {
    pub embeddings: Option<Endpoint>,
    pub rerank: Option<Endpoint>,
    /// Something is always nearest, so below this cosine it does not count as found.
    pub min_similarity: f32,
    /// Versions, by program.
    pub programs: BTreeMap<String, String>,
}

pub struct Endpoint {
    pub server: Backend,
    pub name: String,
    max_chars: usize,
}

impl SearchSettings {
    pub(super) fn read(node: Option<Node>) -> Self {
        let node = node.inspect(|node| {
            node.only_keys(&["embeddings", "rerank", "min_similarity", "programs"])
        });
        let get = |key| node.as_ref()?.get(key);
        let programs = get("programs").map(|programs| programs.entries()).unwrap_or_default();
        Self {
            embeddings: get("embeddings").and_then(|node| Endpoint::read(&node)),
            rerank: get("rerank").and_then(|node| Endpoint::read(&node)),
            min_similarity: get("min_similarity").and_then(|node| node.parse()).unwrap_or(0.25),
            programs: programs
                .into_iter()
                .filter_map(|(name, version)| Some((name, setting(&version)?)))
                .collect(),
        }
    }
}

impl Endpoint {
    fn read(node: &Node) -> Option<Self> {
        node.only_keys(&["url", "name", "api_key", "max_chars", "timeout"]);
        let (url, key) = (node.require("url")?, node.get("api_key").and_then(|key| setting(&key)));
        let timeout = node
            .get("timeout")
            .and_then(|timeout| timeout.duration())
            .unwrap_or(Duration::from_mins(1));
        Some(Self {
            server: Backend { timeout, ..url.accept(super::model::server(&setting(&url)?, key))? },
            name: setting(&node.require("name")?)?,
            max_chars: node
                .get("max_chars")
                .and_then(|limit| limit.parse())
                .map_or(2000, NonZeroUsize::get),
        })
    }

    /// Some servers refuse a text that is longer than their model reads.
    pub fn cut(&self, text: &str) -> String {
        text.chars().take(self.max_chars).collect()
    }
}
