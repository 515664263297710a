//! What it takes to be let in by a backend: its certificates, and its OAuth2 token.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Url, header};
use rustls::AlertDescription::*;
use tokio::sync::Mutex;

use crate::config::{Backend, ClientAuth, OAuth2};
use crate::domain::protocol::text_of;
use crate::support::web;
use crate::support::words::text;

const MAX_TOKEN_REPLY: usize = 1 << 16;
const FORM_SAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');
/// For a token that does not say when it expires. A 401 ends any token sooner.
const USUAL_LIFETIME: u64 = 3600;
/// A reply may echo a token that has been replaced since its request.
const TOKENS_KEPT: usize = 4;

pub struct Access {
    pub client: Client,
    token_client: Option<Client>,
    /// Held while one is fetched, so that calls side by side share it.
    tokens: Mutex<Tokens>,
}

#[derive(Default)]
struct Tokens {
    /// The newest comes first.
    seen: Vec<String>,
    good_until: Option<Instant>,
}

impl Access {
    pub fn new(root: &Path, backend: &Backend, base: &Url) -> Result<Self> {
        // The connection's own timeout comes first, so that a backend that cannot be reached counts
        // as provably not called.
        let client = |url: &Url| {
            let builder = backend.tls.apply(root, web::client_for(url))?;
            let builder = builder.timeout(backend.timeout);
            anyhow::Ok(builder.connect_timeout(backend.timeout.mul_f32(0.9)).build()?)
        };
        let token_client =
            backend.oauth2.as_ref().map(|oauth| client(&oauth.token_url)).transpose()?;
        Ok(Self { client: client(base)?, token_client, tokens: Mutex::default() })
    }

    pub async fn token(&self, backend: &Backend) -> Result<Option<String>> {
        let (Some(settings), Some(client)) = (&backend.oauth2, &self.token_client) else {
            return Ok(None);
        };
        let mut tokens = self.tokens.lock().await;
        if tokens.good_until.is_none_or(|until| until <= Instant::now()) {
            let asked = Instant::now();
            let (token, lifetime) = fetch(client, settings, backend).await.map_err(|why| {
                let place = web::host_and_port(&settings.token_url);
                anyhow!(text!(
                    "{place} gave no token ({why}); check `oauth2` in the config",
                    place,
                    why = why.to_string()
                ))
            })?;
            tokens.seen.insert(0, token);
            tokens.seen.truncate(TOKENS_KEPT);
            tokens.good_until = asked.checked_add(lifetime.mul_f32(0.9));
        }
        Ok(tokens.seen.first().cloned())
    }

    pub async fn forget(&self, token: &str) {
        let mut tokens = self.tokens.lock().await;
        if tokens.seen.first().is_some_and(|newest| newest == token) {
            tokens.good_until = None;
        }
    }

    pub async fn tokens_seen(&self) -> Vec<String> {
        self.tokens.lock().await.seen.clone()
    }
}

/// The client credentials grant of RFC 6749, sections 2.3.1 and 4.4.
async fn fetch(
    client: &Client,
    settings: &OAuth2,
    backend: &Backend,
) -> Result<(String, Duration)> {
    let encoded = |text: &str| utf8_percent_encode(text, FORM_SAFE).to_string();
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(settings.scope.as_deref().map(|scope| ("scope", scope)));
    form.extend(settings.audience.as_deref().map(|audience| ("audience", audience)));
    let mut request = client.post(settings.token_url.clone());
    if let Some(agent) = backend.headers.get(header::USER_AGENT) {
        request = request.header(header::USER_AGENT, agent);
    }
    let (id, secret) = (settings.client_id.as_str(), settings.client_secret.as_str());
    match settings.auth {
        ClientAuth::Basic => request = request.basic_auth(encoded(id), Some(encoded(secret))),
        ClientAuth::Body => form.extend([("client_id", id), ("client_secret", secret)]),
    }
    let form: Vec<String> =
        form.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect();
    let request = request
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(header::ACCEPT, "application/json")
        .body(form.join("&"));
    let response = request.send().await.map_err(|error| anyhow!(web::cause(error)))?;
    let status = response.status();
    let body = web::read_whole(response, MAX_TOKEN_REPLY).await?;
    let reply: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(token) = reply["access_token"].as_str().filter(|_| status.is_success()) else {
        // Only a code such as `invalid_client`: anything else may echo the secret, in some encoding.
        let mut code = text_of(&backend.read_reply(&body)["error"]);
        if code.len() > 40 || !code.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            code.clear();
        }
        bail!("{}", format!("{} {code}", status.as_u16()).trim_end());
    };
    // Some servers send the number as text.
    let seconds = text_of(&reply["expires_in"]).parse().unwrap_or(USUAL_LIFETIME);
    Ok((token.to_owned(), Duration::from_secs(seconds.min(u32::MAX.into()))))
}

/// In TLS 1.3 a server turns a client's certificate down only after the client has begun to send.
pub fn is_refused_certificate(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.any(|cause| {
        let inner = cause.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref());
        matches!(
            inner.and_then(|error| error.downcast_ref()),
            Some(rustls::Error::AlertReceived(
                CertificateRequired
                    | BadCertificate
                    | UnknownCA
                    | CertificateExpired
                    | CertificateRevoked
                    | CertificateUnknown
                    | UnsupportedCertificate
            ))
        )
    })
}
