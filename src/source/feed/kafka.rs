//! Follows Debezium's topics, one for each table. The offsets are kept with the snapshot, so there is no consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use futures::stream::{self, StreamExt};
use rskafka::BackoffConfig;
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::RecordAndOffset;
use tokio::time::timeout;

use super::debezium::Decoder;
use super::{Feed, Followed, Outlet, Position, Stale, Transaction, digest_of};
use crate::config::SourceAddress;
use crate::source::Session;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// The engine connects again by itself, and shows the trouble meanwhile.
const RETRY_FOR: Duration = Duration::from_secs(1);
const FETCH_BYTES: i32 = 1 << 20;
const FETCH_WAIT_MILLIS: i32 = 200;

/// The next offset to read, by `TOPIC/PARTITION`.
type Offsets = BTreeMap<String, i64>;

struct Partition {
    table: String,
    /// As in [`Offsets`].
    name: String,
    client: PartitionClient,
}

struct Cluster {
    client: Client,
    topics: BTreeMap<String, BTreeSet<i32>>,
}

impl Cluster {
    async fn connect(feed: Feed<'_>) -> Result<Self> {
        let brokers = &feed.settings.kafka.brokers;
        ensure!(
            !brokers.is_empty(),
            "`sync: kafka` needs a broker; list one under `source.kafka.brokers`"
        );
        let backoff = BackoffConfig { deadline: Some(RETRY_FOR), ..BackoffConfig::default() };
        let connect = async {
            let client = ClientBuilder::new(brokers.clone())
                .client_id("signalbox")
                .backoff_config(backoff)
                .build()
                .await?;
            let topics = client
                .list_topics()
                .await?
                .into_iter()
                .map(|topic| (topic.name, topic.partitions))
                .collect();
            Ok(Self { client, topics })
        };
        answered(connect).await.map_err(|error| {
            anyhow!(
                "cannot reach Kafka at {}: {}; check `source.kafka.brokers`",
                brokers.join(", "),
                error.root_cause()
            )
        })
    }

    fn topic_of(&self, feed: Feed<'_>, table: &str) -> Result<(&String, &BTreeSet<i32>)> {
        let topic = feed.settings.kafka.topic(table).with_context(|| {
            format!("no topic is named for `{table}`; set `source.kafka.topic_prefix`, or list it under `topics`")
        })?;
        self.topics.get_key_value(&topic).with_context(|| {
            format!(
                "Kafka has no topic `{topic}`; add `{table}` to the connector's table.include.list, \
                 or create the topic if the table is still empty"
            )
        })
    }

    async fn partitions(&self, feed: Feed<'_>) -> Result<Vec<Partition>> {
        let mut opening = Vec::new();
        for table in feed.table_names() {
            let (topic, numbers) = self.topic_of(feed, &table)?;
            for &number in numbers {
                opening.push(self.partition(table.clone(), topic.clone(), number));
            }
        }
        try_join_all(opening).await
    }

    async fn partition(&self, table: String, topic: String, number: i32) -> Result<Partition> {
        let name = format!("{topic}/{number}");
        let client =
            answered(self.client.partition_client(topic, number, UnknownTopicHandling::Error))
                .await?;
        Ok(Partition { table, name, client })
    }
}

impl Partition {
    async fn end(&self) -> Result<i64> {
        answered(self.client.get_offset(OffsetAt::Latest)).await
    }

    /// Waits for the messages from `offset` on, and gives the offset after them.
    async fn next(&self, offset: i64) -> Result<(Vec<RecordAndOffset>, i64)> {
        let mut known_end = offset;
        loop {
            let fetched =
                answered(self.client.fetch_records(offset, 1..FETCH_BYTES, FETCH_WAIT_MILLIS))
                    .await;
            let (records, watermark) = fetched.map_err(|error| match error.downcast_ref() {
                Some(Error::ServerError {
                    protocol_error: ProtocolError::OffsetOutOfRange,
                    ..
                }) => {
                    Stale(format!("Kafka no longer holds offset {offset} of {}", self.name)).into()
                }
                _ => error.context(format!("cannot read {} from Kafka", self.name)),
            })?;
            if let Some(after) = records.last().map(|last| last.offset + 1) {
                return Ok((records, after));
            }
            // It was there before this fetch and holds no message: the marker that ends a producer's transaction.
            if known_end > offset {
                return Ok((records, offset + 1));
            }
            if watermark > offset {
                known_end = self.end().await?;
            }
        }
    }
}

