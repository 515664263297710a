//! In a drafted workspace, a column stays in the source until something uses it.

use crate::init_from::{INIT, folder_with};
use crate::servers::{Server, on_each_server};
use crate::support::{CONFIG, Process, Workspace, assert_holds, wait_until};

const CONTRACT: &str = "skills/reorder/assets/contract.yaml";
/// The value of each column that is neither a key, nor a name, nor used by the rule.
const VALUES: [&str; 7] = ["bin-7", "kind-x", "iban-1", "city-1", "terms-1", "pay-1", "setting-1"];

fn shop() -> Workspace {
    let workspace = folder_with(
        "CREATE TABLE vendors (id TEXT PRIMARY KEY, name TEXT, iban TEXT, city TEXT);
         CREATE TABLE parts (sku TEXT PRIMARY KEY, value INTEGER, minimum INTEGER, on_order INTEGER,
                             bin TEXT, kind TEXT, vendor TEXT REFERENCES vendors);
         CREATE TABLE offers (sku TEXT REFERENCES parts, vendor TEXT REFERENCES vendors, terms TEXT);
         CREATE TABLE staff (id INTEGER PRIMARY KEY, pay TEXT);
         CREATE TABLE ir_config_parameter (id INTEGER PRIMARY KEY, key TEXT, value TEXT);
         INSERT INTO vendors VALUES ('V', 'Acme', 'iban-1', 'city-1');
         INSERT INTO parts VALUES ('P', 4, 20, 10, 'bin-7', 'kind-x', 'V');
         INSERT INTO offers VALUES ('P', 'V', 'terms-1');
         INSERT INTO staff VALUES (1, 'pay-1');
         INSERT INTO ir_config_parameter VALUES (1, 'database.secret', 'setting-1')",
    );
    workspace.ok(INIT);
    let rule = "alerts: [{id: low, object_type: parts, when: parts.value < parts.minimum}]";
    workspace.replace(CONFIG, "alerts: []", &format!("backends: {{erp: {{url: mock}}}}\n{rule}"));
    workspace
}

fn write_skill(workspace: &Workspace) {
    workspace.write("skills/reorder/SKILL.md", "---\nname: reorder\ndescription: Orders.\n---\n");
    workspace.write(
        CONTRACT,
        "object_type: parts
let: {seller: 'parts_vendor[0]'}
inputs:
  sku: {type: string, from: parts.sku}
  qty: {type: decimal, from: 'parts.minimum - parts.value - (parts.on_order ?? 0)'}
requires: [seller.city != null]
run: {http: {backend: erp, path: /procurement/order}}
checks: [result.po_number != null]
",
    );
}

/// Those of [`VALUES`] that are anywhere in the state's files.
fn stored(workspace: &Workspace) -> Vec<&'static str> {
    let read = |name| std::fs::read(workspace.root().join(".signalbox").join(name));
    let bytes = ["state.db", "state.db-wal"].map(|name| read(name).unwrap_or_default()).concat();
    let text = String::from_utf8_lossy(&bytes);
    VALUES.into_iter().filter(|value| text.contains(value)).collect()
}

#[test]
fn each_use_has_its_columns_read_and_no_others() {
    let workspace = shop();
    assert_eq!(workspace.fields("alerts", "key"), ["P"]);
    assert_eq!(stored(&workspace), [""; 0]);

    write_skill(&workspace);
    workspace.ok("skill add skills/reorder");
    workspace.ok("build");
    assert_eq!(stored(&workspace), [""; 0]);
    assert_eq!(workspace.fields("skill publish reorder", "warnings"), ["[]"]);
    let once = workspace.row("bind --where «parts.bin == 'bin-7'» reorder --dry-run");
    assert_eq!((&once["matched"], &once["impact"][0]["to"]), (&1.into(), &"reorder".into()));
    assert_eq!(stored(&workspace), ["city-1"]);

    let standing =
        workspace.row("bind --where «startsWith(parts.kind, 'kind')» --standing reorder");
    assert_eq!(standing["impact"][0]["to"], "reorder");
    assert_eq!(workspace.fields("run P", "outcome inputs.qty"), ["verified 6"]);
    assert_eq!(stored(&workspace), ["kind-x", "city-1"]);

    workspace.replace(CONFIG, "minimum}", "minimum, columns: {Terms: 'offers[0]._link.terms'}}");
    workspace.replace("bkn/object_types/parts.bkn", "also_read: []", "also_read: [bin]");
    workspace.ok("alerts");
    assert_eq!(stored(&workspace), ["bin-7", "kind-x", "city-1", "terms-1"]);

    workspace.replace("bkn/network.bkn", "columns: used\n", "columns: all\n");
    workspace.ok("build");
    assert_eq!(stored(&workspace), VALUES);
}

