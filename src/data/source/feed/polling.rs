//! Tells when to read the tables again: on a timer, or when a SQLite file changes. It adds no triggers: the database is somebody else's.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Event, Feed, Outlet, Position};
use crate::data::source::driver::sqlite;

const LOOK_EVERY: Duration = Duration::from_millis(15);
const LOOK_EVERY_WHEN_BUSY: Duration = Duration::from_millis(3);
/// A file is written some time before its commit shows, and a fresh write may hide another in the same clock tick.
const SETTLES_IN: Duration = Duration::from_secs(2);

/// `resume` is the file's stamp, or null while that cannot be relied on.
pub fn head(file: &Path) -> Position {
    let is_settled =
        sqlite::written_at(file).is_some_and(|at| at.elapsed().is_ok_and(|age| age > SETTLES_IN));
    Position { resume: is_settled.then(|| sqlite::stamp(file)).into(), ..Position::default() }
}

/// Looks at the file, which is cheap, and asks SQLite itself only after the file has changed.
pub async fn follow(feed: Feed<'_>, file: &Path, outlet: Outlet) -> Result<()> {
    let (mut stamp, mut stirred_at, mut version) = (String::new(), Instant::now(), None);
    let (mut connection, mut identity) = (feed.source.connect().await?, sqlite::identity(file));
    loop {
        if std::mem::replace(&mut stamp, sqlite::stamp(file)) != stamp {
            stirred_at = Instant::now();
        }
        let is_busy = stirred_at.elapsed() < SETTLES_IN;
        if is_busy {
            if std::mem::replace(&mut identity, sqlite::identity(file)) != identity {
                (connection, version) = (feed.source.connect().await?, None);
            }
            let now = connection.texts::<1>("PRAGMA data_version", &[]).await?.pop();
            if std::mem::replace(&mut version, now) != version {
                outlet.events.send(Event::Touched).await?;
            }
        }
        tokio::time::sleep(if is_busy { LOOK_EVERY_WHEN_BUSY } else { LOOK_EVERY }).await;
    }
}

/// The pause begins when a read has ended, so a slow source is never read without a break.
pub async fn on_a_timer(feed: Feed<'_>, mut outlet: Outlet) -> Result<()> {
    loop {
        outlet.stored.mark_unchanged();
        outlet.events.send(Event::Touched).await?;
        outlet.stored.changed().await?;
        tokio::time::sleep(feed.settings.every.max(LOOK_EVERY)).await;
    }
}
