//! An import never guesses about a figure that a rule or a contract reads.

use std::time::{Duration, SystemTime};

use rust_xlsxwriter::{Workbook, Worksheet};

use crate::serving::{Serving, token};
use crate::supply::{ordered, plant, plant_of};
use crate::support::{CONFIG, Ran, Workspace, assert_holds};
use crate::terminal::Terminal;

const IMPORT: &str = "import in.csv --table materials";
const IMPORT_BOOK: &str = "import in.xlsx --table materials";

/// What a dry run would change, with each new key as `+KEY`.
fn changes(workspace: &Workspace, line: &str) -> String {
    let report = workspace.row(&format!("{line} --dry-run"));
    let changes = report["changes"].as_array().unwrap().iter();
    let mut words: Vec<String> =
        changes.map(|change| crate::support::fields(change, "key name after")).collect();
    let new = report["inserted_keys"].as_array().unwrap().iter();
    words.extend(new.map(|key| format!("+{}", key.as_str().unwrap())));
    words.sort();
    words.join(", ")
}

/// The import is refused for this cause, and each flag that it names gives these changes.
fn assert_settled(workspace: &Workspace, line: &str, cause: &str, answers: &[(&str, &str)]) {
    let refusal = workspace.error(line);
    assert_holds(&refusal, &[cause, "nothing was written"]);
    for (flag, expected) in answers {
        assert_holds(&refusal, &[flag]);
        let flag = flag.replacen('\'', "«", 1).replacen('\'', "»", 1);
        assert_eq!(changes(workspace, &format!("{line} {flag}")), *expected, "{flag}");
    }
}

