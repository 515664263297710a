//! A small plant whose stock is a query over moves, and whose tables know nothing of skills.

use crate::support::{CONFIG, Workspace};

pub const TABLES: &str = "
    CREATE TABLE parts (sku VARCHAR(20) PRIMARY KEY, vendor VARCHAR(20), minimum INTEGER);
    CREATE TABLE moves (sku VARCHAR(20), qty INTEGER, done INTEGER);
    CREATE TABLE vendors (vendor VARCHAR(20) PRIMARY KEY, price DECIMAL(10, 2), phone VARCHAR(20));
    INSERT INTO parts VALUES ('A', 'acme', 10), ('B', 'acme', 10), ('C', 'volt', 10);
    INSERT INTO moves VALUES ('A', 9, 1), ('A', -5, 1), ('B', 7, 1), ('C', 50, 1);
    INSERT INTO vendors VALUES ('acme', 2.5, '1'), ('volt', 4, '2')";

pub const QUERY: &str = "assets/queries/stock.sql";
pub const ONE_CALL: &str = "run: {http: {backend: erp, path: /procurement/order}}";

/// `run` is the end of the contract of the skill `buy`. The skill `beg` is the same.
pub fn on(url: &str, run: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write(
        CONFIG,
        format!(
            "version: 1\nsource:\n  url: {url}\n  sync: batch\nbackends: {{default: {{url: mock}}}}\n\
             alerts: [{{id: low, object_type: stock, when: stock.level + stock.coming < stock.minimum}}]\n"
        ),
    );
    workspace.write(
        QUERY,
        "-- Stock; from moves.\nSELECT p.sku, p.vendor, p.minimum,\n  SUM(m.qty * m.done) AS level,\n  \
         SUM(m.qty * (1 - m.done)) AS coming\nFROM parts p JOIN moves m ON m.sku = p.sku\n\
         GROUP BY p.sku, p.vendor, p.minimum; -- That is all.\n",
    );
    workspace
        .write("bkn/network.bkn", "---\ntype: knowledge_network\nid: depot\nname: Depot\n---\n");
    let numbers = "| minimum | integer |\n| level | integer |\n| coming | integer |";
    object_type(&workspace, "stock", "sku", &format!("| vendor | string |\n{numbers}"));
    object_type(&workspace, "vendors", "vendor", "| price | decimal |\n| phone | string |");
    workspace.write(
        "bkn/sold_by.bkn",
        "---\ntype: relation_type\nid: sold_by\nname: Sold by\n---\n### Endpoint\n\n| Source | Target | Type |\n\
         |---|---|---|\n| stock | vendors | direct |\n\n### Mapping Rules\n\n\
         | Source Property | Target Property |\n|---|---|\n| vendor | vendor |\n",
    );
    for skill in ["buy", "beg"] {
        workspace.write(
            &format!("skills/{skill}/SKILL.md"),
            format!("---\nname: {skill}\ndescription: Gets a part.\n---\n"),
        );
        let head = "object_type: stock\nlet: {need: stock.minimum - stock.level - stock.coming}\n\
                    requires: [{check: need > 0, covered: true}]\nfollow: {within: 1d}\n\
                    inputs: {sku: {type: string, from: stock.sku}, qty: {type: integer, from: need}}\n\
                    cost: inputs.qty * sold_by[0].price";
        workspace
            .write(&format!("skills/{skill}/assets/contract.yaml"), format!("{head}\n{run}\n"));
    }
    workspace
}

pub fn on_sqlite(run: &str) -> Workspace {
    let workspace = on("sqlite:.signalbox/business.db", run);
    workspace.write(".signalbox/business.db", "");
    workspace.sql_in("business.db", TABLES);
    workspace
}

/// With a standing route to `buy`.
pub fn route_all(workspace: &Workspace) {
    let route = "initial_routes: [{object_type: stock, where: 'true', skills: [buy]}]\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + route);
}

fn object_type(workspace: &Workspace, id: &str, key: &str, rows: &str) {
    let text = format!(
        "---\ntype: object_type\nid: {id}\nname: {id}\n---\n### Data Properties\n\n| Name | Type |\n|---|---|\n\
         | {key} | string |\n{rows}\n\n### Keys\n\nPrimary Keys: {key}\n"
    );
    workspace.write(&format!("bkn/{id}.bkn"), text);
}
