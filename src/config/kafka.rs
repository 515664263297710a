//! Where Debezium publishes the source's changes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::yaml::{FromYaml, Node, section};

section! {
    #[derive(Debug, Default)]
    pub struct KafkaSettings {
        /// Each as `HOST:PORT`.
        #[key(required = true)]
        pub brokers: Vec<String> as Brokers = Vec::new(),
        topic_prefix: Option<String>,
        /// By table.
        topics: BTreeMap<String, String>,
    }
}

struct Brokers(Vec<String>);

impl FromYaml<'_> for Brokers {
    fn read(node: &Node) -> Option<Self> {
        Some(Self(node.items().iter().filter_map(broker).collect()))
    }

    fn schema() -> Value {
        Vec::<String>::schema()
    }
}

impl From<Brokers> for Vec<String> {
    fn from(brokers: Brokers) -> Self {
        brokers.0
    }
}

fn broker(node: &Node) -> Option<String> {
    let text = node.setting()?;
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_valid = has_port && !text.contains(['/', ',']);
    node.accept(is_valid.then_some(text).ok_or("write each broker as HOST:PORT"))
}

impl KafkaSettings {
    pub fn topic(&self, table: &str) -> Option<String> {
        self.topics
            .get(table)
            .cloned()
            .or_else(|| Some(format!("{}.{table}", self.topic_prefix.as_ref()?)))
    }
}
