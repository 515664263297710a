//! The Tryton template, against a real Tryton and its own planner. Tryton's tables are the judge.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::relay::{Asked, Mishap, Relay, pass_on};
use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields, wait_until};

/// The ports of `tests/tryton/erp.sh`.
const DATABASE: &str = "127.0.0.1:21432/erp";
const WEB: &str = "127.0.0.1:21800";
const TOKEN: &str = "test-rest-key";
const LINES: &str = "SELECT concat_ws(' ', product.code, warehouse.code, party.name, line.quantity, trim_scale(line.unit_price::numeric))
    FROM purchase_line line JOIN purchase_purchase purchase ON purchase.id = line.purchase
    JOIN product_product product ON product.id = line.product JOIN party_party party ON party.id = purchase.party
    JOIN stock_location warehouse ON warehouse.id = purchase.warehouse";

fn succeed(command: &mut Command) -> String {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.stdout
}

fn script(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tryton").join(name)
}

fn sql(statement: &str) -> Vec<String> {
    let url = format!("postgres://postgres@{DATABASE}");
    succeed(Command::new("psql").args([&url, "-qAtc", statement]))
        .lines()
        .map(str::to_owned)
        .collect()
}

fn reset() {
    let folder = std::env::var("SIGNALBOX_TEST_TRYTON")
        .expect("SIGNALBOX_TEST_TRYTON names no folder; see .ci/run");
    succeed(Command::new(script("erp.sh")).arg("reset").env("D", folder));
}

fn workspace(relay: &Relay) -> Workspace {
    let workspace = Workspace::empty();
    workspace.ok(&format!("init . --template tryton --from postgres://sbx_ro@{DATABASE}"));
    workspace.replace(CONFIG, "${ERP_URL}", &format!("{}/erp", relay.url));
    workspace.replace(CONFIG, "${ERP_TOKEN}", TOKEN);
    workspace
}

fn our_lines() -> Vec<String> {
    sql(&format!("{LINES} WHERE reference LIKE 'sbx-%' ORDER BY 1"))
}

/// How many orders of ours there are in each state, and their total.
fn our_orders() -> Vec<String> {
    sql(
        "SELECT concat_ws(' ', state, count(*), sum(total_amount_cache)) FROM purchase_purchase WHERE reference LIKE 'sbx-%' GROUP BY state",
    )
}

/// What Tryton's planner would buy, less the parts that have a late or a draft order.
fn planned_lines(changes: &str) -> Vec<String> {
    reset();
    sql(changes);
    succeed(
        Command::new("python3")
            .arg(script("oracle.py"))
            .args([&format!("http://{WEB}/erp"), "--purchase"]),
    );
    let lines = sql(&format!(
        "{LINES} WHERE reference IS NULL AND product.code NOT IN ('P07', 'P15') ORDER BY 1"
    ));
    reset();
    sql(changes);
    lines
}

fn wait_for_orders(expected: &str) {
    wait_until("Tryton has processed them", || {
        our_orders().iter().all(|own| !own.starts_with("confirmed"))
    });
    assert_eq!(our_orders(), [expected]);
}

/// One test, as there is one Tryton.
#[test]
#[ignore = "needs Tryton"]
fn the_template_buys_what_trytons_planner_would_once_whatever_goes_wrong() {
    let relay = Relay::to(WEB.to_owned());
    on_the_seeded_plant(&relay);
    with_changed_order_points(&relay);
    with_a_slipped_delivery_and_a_cancellation(&relay);
    with_kills_and_cut_connections(&relay);
    beside_a_colleague(&relay);
    drafted_from_all_its_tables();
}

fn on_the_seeded_plant(relay: &Relay) {
    let planned = planned_lines("SELECT");
    let workspace = workspace(relay);
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(
        workspace.fields("alerts --attention", "key name rule"),
        ["P07/WH Filter F7 late_order"]
    );
    let runs = workspace.rows("run --all");
    let others: Vec<&Value> = runs.iter().filter(|run| run["outcome"] != "verified").collect();
    assert_eq!((runs.len(), others.len()), (12, 1));
    assert_holds(&fields(others[0], "key outcome reason"), &["P13/WH blocked", "no supplier"]);
    wait_for_orders("processing 7 2717.82");
    assert_eq!((our_lines(), planned.len()), (planned, 11));
    assert_eq!(workspace.fields("status", "spent_today currency"), ["2717.82 EUR"]);

    let sent = relay.asked().len();
    assert_eq!(workspace.fields("run --all", "key"), ["P13/WH"]);
    assert_eq!(relay.asked().len(), sent);
}

