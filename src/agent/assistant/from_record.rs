//! Questions that the record answers, for when no model chooses the tools.

use serde_json::{Value, json};

use crate::agent::tools::{AHEAD, LIST_ALERTS, LIST_ORDERS, LIST_SENT};
use crate::domain::protocol::text_of;
use crate::support::words::{name_of, tr};

/// These ask what the rules are, and not what has happened.
const ABOUT_RULES: &str = "how do|how to|should|must|may|can|if|when a|when an|do i|do we do|policy|procedure|怎|如何|应该|必须|规定|流程";

/// The tool that answers it, and its arguments. `key` is the instance that it names.
pub fn tool_for(question: &str, key: Option<&str>) -> Option<(&'static str, Value)> {
    let question = question.to_lowercase();
    let words: Vec<&str> = question.split(|letter: char| !letter.is_alphanumeric()).collect();
    let spaced = format!(" {} ", words.join(" "));
    let has = |any_of: &str| {
        any_of.split('|').any(|word| match word.is_ascii() {
            true => spaced.contains(&format!(" {word} ")),
            false => question.contains(word),
        })
    };
    let filter =
        |more: &str| json!({"filter": format!("{more} {}", key.unwrap_or_default()).trim()});
    if has(ABOUT_RULES) {
        None
    } else if has("orders|deliveries|订单|到货") && has("late|overdue|逾期|迟|晚") {
        Some((LIST_ORDERS, filter("late=yes")))
    } else if has("open orders|orders are open|on order|on its way|on the way|在途") {
        Some((LIST_ORDERS, filter("")))
    } else if has(
        "we send|we sent|was sent|been sent|we order|we ordered|was ordered|发送了|发了|下了|发出了",
    ) {
        let spans = [("today|今天|今日", "today"), ("month|月", "62d"), ("year|年", "366d")];
        let since = spans.iter().find(|(words, _)| has(words)).map_or("14d", |(_, span)| span);
        Some((LIST_SENT, json!({"since": since, "key": key})))
    } else if key.is_none() && has("will run out|will be short|runs out|会用完|会缺|将缺") {
        Some((AHEAD, json!({})))
    } else if key.is_none()
        && has("which alerts|what alerts|many alerts|open alerts|哪些告警|多少告警")
    {
        Some((LIST_ALERTS, json!({})))
    } else {
        None
    }
}

/// A tool's list as Markdown, with the columns that a person reads.
pub fn in_words(result: &Value) -> String {
    let lists = [
        ("orders", "key name number supplier left due status"),
        ("sent", "key summary number outcome"),
        ("parts", "key name short_on stops"),
        ("alerts", "key name severity stage"),
    ];
    let found = lists.iter().find_map(|(list, columns)| Some((result[list].as_array()?, columns)));
    let Some((rows, columns)) = found else { return text_of(&result["error"]) };
    let line = |row: &Value| {
        let cell = |column| match column {
            "status" | "outcome" | "severity" | "stage" => name_of(text_of(&row[column])),
            _ => text_of(&row[column]),
        };
        let cells = columns.split(' ').map(cell).filter(|cell| !cell.is_empty());
        format!("- {}", cells.collect::<Vec<_>>().join(" · "))
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    match result["total"].as_u64().filter(|total| *total > rows.len() as u64) {
        Some(total) => lines.push(tr!("These are the first of {total}.", total)),
        None if lines.is_empty() => lines.push(tr!("The record has none.")),
        None => {}
    }
    if let (Some(since), Some(cost)) = (result["since"].as_str(), result["cost"].as_str()) {
        lines.insert(0, tr!("Sent (`--since {since}`), for {cost}:", since, cost));
    }
    lines.join("\n")
}

#[test]
fn questions_about_the_record_are_told_from_those_about_the_rules() {
    for (question, expected) in [
        ("What did we send today?", Some(LIST_SENT)),
        ("今天发了哪些单？", Some(LIST_SENT)),
        ("Which orders are late?", Some(LIST_ORDERS)),
        ("哪些订单逾期了？", Some(LIST_ORDERS)),
        ("What will run out next week?", Some(AHEAD)),
        ("How many alerts are there?", Some(LIST_ALERTS)),
        ("What should I do about late orders?", None),
        ("Who must approve large orders?", None),
        ("订单逾期怎么办？", None),
    ] {
        assert_eq!(tool_for(question, None).map(|(tool, _)| tool), expected, "{question}");
    }
}
