//! How a request is declared, and how it travels over HTTP.

use schemars::{Schema, SchemaGenerator};

use super::{Reply, Request, Role};

pub const EVENT_STREAM: &str = "/v1/stream";

pub struct Route {
    pub name: &'static str,
    /// The least that may ask for it.
    pub role: Role,
    pub read_request: fn(&[u8]) -> serde_json::Result<Request>,
    pub read_reply: fn(&[u8]) -> serde_json::Result<Reply>,
    /// Of the request and of the reply.
    pub schemas: fn(&mut SchemaGenerator) -> [Schema; 2],
}

impl Route {
    /// `AddSkills` is at `/v1/add_skills`.
    pub fn path(&self) -> String {
        let words = self.name.char_indices().map(|(at, c)| {
            if at > 0 && c.is_uppercase() { format!("_{c}") } else { c.to_string() }
        });
        format!("/v1/{}", words.collect::<String>().to_lowercase())
    }
}

/// A request that knows the type of its reply.
pub trait Ask: Into<Request> {
    type Answer;

    fn answer(reply: Reply) -> Option<Self::Answer>;
}

/// Declares each request's struct in [`ask`], its place in [`Request`] and [`Reply`], and its route.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty),* $(,)? } -> $answer:ty, $role:ident;)+) => {
        pub mod ask {
            use super::*;
            $(
                $(#[$doc])*
                #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
                #[serde(deny_unknown_fields)]
                #[schemars(inline)]
                pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }
            )+
        }

        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Request { $($name(ask::$name),)+ }

        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Reply { $($name(Box<$answer>),)+ }

        pub static ROUTES: &[Route] = &[$(Route {
            name: stringify!($name),
            role: Role::$role,
            read_request: |json| crate::support::json::read(json).map(Request::$name),
            read_reply: |json| serde_json::from_slice(json).map(Reply::$name),
            schemas: |schemas| [schemas.subschema_for::<ask::$name>(), schemas.subschema_for::<$answer>()],
        },)+];

        impl Request {
            pub fn route(&self) -> &'static Route {
                enum Place { $($name,)+ }
                &ROUTES[match self { $(Self::$name(_) => Place::$name as usize,)+ }]
            }
        }

        $(
            impl From<ask::$name> for Request {
                fn from(request: ask::$name) -> Self {
                    Self::$name(request)
                }
            }

            impl Ask for ask::$name {
                type Answer = $answer;

                fn answer(reply: Reply) -> Option<$answer> {
                    match reply {
                        Reply::$name(answer) => Some(*answer),
                        _ => None,
                    }
                }
            }
        )+
    };
}

pub(super) use requests;