fn write_aged(workspace: &Workspace, name: &str, text: &str, hours: u64) {
    let file = std::fs::File::options().write(true).open(workspace.write(name, text)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
}

fn write_book(workspace: &Workspace, fill: impl FnOnce(&mut Worksheet)) {
    let mut book = Workbook::new();
    fill(book.add_worksheet());
    workspace.write("in.xlsx", book.save_to_buffer().unwrap());
}

#[test]
fn a_known_figure_does_not_go_blank_unasked() {
    let workspace = plant("A,40,100,500 B,40,100,");
    for blank in ["", "N/A", "NULL"] {
        workspace.write("in.csv", format!("sku,current_stock,on_order\nA,41,{blank}\n"));
        let answers = [
            ("--blank keep", "A current_stock 41"),
            ("--blank zero", "A current_stock 41, A on_order 0"),
            ("--blank clear", "A current_stock 41, A on_order null"),
        ];
        assert_settled(&workspace, IMPORT, "row 2: `on_order` of A was 500", &answers);
    }
    workspace.update("B", "active = false, name = 'Nut'");
    workspace.write("in.csv", "sku,active\nB,\n");
    assert_holds(&workspace.error(&format!("{IMPORT} --blank zero")), &["`active` of B"]);
    workspace.write("in.csv", "sku,name,on_order\nB,,\n");
    assert_eq!(changes(&workspace, IMPORT), "B name null");
}

#[test]
fn a_figure_that_nothing_reads_may_go_blank() {
    let workspace = plant("A,40,100,0");
    workspace.sql("ALTER TABLE materials ADD weight INT; UPDATE materials SET weight = 5");
    workspace.write("in.csv", "sku,weight\nA,\n");
    assert_eq!(changes(&workspace, IMPORT), "A weight null");
}

#[test]
fn a_file_that_ends_in_the_middle_of_a_row_is_refused() {
    let workspace = plant("A,1500,100,0");
    workspace.write("in.csv", "sku,current_stock,on_order\nA,14");
    let answers = [("--short-last-line", "A current_stock 14")];
    assert_settled(&workspace, IMPORT, "row 2: the file ends in the middle", &answers);
    workspace.write("in.csv", "sku,current_stock,on_order\nA,14,0\nPrinted by Ann");
    assert_eq!(changes(&workspace, IMPORT), "A current_stock 14");
}

#[test]
fn an_older_file_does_not_undo_a_newer_one() {
    let workspace = plant("A,120,100,0 B,120,100,0");
    write_aged(&workspace, "in.csv", "sku,current_stock,on_order\nA,40,0\n", 48);
    write_aged(&workspace, "new.csv", "sku,current_stock,on_order\nA,40,60\n", 24);
    for line in [IMPORT, IMPORT, "import new.csv --table material"] {
        workspace.ok(line);
    }
    for line in [IMPORT, &format!("{IMPORT} --as-of now")] {
        assert_settled(&workspace, line, "as new.csv was imported", &[("--older", "A on_order 0")]);
    }
    // Other rows, and other columns, have no newer figure.
    for (text, expected) in
        [("sku,on_order\nB,5\n", "B on_order 5"), ("sku,unit_price\nA,2\n", "A unit_price 2")]
    {
        write_aged(&workspace, "in.csv", text, 48);
        assert_eq!(changes(&workspace, IMPORT), expected);
    }
    workspace.ok("import new.csv --table materials --remove-absent");
    write_aged(&workspace, "in.csv", "sku,on_order\nB,5\n", 48);
    assert_settled(&workspace, IMPORT, "the row B would be put back", &[("--older", "+B")]);
}

#[test]
fn rows_that_a_nearly_full_export_lacks_need_a_word() {
    let workspace = plant_of(10, 150);
    let list = |count: usize| {
        let rows: String = (0..count).map(|n| format!("P{n:02},150\n")).collect();
        workspace.write("in.csv", format!("sku,current_stock\n{rows}"));
    };
    list(5);
    workspace.ok(IMPORT);
    list(9);
    let answers = [
        ("--keep-absent", ""),
        ("--zero-absent current_stock", "P09 current_stock 0"),
        ("--remove-absent", ""),
    ];
    assert_settled(&workspace, IMPORT, "1 (P09)", &answers);
    workspace.ok(&format!("{IMPORT} --zero-absent current_stock"));
    assert_eq!(workspace.fields(IMPORT, "absent"), ["1"], "there is no figure left to doubt");
}

#[test]
fn a_constant_fills_a_column_and_limits_what_is_absent() {
    let workspace = Workspace::demo();
    workspace.sql(
        "CREATE TABLE stock (sku TEXT, site TEXT, qty INT, PRIMARY KEY (sku, site));
         INSERT INTO stock VALUES ('A', 'N', 100), ('B', 'N', 100), ('C', 'N', 100), ('A', 'S', 100)",
    );
    let zero = "import in.csv --table stock --zero-absent qty";
    workspace.write("in.csv", "sku,site,qty\nA,N,90\nC,N,100\n");
    let answers = [
        ("--set site=N", "A/N qty 90, B/N qty 0"),
        ("--whole-table", "A/N qty 90, A/S qty 0, B/N qty 0"),
    ];
    assert_settled(&workspace, zero, "the same `site`", &answers);
    assert_holds(&workspace.error(&format!("{zero} --set site=S")), &["row 2", "not the constant"]);

    workspace.write("in.csv", "sku,qty\nB,7\n");
    assert_holds(&workspace.error(zero), &["--set site=VALUE"]);
    assert_eq!(changes(&workspace, &format!("{zero} --set site=S")), "+B/S, A/S qty 0");
    let bad = workspace.error(&format!("{zero} --set site=S --set qty=many"));
    assert_holds(&bad, &["`many` cannot be the constant"]);
}

#[test]
fn a_column_can_be_skipped() {
    let workspace = plant("A,40,100,0");
    workspace.write("in.csv", "sku,Current stock,当前库存\nA,1,2\n");
    let answers =
        [("--skip 当前库存", "A current_stock 1"), ("--skip 'Current stock'", "A current_stock 2")];
    assert_settled(&workspace, IMPORT, "both mean", &answers);
    assert_holds(&workspace.error(&format!("{IMPORT} --skip Curent")), &["no header `Curent`"]);
}

#[test]
fn hidden_cells_are_read_or_skipped_only_when_asked() {
    let workspace = plant("A,500,100,0 B,500,100,0");
    let fill = |sheet: &mut Worksheet| {
        sheet.write_row(0, 0, ["sku", "current_stock", "Remark"]).unwrap();
        sheet.write_row(1, 0, ["A", "400"]).unwrap().write_row(2, 0, ["B", "3"]).unwrap();
        sheet.set_column_hidden(2).unwrap();
    };
    let both = "A current_stock 400, B current_stock 3";
    write_book(&workspace, fill);
    assert_eq!(changes(&workspace, IMPORT_BOOK), both);
    write_book(&workspace, |sheet| fill(sheet.set_column_hidden(1).unwrap()));
    let answers = [("--hidden skip", ""), ("--hidden read", both)];
    assert_settled(&workspace, IMPORT_BOOK, "`current_stock` is hidden", &answers);
    // A row that a filter hides has not run out.
    write_book(&workspace, |sheet| fill(sheet.set_row_hidden(2).unwrap()));
    let answers = [("--hidden skip", "A current_stock 400"), ("--hidden read", both)];
    let zero = format!("{IMPORT_BOOK} --zero-absent current_stock");
    assert_settled(&workspace, &zero, "row 3: it is hidden", &answers);
}

#[test]
fn a_formula_that_nobody_has_worked_out_is_not_zero() {
    let workspace = plant("A,500,100,0");
    write_book(&workspace, |sheet| {
        sheet.write_row(0, 0, ["sku", "current_stock"]).unwrap().write(1, 0, "A").unwrap();
        sheet.write_formula(1, 1, "=400+100").unwrap();
    });
    let answers = [("--trust-formulas", "A current_stock 0")];
    assert_settled(&workspace, IMPORT_BOOK, "no saved value", &answers);
}

#[test]
fn subtotals_are_told_from_shares_by_label_and_sum() {
    let workspace = plant("A,70,50,0 B,9,5,0");
    let sum = format!("{IMPORT} --sum current_stock");
    let write = |rows: &str| {
        workspace
            .write("in.csv", format!("Mark,sku,Bin,current_stock\n{}\n", rows.replace(';', "\n")))
    };
    for rows in [
        ",A,1,20;,A,2,10;*,A,,30;**,,,30",
        ",A,1,20;,A,2,10;,A,物料小计,30",
        ",A,Total A,30;,A,1,20;,A,2,10",
        ",A,1,5;,A,2,15;*,A,,20;,A,3,10;*,A,,10;**,A,,30",
        "TOTAL 5W30,A,1,20;TOTAL 5W30,A,2,10;TOTAL 5W30,A,Total,30",
        ",A,1,15;,A,2,15",
        ",A,1,10;,A,2,5;,A,3,15;,B,1,4;,B,2,5",
    ] {
        write(rows);
        assert_eq!(changes(&workspace, &sum), "A current_stock 30", "{rows}");
    }
    for (rows, cause, kept) in [
        (",A,1,20;,A,2,10;,A,Ergebnis,30", "row 4: it is the sum", "A current_stock 60"),
        (",A,1,30;,A,Total Wine,5", "row 3: it is labelled like", "A current_stock 35"),
    ] {
        write(rows);
        let answers = [("--skip-totals", "A current_stock 30"), ("--keep-totals", kept)];
        assert_settled(&workspace, &sum, cause, &answers);
    }
}

#[test]
fn the_totals_and_groups_of_a_list_are_not_parts() {
    let workspace = plant("A,70,50,0 B,30,5,0");
    for text in [
        "|  sku|current_stock|\n|  A  |20|\n|* A  |20|\n|  B  |30|\n|* B  |30|\n|**   |50|\n",
        "sku,name,current_stock\nAll (2),,50\n  Bolts (1),,20\nA,,20\n  Nuts (1),,30\nB,,30\n",
        "name,sku,current_stock\nFasteners (2),,50\n,A,20\n,B,30\n",
    ] {
        workspace.write("in.csv", text);
        assert_eq!(changes(&workspace, IMPORT), "A current_stock 20", "{text}");
    }
    workspace.write("in.csv", "sku,current_stock\nBolts (100),5\n");
    let answers = [("--skip-totals", ""), ("--keep-totals", "+Bolts (100)")];
    assert_settled(&workspace, IMPORT, "heading of a group", &answers);
}

#[test]
fn a_price_is_read_with_its_sign_unless_that_is_foreign() {
    let workspace = plant("A,70,50,0");
    workspace.write("in.csv", "sku,unit_price\nA,$2\nB,€3\n");
    assert_holds(&workspace.error(IMPORT), &["row 3", "in €, not in $"]);

    workspace.replace(CONFIG, "dispatch: manual", "dispatch: manual\ncurrency: EUR");
    for (price, read) in [
        ("€1.65000", "1.65"),
        ("1.234,50 €", "1234.5"),
        ("EUR 12", "12"),
        ("(€ 5.00)", "-5"),
        ("-€5", "-5"),
    ] {
        workspace.write("in.csv", format!("sku;Unit price (€)\nA;{price}\n"));
        assert_eq!(changes(&workspace, IMPORT), format!("A unit_price {read}"));
    }
    for (text, accept) in [
        ("sku,unit_price\nA,¥1500\n", "--currency '¥'"),
        ("sku,Unit Price(¥)\nA,1500\n", "--currency '¥'"),
        ("sku,unit_price,Currency\nA,1500,JPY\n", "--currency JPY"),
    ] {
        workspace.write("in.csv", text);
        assert_settled(&workspace, IMPORT, "not in EUR", &[(accept, "A unit_price 1500")]);
        assert_eq!(changes(&workspace, &format!("{IMPORT} --skip unit_price")), "");
    }
}

#[test]
fn as_of_vouches_only_for_rows_with_all_that_again_reads() {
    let workspace = plant("A,15,80,0 B,15,80,0");
    workspace.ok("run A B --jobs 1");
    let as_of = format!("{IMPORT} --as-of now");
    workspace.write("in.csv", "sku,on_order\nB,65\nA,0\n");
    let answers = [("--unchanged current_stock", "B on_order 65")];
    assert_settled(&workspace, &as_of, "lacks the column `current_stock`", &answers);
    for (row, flag) in [("A,15", ""), ("A,15,", "--blank keep")] {
        workspace.write("in.csv", format!("sku,current_stock,on_order\n{row}\n"));
        assert_eq!(workspace.fields(&format!("{as_of} {flag}"), "shown"), ["0"]);
    }
    workspace.ok("build");
    workspace.ok("run --all");
    assert_eq!(ordered(&workspace), ["A 65", "B 65"]);
}

#[test]
fn an_attached_console_offers_the_choices_and_uploads_the_files_time() {
    let workspace = plant("A,40,100,0");
    workspace.write("new.csv", "sku,on_order\nA,60\n");
    workspace.ok("import new.csv --table materials");
    let olga = token(&workspace, "olga", "operator");
    let (server, desk) = (Serving::start(&workspace), Workspace::empty());
    write_aged(&desk, "in.csv", "sku,on_order\nA,-\n", 24);
    let ran = Ran::of(&mut server.command(&desk, &olga, &format!("--lang zh {IMPORT}")));
    assert_holds(&ran.stderr, &["第 2 行", "--dash zero", "短横线表示 0"]);

    let variables = [("SIGNALBOX_TOKEN", olga.as_str())];
    let mut console =
        Terminal::start(desk.root(), &["--server", &server.url], &variables, (120, 36));
    console.sees("olga (operator)").send(":").sees("type to search").send("import\r");
    console.sees("Skip columns").send("in.csv\tmaterials\r");
    console.sees("A dash means 0").send("\r").sees("Write the older figures").send("\r");
    console.sees("on_order: 60 → 0").send("y").sees("to put them to use");
    assert_eq!(workspace.fields("build", "changed"), ["0"]);
}
