//! Bindings that the state keeps, and standing routes.

use crate::depot::{self, ONE_CALL};
use crate::support::{CONFIG, Workspace, assert_holds};

fn routes(workspace: &Workspace) -> Vec<String> {
    workspace.fields("bindings", "key skills via standing")
}

#[test]
fn a_type_with_no_relation_to_skills_is_bound_in_the_state_from_the_next_snapshot_on() {
    let workspace = depot::on_sqlite(ONE_CALL);
    assert_eq!(workspace.fields("bind A beg buy", "change in_state impact.0.to"), ["1 true beg"]);
    assert_eq!(workspace.fields("bindings", "skills pending")[0], r#"[] ["beg","buy"]"#);
    assert_eq!(workspace.fields("status", "source_changed"), ["true"]);
    workspace.ok("build");
    assert_eq!(routes(&workspace)[0], r#"A ["beg","buy"] ["state"] null"#);
    assert_holds(&workspace.error("bind A buy --expect buy"), &["has been changed since"]);

    workspace.ok("bind --where «stock.vendor == 'acme'» buy");
    workspace.ok("undo 2");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("run --all", "key skill outcome"),
        ["A beg unverified", "B null blocked"]
    );
    assert_eq!(workspace.fields("candidates A --at 1", "candidates"), ["[]"]);
    assert_eq!(workspace.fields("changes A", "change undone_by"), ["1 null", "2 3", "3 null"]);
    assert_holds(&workspace.ok("skill retire buy"), &["A"]);
}

#[test]
fn a_standing_route_serves_later_rows_and_yields_to_a_binding_and_to_a_newer_route() {
    let workspace = depot::on_sqlite(ONE_CALL);
    workspace.replace(CONFIG, "sync: batch", "sync: polling");
    assert_eq!(
        workspace.fields("bind --where true --standing buy", "matched impact.1.key"),
        ["3 B"]
    );
    workspace.ok("bind --where «sold_by[0].price > 3» --standing beg");
    workspace.ok("bind B beg buy");
    workspace.sql("INSERT INTO parts VALUES ('D', 'volt', 5), ('E', 'gone', 5); INSERT INTO moves VALUES ('D', 1, 1), ('E', 1, 1)");
    assert_eq!(
        routes(&workspace),
        [
            r#"A ["buy"] ["standing"] true"#,
            r#"B ["beg","buy"] ["state"] null"#,
            r#"C ["beg"] ["standing"] sold_by[0].price > 3"#,
            r#"D ["beg"] ["standing"] sold_by[0].price > 3"#,
            r#"E [] [] sold_by[0].price > 3"#,
        ]
    );
    assert_eq!(workspace.fields("run D", "skill outcome"), ["beg unverified"]);
    assert_eq!(workspace.fields("unbind B", "impact.0.from impact.0.to"), ["beg buy"]);

    assert_holds(&workspace.ok("unbind --where true --standing --dry-run"), &["would remove"]);
    let removal = workspace.fields("unbind --where true --standing", "change").concat();
    assert_eq!(workspace.fields("alerts", "key stage")[0], "A blocked");
    workspace.ok(&format!("undo {removal}"));
    assert_eq!(
        workspace.fields("bindings --standing", "expression"),
        ["sold_by[0].price > 3", "true"]
    );
    assert_eq!(
        workspace.fields("audit", "action subject").last().unwrap(),
        "undo stock where true"
    );
    assert_holds(&workspace.error("bind --where «stock.lvl > 1» --standing buy"), &["`lvl`"]);
}

#[test]
fn a_standing_route_also_serves_a_type_whose_bindings_are_in_the_source() {
    let workspace = Workspace::demo();
    workspace.ok("bind --where true --standing standard_replenish");
    workspace.ok("unbind MAT-002");
    workspace.ok("build");
    assert_eq!(
        workspace.fields("candidates MAT-002", "candidates.0.skill candidates.0.via"),
        ["standard_replenish standing"]
    );
    assert_eq!(workspace.fields("candidates MAT-001", "candidates.0.skill"), ["substitute_swap"]);
    assert_eq!(workspace.fields("changes", "actor"), ["tester", "tester"]);
}
