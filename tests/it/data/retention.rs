//! A long-lived process deletes what has passed the config's `retention`.

use crate::support::{CONFIG, Process, Workspace, assert_holds, wait_until};

#[test]
fn old_snapshots_and_artifacts_go_and_what_a_run_read_stays() {
    let workspace = Workspace::demo();
    workspace.replace(CONFIG, "{snapshots: 7d, artifacts: 90d}", "{snapshots: 1s, artifacts: 1s}");
    workspace.ok("run MAT-003");
    for stock in [14, 13, 12] {
        workspace.update("MAT-002", &format!("current_stock = {stock}"));
    }
    let digest = "sha256:ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
    workspace.sql_in(
        "state.db",
        &format!("INSERT INTO artifacts (digest, base64) VALUES ('{digest}', 'YQ==')"),
    );
    let _follower = Process::start(&mut workspace.command("follow"));
    wait_until("they are pruned", || workspace.fields("snapshots", "snapshot") == ["1", "4"]);
    wait_until("it is deleted", || workspace.ok("audit").contains("1 artifacts deleted"));
    assert_holds(&workspace.ok("candidates MAT-002 --at 1"), &["supplier_expedite"]);
}
