//! What keeps a workspace safe with no settings.

mod definitions;
mod doubt;
mod holds;
mod sending;
mod yes;

use crate::support::{Workspace, assert_holds};

/// `run --all` sends nothing, says this, and exits 3.
#[track_caller]
fn assert_held(workspace: &Workspace, why: &str) {
    let before = workspace.orders().len();
    let ran = workspace.run("run --all");
    assert_eq!((ran.status, workspace.orders().len()), (3, before), "{ran:?}");
    assert_holds(&ran.stderr, &[why]);
}
