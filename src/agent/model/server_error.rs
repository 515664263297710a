//! Reads a model server's error, in the shapes that the providers give it.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;

use crate::domain::protocol::text_of;

/// What OpenAI and Anthropic call errors that pass, where they give no number.
const PASSING: [&str; 5] =
    ["server_error", "api_error", "overloaded_error", "rate_limit_error", "rate_limit_exceeded"];

pub struct ServerError<'b> {
    body: &'b Value,
}

pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

impl<'b> ServerError<'b> {
    /// Gemini wraps its error in a list.
    pub fn of(body: &'b Value) -> Self {
        Self { body: body.get(0).unwrap_or(body) }
    }

    /// One that came after the status 200, in place of the answer or in the middle of it.
    pub fn within(chunk: &'b Value) -> Option<Self> {
        Some(Self::of(chunk)).filter(|found| !found.body["error"].is_null())
    }

    pub fn message(&self) -> String {
        let body = self.body;
        let message = [&body["error"]["message"], &body["error"], &body["message"], body]
            .into_iter()
            .find(|part| !part.is_null());
        message.map(text_of).unwrap_or_default().chars().take(300).collect()
    }

    /// By the status that it would have had, or else by its name.
    pub fn is_passing(&self) -> bool {
        let [code, kind] = ["code", "type"].map(|field| text_of(&self.body["error"][field]));
        let is_named = [&code, &kind].iter().any(|name| PASSING.contains(&name.as_str()));
        code.parse().map_or(is_named, is_passing)
    }

    /// Google's `RetryInfo`, such as `4.2s`, which comes in place of a Retry-After header.
    pub fn pause(&self) -> Option<Duration> {
        let details = self.body["error"]["details"].as_array()?;
        let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse::<f64>().ok()?.ceil()).ok()
    }
}
