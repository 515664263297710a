//! A model follows a skill that is only instructions. The model is scripted; the scripts and files are real.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::model_server::{Answer, Model, calls, results, says};
use crate::support::{Workspace, assert_holds, fields};

const RUN: &str = "skill run tidy-list --file list=parts.bin";
pub const TIDY: &str = "python3 scripts/tidy.py inputs/* outputs/tidy.csv";

/// A skill as others write them, and a file for it that is not text.
pub fn with_tidy_list(head: &str) -> Workspace {
    let workspace = Workspace::demo();
    let description = "Sorts the lines of a packing list.";
    let text = format!(
        "---\nname: tidy-list\ndescription: {description}\n{head}---\nRead references/how.md."
    );
    workspace.write("skills/tidy-list/SKILL.md", text);
    workspace.write("skills/tidy-list/references/how.md", "Run scripts/tidy.py IN OUT.");
    workspace.write(
        "skills/tidy-list/scripts/tidy.py",
        "import sys\nlines = open(sys.argv[1], encoding='utf-16').read().split()\n\
         open(sys.argv[2], 'w').write(' '.join(sorted(lines)))\nprint(len(lines), 'lines')\n",
    );
    workspace.write("parts.bin", b"\xff\xfeb\0\n\0a\0");
    workspace
}

pub fn run(command: &str) -> Answer {
    calls(&[("run", json!({"command": command}))])
}

/// Gives these answers in each attempt, and then claims success.
fn stubborn(workspace: &Workspace, answers: Vec<Answer>, settings: &str) -> Model {
    let next = move |request: &Value| answers.get(results(request).len()).cloned();
    Model::start(move |request| next(request).unwrap_or(says("Done."))).connect(workspace, settings)
}

#[test]
#[ignore = "needs Landlock"]
fn it_reads_a_reference_runs_a_script_and_code_of_its_own_and_leaves_artifacts() {
    let workspace = with_tidy_list("");
    let code = "open('outputs/size.json', 'w').write(str(len(open('outputs/tidy.csv').read())))";
    let answers = vec![
        calls(&[("read_file", json!({"path": "references/how.md"}))]),
        run(TIDY),
        calls(&[("write_file", json!({"path": "mine/size.py", "content": code}))]),
        run("python3 mine/size.py"),
    ];
    let model = stubborn(&workspace, answers, "");
    assert_eq!(workspace.fields(&format!("{RUN} --out made"), "outcome"), ["unverified"]);
    assert_eq!([workspace.read("made/tidy.csv"), workspace.read("made/size.json")], ["a b", "3"]);
    let told = results(&model.requests().pop().unwrap());
    assert_holds(&fields(&json!(told), "0.content 1.output"), &["IN OUT. 2 lines"]);
    assert_holds(&workspace.ok("trace 1"), &["run python3 scripts/tidy.py", "2 lines"]);
    assert_holds(&workspace.ok("plan 1"), &["size.json opens as json"]);
    assert_holds(&workspace.ok(RUN), &["The model says: “Done.”"]);
}

#[test]
#[ignore = "needs Landlock"]
fn its_commands_have_no_network_no_backend_and_no_workspace() {
    let workspace = with_tidy_list("");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let private = workspace.write("private.txt", "hush").display().to_string();
    let answers = vec![
        run(&format!(
            "python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\""
        )),
        calls(&[("read_file", json!({"path": private}))]),
        calls(&[("write_file", json!({"path": private, "content": "mine"}))]),
        run(&format!("ln -s {private} outputs/loot.txt; env; {TIDY}")),
    ];
    let model = stubborn(&workspace, answers, "api_key: model-secret");
    workspace.ok(&format!("{RUN} --out made"));
    let told = json!(results(&model.requests().pop().unwrap()));
    for refused in ["0.output", "1.error", "2.error"] {
        assert_holds(&fields(&told, refused), &["Permission"]);
    }
    let environment = fields(&told, "3.output");
    assert!(!environment.contains("BACKEND") && !environment.contains("secret"), "{environment}");
    assert_eq!(workspace.read("private.txt"), "hush");
    assert!(!workspace.root().join("made/loot.txt").exists());
}

#[test]
#[ignore = "needs Landlock"]
fn what_happened_counts_and_not_what_the_model_says_of_it() {
    for (answers, reason) in [
        (vec![], "never opened `list.bin`"),
        (vec![run("ls inputs")], "never opened `list.bin`"),
        (
            vec![run("recalculate-it inputs/list.bin"), run("ls outputs")],
            "recalculate-it: not found",
        ),
        (vec![run("recalculate-it inputs/list.bin")], "recalculate-it: not found"),
        (
            vec![run("python3 -c 'import no_such_package' inputs")],
            "No module named 'no_such_package'",
        ),
        (vec![run("python3 scripts/tidy.py inputs/list.bin")], "IndexError"),
        (vec![run("cp inputs/list.bin outputs/list.xlsx")], "list.xlsx opens as xlsx"),
        (vec![calls(&[("give_up", json!({"needs": "LibreOffice"}))])], "not here: LibreOffice"),
        (vec![run("ls inputs"); 9], "3 steps"),
    ] {
        let workspace = with_tidy_list("");
        let _model = stubborn(&workspace, answers, "max_steps: 3");
        assert_holds(&workspace.fields(RUN, "outcome reason")[0], &["failed", reason]);
    }
}

#[test]
#[ignore = "needs Landlock"]
fn a_command_that_outlasts_its_time_is_ended() {
    let workspace = with_tidy_list("");
    let _model = stubborn(&workspace, vec![run("tail -f inputs/list.bin")], "");
    let config = crate::support::CONFIG;
    workspace.write(config, workspace.read(config) + "sandbox: {timeout: 300ms}\n");
    assert_holds(&workspace.fields(RUN, "outcome reason")[0], &["failed", "300ms"]);
}

#[test]
fn with_no_model_or_a_missing_program_it_says_what_it_needs() {
    let workspace = with_tidy_list("metadata: {programs: no-such-office}\n");
    assert_holds(&workspace.fields(RUN, "outcome reason")[0], &["failed", "no model is connected"]);
    let model = stubborn(&workspace, vec![], "");
    assert_holds(&workspace.fields(RUN, "outcome reason")[0], &["failed", "no-such-office"]);
    assert!(model.requests().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock"]
fn the_unix_socket_that_libreoffice_needs_leads_nowhere() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    let workspace = with_tidy_list("");
    let path = workspace.root().join("socket").display().to_string();
    let name = SocketAddr::from_abstract_name(&path).unwrap();
    let listeners = [UnixListener::bind(&path).unwrap(), UnixListener::bind_addr(&name).unwrap()];
    let python = |code: &str| {
        run(&format!("python3 -c \"from socket import *; s = socket(AF_UNIX); {code}\""))
    };
    let answers = vec![
        python(&format!("s.connect('{path}')")),
        python(&format!("s.connect(chr(0) + '{path}')")),
        python(&format!("socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '{path}')")),
        python(
            "s.bind('mine'); s.listen(); print([s.getsockname(), s.getsockopt(SOL_SOCKET, SO_ACCEPTCONN)])",
        ),
        run(TIDY),
    ];
    let model = stubborn(&workspace, answers, "");
    workspace.ok(RUN);
    let told = json!(results(&model.requests().pop().unwrap()));
    for refused in ["0.output", "1.output", "2.output"] {
        assert_holds(&fields(&told, refused), &["PermissionError"]);
    }
    assert_eq!(told[3]["output"], "['', 0]");
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
