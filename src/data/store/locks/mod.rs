//! Who is alive, and whose turn it is: by file locks on one machine, and by a leased session across several.

mod files;
mod session;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::files::FileLocks;
use self::session::LeaseKeeper;
use crate::config::StateAddress;
use crate::support::failure::Failure;
use crate::support::watchdog::LONGEST_WAIT;

const RETRY_EVERY: Duration = Duration::from_millis(10);

/// Held until dropped, or until its lease lapses.
pub enum Lock {
    File(#[expect(dead_code, reason = "open for its lock")] std::fs::File),
    Leased(session::Held),
}

impl Lock {
    pub async fn lost(&self) {
        match self {
            Self::File(_) => std::future::pending().await,
            Self::Leased(held) => held.lost().await,
        }
    }
}

pub enum Locks {
    Files(FileLocks),
    Leased(Arc<LeaseKeeper>),
}

fn new_process_name() -> String {
    format!("process-{}", uuid::Uuid::new_v4().simple())
}

impl Locks {
    pub(super) async fn open(address: &StateAddress) -> Result<Self> {
        Ok(match address {
            StateAddress::Sqlite(file) => Self::Files(FileLocks::beside(file)?),
            StateAddress::Postgres { url, lease } => {
                Self::Leased(LeaseKeeper::open(url, *lease).await?)
            }
        })
    }

    /// The name that this process's runs carry. After a lapsed lease, it is a new one.
    pub fn process(&self) -> String {
        match self {
            Self::Files(files) => files.process.clone(),
            Self::Leased(session) => session.process(),
        }
    }

    pub async fn is_alive(&self, process: &str) -> Result<bool> {
        match self {
            Self::Files(files) => files.is_alive(process),
            Self::Leased(session) => session.is_alive(process).await,
        }
    }

    /// Whether the lease under that name must still stand, by this machine's clock alone.
    pub fn surely_is(&self, process: &str) -> bool {
        match self {
            Self::Files(_) => true,
            Self::Leased(session) => session.surely_is(process),
        }
    }

    /// For a process that cannot tell what it has committed: its runs are then ended as a dead one's are.
    pub fn forfeit(&self) {
        if let Self::Leased(session) = self {
            session.forfeit();
        }
    }

    /// Polls rather than blocks, so that the wait can be cancelled.
    pub async fn take(&self, name: &str) -> Result<Lock> {
        let began = Instant::now();
        loop {
            if let Some(lock) = self.try_take(name).await? {
                return Ok(lock);
            }
            ensure!(
                began.elapsed() < LONGEST_WAIT,
                Failure::unavailable(format!(
                    "another process has held the lock `{name}` for over {}; see whether it is stuck",
                    humantime::format_duration(LONGEST_WAIT)
                ))
            );
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    pub async fn try_take(&self, name: &str) -> Result<Option<Lock>> {
        Ok(match self {
            Self::Files(files) => files.try_take(name)?.map(Lock::File),
            Self::Leased(session) => session.try_take(name).await?.map(Lock::Leased),
        })
    }

    /// The names under which this process believes that it holds a leased lock.
    pub(super) fn holders(&self) -> Vec<String> {
        match self {
            Self::Files(_) => Vec::new(),
            Self::Leased(session) => session.holders(),
        }
    }

    /// Only a file's users can be listed.
    pub(super) fn is_alone(&self) -> Result<bool> {
        match self {
            Self::Files(files) => files.is_alone(),
            Self::Leased(_) => Ok(false),
        }
    }

    pub(super) async fn leave(&self) {
        match self {
            Self::Files(files) => files.leave(),
            Self::Leased(session) => session.leave().await,
        }
    }
}
