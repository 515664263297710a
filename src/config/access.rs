//! How a backend is logged in to, beyond fixed headers.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use reqwest::{ClientBuilder, Url};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use serde_json::{Value, json};

use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::protocol::named_enum;
use crate::support::files;
use crate::support::trust::Trust;
use crate::support::words::tr;
use crate::support::yaml::{FromYaml, Later, Node, section};

fn bad_identity() -> String {
    tr!("`tls.cert` and `tls.key` must hold a certificate and its key, as PEM with no passphrase")
}

section! {
    /// Has no `Debug`, so that its secret cannot stray into a message.
    #[derive(Clone)]
    pub struct OAuth2 {
        /// Where the token is fetched.
        pub token_url: Url,
        /// The client's id.
        pub client_id: String,
        /// The client's secret.
        pub client_secret: String,
        /// The scope to ask for.
        pub scope: Option<String>,
        /// The audience to ask for.
        pub audience: Option<String>,
        /// Where the id and secret go. `basic` is HTTP Basic, and `body` is the form.
        pub auth: ClientAuth = ClientAuth::Basic,
    }
}

/// A request that is answered with a cookie. It has no `Debug`, as its body holds a password.
#[derive(Clone)]
pub struct Login {
    pub path: String,
    pub body: Value,
    /// The texts of the body that come from the environment, or go by a secret's name.
    pub secrets: Vec<String>,
    pub expired: Option<Arc<Expr>>,
}

section! {
    struct LoginKeys<'d> {
        /// The path to post to.
        path: String,
        /// What is posted, as JSON.
        #[key(schema = json!({"type": "object"}))]
        body: Later<'d, String>,
        /// A condition on `result` and `status` that means the session is over, as a 401 does.
        expired: Option<WrittenExpr<'d>>,
    }
}

impl FromYaml<'_> for Login {
    fn read(node: &Node) -> Option<Self> {
        let LoginKeys { path, body, expired } = LoginKeys::read(node)?;
        let names = [("result", Shape::Any), ("status", Shape::Number)];
        let scope = Shapes::from(names.map(|(name, shape)| (name.to_owned(), shape)));
        let expired = expired.and_then(|test| test.compile(&scope, &Shape::Boolean)).map(Arc::new);
        let mut secrets = Vec::new();
        Some(Self { path, body: filled_in("", &body, &mut secrets), secrets, expired })
    }

    fn schema() -> Value {
        LoginKeys::schema()
    }
}

fn filled_in(name: &str, node: &Node, secrets: &mut Vec<String>) -> Value {
    match node.json().unwrap_or_default() {
        Value::Object(_) => (node.entries().into_iter())
            .map(|(name, child)| (name.clone(), filled_in(&name, &child, secrets)))
            .collect(),
        Value::Array(_) => node.items().iter().map(|item| filled_in(name, item, secrets)).collect(),
        Value::String(written) => {
            let text = node.setting().unwrap_or_default();
            if written.contains("${") || name.to_lowercase().contains("pass") {
                secrets.push(text.clone());
            }
            text.into()
        }
        other => other,
    }
}

section! {
    /// A token that every call but a GET must bring, as SAP's OData services ask.
    #[derive(Clone)]
    pub struct Csrf {
        /// The path that gives the token. It gets a GET with `Fetch` in the header.
        pub path: String,
        /// The header that carries it.
        pub header: String = "X-CSRF-Token".to_owned(),
    }
}

named_enum! {
    ClientAuth {
        Basic = "basic",
        Body = "body",
    }
}

section! {
    /// PEM files, by their paths from the workspace.
    #[derive(Clone, Default)]
    pub struct Tls {
        /// A PEM file of certificates to trust beside the system's. It may be the server's own
        /// self-signed certificate.
        ca: Option<super::Written>,
        /// A PEM file with the client's certificate and its chain.
        cert: Option<super::Written>,
        /// Its private key, unless that is in `cert`.
        #[key(goes_with = Some("cert"))]
        key: Option<super::Written>,
    }
}

impl Tls {
    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten().map(|path| path.text.as_str())
    }

    pub fn line(&self) -> Option<usize> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten().map(|path| path.line).min()
    }

    pub fn apply(&self, root: &Path, builder: ClientBuilder) -> Result<ClientBuilder> {
        if self.line().is_none() {
            return Ok(builder);
        }
        Ok(builder.tls_backend_preconfigured(self.client_config(root)?))
    }

    pub fn client_config(&self, root: &Path) -> Result<rustls::ClientConfig> {
        let builder =
            rustls::ClientConfig::builder_with_provider(crate::support::web::crypto().into())
                .with_safe_default_protocol_versions()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Trust::new(self.authorities(root)?)?));
        let Some(pem) = self.identity(root)? else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(&pem).ok().with_context(bad_identity)?;
        let chain = CertificateDer::pem_slice_iter(&pem).flatten().collect();
        builder.with_client_auth_cert(chain, key).ok().with_context(bad_identity)
    }

    pub fn authorities(&self, root: &Path) -> Result<Vec<CertificateDer<'static>>> {
        let Some(ca) = &self.ca else { return Ok(Vec::new()) };
        let pem = files::read(&root.join(&ca.text), files::MIB)?;
        let certificates: Vec<_> =
            CertificateDer::pem_slice_iter(&pem).map_while(Result::ok).collect();
        ensure!(!certificates.is_empty(), tr!("`tls.ca` holds no certificate; give a PEM file"));
        Ok(certificates)
    }

    /// The client's certificates and key, as PEM.
    pub fn identity(&self, root: &Path) -> Result<Option<Vec<u8>>> {
        let mut pem = Vec::new();
        for path in self.cert.iter().chain(&self.key) {
            pem.extend(files::read(&root.join(&path.text), files::MIB)?);
            pem.push(b'\n');
        }
        Ok(Some(pem).filter(|pem| !pem.is_empty()))
    }
}
