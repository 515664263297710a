//! The console as a person meets it: the real binary in a pseudo-terminal.

use serde_json::json;

use crate::support::{CONFIG, Workspace, shared_data};
use crate::terminal::Terminal;

const WIDE: (u16, u16) = (160, 45);
const SMALL: (u16, u16) = (80, 24);

#[test]
fn a_newcomer_handles_and_rebinds_by_the_hints_and_gets_the_terminal_back() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], SMALL);
    terminal.sees("MOCK").sees("enter handle").sees("b bindings").sees("two-minute tour");
    assert!(terminal.screen().alternate_screen() && terminal.screen().bracketed_paste());

    terminal.send("j\r").sees("POST /supplier/expedite").sees("y send").send("y").sees("So: EXP-");
    terminal
        .send("Gb")
        .sees("tab complete")
        .send("stan\t")
        .sees("+ standard_replenish")
        .send("\r")
        .sees("enter save");
    terminal
        .send("\x1b[200~quit\nnow\x1b[201~")
        .sees("quit now")
        .send("\r")
        .sees("source has changed (R)");
    terminal.send("R").sees("● standard_replenish").resize(WIDE.0, WIDE.1).sees("would qualify");
    terminal
        .send("\r")
        .sees("Already handled")
        .send("y")
        .sees("PO-MAT-002")
        .sees("Calls 2")
        .send("q");

    assert_eq!(terminal.ends(), 0);
    terminal.assert_restored();
    let bodies: Vec<_> = workspace.rows("calls").iter().map(|call| call["body"].clone()).collect();
    assert!(
        bodies.len() == 2 && bodies.contains(&json!({"sku": "MAT-002", "qty": 90})),
        "{bodies:?}"
    );
}

#[test]
fn it_follows_other_processes() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal.sees("Nothing has been sent");
    workspace.ok("run MAT-003");
    terminal.sees("POST /procurement/order").sees("◔ awaited");
    workspace.ok("bind MAT-003 supplier_expedite");
    terminal.sees("source has changed");
    workspace.ok("build");
    terminal.sees("– supplier_expedite");
}

#[test]
fn a_signal_gives_the_terminal_back() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], SMALL);
    terminal.sees("MAT-001");
    let process = rustix::process::Pid::from_raw(terminal.process_id() as i32).unwrap();
    rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    terminal.ends();
    terminal.assert_restored();
}

#[test]
fn without_a_terminal_it_says_so() {
    assert!(Workspace::demo().error("").contains("needs a terminal"));
}

#[test]
fn check_reports_clashing_keys() {
    let workspace = Workspace::demo();
    workspace.write("config/console.yaml", "keys:\n  snooze: b\n");
    let ran = workspace.run("check");
    assert!(ran.status == 1 && ran.stdout.contains("config/console.yaml:2"), "{ran:?}");
}

#[test]
#[ignore = "needs the Northwind data, which the repository does not carry"]
fn northwind_gives_two_orders_from_eighteen_alerts() {
    let workspace = Workspace::with_materials("");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    let map = "productID=sku, productName=name, unitsInStock=current_stock, reorderLevel=safety_stock, unitsOnOrder=on_order";
    terminal
        .sees("All clear")
        .send(&format!(":import\r{}\tmaterials\t{map}\r", shared_data("northwind/products.csv")));
    terminal.sees("77 new rows").send("y").sees("source has changed").send("R").sees("Alerts 18");
    terminal
        .send("4")
        .sees("Bindings 77")
        .send("\x01bstandard\r\r")
        .sees("Rows written to the source: 77");
    terminal
        .send("R")
        .sees("snapshot 3")
        .send("1A")
        .sees("Handle alerts: 2")
        .sees("2 to send")
        .send("y");
    terminal.sees("2 of 2 done").send("qq");
    assert_eq!(terminal.ends(), 0);
    let mut bodies: Vec<_> =
        workspace.rows("calls").iter().map(|call| call["body"].clone()).collect();
    bodies.sort_by_key(|body| body["sku"].to_string());
    assert_eq!(bodies, [json!({"sku": "30", "qty": 5}), json!({"sku": "70", "qty": 5})]);
}

#[test]
fn no_color_leaves_words_marks_and_reverse_video() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[("NO_COLOR", "1")], SMALL);
    terminal.sees("▶ CRIT").send(" ").sees("▌CRIT");
    let screen = terminal.screen();
    let cells: Vec<_> =
        (0..SMALL.1).flat_map(|y| (0..SMALL.0).filter_map(move |x| screen.cell(y, x))).collect();
    assert!(
        cells.iter().all(|cell| [cell.fgcolor(), cell.bgcolor()] == [vt100::Color::Default; 2])
    );
    assert!(cells.iter().any(|cell| cell.inverse()));
}

#[test]
fn the_locale_chooses_chinese_and_the_palette_switches_back() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(
        workspace.root(),
        &[],
        &[("LANGUAGE", "zh_CN"), ("LC_ALL", "zh_CN.UTF-8")],
        SMALL,
    );
    terminal.sees("待处理").send("\r").sees("y 发送").send("y").sees("结论：");
    terminal.send(":language\r").sees("Candidates");
}

#[test]
fn the_tour_plays_itself_to_the_end() {
    let workspace = Workspace::empty();
    let mut terminal = Terminal::start(
        workspace.root(),
        &["demo", "--auto", "--dwell", "50ms", "--pace", "0s"],
        &[],
        WIDE,
    );
    terminal.sees(" 7  orders    0  twice    0  out of bounds    1  lost reply mended");
    terminal.sees("streaming · connected").sees("● supplier_expedite").sees("Calls 7");
    terminal
        .until("five alerts still resolved", |screen| screen.matches("✓ resolved").count() == 5)
        .send("q");
    assert_eq!(terminal.ends(), 0);
}

