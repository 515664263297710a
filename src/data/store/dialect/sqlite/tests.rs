//! The shared commit, with a disk whose syncs the test ends. Each test has one thread, so a batch
//! is committed only when the test awaits something.

use std::io;
use std::path::PathBuf;
use std::pin::Pin;

use anyhow::Result;
use futures::poll;
use tokio::sync::mpsc;

use super::batch::LONG_LOG;
use super::wal::Syncer;
use super::{Transaction, Writer, connection};
use crate::data::store::dialect::Access;
use crate::data::store::dialect::Durability::{self, Synced, Unsynced};
use crate::data::store::sql;

const SCHEMA: &str = "
    CREATE TABLE notes (text TEXT PRIMARY KEY);
    CREATE TABLE replies (note TEXT REFERENCES notes DEFERRABLE INITIALLY DEFERRED);
    PRAGMA foreign_keys = ON";

type Commit = Pin<Box<dyn Future<Output = Result<()>>>>;

struct Rig {
    writer: Writer,
    file: PathBuf,
    sync_begins: mpsc::UnboundedReceiver<()>,
    sync_ends: std::sync::mpsc::Sender<io::Result<()>>,
    _folder: tempfile::TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("state.db");
        let (begin, sync_begins) = mpsc::unbounded_channel();
        let (sync_ends, ends) = std::sync::mpsc::channel();
        let syncer = Syncer::start(move || {
            begin.send(()).ok();
            ends.recv().unwrap_or(Ok(()))
        });
        let connection = Writer::connect(&file).unwrap();
        connection.execute_batch(SCHEMA).unwrap();
        let writer = Writer::with(connection, syncer.unwrap()).unwrap();
        Self { writer, file, sync_begins, sync_ends, _folder: folder }
    }

    async fn write(&self, statement: &str) -> Transaction {
        let mut tx = self.writer.begin(Access::Shared).await.unwrap();
        tx.run(sql!(statement)).await.unwrap();
        tx
    }

    /// Its work is then in the batch, which is not yet committed.
    async fn start_commit(&self, statement: &str, durability: Durability) -> Commit {
        let mut commit: Commit = Box::pin(self.write(statement).await.commit(durability));
        assert!(poll!(&mut commit).is_pending());
        commit
    }

    async fn note(&self, text: &str, durability: Durability) -> Commit {
        self.start_commit(&format!("INSERT INTO notes VALUES ('{text}')"), durability).await
    }

    /// As another connection sees them.
    fn notes(&self) -> String {
        let select = "SELECT COALESCE(group_concat(text, ' ' ORDER BY text), '') FROM notes";
        connection::open(&self.file).unwrap().query_row(select, [], |row| row.get(0)).unwrap()
    }
}

#[tokio::test]
async fn unsynced_work_is_visible_with_no_sync() {
    let mut rig = Rig::new();
    rig.note("a", Unsynced).await.await.unwrap();
    assert_eq!(rig.notes(), "a");
    assert!(rig.sync_begins.is_empty());
    rig.writer.close().await;
    assert_eq!(rig.sync_begins.recv().await, None);
}

#[tokio::test]
async fn a_rollback_leaves_the_work_of_the_others() {
    let rig = Rig::new();
    let first = rig.note("a", Unsynced).await;
    drop(rig.write("INSERT INTO notes VALUES ('b')").await);
    let third = rig.note("c", Unsynced).await;
    assert_eq!(rig.notes(), "", "they share one transaction");
    first.await.unwrap();
    third.await.unwrap();
    assert_eq!(rig.notes(), "a c");
}

#[tokio::test]
async fn a_failed_commit_fails_everyone_in_it_and_nobody_after() {
    let rig = Rig::new();
    let commits = [
        rig.note("a", Synced).await,
        rig.start_commit("INSERT INTO replies VALUES ('missing')", Unsynced).await,
        rig.note("c", Unsynced).await,
    ];
    for commit in commits {
        assert!(commit.await.unwrap_err().to_string().contains("FOREIGN KEY"));
    }
    rig.note("d", Unsynced).await.await.unwrap();
    assert_eq!(rig.notes(), "d");
}

#[tokio::test]
async fn an_error_that_ends_the_transaction_fails_those_who_were_in_it() {
    let rig = Rig::new();
    let first = rig.note("a", Unsynced).await;
    let mut second = rig.writer.begin(Access::Shared).await.unwrap();
    second.run(sql!("INSERT OR ROLLBACK INTO notes VALUES ('a')")).await.unwrap_err();
    drop(second);
    let third = rig.note("c", Unsynced).await;
    first.await.unwrap_err();
    third.await.unwrap();
    assert_eq!(rig.notes(), "c");
}

#[tokio::test]
async fn a_commit_goes_through_though_the_first_to_wait_is_dropped() {
    let rig = Rig::new();
    let first = rig.note("a", Synced).await;
    let second = rig.note("b", Unsynced).await;
    drop(first);
    second.await.unwrap();
    assert_eq!(rig.notes(), "a b");
}

#[tokio::test]
async fn a_synced_commit_waits_for_a_sync_that_began_after_it() {
    let mut rig = Rig::new();
    let mut first = rig.note("a", Synced).await;
    rig.sync_begins.recv().await.unwrap();
    assert_eq!(rig.notes(), "a");

    // Others commit while the disk is busy, each in a transaction of its own.
    let mut second = rig.note("b", Synced).await;
    rig.note("c", Unsynced).await.await.unwrap();
    let mut third = rig.note("d", Synced).await;
    rig.note("e", Unsynced).await.await.unwrap();
    assert!(poll!(&mut first).is_pending());

    rig.sync_ends.send(Ok(())).unwrap();
    first.await.unwrap();
    rig.sync_begins.recv().await.unwrap();
    assert!(poll!(&mut second).is_pending() && poll!(&mut third).is_pending());
    rig.sync_ends.send(Ok(())).unwrap();
    second.await.unwrap();
    third.await.unwrap();
    assert!(rig.sync_begins.is_empty(), "one sync served both");
}

#[tokio::test]
async fn after_a_failed_sync_nothing_counts_as_durable() {
    let mut rig = Rig::new();
    let first = rig.note("a", Synced).await;
    rig.sync_begins.recv().await.unwrap();
    let second = rig.note("b", Synced).await;
    rig.sync_ends.send(Err(io::Error::other("bad sector"))).unwrap();
    rig.sync_ends.send(Ok(())).unwrap();
    for commit in [first, second] {
        assert!(commit.await.unwrap_err().to_string().contains("bad sector"));
    }
    assert!(rig.writer.begin(Access::Shared).await.is_err());
}

#[tokio::test]
async fn a_long_log_is_checkpointed_and_starts_afresh() {
    let rig = Rig::new();
    let insert = "INSERT INTO notes VALUES (hex(randomblob(8)) || zeroblob(500000))";
    let size = |extension| rig.file.with_extension(extension).metadata().unwrap().len();
    let long = u64::try_from(LONG_LOG).unwrap() * 4096;
    for _ in 0..80 {
        rig.write(insert).await.commit(Unsynced).await.unwrap();
    }
    assert!(size("db") > long * 3 / 2 && size("db-wal") < long * 9 / 8);
}
