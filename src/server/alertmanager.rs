//! The payload of Prometheus Alertmanager's webhook, version 4.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::domain::protocol::{OutsideAlert, OutsideStatus};

/// Its other fields are about the group, and each alert repeats what matters of them.
#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(rename = "AlertmanagerNotification")]
pub struct Notification {
    alerts: Vec<Alert>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(rename = "AlertmanagerAlert")]
struct Alert {
    status: OutsideStatus,
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: Option<BTreeMap<String, String>>,
    #[serde(rename = "startsAt")]
    starts_at: Option<String>,
}

impl Notification {
    pub fn alerts(self) -> Vec<OutsideAlert> {
        let convert = |Alert { status, labels, annotations, starts_at }| OutsideAlert {
            name: labels.get("alertname").map_or("alert", String::as_str).to_owned(),
            severity: labels.get("severity").cloned(),
            summary: annotations
                .and_then(|mut notes| notes.remove("summary").or(notes.remove("description"))),
            started_at: starts_at.and_then(|text| text.try_into().ok()),
            status,
            labels,
            ..OutsideAlert::default()
        };
        self.alerts.into_iter().map(convert).collect()
    }
}
