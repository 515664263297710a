//! The procedure that every alert goes through, its tools, and the policies that drive it.

mod act;
pub mod assistant;
mod explain;
mod follower;
mod model;
mod outside;
mod policy;
mod procedure;
mod session;
mod shift;
mod situation;
mod together;
mod tools;
mod walk;

pub use outside::{outside_tools, use_tool};
pub use policy::{BUILT_IN, Policy};
pub use procedure::{approve, handle, preview, retry, run_skill};
pub use together::handle_together;
