//! Binding changes, their history, and the audit log.

use crate::support::{Ran, Workspace, assert_holds, fields};

fn bound(workspace: &Workspace, key: &str) -> String {
    workspace.ok("build");
    workspace.fields(&format!("bindings --filter /^{key}"), "skills").remove(0)
}

#[test]
fn fallbacks_keep_their_order_and_undo_restores_them() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-002 substitute-swap supplier_expedite standard_replenish");
    assert_eq!(workspace.fields("candidates MAT-002", "excluded"), ["[]"], "not before a build");
    let all = r#"["substitute_swap","supplier_expedite","standard_replenish"]"#;
    assert_eq!(bound(&workspace, "MAT-002"), all);
    let set = workspace.fields(
        "candidates MAT-002",
        "excluded.0.via candidates.0.skill candidates.0.via candidates.1.skill",
    );
    assert_eq!(set, ["applicable_skill supplier_expedite fallback_skill standard_replenish"]);

    assert_eq!(workspace.fields("unbind MAT-002", "change"), ["2"]);
    assert_eq!(bound(&workspace, "MAT-002"), "[]");
    workspace.ok("undo 2");
    assert_eq!(bound(&workspace, "MAT-002"), all);
    assert_holds(&workspace.error("undo 2"), &["already undone"]);
    workspace.ok("undo 1");
    assert_eq!(bound(&workspace, "MAT-002"), r#"["supplier_expedite"]"#);
    assert_eq!(workspace.fields("changes", "actor"), ["tester"; 4]);
}

