//! The rules, with no database and no network: what is said, worked out, allowed and decided.

pub mod bkn;
pub mod expr;
pub mod gate;
pub mod ledger;
pub mod machine;
pub mod projection;
#[cfg(test)]
pub mod proof;
pub mod protocol;
pub mod skill;
