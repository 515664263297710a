//! What the benchmarks run beside Signalbox: `serve` is a backend and a model that cost next to nothing, and
//! `commits DIR URL`, `copy DIR` and `lookup DIR` time the floors, through sqlx. Each prints one line of JSON.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::{FutureExt, TryStreamExt};
use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row, SqliteConnection};

const SAMPLES: u32 = 5000;
const ROWS_PER_COMMIT: usize = 5000;
const ROWS_PER_STATEMENT: usize = 250;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let measured = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => return serve().await,
        ["commits", folder, url] => commits(folder.as_ref(), url).await?,
        ["copy", folder] => copy(folder.as_ref()).await?,
        ["lookup", folder] => lookup(folder.as_ref()).await?,
        _ => bail!("run benches/run"),
    };
    println!("{measured}");
    Ok(())
}

async fn serve() -> Result<()> {
    static ORDERS: AtomicU64 = AtomicU64::new(0);
    let order = async |_: String| {
        Json(
            json!({"status": "submitted", "po_number": format!("PO-{}", ORDERS.fetch_add(1, Ordering::Relaxed))}),
        )
    };
    let model = async |Json(request): Json<Value>| {
        let choice = next_step(&request)
            .unwrap_or(json!({"delta": {"content": "Ordered."}, "finish_reason": "stop"}));
        (
            [("content-type", "text/event-stream")],
            format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice]})),
        )
    };
    let routes = Router::new()
        .route("/procurement/order", post(order))
        .route("/orders", get(async || Json(ORDERS.swap(0, Ordering::Relaxed))))
        .route("/v1/chat/completions", post(model));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", json!({"url": format!("http://{}", listener.local_addr()?)}));
    Ok(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), routes).await?)
}

/// The same four tool calls as the peer's model makes.
fn next_step(request: &Value) -> Option<Value> {
    let messages = request["messages"].as_array()?;
    let json_in = |message: &Value| -> Option<Value> {
        let text = message["content"].as_str()?;
        serde_json::Deserializer::from_str(&text[text.find('{')?..]).into_iter().next()?.ok()
    };
    let results: Vec<&Value> =
        messages.iter().filter(|message| message["role"] == "tool").collect();
    let identities = &json_in(messages.get(1)?)?["instance_identities"];
    let skill = || Some(json!({"skill_id": json_in(results[0])?["entries"][0]["skill_id"]}));
    let condition = json!({"field": "sku", "operation": "==", "value": identities[0]["sku"]});
    let (name, arguments) = match results.len() {
        0 => (
            "find_skills",
            json!({"object_type_id": "material", "instance_identities": identities}),
        ),
        1 => ("query_object_instance", json!({"ot_id": "material", "condition": condition})),
        2 => ("builtin_skill_load", skill()?),
        3 => ("builtin_skill_execute_script", skill()?),
        _ => return None,
    };
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let call = json!({"index": 0, "id": format!("call_{}", results.len()), "type": "function", "function": function});
    Some(json!({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}))
}

/// As durable as Signalbox's state, and with the same cache.
async fn open(file: &Path) -> Result<SqliteConnection> {
    let options =
        SqliteConnectOptions::new().filename(file).create_if_missing(true).row_buffer_size(2000);
    let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
    Ok(options
        .pragma("cache_size", "-32000")
        .pragma("wal_autocheckpoint", "8000")
        .connect()
        .await?)
}

/// The least that an alert can cost: its intent, its call and its outcome.
async fn commits(folder: &Path, url: &str) -> Result<Value> {
    #[expect(deprecated, reason = "the provider that Signalbox uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let (mut database, client) =
        (open(&folder.join("floor.db")).await?, reqwest::Client::builder().no_proxy().build()?);
    sqlx::raw_sql("CREATE TABLE log (id INTEGER PRIMARY KEY, entry TEXT)")
        .execute(&mut database)
        .await?;
    let started = Instant::now();
    for _ in 0..SAMPLES {
        for entry in ["intent", "outcome"] {
            let mut tx = database.begin().await?;
            sqlx::query("INSERT INTO log (entry) VALUES (?)").bind(entry).execute(&mut *tx).await?;
            tx.commit().await?;
            if entry == "intent" {
                client
                    .post(url)
                    .json(&json!({"sku": "M", "qty": 1}))
                    .send()
                    .await?
                    .error_for_status()?
                    .bytes()
                    .await?;
            }
        }
    }
    Ok(json!({"ms": started.elapsed().as_secs_f64() * 1e3 / f64::from(SAMPLES)}))
}

/// Reads a workspace's materials and their links, then writes them with an index for each column that a relation joins on.
async fn copy(workspace: &Path) -> Result<Value> {
    let mut source = open(&workspace.join(".signalbox/business.db")).await?;
    let mut target = open(&workspace.join("floor.db")).await?;
    let indexes =
        "CREATE INDEX a ON materials (supplier_id); CREATE INDEX b ON materials (bound_skill_id);
                   CREATE INDEX c ON substitutes (substitute_sku);";
    sqlx::raw_sql(AssertSqlSafe(include_str!("../assets/schema.sql").to_owned() + indexes))
        .execute(&mut target)
        .await?;
    let (mut read_s, mut write_s) = (0.0, 0.0);
    for table in ["materials", "substitutes"] {
        let (select, started) =
            (|| sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))), Instant::now());
        let mut stream = select().fetch(&mut source);
        // Being woken for each row would cost several times the reading.
        loop {
            match stream.try_next().now_or_never() {
                None => std::thread::sleep(Duration::from_millis(1)),
                Some(Ok(Some(_))) => {}
                Some(end) => break drop((end?, stream)),
            }
        }
        read_s += started.elapsed().as_secs_f64();

        let cells = |row: sqlx::sqlite::SqliteRow| -> sqlx::Result<Vec<Option<String>>> {
            (0..row.len()).map(|index| row.try_get_unchecked(index)).collect()
        };
        let rows: Vec<_> = select().try_map(cells).fetch(&mut source).try_collect().await?;
        let started = Instant::now();
        let tuple =
            format!("({})", vec!["?"; rows.first().context("an empty table")?.len()].join(","));
        for rows in rows.chunks(ROWS_PER_COMMIT) {
            let mut tx = target.begin().await?;
            for rows in rows.chunks(ROWS_PER_STATEMENT) {
                let insert = format!(
                    "INSERT INTO {table} VALUES {}",
                    vec![tuple.as_str(); rows.len()].join(",")
                );
                let bound = rows
                    .iter()
                    .flatten()
                    .fold(sqlx::query(AssertSqlSafe(insert)), |query, cell| query.bind(cell));
                bound.execute(&mut *tx).await?;
            }
            tx.commit().await?;
        }
        write_s += started.elapsed().as_secs_f64();
    }
    Ok(json!({"read_s": read_s, "write_s": write_s}))
}

async fn lookup(workspace: &Path) -> Result<Value> {
    let mut source = open(&workspace.join(".signalbox/business.db")).await?;
    let count: u32 =
        sqlx::query_scalar("SELECT COUNT(*) FROM materials").fetch_one(&mut source).await?;
    let (mut random, started) = (fastrand::Rng::with_seed(0), Instant::now());
    for _ in 0..SAMPLES {
        let sku = format!("M{:07}", random.u32(..count));
        sqlx::query("SELECT * FROM materials WHERE sku = ?")
            .bind(sku)
            .fetch_one(&mut source)
            .await?;
    }
    Ok(json!({"ms": started.elapsed().as_secs_f64() * 1e3 / f64::from(SAMPLES)}))
}
