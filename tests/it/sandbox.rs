//! What a script is kept from. Every file and listener that these scripts try is the test's own.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::Value;

use crate::scripts::scripted;
use crate::support::{BINARY, CONFIG, Process, Ran, Workspace, assert_holds, fields, wait_until};

const SCRIPT: &str = "skills/scripted/scripts/act.py";

fn with_settings(workspace: &Workspace, settings: &str) {
    workspace.write(CONFIG, format!("{}sandbox: {{{settings}}}\n", workspace.read(CONFIG)));
}

/// Python that leaves in `got` those of `attempts` that the system let through. `ROOT` is the workspace.
fn trying(workspace: &Workspace, attempts: &[&str]) -> String {
    let (root, attempts) = (Value::from(workspace.root().to_str().unwrap()), Value::from(attempts));
    format!(
        "import json, os, socket, subprocess
ROOT, got = {root}, []
for attempt in {attempts}:
    try:
        exec(attempt)
        got.append(attempt)
    except PermissionError:
        pass
"
    )
}

/// Makes the `run` script try each of `allowed` and `refused`, and place an order.
#[track_caller]
fn assert_bounds(workspace: &Workspace, mut run: Command, allowed: &[&str], refused: &[&str]) {
    let attempts = trying(workspace, &[allowed, refused].concat());
    workspace.write(
        SCRIPT,
        workspace.read(SCRIPT) + &attempts + "print(json.dumps({**order(1), 'got': got}))\n",
    );
    let ran = Ran::of(&mut run);
    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!(ran.rows()[0]["result"]["got"], Value::from(allowed));
}

fn run_a(workspace: &Workspace) -> Command {
    workspace.command("--json run A")
}

const PRIVATE_FILES: [&str; 4] = [
    "open(ROOT + '/config/signalbox.yaml')",
    "open(ROOT + '/.signalbox/state.db')",
    "open(ROOT + '/.signalbox/business.db')",
    "os.listdir(ROOT)",
];

#[test]
#[ignore = "needs Landlock"]
fn a_script_reads_its_package_and_writes_only_its_scratch_folder() {
    let workspace = scripted("");
    let allowed = [
        "open('SKILL.md')",
        "open(os.environ['TMPDIR'] + '/note', 'w').write('x')",
        "import asyncio, decimal, mimetypes; mimetypes.init(); asyncio.run(asyncio.sleep(0))",
        "subprocess.run([sys.executable, '-c', 'pass'], check=True, stdout=subprocess.DEVNULL)",
    ];
    let writes = [
        "open('SKILL.md', 'a')",
        "open(ROOT + '/planted', 'w')",
        "os.truncate(ROOT + '/config/signalbox.yaml', 0)",
        "os.remove(ROOT + '/config/signalbox.yaml')",
        "os.symlink(ROOT + '/config/signalbox.yaml', os.environ['TMPDIR'] + '/link'); open(os.environ['TMPDIR'] + '/link')",
        "open(f'/proc/{os.getppid()}/environ')",
    ];
    assert_bounds(&workspace, run_a(&workspace), &allowed, &[&PRIVATE_FILES[..], &writes].concat());
    let problems = workspace.fields("check", "message");
    assert!(problems.iter().all(|problem| problem.contains("no `follow`")), "{problems:?}");
}

#[test]
#[ignore = "needs Landlock"]
fn a_script_connects_only_to_its_gateway() {
    let (workspace, elsewhere) = (scripted(""), Workspace::empty());
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let path = elsewhere.root().join("socket");
    let _unix = UnixListener::bind(&path).unwrap();
    let [tcp_at, udp_at] = [tcp.local_addr(), udp.local_addr()]
        .map(|at| format!("('127.0.0.1', {})", at.unwrap().port()));
    let refused = [
        &format!("socket.socket().connect({tcp_at})"),
        &format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp_at})"),
        &format!("socket.socket(proto=262).connect({tcp_at})"),
        &format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp_at})"),
        &format!("socket.socket(socket.AF_UNIX).connect({path:?})"),
        "socket.socketpair(type=socket.SOCK_DGRAM)",
        "socket.socket().bind(('127.0.0.1', 0))",
    ];
    assert_bounds(&workspace, run_a(&workspace), &[], &refused);
    tcp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
#[ignore = "needs Landlock"]
fn a_prepare_script_has_no_network_and_no_workspace() {
    let workspace = scripted("");
    let attempts = [&PRIVATE_FILES[..], &["socket.socket()", "open('SKILL.md')"]].concat();
    let script = trying(&workspace, &attempts) + "print(json.dumps({'got': got}))\n";
    workspace.write("skills/scripted/scripts/look.py", script);
    let inputs =
        "prepare: [python3, scripts/look.py]\ninputs: {got: {type: json, prepared: true}, ";
    workspace.replace("skills/scripted/assets/contract.yaml", "inputs: {", inputs);
    assert_eq!(
        workspace.row("run A --dry-run")["inputs"]["got"],
        Value::from(["open('SKILL.md')"])
    );
}

