//! Where calls go, and the secrets that go with them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use indexmap::IndexMap;
use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::access::{Csrf, Login, OAuth2, Tls};
use crate::support::words::tr;
use crate::support::yaml::{Document, Form, FromYaml, Node, Unset, section};

pub const DEFAULT: &str = "default";
/// Blanking anything shorter would mangle ordinary replies.
pub(super) const SHORTEST_SECRET: usize = 6;
/// A shorter part of a path is a word such as `api`, which replies need.
const SHORTEST_PATH_SECRET: usize = 12;

#[derive(Clone, PartialEq)]
pub enum Address {
    Mock,
    Live(Url),
    /// A live one that this process cannot call.
    Unset(Unset),
}

impl Address {
    pub fn is_mail(&self) -> bool {
        matches!(self, Self::Live(url) if matches!(url.scheme(), "smtp" | "smtps"))
    }

    pub fn url(&self) -> anyhow::Result<&Url> {
        match self {
            Self::Mock => anyhow::bail!("the mock has no address"),
            Self::Live(url) => Ok(url),
            Self::Unset(variable) => Err(variable.clone().into()),
        }
    }
}

/// For the record, which viewers read. The path may be the secret, so a short digest stands for it.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mock => f.write_str("mock"),
            Self::Unset(variable) => write!(f, "({variable})"),
            Self::Live(url) if self.is_mail() => {
                write!(f, "{}://{}", url.scheme(), url.host_str().unwrap_or_default())?;
                url.port().map_or(Ok(()), |port| write!(f, ":{port}"))
            }
            Self::Live(url) => {
                f.write_str(&url.origin().ascii_serialization())?;
                match url.path().trim_end_matches('/') {
                    "" => Ok(()),
                    path => write!(f, "/…{}", hex::encode(&Sha256::digest(path)[..3])),
                }
            }
        }
    }
}

impl FromYaml<'_> for Address {
    fn read(node: &Node) -> Option<Self> {
        let Some(text) = node.setting() else { return node.unset_variable().map(Self::Unset) };
        if text == "mock" {
            return Some(Self::Mock);
        }
        let url = Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https" | "smtp" | "smtps"))
            .filter(|url| url.has_host() && url.query().is_none());
        node.accept(url.map(Self::Live).ok_or_else(|| tr!("expected `mock`, or an http://, https://, smtp:// or smtps:// address with no query"),
        ))
    }

    fn schema() -> Value {
        String::schema()
    }
}

section! {
    /// Has no `Debug`, so that its headers cannot stray into a message.
    #[derive(Clone)]
    pub struct Backend {
        /// An HTTP or SMTP address, or `mock` for the built-in mock. The record shows its path only
        /// as a short digest. `HTTPS_PROXY` and its kin apply, except to loopback addresses.
        #[key(name = "url")]
        pub address: Address,
        /// The sender of its mail, as in `Purchasing <buy@example.com>`.
        pub from: Option<String>,
        /// Headers for each call, which are never recorded. A credential that a reply echoes is
        /// blanked.
        pub headers: HeaderMap,
        /// Fetches a bearer token by client credentials. The token is kept in memory, and fetched
        /// again when it expires or gets a 401.
        pub oauth2: Option<OAuth2>,
        /// Logs in for a cookie, and again when that expires. The cookies are kept in memory. After
        /// a new login, the call is repeated once.
        pub login: Option<Login>,
        /// Fetches a token for every call but a GET, as SAP's OData asks. Its cookies are sent with
        /// it. Another is fetched when a 403 says `Required`.
        pub csrf: Option<Csrf>,
        /// Secrets by JSON pointer, put into each body that holds null there. No preview or record
        /// has them.
        pub in_body: IndexMap<String, String>,
        /// Its certificates. They apply to the token's address too, and are read once for each
        /// process.
        pub tls: Tls,
        /// How long a call may take.
        pub timeout: Duration = Duration::from_secs(10),
        /// Allows resends, so set it only if the backend honours `Idempotency-Key`. Default: `true`
        /// only for the mock.
        #[key(schema = json!({"default": null}))]
        pub idempotent: bool = address == Some(Address::Mock),
        /// How long it remembers a key, after which only a person resends.
        pub key_lifetime: Duration = Duration::from_hours(24),
        /// How soon the source shows a call that it accepted.
        pub shown_after: Option<Duration>,
    }
}

#[derive(Clone, Default)]
pub struct Backends(IndexMap<String, Backend>);

type WrittenBackends = IndexMap<String, Form<Address, Backend>>;