#[test]
fn a_bulk_change_reads_the_source_as_it_is_now() {
    let workspace = Workspace::demo();
    workspace.sql("INSERT INTO materials (sku, supplier_id) VALUES ('NEW', 'SUP-3'); UPDATE suppliers SET capability = 'expedite' WHERE supplier_id = 'SUP-3'");
    let report = workspace
        .row("bind --where «some(supplied_by, #.capability == 'expedite')» supplier_expedite");
    assert_eq!(fields(&report, "matched rows.0.key rows.1.key"), "3 MAT-003 NEW");
    assert_eq!(bound(&workspace, "NEW"), r#"["supplier_expedite"]"#);
    assert_holds(
        &workspace.error("bind --where «material.skus == 1» supplier_expedite"),
        &["did you mean `sku`"],
    );
}

#[test]
fn the_impact_preview_names_the_alerts_that_change_route() {
    let workspace = Workspace::demo();
    let report = workspace.row("bind --where true supplier_expedite standard_replenish --dry-run");
    assert_eq!(
        fields(&report, "change matched impact.0.key impact.0.from impact.0.to"),
        "null 5 MAT-001 substitute_swap standard_replenish"
    );
    assert_eq!(report["impact"].as_array().unwrap().len(), 1);
    assert_eq!(workspace.fields("status", "source_changed"), ["false"]);
}

#[test]
fn a_write_is_refused_if_the_row_is_not_as_it_was_seen() {
    let workspace = Workspace::demo();
    workspace.ok("bind --where true standard_replenish");
    workspace.sql("UPDATE materials SET bound_skill_id = 'substitute_swap' WHERE sku = 'SUB-001B'");
    assert_holds(
        &workspace.error("bind SUB-001B supplier_expedite --expect standard_replenish"),
        &["now bound to substitute_swap"],
    );
    assert_holds(&workspace.error("undo 1"), &["SUB-001B has been changed since"]);
    assert_eq!(bound(&workspace, "MAT-001"), r#"["standard_replenish"]"#, "all or nothing");
    workspace.ok("bind SUB-001B supplier_expedite --expect substitute-swap");
}

#[test]
fn a_misspelt_skill_is_refused() {
    assert_holds(
        &Workspace::demo().error("bind MAT-001 standard_replenis"),
        &["did you mean `standard_replenish`"],
    );
}

#[test]
fn changes_made_in_the_database_are_recorded_at_the_next_snapshot() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-001 standard_replenish --reason «line is down»");
    workspace.ok("bind SUB-001A standard_replenish");
    workspace.sql(
        "UPDATE materials SET bound_skill_id = 'standard_replenish' WHERE sku = 'MAT-002';
         UPDATE materials SET bound_skill_id = NULL WHERE sku = 'SUB-001A';
         INSERT INTO material_skills VALUES ('MAT-003', 'supplier_expedite', 1)",
    );
    workspace.ok("build");
    workspace.ok("build");
    assert_eq!(workspace.fields("changes MAT-001", "actor reason"), ["tester line is down"]);
    assert_eq!(
        workspace.fields("audit --limit 3", "actor action subject detail"),
        [
            "database bind MAT-002 supplier_expedite → standard_replenish",
            "database bind MAT-003 standard_replenish → standard_replenish, supplier_expedite",
            "database unbind SUB-001A standard_replenish → (none)",
        ]
    );
    workspace.ok("undo 3");
    assert_eq!(bound(&workspace, "MAT-002"), r#"["supplier_expedite"]"#);
}

#[test]
fn candidates_answer_for_the_past() {
    let workspace = Workspace::demo();
    workspace.update("MAT-002", "bound_skill_id = 'standard_replenish'");
    assert_eq!(
        workspace.fields("candidates MAT-002 --at 1", "snapshot candidates.0.skill"),
        ["1 supplier_expedite"]
    );
    assert_eq!(
        workspace.fields("candidates MAT-002 --at 2", "candidates.0.skill"),
        ["standard_replenish"]
    );
    assert_holds(&workspace.error("candidates MAT-002 --at 3"), &["no snapshot 3"]);
}

#[test]
fn verify_finds_an_edited_or_removed_entry() {
    for (tampering, entry) in [
        ("UPDATE audit SET actor = 'x' WHERE id = 2", 2),
        ("DELETE FROM audit WHERE id = 1", 1),
        ("DELETE FROM audit WHERE id = 4", 4),
    ] {
        let workspace = Workspace::demo();
        workspace.ok("unbind MAT-001");
        workspace.ok("audit --verify");
        let entry = if entry == 4 { workspace.rows("audit").len() } else { entry };
        workspace.sql_in("state.db", &tampering.replace("id = 4", &format!("id = {entry}")));
        assert_holds(&workspace.error("audit --verify"), &[&format!("broken at entry {entry}:")]);
    }
}

#[test]
fn hostile_text_stays_text_in_sql_on_screen_and_in_csv() {
    let names = ["=1+1", "'; DROP TABLE materials; --", "\u{1b}[2Jred"];
    let workspace = Workspace::with_materials("");
    let rows: String = names.iter().map(|name| format!("{name},{name},1,2\n")).collect();
    workspace.write("in.csv", format!("sku,name,current_stock,safety_stock\n{rows}"));
    workspace.ok("import in.csv --table materials");
    for name in names {
        workspace.ok(&format!("bind «{name}» standard_replenish --reason «{name}»"));
    }
    let printed = ["build", "alerts", "run --all", "trace 1", "calls", "audit", "audit --csv"]
        .map(|line| workspace.ok(line));
    assert!(printed.iter().all(|text| !text.contains('\u{1b}')));
    assert_holds(&printed[6], &["id,at,actor,action", ",'=1+1,"]);
    assert!(!printed[6].contains(",=1+1"));
    let mut ordered: Vec<_> =
        workspace.orders().iter().map(|order| fields(order, "body.sku")).collect();
    ordered.sort_by(|a, b| b.cmp(a));
    assert_eq!(ordered, names);
}

/// Runs `line` as ann, while the state refuses new rows in `table`.
fn with_failing_state(workspace: &Workspace, table: &str, line: &str) -> Ran {
    let trigger = format!(
        "CREATE TRIGGER fails BEFORE INSERT ON {table} BEGIN SELECT RAISE(ABORT, 'no room'); END"
    );
    // Named as a path, it is the file even where other tests keep their state in PostgreSQL.
    workspace.sql_in("./state.db", &trigger);
    let ran = Ran::of(workspace.command(line).env("SIGNALBOX_ACTOR", "ann"));
    workspace.sql_in("./state.db", "DROP TRIGGER fails");
    ran
}

#[test]
fn the_record_follows_a_write_to_the_source_once_the_state_can_be_written() {
    let workspace = Workspace::demo_on_sqlite();
    let before = bound(&workspace, "MAT-002");
    workspace.write("stock.csv", "sku,current_stock\nMAT-002,31\n");
    for (line, said, entry) in [
        ("bind MAT-002 standard_replenish", "Change 1 rebinds 1", "ann bind MAT-002 1"),
        ("undo 1", "Change 2 rebinds 1", "ann undo MAT-002 2"),
        ("import stock.csv --table materials", "1 updated", "ann import materials null"),
    ] {
        let ran = with_failing_state(&workspace, "audit", line);
        assert_eq!(ran.status, 0, "{ran:?}");
        assert_holds(&ran.stdout, &[said]);
        assert_holds(&ran.stderr, &["the source was changed", "no room"]);
        let entries = workspace.fields("audit", "actor action subject change");
        assert_eq!(entries.last().unwrap(), entry);
        assert_eq!(entries.iter().filter(|other| *other == entry).count(), 1);
    }
    assert_eq!(bound(&workspace, "MAT-002"), before);
    assert_eq!(workspace.fields("changes", "change actor undone_by"), ["1 ann 2", "2 ann null"]);
    workspace.ok("audit --verify");
}

#[test]
fn the_source_is_left_alone_if_the_state_fails_first() {
    let workspace = Workspace::demo_on_sqlite();
    workspace.ok("build");
    workspace.write("stock.csv", "sku,current_stock\nMAT-002,31\n");
    for line in ["bind MAT-002 standard_replenish", "import stock.csv --table materials"] {
        assert_eq!(with_failing_state(&workspace, "settings", line).status, 1);
    }
    assert_eq!(workspace.fields("build", "changed"), ["0"]);
    assert!(workspace.rows("changes").is_empty());
}

#[test]
fn a_change_that_the_source_does_not_show_is_not_recorded() {
    let workspace = Workspace::demo_on_sqlite();
    workspace.ok("bind MAT-002 standard_replenish");
    assert_eq!(with_failing_state(&workspace, "audit", "undo 1").status, 0);
    // This is how things stand if the process dies just before the source commits.
    let restore =
        "UPDATE materials SET bound_skill_id = 'standard_replenish' WHERE sku = 'MAT-002'";
    workspace.sql_in("business.db", restore);
    assert_eq!(workspace.fields("changes", "change undone_by"), ["1 null"]);
    workspace.ok("undo 1");
}
