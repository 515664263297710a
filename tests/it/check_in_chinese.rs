//! Under `--lang zh`, `check` finds the same problems, and tells each of them in Chinese.

use regex::Regex;

use crate::support::{Workspace, assert_holds};

const CONFIG: &str = "config/signalbox.yaml";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";
const PLAN: &str = "skills/swap-then-order/assets/contract.yaml";
const MATERIAL: &str = "bkn/object_types/material.bkn";

/// What stays English inside a Chinese sentence: code, a type's name, and the words of the YAML and
/// JSON parsers, of the expression checker, of SQLite and of the system.
const NOT_TRANSLATED: [&str; 8] = [
    "`[^`]*`",
    "unsigned integer",
    "不是有效的 YAML：[^；]*",
    "invalid (type|value):.*",
    "不是 JSON 对象：[^（]*",
    "中有错误：.*",
    "no such table.*",
    "No such file.*",
];

/// Gives all that `check` says in Chinese, which must be at least `least` messages.
#[track_caller]
fn check(workspace: &Workspace, least: usize) -> String {
    let [english, chinese] =
        ["en", "zh"].map(|tag| workspace.run(&format!("--lang {tag} --json check")).rows());
    let [places, places_in_chinese] = [&english, &chinese].map(|problems| {
        let place = |problem| crate::support::fields(problem, "file line warning");
        let mut places: Vec<String> = problems.iter().map(place).collect();
        places.sort();
        places
    });
    assert_eq!(places, places_in_chinese);
    assert!(chinese.len() >= least, "only {}: {english:#?}", english.len());

    let not_ours = Regex::new(&NOT_TRANSLATED.join("|")).unwrap();
    let (han, prose) = (Regex::new(r"\p{Han}").unwrap(), Regex::new("[a-z]+ [a-z]+").unwrap());
    let is_chinese = |message: &&str| {
        han.is_match(message) && !prose.is_match(&not_ours.replace_all(message, "_"))
    };
    let messages = chinese.iter().map(|problem| problem["message"].as_str().unwrap());
    let untranslated: Vec<&str> = messages.filter(|message| !is_chinese(message)).collect();
    assert!(untranslated.is_empty(), "{untranslated:#?}");
    workspace.run("--lang zh check").stdout
}

fn add_to_config(workspace: &Workspace, yaml: &str) {
    workspace.write(CONFIG, workspace.read(CONFIG) + yaml);
}

#[test]
fn faults_of_the_config() {
    let workspace = Workspace::demo();
    workspace.write(
        CONFIG,
        r#"version: 2
source: {url: "oracle://x", sync: sometimes, every: soon, slot: A-B, kafka: {brokers: [nowhere]}}
state: here
lease: 3h
dispatc: auto
timezone: Mars/Olympus
day_zero: never
currency: [EUR]
vars: [a]
initial_routes: none
auto: {rate: 0, doubt: {opened: 2, rows: 1}}
sandbox: {timeout: 0s, memory: lots, read: [absent]}
model: {url: "ftp://x", prompt: absent.md, extra: {messages: 1}}
backends:
  default: mock
  bad: "ftp://x"
  mail: {url: "smtp://127.0.0.1:1", idempotent: true}
  erp: {url: "http://127.0.0.1:1", in_body: {key: x}, tls: {ca: config/signalbox.yaml}}
  mes: "${SIGNALBOX_TEST_UNSET}"
budgets:
  - {id: a, limit: -1, per: day}
  - {id: b, limit: 1, per: day, skill: nobody, each: "1"}
  - {id: b, limit: 1, per: day}
  - {id: c, per: day}
projection: {object_type: material, on_hand: material.name, horizon: 0d, supply: [{qty: '#.x'}]}
skills: {standard_replenish: {object_type: material}, nobody: {object_type: material}}
alerts: []
"#,
    );
    workspace.write("agent.json", "{");
    workspace.write("config/agents/notes.txt", "");
    workspace.write("config/agents/buyer.md", "---\nindexes: [absent]\n---\n");
    let said = check(&workspace, 38);
    assert_holds(
        &said,
        &["警告：", "未知的键 `dispatc`", "`dispatch`", "SIGNALBOX_TEST_UNSET 未设置"],
    );
}

#[test]
fn files_that_are_not_yaml() {
    let workspace = Workspace::demo();
    let deep = format!("a: {}{}", "[".repeat(200), "]".repeat(200));
    let texts: [&[u8]; 5] = [
        b"a: [1\nb: 2",
        b"a: [1\n\tb: {",
        "a:\u{a0}[\nb: 2".as_bytes(),
        b"a: \xff",
        deep.as_bytes(),
    ];
    for text in texts {
        workspace.write(CONFIG, text);
        check(&workspace, 1);
    }
}

