//! The event stream: the log from where the follower left off, and notices as they come.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::door::{HttpError, Visit};
use crate::domain::protocol::{Notice, ask};

const PING_EVERY: Duration = Duration::from_secs(1);
/// A burst of commits costs one look at the log this often.
const LOOK_AT_MOST_EVERY: Duration = Duration::from_millis(25);
/// A follower that has stalled holds this many events in memory, twice at most.
const PAGE: u8 = 32;

#[derive(Deserialize)]
struct Parameters {
    after: Option<i64>,
    /// False for notices alone.
    logged: Option<bool>,
}

pub async fn stream(visit: Visit) -> Result<Response, HttpError> {
    let bad = |why: String| HttpError::new(StatusCode::BAD_REQUEST, why);
    let Query(Parameters { after, logged }) =
        Query::try_from_uri(&visit.head.uri).map_err(|error| bad(error.body_text()))?;
    let mut resumed = None;
    if let Some(id) = visit.head.headers.get("last-event-id") {
        let id = id.to_str().ok().and_then(|id| id.trim().parse().ok());
        resumed = Some(id.ok_or_else(|| bad("Last-Event-ID must be an event's id".to_owned()))?);
    }
    let after =
        visit.client.ask(ask::Events { after: resumed.or(after), limit: Some(0) }).await?.next;

    let Ok(place) = Arc::clone(&visit.server.streams).try_acquire_owned() else {
        let limit = visit.server.limits.max_streams;
        let why = format!(
            "the server has its limit of {limit} event streams; close one, or raise `server.max_streams`"
        );
        // Left open, the refused connections would use up the files that the limit spares.
        let headers = [(header::CONNECTION, "close"), (header::RETRY_AFTER, "5")];
        return Ok((headers, HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why)).into_response());
    };
    let (outlet, mut queue) = mpsc::channel(PAGE.into());
    tokio::spawn(async move {
        tokio::select! {
            _ = feed(&visit, Some(after).filter(|_| logged != Some(false)), &outlet) => {}
            () = visit.server.stopping() => {}
            () = outlet.closed() => {}
        }
    });
    let events = futures::stream::poll_fn(move |context| {
        let _held_until_it_ends = &place;
        queue.poll_recv(context).map(|event| event.map(Ok::<_, Infallible>))
    });
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events)).into_response())
}

/// An error ends the stream, and the follower comes back with the last id that it saw.
async fn feed(visit: &Visit, mut after: Option<i64>, outlet: &mpsc::Sender<Event>) -> Result<()> {
    let mut notices = visit.client.notices();
    let mut notice = Some(Notice::Changed);
    loop {
        require_token(visit).await?;
        while let Some(position) = after {
            let page = visit.client.ask(ask::Events { after, limit: Some(PAGE.into()) }).await?;
            if !page.events.is_empty() {
                require_token(visit).await?;
            }
            for event in &page.events {
                let sent = Event::default().id(event.id.to_string()).event(event.kind.as_str());
                outlet.send(sent.json_data(event)?).await?;
            }
            after = Some(page.next);
            if page.next == position {
                break;
            }
        }
        let event = match &notice {
            Some(notice) => Event::default().event("notice").json_data(notice)?,
            None => Event::default().event("ping").data("{}"),
        };
        // With its id, so that a follower who has seen no event yet still resumes from here.
        outlet.send(after.into_iter().fold(event, |event, id| event.id(id.to_string()))).await?;
        if notice == Some(Notice::Changed) {
            sleep(LOOK_AT_MOST_EVERY).await;
        }
        let heard = timeout(PING_EVERY, notices.recv()).await;
        notice = heard.ok().map(|notice| notice.unwrap_or(Notice::Changed));
        while notice == Some(Notice::Changed) && !notices.is_empty() {
            match notices.try_recv() {
                Ok(Notice::Changed) | Err(_) => {}
                Ok(other) => {
                    outlet.send(Event::default().event("notice").json_data(other)?).await?
                }
            }
        }
    }
}

async fn require_token(visit: &Visit) -> Result<()> {
    visit.server.client.on_behalf_of(&visit.token).await?.map(drop).context("the token was revoked")
}
