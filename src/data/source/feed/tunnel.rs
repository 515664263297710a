//! TLS for PostgreSQL's replication client, which connects to a socket here in plain text.
//!
//! The client's own TLS would build in a second TLS provider. With sqlx's, an `sslmode` also means
//! the same for the stream as for every other connection to the source.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anyhow::{Context as _, Result, bail};
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx_core::net::tls::{self, CertificateInput};
use sqlx_core::net::{Socket, SocketIntoBox};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use crate::support::words::tr;

/// PostgreSQL's SSLRequest message: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// The host and port for one plain connection: a tunnel's, or the server's if TLS is not used.
pub async fn address(url: &Url, options: &PgConnectOptions) -> Result<(String, u16)> {
    if let Some(folder) = options.get_socket() {
        return Ok((folder.display().to_string(), options.get_port()));
    }
    match connect_with_tls(url, options).await? {
        Some(server) => listen(server).await.context("cannot open a local socket for TLS"),
        None => Ok((options.get_host().to_owned(), options.get_port())),
    }
}

async fn connect_with_tls(url: &Url, options: &PgConnectOptions) -> Result<Option<Encrypted>> {
    let mode = options.get_ssl_mode();
    let host = options.get_host().trim_matches(['[', ']']);
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return Ok(None);
    }
    let mut server = TcpStream::connect((host, options.get_port())).await?;
    server.set_nodelay(true)?;
    server.write_all(&SSL_REQUEST).await?;
    match server.read_u8().await? {
        b'S' => {}
        b'N' if matches!(mode, PgSslMode::Prefer) => return Ok(None),
        _ => bail!(tr!("the server does not offer TLS")),
    }

    let root = certificate(url, &["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
    let client = certificate(url, &["sslcert", "ssl-cert"], "PGSSLCERT");
    let key = certificate(url, &["sslkey", "ssl-key"], "PGSSLKEY");
    let connector = tls::connector(tls::TlsConfig {
        accept_invalid_certs: !matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull),
        accept_invalid_hostnames: !matches!(mode, PgSslMode::VerifyFull),
        root_cert_path: root.as_ref(),
        client_cert_path: client.as_ref(),
        client_key_path: key.as_ref(),
    })
    .await?;
    Ok(Some(Encrypted(tls::handshake(server, host, &connector, SocketIntoBox).await?)))
}

/// Looks where sqlx does, whose options do not tell what they found.
fn certificate(url: &Url, parameters: &[&str], variable: &str) -> Option<CertificateInput> {
    match url.query_pairs().find(|(name, _)| parameters.contains(&name.as_ref())) {
        Some((_, file)) => Some(CertificateInput::File(file.as_ref().into())),
        None => std::env::var(variable).ok().map(CertificateInput::from),
    }
}

/// Only this user may enter the socket's folder, as a client certificate may have opened `server`.
#[cfg(unix)]
async fn listen(mut server: Encrypted) -> Result<(String, u16)> {
    use std::os::unix::fs::PermissionsExt;

    let private = std::fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir()?;
    let listener = tokio::net::UnixListener::bind(folder.path().join(".s.PGSQL.5432"))?;
    let host = folder.path().display().to_string();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await?;
        drop((listener, folder));
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    });
    Ok((host, 5432))
}

#[cfg(not(unix))]
async fn listen(mut server: Encrypted) -> Result<(String, u16)> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await?;
        drop(listener);
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    });
    Ok(("127.0.0.1".to_owned(), port))
}

/// sqlx's TLS socket as a tokio stream.
struct Encrypted(Box<dyn Socket>);

impl AsyncRead for Encrypted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            match self.0.try_read(&mut buffer.initialize_unfilled()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    ready!(self.0.poll_read_ready(context))?;
                }
                read => return Poll::Ready(read.map(|count| buffer.advance(count))),
            }
        }
    }
}

impl AsyncWrite for Encrypted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // An empty buffer always has room.
        ready!(self.0.poll_flush(context))?;
        Poll::Ready(self.0.try_write(bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_shutdown(context)
    }
}
