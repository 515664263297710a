//! What it takes to be let in by a backend: its certificates, tokens and cookies.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::cookie::{CookieStore, Jar};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, header};
use rustls::AlertDescription::*;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::config::{Backend, ClientAuth, Csrf, Login, OAuth2};
use crate::domain::protocol::{Fields, PlannedCall, text_of};
use crate::support::web;
use crate::support::words::{Text, text};

const MAX_TOKEN_REPLY: usize = 1 << 16;
const MAX_LOGIN_REPLY: usize = 1 << 20;
const SHORTEST_SESSION_ID: usize = 16;
/// What stands in the header of a reply that misses the token.
const CSRF_REQUIRED: &str = "Required";
const FORM_SAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');
/// For a token that does not say when it expires. A 401 ends any token sooner.
const USUAL_LIFETIME: u64 = 3600;
/// A reply may echo a token that has been replaced since its request.
const TOKENS_KEPT: usize = 4;

pub struct Access {
    client: Client,
    base: Url,
    cookies: Arc<Jar>,
    /// Held while logging in, so that calls side by side share one login.
    session: Mutex<Session>,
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

#[derive(Clone, Default)]
struct Session {
    /// Counts the logins.
    number: u64,
    is_open: bool,
    csrf_token: Option<String>,
}

/// What came back, with the credentials blanked.
pub struct Answer {
    pub status: StatusCode,
    pub headers: Value,
    pub body: Value,
    pub retry_after: Option<Duration>,
    /// The body broke off with this error or, with none, was over the limit.
    pub cut: Option<Option<reqwest::Error>>,
    /// An OAuth2 token was turned down, and the next request fetches another.
    pub has_lost_token: bool,
}

impl Access {
    pub fn new(root: &Path, backend: &Backend, base: &Url) -> Result<Self> {
        // The connection's own timeout comes first, so that a backend that cannot be reached counts
        // as provably not called.
        let cookies = Arc::new(Jar::default());
        let client = |url: &Url| {
            let mut builder = backend.tls.apply(root, web::client_for(url))?;
            if backend.login.is_some() || backend.csrf.is_some() {
                builder = builder.cookie_provider(Arc::clone(&cookies));
            }
            let builder = builder.timeout(backend.timeout);
            anyhow::Ok(builder.connect_timeout(backend.timeout.mul_f32(0.9)).build()?)
        };
        let token_client =
            backend.oauth2.as_ref().map(|oauth| client(&oauth.token_url)).transpose()?;
        let (client, (tokens, session)) = (client(base)?, Default::default());
        Ok(Self { client, base: base.clone(), cookies, session, token_client, tokens })
    }

    /// Reads at most `limit` bytes of the reply. `may_go` is asked just before the call leaves, and after
    /// the outer error nothing has. Only a call that was turned away for its session is made again.
    pub async fn send(
        &self,
        backend: &Backend,
        call: &PlannedCall,
        limit: usize,
        may_go: impl Fn() -> Result<()>,
    ) -> Result<Result<Answer, reqwest::Error>> {
        let mut body = call.body.clone();
        for (place, secret) in &backend.in_body {
            body.pointer_mut(place)
                .filter(|held| held.is_null())
                .into_iter()
                .for_each(|held| *held = secret.as_str().into());
        }
        for _ in 0..2 {
            let session = self.session(backend, call.method != "GET").await?;
            let (mut request, token) =
                self.request(backend, call.method.parse()?, &call.path).await?;
            for (name, value) in
                call.headers.iter().filter(|(name, _)| !backend.headers.contains_key(*name))
            {
                request = request.header(name, value);
            }
            if let Some((csrf, token)) = backend.csrf.as_ref().zip(session.csrf_token.as_ref()) {
                request = request.header(&csrf.header, token);
            }
            if !body.is_null() {
                request = request.json(&body);
            }
            let request = request.build().map_err(reqwest::Error::without_url)?;
            may_go()?;
            let mut answer = match self.client.execute(request).await {
                Ok(response) => self.read(backend, response, limit, &session).await,
                Err(error) if error.is_connect() || is_refused_certificate(&error) => {
                    bail!(self.unreachable(error))
                }
                Err(error) => return Ok(Err(error)),
            };
            // A token may be revoked before its time.
            if let Some(token) = token.filter(|_| answer.status == StatusCode::UNAUTHORIZED) {
                self.forget(&token).await;
                answer.has_lost_token = true;
            }
            if !ends_the_session(backend, &answer) {
                return Ok(Ok(answer));
            }
            let mut current = self.session.lock().await;
            if current.number == session.number {
                *current = Session { number: session.number + 1, ..Session::default() };
            }
        }
        bail!(text!(
            "it turned the call away even after a new login; check `login` and `csrf` in the config"
        ))
    }

