//! Front ends for programs.

pub mod mcp;
