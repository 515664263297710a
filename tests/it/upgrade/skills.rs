//! `skill upgrade`, in a demo workspace that has the first release's skills.

use super::stored::fixture;
use crate::support::{Workspace, assert_holds, fields};

const FOLDER: &str = "skills/standard-replenish";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";
const SHOW: &str = "skill show standard_replenish";

/// Its one skill is the first release's `standard_replenish`, and is published.
fn outdated() -> Workspace {
    let workspace = Workspace::demo();
    std::fs::remove_dir_all(workspace.root().join("skills")).unwrap();
    workspace.copy_in(&fixture("first-skills/standard-replenish"), FOLDER);
    workspace.ok("build");
    workspace
}

/// The skill's folder, and its versions in the registry.
fn copies(workspace: &Workspace) -> (String, Vec<String>) {
    (workspace.read(CONTRACT), workspace.fields(SHOW, "state digest versions"))
}

fn is_named_by_check(workspace: &Workspace) -> bool {
    workspace.problems().concat().contains("signalbox skill upgrade")
}

#[test]
fn an_unedited_skill_is_shown_and_then_taken() {
    let (workspace, fresh) = (outdated(), Workspace::demo());
    workspace.write(&format!("{FOLDER}/.notes"), "Mine.");
    assert_eq!(workspace.fields("run MAT-003 --set qty=2000", "outcome"), ["needs_approval"]);
    assert!(is_named_by_check(&workspace));

    let before = copies(&workspace);
    let shown = workspace.row("--read-only skill upgrade --dry-run");
    assert_eq!(
        fields(&shown, "skill status waiting.0.key"),
        "standard_replenish available MAT-003"
    );
    assert_holds(&workspace.ok("skill upgrade --dry-run"), &["\n+follow:\n", "MAT-003"]);
    assert_holds(&workspace.error("--read-only skill upgrade"), &["read-only"]);
    assert_eq!(copies(&workspace), before);

    assert_eq!(workspace.fields("skill upgrade", "status"), ["upgraded"]);
    assert_eq!(workspace.fields(SHOW, "state digest"), fresh.fields(SHOW, "state digest"));
    assert_eq!(workspace.read(CONTRACT), fresh.read(CONTRACT));
    assert_eq!(workspace.read(&format!("{FOLDER}/.notes")), "Mine.");
    let audited = workspace.fields("audit", "actor action subject");
    assert_eq!(audited.last().unwrap(), "tester skill_upgrade standard_replenish");
    assert!(!is_named_by_check(&workspace));
    assert_eq!(workspace.fields("skill upgrade", "status difference"), ["current "]);
    assert_eq!(workspace.fields("audit", "actor action subject"), audited);
}

#[test]
fn an_edit_is_kept_wherever_it_is() {
    // Each leaves the edit in the folder alone, in a draft, or in the published version.
    for release in ["", "skill add skills", "skill add skills --publish"] {
        let workspace = outdated();
        workspace.replace(CONTRACT, "qty > 1000", "qty > 77");
        if !release.is_empty() {
            workspace.ok(release);
            workspace.replace(CONTRACT, "qty > 77", "qty > 1000");
        }
        let before = copies(&workspace);
        let kept = workspace.row("skill upgrade standard-replenish");
        assert_eq!(kept["status"], "edited", "{release}");
        assert_holds(&fields(&kept, "difference"), &["-approval: inputs.qty > 77", "+follow:"]);
        assert_eq!(copies(&workspace), before, "{release}");
    }
}

#[test]
fn a_retired_skill_stays_retired() {
    let workspace = outdated();
    workspace.ok("skill retire standard_replenish");
    let before = copies(&workspace);
    assert_eq!(workspace.fields("skill upgrade standard_replenish", "status"), ["not_published"]);
    assert_eq!(copies(&workspace), before);
    assert!(!is_named_by_check(&workspace));
}

#[test]
fn a_rollback_stands_until_the_skill_is_named() {
    let workspace = outdated();
    workspace.ok("skill upgrade");
    workspace.ok("skill rollback standard_replenish");
    assert_eq!(workspace.fields("skill upgrade", "status"), ["rolled_back"]);
    assert!(!is_named_by_check(&workspace));
    assert_eq!(workspace.fields("skill upgrade standard_replenish", "status"), ["upgraded"]);
}