    fn unreachable(&self, error: reqwest::Error) -> Text {
        text!(
            "cannot connect to {place} ({cause}); check that it is up, and its `url` in the config",
            place = web::host_and_port(&self.base),
            cause = web::cause(error)
        )
    }

    /// With the OAuth2 token that it carries.
    async fn request(
        &self,
        backend: &Backend,
        method: Method,
        path: &str,
    ) -> Result<(RequestBuilder, Option<String>)> {
        let request = self.client.request(method, web::below(&self.base, path)?);
        let (request, token) =
            (request.headers(backend.headers.clone()), self.token(backend).await?);
        Ok((token.iter().fold(request, RequestBuilder::bearer_auth), token))
    }

    async fn read(
        &self,
        backend: &Backend,
        response: Response,
        limit: usize,
        session: &Session,
    ) -> Answer {
        let mut hidden = self.tokens.lock().await.seen.clone();
        hidden.extend(session.csrf_token.clone());
        let cookies = self.cookies.cookies(response.url());
        let cookies = cookies.iter().flat_map(|all| all.to_str().unwrap_or_default().split("; "));
        // A short one is a setting such as a language, which replies may hold too.
        let values = cookies.filter_map(|cookie| Some(cookie.split_once('=')?.1.to_owned()));
        hidden.extend(values.filter(|value| value.len() >= SHORTEST_SESSION_ID));
        let (status, retry_after) = (response.status(), web::retry_after(&response));
        let headers = backend.read_headers(response.headers(), &hidden);
        let (body, cut) = web::read_at_most(response, limit).await;
        let body = backend.read_reply_hiding(&body, &hidden);
        Answer { status, headers, body, retry_after, cut, has_lost_token: false }
    }

    async fn session(&self, backend: &Backend, needs_csrf_token: bool) -> Result<Session> {
        let mut session = self.session.lock().await;
        let send = async |request: RequestBuilder| {
            request.send().await.map_err(|error| anyhow!(self.unreachable(error)))
        };
        if let Some(login) = backend.login.as_ref().filter(|_| !session.is_open) {
            let (request, _) = self.request(backend, Method::POST, &login.path).await?;
            let answer = self
                .read(backend, send(request.json(&login.body)).await?, MAX_LOGIN_REPLY, &session)
                .await;
            // Nothing of the reply is quoted, as it may echo the password in some encoding.
            if answer.status.as_u16() >= 400 || !answer.body["error"].is_null() {
                bail!(text!(
                    "its login failed ({status}); check `login` in the config",
                    status = answer.status.as_u16()
                ));
            }
            session.is_open = true;
        }
        if let Some(csrf) =
            backend.csrf.as_ref().filter(|_| needs_csrf_token && session.csrf_token.is_none())
        {
            let (request, _) = self.request(backend, Method::GET, &csrf.path).await?;
            let response = send(request.header(&csrf.header, "Fetch")).await?;
            let token = response.headers().get(&csrf.header).and_then(|token| token.to_str().ok());
            let Some(token) = token.filter(|token| !token.eq_ignore_ascii_case(CSRF_REQUIRED))
            else {
                session.is_open = false;
                bail!(text!(
                    "it gave no CSRF token ({status}); check `csrf` in the config",
                    status = response.status().as_u16()
                ));
            };
            session.csrf_token = Some(token.to_owned());
        }
        Ok(session.clone())
    }

    async fn token(&self, backend: &Backend) -> Result<Option<String>> {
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

    async fn forget(&self, token: &str) {
        let mut tokens = self.tokens.lock().await;
        if tokens.seen.first().is_some_and(|newest| newest == token) {
            tokens.good_until = None;
        }
    }
}

fn ends_the_session(backend: &Backend, answer: &Answer) -> bool {
    let has_expired = |login: &Login| {
        let names = [("result", answer.body.clone()), ("status", answer.status.as_u16().into())];
        let scope = Fields::from_iter(names.map(|(name, value)| (name.to_owned(), value)));
        answer.status == StatusCode::UNAUTHORIZED
            || login.expired.iter().any(|test| test.holds(&scope) == Ok(true))
    };
    let lacks_token = |csrf: &Csrf| {
        let told = text_of(&answer.headers[csrf.header.to_lowercase()]);
        answer.status == StatusCode::FORBIDDEN && told.eq_ignore_ascii_case(CSRF_REQUIRED)
    };
    backend.login.iter().any(has_expired) || backend.csrf.iter().any(lacks_token)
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
fn is_refused_certificate(error: &reqwest::Error) -> bool {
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
