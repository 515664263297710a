//! A run that is cut short by a kill, a shutdown or a full disk is neither lost nor repeated.

use rustix::process::Signal;

use super::rig::{Kind, Rig};
use crate::model_server::{self, Model};
use crate::support::{CONFIG, Process, wait_until};

for_kinds!([Script, Plan]:
    a_run_that_is_killed_between_calls_goes_on_from_the_record,
    going_on_after_a_kill_counts_against_the_rate,
);
for_kinds!([Http, Script, Plan]: a_shutdown_during_a_model_call_is_made_up_for_after_the_restart);
#[cfg(target_os = "linux")]
for_kinds!([Http, Script, Plan]: a_run_ends_once_a_full_disk_has_room_again);

/// Each part's first call is accepted and on record, and its second was never begun.
fn killed_between_calls(kind: Kind, parts: &str) -> Rig {
    let count = parts.split(' ').count();
    let rig = Rig::new(kind, parts).with_steps(&["hold", "wait", "order"]);
    rig.pause();
    rig.ok("status");
    let process = Process::start(&mut rig.command(&format!("run --all --jobs {count}")));
    wait_until("the first calls are on record", || {
        rig.fields("calls", "state") == vec!["accepted"; count]
    });
    drop(process);
    rig.go_on();
    wait_until("the runs are known to be dead", || {
        !rig.fields("runs", "outcome").contains(&"running".to_owned())
    });
    assert_eq!(rig.fields("runs", "outcome"), vec!["partial"; count]);
    rig
}

fn a_run_that_is_killed_between_calls_goes_on_from_the_record(kind: Kind) {
    let rig = killed_between_calls(kind, "A");
    assert_eq!(rig.fields("run --all", "run outcome"), ["1 verified"]);
    assert_eq!(rig.taken(), ["/hold A 60", "/order A 60"]);
}

fn going_on_after_a_kill_counts_against_the_rate(kind: Kind) {
    let rig = killed_between_calls(kind, "A B C");
    rig.dispatch_by_itself("rate: 2, per: 1h, cooldown: 1ms");
    assert_eq!(rig.fields("dispatch once", "outcome"), ["verified"; 2]);
    rig.attempt("dispatch once");
    assert_eq!(rig.taken().iter().filter(|call| call.starts_with("/order")).count(), 2);
}

fn a_shutdown_during_a_model_call_is_made_up_for_after_the_restart(kind: Kind) {
    for line in ["serve --listen 127.0.0.1:0", "follow"] {
        let rig = Rig::new(kind, "A");
        rig.dispatch_by_itself("cooldown: 1h");
        rig.ok("status");
        let silent = Model::start(|_| model_server::Answer::Stall(String::new())).connect(&rig, "");
        let mut process = Process::start(&mut rig.command(line));
        wait_until("the model is asked", || !silent.requests().is_empty());
        process.signal(Signal::TERM);
        wait_until("it has stopped", || process.0.try_wait().unwrap().is_some());
        assert_eq!(rig.fields("runs", "outcome"), ["failed"], "{line}");
        assert_eq!(rig.fields("runs", "reason_code"), ["interrupted"], "{line}");

        rig.replace(CONFIG, &silent.url, &Model::obedient().url);
        assert_eq!(rig.outcome("dispatch once"), "verified", "{line}");
        assert_eq!(rig.taken(), ["/order A 60"]);
    }
}

#[cfg(target_os = "linux")]
fn a_run_ends_once_a_full_disk_has_room_again(kind: Kind) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let rig = Rig::new(kind, "A");
    rig.dispatch_by_itself("");
    rig.ok("dispatch pause");
    // With the signal ignored, a write past the limit on file size fails as on a full disk.
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "trap '' XFSZ; exec \"$0\" serve --listen 127.0.0.1:0"])
        .arg(crate::support::BINARY)
        .env_remove("SIGNALBOX_SERVER")
        .current_dir(rig.root());
    let mut server = Process::start(&mut command);
    let pid = Pid::from_child(&server.0);
    let limit_files = move |bytes| {
        prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    };
    rig.backend.answer_with(move |_| {
        limit_files(Some(1));
        crate::backend::Answer::Accept
    });
    rig.ok("dispatch resume");
    wait_until("the backend has the order", || rig.taken().len() == 1);
    // This is how long the disk stays full.
    std::thread::sleep(std::time::Duration::from_secs(1));
    limit_files(None);

    wait_until("the run has ended", || rig.fields("runs", "outcome") != ["running"]);
    assert!(server.0.try_wait().unwrap().is_none(), "the server has stopped");
    let state = rig.fields("alerts", "state");
    assert!(state == ["handled"] || state == ["waiting"], "{state:?}");
    assert_eq!(rig.taken(), ["/order A 60"]);
}
