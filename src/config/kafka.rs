//! Where Debezium publishes the source's changes.

use std::collections::BTreeMap;

use super::read::setting;
use crate::yaml::Node;

#[derive(Debug, Default)]
pub struct KafkaSettings {
    /// Each as `HOST:PORT`.
    pub brokers: Vec<String>,
    topic_prefix: Option<String>,
    /// By table.
    topics: BTreeMap<String, String>,
}

impl KafkaSettings {
    pub(super) fn read(node: &Node) -> Self {
        node.only_keys(&["brokers", "topic_prefix", "topics"]);
        let broker = |item: &Node| {
            let has_port = |text: &String| {
                text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
            };
            let address =
                Some(setting(item)?).filter(|text| has_port(text) && !text.contains(['/', ',']));
            item.accept(address.ok_or("write each broker as HOST:PORT"))
        };
        let listed = node.require("brokers").map(|brokers| brokers.items()).unwrap_or_default();
        let topics = node.get("topics").map(|topics| topics.entries()).unwrap_or_default();
        Self {
            brokers: listed.iter().filter_map(broker).collect(),
            topic_prefix: node.get("topic_prefix").and_then(|prefix| setting(&prefix)),
            topics: topics
                .into_iter()
                .filter_map(|(table, topic)| Some((table, setting(&topic)?)))
                .collect(),
        }
    }

    pub fn topic(&self, table: &str) -> Option<String> {
        self.topics
            .get(table)
            .cloned()
            .or_else(|| Some(format!("{}.{table}", self.topic_prefix.as_ref()?)))
    }
}
