//! Processes killed with SIGKILL, judged by the backend's own count.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::{Mock, Process, Workspace, fields, wait_until};

#[test]
fn a_dead_process_is_told_from_a_live_one() {
    for idempotent in [false, true] {
        let workspace = Workspace::demo();
        let mock = Mock::behind(
            &workspace,
            "--delay-ms 600000",
            &format!("timeout: 10m, idempotent: {idempotent}"),
        );
        let process = Process::start(&mut workspace.command("run MAT-003"));
        wait_until("the backend has the order", || mock.orders().len() == 1);
        assert_eq!(
            workspace.fields("calls", "state idempotency_key"),
            [format!("sending {}", fields(&mock.orders()[0], "idempotency_key"))]
        );
        assert_eq!(workspace.fields("alerts --filter mat-003", "state"), ["running"]);
        assert_eq!(workspace.fields("run MAT-003 --again", "outcome"), ["skipped"]);

        drop(process);
        mock.set_faults("{}");
        assert_eq!(workspace.fields("runs", "outcome"), ["unknown", "skipped"]);
        assert_eq!(workspace.fields("alerts --filter mat-003", "state"), ["waiting"]);
        assert_eq!(
            workspace.fields("run MAT-003", "outcome"),
            [if idempotent { "verified" } else { "skipped" }]
        );
        assert_eq!(mock.orders().len(), 1);
    }
}

#[test]
fn two_hundred_kills_double_no_order_and_lose_none() {
    const KILLS: usize = 200;
    const MATERIALS: usize = 400;
    let rows: String =
        (0..MATERIALS).map(|index| format!("M{index:03},1,9,standard_replenish\n")).collect();
    let workspace = Workspace::with_materials(&format!(
        "sku,current_stock,safety_stock,bound_skill_id\n{rows}"
    ));
    // Half go to a backend that may be resent to, and half to one that may not.
    for file in ["SKILL.md", "assets/contract.yaml"] {
        let text = workspace.read(&format!("skills/standard-replenish/{file}"));
        workspace.write(
            &format!("skills/safe-replenish/{file}"),
            text.replace("standard-replenish", "safe-replenish")
                .replace("backend: erp", "backend: safe"),
        );
    }
    let mock = Mock::start(&workspace, "--delay-ms 10 --drop-rate 0.03 --error-rate 0.03 --seed 1");
    workspace.replace(
        crate::support::CONFIG,
        "default: {url: mock}",
        &format!("default: {{url: \"{0}\"}}\n  safe: {{url: \"{0}\", idempotent: true}}", mock.url),
    );
    workspace.ok("bind --where «matches(material.sku, '[02468]$')» safe_replenish");
    workspace.ok("build");

    // Each kill comes a seeded time after the process has shown that it is at work, however slow the machine.
    let kills = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for seed in [1, 2] {
            let (workspace, kills) = (&workspace, &kills);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while let kill @ 0..KILLS = kills.fetch_add(1, Ordering::SeqCst) {
                    // Neighbouring kills share keys, so the two processes contend for the same alerts.
                    let keys: Vec<String> = (0..12)
                        .map(|step| format!("M{:03}", (kill * 2 + step) % MATERIALS))
                        .collect();
                    let mut process = Process::start(
                        &mut workspace.command(&format!("run --jobs 2 {}", keys.join(" "))),
                    );
                    std::io::Read::read_exact(process.0.stdout.as_mut().unwrap(), &mut [0])
                        .unwrap();
                    std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
                }
            });
        }
    });

    let outcomes = workspace.rows("runs");
    let cut_short =
        outcomes.iter().filter(|run| fields(run, "explanation").contains("process died")).count();
    assert!(
        cut_short >= KILLS / 4,
        "only {cut_short} runs were cut short, so the kills prove little"
    );
    assert!(outcomes.iter().all(|run| run["outcome"] != "running"));
    mock.set_faults("{}");
    workspace.rows("run --all");

    let orders = mock.orders();
    let calls: HashMap<String, serde_json::Value> = workspace
        .rows("calls")
        .into_iter()
        .map(|call| (fields(&call, "idempotency_key"), call))
        .collect();
    let mut ordered = HashSet::new();
    for order in &orders {
        assert!(ordered.insert(fields(order, "body.sku")), "ordered twice: {order}");
        let call = &calls[&fields(order, "idempotency_key")];
        assert!(
            call["body"] == order["body"] && call["state"] != "refused",
            "{order} is on record as {call}"
        );
    }
    for alert in workspace.rows("alerts") {
        let is_sound = alert["state"] == "waiting"
            || (alert["state"] == "handled" && ordered.contains(&fields(&alert, "key")));
        assert!(is_sound, "{alert}");
    }
}

#[test]
fn a_killed_build_leaves_the_last_snapshot_whole() {
    let workspace = Workspace::demo_on_sqlite();
    workspace.sql(
        "UPDATE materials SET current_stock = 500 WHERE sku = 'MAT-003';
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
         INSERT INTO materials (sku, current_stock, safety_stock) SELECT 'X' || i, 5, 1 FROM n",
    );
    let log = workspace.root().join(".signalbox/state.db-wal");
    let process = Process::start(&mut workspace.command("build"));
    wait_until("the build has written rows", || {
        log.metadata().is_ok_and(|log| log.len() > 2_000_000)
    });
    drop(process);
    assert_eq!(workspace.fields("run MAT-003 --dry-run", "snapshot inputs.qty"), ["1 65"]);
    workspace.sql("DELETE FROM materials WHERE sku LIKE 'X%'");
    assert_eq!(workspace.fields("build", "snapshot added changed removed"), ["2 0 1 0"]);
    assert_eq!(workspace.rows("bindings").len(), 5);
}
