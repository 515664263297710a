//! Where calls go, and the secrets that go with them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::read::setting;
use crate::yaml::Node;

pub const DEFAULT: &str = "default";
const DEFAULT_KEY_LIFETIME: Duration = Duration::from_hours(24);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Blanking anything shorter would mangle ordinary replies.
pub(super) const SHORTEST_SECRET: usize = 6;

#[derive(Clone, PartialEq)]
pub enum Address {
    Mock,
    Live(Url),
}

/// Without any user name or password.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mock => f.write_str("mock"),
            Self::Live(url) => write!(
                f,
                "{}{}",
                url.origin().ascii_serialization(),
                url.path().trim_end_matches('/')
            ),
        }
    }
}

/// Has no `Debug`, so that its headers cannot stray into a message.
#[derive(Clone)]
pub struct Backend {
    pub address: Address,
    pub headers: HeaderMap,
    pub timeout: Duration,
    /// It honours `Idempotency-Key`, so a resend is safe.
    pub idempotent: bool,
    /// How long it remembers a key. After that, only a person sends a call again.
    pub key_lifetime: Duration,
}

#[derive(Clone)]
pub struct Backends(IndexMap<String, Backend>);

impl Backends {
    pub(super) fn read(node: Option<Node>) -> Self {
        let entries = node.map(|node| node.entries()).unwrap_or_default();
        if entries.is_empty() {
            return Self::mock();
        }
        let backends = Self(
            entries
                .iter()
                .filter_map(|(name, node)| Some((name.clone(), Backend::read(node)?)))
                .collect(),
        );
        let default_is_mock =
            backends.0.get(DEFAULT).is_some_and(|backend| backend.address == Address::Mock);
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

    pub fn mock() -> Self {
        Self(IndexMap::from([(DEFAULT.to_owned(), Backend::at(Address::Mock))]))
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
        Self {
            idempotent: address == Address::Mock,
            address,
            headers: HeaderMap::new(),
            timeout: DEFAULT_TIMEOUT,
            key_lifetime: DEFAULT_KEY_LIFETIME,
        }
    }

    fn read(node: &Node) -> Option<Self> {
        if !node.is_mapping() {
            return address(node).map(Self::at);
        }
        node.only_keys(&["url", "headers", "timeout", "idempotent", "key_lifetime"]);
        let headers = headers(node);
        let timeout = node.get("timeout").and_then(|timeout| timeout.duration());
        let idempotent = node.get("idempotent").and_then(|flag| flag.parse());
        let key_lifetime = node.get("key_lifetime").and_then(|span| span.duration());
        let plain = Self::at(address(&node.require("url")?)?);
        Some(Self {
            headers,
            timeout: timeout.unwrap_or(plain.timeout),
            idempotent: idempotent.unwrap_or(plain.idempotent),
            key_lifetime: key_lifetime.unwrap_or(plain.key_lifetime),
            ..plain
        })
    }

    /// A reply as JSON, or else as text, with this backend's credentials blanked: some servers echo them.
    pub fn read_reply(&self, body: &[u8]) -> Value {
        let text = String::from_utf8_lossy(body);
        let mut reply = serde_json::from_str(&text)
            .unwrap_or_else(|_| if text.is_empty() { Value::Null } else { text.into() });
        blank(&mut reply, &self.secrets());
        reply
    }

    fn secrets(&self) -> Vec<String> {
        let sensitive = self.headers.values().filter(|value| value.is_sensitive());
        // The last word, so that "Bearer abc" also blanks a bare "abc".
        let mut secrets: Vec<String> = sensitive
            .filter_map(|value| Some(value.to_str().ok()?.split_whitespace().last()?.to_owned()))
            .collect();
        if let Address::Live(url) = &self.address
            && let Some(password) = url.password()
        {
            let [user, password] = [url.username(), password]
                .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
            secrets.extend([BASE64_STANDARD.encode(format!("{user}:{password}")), password]);
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets
    }
}

/// After decoding, since JSON may spell the same secret with escapes.
fn blank(value: &mut Value, secrets: &[String]) {
    match value {
        Value::String(text) => {
            secrets.iter().for_each(|secret| *text = text.replace(secret, "[redacted]"))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| blank(item, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|field| blank(field, secrets)),
        _ => {}
    }
}

fn address(node: &Node) -> Option<Address> {
    let text = setting(node)?;
    if text == "mock" {
        return Some(Address::Mock);
    }
    let url = Url::parse(&text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    node.accept(
        url.map(Address::Live)
            .ok_or("expected `mock`, or an http:// or https:// address with no query"),
    )
}

pub(super) fn headers(parent: &Node) -> HeaderMap {
    let entries = parent.get("headers").map(|headers| headers.entries()).unwrap_or_default();
    entries.iter().filter_map(|(name, value)| header(name, value)).collect()
}

fn header(name: &str, node: &Node) -> Option<(HeaderName, HeaderValue)> {
    let name: HeaderName = node.accept(name.parse())?;
    let mut value: HeaderValue = node.accept(setting(node)?.trim().parse())?;
    let from_environment = node.text()?.contains("${");
    value.set_sensitive(
        from_environment
            || ["auth", "key", "token", "secret", "cookie"]
                .iter()
                .any(|word| name.as_str().contains(word)),
    );
    Some((name, value))
}
