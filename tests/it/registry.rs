//! Versions of skills.

use std::io::Write;

use zip::write::SimpleFileOptions;

use crate::support::{DEMO_SKILLS, Ran, Workspace, assert_holds};

const CONTRACT: &str = "skills/supplier-expedite/assets/contract.yaml";
const INSTRUCTIONS: &[u8] = b"---\nname: zipped\ndescription: From a zip.\n---\n";

fn hours(workspace: &Workspace) -> String {
    workspace.fields("run MAT-002 --dry-run", "version inputs.sla_hours").remove(0)
}

fn zip(workspace: &Workspace, entries: &[(&str, &[u8])]) {
    let mut archive =
        zip::ZipWriter::new(std::fs::File::create(workspace.root().join("skill.zip")).unwrap());
    for (name, content) in entries {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap();
}

#[test]
fn a_run_uses_the_published_bytes_and_records_their_digest() {
    let workspace = Workspace::demo();
    let digest = workspace.fields("skill show substitute_swap", "digest");
    workspace.write("skills/substitute-swap/scripts/score.py", "raise SystemExit('edited')");
    assert_holds(&workspace.ok("check"), &["skill add skills/substitute-swap --publish"]);
    assert_eq!(
        workspace.fields("run MAT-001", "outcome digest"),
        [format!("verified {}", digest[0])]
    );
}

#[test]
fn draft_publish_rollback_retire() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    for (old, new, version) in [(36, 24, "1.0.0+2"), (24, 12, "1.0.0+3")] {
        let before = hours(&workspace);
        workspace.replace(CONTRACT, &format!("default: {old}"), &format!("default: {new}"));
        assert_eq!(
            workspace.fields("skill add skills/supplier-expedite", "version state changed"),
            [format!("{version} draft true")]
        );
        assert_eq!(hours(&workspace), before);
        workspace.ok("skill publish supplier-expedite");
        assert_eq!(hours(&workspace), format!("{version} {new}"));
    }
    assert_eq!(workspace.fields("skill add skills", "changed"), ["false"; DEMO_SKILLS]);
    for earlier in ["1.0.0+2 24", "1.0.0 36"] {
        workspace.ok("skill rollback supplier_expedite");
        assert_eq!(hours(&workspace), earlier);
    }
    assert_holds(&workspace.error("skill rollback supplier_expedite"), &["no earlier"]);

    workspace.ok("bind MAT-003 standard_replenish supplier_expedite");
    workspace.ok("build");
    assert_holds(
        &workspace.ok("skill retire supplier_expedite"),
        &["Still bound", "MAT-002, MAT-003"],
    );
    assert_eq!(workspace.fields("run MAT-002", "outcome"), ["blocked"]);
    workspace.ok("skill publish supplier_expedite");
    assert_eq!(hours(&workspace), "1.0.0 36");
}

#[test]
fn a_draft_is_excluded() {
    let workspace = Workspace::demo();
    zip(&workspace, &[("SKILL.md", INSTRUCTIONS)]);
    workspace.ok("skill add skill.zip");
    workspace.update("MAT-003", "bound_skill_id = 'zipped'");
    assert_holds(
        &workspace.fields("candidates MAT-003", "excluded.0.reason")[0],
        &["not published"],
    );
}

#[test]
fn a_broken_package_keeps_the_others_out_too() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    workspace.replace("skills/standard-replenish/SKILL.md", "1.0.0", "2.0.0");
    workspace.replace(CONTRACT, "supplied_by[0].capability", "supplied_by[0].capabilty");
    assert_holds(&workspace.error("skill add skills"), &[&format!("{CONTRACT}:27: "), "capabilty"]);
    assert_eq!(workspace.fields("skill list", "draft"), ["null"; DEMO_SKILLS]);
}

#[test]
fn a_zipped_folder_has_the_digest_of_the_folder() {
    let workspace = Workspace::demo();
    workspace.write("zipped/SKILL.md", INSTRUCTIONS);
    zip(
        &workspace,
        &[
            ("zipped/skill.md", INSTRUCTIONS),
            ("__MACOSX/zipped/._SKILL.md", b"x"),
            ("zipped/.DS_Store", b"x"),
        ],
    );
    assert_eq!(
        workspace.fields("skill add skill.zip", "skill digest"),
        workspace.fields("skill add zipped", "skill digest")
    );
}

#[test]
fn a_zip_may_not_escape_or_balloon() {
    let workspace = Workspace::demo();
    for name in
        ["../outside.py", "/outside.py", "a/../../outside.py", "..\\outside.py", "C:/outside.py"]
    {
        zip(&workspace, &[("SKILL.md", INSTRUCTIONS), (name, b"x")]);
        assert_holds(&workspace.error("skill add skill.zip"), &["outside the package"]);
    }
    zip(&workspace, &[("SKILL.md", INSTRUCTIONS), ("zeros", &vec![0; 33 << 20])]);
    assert_holds(&workspace.error("skill add skill.zip"), &["limit of 32 MiB"]);
    assert_eq!(workspace.rows("skill list").len(), DEMO_SKILLS);
}

#[test]
fn stored_files_that_were_altered_do_not_run() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    workspace.sql_in(
        "state.db",
        "UPDATE skill_files SET base64 = 'eA==' WHERE path = 'scripts/score.py'",
    );
    assert_holds(
        &workspace.fields("run MAT-001", "outcome reason")[0],
        &["failed", "do not match their digest"],
    );
    assert!(workspace.orders().is_empty());
}

#[test]
#[ignore = "needs `agentskills`, from the Python package skills-ref"]
fn the_shipped_skills_pass_the_reference_validator() {
    let folders: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/skills"))
        .unwrap()
        .flatten()
        .collect();
    assert!(folders.len() >= 3);
    for folder in folders {
        let ran =
            Ran::of(std::process::Command::new("agentskills").arg("validate").arg(folder.path()));
        assert_eq!(ran.status, 0, "{ran:?}");
    }
}