#[test]
fn the_offered_tour_says_each_key_to_press() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], SMALL);
    terminal.sees("Press t for a two-minute tour").send("t").sees("Press t to go on").send("t");
    for result in ["the MES took", "portal took", "The ERP issued"] {
        terminal
            .sees("▶ Press enter to preview the call")
            .send("\r")
            .sees("Press y to send it")
            .send("y");
        terminal.sees(result).sees("Chose ").sees("no approval is needed").sees("So: ").send("t");
    }
    terminal
        .sees("UPDATE materials")
        .send("t")
        .sees("source has changed (R)")
        .sees("Press R")
        .send("R");
    terminal
        .sees("The route has changed")
        .send("\x7f")
        .sees("Press R to take")
        .sees("● supplier_expedite")
        .send("\x14")
        .until("no tour", |screen| !screen.contains("ends the tour"));
    terminal
        .sees("Calls 3")
        .send("t")
        .sees("Start the tour again")
        .send("y")
        .sees("Three alerts, three routes");
}

#[test]
fn the_tour_ends_streaming_and_leaves_the_workspace_in_batch() {
    for leave in ["t", "q"] {
        let workspace = Workspace::demo();
        let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
        terminal.sees("two-minute tour").send("t").sees("Press t to go on").send("t");
        let handle = |terminal: &mut Terminal, result| {
            terminal
                .sees("▶ Press enter to preview the call")
                .send("\r")
                .sees("Press y to send it")
                .send("y");
            terminal.sees(result).send("t");
        };
        ["the MES took", "portal took", "The ERP issued"]
            .into_iter()
            .for_each(|result| handle(&mut terminal, result));
        terminal.sees("UPDATE materials").send("t").sees("Press R to take").send("R");
        handle(&mut terminal, "This time the ERP");
        terminal
            .sees("somebody insists")
            .send("t")
            .sees("got 0 new")
            .sees("refused: not bound")
            .send("t");
        handle(&mut terminal, "has no choose");
        handle(&mut terminal, "No reply came");
        terminal.sees("for this part: 1.").send("t");
        terminal.sees("the mock delivers").send("t").sees("5 alerts resolved").send("t");
        terminal
            .sees("Press S to switch")
            .send("Sy")
            .sees("the stream is connected")
            .sees("● standard_replenish")
            .send("t");
        terminal.sees("with no refresh").sees("● supplier_expedite").send("t");
        terminal.sees("own count").send(leave);
        if leave == "t" {
            terminal.sees("batch · snapshot").send("q");
        }
        assert_eq!(terminal.ends(), 0);
        assert_eq!(workspace.fields("status", "sync"), ["batch"]);
    }
}

#[test]
fn one_key_switches_to_streaming_and_back() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal
        .sees("batch · snapshot")
        .sees("R refresh")
        .send("jSy")
        .sees("streaming · connected")
        .sees("● supplier_expedite");
    workspace.sql_in(
        "business.db",
        "UPDATE materials SET bound_skill_id = 'standard_replenish' WHERE sku = 'MAT-002'",
    );
    terminal
        .sees("● standard_replenish")
        .sees("· lag ")
        .until("no refresh hint", |screen| !screen.contains("R refresh"));
    terminal
        .send("Sy")
        .sees("batch · snapshot")
        .send(":drop-slot\r")
        .sees("stops keeping its log")
        .send("y");
    terminal.sees("only a PostgreSQL source");
}

#[test]
fn the_header_says_when_the_stream_is_down() {
    let workspace = Workspace::demo();
    workspace.ok("status");
    workspace.replace(CONFIG, "sync: batch", "sync: kafka");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], SMALL);
    terminal.sees("Kafka · stream down (!)").send("!").sees("Problems").sees("needs a broker");
}

#[test]
fn the_plant_lives() {
    let workspace = Workspace::empty();
    let mut terminal = Terminal::start(
        workspace.root(),
        &["demo", "--plant", "--auto", "--tick", "100ms"],
        &[],
        WIDE,
    );
    terminal.sees("AUTO").sees("✓ PO-").send("H/resolved\r").sees("✓ resolved");
    terminal.send("4/capacitor\r").sees("20 of 328").send("q");
    assert_eq!(terminal.ends(), 0);
}

#[cfg(unix)]
#[test]
fn the_log_goes_to_a_private_file_and_not_to_the_screen() {
    use std::os::unix::fs::PermissionsExt;

    let workspace = Workspace::demo();
    workspace.ok("sync streaming");
    let mut terminal = Terminal::start(workspace.root(), &[], &[("SIGNALBOX_LOG", "trace")], WIDE);
    terminal.sees("MAT-003");
    workspace.sql_in("business.db", "ALTER TABLE materials RENAME TO gone");
    let log = workspace.root().join(".signalbox/console.log");
    crate::support::wait_until("the trouble is logged", || {
        std::fs::read_to_string(&log).is_ok_and(|text| text.contains(r#""level":"warn""#))
    });
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(terminal.send("q").ends(), 0);
    assert!(!terminal.screen().contents().contains(r#""level""#));
}

#[test]
fn a_key_that_arrives_with_a_resize_is_not_lost() {
    use rustix::process::{Pid, Signal, kill_process};
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], SMALL);
    terminal.sees("MAT-001");
    let process = Pid::from_raw(terminal.process_id() as i32).unwrap();
    for round in 0..20 {
        let (cols, rows) = [WIDE, SMALL][round % 2];
        terminal.resize(cols, rows);
        kill_process(process, Signal::WINCH).unwrap();
        terminal.send("\r").sees("y send").send("n");
        terminal.until("the preview closed", |screen| !screen.contains("y send"));
    }
}
