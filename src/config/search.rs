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
        /// An endpoint that finds matches by meaning.
        pub embeddings: Option<Endpoint>,
        /// An endpoint that reorders the matches.
        pub rerank: Option<Endpoint>,
        /// The cosine below which a match by meaning does not count.
        pub min_similarity: f32 = 0.25,
        /// The cosine that the nearest match must reach where words find nothing.
        pub sure_similarity: f32 = 0.45,
        /// The versions of this machine's programs, by name.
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
        /// The server's address.
        url: Later<'d, String>,
        /// The model's name there.
        #[key(required = true)]
        name: Option<String>,
        /// Its key.
        api_key: Option<Later<'d, String>>,
        /// More headers for each request.
        headers: Option<Later<'d, reqwest::header::HeaderMap>>,
        /// The most texts in one request for embeddings.
        batch: usize as NonZeroUsize = 10,
        /// How many characters of each text are sent. Lower it for a server that refuses long
        /// texts.
        max_chars: usize as NonZeroUsize = 2000,
        /// How long a request may take.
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
