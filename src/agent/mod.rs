//! The procedure that every alert goes through, its tools, and the policies that drive it.

pub mod assistant;
mod batch;
mod explain;
mod findings;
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

pub use batch::{handle_bundles, handle_together};
pub use outside::{outside_tools, use_tool};
pub use policy::Policy;
pub use procedure::{handle, preview, retry};
pub use tools::illustrate;
