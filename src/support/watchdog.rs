//! The deadline on a wait whose rightful length nobody knows, such as a statement on a large table.
//!
//! No fixed limit tells such a wait from a lost reply. So during a silence the other machine is asked,
//! on a new connection, whether it is still at work, and the wait is given up when it is not.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::support::failure::Failure;
use crate::support::words::tr;

/// For a connection and its login, to any other machine.
pub const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Even for a machine that says that it is at work.
pub const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// After one, the reply may be on its way.
const DENIALS: usize = 2;

/// One for each connection.
#[derive(Clone)]
pub struct Watchdog {
    ask_every: Duration,
    pub longest: Duration,
    is_at_work: Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>,
    /// Once a wait is given up, nobody knows what state the connection is in.
    verdict: Option<Failure>,
}

impl Watchdog {
    pub fn new<F: Future<Output = bool> + Send + 'static>(
        ask_every: Duration,
        is_at_work: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let is_at_work = Arc::new(move || is_at_work().boxed());
        Self { ask_every, longest: LONGEST_WAIT, is_at_work, verdict: None }
    }

    pub fn has_given_up(&self) -> bool {
        self.verdict.is_some()
    }

    /// After one wait has been given up, every other fails at once.
    pub async fn wait<T>(&mut self, reply: impl Future<Output = T>) -> Result<T> {
        let verdict = match self.verdict.clone() {
            Some(verdict) => verdict,
            None => tokio::select! {
                biased;
                reply = reply => return Ok(reply),
                verdict = self.lose_patience() => verdict,
            },
        };
        self.verdict = Some(verdict.clone());
        Err(verdict.into())
    }

    /// Each row is a wait of its own, so any number of them may come.
    pub fn rows<T>(
        &mut self,
        rows: impl Stream<Item = Result<T>> + Unpin,
    ) -> impl Stream<Item = Result<T>> {
        stream::try_unfold((self, rows), |(watchdog, mut rows)| async move {
            let row = watchdog.wait(rows.next()).await?.transpose()?;
            Ok(row.map(|row| (row, (watchdog, rows))))
        })
    }

    async fn lose_patience(&self) -> Failure {
        let until_idle = async {
            let mut denials = 0;
            while denials < DENIALS {
                sleep(self.ask_every).await;
                let is_at_work = timeout(CONNECT_WITHIN, (self.is_at_work)()).await == Ok(true);
                denials = if is_at_work { 0 } else { denials + 1 };
            }
        };
        Failure::unavailable(match timeout(self.longest, until_idle).await {
            Ok(()) => tr!("the server has fallen silent"),
            Err(_) => tr!(
                "no reply within {timeout}",
                timeout = humantime::format_duration(self.longest).to_string()
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::sync::Notify;

    use super::*;

    const OFTEN: Duration = Duration::from_millis(1);

    #[tokio::test]
    async fn a_wait_lasts_while_the_other_side_is_at_work() {
        let asked = Arc::new(Notify::new());
        let (tell, count) = (Arc::clone(&asked), AtomicUsize::new(0));
        let mut watchdog = Watchdog::new(OFTEN, move || {
            tell.notify_one();
            // Never two denials in a row.
            ready(count.fetch_add(1, Ordering::Relaxed).is_multiple_of(2))
        });
        let slow = async {
            for _ in 0..10 {
                asked.notified().await;
            }
        };
        watchdog.wait(slow).await.unwrap();
    }

    #[tokio::test]
    async fn a_connection_that_was_given_up_is_not_used_again() {
        let mut watchdog = Watchdog::new(OFTEN, || ready(false));
        assert!(watchdog.wait(pending::<()>()).await.is_err());
        assert!(watchdog.wait(ready(())).await.is_err());
    }

    #[tokio::test]
    async fn even_work_has_an_end() {
        let mut watchdog = Watchdog::new(OFTEN, || ready(true));
        watchdog.longest = OFTEN * 20;
        let error = watchdog.wait(pending::<()>()).await.unwrap_err();
        assert!(error.to_string().contains("20ms"), "{error}");
    }
}
