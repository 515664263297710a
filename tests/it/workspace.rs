//! `init`, `check`, and workspaces that are broken.

use crate::support::{CONFIG, DEMO_SKILLS, Ran, Workspace, assert_holds};

const MATERIAL: &str = "bkn/object_types/material.bkn";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";

fn place(workspace: &Workspace, file: &str, text: &str) -> String {
    format!(
        "{file}:{}: ",
        workspace.read(file).lines().position(|line| line.contains(text)).unwrap() + 1
    )
}

#[test]
fn the_demo_is_sound_and_check_leaves_no_state() {
    let workspace = Workspace::demo();
    assert_eq!(workspace.problems(), [""; 0]);
    assert!(!workspace.root().join(".signalbox").exists());
}

#[test]
fn init_overwrites_nothing() {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, "mine");
    assert_holds(&workspace.error("init ."), &["already there"]);
    assert_eq!(workspace.read(CONFIG), "mine");
}

#[test]
fn outside_a_workspace_it_says_what_to_do() {
    assert_holds(&Workspace::empty().error("alerts"), &["not a workspace", "signalbox init"]);
}

#[test]
fn check_reports_every_problem_at_once_with_file_and_line() {
    let workspace = Workspace::demo();
    let relation = "bkn/relation_types/supplied_by.bkn";
    let faults = [
        (
            CONFIG,
            "dispatch: manual",
            "dispach: manual",
            "unknown key `dispach`; did you mean `dispatch`?",
        ),
        (CONFIG, "!= false and", "!= false\u{a0}and", "U+00A0"),
        (CONFIG, "hold: 30m", "hold: soon", "length of time"),
        (
            CONFIG,
            "level: material.current_stock",
            "level: material.curent_stock",
            "did you mean `current_stock`?",
        ),
        (
            CONFIG,
            "threshold: material.safety_stock",
            "threshold: safety_stock",
            "did you mean `material.safety_stock`?",
        ),
        (MATERIAL, "| string | How much", "| strng | How much", "unknown property type `strng`"),
        (MATERIAL, "phased out | active |", "phased out | activ |", "has no column `activ`"),
        (
            relation,
            "| supplier_id | supplier_id |",
            "| supplier_id | vendor |",
            "no property `vendor`",
        ),
        (
            CONTRACT,
            " material.on_order ?? 0",
            " material.on_ordr ?? 0",
            "unknown property `on_ordr`",
        ),
        (CONTRACT, "- inputs.qty > 1000", "- inputs.qty + 1", "must give true or false"),
        (
            "skills/substitute-swap/assets/contract.yaml",
            "scripts/score.py",
            "scripts/gone.py",
            "no file scripts/gone.py",
        ),
        ("assets/data/materials.csv", "Connector,15", "Connector,lots", "`lots` is not a number"),
    ];
    for (file, old, new, _) in faults {
        workspace.replace(file, old, new);
    }
    let report = workspace.error("check");
    for (file, _, new, message) in faults {
        let place = place(&workspace, file, new);
        assert!(
            report.lines().any(|line| line.starts_with(&place) && line.contains(message)),
            "{place}{message} is not in:\n{report}"
        );
    }
}

#[test]
fn yaml_that_does_not_parse_is_placed() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "hold: 30m", "hold: a: b");
    assert_holds(
        &workspace.error("alerts"),
        &[&place(&workspace, CONFIG, "a: b"), "not valid YAML"],
    );
}

#[test]
fn a_broken_file_loses_nothing() {
    let workspace = Workspace::demo();
    workspace.ok("run MAT-003");
    workspace.replace(MATERIAL, "Primary Keys: sku", "Primary Keys: code");
    assert_holds(
        &workspace.error("run --all"),
        &[&place(&workspace, MATERIAL, "Primary Keys"), "no property `code`"],
    );
    workspace.replace(MATERIAL, "Primary Keys: code", "Primary Keys: sku");
    assert_eq!(workspace.fields("runs", "key outcome"), ["MAT-003 verified"]);
}