#[test]
#[ignore = "needs Landlock"]
fn a_home_and_a_database_under_a_readable_folder_stay_private() {
    let (workspace, shared) = (scripted(""), Workspace::empty());
    let folder = shared.root().display();
    shared.write("prices.csv", "");
    shared.write("users/me/.netrc", "");
    std::os::unix::fs::symlink(workspace.root(), shared.root().join("shortcut")).unwrap();
    workspace.replace(CONFIG, ".signalbox/state.db", &format!("{folder}/state.db"));
    with_settings(&workspace, &format!("read: [\"{folder}\"]"));
    let mut run = run_a(&workspace);
    // The system's own Python, since a version manager needs the real home.
    run.env("HOME", shared.root().join("users/me")).env("PATH", "/usr/bin:/bin");
    let [prices, secret, state, journal, linked] = [
        "prices.csv",
        "users/me/.netrc",
        "state.db",
        "state.db-wal",
        "shortcut/config/signalbox.yaml",
    ]
    .map(|name| format!("open('{folder}/{name}')"));
    assert_bounds(&workspace, run, &[&prices], &[&secret, &state, &journal, &linked]);
}

#[test]
#[ignore = "needs Landlock"]
fn a_virtual_environment_works_and_a_workspace_inside_it_stays_private() {
    let workspace = scripted("");
    let outer = Workspace::empty();
    let made =
        Ran::of(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(outer.root()));
    assert_eq!(made.status, 0, "{made:?}");
    let version =
        std::fs::read_dir(outer.root().join("lib")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(version.join("site-packages/only_here.py"), "").unwrap();
    // The workspace proper is under the environment's `lib`, which scripts may read.
    let inner = outer.root().join("lib/plant");
    std::fs::create_dir(&inner).unwrap();
    for part in ["config", "bkn", "assets"] {
        std::fs::rename(workspace.root().join(part), inner.join(part)).unwrap();
    }
    std::os::unix::fs::symlink(workspace.root().join("skills"), inner.join("skills")).unwrap();
    let mut run = workspace.command(&format!("-C «{}» --json run A", inner.display()));
    run.env("PATH", outer.root().join("bin"));
    let refused = PRIVATE_FILES.map(|attempt| attempt.replace("ROOT", &format!("{inner:?}")));
    assert_bounds(&workspace, run, &["import only_here"], &refused.each_ref().map(String::as_str));
}

#[test]
fn memory_is_limited_and_the_limit_cannot_be_raised() {
    let script = "import resource
try:
    resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
except ValueError:
    pass
hoard = bytearray(200 << 20)
print(json.dumps(order(1)))";
    let workspace = scripted(script);
    with_settings(&workspace, "memory: 100MiB");
    assert_holds(&workspace.fields("run A", "outcome reason")[0], &["failed", "MemoryError"]);
    workspace.replace(CONFIG, "100MiB", "1GiB");
    assert_eq!(workspace.fields("run A", "outcome"), ["verified"]);
}

#[test]
fn time_and_output_have_the_limits_that_are_set() {
    for (script, settings, reason) in [
        ("import signal; signal.pause()", "timeout: 300ms", "ran past its limit of 300ms"),
        ("print('x' * 3000)", "output: 2KiB", "more than the limit of 2 KiB"),
    ] {
        let workspace = scripted(script);
        with_settings(&workspace, settings);
        assert_holds(&workspace.fields("run A", "outcome reason")[0], &["failed", reason]);
    }
}

fn has_ended(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .map_or(true, |status| status.contains(") Z "))
}

#[test]
#[ignore = "needs seccomp"]
fn children_end_with_the_run_even_if_they_try_to_leave_its_group() {
    let workspace = scripted(
        "import signal
ready, tell = os.pipe()
child = os.fork()
if child == 0:
    for leave in (os.setsid, os.setpgrp):
        try:
            leave()
        except PermissionError:
            pass
    os.write(tell, b'x')
    signal.alarm(90)
    signal.pause()
os.read(ready, 1)
print(json.dumps({**order(1), 'child': child}))",
    );
    let run = workspace.row("run A");
    assert_eq!(run["outcome"], "verified");
    wait_until("the child has ended", || has_ended(&fields(&run, "result.child")));
}

#[test]
fn a_script_ends_when_signalbox_is_killed() {
    let workspace = scripted("import signal\norder(os.getpid())\nsignal.alarm(90)\nsignal.pause()");
    let running = Process::start(&mut run_a(&workspace));
    let ledger = workspace.root().join(".signalbox/mock-orders.jsonl");
    wait_until("it has called", || {
        std::fs::read_to_string(&ledger).is_ok_and(|text| text.ends_with('\n'))
    });
    drop(running);
    wait_until("the script has ended", || has_ended(&fields(&workspace.orders()[0], "body.qty")));
}

/// Runs the binary as on a kernel that has no Landlock: its first system call answers ENOSYS.
fn without_landlock(workspace: &Workspace, line: &str) -> Ran {
    const WRAPPER: &str = "import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 + 38), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])";
    let mut command = Command::new("python3");
    command.args(["-c", WRAPPER, BINARY]).args(line.split(' ')).current_dir(workspace.root());
    Ran::of(command.env("LANGUAGE", "en").env("LC_ALL", "C.UTF-8"))
}

#[test]
#[ignore = "needs seccomp"]
fn a_system_without_landlock_runs_a_script_only_when_told_to() {
    let workspace = scripted("print(json.dumps(order(1)))");
    for line in ["check", "status"] {
        let ran = without_landlock(&workspace, line);
        assert_eq!(ran.status, 0, "{ran:?}");
        assert_holds(&ran.stdout, &["warning", "from your files", "sandbox.required: false"]);
    }
    let refused = without_landlock(&workspace, "--json run A");
    assert_holds(&fields(&refused.rows()[0], "outcome reason"), &["blocked", "Only the scripts"]);
    with_settings(&workspace, "required: true");
    assert_eq!(without_landlock(&workspace, "check").status, 1);
    let refused = without_landlock(&workspace, "--json run A");
    assert_holds(&fields(&refused.rows()[0], "outcome reason"), &["blocked", "No script runs"]);
    assert!(workspace.orders().is_empty());
    workspace.replace(CONFIG, "required: true", "required: false");
    assert_eq!(without_landlock(&workspace, "--json run A").rows()[0]["outcome"], "verified");
}

#[test]
#[ignore = "needs seccomp"]
fn a_system_without_landlock_runs_the_shipped_scripts_and_nothing_beside_them() {
    const CONTRACT: &str = "skills/substitute-swap/assets/contract.yaml";
    let outcome_after = |edit: &dyn Fn(&Workspace)| {
        let workspace = Workspace::demo();
        edit(&workspace);
        fields(&without_landlock(&workspace, "--json run MAT-001").rows()[0], "outcome reason")
    };
    let commented = |workspace: &Workspace, file: &str| {
        workspace.write(file, workspace.read(file) + "# edited\n");
    };
    assert_holds(&outcome_after(&|workspace| commented(workspace, CONTRACT)), &["verified"]);
    let edits: [&dyn Fn(&Workspace); 3] = [
        &|workspace| commented(workspace, "skills/substitute-swap/scripts/score.py"),
        &|workspace| drop(workspace.write("skills/substitute-swap/scripts/json.py", "")),
        &|workspace| workspace.replace(CONTRACT, "[python3, ", "[python3, -c, 'print({})', "),
    ];
    for edit in edits {
        assert_holds(&outcome_after(edit), &["blocked", "Only the scripts"]);
    }
}

#[test]
#[ignore = "needs Landlock"]
fn a_script_changes_no_mode_owner_time_or_attribute_and_can_still_copy() {
    use std::os::unix::fs::MetadataExt;
    let (workspace, shared) = (scripted(""), Workspace::empty());
    let file = shared.write("prices.csv", "");
    with_settings(&workspace, &format!("read: [{file:?}]"));
    // Any change to a file's metadata sets its `ctime`.
    let about = || file.metadata().map(|about| (about.mode(), about.ctime(), about.ctime_nsec()));
    let before = about().unwrap();
    let attempts = [
        "os.chmod(FILE, 0o777)",
        "os.fchmod(os.open(FILE, os.O_RDONLY), 0o777)",
        "os.chown(FILE, os.getuid(), os.getgid())",
        "os.utime(FILE, (0, 0))",
        "os.setxattr(FILE, 'user.note', b'x')",
        "import fcntl; fcntl.ioctl(os.open(FILE, os.O_RDONLY), 0x40086602, bytes([0x40]) + bytes(7))",
        "import shutil; shutil.copy2(FILE, os.environ['TMPDIR'])",
    ]
    .map(|attempt| attempt.replace("FILE", &format!("{file:?}")));
    assert_bounds(&workspace, run_a(&workspace), &attempts.each_ref().map(String::as_str), &[]);
    assert_eq!(about().unwrap(), before);
}

#[test]
fn bad_settings_are_named_with_their_line() {
    let workspace = Workspace::demo();
    let place = format!("{CONFIG}:{}:", workspace.read(CONFIG).lines().count() + 1);
    with_settings(
        &workspace,
        "memory: 512, output: 99999999999999GiB, timeout: 0s, requierd: true, read: [nowhere]",
    );
    let remedies = [
        "`sandbox.memory`: expected a whole size",
        "`sandbox.output`",
        "more than no time",
        "`required`?",
    ];
    assert_holds(
        &workspace.error("check"),
        &[&remedies[..], &[&place, "nowhere does not exist"]].concat(),
    );
}
