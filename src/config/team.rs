//! The server's limits, and the webhooks that lead in and out.

use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::json;

use super::{Size, Written};
use crate::domain::protocol::{ServerLimits, named_enum};
use crate::support::files::MIB;
use crate::support::yaml::section;

section! {
    pub(super) struct ServerKeys {
        /// Requests a second for each token. Each server counts its own, and attached commands wait
        /// and try again.
        rate: NonZeroU32 = const { NonZeroU32::new(200).unwrap() },
        /// The largest body of a request.
        max_body: Size = Size(4 * MIB),
        /// The largest body for `bind` and for files. A file counts in base64, which is a third
        /// larger.
        max_upload: Size = Size(64 * MIB),
        /// The most open event streams, of which each console has one.
        max_streams: u32 as NonZeroU32 = 256,
    }
}

impl From<ServerKeys> for ServerLimits {
    fn from(keys: ServerKeys) -> Self {
        Self {
            rate: keys.rate,
            max_body: keys.max_body.0,
            max_upload: keys.max_upload.0,
            max_streams: keys.max_streams,
        }
    }
}

section! {
    pub struct Webhooks {
        /// A list, whose first entry with an alert's labels finds its instance.
        pub incoming: Vec<LabelMapping> = Vec::new(),
        /// Firing again this soon is the same alert.
        pub hold: Duration = Duration::from_mins(30),
        /// Where messages for the team go.
        pub outgoing: Option<Outgoing>,
    }
}

section! {
    pub struct LabelMapping {
        /// The instance's type.
        pub object_type: Written,
        /// One label for each part of its primary key.
        pub labels: Vec<String>,
    }
}

section! {
    /// Has no `Debug`: a chat service's URL is itself the secret.
    pub struct Outgoing {
        /// The address to post to.
        pub url: Url,
        /// More headers for each message.
        pub headers: HeaderMap,
        /// The chat service. `slack` also serves Mattermost and your own programs. Default: told
        /// from the URL's path.
        #[key(schema = json!({"default": null}))]
        pub format: ChatService = ChatService::at(url.as_ref()),
        /// The key of a Feishu or DingTalk bot that demands a signature.
        pub secret: Option<String>,
    }
}

named_enum! {
    ChatService {
        /// Also Mattermost, and programs.
        Slack = "slack",
        Feishu = "feishu",
        DingTalk = "dingtalk",
        WeCom = "wecom",
    }
}

impl ChatService {
    fn at(url: Option<&Url>) -> Self {
        match url.map_or("", Url::path) {
            "/robot/send" => Self::DingTalk,
            "/cgi-bin/webhook/send" => Self::WeCom,
            path if path.starts_with("/open-apis/bot/") => Self::Feishu,
            _ => Self::Slack,
        }
    }
}
