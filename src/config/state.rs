//! Where Signalbox keeps its own record.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use regex::{NoExpand, Regex};
use reqwest::Url;

use super::{STATE_FOLDER, SourceAddress};
use crate::support::words::tr;
use crate::support::yaml::Node;

pub(super) const DEFAULT_LEASE: Duration = Duration::from_secs(15);

/// Has no `Debug`, and its `Display` leaves the password out.
#[derive(Clone)]
pub enum StateAddress {
    Sqlite(PathBuf),
    /// A process that is silent for `lease` counts as dead.
    Postgres {
        url: Url,
        lease: Duration,
    },
}

impl StateAddress {
    pub(super) fn new(root: &Path, address: Option<&Node>, lease: Option<&Node>) -> Self {
        let lease = lease.and_then(|node| {
            let is_sensible = |lease: &Duration| (1..=3600).contains(&lease.as_secs());
            node.accept(
                Some(node.duration()?)
                    .filter(is_sensible)
                    .ok_or_else(|| tr!("give it from 1s to 1h")),
            )
        });
        let address =
            address.and_then(|node| node.accept(Self::parse(root, &node.setting()?, lease)));
        address.unwrap_or_else(|| Self::Sqlite(root.join(STATE_FOLDER).join("state.db")))
    }

    /// The error never quotes the URL.
    pub fn parse(root: &Path, text: &str, lease: Option<Duration>) -> Result<Self, String> {
        match SourceAddress::parse(root, text) {
            Ok(SourceAddress::Sqlite(file)) => Ok(Self::Sqlite(file)),
            Ok(SourceAddress::Postgres(url)) => {
                Ok(Self::Postgres { url, lease: lease.unwrap_or(DEFAULT_LEASE) })
            }
            _ => Err(tr!(
                "expected a SQLite file, written as `sqlite:PATH`, or `postgres://USER:PASSWORD@HOST/DATABASE`; \
                      percent-encode any @ / # or ? in the password"
            )),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite(file) = self { Some(file) } else { None }
    }
}

impl fmt::Display for StateAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => file.display().fmt(f),
            Self::Postgres { url, .. } => SourceAddress::Postgres(url.clone()).fmt(f),
        }
    }
}

/// The config's text with `state` set to `url`, and its comments as they were.
pub fn with_state(config: &str, url: &str) -> Result<String> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^state *:[^\r\n]*").expect("a fixed pattern"));
    let line = format!("state: {}", serde_json::Value::from(url));
    let edited = if LINE.is_match(config) {
        LINE.replace(config, NoExpand(&line)).into_owned()
    } else {
        format!("{config}\n{line}\n")
    };
    let read_back =
        serde_yaml::from_str::<serde_yaml::Value>(edited.trim_start_matches('\u{feff}'));
    ensure!(
        read_back.is_ok_and(|read| read["state"].as_str() == Some(url)),
        "`state` cannot be rewritten in {}; put it on one line of its own",
        super::FILE
    );
    Ok(edited)
}
