//! Follows Debezium's topics, one for each table. The offsets are kept with the snapshot, so there is no consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use futures::stream::{self, StreamExt};
use rskafka::BackoffConfig;
use rskafka::client::error::{Error, ProtocolError, RequestError};
use rskafka::client::partition::{OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rskafka::record::RecordAndOffset;
use tokio::time::{sleep, timeout};

use super::cascades::{self, Parent};
use super::debezium::{self, Decoder};
use super::{Feed, Followed, Outlet, Position, Stale, Transaction, digest_of};
use crate::config::{SaslMechanism, SourceAddress, SourceSettings};
use crate::data::source::Session;
use crate::support::words::tr;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// The engine connects again by itself, and shows the trouble meanwhile.
const RETRY_FOR: Duration = Duration::from_secs(1);
/// For a topic that cannot be fetched.
const LOOK_EVERY: Duration = Duration::from_millis(500);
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
            tr!("`sync: kafka` needs a broker; list one under `source.kafka.brokers`")
        );
        let backoff = BackoffConfig { deadline: Some(RETRY_FOR), ..BackoffConfig::default() };
        let builder =
            ClientBuilder::new(brokers.clone()).client_id("signalbox").backoff_config(backoff);
        let builder = with_login(builder, feed.settings)?;
        let connect = async {
            let client = builder.build().await?;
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
                tr!("cannot reach Kafka at {brokers}: {cause}; check `source.kafka.brokers`, and its `tls` and `sasl`", brokers = brokers.join(", "), cause = error.root_cause()))
        })
    }

    fn topic_of(&self, feed: Feed<'_>, table: &str) -> Result<(&String, &BTreeSet<i32>)> {
        let topic = feed.settings.kafka.topic(table).with_context(|| {
            tr!("no topic is named for `{table}`; set `source.kafka.topic_prefix`, or list it under `topics`", table)
        })?;
        self.topics.get_key_value(&topic).with_context(|| {
            tr!("Kafka has no topic `{topic}`; add `{table}` to the connector's table.include.list, \
                 or create the topic if the table is still empty", topic, table)
        })
    }

    /// Of the network's tables, and of those that cascade into them and have a topic.
    async fn partitions(&self, feed: Feed<'_>) -> Result<Vec<Partition>> {
        let mut tables = BTreeSet::from_iter(feed.table_names());
        let parents = parents(feed).await?.into_iter().map(|parent| parent.table);
        tables.extend(parents.filter(|table| self.topic_of(feed, table).is_ok()));
        let mut opening = Vec::new();
        for table in tables {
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
            let (records, watermark) = match fetched {
                Ok(fetched) => fetched,
                Err(error) => return Err(self.explain(offset, error).await?),
            };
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

    /// Where the client cannot have a message, the tables tell what it said.
    async fn explain(&self, offset: i64, error: anyhow::Error) -> Result<anyhow::Error> {
        let name = &self.name;
        let why = match error.downcast_ref() {
            Some(Error::ServerError {
                protocol_error: ProtocolError::OffsetOutOfRange, ..
            }) => {
                format!("Kafka no longer holds offset {offset} of {name}")
            }
            // Such as one with a header whose value is null.
            Some(Error::Request(RequestError::ReadVersionedError(_))) => {
                format!("a message of {name} from offset {offset} on cannot be decoded")
            }
            _ if is_zstd_refusal(&error) => {
                while self.end().await? == offset {
                    sleep(LOOK_EVERY).await;
                }
                format!("{name} has new messages, and is compressed with zstd")
            }
            _ => return Ok(error.context(format!("cannot read {name} from Kafka"))),
        };
        Ok(Stale(why).into())
    }
}

/// The client speaks version 4 of Fetch, and a topic that is set to zstd demands version 10.
fn is_zstd_refusal(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(Error::ServerError { protocol_error: ProtocolError::UnsupportedCompressionType, .. })
    )
}

fn with_login(mut builder: ClientBuilder, settings: &SourceSettings) -> Result<ClientBuilder> {
    ensure!(
        !settings.kafka.exposes_password(),
        tr!(
            "a `plain` login would send the password in clear; add `tls: true` to `source.kafka`, or \
         allow that with `tls: false`"
        )
    );
    if let Some(tls) = settings.kafka.tls() {
        builder = builder.tls_config(tls.client_config(&settings.root)?.into());
    }
    if let Some(sasl) = &settings.kafka.sasl {
        let credentials = Credentials::new(sasl.username.clone(), sasl.password.clone());
        builder = builder.sasl_config(match sasl.mechanism {
            SaslMechanism::Plain => SaslConfig::Plain(credentials),
            SaslMechanism::Scram256 => SaslConfig::ScramSha256(credentials),
            SaslMechanism::Scram512 => SaslConfig::ScramSha512(credentials),
        });
    }
    Ok(builder)
}

/// Only MySQL keeps its cascades from Debezium.
async fn parents(feed: Feed<'_>) -> Result<Vec<Parent>> {
    if !matches!(feed.source.address, SourceAddress::MySql(_)) {
        return Ok(Vec::new());
    }
    let mut connection = feed.source.connect().await?;
    let parents = cascades::parents(&mut connection, feed).await?;
    connection.close().await?;
    Ok(parents)
}

pub async fn cautions(feed: Feed<'_>) -> Result<Vec<String>> {
    let cluster = Cluster::connect(feed).await?;
    let unseen = |Parent { table, .. }| {
        let why = cluster.topic_of(feed, &table).err()?;
        Some(tr!(
            "what a change to `{table}` cascades into the network's tables would go unnoticed, as {why}",
            table,
            why
        ))
    };
    let mut cautions: Vec<String> = parents(feed).await?.into_iter().filter_map(unseen).collect();
    let mut partitions = cluster.partitions(feed).await?;
    partitions.dedup_by(|next, first| next.table == first.table);
    for partition in partitions {
        let fetched =
            answered(partition.client.fetch_records(partition.end().await?, 1..2, 0)).await;
        if fetched.is_err_and(|error| is_zstd_refusal(&error)) {
            cautions.push(tr!("the topic {topic} has compression.type=zstd, so each change costs a fresh read of every \
                 table; set it to `producer` or `lz4`", topic = partition.client.topic()));
        }
    }
    Ok(cautions)
}

async fn answered<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T> {
    Ok(timeout(ANSWER_WITHIN, request)
        .await
        .map_err(|_| anyhow!(tr!("the broker did not answer")))??)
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
    let digest = digest_of(&(&followed, names, parents(feed).await?, &feed.settings.kafka.brokers));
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
    let parents = parents(feed).await?;
    let mut fetching = stream::FuturesUnordered::new();
    for partition in &partitions {
        fetching.push(fetch(partition, offsets.get(&partition.name).copied().unwrap_or_default()));
    }
    while let Some((partition, fetched)) = fetching.next().await {
        let (records, next) = fetched?;
        let table = followed.iter().find(|table| table.name == partition.table);
        let (mut transaction, mut committed_at) = (Transaction::default(), None);
        for RecordAndOffset { record, offset } in records {
            let (key, value) = (record.key.as_deref(), record.value.as_deref());
            let mut referenced = parents.iter().filter(|parent| parent.table == partition.table);
            if referenced.any(|parent| debezium::may_cascade(value, &parent.name)) {
                bail!(Stale(format!("a change to `{}` may have cascaded", partition.table)));
            }
            let Some(table) = table else { continue };
            let at = Decoder { table, readers: &tables, is_postgres: is_postgres(feed) }
                .add(&mut transaction, key, value)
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
