//! The sections of BKN 2.0, in both languages, and which of them have no effect here.

use super::markdown::{Body, Names, is_named};
use crate::domain::protocol::Problem;
use crate::support::words::{suggest, tr};

pub const DATA_PROPERTIES: Names = &["Data Properties", "数据属性"];
pub const KEYS: Names = &["Keys", "键定义"];
pub const DATA_SOURCE: Names = &["Data Source", "数据来源"];
pub const ENDPOINT: Names = &["Endpoint", "关联定义"];
pub const MAPPING_RULES: Names = &["Mapping Rules", "映射规则"];
pub const MAPPING_VIEW: Names = &["Mapping View", "映射视图"];
pub const SOURCE_MAPPING: Names = &["Source Mapping", "起点映射"];
pub const TARGET_MAPPING: Names = &["Target Mapping", "终点映射"];
pub const BOUND_OBJECT: Names = &["Bound Object", "绑定对象", "绑定实体"];
pub const TRIGGER_CONDITION: Names = &["Trigger Condition", "触发条件"];
pub const PRE_CONDITIONS: Names = &["Pre-conditions", "前置条件"];
pub const SCHEDULE: Names = &["Schedule", "调度配置"];

type Reason = fn() -> String;

const IN_A_CONTRACT: Reason = || tr!("state it in the contract of the skill that acts");
const SKILLS_DECIDE: Reason = || tr!("bound skills and their contracts decide what runs");
const NOT_FOLLOWED: Reason = || tr!("the relation links nothing");
const NOT_COMPUTED: Reason = || tr!("no metric is computed");

/// Each section by the `type` of its file, with what to know if it is not enforced.
const SECTIONS: &[(&str, Names, Option<Reason>)] = &[
    ("object_type", DATA_PROPERTIES, None),
    ("object_type", KEYS, None),
    ("object_type", DATA_SOURCE, None),
    (
        "object_type",
        &["Logic Properties", "逻辑属性"],
        Some(|| tr!("rules and skills see data properties only")),
    ),
    ("relation_type", ENDPOINT, None),
    ("relation_type", MAPPING_RULES, None),
    ("relation_type", MAPPING_VIEW, None),
    ("relation_type", SOURCE_MAPPING, None),
    ("relation_type", TARGET_MAPPING, None),
    ("relation_type", &["Source Condition"], Some(NOT_FOLLOWED)),
    ("relation_type", &["Target Condition"], Some(NOT_FOLLOWED)),
    ("action_type", BOUND_OBJECT, None),
    ("action_type", TRIGGER_CONDITION, None),
    ("action_type", &["Affect Object"], Some(SKILLS_DECIDE)),
    ("action_type", PRE_CONDITIONS, None),
    ("action_type", &["Scope of Impact", "影响范围"], Some(SKILLS_DECIDE)),
    ("action_type", &["Tool Configuration", "工具配置", "Action Source"], Some(SKILLS_DECIDE)),
    ("action_type", &["Parameter Binding", "参数绑定"], Some(SKILLS_DECIDE)),
    ("action_type", SCHEDULE, None),
    ("action_type", &["Execution Description", "执行说明"], Some(SKILLS_DECIDE)),
    ("risk_type", &["Control Scope", "管控范围"], Some(IN_A_CONTRACT)),
    ("risk_type", &["Control Policy", "管控策略"], Some(IN_A_CONTRACT)),
    ("risk_type", &["Pre-checks", "前置检查"], Some(IN_A_CONTRACT)),
    ("risk_type", &["Rollback Plan", "回滚方案"], Some(|| tr!("nothing is rolled back"))),
    (
        "risk_type",
        &["Audit Requirements", "审计要求"],
        Some(|| tr!("every run gets the same record")),
    ),
    ("concept_group", &["Object Types", "对象类型列表"], None),
    ("metric", &["Metric attributes"], Some(NOT_COMPUTED)),
    ("metric", &["Scope"], Some(NOT_COMPUTED)),
    ("metric", &["Calculation Formula"], Some(NOT_COMPUTED)),
    ("metric", &["Time Dimension"], Some(NOT_COMPUTED)),
    ("metric", &["Analysis Dimensions"], Some(NOT_COMPUTED)),
];

/// Warnings that name each filled section with no effect. Those with the same reason share one.
pub fn unenforced(kind: &str, file: &str, body: &Body) -> Vec<Problem> {
    let known = || SECTIONS.iter().filter(|(owner, ..)| *owner == kind);
    let mut groups: Vec<(String, usize, Vec<String>)> = Vec::new();
    for section in
        body.sections.iter().filter(|section| !section.is_empty() && known().next().is_some())
    {
        let reason = match known().find(|(_, names, _)| is_named(&section.title, names)) {
            Some((_, _, None)) => continue,
            Some((_, _, Some(reason))) => reason(),
            None => {
                let remedy = suggest(&section.title, known().map(|(_, names, _)| names[0]));
                tr!("BKN 2.0 has no such section; {remedy}", remedy)
            }
        };
        let title = format!("`{}`", section.title);
        match groups.iter_mut().find(|(other, ..)| *other == reason) {
            Some((_, _, titles)) => titles.push(title),
            None => groups.push((reason, section.line, vec![title])),
        }
    }
    let warning = |(reason, line, titles): (String, usize, Vec<String>)| {
        let message = match titles.as_slice() {
            [title] => tr!("{title} is read but not enforced; {reason}", title, reason),
            _ => tr!(
                "{titles} are read but not enforced; {reason}",
                titles = titles.join(", "),
                reason
            ),
        };
        Problem::warning(file, line, message)
    };
    groups.into_iter().map(warning).collect()
}
