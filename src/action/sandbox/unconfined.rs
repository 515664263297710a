//! Stands in for `confine` on systems other than Linux.

use anyhow::Result;
use tokio::process::Command;

use super::Bounds;
use crate::support::words::{Text, text};

pub fn gaps() -> Vec<Text> {
    vec![text!("your files, the network or using any amount of memory (that needs Linux)")]
}

pub fn apply(_: &mut Command, _: &Bounds) -> Result<()> {
    Ok(())
}