fn with_changed_order_points(relay: &Relay) {
    let planned = planned_lines(
        "UPDATE stock_order_point SET min_quantity = min_quantity * 5 + 30, target_quantity = target_quantity * 4 + 77.3 * (product IN (4, 5, 12))::int + 150
          WHERE product NOT IN (7, 15);
         UPDATE purchase_product_supplier SET lead_time = '10 days' WHERE template = 12;
         UPDATE purchase_product_supplier SET lead_time = '2 days' WHERE template = 8 AND sequence = 0;
         UPDATE purchase_product_supplier_price SET quantity = 100 WHERE quantity = 500;
         UPDATE purchase_product_supplier SET lead_time = '3 days' WHERE template = 10;
         DELETE FROM stock_order_point WHERE product = 9",
    );
    let workspace = workspace(relay);
    workspace.rows("run --all");
    // One line is worth more than the template sends unasked.
    assert_eq!(workspace.fields("runs --waiting", "key outcome"), ["P08/WH needs_approval"]);
    workspace.ok(&format!("approve {}", workspace.fields("runs --waiting", "run")[0]));
    assert!(planned.len() > 20, "{planned:?}");
    assert_eq!(our_lines(), planned);
}

fn with_a_slipped_delivery_and_a_cancellation(relay: &Relay) {
    reset();
    let workspace = workspace(relay);
    workspace.ok("run P01/WH P09/WH");
    wait_for_orders("processing 2 488.20");
    sql(
        "UPDATE stock_move SET planned_date = planned_date + 1 WHERE product = 1 AND state = 'draft'",
    );
    workspace.run("run P01/WH");
    assert_eq!(our_lines().len(), 2);
    let run = workspace.fields("orders P01/WH", "run").remove(0);
    assert_eq!(workspace.run(&format!("order cancel {run}")).status, 3);
    // As it is where Tryton is set to wait before it processes a purchase.
    sql("DELETE FROM stock_move WHERE product = 1 AND state = 'draft';
         UPDATE purchase_purchase SET state = 'confirmed' WHERE reference LIKE 'sbx-%' AND party = 5");
    assert_eq!(workspace.fields(&format!("order cancel {run}"), "status"), ["cancelled"]);
    assert_holds(&our_orders().concat(), &["cancelled 1"]);
}

fn with_kills_and_cut_connections(relay: &Relay) {
    reset();
    let workspace = workspace(relay);
    for wait in ["after: 1m", "after: 30s"] {
        workspace.replace("skills/purchase/assets/contract.yaml", wait, "after: 0s");
    }
    // Each of these is an order of its own.
    let keys =
        ["P01/WH", "P02/WH P03/WH P10/WH P16/WH", "P04/WH P08/WH", "P05/WH", "P09/WH", "P11/EAST"];
    let mishaps = (0..3).flat_map(|post| [true, false].map(|lands| Mishap { post, lands }));
    for (mishap, keys) in mishaps.clone().zip(keys) {
        relay.kill(mishap, &mut workspace.command(&format!("run {keys}")));
    }
    workspace.rows("run --all");
    wait_for_orders("processing 7 2717.82");
    assert_eq!(workspace.fields("runs --waiting", "run"), [""; 0]);

    sql(
        "UPDATE stock_order_point SET min_quantity = 100, target_quantity = 110 WHERE product BETWEEN 21 AND 26",
    );
    for (mishap, part) in mishaps.zip(21..) {
        relay.cut(mishap);
        assert_eq!(
            workspace.fields(&format!("run P{part}/WH"), "outcome"),
            ["verified"],
            "{mishap:?}"
        );
    }
    assert_eq!(our_lines().len(), 17);
    wait_until("Tryton has processed them", || our_orders().len() == 1);
    assert_holds(&our_orders()[0], &["processing 13 "]);
}

fn beside_a_colleague(relay: &Relay) {
    reset();
    let workspace = workspace(relay);
    workspace.replace(CONFIG, "sync: polling", "sync: batch");
    workspace.replace(
        "skills/purchase/assets/contract.yaml",
        "from: stock.unit_id",
        "from: 'stock.part == \"P09\" ? 2 : stock.unit_id'",
    );
    workspace.ok("build");
    let line = json!({"product": 1, "quantity": 56, "unit": 1, "unit_price": "4.20"});
    let order = json!({"company": 1, "party": 5, "currency": 1, "warehouse": 5, "lines": [["create", [line]]]});
    let asked = Asked {
        method: "POST".into(),
        path: "/erp/rest/model/purchase.purchase".into(),
        authorization: format!("Bearer {TOKEN}"),
        body: order.to_string(),
    };
    assert_eq!(pass_on(WEB, &asked).0, 200);
    assert_holds(
        &workspace.fields("run P01/WH", "outcome reason").concat(),
        &["blocked", "ahead.need 16 → 0"],
    );
    assert_holds(
        &workspace.fields("run P09/WH", "outcome reason").concat(),
        &["failed", "is not valid according to its domain"],
    );
    assert_eq!(our_orders(), [""; 0]);
}

fn drafted_from_all_its_tables() {
    let workspace = Workspace::empty();
    workspace.ok(&format!("init . --from postgres://sbx_ro@{DATABASE}"));
    assert_holds(&workspace.read("bkn/network.bkn"), &["columns: used"]);
    std::fs::remove_file(workspace.root().join("bkn/object_types/ir_model_field.bkn")).unwrap();
    std::fs::remove_file(workspace.root().join("bkn/object_types/party_party.bkn")).unwrap();
    assert_eq!(workspace.fields("check", "warning").concat().replace("true", ""), "");
}
