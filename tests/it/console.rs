//! The console as a person meets it: the real binary in a pseudo-terminal.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::terminal::Terminal;

const WIDE: (u16, u16) = (160, 45);
const SMALL: (u16, u16) = (80, 24);

fn signalbox(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_signalbox")).current_dir(folder).args(arguments).output().unwrap()
}

fn workspace() -> TempDir {
    let folder = TempDir::new().unwrap();
    assert!(signalbox(folder.path(), &["init", "."]).status.success());
    folder
}

fn call_bodies(folder: &Path) -> Vec<Value> {
    let lines = String::from_utf8(signalbox(folder, &["--json", "calls"]).stdout).unwrap();
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["body"].take()).collect()
}

#[test]
fn a_newcomer_handles_and_rebinds_by_the_hints_and_gets_the_terminal_back() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[], SMALL);
    terminal.sees("MOCK").sees("enter handle").sees("b bindings").sees("two-minute tour");
    assert!(terminal.screen().alternate_screen() && terminal.screen().bracketed_paste());

    terminal.send("j\r").sees("POST /supplier/expedite").sees("y send").send("y").sees("✓ explain");
    terminal.send("b").sees("tab complete").send("stan\t").sees("+ standard_replenish").send("\r").sees("enter save");
    terminal.send("\x1b[200~quit\nnow\x1b[201~").sees("quit now").send("\r").sees("source has changed (R)");
    terminal.send("R").sees("● standard_replenish").resize(WIDE.0, WIDE.1).sees("would qualify");
    terminal.send("\r").sees("Already handled").send("y").sees(r#""qty": 90"#).sees("Calls 2").send("q");

    assert_eq!(terminal.ends(), 0);
    terminal.assert_restored();
    let bodies = call_bodies(folder.path());
    assert!(bodies.len() == 2 && bodies.contains(&json!({"sku": "MAT-002", "qty": 90})), "{bodies:?}");
}

#[test]
fn it_follows_other_processes() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[], WIDE);
    terminal.sees("Nothing has been sent");
    assert!(signalbox(folder.path(), &["run", "MAT-003"]).status.success());
    terminal.sees("POST /procurement/order").sees("● handled");
    assert!(signalbox(folder.path(), &["bind", "MAT-003", "supplier_expedite"]).status.success());
    terminal.sees("source has changed");
    assert!(signalbox(folder.path(), &["build"]).status.success());
    terminal.sees("✗ supplier_expedite");
}

#[test]
fn a_signal_gives_the_terminal_back() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[], SMALL);
    terminal.sees("MAT-001");
    let process = rustix::process::Pid::from_raw(terminal.process_id() as i32).unwrap();
    rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    terminal.ends();
    terminal.assert_restored();
}

#[test]
fn without_a_terminal_it_says_so() {
    let output = signalbox(workspace().path(), &["--lang", "en"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("needs a terminal"));
}

#[test]
fn check_reports_clashing_keys() {
    let folder = workspace();
    std::fs::write(folder.path().join("config/console.yaml"), "keys:\n  snooze: b\n").unwrap();
    let output = signalbox(folder.path(), &["check"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("config/console.yaml:2"));
}

#[test]
fn no_color_leaves_words_marks_and_reverse_video() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[("NO_COLOR", "1")], SMALL);
    terminal.sees("▶ CRIT").send(" ").sees("▌CRIT");
    let screen = terminal.screen();
    let cells: Vec<_> = (0..SMALL.1).flat_map(|y| (0..SMALL.0).filter_map(move |x| screen.cell(y, x))).collect();
    assert!(cells.iter().all(|cell| [cell.fgcolor(), cell.bgcolor()] == [vt100::Color::Default; 2]));
    assert!(cells.iter().any(|cell| cell.inverse()));
}

#[test]
fn the_locale_chooses_chinese_and_the_palette_switches_back() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[("LANGUAGE", "zh_CN"), ("LC_ALL", "zh_CN.UTF-8")], SMALL);
    terminal.sees("待处理").send("\r").sees("y 发送").send("y").sees("✓ 解释");
    terminal.send(":language\r").sees("Candidates");
}

#[test]
fn the_tour_plays_itself_to_the_end() {
    let folder = TempDir::new().unwrap();
    let mut terminal = Terminal::start(folder.path(), &["demo", "--auto", "--dwell", "50ms", "--pace", "0s"], &[], WIDE);
    terminal.sees("3 alerts resolved").sees("Calls 4").sees(r#""qty": 90"#);
    terminal.until("three resolved alerts", |screen| screen.matches("✓ resolved").count() == 3).send("q");
    assert_eq!(terminal.ends(), 0);
}

#[test]
fn the_offered_tour_says_each_key_to_press() {
    let folder = workspace();
    let mut terminal = Terminal::start(folder.path(), &[], &[], SMALL);
    terminal.sees("Press t for a two-minute tour").send("t").sees("Press t to go on").send("t");
    for result in ["the MES took", "portal took", "The ERP issued"] {
        terminal.sees("Press enter to preview the call").send("\r").sees("Press y to send it").send("y");
        terminal.sees(result).send("t");
    }
    terminal.sees("UPDATE materials").send("t").sees("source has changed (R)").sees("Press R").send("R");
    terminal.sees("The route has changed").send("\x14").until("no tour", |screen| !screen.contains("ends the tour"));
    terminal.send("t").sees("Run :reset first");
}

#[test]
fn the_plant_lives() {
    let folder = TempDir::new().unwrap();
    let mut terminal = Terminal::start(folder.path(), &["demo", "--plant", "--auto", "--tick", "100ms"], &[], WIDE);
    terminal.sees("MAT-").sees("✓ 200").send("H/resolved\r").sees("✓ resolved");
    terminal.send("4/电容\r").sees("20 of 320").send("q");
    assert_eq!(terminal.ends(), 0);
}
