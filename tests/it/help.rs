//! `--help` as a user meets it. The tests in src/cli/help hold its texts to the grammar.

use regex::Regex;
use serde_json::Value;

use crate::support::{Ran, Workspace, assert_holds};

#[test]
fn the_daily_commands_come_first_each_with_an_example() {
    let workspace = Workspace::empty();
    let help = workspace.ok("--help");
    let headings: Vec<&str> = help.lines().filter(|line| line.ends_with(':')).collect();
    assert_eq!(headings[..3], ["Usage:", "Every day:", "Getting started:"]);
    assert_holds(&help, &["$ signalbox run MAT-003 --dry-run", "--json", "Exit status"]);
    for line in ["-h", "help", "help help"] {
        assert_eq!(workspace.ok(line), help, "{line}");
    }
    let page = workspace.ok("order amend --help");
    assert_holds(&page, &["$ signalbox order amend 1 --set qty=65", "--by-hand", "exits 3"]);
    assert_eq!(workspace.ok("help order amend"), page);
}

#[test]
fn help_is_chinese_wherever_the_flag_stands_or_by_the_locale() {
    let workspace = Workspace::empty();
    let page = workspace.ok("--lang zh skill search --help");
    assert_holds(&page, &["用法", "[选项] <文本>", "--limit <数量>", "[默认：10]", "示例"]);
    for line in [
        "skill --lang zh search --help",
        "skill search --lang=zh-CN -h",
        "skill search --help --lang zh",
        "help skill search --lang zh",
    ] {
        assert_eq!(workspace.ok(line), page, "{line}");
    }
    let in_china = |line| Ran::of(workspace.command(line).env("LANGUAGE", "zh_CN")).stdout;
    assert_eq!(in_china("skill search --help"), page);
    assert_holds(&in_china("skill search --help --lang en"), &["Usage:"]);
    assert_holds(&workspace.ok("skill search --help -- --lang zh"), &["Usage:"]);
}

#[test]
fn wrong_usage_still_exits_2() {
    let workspace = Workspace::empty();
    for (line, said) in [
        ("order", "$ signalbox order cancel"),
        ("order --lang zh", "取消订单"),
        ("alrets", "alerts"),
        ("--lang fr --help", "fr"),
        ("run", "<KEY>"),
        ("run --lang zh", "此命令需要 `<键>...`"),
        ("alrets --lang zh", "没有 `alrets` 这个命令"),
        ("trace x --lang zh", "`<运行>` 不能是 `x`"),
        ("schema x --lang zh", "可选值：config, contract"),
    ] {
        let ran = workspace.run(line);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{line}");
        assert_holds(&ran.stderr, &[said]);
    }
}

#[test]
fn the_documented_json_fields_are_printed() {
    let groups: Vec<Value> =
        serde_yaml::from_str(include_str!("../../assets/help/commands.yaml")).unwrap();
    let nested = Regex::new(r": \[.*?\]").unwrap();
    let workspace = Workspace::demo();
    for (command, rest) in [
        ("status", ""),
        ("alerts", ""),
        ("candidates", "MAT-001"),
        ("run", "MAT-003"),
        ("orders", ""),
        ("report", ""),
        ("trace", "1"),
        ("calls", ""),
        ("replay", ""),
        ("bind", "MAT-002 standard_replenish"),
        ("bindings", ""),
        ("changes", ""),
        ("build", ""),
        ("snapshots", ""),
        ("audit", ""),
        ("dispatch", "status"),
        ("skill", "list"),
        ("skill search", "order"),
        ("skill deps", "shortage-briefing"),
        ("agent list", ""),
        ("prompt", ""),
        ("token", "add desk1 --role viewer"),
        ("events", ""),
        ("prune", ""),
    ] {
        let documented =
            groups.iter().find_map(|group| group["commands"][command]["json"].as_str());
        let fields = nested.replace_all(documented.unwrap().split('`').nth(1).unwrap(), "");
        let rows = workspace.rows(&format!("{command} {rest}"));
        for field in fields.split(", ") {
            assert!(
                rows.iter().any(|row| row.get(field).is_some()),
                "`{command}` has no `{field}`"
            );
        }
    }
}
