//! The Odoo template, against a real Odoo and its own scheduler. Odoo's tables are the judge.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::relay::{Mishap, Relay};
use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields};

/// The ports of `tests/odoo/erp.sh`.
const DATABASE: &str = "127.0.0.1:22432/erp";
const WEB: &str = "127.0.0.1:22800";
const CONTRACT: &str = "skills/odoo-purchase/assets/contract.yaml";
const OUR_LINES: &str = "SELECT concat_ws(' ', default_code, warehouse.code, vendor.name, round(product_qty::numeric, 2),
        round(price_unit::numeric, 2), round(coalesce(discount, 0)::numeric, 2), currency.name)
    FROM purchase_order_line line JOIN purchase_order purchase ON purchase.id = order_id
    JOIN product_product product ON product.id = product_id JOIN res_partner vendor ON vendor.id = purchase.partner_id
    JOIN stock_picking_type receipt ON receipt.id = picking_type_id JOIN stock_warehouse warehouse ON warehouse.id = receipt.warehouse_id
    JOIN res_currency currency ON currency.id = purchase.currency_id
    WHERE origin LIKE 'sbx-%' AND purchase.state <> 'cancel' AND product_qty > 0";

fn folder() -> String {
    std::env::var("SIGNALBOX_TEST_ODOO").expect("SIGNALBOX_TEST_ODOO names no folder; see .ci/run")
}

fn key() -> String {
    std::fs::read_to_string(Path::new(&folder()).join("key")).unwrap()
}

fn sorted_lines(command: &mut Command) -> Vec<String> {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 0, "{ran:?}");
    let mut lines = Vec::from_iter(ran.stdout.lines().map(str::to_owned));
    lines.sort();
    lines
}

fn erp(word: &str, input: &str) -> Vec<String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/odoo/erp.sh");
    sorted_lines(
        Command::new(script)
            .arg(word)
            .env("D", folder())
            .stdin(Stdio::from(file.reopen().unwrap())),
    )
}

fn sql(statement: &str) -> Vec<String> {
    sorted_lines(Command::new("psql").args([
        &format!("postgres://postgres@{DATABASE}"),
        "-qAtc",
        statement,
    ]))
}

fn planned() -> Vec<String> {
    erp("shell", include_str!("../odoo/planner.py"))
}

fn states() -> Vec<String> {
    sql(
        "SELECT state || ' ' || count(*) FROM purchase_order WHERE origin LIKE 'sbx-%' GROUP BY state",
    )
}

/// The calls go through the relay. So do the reads, unless they go to the database.
fn workspace(relay: &Relay, by_api: bool) -> Workspace {
    erp("reset", "");
    let workspace = Workspace::empty();
    let from =
        if by_api { format!("http://{WEB}") } else { format!("postgres://reader@{DATABASE}") };
    sorted_lines(
        workspace.command(&format!("init . --template odoo --from {from}")).env("ERP_TOKEN", key()),
    );
    workspace.replace(CONFIG, "${ERP_URL}", &relay.url);
    workspace.replace(CONFIG, "${ERP_TOKEN}", &key());
    workspace
}

fn run_and_approve(workspace: &Workspace) {
    workspace.rows("run --all");
    for run in workspace.fields("runs --waiting", "run") {
        workspace.ok(&format!("approve {run}"));
    }
}

/// One test, as there is one Odoo.
#[test]
#[ignore = "needs Odoo"]
fn the_template_buys_what_odoos_scheduler_would_once_whatever_goes_wrong() {
    let relay = Relay::to(WEB.to_owned());
    for by_api in [false, true] {
        let workspace = workspace(&relay, by_api);
        on_the_seeded_plant(&workspace);
        with_a_slipped_delivery_and_cancellations(&workspace);
        with_changed_rules(&workspace);
        with_an_awkward_part(&workspace);
        with_kills_and_cut_connections(&relay, by_api);
    }
    by_its_older_endpoints();
}

