//! Files as people save them.

use crate::support::{Workspace, assert_holds};

const CLEAN: &str = "sku,name,current_stock,safety_stock\nA,Café,13.75,2000\nB,Plug,-2,5\n";
const RESULT: [&str; 2] = ["A Café 13.75 2000", "B Plug -2 5"];

fn imported(file: &str, bytes: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    let workspace = Workspace::with_materials("");
    workspace.write(file, bytes);
    workspace.ok(&format!("import {file} --table materials {flags}"));
    workspace.ok("build");
    workspace.fields("alerts --sort key", "key name level threshold")
}

fn refused(file: &str, bytes: impl AsRef<[u8]>, flags: &str) -> String {
    let workspace = Workspace::demo();
    workspace.write(file, bytes);
    let message = workspace.error(&format!("import {file} --table materials {flags}"));
    assert_eq!(workspace.fields("status", "source_changed"), ["false"]);
    message
}

#[test]
fn the_usual_ways_to_save_a_file_read_alike() {
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(imported("in.txt", utf16, ""), RESULT);
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("```csv\n{CLEAN}```\n"),
        format!("Here is the list:\n\n~~~\n{CLEAN}~~~"),
        format!(
            "{}Total,,11.75,2005\n",
            CLEAN.replace("-2", "2-").replace("\nB", "\n小计,,1,2\nB")
        ),
        CLEAN.replace(',', "\t"),
        format!("Stock report, week 5\n\n{}", CLEAN.replace('\n', "\n,,,\n\n")),
        CLEAN.replace(
            "sku,name,current_stock,safety_stock",
            " SKU , Name ,Current Stock,SAFETY-STOCK",
        ),
        CLEAN.replace("sku,name,current_stock,safety_stock", "物料编码,物料名称,当前库存,安全库存"),
        format!(
            "sep=;\n{}",
            CLEAN.replace(',', ";").replace("13.75", "13,75").replace("2000", "2.000")
        ),
        CLEAN.replace("2000", "\"2,000\"").replace("-2", "(2)"),
        CLEAN.replace("2000", "2 000.00").replace("-2", "−2"),
    ] {
        assert_eq!(imported("in.csv", &text, ""), RESULT, "{text}");
    }
}

#[test]
fn leading_zeros_keep_keys_apart() {
    assert_eq!(
        imported("in.csv", "sku,name,current_stock,safety_stock\n0123,x,1,2\n123,y,1,2\n", ""),
        ["0123 x 1 2", "123 y 1 2"]
    );
}

#[test]
fn an_ambiguous_number_is_refused_until_a_flag_settles_it() {
    let text = "sku;name;current_stock;safety_stock\nA;x;1,375;2000\n";
    assert_holds(
        &refused("in.csv", text, ""),
        &["row 2", "`current_stock`", "1375 or 1.375", "--decimal"],
    );
    assert_eq!(imported("in.csv", text, "--decimal comma"), ["A x 1.375 2000"]);
    assert_eq!(imported("in.csv", text, "--decimal point"), ["A x 1375 2000"]);
    assert_holds(&refused("in.csv", text.replace(',', ".").replace(';', "\t"), ""), &["--decimal"]);
}

#[test]
fn a_legacy_encoding_needs_its_flag() {
    for (encoding, name) in [(encoding_rs::GBK, "电池"), (encoding_rs::WINDOWS_1252, "Café")] {
        let bytes = encoding.encode(&CLEAN.replace("Café", name)).0.into_owned();
        assert_holds(&refused("in.csv", &bytes, ""), &["row 2: it is not UTF-8", "--encoding"]);
        assert_eq!(
            imported("in.csv", &bytes, &format!("--encoding {}", encoding.name()))[0],
            format!("A {name} 13.75 2000")
        );
    }
}

#[test]
fn every_bad_row_is_named_and_nothing_is_written() {
    let message = refused(
        "in.csv",
        "sku,current_stock\r\nA,1\r\n\r\nB,many\r\nA,3\r\n,4\r\nC,5,6\r\nD\r\n",
        "",
    );
    assert_holds(
        &message,
        &[
            "row 4: column `current_stock`: `many`",
            "row 5: the key `A` is also in row 2",
            "row 6",
            "row 7: it has 3 cells",
            "row 8",
        ],
    );
    assert_holds(&refused("in.csv", "sku,name\nA,\"open\nB,x\n", ""), &["row 2", "never closed"]);
}

#[test]
fn a_row_that_the_database_refuses_undoes_the_rest() {
    let workspace = Workspace::demo();
    workspace.sql(
        "CREATE TRIGGER no_b BEFORE INSERT ON materials WHEN NEW.sku = 'B' BEGIN SELECT RAISE(ABORT, 'no B here'); END",
    );
    workspace.write("in.csv", CLEAN);
    assert_holds(&workspace.error("import in.csv --table materials"), &["row 3", "no B here"]);
    assert_eq!(workspace.fields("build", "added"), ["0"]);
}

