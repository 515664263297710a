//! Finds where a skill's instructions say that another skill is required.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::id_of;

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let name = "[a-z][a-z0-9]*";
    [
        r"(?i)\b(requires?|required|prerequisites?|depends on|dependenc(y|ies)|must (first )?(use|run|load|invoke|read)|(use|run|load|invoke)\b.*\bfirst)\b|依赖|前置|必须先|需要先".to_owned(),
        r"(?i)\b(not|no|never|without|optional(ly)?|instead|if|this skill first|required by|prerequisites? (for|of))\b|n't|可选|无需|不需要".to_owned(),
        // A single word such as `pdf` is a skill's name only where the text calls it one.
        format!(r"(?i)({name}(?:[-_][a-z0-9]+)+)|(?:({name})[`*]* and [`*]*)?({name})[`*]*(?: skills?\b|/SKILL\.md| ?技能)|skill[:*]* (?:{name}:|[`*]+)({name})[`*\s]|^[-*] [`*]*({name})[`*]* $"),
        r"[.;!?]\s|[。；]".to_owned(),
        r"(?m)^([^#`\n].*[a-z,])\r?\n *([a-z])".to_owned(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("a fixed pattern"))
});

/// The ids that may be meant, each with its passage. The caller knows which of them are skills.
pub fn required(instructions: &str) -> IndexMap<String, String> {
    let [demands, hedges, names, sentence_end, wrap] = &*PATTERNS;
    let (mut found, mut in_code, mut heading_demands) = (IndexMap::new(), false, false);
    let unwrapped = wrap.replace_all(instructions, "$1 $2");
    for line in unwrapped.lines().map(str::trim) {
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
                let padded = format!("{sentence} ");
                for name in names
                    .captures_iter(&padded)
                    .flat_map(|groups| groups.iter().skip(1).flatten().collect::<Vec<_>>())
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
    // No skill is called `sub_skill`, so the caller drops it.
    assert_eq!(found, ["sub_skill", "test_first", "xlsx", "set_up"]);
    let text = "Requires the\ndocx and PDF skills. Use this skill first, then front-end.\n## Prerequisites\n- pptx";
    assert_eq!(required(text).into_keys().collect::<Vec<_>>(), ["docx", "pdf", "pptx"]);
}
