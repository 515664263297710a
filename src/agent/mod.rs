//! The procedure that every alert goes through, its tools, and the policies that drive it.

mod advice;
pub mod assistant;
mod batch;
pub mod briefing;
mod explain;
mod findings;
mod follower;
mod handbook;
mod model;
mod outside;
mod policy;
mod procedure;
mod session;
mod shift;
mod together;
mod tools;
mod walk;

pub use advice::{advise, advise_on};
pub use batch::{handle_bundles, handle_together};
pub use outside::{outside_tools, use_tool};
pub use policy::Policy;
pub use procedure::{handle, preview, retry};
pub use tools::illustrate;
