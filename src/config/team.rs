//! The server's limits, and the webhooks that lead in and out.

use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::{Size, Written};
use crate::domain::protocol::{ServerLimits, named_enum};
use crate::support::files::MIB;
use crate::support::yaml::section;

section! {
    pub(super) struct ServerKeys {
        /// Requests a second for each token.
        rate: NonZeroU32 = const { NonZeroU32::new(200).unwrap() },
        max_body: Size = Size(4 * MIB),
        max_upload: Size = Size(64 * MIB),
        /// Event streams that may be open at once. Each console has one.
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
        /// The first whose labels an alert has decides.
        pub incoming: Vec<LabelMapping> = Vec::new(),
        pub hold: Duration = Duration::from_mins(30),
        pub outgoing: Option<Outgoing>,
    }
}

section! {
    pub struct LabelMapping {
        pub object_type: Written,
        /// One for each property of the primary key.
        pub labels: Vec<String>,
    }
}

section! {
    /// Has no `Debug`: a chat service's URL is itself the secret.
    pub struct Outgoing {
        pub url: Url,
        pub headers: HeaderMap,
        /// By default, the one that the URL's path belongs to.
        pub format: ChatService = ChatService::at(url.as_ref()),
        /// For a Feishu or DingTalk bot that demands a signature.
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