#[test]
fn faults_of_rules_and_their_expressions() {
    let workspace = Workspace::demo();
    let conditions = [
        "material.stok > 1",
        "current_stock > 1",
        "material.name == open and material.nme == 1",
        "material.current_stock",
        "material.current_stock ＞ 1",
        "material.name > 1",
        "len(map([0..2000], map([0..2000], 1))) > 0",
        "ahead.need > 0",
    ];
    for (id, when) in conditions.iter().enumerate() {
        add_to_config(
            &workspace,
            &format!("  - {{id: r{id}, object_type: material, when: '{when}'}}\n"),
        );
    }
    add_to_config(&workspace, "  - {id: r0, object_type: material, when: 'true', level: '1'}\n");
    add_to_config(&workspace, "  - {id: other, object_type: materal, when: 'true'}\n");
    assert_holds(&check(&workspace, 11), &["规则 `r3`：表达式的结果是数字"]);
}

#[test]
fn faults_of_the_network() {
    let workspace = Workspace::demo();
    let write = |name: &str, head: &str, body: &str| {
        workspace.write(&format!("bkn/{name}.bkn"), format!("---\n{head}\n---\n\n{body}"));
    };
    workspace.write("bkn/bare.bkn", "# Nothing\n");
    write("unknown", "type: thing", "");
    write("empty", "type: object_type\nid: Empty!\nname: E", "### Colours\n\nRed\n");
    write("reserved", "type: object_type\nid: alert", "### Data Properties\n\nNone\n");
    write("twin", "type: object_type\nid: material\nname: M", "");
    let unenforced =
        "### Control Scope\n\nA\n\n### Control Policy\n\nB\n\n### Rollback Plan\n\nC\n";
    write("risk", "type: risk_type\nid: risk\nname: R", unenforced);
    let action = "### Bound Object\n\n| Bound Object |\n|---|\n| material |\n\n\
                  ### Trigger Condition\n\n```yaml\nfield: current_stock\noperation: '>'\nvalue: many\n```\n";
    write("action", "type: action_type\nid: act\nname: A\nenabled: true", action);
    workspace.replace(MATERIAL, "| decimal | What one costs", "| money | What one costs");
    workspace.replace("bkn/relation_types/supplied_by.bkn", "| direct |", "| sideways |");
    check(&workspace, 14);
}

#[test]
fn an_old_dialect_explains_a_missing_network_in_either_language() {
    let workspace = Workspace::demo();
    std::fs::remove_file(workspace.root().join("bkn/network.bkn")).unwrap();
    assert_holds(&check(&workspace, 1), &["bkn/network.bkn:1: 缺少此文件"]);
    workspace.write("bkn/old.bkn", "---\ntype: network\n---\n");
    assert!(!check(&workspace, 1).contains("缺少此文件"));
}

#[test]
fn faults_of_the_source() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    workspace.replace(MATERIAL, "| materials | materials |", "| parts | parts |");
    check(&workspace, 1);
    workspace.write("assets/queries/parts.sql", "SELECT sku FROM materials");
    check(&workspace, 10);
    workspace.write("assets/queries/parts.sql", "SELECT * FROM absent");
    check(&workspace, 1);
}

#[test]
fn faults_of_skills_and_contracts() {
    let workspace = Workspace::demo();
    workspace.write("skills/empty/notes.txt", "");
    workspace
        .write("skills/odd/SKILL.md", "---\nname: Odd One\ncolour: red\nmetadata: {a: [1]}\n---\n");
    workspace.write(
        "skills/shell/SKILL.md",
        "---\nname: shell\n---\nEntry shell: `python scripts/absent.py`\n",
    );
    workspace.replace(
        CONTRACT,
        "method: POST, path: /procurement/order",
        "method: SEND, path: order",
    );
    workspace.replace(CONTRACT, "type: string, from", "type: word, from");
    workspace.replace(CONTRACT, "min: 0.0001", "min: 5, max: 1, default: 2");
    workspace.replace(CONTRACT, "cost: inputs.qty * price", "cots: 1");
    workspace.write(
        "skills/consolidated-replenish/assets/contract.yaml",
        "object_type: material\nrun: {}\n",
    );
    check(&workspace, 12);
}

#[test]
fn faults_of_plans() {
    let workspace = Workspace::demo();
    workspace.replace(PLAN, "partial-swap@1.0.0", "partial-swap@9.0.0");
    workspace.replace(PLAN, "qty: {from:", "amount: {from:");
    check(&workspace, 2);
    workspace.replace(PLAN, "partial-swap@9.0.0", "partial-swap");
    workspace.replace(PLAN, "when: need >", "after: [absent]\n      when: need >");
    check(&workspace, 2);
}

#[test]
fn a_published_skills_fault_is_on_record_in_both_languages() {
    let workspace = Workspace::demo();
    workspace.ok("build");
    let property = workspace.read(MATERIAL);
    let property = property.lines().find(|line| line.starts_with("| lead_time_days")).unwrap();
    workspace.replace(MATERIAL, &format!("{property}\n"), "");
    std::fs::remove_dir_all(workspace.root().join("skills")).unwrap();
    workspace.ok("build");

    let run = workspace.run("--lang zh --json run MAT-003").rows().remove(0);
    assert_holds(&run.to_string(), &["未知的属性 `lead_time_days`"]);
    let record = workspace.run("--json runs").stdout;
    assert_holds(&record, &["unknown property `lead_time_days`"]);
}