fn on_the_seeded_plant(workspace: &Workspace) {
    let wanted = planned();
    assert_eq!(workspace.problems(), [""; 0]);
    assert_holds(&workspace.ok("ahead FURN_1118/WH/Stock"), &["WH/MO/"]);
    run_and_approve(workspace);
    assert_eq!((wanted.len(), sql(OUR_LINES)), (11, wanted));
    assert_eq!(planned(), [""; 0]);
    let blocked = ["FURN_5555/WH/Stock", "FURN_7111/WH/Stock", "FURN_8522/WH/Stock"];
    let mut left = workspace.fields("run --all", "key");
    left.retain(|key| !blocked.contains(&key.as_str()));
    assert_eq!(left, [""; 0]);
    assert_eq!(workspace.fields("status", "currency"), ["USD"]);
}

fn with_a_slipped_delivery_and_cancellations(workspace: &Workspace) {
    let before = sql(OUR_LINES);
    sql(
        "UPDATE stock_move SET date = date + '9 days' WHERE purchase_line_id IS NOT NULL AND state <> 'done'",
    );
    workspace.rows("run --all");
    assert_eq!(sql(OUR_LINES), before);
    // One is an order by itself, and the other a line of several.
    for key in ["E-COM10/WH/Stock", "E-COM13/WH/Stock"] {
        let run = workspace
            .fields(&format!("orders {key} --filter skill=odoo_purchase"), "run")
            .remove(0);
        assert_eq!(
            workspace.fields(&format!("order cancel {run} --reason slip"), "status"),
            ["cancelled"]
        );
    }
    workspace.rows("run --all");
    assert_eq!(sql(OUR_LINES).len(), before.len() - 2);
    assert_holds(&states().concat(), &["cancel 1"]);
    assert_eq!(planned().len(), 2);
    workspace.ok("run E-COM10/WH/Stock E-COM13/WH/Stock");
    assert_eq!(sql(OUR_LINES), before);
    let run =
        workspace.fields("orders FURN_2333/WH/Stock --filter skill=odoo_purchase", "run").remove(0);
    workspace.ok(&format!("order amend {run} --set qty=150"));
    let amended = Vec::from_iter(before.iter().map(|line| line.replace(" 200.00 ", " 150.00 ")));
    assert_eq!(sql(OUR_LINES), amended);
}