#[test]
fn other_columns_keep_their_values_and_extra_ones_are_named() {
    let workspace = Workspace::demo();
    workspace.write("in.csv", "Part,On hand,Shelf\nMAT-003,20,B4\nNEW,1,C1\n");
    let import = "import in.csv --table materials --map Part=sku --map «on hand=current_stock»";
    assert_eq!(workspace.fields(&format!("{import} --dry-run"), "inserted updated"), ["1 1"]);
    assert_eq!(workspace.fields("build", "added changed"), ["0 0"]);
    assert_eq!(workspace.fields(import, "inserted updated ignored"), [r#"1 1 ["Shelf"]"#]);
    workspace.ok("build");
    assert_eq!(workspace.fields("run MAT-003", "skill inputs.qty"), ["standard_replenish 60"]);
}

#[test]
fn a_wrong_table_or_mapping_names_the_remedy() {
    assert_holds(&refused("in.csv", "Part,name\nA,x\n", ""), &["key column `sku`", "--map"]);
    assert_holds(&refused("in.csv", CLEAN, "--map nme=name"), &["did you mean `name`"]);
    assert_holds(&refused("in.csv", CLEAN, "--map name=nam"), &["no column `nam`"]);
    assert_holds(&refused("in.csv", "\n", ""), &["is empty"]);
    assert_holds(&refused("in.csv", "sku,SKU\nA,A\n", ""), &["both mean"]);
    assert_holds(
        &Workspace::demo().error("import assets/data/materials.csv --table materiels"),
        &["did you mean `materials`"],
    );
}

#[test]
fn dates_are_read_in_the_order_that_the_file_shows() {
    let workspace = crate::routes_are_data::freezers();
    let import = |dates: [&str; 2]| {
        workspace.write(
            "in.csv",
            format!("门店;编号;巡检日期\nnorth;1;{}\nnorth;2;{}\n", dates[0], dates[1]),
        );
        workspace.run("import in.csv --table freezer")
    };
    assert_holds(
        &import(["01/02/2026", "03/02/2026"]).stderr,
        &["row 2", "2026-02-01 or 2026-01-02", "--dates day-first"],
    );
    let told = workspace.ok("import in.csv --table freezer --dates month-first --dry-run");
    assert_holds(&told, &["2026-01-02", "2026-03-02"]);
    assert_eq!(import(["01/02/2026", "13/02/2026"]).status, 0);
    assert_eq!(
        workspace.fields("build", "changes.0.fields.0.after changes.1.fields.0.after"),
        ["2026-02-01 2026-02-13"]
    );
    for same in
        [["2/1/2026", "2/13/2026"], ["2026年2月1日", "13.02.2026"], ["1 Feb 2026", "2026/2/13"]]
    {
        assert_holds(&import(same).stdout, &["2 of those were already so"]);
    }
}

fn workbook(sheets: &[&str], last_cell: &str) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().set_name("Notes").unwrap().write(0, 0, "Read me").unwrap();
    for name in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap();
        sheet.write(0, 1, "Stock report").unwrap();
        sheet.write_row(2, 1, ["SKU", "Name", "Current stock", "Safety stock"]).unwrap();
        sheet.write_row(3, 1, ["0123", name]).unwrap().write_row(3, 3, [0.1 + 0.2, 1.375]).unwrap();
        sheet.write(5, 1, 123).unwrap().write(5, 2, "Plug").unwrap().write(5, 3, "1,5").unwrap();
        sheet
            .write_formula(5, 4, rust_xlsxwriter::Formula::new("=2+3").set_result(last_cell))
            .unwrap();
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_fits() {
    assert_eq!(
        imported("in.XLSX", workbook(&["May"], "5"), ""),
        ["0123 May 0.3 1.375", "123 Plug 1.5 5"]
    );
    assert_holds(
        &refused("in.xlsx", workbook(&["May", "June"], "5"), ""),
        &["May, June", "--sheet"],
    );
    assert_eq!(
        imported("in.xlsx", workbook(&["May", "June"], "5"), "--sheet june")[0],
        "0123 June 0.3 1.375"
    );
    assert_holds(&refused("in.xlsx", workbook(&["May"], "#N/A"), ""), &["row 6", "#N/A"]);
    assert_holds(&refused("in.xlsx", CLEAN, ""), &["not an .xlsx workbook"]);
}

#[test]
fn a_line_that_stops_short_blanks_nothing() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "on_order = 65");
    workspace.write("in.csv", "sku,current_stock,on_order\nMAT-003,16\n");
    workspace.ok("import in.csv --table materials");
    assert_eq!(
        workspace.fields("build", "changes.0.fields"),
        [r#"[{"name":"current_stock","before":15,"after":16}]"#]
    );
}
