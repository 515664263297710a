//! Where calls go, and the secrets that go with them.

use std::time::Duration;

use indexmap::IndexMap;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::read::setting;
use crate::yaml::Node;

const DEFAULT: &str = "default";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Blanking anything shorter would mangle ordinary replies.
const SHORTEST_SECRET: usize = 6;

#[derive(Clone, PartialEq)]
pub enum Address {
    Mock,
    Live(Url),
}

/// Has no `Debug`, so that its headers cannot stray into a message.
#[derive(Clone)]
pub struct Backend {
    pub address: Address,
    pub headers: HeaderMap,
    pub timeout: Duration,
    /// It honours `Idempotency-Key`, so a resend is safe.
    pub idempotent: bool,
}

#[derive(Clone)]
pub struct Backends(IndexMap<String, Backend>);

impl Backends {
    pub(super) fn read(node: Option<Node>) -> Self {
        let entries = node.map(|node| node.entries()).unwrap_or_default();
        if entries.is_empty() {
            return Self(IndexMap::from([(DEFAULT.to_owned(), Backend::at(Address::Mock))]));
        }
        let backends =
            Self(entries.iter().filter_map(|(name, node)| Some((name.clone(), Backend::read(node)?))).collect());
        let default_is_mock = backends.0.get(DEFAULT).is_some_and(|backend| backend.address == Address::Mock);
        if let Some((_, node)) = entries.iter().find(|(name, _)| name == DEFAULT)
            && default_is_mock
            && !backends.all_mock()
        {
            node.problem(
                "`default` may not be the mock beside a live backend, or a misspelt name would fake an order; \
                 name each backend that should be `mock`",
            );
        }
        backends
    }

    /// A name that is not listed goes to `default`.
    pub fn get(&self, name: &str) -> Option<&Backend> {
        self.0.get(name).or(self.0.get(DEFAULT))
    }

    pub fn all_mock(&self) -> bool {
        self.0.values().all(|backend| backend.address == Address::Mock)
    }
}

impl Backend {
    pub(super) fn at(address: Address) -> Self {
        Self { idempotent: address == Address::Mock, address, headers: HeaderMap::new(), timeout: DEFAULT_TIMEOUT }
    }

    fn read(node: &Node) -> Option<Self> {
        if !node.is_mapping() {
            return address(node).map(Self::at);
        }
        node.only_keys(&["url", "headers", "timeout", "idempotent"]);
        let headers = node.get("headers").map(|headers| headers.entries()).unwrap_or_default();
        let headers = headers.iter().filter_map(|(name, value)| header(name, value)).collect();
        let timeout = node.get("timeout").and_then(|timeout| timeout.duration());
        let idempotent = node.get("idempotent").and_then(|flag| flag.parse());
        let plain = Self::at(address(&node.require("url")?)?);
        Some(Self {
            headers,
            timeout: timeout.unwrap_or(plain.timeout),
            idempotent: idempotent.unwrap_or(plain.idempotent),
            ..plain
        })
    }

    /// Blanks this backend's credentials, which some servers echo in their replies.
    pub fn redact(&self, text: &str) -> String {
        let in_url: Vec<&str> = match &self.address {
            Address::Live(url) => url.password().into_iter().collect(),
            Address::Mock => Vec::new(),
        };
        let in_headers =
            self.headers.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
        // The last word, so that "Bearer abc" also blanks a bare "abc".
        let secrets = in_headers.filter_map(|value| value.split_whitespace().last()).chain(in_url);
        secrets
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

fn address(node: &Node) -> Option<Address> {
    let text = setting(node)?;
    if text == "mock" {
        return Some(Address::Mock);
    }
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    node.accept(url.map(Address::Live).ok_or("expected `mock`, or an http:// or https:// address with no query"))
}

fn header(name: &str, node: &Node) -> Option<(HeaderName, HeaderValue)> {
    let name: HeaderName = node.accept(name.parse())?;
    let mut value: HeaderValue = node.accept(setting(node)?.trim().parse())?;
    let from_environment = node.text()?.contains("${");
    value.set_sensitive(
        from_environment
            || ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.as_str().contains(word)),
    );
    Some((name, value))
}
