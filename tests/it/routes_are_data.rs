//! New skills and other domains, with no change to the program.

use std::path::Path;

use crate::support::{CONFIG, Workspace};

#[test]
fn a_fourth_skill_is_a_folder_and_a_row() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    workspace.write(
        "skills/double-up/SKILL.md",
        "---\nname: double-up\ndescription: Orders twice the safety stock.\n---\n",
    );
    workspace.write(
        "skills/double-up/assets/contract.yaml",
        "object_type: material
inputs:
  sku: {type: string, from: material.sku}
  qty: {type: decimal, from: material.safety_stock * 2}
run:
  http: {backend: erp, path: /procurement/order}
",
    );
    crate::support::assert_holds(
        &workspace.error("bind MAT-003 double-up"),
        &["skill add skills/double-up --publish"],
    );
    workspace.ok("skill add skills/double-up --publish");
    workspace.ok("bind MAT-003 double-up");
    workspace.ok("build");
    assert_eq!(workspace.fields("run MAT-003", "skill outcome"), ["double_up unverified"]);
    assert_eq!(workspace.orders()[0]["body"]["qty"], 160);
}

pub fn freezers() -> Workspace {
    let (workspace, fixture) =
        (Workspace::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/freezers"));
    for entry in walkdir::WalkDir::new(&fixture)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        workspace.write(
            entry.path().strip_prefix(&fixture).unwrap().to_str().unwrap(),
            std::fs::read(entry.path()).unwrap(),
        );
    }
    workspace
}

#[test]
pub fn freezers_are_routed_by_the_same_binary() {
    let workspace = freezers();
    let backend = crate::backends::Canned::start(|_| "200 OK\r\n\r\n{\"job\": 7}".to_owned());
    workspace.replace(CONFIG, "http://127.0.0.1:9", &backend.url);
    assert_eq!(
        workspace.fields("alerts", "key rule severity level"),
        [
            "north/2 door_open critical null",
            "north/1 too_warm warning -11.5",
            "south/1 too_warm warning -15"
        ]
    );
    assert_eq!(
        workspace.fields("run --all --jobs 1", "key outcome"),
        ["north/2 needs_approval", "north/1 verified", "south/1 blocked"]
    );
    workspace.ok("bind south/1 call-technician");
    workspace.ok("build");
    assert_eq!(workspace.fields("run south/1", "skill outcome"), ["call_technician verified"]);
    let requests = backend.requests();
    assert_eq!(requests.len(), 2);
    crate::support::assert_holds(
        &requests[0],
        &["PUT /sites/north/jobs ", r#"{"site":"north","unit":1,"degrees_over":6.5}"#],
    );
}

#[test]
fn no_source_outside_the_mock_and_the_demo_names_the_domain() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&source).into_iter().flatten().map(|entry| entry.into_path());
    let is_product = |path: &Path| {
        !["mock", "demo", "test", "fuzz", "proof"]
            .iter()
            .any(|part| path.strip_prefix(&source).unwrap().to_str().unwrap().contains(part))
    };
    let files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs") && is_product(path))
        .collect();
    assert!(files.len() > 50);
    for path in files {
        let text = std::fs::read_to_string(&path).unwrap();
        for name in [
            "substitute_swap",
            "supplier_expedite",
            "standard_replenish",
            "safety_stock",
            "current_stock",
            "bound_skill_id",
            "material_skills",
        ] {
            assert!(!text.contains(name), "{} names {name}", path.display());
        }
    }
}
