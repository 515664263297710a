//! Backup and pruning.

use crate::support::{CONFIG, Mock, Process, Workspace, assert_holds, wait_until};

#[test]
fn a_backup_of_a_live_workspace_restores_whole() {
    let live = Workspace::demo();
    let mock = Mock::behind(&live, "", "timeout: 10m");
    live.ok("run MAT-001");
    live.ok("bind MAT-002 standard_replenish");
    mock.set_faults(r#"{"delay_ms": 600000}"#);
    let _at_work = Process::start(&mut live.command("run MAT-003"));
    wait_until("a call is in flight", || mock.orders().len() == 2);

    let restored = Workspace::empty();
    live.ok(&format!("backup «{}»", restored.root().display()));
    assert_holds(&live.error(&format!("backup «{}»", restored.root().display())), &["not empty"]);
    assert_eq!(live.fields("runs", "outcome"), ["verified", "running"]);
    let record = |workspace: &Workspace| {
        ["trace 1", "audit", "skill list", "changes"].map(|line| workspace.rows(line))
    };
    let before = record(&live);
    drop(live);

    mock.set_faults("{}");
    assert_eq!(record(&restored), before);
    assert_eq!(restored.problems(), [""; 0]);
    restored.ok("audit --verify");
    assert_eq!(restored.fields("runs", "outcome"), ["verified", "unknown"]);
    restored.ok("build");
    restored.ok("dispatch resume");
    assert_eq!(
        restored.fields("run --all", "key skill outcome"),
        ["MAT-002 standard_replenish verified"]
    );
}

#[test]
fn pruning_keeps_the_newest_and_what_runs_refer_to() {
    let workspace = Workspace::demo();
    for stock in [14, 13, 12, 11] {
        workspace.update(
            "MAT-003",
            &format!("current_stock = {stock}, bound_skill_id = 'skill_{stock}'"),
        );
        if stock == 13 {
            workspace.rows("run MAT-003");
        }
    }
    assert_eq!(workspace.fields("prune --keep 1", "pruned kept rows_deleted"), ["3 2 3"]);
    assert_eq!(workspace.fields("snapshots", "snapshot"), ["3", "5"]);
    assert_eq!(workspace.fields("candidates MAT-003 --at 3", "excluded.0.skill"), ["skill_13"]);
    assert_eq!(
        workspace.fields("candidates MAT-001 --at 3", "candidates.0.skill"),
        ["substitute_swap"]
    );
    assert_holds(&workspace.error("candidates MAT-003 --at 4"), &["pruned"]);
    assert_eq!(
        workspace.fields("snapshots 5", "key fields.0.before fields.0.after"),
        ["MAT-003 13 11"]
    );
    assert_eq!(workspace.fields("build", "snapshot changed"), ["6 0"]);
}

#[test]
fn a_backup_holds_the_files_that_the_config_names_or_says_that_it_does_not() {
    let (workspace, elsewhere) = (Workspace::demo(), Workspace::empty());
    workspace.write("certs/client.pem", "certificate");
    let outside = elsewhere.write("ca.pem", "authority").display().to_string();
    let tls = format!("tls: {{ca: \"{outside}\", cert: certs/client.pem}}");
    workspace.use_backend("https://127.0.0.1:1", &tls);
    std::fs::rename(workspace.root().join("assets/data"), workspace.root().join("seed")).unwrap();
    workspace.replace(CONFIG, "seed: assets/data", "seed: seed");

    assert_holds(&workspace.ok("backup copy"), &[&format!("{outside} lies outside")]);
    for file in ["certs/client.pem", "seed/materials.csv"] {
        assert_eq!(workspace.read(&format!("copy/{file}")), workspace.read(file));
    }
}

#[test]
#[cfg(unix)]
fn business_data_is_for_its_owner_alone_wherever_it_is_written() {
    let workspace = Workspace::empty_on_sqlite();
    workspace.write("export/parts.csv", "sku,name\nA,Bolt\n");
    workspace.ok("init . --from export");
    workspace.replace(CONFIG, ".signalbox/business.db", "data/business.db");
    workspace.write(CONFIG, workspace.read(CONFIG) + "state: sqlite:data/state.db\n");
    workspace.ok("backup copy");
    for name in [
        "assets/data/parts.csv",
        "data/business.db",
        "data/state.db",
        "copy",
        "copy/assets/data/parts.csv",
        "copy/data/business.db",
        "copy/data/state.db",
    ] {
        let about = workspace.root().join(name).metadata().unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&about) & 0o077, 0, "{name}");
    }
}
