//! Exports whose plain reading is not what a person would read.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::support::{Workspace, assert_holds, fields};

const HEAD: &str = "sku,name,current_stock,safety_stock\n";
const IMPORT: &str = "import in.csv --table materials";

fn with_file(rows: &str) -> Workspace {
    let workspace = Workspace::with_materials("");
    workspace.write("in.csv", format!("{HEAD}{rows}"));
    workspace
}

fn stock(workspace: &Workspace) -> Vec<String> {
    workspace.ok("build");
    workspace.fields("alerts --sort key", "key name level threshold")
}

#[test]
fn what_could_be_read_in_two_ways_is_refused_with_the_flag_that_settles_it() {
    for (rows, flag, read) in [
        (r#""A","Pipe 1/2\"","5","100""#, "--quotes backslash", r#"A Pipe 1/2" 5 100"#),
        ("A,Bolt, - ,100", "--dash zero", "A Bolt 0 100"),
        ("A,Bolt,5,100\nA,Bolt,7,100", "--sum current_stock", "A Bolt 12 100"),
    ] {
        let workspace = with_file(rows);
        assert_holds(&workspace.error(IMPORT), &["row ", flag.split(' ').next().unwrap()]);
        workspace.ok(&format!("{IMPORT} {flag}"));
        assert_eq!(stock(&workspace), [read]);
    }
    for (rows, cause) in
        [(r#""A","Pipe 1/2"","5","100""#, "inch mark"), ("A,Bolt,1,200,", "\"1,200\"")]
    {
        assert_holds(&with_file(rows).error(IMPORT), &["row 2", cause]);
    }
}

#[test]
fn a_seed_file_is_read_as_strictly() {
    let workspace = Workspace::with_materials(&format!("{HEAD}A,Bolt,1,200,\n"));
    assert_holds(&workspace.error("check"), &["materials.csv:2", "\"1,200\""]);
}

#[test]
fn totals_and_footers_are_left_out_and_listed() {
    let workspace = with_file(
        "A,Bolt,5,100\nFasteners Total,,5,100\n汇总,,5,100\n-----,---,--,--\nPrinted by ERP on Monday,,,\n",
    );
    assert_holds(
        &workspace.ok(IMPORT),
        &["Rows read: 1", "Fasteners Total", "汇总", "-----", "Printed by"],
    );
    assert_eq!(stock(&workspace), ["A Bolt 5 100"]);
}

#[test]
fn absent_rows_are_named_and_can_be_zeroed_or_removed() {
    let workspace = with_file("A,Bolt,5,100\nB,Nut,500,100\n");
    workspace.ok(IMPORT);
    workspace.write("in.csv", format!("{HEAD}A,Bolt,5,100\n"));
    assert_eq!(workspace.fields(IMPORT, "absent absent_keys"), [r#"1 ["B"]"#]);
    assert_eq!(stock(&workspace), ["A Bolt 5 100"]);
    workspace.ok(&format!("{IMPORT} --zero-absent current_stock"));
    assert_eq!(stock(&workspace), ["A Bolt 5 100", "B Nut 0 100"]);
    workspace.ok(&format!("{IMPORT} --remove-absent"));
    assert_eq!(stock(&workspace), ["A Bolt 5 100"]);
}

#[test]
fn a_respelt_key_makes_no_twin() {
    let workspace = with_file("4006381333931,Pen,5,100\n0123,Bolt,5,100\nAB-1,Nut,5,100\n");
    workspace.ok(IMPORT);
    for (typed, known) in [("4.00638E+12", "4006381333931"), ("123", "0123"), ("ab-1", "AB-1")] {
        workspace.write("in.csv", format!("{HEAD}{typed},x,9,100\n"));
        assert_holds(
            &workspace.error(IMPORT),
            &["row 2", &format!("the known `{known}`"), "--new-keys"],
        );
    }
    workspace.write("in.csv", format!("{HEAD}\"AB-1\",x,9,100\n"));
    assert_holds(&workspace.error(&format!("{IMPORT} --quotes none")), &["the known `AB-1`"]);
    workspace.write("in.csv", format!("{HEAD}123,x,9,100\nTotal,,9,100\n"));
    for (flags, inserted) in [("--new-keys", "1"), ("--new-keys --keep-totals", "2")] {
        assert_eq!(
            workspace.fields(&format!("{IMPORT} --dry-run {flags}"), "inserted"),
            [inserted]
        );
    }
    workspace.write("in.csv", format!("{HEAD}=\"0123\",Bolt,9,100\n"));
    assert_eq!(workspace.fields(IMPORT, "inserted updated"), ["0 1"]);
}

#[test]
fn a_dry_run_lists_the_largest_changes_first() {
    let workspace = Workspace::demo();
    workspace.write("in.csv", "sku,current_stock\nMAT-002,31\nMAT-003,1500\n");
    let report = workspace.row(&format!("{IMPORT} --dry-run"));
    assert_eq!(
        fields(&report, "changed_values changes.0.key changes.0.before changes.0.after"),
        "2 MAT-003 15 1500"
    );
}

#[test]
fn a_workbook_is_read_as_a_person_sees_it() {
    let (mut book, plain) = (Workbook::new(), Format::new());
    let sheet = book.add_worksheet().set_name("Today").unwrap();
    sheet
        .merge_range(0, 0, 1, 0, "sku", &plain)
        .unwrap()
        .merge_range(0, 1, 1, 1, "name", &plain)
        .unwrap();
    sheet.merge_range(0, 2, 0, 3, "Quantities", &plain).unwrap();
    sheet.write_row(1, 2, ["current_stock", "safety_stock"]).unwrap();
    sheet.write_column(2, 0, ["A", "B"]).unwrap().write_column(2, 2, [5, 6]).unwrap();
    sheet.merge_range(2, 3, 3, 3, "", &plain).unwrap().write(2, 3, 100).unwrap();
    let (time, clock) =
        (ExcelDateTime::from_hms(8, 30, 0).unwrap(), Format::new().set_num_format("hh:mm"));
    sheet.write_datetime_with_format(2, 1, time, &clock).unwrap().write(3, 1, "Nut").unwrap();
    let hidden = book.add_worksheet().set_name("materials").unwrap().set_hidden(true);
    hidden
        .write_row(0, 0, ["sku", "current_stock"])
        .unwrap()
        .write_row(1, 0, ["OLD", "1"])
        .unwrap();

    let workspace = Workspace::with_materials("");
    workspace.write("in.xlsx", book.save_to_buffer().unwrap());
    assert_holds(&workspace.ok("import in.xlsx --table materials"), &["from the sheet Today"]);
    assert_eq!(stock(&workspace), ["A 08:30:00 5 100", "B Nut 6 100"]);
}

#[test]
fn a_formula_with_no_saved_value_is_refused() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["sku", "on_order"]).unwrap().write(1, 0, "MAT-003").unwrap();
    sheet.write_formula(1, 1, "=60+5").unwrap();
    let workspace = Workspace::demo();
    // The writer saves 0 as a formula's value, where most programs save nothing.
    let mut saved =
        zip::ZipArchive::new(std::io::Cursor::new(book.save_to_buffer().unwrap())).unwrap();
    let mut edited =
        zip::ZipWriter::new(std::fs::File::create(workspace.root().join("in.xlsx")).unwrap());
    for at in 0..saved.len() {
        let name = saved.name_for_index(at).unwrap().unwrap().into_owned();
        let xml = std::io::read_to_string(saved.by_index(at).unwrap()).unwrap();
        edited.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(
            &mut edited,
            xml.replace("</f><v>0</v>", "</f><v></v>").as_bytes(),
        )
        .unwrap();
    }
    edited.finish().unwrap();
    assert_holds(
        &workspace.error("import in.xlsx --table materials"),
        &["row 2", "no saved value"],
    );
}

#[test]
fn a_subtotal_and_a_merged_figure_are_not_added_twice() {
    let workspace = Workspace::demo();
    workspace
        .write("in.csv", "sku,bin,current_stock\nMAT-001,A,10\nMAT-001,B,20\nMAT-001,Total,30\n");
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write_row(0, 0, ["sku", "bin", "current_stock"]).unwrap();
    sheet.write_row(1, 0, ["MAT-001", "A"]).unwrap().write_row(2, 0, ["MAT-001", "B"]).unwrap();
    sheet.merge_range(1, 2, 2, 2, "30", &Default::default()).unwrap();
    book.save(workspace.root().join("in.xlsx")).unwrap();
    for file in ["in.csv", "in.xlsx"] {
        workspace.ok(&format!("import {file} --table materials --sum current_stock"));
        assert_eq!(workspace.fields("build", "snapshot").len(), 1);
        assert_holds(&workspace.fields("alerts", "key level").join(","), &["MAT-001 30"]);
    }
}

#[test]
fn imprints_are_left_out_a_part_called_total_is_not_and_a_slipped_row_is_refused() {
    let workspace = with_file(
        "TOTAL 5W30,Oil,1,100\nPrinted by Ann,2026-01-31,,\n制表人：张三,审核人：李四,,\n共计,,1,100\n",
    );
    assert_eq!(workspace.fields(IMPORT, "inserted_keys"), [r#"["TOTAL 5W30"]"#]);
    for (rows, fault) in [
        ("A,Bolt,5,100\nB,Nut,,40,\n", "row 3: it has 5 cells"),
        ("A,\"Pipe,5,1\nB,Nut, M8,6,1\nC,Tube 2\",7,1\n", "runs on"),
    ] {
        workspace.write("in.csv", format!("{HEAD}{rows}"));
        assert_holds(&workspace.error(IMPORT), &[fault]);
    }
}