async fn answered<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T> {
    Ok(timeout(ANSWER_WITHIN, request)
        .await
        .map_err(|_| anyhow!("the broker did not answer"))??)
}

pub async fn obstacles(feed: Feed<'_>) -> Result<Vec<String>> {
    Ok(match Cluster::connect(feed).await {
        Ok(cluster) => {
            let tables = feed.table_names();
            tables
                .iter()
                .filter_map(|table| Some(cluster.topic_of(feed, table).err()?.to_string()))
                .collect()
        }
        Err(error) => vec![error.to_string()],
    })
}

/// The offsets come first. What Debezium has yet to publish of the rows read is replayed, and ends at the same rows.
pub async fn anchor(feed: Feed<'_>) -> Result<(Session, Position)> {
    let position = head(feed).await?;
    Ok((feed.source.read().await?, position))
}

pub async fn head(feed: Feed<'_>) -> Result<Position> {
    let partitions = Cluster::connect(feed).await?.partitions(feed).await?;
    let mut offsets = Offsets::new();
    for partition in &partitions {
        offsets.insert(partition.name.clone(), partition.end().await?);
    }
    position(schema(feed, &partitions).await?.1, &offsets)
}

fn position(schema: String, offsets: &Offsets) -> Result<Position> {
    let mark = offsets.values().map(|offset| offset.unsigned_abs()).sum();
    Ok(Position { mark, schema, resume: serde_json::to_value(offsets)? })
}

/// The tables, and a digest of all that gives the offsets and the messages their meaning.
async fn schema(feed: Feed<'_>, partitions: &[Partition]) -> Result<(Vec<Followed>, String)> {
    let mut session = feed.source.read().await?;
    let mut followed = feed.followed(&mut session).await?;
    // A message with no schema is read by its column's scale, which PostgreSQL's type names lack.
    if is_postgres(feed) {
        let select = "SELECT attname::text, substring(format_type(atttypid, atttypmod) FROM '[(].*[)]')
                        FROM pg_attribute WHERE attrelid = to_regclass($1) AND atttypmod >= 0 AND NOT attisdropped";
        for table in &mut followed {
            let name = session.connection.table(&table.name);
            for [name, size] in session.connection.texts(select, &[&name]).await? {
                if let Some(column) = table.columns.iter_mut().find(|column| column.name == name) {
                    column.native.push_str(&size);
                }
            }
        }
    }
    session.commit().await?;
    let names: Vec<&String> = partitions.iter().map(|partition| &partition.name).collect();
    let digest = digest_of(&(&followed, names, &feed.settings.kafka.brokers));
    Ok((followed, digest))
}

fn is_postgres(feed: Feed<'_>) -> bool {
    matches!(feed.source.address, SourceAddress::Postgres(_))
}

pub async fn follow(feed: Feed<'_>, from: Position, outlet: Outlet) -> Result<()> {
    let partitions = Cluster::connect(feed).await?.partitions(feed).await?;
    let (followed, schema) = schema(feed, &partitions).await?;
    if schema != from.schema {
        bail!(Stale("a table or its topic was altered".to_owned()));
    }
    let (mut offsets, tables): (Offsets, _) =
        (serde_json::from_value(from.resume)?, feed.network.tables());
    let mut fetching = stream::FuturesUnordered::new();
    for partition in &partitions {
        fetching.push(fetch(partition, offsets.get(&partition.name).copied().unwrap_or_default()));
    }
    while let Some((partition, fetched)) = fetching.next().await {
        let (records, next) = fetched?;
        let table = followed
            .iter()
            .find(|table| table.name == partition.table)
            .context("a topic has no table")?;
        let decoder = Decoder { table, readers: &tables, is_postgres: is_postgres(feed) };
        let (mut transaction, mut committed_at) = (Transaction::default(), None);
        for RecordAndOffset { record, offset } in records {
            let at = decoder
                .add(&mut transaction, record.key.as_deref(), record.value.as_deref())
                .map_err(|why| Stale(format!("message {offset} of {} {why}", partition.name)))?;
            committed_at = committed_at.or(at);
        }
        offsets.insert(partition.name.clone(), next);
        transaction.commit(&outlet, &position(schema.clone(), &offsets)?, committed_at).await?;
        fetching.push(fetch(partition, next));
    }
    // A network with no tables has nothing to follow.
    std::future::pending().await
}

async fn fetch(
    partition: &Partition,
    offset: i64,
) -> (&Partition, Result<(Vec<RecordAndOffset>, i64)>) {
    (partition, partition.next(offset).await)
}