impl FromYaml<'_> for Backends {
    fn read(node: &Node) -> Option<Self> {
        let written = WrittenBackends::read(node)?;
        let mut backends = Self(IndexMap::new());
        for (name, form) in written {
            let mut backend = match form {
                Form::Short(address) => Backend::at(address),
                Form::Long(backend) => backend,
            };
            if let Some(variable) = node.get(&name).and_then(|entry| entry.unset_variable()) {
                backend.address = Address::Unset(variable);
            }
            if let Some(entry) = node.get(&name).filter(|_| backend.address.is_mail()) {
                if backend.from.as_ref().is_none_or(|from| from.parse::<Mailbox>().is_err()) {
                    entry.problem(tr!(
                        "a mail server needs `from`, as in `Purchasing <buy@example.com>`"
                    ));
                }
                if backend.idempotent {
                    entry.problem(tr!("a mail server sends every copy; leave out `idempotent`"));
                }
            }
            if let Some(entry) = node
                .get(&name)
                .filter(|_| backend.in_body.keys().any(|place| !place.starts_with('/')))
            {
                entry.problem(tr!(
                    "each place of `in_body` is a JSON pointer, such as /params/args/2"
                ));
            }
            backends.0.insert(name, backend);
        }
        let default_is_mock =
            backends.0.get(DEFAULT).is_some_and(|backend| backend.address == Address::Mock);
        if let Some(node) = node.get(DEFAULT)
            && default_is_mock
            && !backends.all_mock()
        {
            node.problem(tr!(
                "`default` may not be the mock beside a live backend, or a misspelt name would \
                 fake an order; name each backend that should be `mock`"
            ));
        }
        Some(backends)
    }

    fn schema() -> Value {
        WrittenBackends::schema()
    }
}

impl Backends {
    /// For trials, whose calls must reach nothing real.
    pub fn mock() -> Self {
        Self(IndexMap::from([(DEFAULT.to_owned(), Backend::at(Address::Mock))]))
    }

    /// A name that is not listed goes to `default`, unless it looks like a slip for one that is.
    pub fn get(&self, name: &str) -> Option<&Backend> {
        let by_default = || self.0.get(DEFAULT).filter(|_| self.meant_by(name).is_none());
        self.0.get(name).or_else(by_default)
    }

    /// The listed name that this one, which is not listed, differs from by its case or one letter.
    pub fn meant_by(&self, name: &str) -> Option<&str> {
        let is_near = |listed: &&String| {
            strsim::damerau_levenshtein(&listed.to_lowercase(), &name.to_lowercase()) <= 1
        };
        self.0.keys().find(is_near).filter(|_| !self.0.contains_key(name)).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &Backend> {
        self.0.values()
    }

    pub fn any_shown_after(&self) -> bool {
        self.0.values().any(|backend| backend.shown_after.is_some())
    }

    /// Whether a call to `called` goes to the backend that is listed as `name`.
    pub fn is_named(&self, called: &str, name: &str) -> bool {
        called == name || (name == DEFAULT && !self.0.contains_key(called))
    }

    pub fn all_mock(&self) -> bool {
        !self.is_empty() && self.all().all(|backend| backend.address == Address::Mock)
    }
}

impl Backend {
    /// With the default of every other key.
    pub(super) fn at(address: Address) -> Self {
        let document = Document::parse("", "url: mock").expect("fixed YAML");
        let mock = Self::read(&document.root()).expect("every other key has a default");
        Self { idempotent: address == Address::Mock, address, ..mock }
    }

    /// A reply as JSON, or else as text, with this backend's credentials blanked: some servers echo them.
    pub fn read_reply(&self, body: &[u8]) -> Value {
        self.read_reply_hiding(body, &[])
    }

    pub fn read_reply_hiding(&self, body: &[u8], tokens: &[String]) -> Value {
        let text = String::from_utf8_lossy(body);
        let mut reply = crate::support::json::read(text.as_bytes())
            .unwrap_or_else(|_| if text.is_empty() { Value::Null } else { text.into() });
        blank(&mut reply, &self.secrets(tokens));
        reply
    }

    /// A reply's headers, by their names in lower case. Cookies are left out, and credentials blanked.
    pub fn read_headers(&self, headers: &HeaderMap, tokens: &[String]) -> Value {
        let told = headers.iter().filter(|(name, _)| *name != reqwest::header::SET_COOKIE);
        let mut told: Value = told
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
            .collect();
        blank(&mut told, &self.secrets(tokens));
        told
    }

    fn secrets(&self, tokens: &[String]) -> Vec<String> {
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
        if let Address::Live(url) = &self.address {
            // An error page tends to repeat the path.
            let parts = url.path().split('/').filter(|part| part.len() >= SHORTEST_PATH_SECRET);
            secrets.extend(parts.map(str::to_owned));
        }
        secrets
            .extend(self.oauth2.iter().map(|oauth2| &oauth2.client_secret).chain(tokens).cloned());
        secrets.extend(
            self.login
                .iter()
                .flat_map(|login| &login.secrets)
                .chain(self.in_body.values())
                .cloned(),
        );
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
