//! Keeps what is dear to work out from a version, for the readers that come right after.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::domain::bkn::Matching;

/// Short, as a figure may read the clock, and `reset` uses a version's number again.
const LIFETIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Memo {
    pub(super) summaries: Shelf<(i64, String), Value>,
    pub(super) matchings: Shelf<i64, Matching>,
}

pub(super) struct Shelf<K, V>(Mutex<(Instant, HashMap<K, Arc<V>>)>);

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }
}

impl<K: Eq + std::hash::Hash, V> Shelf<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let (since, kept) = &*self.0.lock().ok()?;
        kept.get(key).filter(|_| since.elapsed() < LIFETIME).cloned()
    }

    pub fn put(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        if let Ok(mut shelf) = self.0.lock() {
            if shelf.0.elapsed() >= LIFETIME {
                *shelf = (Instant::now(), HashMap::new());
            }
            shelf.1.insert(key, Arc::clone(&value));
        }
        value
    }
}
