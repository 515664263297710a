//! How a call reaches its backend, and how a script makes its own.

mod access;
mod mail;
mod script;
mod wire;

pub use script::Script;
pub use wire::Wire;
