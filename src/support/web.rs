//! What every outgoing HTTP call shares, to a backend or to a model.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use reqwest::{Client, ClientBuilder, Response, Url, header};

use crate::support::watchdog::CONNECT_WITHIN;

/// Some firewalls refuse a request that has none.
const USER_AGENT: &str = concat!("signalbox/", env!("CARGO_PKG_VERSION"));

pub fn crypto() -> rustls::crypto::CryptoProvider {
    #[expect(deprecated, reason = "only aws-lc has post-quantum keys, and it is slow to build")]
    rustls::crypto::ring::default_provider()
}

/// Those that rustls can use.
pub fn system_certificates() -> Vec<rustls::pki_types::CertificateDer<'static>> {
    let mut certificates = rustls_native_certs::load_native_certs().certs;
    certificates
        .retain(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_ok());
    certificates
}

/// A redirect or a silent retry would be a second call that nobody recorded, so there are none.
pub fn client_for(base: &Url) -> ClientBuilder {
    // reqwest panics if no provider is installed.
    crypto().install_default().ok();
    let mut builder = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_WITHIN)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_idle_timeout(Duration::from_secs(1));
    if base.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if base.host_str().is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    builder
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// `path` under `base`, which it may not climb out of.
pub fn below(base: &Url, path: &str) -> Result<Url> {
    let prefix = format!("{}/", base.as_str().trim_end_matches('/'));
    let url = Url::parse(&format!("{prefix}{}", path.strip_prefix('/').unwrap_or(path))).ok();
    url.filter(|url| url.as_str().starts_with(&prefix))
        .context("the path leads outside the backend's address")
}

/// One of a model server's routes. `base` may be the route already, and keeps its query.
pub fn route(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if !base.path().ends_with(path) {
        url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    }
    url
}

/// Seconds, or an HTTP date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    value
        .trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| httpdate::parse_http_date(value).ok().map(until))
}

/// The body as far as it came, and what cut it short: `None` inside stands for `limit`.
pub async fn read_at_most(
    mut response: Response,
    limit: usize,
) -> (Vec<u8>, Option<Option<reqwest::Error>>) {
    let mut body = Vec::new();
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) if body.len() + chunk.len() <= limit => body.extend(chunk),
            Ok(Some(_)) => return (body, Some(None)),
            Ok(None) => return (body, None),
            Err(error) => return (body, Some(Some(error))),
        }
    }
}

pub async fn read_whole(response: Response, limit: usize) -> Result<Vec<u8>> {
    match read_at_most(response, limit).await {
        (body, None) => Ok(body),
        (_, Some(None)) => bail!("its answer is over the limit of {} KiB", limit >> 10),
        (_, Some(Some(error))) => bail!("its answer broke off: {}", cause(error)),
    }
}

/// Without the URL, which may hold a password.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

pub fn host_and_port(url: &Url) -> String {
    format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or_default()
    )
}
