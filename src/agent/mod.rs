//! The procedure that every alert goes through, its tools, and the policy that drives it.

mod builtin;
mod explain;
mod graph_tools;
mod procedure;
mod session;

pub use procedure::{Order, approve, handle, preview, retry};

/// The name that runs and the screen give the policy that needs no model.
pub const BUILT_IN: &str = "built-in";
