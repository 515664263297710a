//! A workspace whose parts are bound to the skill `act`, and the backend that it orders from.

use std::ops::Deref;

use serde_json::Value;

use crate::backend::{Answer, Backend};
use crate::support::{CONFIG, Ran, Workspace, fields};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Http,
    Script,
    Plan,
}

pub const REFUSED: Answer = Answer::Decline("400 Bad Request");
/// The two look the same to the caller.
pub const LOST: Answer = Answer::Decline("502 Bad Gateway");
pub const LANDED: Answer = Answer::TakeAndSay("502 Bad Gateway");

/// The `wait` step lasts for as long as this file exists.
const PAUSE: &str = "signals/pause";

const INPUTS: &str = "
object_type: material
inputs:
  sku: {type: string, from: material.sku}
  qty:
    type: decimal
    from: material.safety_stock - material.current_stock
    max: 1000000
    editable: true
";
const REQUIRES: &str = "
requires:
  - {check: material.material_risk != 'frozen', else: {en: It is frozen., zh: 已冻结。}}
";
const CHECKS: &str = "checks: [result.number > 0]\napproval: inputs.qty > 1000\n";

pub struct Rig {
    workspace: Workspace,
    pub backend: Backend,
    kind: Kind,
}

impl Deref for Rig {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

/// Its script, if it runs one, is tests/fixtures/safety/send.py.
pub fn write_skill(workspace: &Workspace, name: &str, contract: &str) {
    let front = format!("name: {name}\ndescription: Acts.\nmetadata: {{version: 1.0.0}}");
    workspace.write(&format!("skills/{name}/SKILL.md"), format!("---\n{front}\n---\nAct.\n"));
    workspace.write(&format!("skills/{name}/assets/contract.yaml"), contract);
    let script = include_str!("../../fixtures/safety/send.py");
    workspace.write(&format!("skills/{name}/scripts/send.py"), script);
}

impl Rig {
    /// Each of `parts` is short by 60, and `act` makes one call for it, to `/order`.
    pub fn new(kind: Kind, parts: &str) -> Self {
        Self::build(kind, parts, false)
    }

    /// The same, with a backend that honours keys and is marked so.
    pub fn idempotent(kind: Kind, parts: &str) -> Self {
        Self::build(kind, parts, true)
    }

    fn build(kind: Kind, parts: &str, is_idempotent: bool) -> Self {
        let rows: String = parts.split(' ').map(|sku| format!("{sku},40,100,act\n")).collect();
        let workspace = Workspace::with_materials(&format!(
            "sku,current_stock,safety_stock,bound_skill_id\n{rows}PLENTY,500,100,\n"
        ));
        std::fs::remove_dir_all(workspace.root().join("skills")).unwrap();
        let backend = Backend::start(is_idempotent, Vec::new());
        workspace.use_backend(&backend.url, &format!("idempotent: {is_idempotent}"));
        Self { workspace, backend, kind }.with_steps(&["order"])
    }

    /// Has a script or a plan take these steps in turn. Each posts to the path of its name, except
    /// `wait`, which lasts from [`Self::pause`] to [`Self::go_on`].
    pub fn with_steps(self, steps: &[&str]) -> Self {
        let wait = format!("wait:{}", self.root().join(PAUSE).display());
        let script = |arguments: &str| format!("script: [python3, scripts/send.py, {arguments}]");
        let http = |step: &str| format!("run: {{http: {{backend: erp, path: /{step}}}}}\n{CHECKS}");
        let run = match self.kind {
            Kind::Http => http("order"),
            Kind::Script => {
                let argument = |step: &&str| match *step {
                    "wait" => format!("'{wait}'"),
                    path => format!("/{path}"),
                };
                let arguments: Vec<String> = steps.iter().map(argument).collect();
                format!("run: {{{}, backend: erp}}\n{CHECKS}", script(&arguments.join(", ")))
            }
            Kind::Plan => {
                let mut nodes = String::new();
                for (index, step) in steps.iter().enumerate() {
                    let run = match *step {
                        "wait" => format!(
                            "run: {{{}}}\nchecks: [result != null]\n",
                            script(&format!("'{wait}'"))
                        ),
                        path => http(path),
                    };
                    write_skill(&self, step, &format!("{INPUTS}{run}"));
                    let after = steps[..index].join(", ");
                    nodes += &format!(
                        "    {step}: {{skill: {step}@1.0.0, goal: Act., after: [{after}]}}\n"
                    );
                }
                format!("run:\n  plan:\n{nodes}")
            }
        };
        write_skill(&self, "act", &format!("{INPUTS}{REQUIRES}{run}"));
        self
    }

    pub fn pause(&self) {
        let file = self.write(PAUSE, "");
        self.configure(&format!("sandbox: {{read: ['{}']}}", file.parent().unwrap().display()));
    }

    pub fn go_on(&self) {
        std::fs::remove_file(self.root().join(PAUSE)).unwrap();
    }

    /// Adds a top-level key to the config.
    pub fn configure(&self, line: &str) {
        self.write(CONFIG, format!("{}{line}\n", self.read(CONFIG)));
    }

    pub fn dispatch_by_itself(&self, limits: &str) {
        self.replace(CONFIG, "dispatch: manual", &format!("dispatch: auto\nauto: {{{limits}}}"));
    }

    /// How `/order` is answered from now on. Other paths are accepted.
    pub fn answer_orders(&self, answer: Answer) {
        self.backend
            .answer_with(move |call| if call.path == "/order" { answer } else { Answer::Accept });
    }

    /// The path, part and quantity of each call that the backend acted on.
    pub fn taken(&self) -> Vec<String> {
        let calls = self.backend.taken().into_iter();
        calls.map(|call| format!("{} {}", call.path, fields(&call.body, "sku qty"))).collect()
    }

    /// How many calls reached the backend.
    pub fn received(&self) -> usize {
        self.backend.received().len()
    }

    /// Of a command that reports one run.
    #[track_caller]
    pub fn outcome(&self, line: &str) -> String {
        fields(&self.row(line), "outcome")
    }

    /// For a command that may be refused outright, or may end a run with nothing sent.
    #[track_caller]
    pub fn attempt(&self, line: &str) {
        let ran = self.run(line);
        assert!([0, 1, 3].contains(&ran.status), "{line}: {ran:?}");
    }

    pub fn run_as(&self, actor: &str, line: &str) -> Ran {
        Ran::of(self.command(&format!("--json {line}")).env("SIGNALBOX_ACTOR", actor))
    }

    /// The one run that `actor`'s command reports.
    #[track_caller]
    pub fn row_as(&self, actor: &str, line: &str) -> Value {
        let ran = self.run_as(actor, line);
        assert_eq!(ran.rows().len(), 1, "{line}: {ran:?}");
        ran.rows().remove(0)
    }

    /// The name by which `retry --set` knows the quantity.
    pub fn quantity(&self) -> &'static str {
        if self.kind == Kind::Plan { "order.qty" } else { "qty" }
    }
}