#[test]
fn the_first_command_reads_what_the_skills_folder_and_initial_routes_use() {
    let workspace = shop();
    write_skill(&workspace);
    let route =
        "initial_routes: [{object_type: parts, where: parts.kind != null, skills: [reorder]}]";
    workspace.write(CONFIG, workspace.read(CONFIG) + route);
    assert_eq!(workspace.fields("run P", "outcome inputs.qty"), ["verified 6"]);
}

#[test]
fn a_running_process_takes_up_what_another_publishes() {
    for sync in ["batch", "polling"] {
        let workspace = shop();
        workspace.replace(CONFIG, "sync: batch", &format!("sync: {sync}"));
        let _running =
            Process::start(workspace.command("follow").stdout(std::process::Stdio::null()));
        wait_until("it has a snapshot", || workspace.root().join(".signalbox/definition").exists());
        workspace.ok("status");
        write_skill(&workspace);
        workspace.ok("skill add skills/reorder --publish");
        wait_until("it has read the column", || stored(&workspace) == ["city-1"]);
    }
}

#[test]
fn nothing_is_sent_while_a_column_in_use_cannot_be_read() {
    let workspace = shop();
    write_skill(&workspace);
    workspace.replace(CONTRACT, " - (parts.on_order ?? 0)", "");
    workspace.ok("bind P reorder");
    workspace.sql_in("shop.db", "ALTER TABLE parts DROP COLUMN on_order");
    workspace.ok("build");
    workspace.ok("check");

    write_skill(&workspace);
    workspace.ok("skill add skills/reorder --publish");
    assert_eq!(workspace.fields("run P", "outcome"), ["blocked"]);
    assert_holds(&workspace.error("check"), &["has no column `on_order`"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn an_unread_column_can_be_imported_and_says_how_to_have_it_read() {
    let workspace = shop();
    workspace.write("new.csv", "sku,Shelf\nP,bin-9\n");
    workspace.replace("bkn/object_types/parts.bkn", "| bin | bin |", "| bin | Shelf |");
    workspace.ok("import new.csv --table parts");
    assert_eq!(workspace.fields("alerts", "key"), ["P"]);
    assert_holds(
        &workspace.error("report --by bin"),
        &["`also_read` in bkn/object_types/parts.bkn"],
    );
    assert_holds(&workspace.error("bindings --filter bin=bin-9"), &["`also_read`"]);

    workspace.replace("bkn/object_types/parts.bkn", "also_read: []", "also_read: [bim]");
    assert_holds(&workspace.error("check"), &["parts.bkn:5", "has no property `bim`"]);
    workspace.replace("bkn/object_types/parts.bkn", "[bim]", "all");
    workspace.replace("bkn/relation_types/offers.bkn", "also_read: []", "also_read: [term]");
    assert_holds(&workspace.problems().concat(), &["offers.bkn", "did you mean `terms`?"]);
    assert_holds(&workspace.ok("--json build"), &["bin-9"]);
}

on_each_server!(a_stream_brings_a_column_from_the_moment_that_it_is_used);

fn a_stream_brings_a_column_from_the_moment_that_it_is_used(server: Server) {
    server.sql(
        "CREATE TABLE parts (sku VARCHAR(9) PRIMARY KEY, value INT, minimum INT, on_order INT, bin TEXT);
         INSERT INTO parts VALUES ('P', 4, 20, 10, 'bin-7'), ('Q', 30, 20, 10, 'bin-7')",
    );
    let workspace = Workspace::empty();
    let url = server.url(server.admin());
    workspace.ok(&format!("init . --from {url} --tables parts"));
    workspace.write(
        CONFIG,
        format!(
            "version: 1
source: {{url: '{url}', sync: streaming}}
backends: {{erp: {{url: mock}}}}
alerts: [{{id: low, object_type: parts, when: parts.value < parts.minimum}}]"
        ),
    );
    assert_eq!(workspace.fields("alerts", "key"), ["P"]);
    write_skill(&workspace);
    workspace.replace(CONTRACT, "let: {seller: 'parts_vendor[0]'}\n", "");
    workspace.replace(CONTRACT, "requires: [seller.city != null]\n", "");
    workspace.ok("skill add skills/reorder --publish");
    server.sql("UPDATE parts SET value = 5, on_order = 3 WHERE sku = 'Q'");
    workspace.ok("bind --where true --standing reorder");
    assert_eq!(workspace.fields("run P", "outcome inputs.qty"), ["verified 6"]);
    server.sql("UPDATE parts SET on_order = 2 WHERE sku = 'Q'");
    assert_eq!(workspace.fields("run Q", "outcome inputs.qty"), ["verified 13"]);
    assert_eq!(stored(&workspace), [""; 0]);
}
