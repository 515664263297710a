//! Prometheus's text format. Every label value is one of Signalbox's own words, so none needs escaping.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::domain::protocol::{Time, ask};
use crate::engine::client::Client;

/// By route and status.
#[derive(Default)]
pub struct Traffic(Mutex<BTreeMap<(String, u16), Totals>>);

#[derive(Clone, Default)]
struct Totals {
    requests: f64,
    seconds: f64,
}

impl Traffic {
    pub fn count(&self, route: &str, status: u16, took: Duration) {
        let mut totals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let totals = totals.entry((route.to_owned(), status)).or_default();
        totals.requests += 1.0;
        totals.seconds += took.as_secs_f64();
    }
}

pub async fn exposition(client: &Client, traffic: &Traffic) -> Result<String> {
    let (status, tallies) = (client.ask(ask::Status {}).await?, client.ask(ask::Tallies {}).await?);
    let traffic = traffic.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let one = |value: f64| vec![(String::new(), value)];
    let flag = |is_set: bool| one(u8::from(is_set).into());
    let by = |label: &str, counts: &BTreeMap<String, i64>| {
        counts
            .iter()
            .map(|(name, count)| (format!("{{{label}=\"{name}\"}}"), *count as f64))
            .collect()
    };
    let requests = |pick: fn(&Totals) -> f64| {
        traffic
            .iter()
            .map(|((route, status), totals)| {
                (format!("{{route=\"{route}\",status=\"{status}\"}}"), pick(totals))
            })
            .collect()
    };
    let (stream, dispatch) = (status.stream.as_ref(), &status.dispatch);
    let families = [
        ("alerts", "Unresolved alerts.", by("state", &tallies.alerts)),
        ("alert_stages", "Unresolved alerts, by stage.", by("stage", &tallies.stages)),
        ("alerts_attention", "Alerts that need attention.", by("attention", &tallies.attention)),
        ("runs", "Runs on record, by their present outcome.", by("outcome", &tallies.runs)),
        ("runs_waiting", "Runs that wait on a person.", one(status.waiting as f64)),
        ("snapshot_version", "The snapshot in use.", one(status.snapshot as f64)),
        (
            "snapshot_age_seconds",
            "Time since it was taken.",
            one(Time::now().since(status.snapshot_at).as_secs_f64()),
        ),
        (
            "stream_connected",
            "Whether the source's stream is followed.",
            stream.map(|stream| flag(stream.connected)).unwrap_or_default(),
        ),
        (
            "stream_lag_seconds",
            "From the last change's commit to its snapshot.",
            stream.and_then(|stream| Some(one(stream.lag_ms? as f64 / 1e3))).unwrap_or_default(),
        ),
        (
            "dispatch_held",
            "Whether automatic dispatch is paused or held back.",
            flag(dispatch.paused || !dispatch.held.is_empty()),
        ),
        (
            "warnings",
            "Standing warnings, as `status` lists them.",
            one(status.warnings.len() as f64),
        ),
        (
            "http_requests_total",
            "Requests that this server answered.",
            requests(|all| all.requests),
        ),
        ("http_request_seconds_total", "The time that they took.", requests(|all| all.seconds)),
    ];
    let family = |(name, help, samples): (&str, &str, Vec<(String, f64)>)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let samples: String = samples
            .iter()
            .map(|(labels, value)| format!("signalbox_{name}{labels} {value}\n"))
            .collect();
        format!("# HELP signalbox_{name} {help}\n# TYPE signalbox_{name} {kind}\n{samples}")
    };
    Ok(families.map(family).concat())
}
