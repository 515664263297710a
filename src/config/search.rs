//! The endpoints that search may use, and what it is told of this machine's programs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::Value;

use super::Backend;
use super::values::texts_by_name;
use crate::support::yaml::{FromYaml, Later, Node, section};

section! {
    pub struct SearchSettings {
        pub embeddings: Option<Endpoint>,
        pub rerank: Option<Endpoint>,
        /// Something is always nearest, so below this cosine it does not count as found.
        pub min_similarity: f32 = 0.25,
        /// Where the query's words find nothing, the nearest must reach this cosine.
        pub sure_similarity: f32 = 0.45,
        /// Versions, by program.
        #[key(schema = texts_by_name())]
        pub programs: BTreeMap<String, String>,
    }
}

pub struct Endpoint {
    pub server: Backend,
    pub name: String,
    pub batch: usize,
    max_chars: usize,
}

section! {
    struct EndpointKeys<'d> {
        url: Later<'d, String>,
        #[key(required = true)]
        name: Option<String>,
        api_key: Option<Later<'d, String>>,
        headers: Option<Later<'d, reqwest::header::HeaderMap>>,
        /// Texts in one request for embeddings.
        batch: usize as NonZeroUsize = 10,
        max_chars: usize as NonZeroUsize = 2000,
        timeout: Duration = Duration::from_mins(1),
    }
}

impl FromYaml<'_> for Endpoint {
    fn read(node: &Node) -> Option<Self> {
        let keys = EndpointKeys::read(node)?;
        let server = super::model::configured_server(
            &keys.url,
            keys.api_key.as_deref(),
            keys.headers.as_deref(),
        )?;
        Some(Self {
            server: Backend { timeout: keys.timeout, ..server },
            name: keys.name?,
            batch: keys.batch,
            max_chars: keys.max_chars,
        })
    }

    fn schema() -> Value {
        EndpointKeys::schema()
    }
}

impl Endpoint {
    /// Some servers refuse a text that is longer than their model reads.
    pub fn cut(&self, text: &str) -> String {
        text.chars().take(self.max_chars).collect()
    }
}
