//! Where Debezium publishes the source's changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::access::Tls;
use crate::domain::protocol::named_enum;
use crate::support::words::tr;
use crate::support::yaml::{Form, FromYaml, Node, section};

section! {
    #[derive(Default)]
    pub struct KafkaSettings {
        /// A list of `HOST:PORT`.
        #[key(required = true)]
        pub brokers: Vec<String> as Brokers = Vec::new(),
        /// The connector's `topic.prefix`, a dot, and the database or schema. With `erp.shop`, the
        /// table `parts` is read from the topic `erp.shop.parts`.
        topic_prefix: Option<String>,
        /// The topic of each table that is named otherwise.
        topics: BTreeMap<String, String>,
        /// `true` trusts the system's certificates, and `false` allows a `plain` login in clear
        /// text.
        tls: Option<Form<bool, Tls>>,
        /// The login to the brokers.
        pub sasl: Option<Sasl>,
    }
}

section! {
    /// Has no `Debug`, so that its password cannot stray into a message.
    pub struct Sasl {
        /// How to log in. `plain` sends the password as it is, so a broker on another machine needs
        /// `tls`.
        pub mechanism: SaslMechanism = SaslMechanism::Plain,
        /// The account's name.
        pub username: String,
        /// The account's password.
        pub password: String,
    }
}

named_enum! {
    SaslMechanism {
        Plain = "plain",
        Scram256 = "scram-sha-256",
        Scram512 = "scram-sha-512",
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
    node.accept(is_valid.then_some(text).ok_or_else(|| tr!("write each broker as HOST:PORT")))
}

impl KafkaSettings {
    pub fn tls(&self) -> Option<Tls> {
        match self.tls.as_ref()? {
            Form::Short(is_on) => is_on.then(Tls::default),
            Form::Long(files) => Some(files.clone()),
        }
    }

    /// Whether the password would go to another machine in clear, and nobody has said that it may.
    pub fn exposes_password(&self) -> bool {
        let is_local = |broker: &String| {
            broker.rsplit_once(':').is_some_and(|(host, _)| crate::support::web::is_loopback(host))
        };
        self.tls.is_none()
            && self.sasl.as_ref().is_some_and(|sasl| sasl.mechanism == SaslMechanism::Plain)
            && !self.brokers.iter().all(is_local)
    }

    pub fn topic(&self, table: &str) -> Option<String> {
        self.topics
            .get(table)
            .cloned()
            .or_else(|| Some(format!("{}.{table}", self.topic_prefix.as_ref()?)))
    }
}
