//! Data and records that are not to be acted on.

use super::{automatic, ordered, plant, plant_of};
use crate::support::{CONFIG, Workspace, assert_holds, fields};

#[test]
fn a_flood_of_alerts_holds_dispatch_until_the_data_is_back() {
    let workspace = plant_of(12, 500);
    automatic(&workspace, "");
    // No rule reads this table, so its first rows do not make this a first import.
    workspace.sql("INSERT INTO substitutes (sku, substitute_sku) VALUES ('P00', 'P01')");
    workspace.sql("UPDATE materials SET current_stock = 0");
    workspace.ok("build");
    assert_holds(&workspace.error("dispatch once"), &["12 of the 12 rows of material became due"]);
    workspace.sql("UPDATE materials SET current_stock = 500");
    workspace.ok("build");
    workspace.update("P00", "current_stock = 0");
    workspace.ok("dispatch once");
    assert_eq!(ordered(&workspace), ["P00 100"]);
}

#[test]
fn new_keys_for_every_row_hold_dispatch_until_an_operator_resumes() {
    let workspace = plant_of(10, 40);
    automatic(&workspace, "");
    assert_eq!(workspace.rows("dispatch once").len(), 10, "a first snapshot is not in doubt");
    workspace.sql("UPDATE materials SET sku = lower(sku)");
    workspace.ok("build");
    assert_holds(&workspace.error("dispatch once"), &["10 of the 10 rows of material became due"]);
    workspace.ok("dispatch resume");
    assert_eq!(workspace.rows("dispatch once").len(), 10);
}

#[test]
fn alerts_that_an_empty_table_resolved_come_back_as_they_were() {
    let workspace = plant_of(10, 40);
    workspace.replace(CONFIG, "hold: 30m", "hold: 0s");
    workspace.ok("run --all");
    let before = workspace.fields("alerts", "id state");
    workspace.sql("CREATE TABLE kept AS SELECT * FROM materials; DELETE FROM materials");
    workspace.ok("build");
    workspace.sql("INSERT INTO materials SELECT * FROM kept");
    workspace.ok("build");
    assert_eq!(workspace.fields("alerts", "id state"), before);
    assert_eq!(workspace.fields("status", "dispatch.doubtful"), ["false"]);
}

#[test]
fn a_lost_record_is_refused() {
    for is_emptied in [true, false] {
        let workspace = Workspace::demo_on_sqlite();
        workspace.replace(CONFIG, "sqlite:.signalbox/business.db", "sqlite:erp.db");
        let _mock = crate::support::Mock::behind(&workspace, "", "");
        workspace.ok("run --all");
        if is_emptied {
            workspace.write(".signalbox/state.db", "");
        } else {
            std::fs::remove_dir_all(workspace.root().join(".signalbox")).unwrap();
        }
        assert_holds(&workspace.error("run --all"), &["record of what was ordered", "restore it"]);
    }
}

#[test]
fn a_backup_opens_paused_and_says_why() {
    let workspace = Workspace::demo_on_sqlite();
    automatic(&workspace, "");
    workspace.ok("backup copy");
    assert_holds(&workspace.error("-C copy dispatch once"), &["paused", "this is a backup"]);
    assert_eq!(workspace.rows("dispatch once").len(), 3);
}

#[test]
fn approving_on_an_old_snapshot_warns() {
    let workspace = plant("A,0,5000,0");
    workspace.rows("run A");
    workspace.sql("UPDATE materials SET current_stock = 9000");
    assert_holds(&fields(&workspace.row("approve 1"), "warnings.0"), &["source"]);
}

#[test]
fn what_a_wrong_clock_wrote_holds_nothing_up() {
    let workspace = plant("A,0,100,0 B,0,100,0");
    automatic(&workspace, "rate: 1, per: 1h");
    assert_eq!(workspace.rows("dispatch once").len(), 1);
    workspace.sql_in("state.db", "UPDATE dispatches SET at = at + 31536000000");
    assert_eq!(workspace.rows("dispatch once").len(), 1);
}