/// A rule for one bin, of a part whose reference another has too. Its first vendor's low price is out of reach.
fn with_an_awkward_part(workspace: &Workspace) {
    erp("shell", "stock = env.ref('stock.stock_location_stock')
place = env['stock.location'].create({'name': 'Bin', 'location_id': stock.id})
part = env['product.product'].create({'name': 'Twin', 'default_code': 'E-COM10', 'is_storable': True})
for order, (name, price, least) in enumerate([('Azure Interior', 20, 500), ('Lumber Inc', 25, 0), ('Azure Interior', 40, 0)]):
    vendor = env['res.partner'].search([('name', '=', name)], limit=1)
    env['product.supplierinfo'].create({'product_tmpl_id': part.product_tmpl_id.id, 'partner_id': vendor.id, 'price': price, 'min_qty': least, 'sequence': order})
env['stock.warehouse.orderpoint'].create({'product_id': part.id, 'location_id': place.id, 'product_min_qty': 10, 'product_max_qty': 20})
env.cr.commit()");
    for _ in 0..2 {
        workspace.rows("run --all");
    }
    let twin = "(SELECT max(id) FROM product_product)";
    assert_eq!(
        sql(&format!("{OUR_LINES} AND product_id = {twin}")),
        ["E-COM10 WH Lumber Inc 20.00 25.00 0.00 USD"]
    );
    assert_eq!(
        sql(&format!(
            "SELECT name FROM stock_location WHERE id IN (SELECT location_dest_id FROM stock_move WHERE product_id = {twin})"
        )),
        ["Bin"]
    );
}

fn with_changed_rules(workspace: &Workspace) {
    sql("UPDATE stock_warehouse_orderpoint SET product_min_qty = product_max_qty + 13, product_max_qty = product_max_qty * 2 + 31
          WHERE id % 2 = 0 AND trigger = 'auto' AND product_id NOT IN
                (SELECT p.id FROM product_product p JOIN mrp_bom bom USING (product_tmpl_id))");
    let (mut wanted, before) = (planned(), sql(OUR_LINES));
    assert!(wanted.len() > 4, "{wanted:?}");
    run_and_approve(workspace);
    wanted.extend(before);
    wanted.sort();
    assert_eq!(sql(OUR_LINES), wanted);
}

fn with_kills_and_cut_connections(relay: &Relay, by_api: bool) {
    let workspace = workspace(relay, by_api);
    workspace.replace(CONTRACT, "after: 5m", "after: 0s");
    let wanted = planned();
    // Each of these is an order of its own.
    let keys = ["E-COM10/WH/Stock", "FURN_0006/WH/Stock", "E-COM08/AX/Stock", "FURN_0001/WH/Stock"];
    let mishaps = (0..2).flat_map(|post| [true, false].map(|lands| Mishap { post, lands }));
    for (mishap, key) in mishaps.clone().zip(keys) {
        relay.kill(mishap, &mut workspace.command(&format!("run {key}")));
    }
    for (mishap, part) in mishaps.zip(["FURN_0002", "E-COM08", "E-COM13", "FURN_2333"]) {
        relay.cut(mishap);
        assert_eq!(
            workspace.fields(&format!("run {part}/WH/Stock"), "outcome"),
            ["verified"],
            "{mishap:?}"
        );
    }
    run_and_approve(&workspace);
    assert_eq!(sql(OUR_LINES), wanted);
    assert_eq!(
        sql("SELECT DISTINCT state FROM purchase_order WHERE origin LIKE 'sbx-%'"),
        ["purchase"]
    );
}

/// With a cookie that is renewed, and with the key in the body.
fn by_its_older_endpoints() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id\nA,1,5,by_cookie\nB,1,5,by_cookie\nC,1,5,by_key\n",
    );
    let user = sql("SELECT id FROM res_users WHERE login = 'signalbox'").remove(0);
    let login = "{path: /web/session/authenticate, body: {params: {db: erp, login: signalbox, password: b7-test-only-Zq}}, expired: result.error.code == 100}";
    workspace.use_backend(
        &format!("http://{WEB}"),
        &format!("login: {login}, in_body: {{/params/args/2: {}}}", key()),
    );
    let order = "[{partner_id: 1, origin: material.sku}]";
    let create = format!(
        "{{name: create, backend: erp, path: /web/dataset/call_kw, body: '{{params: {{model: \"purchase.order\", method: \"create\", args: {order}, kwargs: {{}}}}}}'}}"
    );
    let by_cookie = format!(
        "[{{name: leave, backend: erp, reads: true, path: /web/session/destroy, body: '{{params: {{}}}}'}}, {create}]"
    );
    let by_key = format!(
        "{{backend: erp, path: /jsonrpc, body: '{{params: {{service: \"object\", method: \"execute_kw\", args: [\"erp\", {user}, null, \"purchase.order\", \"create\", {order}]}}}}'}}"
    );
    for (name, steps) in [("by-cookie", by_cookie), ("by-key", by_key)] {
        workspace.write(
            &format!("skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: Orders.\n---\n"),
        );
        workspace.write(
            &format!("skills/{name}/assets/contract.yaml"),
            format!("object_type: material\nrun:\n  http: {steps}\nchecks: [result.result > 0]\n"),
        );
    }
    let runs = workspace.rows("run --all --jobs 1");
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| fields(run, "outcome"))),
        ["verified"; 3],
        "{runs:?}"
    );
    assert_eq!(sql("SELECT origin FROM purchase_order WHERE length(origin) = 1"), ["A", "B", "C"]);
    assert!(!workspace.ok("--json calls").contains(&key()));
}
