//! Sends an order by mail, and judges what the server's answers prove.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use lettre::Message;
use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, Identity, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::timeout;
use unicode_width::UnicodeWidthStr;

use crate::config::{Address, Backend, STATE_FOLDER};
use crate::domain::machine::Reply;
use crate::domain::protocol::{Evidence, text_of};
use crate::domain::skill::recipient;
use crate::support::web;
use crate::support::words::{printable, spreadsheet, text};

const MOCK_SENDER: &str = "signalbox@mock.invalid";

/// An error means that nothing left. `may_go` is asked just before the message itself.
pub async fn send(
    root: &Path,
    backend: &Backend,
    body: &Value,
    key: &str,
    may_go: impl Fn() -> Result<()>,
) -> Result<Reply> {
    let message = compose(backend.from.as_deref().unwrap_or(MOCK_SENDER), body, key)?;
    let sent = |answer: Value| {
        Reply::new(Some(250), json!({"status": "sent", "to": body["to"], "answer": answer}))
    };
    if backend.address == Address::Mock {
        let file = Path::new(STATE_FOLDER).join("mock-mail").join(format!("{key}.eml"));
        std::fs::create_dir_all(root.join(&file).parent().unwrap_or(root))?;
        std::fs::write(root.join(&file), message.formatted())?;
        return Ok(sent(file.display().to_string().into()));
    }
    let url = backend.address.url()?;
    ensure!(
        backend.address.is_mail(),
        text!("it is no mail server; give it an smtp:// or smtps:// `url`")
    );
    let hidden = |words: String| backend.read_reply(words.as_bytes());
    let mut connection = match timeout(backend.timeout, open(root, backend, url, &message)).await {
        Ok(Ok(connection)) => connection,
        Ok(Err(error)) => {
            // The crate's errors repeat their causes.
            let mut causes = Vec::from_iter(error.chain().map(ToString::to_string));
            causes.dedup_by(|cause, above| above.contains(cause.as_str()));
            bail!(text_of(&hidden(causes.join(": "))))
        }
        Err(_) => bail!(no_reply(backend)),
    };
    may_go()?;
    // From here on the server may have the message, whatever becomes of its answer.
    let answer = match timeout(backend.timeout, connection.message(&message.formatted())).await {
        Ok(Ok(answer)) => answer.message().collect::<Vec<_>>().join(" "),
        Ok(Err(error)) if error.status().is_some() => bail!(text_of(&hidden(error.to_string()))),
        Ok(Err(error)) => {
            let cause = text_of(&hidden(error.to_string()));
            return Ok(Reply::none(Evidence::Unknown, text!("no reply ({cause})", cause)));
        }
        Err(_) => return Ok(Reply::none(Evidence::Unknown, no_reply(backend))),
    };
    timeout(backend.timeout, connection.quit()).await.ok();
    Ok(sent(hidden(answer)))
}

fn no_reply(backend: &Backend) -> crate::support::words::Text {
    text!(
        "no reply within {timeout}",
        timeout = humantime::format_duration(backend.timeout).to_string()
    )
}

/// Up to where the server waits for the message.
async fn open(
    root: &Path,
    backend: &Backend,
    url: &Url,
    message: &Message,
) -> Result<AsyncSmtpConnection> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut tls = TlsParameters::builder(host.to_owned());
    for authority in backend.tls.authorities(root)? {
        tls = tls.add_root_certificate(Certificate::from_der(authority.to_vec())?);
    }
    if let Some(pem) = backend.tls.identity(root)? {
        tls = tls.identify_with(Identity::from_pem(&pem, &pem)?);
    }
    let (is_wrapped, hello) = (url.scheme() == "smtps", ClientId::default());
    let server = (host, url.port().unwrap_or(if is_wrapped { 465 } else { 587 }));
    let wrapping = is_wrapped.then(|| tls.clone().build()).transpose()?;
    let connecting = AsyncSmtpConnection::connect_tokio1(server, None, &hello, wrapping, None);
    let mut connection = connecting.await.with_context(|| format!("{}", backend.address))?;
    if !is_wrapped && connection.can_starttls() {
        connection.starttls(tls.build()?, &hello).await?;
    }
    ensure!(
        connection.is_encrypted() || web::is_loopback(url.host_str().unwrap_or_default()),
        text!("the mail server offers no TLS; use one that does, or a relay on this machine")
    );
    if let Some(password) = url.password() {
        let [user, password] = [url.username(), password]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        connection.auth(DEFAULT_MECHANISMS, &Credentials::new(user, password)).await?;
    }
    let envelope = message.envelope();
    connection.command(Mail::new(envelope.from().cloned(), Vec::new())).await?;
    for recipient in envelope.to() {
        connection.command(Rcpt::new(recipient.clone(), Vec::new())).await?;
    }
    connection.command(Data).await?;
    Ok(connection)
}

fn compose(from: &str, body: &Value, key: &str) -> Result<Message> {
    let (from, to): (Mailbox, _) = (from.parse()?, recipient(body).map_err(anyhow::Error::msg)?);
    let (header, rows) = table(&body["table"]);
    let text = format!("{}\n\n{}", text_of(&body["text"]).trim_end(), set_out(&header, &rows));
    let mut parts = MultiPart::mixed().singlepart(SinglePart::plain(text));
    if !rows.is_empty() {
        let csv = ContentType::parse("text/csv; charset=utf-8")?;
        let lines = spreadsheet(&header, rows.into_iter())?;
        parts = parts.singlepart(Attachment::new("order.csv".to_owned()).body(lines, csv));
    }
    let id = format!("<{key}@{}>", from.email.domain());
    let subject = printable(&text_of(&body["subject"])).into_owned();
    Ok(Message::builder()
        .from(from)
        .to(to)
        .subject(subject)
        .message_id(Some(id))
        .multipart(parts)?)
}

/// The first row's names are the header.
fn table(rows: &Value) -> (Vec<String>, Vec<Vec<String>>) {
    let header =
        Vec::from_iter(rows[0].as_object().into_iter().flat_map(|row| row.keys().cloned()));
    let cells =
        |row: &Value| header.iter().map(|name| printable(&text_of(&row[name])).into()).collect();
    let rows = rows.as_array().into_iter().flatten().map(cells).collect();
    (header, rows)
}

fn set_out(header: &[String], rows: &[Vec<String>]) -> String {
    let all = || [header].into_iter().chain(rows.iter().map(Vec::as_slice));
    let width = |place: usize| all().map(|row| row[place].width()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..header.len()).map(width));
    let padded = |(cell, width): (&String, &usize)| {
        format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
    };
    let line = |row: &[String]| {
        format!("{}\n", String::from_iter(row.iter().zip(&widths).map(padded)).trim_end())
    };
    all().map(line).collect()
}
