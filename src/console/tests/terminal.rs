use std::io::Read;

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use crate::console::event::Event;

#[test]
fn key_releases_are_ignored() {
    let event = |kind| {
        TerminalEvent::Key(KeyEvent::new_with_kind(KeyCode::Char('y'), KeyModifiers::NONE, kind))
    };
    assert!(Event::from_terminal(event(KeyEventKind::Press)).is_some());
    assert!(Event::from_terminal(event(KeyEventKind::Release)).is_none());
}

/// The test runs itself again in a pseudo-terminal, where it takes the terminal and panics.
#[cfg(unix)]
#[test]
fn a_panic_restores_the_terminal_before_its_message() {
    const INNER: &str = "SIGNALBOX_TEST_PANICS";
    if std::env::var_os(INNER).is_some() {
        // Forgotten, so that only the panic hook can restore it.
        std::mem::forget(crate::console::terminal::Terminal::take(true).unwrap());
        panic!("on purpose");
    }
    let pair = portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(["a_panic_restores_the_terminal", "--nocapture"]);
    command.env(INNER, "1");
    command.env("RUST_BACKTRACE", "0");
    let mut child = pair.slave.spawn_command(command).unwrap();
    drop(pair.slave);
    let mut output = Vec::new();
    pair.master.try_clone_reader().unwrap().read_to_end(&mut output).unwrap();
    assert!(!child.wait().unwrap().success());

    assert!(String::from_utf8_lossy(&output).contains("\x1b[?1049h"), "it never took the terminal");
    let mut parser = vt100::Parser::new(60, 200, 0);
    parser.process(&output);
    let screen = parser.screen();
    assert!(screen.contents().lines().any(|line| line == "on purpose"), "{}", screen.contents());
    assert!(!screen.alternate_screen() && !screen.bracketed_paste());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}
