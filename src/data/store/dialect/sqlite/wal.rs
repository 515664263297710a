//! Makes commits durable by syncing SQLite's write-ahead log, outside the writer's lock.
//!
//! With `synchronous = NORMAL`, SQLite leaves out only the sync of the log that ends a commit. It
//! still syncs the log before a checkpoint, the database after one, and the header of a new or
//! restarted log. So a commit is durable after any sync of the log that began after it: by then it
//! is either in the log or, if the log has restarted, in the synced database.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};

use anyhow::{Result, bail};
use tokio::sync::oneshot;

/// Someone who waits to hear whether their commit went through.
pub type Waiter = oneshot::Sender<Result<(), String>>;

pub fn tell(waiters: Vec<Waiter>, result: &Result<(), String>) {
    for waiter in waiters {
        // It may have stopped waiting.
        waiter.send(result.clone()).ok();
    }
}

/// One thread, which syncs once for all who have come since its last sync began.
pub struct Syncer {
    requests: mpsc::Sender<Vec<Waiter>>,
    /// A failed sync may leave a hole in the log that no later sync reports, and recovery drops
    /// all that follows a hole. So the first failure stands for good.
    failure: Arc<OnceLock<String>>,
}

impl Syncer {
    /// A connection must have read `database` and must stay open, or SQLite may delete the log.
    pub fn of(database: &Path) -> Result<Self> {
        let mut path = database.canonicalize()?.into_os_string();
        path.push("-wal");
        // SQLite holds no lock on this file, so closing a second handle cannot release one.
        let log = File::options().write(true).open(path)?;
        Self::start(move || log.sync_data())
    }

    pub fn start(mut sync: impl FnMut() -> io::Result<()> + Send + 'static) -> Result<Self> {
        let (requests, queue) = mpsc::channel::<Vec<Waiter>>();
        let failure = Arc::new(OnceLock::new());
        let syncer = Self { requests, failure: Arc::clone(&failure) };
        std::thread::Builder::new().name("sync".to_owned()).spawn(move || {
            while let Ok(mut waiters) = queue.recv() {
                waiters.extend(queue.try_iter().flatten());
                if let Err(error) = sync() {
                    failure.get_or_init(|| {
                        format!("a sync to disk failed ({error}); mend the disk, then restart")
                    });
                }
                match failure.get() {
                    Some(why) => tell(waiters, &Err(why.clone())),
                    None => tell(waiters, &Ok(())),
                }
            }
        })?;
        Ok(syncer)
    }

    /// Tells the `waiters` once all that is committed now is on the disk.
    pub fn sync_for(&self, waiters: Vec<Waiter>) {
        if !waiters.is_empty() {
            // Were the thread gone, they would be dropped, which is an error to each.
            self.requests.send(waiters).ok();
        }
    }

    pub fn require_sound(&self) -> Result<()> {
        if let Some(why) = self.failure.get() {
            bail!("{why}");
        }
        Ok(())
    }
}
