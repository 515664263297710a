//! A language model as the policy. It proposes; the gate decides, and the record says what happened.

mod chat;
mod conversation;
pub mod guided;
mod loading;
mod meter;
pub mod react;
mod reply;

pub use chat::Chat;
pub use conversation::{Conversation, Interruption};
