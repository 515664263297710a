//! A language model as the policy. It proposes; the gate decides, and the record says what happened.

mod chat;
mod conversation;
pub mod guided;
mod loading;
mod meter;
mod react;
mod reply;
mod tool_loop;

pub use chat::Chat;
pub use conversation::{Conversation, Interruption};
pub use guided::Answer;
pub use react::RunTools;
pub use tool_loop::{Tools, converse, functions};
