//! What an earlier release stored opens whole, its waiting work can be finished, and its skills can be upgraded.

mod format_11;
mod format_5;
mod skills;
mod stored;

use crate::support::{Workspace, fields};

#[test]
fn format_1_keeps_its_record_and_its_links() {
    let workspace = Workspace::demo_on_sqlite();
    workspace.ok("status");
    workspace.write(".signalbox/state.db", "");
    workspace.sql_in("state.db", include_str!("../fixtures/state-format-1.sql"));

    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["skipped"]);
    assert_eq!(workspace.rows("trace 1").len(), 8);
    assert_eq!(workspace.fields("audit --verify", "intact"), ["true"]);
    assert_eq!(
        fields(&workspace.row("candidates MAT-002 --at 1"), "candidates.0.skill"),
        "supplier_expedite"
    );
    assert_eq!(workspace.fields("skill show supplier_expedite", "bound.count"), ["0"]);
    // The source here is the seed's, so this undoes the rebind.
    workspace.ok("build");
    assert_eq!(workspace.fields("skill show supplier_expedite", "bound.count"), ["1"]);
    assert_eq!(workspace.fields("skill show standard_replenish", "bound.keys.0"), ["MAT-003"]);
}
