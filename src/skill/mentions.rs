//! Finds where a skill's instructions say that another skill is required.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::id_of;

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let name = "[a-z][a-z0-9]*";
    [
        r"(?i)\b(requires?|required|prerequisites?|depends on|dependenc(y|ies)|must (first )?(use|run|load|invoke|read)|(use|run|load|invoke)\b.*\bfirst)\b|依赖|前置|必须先|需要先".to_owned(),
        r"(?i)\b(not|no|never|without|optional(ly)?|instead|if|required by|prerequisites? (for|of))\b|n't|可选|无需|不需要".to_owned(),
        // A single word such as `pdf` is a skill's name only where the text calls it one.
        format!(r"({name}(?:[-_][a-z0-9]+)+)|({name})[`*]*(?: skill\b|/SKILL\.md| ?技能)|(?i:skill)[:*]* (?:{name}:|[`*]+)({name})[`*\s]"),
        r"[.;!?]\s|[。；]".to_owned(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("a fixed pattern"))
});

/// The ids that may be meant, each with its passage. The caller knows which of them are skills.
pub fn required(instructions: &str) -> IndexMap<String, String> {
    let [demands, hedges, names, sentence_end] = &*PATTERNS;
    let (mut found, mut in_code, mut heading_demands) = (IndexMap::new(), false, false);
    for line in instructions.lines().map(str::trim) {
        in_code ^= line.starts_with("```");
        if in_code {
            continue;
        }
        if line.starts_with('#') {
            heading_demands = demands.is_match(line) && !hedges.is_match(line);
            continue;
        }
        for sentence in sentence_end.split(line) {
            if (heading_demands || demands.is_match(sentence)) && !hedges.is_match(sentence) {
                for name in names
                    .captures_iter(&format!("{sentence} "))
                    .filter_map(|own| own.iter().skip(1).flatten().next())
                {
                    found.entry(id_of(name.as_str())).or_insert_with(|| format!("{sentence:.300}"));
                }
            }
        }
    }
    found
}

#[test]
fn only_a_plain_demand_counts() {
    let text = "**REQUIRED SUB-SKILL:** Use tools:test-first. See also nice-to-have.\nIt requires the `xlsx` skill, and `pandas`.\n\
                You do not need old-way, which is required by big-plan.\n## Prerequisites\n- set-up\n## Notes\n- other-thing";
    let found: Vec<String> = required(text).into_keys().collect();
    assert_eq!(found, ["test_first", "xlsx", "set_up"]);
}