#[test]
fn a_broken_contract_in_a_new_workspace_publishes_nothing_until_mended() {
    let workspace = Workspace::demo();
    workspace.replace(CONTRACT, "from: material.sku", "from: material.skew");
    assert_holds(&workspace.error("alerts"), &[&place(&workspace, CONTRACT, "skew")]);
    workspace.replace(CONTRACT, "material.skew", "material.sku");
    assert_eq!(workspace.fields("skill list", "state version"), ["published 1.0.0"; DEMO_SKILLS]);
}

#[test]
fn a_failed_build_leaves_the_last_snapshot_in_use() {
    let workspace = Workspace::demo();
    workspace.sql(
        "UPDATE materials SET current_stock = 500 WHERE sku = 'MAT-003';
         ALTER TABLE suppliers RENAME TO vendors; CREATE VIEW suppliers AS SELECT * FROM vendors UNION ALL SELECT * FROM vendors",
    );
    assert_holds(
        &workspace.error("build"),
        &["no snapshot was taken", "two rows have the key `SUP-1`"],
    );
    assert_eq!(workspace.fields("run MAT-003 --dry-run", "snapshot inputs.qty"), ["1 65"]);
    workspace.sql("DROP VIEW suppliers; ALTER TABLE vendors RENAME TO suppliers; UPDATE materials SET current_stock = 15 WHERE sku = 'MAT-003'");
    assert_eq!(workspace.fields("build", "snapshot added changed removed"), ["2 0 0 0"]);
    assert_eq!(workspace.fields("run MAT-003", "snapshot inputs.qty"), ["2 65"]);
}

#[test]
fn a_source_that_has_gone_is_not_seeded_again() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    std::fs::remove_file(workspace.root().join(".signalbox/business.db")).unwrap();
    assert_holds(&workspace.error("build"), &["business.db is missing"]);
    assert_holds(&workspace.error("check"), &["business.db is missing"]);
    assert_eq!(workspace.rows("alerts").len(), 3);
}

#[test]
fn a_changed_network_needs_a_new_snapshot_before_anything_is_sent() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    workspace.replace(MATERIAL, "| material_risk | Risk", "| risk | Risk");
    assert_holds(
        &workspace.fields("run MAT-002", "outcome reason")[0],
        &["blocked", "take a new snapshot"],
    );
    workspace.ok("build");
    assert_eq!(workspace.fields("run MAT-002", "outcome"), ["verified"]);
}

#[test]
fn the_mock_may_not_be_the_default_beside_a_live_backend() {
    let workspace = Workspace::demo();
    workspace.replace(
        CONFIG,
        "default: {url: mock}",
        "default: {url: mock}\n  erp: {url: \"https://erp.example\"}",
    );
    assert_holds(
        &workspace.error("check"),
        &[&place(&workspace, CONFIG, "default:"), "fake an order"],
    );
}

#[test]
fn settings_come_from_the_environment_and_vars() {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, workspace.read(CONFIG) + "vars: {VIEW: \"${STOCK_TABLE}\"}\n");
    workspace.replace(MATERIAL, "| materials | materials |", "| x1 | {{VIEW}} |");
    assert_holds(&workspace.error("check"), &["STOCK_TABLE is not set"]);
    assert_eq!(
        Ran::of(workspace.command("--json alerts").env("STOCK_TABLE", "materials")).rows().len(),
        3
    );
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let workspace = Workspace::demo();
    for file in [
        CONFIG,
        MATERIAL,
        CONTRACT,
        "skills/standard-replenish/SKILL.md",
        "bkn/relation_types/substitutable_by.bkn",
        "assets/schema.sql",
    ] {
        workspace.write(file, format!("\u{feff}{}", workspace.read(file).replace('\n', "\r\n")));
    }
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 3]);
}

#[test]
fn state_from_a_newer_release_is_left_alone() {
    let workspace = Workspace::demo_on_sqlite();
    workspace.ok("build");
    workspace.sql_in("state.db", "PRAGMA user_version = 999");
    assert_holds(&workspace.error("alerts"), &["newer Signalbox", "upgrade"]);
}
