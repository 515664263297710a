//! The server's limits, and the webhooks that lead in and out.

use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::{Size, Written};
use crate::files::MIB;
use crate::protocol::ServerLimits;
use crate::yaml::section;

section! {
    pub(super) struct ServerKeys {
        /// Requests a second for each token.
        rate: NonZeroU32 = const { NonZeroU32::new(200).unwrap() },
        max_body: Size = Size(4 * MIB),
        max_upload: Size = Size(64 * MIB),
    }
}

impl From<ServerKeys> for ServerLimits {
    fn from(keys: ServerKeys) -> Self {
        Self { rate: keys.rate, max_body: keys.max_body.0, max_upload: keys.max_upload.0 }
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
    }
}
