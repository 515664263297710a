//! Which skills an instance is bound to: candidate sets, binding changes and their history.

mod candidates;
mod change;
mod choice;
mod examine;
mod external;
mod filtering;
mod hindsight;
mod history;
mod impact;
mod overview;
pub mod routes;
mod selection;
mod slots;
mod standing;
mod unread;
mod unrecorded;

pub use candidates::{Assessment, Assessor, in_scope, offer, reads_of};
pub use change::Binder;
pub use examine::examine;
pub use external::ExternalChanges;
pub use hindsight::{Bindings, Occasion, Reweighed};
pub use history::changes;
pub use overview::{bindings, bound_to};
pub use routes::check as check_routes;
pub use slots::bound_skills;
pub use unrecorded::Unrecorded;