#[test]
fn a_folder_that_lags_is_brought_up_and_one_that_was_deleted_stays_so() {
    let workspace = outdated();
    std::fs::remove_dir_all(workspace.root().join(FOLDER)).unwrap();
    assert_eq!(workspace.fields("skill upgrade", "status"), ["upgraded"]);
    assert!(!workspace.root().join(FOLDER).exists());

    // As on a second machine that shares the state.
    workspace.copy_in(&fixture("first-skills/standard-replenish"), FOLDER);
    assert_eq!(workspace.fields("skill upgrade", "status"), ["upgraded"]);
    assert_eq!(workspace.read(CONTRACT), Workspace::demo().read(CONTRACT));
}

#[test]
fn a_version_that_reads_a_missing_property_is_not_taken() {
    let workspace = outdated();
    workspace.replace("bkn/object_types/material.bkn", "| unit_price | Unit", "| price | Unit");
    workspace.ok("build");
    let before = copies(&workspace);
    assert_eq!(workspace.fields("skill upgrade", "status"), ["does_not_fit"]);
    assert_holds(&workspace.ok("skill upgrade"), &["`unit_price`", "bkn/"]);
    assert_eq!(copies(&workspace), before);
}

#[test]
fn a_plan_is_taken_only_with_the_versions_that_it_pins() {
    for (removed, status) in [("supplier-expedite", "upgraded"), ("partial-swap", "does_not_fit")] {
        let workspace = Workspace::demo();
        std::fs::remove_dir_all(workspace.root().join("skills").join(removed)).unwrap();
        workspace.copy_in(&fixture("first-skills"), "skills");
        let upgrades = workspace.fields("skill upgrade", "skill status");
        assert!(upgrades.contains(&format!("swap_then_order {status}")), "{upgrades:?}");
        assert!(upgrades.contains(&"standard_replenish upgraded".to_owned()), "{upgrades:?}");
        let plan = workspace.read("skills/swap-then-order/assets/contract.yaml");
        assert_eq!(plan.contains("standard-replenish@1.0.0+2\n"), status == "upgraded");
        let again = workspace.fields("skill upgrade swap_then_order", "status");
        assert_eq!(again, [status.replace("upgraded", "current")]);
    }
}

#[test]
fn a_wrong_name_changes_nothing() {
    let workspace = outdated();
    let before = copies(&workspace);
    let said = workspace.error("skill upgrade standard_replenish standard_replenis");
    assert_holds(&said, &["did you mean `standard_replenish`"]);
    assert_eq!(copies(&workspace), before);
}

#[cfg(unix)]
#[test]
fn through_a_server_it_takes_an_operator() {
    use crate::serving::{Serving, token};

    let workspace = outdated();
    let (dan, olga) =
        (token(&workspace, "dan", "dispatcher"), token(&workspace, "olga", "operator"));
    let server = Serving::start(&workspace);
    assert_eq!(server.run(&dan, "skill upgrade").status, 1);
    assert_eq!(server.run(&olga, "skill upgrade").rows()[0]["status"], "upgraded");
    assert_eq!(workspace.fields("audit", "actor action").last().unwrap(), "olga skill_upgrade");
    assert_holds(&workspace.read(CONTRACT), &["follow:"]);
}

#[cfg(unix)]
#[test]
fn the_console_shows_the_difference_and_waits_for_a_yes() {
    let workspace = outdated();
    let mut terminal = crate::terminal::Terminal::start(workspace.root(), &[], &[], (160, 60));
    terminal.sees("enter handle").send("5").sees("p publish").send("U");
    terminal.sees("can be upgraded").sees("y upgrade");
    assert_eq!(workspace.fields("skill upgrade --dry-run", "status"), ["available"]);
    terminal.send("y").sees("is upgraded");
    assert_eq!(workspace.fields("skill upgrade --dry-run", "status"), ["current"]);
}
