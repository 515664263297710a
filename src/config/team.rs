//! The server's limits, and the webhooks that lead in and out.

use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::read::setting;
use super::{Size, Written, backends};
use crate::files::MIB;
use crate::protocol::ServerLimits;
use crate::yaml::Node;

pub fn server_limits(node: Option<Node>) -> ServerLimits {
    let node = node.inspect(|node| node.only_keys(&["rate", "max_body", "max_upload"]));
    let get = |key| node.as_ref()?.get(key);
    let size = |key| {
        get(key).and_then(|node| node.accept(setting(&node)?.parse::<Size>())).map(|size| size.0)
    };
    ServerLimits {
        rate: get("rate")
            .and_then(|rate| rate.parse())
            .unwrap_or(const { NonZeroU32::new(200).unwrap() }),
        max_body: size("max_body").unwrap_or(4 * MIB),
        max_upload: size("max_upload").unwrap_or(64 * MIB),
    }
}

pub struct Webhooks {
    /// The first whose labels an alert has decides.
    pub incoming: Vec<LabelMapping>,
    pub hold: Duration,
    pub outgoing: Option<Outgoing>,
}

pub struct LabelMapping {
    pub object_type: Written,
    /// One for each property of the primary key.
    pub labels: Vec<String>,
}

/// Has no `Debug`: a chat service's URL is itself the secret.
pub struct Outgoing {
    pub url: Url,
    pub headers: HeaderMap,
}

impl Webhooks {
    pub(super) fn read(node: Option<Node>) -> Self {
        let node = node.inspect(|node| node.only_keys(&["incoming", "hold", "outgoing"]));
        let get = |key| node.as_ref()?.get(key);
        Self {
            incoming: get("incoming")
                .iter()
                .flat_map(Node::items)
                .filter_map(|node| mapping(&node))
                .collect(),
            hold: get("hold").and_then(|hold| hold.duration()).unwrap_or(Duration::from_mins(30)),
            outgoing: get("outgoing").and_then(|node| outgoing(&node)),
        }
    }
}

fn mapping(node: &Node) -> Option<LabelMapping> {
    node.only_keys(&["object_type", "labels"]);
    let (object_type, labels) = (node.require("object_type"), node.require("labels")?);
    let object_type =
        object_type.and_then(|node| Some(Written { text: setting(&node)?, line: node.line() }))?;
    Some(LabelMapping { object_type, labels: labels.items().iter().filter_map(setting).collect() })
}

fn outgoing(node: &Node) -> Option<Outgoing> {
    node.only_keys(&["url", "headers"]);
    Some(Outgoing { url: web_address(&node.require("url")?)?, headers: backends::headers(node) })
}

pub(super) fn web_address(node: &Node) -> Option<Url> {
    let url =
        Url::parse(&setting(node)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    node.accept(url.ok_or("expected an http:// or https:// address"))
}
