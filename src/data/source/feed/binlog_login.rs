//! Logs the binary log's client in as sqlx logs the reader in, from the same URL.

use std::path::PathBuf;

use anyhow::Result;
use mysql_async::{ClientIdentity, Conn, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use reqwest::Url;

pub async fn connect(url: &Url) -> Result<Conn> {
    let url = &crate::support::database::with_tls_mode(url);
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = if url.username().is_empty() { "root" } else { url.username() };
    let options = OptsBuilder::default()
        .ip_or_hostname(url.host_str().unwrap_or_default().trim_matches(['[', ']']))
        .tcp_port(url.port().unwrap_or(3306))
        .socket(option(url, &["socket"]))
        .user(Some(decoded(user)))
        .pass(url.password().map(decoded))
        .prefer_socket(false);
    let mode =
        option(url, &["ssl-mode", "sslmode"]).unwrap_or("preferred".to_owned()).to_lowercase();
    if mode == "disabled" {
        return Ok(Conn::new(options).await?);
    }
    match Conn::new(options.clone().ssl_opts(tls(url, &mode))).await {
        Err(mysql_async::Error::Driver(_)) if mode == "preferred" => Ok(Conn::new(options).await?),
        other => Ok(other?),
    }
}

fn option(url: &Url, names: &[&str]) -> Option<String> {
    url.query_pairs()
        .find(|(name, _)| names.contains(&name.as_ref()))
        .map(|(_, value)| value.into_owned())
}

fn tls(url: &Url, mode: &str) -> SslOpts {
    let file = |names: [&str; 2]| option(url, &names).map(|file| PathBuf::from(file).into());
    let verifies = mode.starts_with("verify");
    let mut roots = Vec::from_iter(file(["ssl-ca", "sslca"]));
    if verifies {
        roots.extend(
            crate::support::web::system_certificates().iter().map(|root| root.to_vec().into()),
        );
    }
    let identity = file(["ssl-cert", "sslcert"]).zip(file(["ssl-key", "sslkey"]));
    SslOpts::default()
        .with_root_certs(roots)
        .with_disable_built_in_roots(true)
        .with_client_identity(identity.map(|(chain, key)| ClientIdentity::new(chain, key)))
        .with_danger_accept_invalid_certs(!verifies)
        .with_danger_skip_domain_validation(mode != "verify_identity")
}
