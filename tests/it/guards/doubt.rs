//! The one measure of doubt, against bad loads of many kinds and against ordinary days.

use super::assert_held;
use crate::supply::{ordered, plant, plant_of, standing};
use crate::support::{CONFIG, Workspace, assert_holds};

const ZERO: &str = "UPDATE materials SET current_stock = 0";
const FULL: &str = "UPDATE materials SET current_stock = 500";
const BLANK: &str = "UPDATE materials SET current_stock = NULL";
const EMPTY: &str = "CREATE TABLE kept AS SELECT * FROM materials; DELETE FROM materials";
const RELOAD: &str = "INSERT INTO materials SELECT * FROM kept";
const RELOAD_ZEROS: &str =
    "UPDATE kept SET current_stock = 0; INSERT INTO materials SELECT * FROM kept";
const COVER: &str = "UPDATE materials SET current_stock = 40, on_order = 60";
const LOSE_ORDERS: &str = "UPDATE materials SET on_order = NULL";
const ADD_SHORT_PARTS: &str = "INSERT INTO materials (sku, current_stock, safety_stock)
    SELECT 'N' || sku, 0, 100 FROM materials";

/// Each step gets a snapshot of its own.
fn load(workspace: &Workspace, steps: &[&str]) {
    workspace.ok("status");
    for step in steps {
        workspace.sql_in("business.db", step);
        workspace.ok("build");
    }
}

fn is_doubted(workspace: &Workspace) -> bool {
    workspace.row("dispatch status")["doubtful"] == true
}

#[test]
fn the_measure_tells_bad_loads_from_ordinary_days() {
    let zero = |last: &str| format!("{ZERO} WHERE sku <= '{last}'");
    let (third, half, two_thirds) = (zero("P07"), zero("P11"), zero("P15"));
    let with_new_parts = format!(
        "{ZERO}; INSERT INTO materials (sku, current_stock, safety_stock) SELECT a.sku || b.sku, 500, 100 FROM materials a, materials b"
    );
    let other_keys = "UPDATE materials SET sku = lower(sku)";
    for (stock, steps, expected) in [
        (500, &[ZERO][..], true),
        (500, &[&third, &two_thirds], true),
        (500, &[EMPTY, RELOAD_ZEROS], true),
        (500, &[ZERO, EMPTY], true),
        (500, &[ZERO, EMPTY, RELOAD], true),
        (500, &[ZERO, BLANK], true),
        (500, &[BLANK, ZERO], true),
        (500, &[ZERO, FULL, ZERO], true),
        (500, &[COVER], true),
        (40, &[COVER, LOSE_ORDERS], true),
        (500, &[&with_new_parts], true),
        (500, &[&half, other_keys], true),
        (500, &[&half], false),
        (500, &[ZERO, FULL], false),
        (500, &[ZERO, FULL, &third], false),
        (40, &[COVER, LOSE_ORDERS, COVER], false),
        (40, &[COVER, EMPTY, RELOAD], false),
        (500, &[ADD_SHORT_PARTS], false),
        (40, &[], false),
        (40, &[EMPTY, RELOAD], false),
        (40, &[BLANK, ZERO], false),
    ] {
        let workspace = plant_of(24, stock);
        load(&workspace, steps);
        assert_eq!(is_doubted(&workspace), expected, "from {stock}: {steps:?}");
    }
}

#[test]
fn rows_that_get_their_first_figures_are_a_first_import() {
    let rows: Vec<String> = (0..12).map(|number| format!("P{number},,100,0")).collect();
    let workspace = plant(&rows.join(" "));
    load(&workspace, &[ZERO]);
    assert_eq!(workspace.rows("run --all").len(), 12);
}

#[test]
fn orders_that_vanish_from_the_data_are_not_placed_again() {
    let workspace = plant_of(12, 40);
    workspace.ok("run --all");
    load(&workspace, &[COVER, "UPDATE materials SET on_order = 0"]);
    assert_held(&workspace, "12 of the 12 rows of material");
    load(&workspace, &[COVER]);
    assert!(workspace.rows("run --all").is_empty());
}

#[test]
fn what_became_due_long_ago_does_not_count_but_a_doubt_lasts() {
    let age = "UPDATE cases SET due_since = due_since - 660000";
    let workspace = plant_of(24, 500);
    load(&workspace, &[&format!("{ZERO} WHERE sku <= 'P11'")]);
    workspace.sql_in("state.db", age);
    load(&workspace, &[ZERO]);
    assert!(!is_doubted(&workspace));

    load(&workspace, &[FULL, ZERO, "UPDATE materials SET name = 'Bolt'"]);
    assert!(is_doubted(&workspace));
    workspace.ok("dispatch resume");
    load(&workspace, &["UPDATE materials SET name = 'Nut'"]);
    assert_eq!(workspace.rows("run --all").len(), 24);
}

#[test]
fn a_doubtful_snapshot_settles_nothing_for_good() {
    let others: Vec<String> = (0..24).map(|number| format!("P{number},100,80,0")).collect();
    let workspace = plant(&format!("A,70,80,0 BIG,0,5000,0 {}", others.join(" ")));
    workspace.rows("run --all");
    let swap = "UPDATE materials SET on_order = current_stock, current_stock = on_order";
    load(
        &workspace,
        &[&format!("{swap}; UPDATE materials SET current_stock = 9000 WHERE sku = 'BIG'")],
    );
    assert!(is_doubted(&workspace));
    load(
        &workspace,
        &[&format!("UPDATE materials SET current_stock = 0 WHERE sku = 'BIG'; {swap}")],
    );

    assert_eq!(workspace.fields("alerts", "key stage"), ["BIG needs_approval", "A awaited"]);
    workspace.ok("dispatch resume");
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(ordered(&workspace), ["A 10"]);
}

#[test]
fn a_vouched_snapshot_shows_what_it_holds() {
    let workspace = plant_of(24, 500);
    workspace.update("P00", "current_stock = 40");
    workspace.ok("run --all");
    load(&workspace, &["UPDATE materials SET current_stock = 40, on_order = 60 * (sku = 'P00')"]);
    assert_eq!(workspace.fields("alerts --filter key=P00", "stage"), ["awaited"]);
    workspace.ok("dispatch resume");
    assert_eq!(workspace.fields("alerts --filter key=P00", "stage"), ["covered"]);
}

#[test]
fn the_older_keys_of_doubt_still_open() {
    let workspace = plant("A,40,100,0");
    workspace.replace(CONFIG, "dispatch: manual", "auto: {doubt: {removed: 0.9, rows: 5}}");
    assert_holds(&workspace.problems().join("\n"), &["no effect"]);
    assert_eq!(workspace.rows("run --all").len(), 1);
}

#[test]
fn a_row_that_can_no_longer_be_judged_needs_attention() {
    let workspace = plant("A,500,100,0 NEVER,,100,0");
    assert!(workspace.rows("alerts").is_empty());
    workspace.update("A", "current_stock = NULL");
    assert_eq!(standing(&workspace), ["open blocked not_evaluated"]);
    assert_eq!(workspace.fields("status", "attention not_evaluated"), ["1 2"]);
    assert_eq!(workspace.fields("run --all", "key reason_code"), ["A not_evaluated"]);

    workspace.update("A", "current_stock = 40");
    assert_eq!(standing(&workspace), ["open to_act null"]);
    workspace.ok("run --all");
    workspace.update("A", "current_stock = NULL");
    assert_eq!(standing(&workspace), ["handled awaited not_evaluated"]);
    workspace.update("A", "current_stock = 500");
    assert!(workspace.rows("alerts").is_empty());
}
