//! Advisory locks in one PostgreSQL session. The server ends a session that falls silent, and that is the lease.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::Url;
use sqlx::{Connection, PgConnection};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::data::store::dialect::postgres::{self, lock_key};
use crate::support::failure::Failure;

const RECONNECT_AFTER: Duration = Duration::from_millis(250);
const TRY_LOCK: &str = "SELECT pg_try_advisory_lock($1)::int";

pub struct LeaseKeeper {
    url: Url,
    lease: Duration,
    /// None between two leases.
    connection: tokio::sync::Mutex<Option<PgConnection>>,
    process: watch::Sender<String>,
    /// When the last heartbeat that was answered set out.
    renewed_at: Mutex<Instant>,
    /// Each lock's name, and the process name that took it. A session could take its own lock twice, so this decides.
    held: Mutex<HashMap<String, String>>,
    taking: tokio::sync::Mutex<()>,
    forfeits: Arc<Notify>,
    heartbeat: Mutex<tokio::task::JoinSet<()>>,
}

pub struct Held {
    session: Arc<LeaseKeeper>,
    name: String,
    process: String,
}

fn out_of_reach() -> Failure {
    Failure::unavailable("the state database is out of reach")
}

fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LeaseKeeper {
    pub async fn open(url: &Url, lease: Duration) -> Result<Arc<Self>> {
        let session = Arc::new(Self {
            url: url.clone(),
            lease,
            connection: Default::default(),
            process: Default::default(),
            renewed_at: Mutex::new(Instant::now()),
            held: Mutex::default(),
            taking: Default::default(),
            forfeits: Arc::default(),
            heartbeat: Mutex::default(),
        });
        session.begin_lease().await?;
        guard(&session.heartbeat).spawn(beat(
            Arc::downgrade(&session),
            Arc::clone(&session.forfeits),
            lease,
        ));
        Ok(session)
    }

    async fn begin_lease(&self) -> Result<()> {
        let mut connection = self.connection.lock().await;
        let process = super::new_process_name();
        *connection = None;
        self.process.send_replace(process.clone());
        let (mut fresh, started) =
            (postgres::open_leased(&self.url, self.lease).await?, Instant::now());
        timeout(
            self.lease,
            sqlx::query("SELECT pg_advisory_lock($1)").bind(lock_key(&process)).execute(&mut fresh),
        )
        .await??;
        (*connection, *guard(&self.renewed_at)) = (Some(fresh), started);
        Ok(())
    }

    /// Gives the lease up on any failure, since a lock may then be held or not.
    async fn ask(&self, statement: &'static str, name: &str) -> Result<(bool, String)> {
        let mut connection = self.connection.lock().await;
        let open = connection.as_mut().with_context(out_of_reach)?;
        let answer = timeout(
            self.lease,
            sqlx::query_scalar::<_, i32>(statement).bind(lock_key(name)).fetch_one(open),
        )
        .await;
        let answer = answer.map_err(anyhow::Error::from).and_then(|answer| Ok(answer?));
        Ok((answer.inspect_err(|_| self.forfeit()).with_context(out_of_reach)? > 0, self.process()))
    }

    pub fn process(&self) -> String {
        self.process.borrow().clone()
    }

    pub async fn is_alive(&self, process: &str) -> Result<bool> {
        let (is_free, this_process) = self.ask(postgres::IS_FREE, process).await?;
        Ok(!is_free || this_process == process)
    }

    pub fn surely_is(&self, process: &str) -> bool {
        *self.process.borrow() == process && guard(&self.renewed_at).elapsed() < self.lease
    }

    pub fn forfeit(&self) {
        self.forfeits.notify_one();
    }

    pub async fn try_take(self: &Arc<Self>, name: &str) -> Result<Option<Held>> {
        let (session, name) = (Arc::clone(self), name.to_owned());
        // In a task of its own, so that a lock that nobody waits for any more is still given back.
        let taking = tokio::spawn(async move {
            let _one_at_a_time = session.taking.lock().await;
            if guard(&session.held).contains_key(&name) {
                return Ok(None);
            }
            let (true, process) = session.ask(TRY_LOCK, &name).await? else { return Ok(None) };
            guard(&session.held).insert(name.clone(), process.clone());
            Ok(Some(Held { session: Arc::clone(&session), name, process }))
        });
        taking.await?
    }

    pub fn holders(&self) -> Vec<String> {
        let mut holders: Vec<String> = guard(&self.held).values().cloned().collect();
        holders.dedup();
        holders
    }

    pub async fn leave(&self) {
        guard(&self.heartbeat).abort_all();
        if let Some(connection) = self.connection.lock().await.take() {
            timeout(self.lease, connection.close()).await.ok();
        }
    }
}

async fn beat(session: Weak<LeaseKeeper>, forfeits: Arc<Notify>, lease: Duration) {
    loop {
        let is_forfeit = timeout(lease / 4, forfeits.notified()).await.is_ok();
        let Some(session) = session.upgrade() else { return };
        let started = Instant::now();
        if !is_forfeit
            && let Some(connection) = session.connection.lock().await.as_mut()
            && matches!(timeout(lease, connection.ping()).await, Ok(Ok(())))
        {
            *guard(&session.renewed_at) = started;
            continue;
        }
        while session.begin_lease().await.is_err() {
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
        // A forfeit from before was of the old lease.
        timeout(Duration::ZERO, forfeits.notified()).await.ok();
    }
}

impl Held {
    pub async fn lost(&self) {
        self.session.process.subscribe().wait_for(|process| *process != self.process).await.ok();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (session, name) = (Arc::clone(&self.session), std::mem::take(&mut self.name));
        let give_back = async move {
            session.ask("SELECT pg_advisory_unlock($1)::int", &name).await.ok();
            guard(&session.held).remove(&name);
        };
        tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(give_back)).ok();
    }
}
