//! How a call reaches its backend, and how a script makes its own.

mod mail;
mod script;
mod wire;

pub use script::Script;
pub use wire::Wire;
