//! Processes killed with SIGKILL, judged by the backend's own count.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::safety::rig::write_skill;
use crate::support::{CONFIG, Mock, Process, Workspace, fields, wait_until};

const ORDER: &str = "/procurement/order";
const EXPEDITE: &str = "/supplier/expedite";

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

/// Adds a plain call, a script and a plan that use `backend`. The last two order, then expedite.
fn add_skills(workspace: &Workspace, backend: &str) {
    let head = "object_type: material
inputs:
  sku: {type: string, from: material.sku}
  qty: {type: integer, default: 8}
  supplier_id: {type: string, default: S}
  sla_hours: {type: integer, default: 9}
";
    let checks = "checks: [result.status != null]";
    let http = |path| format!("run: {{http: {{backend: {backend}, path: {path}}}}}\n{checks}");
    let command = format!("[python3, scripts/send.py, {ORDER}, {EXPEDITE}]");
    let nodes = format!(
        "a: {{skill: {backend}-call@1.0.0, goal: Order.}}, \
         b: {{skill: {backend}-rush@1.0.0, goal: Hurry., after: [a]}}"
    );
    for (name, run) in [
        ("call", http(ORDER)),
        ("rush", http(EXPEDITE)),
        ("script", format!("run: {{script: {command}, backend: {backend}}}\n{checks}")),
        ("plan", format!("run: {{plan: {{{nodes}}}}}")),
    ] {
        write_skill(workspace, &format!("{backend}-{name}"), &format!("{head}{run}\n"));
    }
}

#[test]
fn two_hundred_kills_double_no_order_and_lose_none() {
    const KILLS: usize = 200;
    const MATERIALS: usize = 400;
    // Half go to a backend that may be resent to, and half to one that may not. Scripts are
    // few, as they are slow to start.
    let skill_of = |index: usize| {
        let kind = match index / 2 % 10 {
            0 => "script",
            3 | 6 => "plan",
            _ => "call",
        };
        format!("{}_{kind}", ["safe", "erp"][index % 2])
    };
    let rows: String =
        (0..MATERIALS).map(|index| format!("M{index:03},1,9,{}\n", skill_of(index))).collect();
    let workspace = Workspace::with_materials(&format!(
        "sku,current_stock,safety_stock,bound_skill_id\n{rows}"
    ));
    add_skills(&workspace, "safe");
    add_skills(&workspace, "erp");
    let mock = Mock::start(&workspace, "--delay-ms 10 --drop-rate 0.03 --error-rate 0.03 --seed 1");
    workspace.replace(
        CONFIG,
        "default: {url: mock}",
        &format!("default: {{url: \"{0}\"}}\n  safe: {{url: \"{0}\", idempotent: true}}", mock.url),
    );
    workspace.ok("build");

    // Each kill comes a seeded time after the process has shown that it is at work, however slow
    // the machine.
    let kills = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for seed in [1, 2] {
            let (workspace, kills) = (&workspace, &kills);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while let kill @ 0..KILLS = kills.fetch_add(1, Ordering::SeqCst) {
                    // Neighbouring kills share keys, so the two processes contend for alerts.
                    let keys: Vec<String> = (0..12)
                        .map(|step| format!("M{:03}", (kill * 2 + step) % MATERIALS))
                        .collect();
                    let began = std::time::Instant::now();
                    let mut process = Process::start(
                        &mut workspace.command(&format!("run --jobs 2 {}", keys.join(" "))),
                    );
                    std::io::Read::read_exact(process.0.stdout.as_mut().unwrap(), &mut [0])
                        .unwrap();
                    let longest = Duration::from_millis(60).max(began.elapsed() / 2);
                    std::thread::sleep(longest.mul_f64(random.f64()));
                }
            });
        }
    });

    let outcomes = workspace.rows("runs");
    let cut_short = |kind: &str| {
        let dead =
            outcomes.iter().filter(|run| fields(run, "explanation").contains("process died"));
        dead.filter(|run| fields(run, "skill").ends_with(kind)).count()
    };
    for (kind, least) in [("", KILLS / 4), ("call", 5), ("script", 2), ("plan", 2)] {
        let count = cut_short(kind);
        assert!(count >= least, "only {count} {kind} runs were cut short, which proves little");
    }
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
        assert!(ordered.insert(fields(order, "path body.sku")), "ordered twice: {order}");
        let call = &calls[&fields(order, "idempotency_key")];
        assert!(
            call["body"] == order["body"] && call["state"] != "refused",
            "{order} is on record as {call}"
        );
    }
    for alert in workspace.rows("alerts") {
        let sku = fields(&alert, "key");
        let has = |path| ordered.contains(&format!("{path} {sku}"));
        let is_one_call = skill_of(sku[1..].parse().unwrap()).ends_with("call");
        let is_done = has(ORDER) && (is_one_call || has(EXPEDITE));
        let is_sound = alert["state"] == "waiting" || (alert["state"] == "handled" && is_done);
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
