//! A long file is written in batches, and behaves as if each row went by itself.

use super::drafted;
use crate::servers::{Server, on_each_server};
use crate::support::{Workspace, assert_holds};

on_each_server!(a_long_file_needs_only_the_rights_to_read_and_write_its_table);

const COUNTS: &str = "inserted updated unchanged";

/// `row` gives the line for each of 0 to `count`.
fn file(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |text, at| text + &row(at) + "\n")
}

fn stock(level: impl Fn(usize) -> usize, name: impl Fn(usize) -> &'static str) -> String {
    file("sku,name,current_stock", 1000, |at| format!("P-{at},{},{}", name(at), level(at)))
}

fn a_long_file_needs_only_the_rights_to_read_and_write_its_table(server: Server) {
    server.sql(
        "CREATE TABLE bins (site INT, sku VARCHAR(9), qty DECIMAL(30, 10) CHECK (qty >= 0), note VARCHAR(9),
                            PRIMARY KEY (site, sku))",
    );
    server.sql(server.pick(
        "CREATE USER clerk@localhost; GRANT SELECT, INSERT, UPDATE, DELETE ON bins TO clerk@localhost",
        "CREATE USER clerk; GRANT SELECT, INSERT, UPDATE, DELETE ON bins TO clerk;
         REVOKE TEMPORARY ON DATABASE plant FROM PUBLIC",
    ));
    let workspace = drafted(&server.url("clerk"), "batch", "bins", "bins.qty < 0");
    let import = "import in.csv --table bins";
    let write = |count, rest: &dyn Fn(usize) -> String| {
        let row = |at| format!("{},P-{},{}", at % 2, at / 2, rest(at));
        workspace.write("in.csv", file("site,sku,qty,note", count, row));
    };
    write(900, &|at| format!("{at},old"));
    assert_eq!(workspace.fields(import, COUNTS), ["900 0 0"]);

    let changed = |at: usize| {
        let fraction = ["", ".0123456789"][at % 2];
        format!("{at}{fraction},{}", ["old", "", "it's"][at % 3])
    };
    write(1000, &changed);
    assert_eq!(workspace.fields(import, COUNTS), ["100 900 150"]);
    assert_eq!(workspace.fields(import, COUNTS), ["0 1000 1000"]);

    write(1000, &|at| format!("{},new", if at == 700 { -1 } else { 1 }));
    assert_holds(&workspace.error(import), &["row 702: the database refuses it"]);
    write(500, &changed);
    let remove = format!("{import} --remove-absent");
    assert_eq!(workspace.fields(&remove, "unchanged absent"), ["500 500"]);
    assert_eq!(workspace.fields(import, "unchanged absent"), ["500 0"]);
}

#[test]
fn a_trigger_sees_only_the_columns_that_change_and_each_refused_row_is_named() {
    let workspace = Workspace::with_materials(&stock(|_| 1, |_| "Part"));
    workspace.sql(
        "CREATE TRIGGER fixed BEFORE UPDATE OF name ON materials BEGIN SELECT RAISE(ABORT, 'no new names'); END",
    );
    let import = "import in.csv --table materials";
    let name = |at| if [5, 6, 900].contains(&at) { "Other" } else { "Part" };
    workspace.write("in.csv", stock(|_| 2, name));
    let message = workspace.error(import);
    assert_holds(&message, &["row 7: the database refuses it: no new names", "row 8:", "row 902:"]);
    assert_eq!(message.matches("no new names").count(), 3, "{message}");

    workspace.write("in.csv", stock(|at| 1 + at % 2, |_| "Part"));
    assert_eq!(workspace.fields(import, COUNTS), ["0 1000 500"]);
}

#[test]
fn nothing_is_written_after_a_trigger_has_rolled_the_transaction_back() {
    let workspace = Workspace::with_materials(&stock(|_| 1, |_| "Part"));
    workspace.sql(
        "CREATE TRIGGER undo BEFORE UPDATE ON materials WHEN NEW.sku = 'P-500' BEGIN SELECT RAISE(ROLLBACK, 'not this one'); END",
    );
    let import = "import in.csv --table materials";
    workspace.write("in.csv", stock(|_| 2, |_| "Part"));
    assert_holds(&workspace.error(import), &["row 502", "not this one"]);
    workspace.write("in.csv", stock(|_| 1, |_| "Part"));
    assert_eq!(workspace.fields(import, COUNTS), ["0 1000 1000"]);
}
