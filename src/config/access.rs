//! How a backend is logged in to, beyond fixed headers.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, ClientBuilder, Identity, Url};

use crate::files;
use crate::protocol::named_enum;
use crate::yaml::section;

section! {
    /// Has no `Debug`, so that its secret cannot stray into a message.
    #[derive(Clone)]
    pub struct OAuth2 {
        pub token_url: Url,
        pub client_id: String,
        pub client_secret: String,
        pub scope: Option<String>,
        pub audience: Option<String>,
        /// Where the id and the secret go.
        pub auth: ClientAuth = ClientAuth::Basic,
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
    #[derive(Clone)]
    pub struct Tls {
        /// Certificates to trust, beside the system's.
        ca: Option<super::Written>,
        /// The client's certificate, and any that it is chained to.
        cert: Option<super::Written>,
        /// Its private key, unless that is in the same file.
        #[key(goes_with = Some("cert"))]
        key: Option<super::Written>,
    }
}

impl Tls {
    pub fn line(&self) -> Option<usize> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten().map(|own| own.line).min()
    }

    pub fn apply(&self, root: &Path, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        let read = |path: &super::Written| files::read(&root.join(&path.text), files::MIB);
        if let Some(ca) = &self.ca {
            let certificates = Certificate::from_pem_bundle(&read(ca)?).unwrap_or_default();
            ensure!(!certificates.is_empty(), "`tls.ca` holds no certificate; give a PEM file");
            builder = builder.tls_certs_merge(certificates);
        }
        let mut pem = Vec::new();
        for path in self.cert.iter().chain(&self.key) {
            pem.extend(read(path)?);
            pem.push(b'\n');
        }
        if !pem.is_empty() {
            let identity = Identity::from_pem(&pem).ok().context(
                "`tls.cert` and `tls.key` must hold a certificate and its key, as PEM with no passphrase",
            )?;
            builder = builder.identity(identity);
        }
        Ok(builder)
    }
}
