//! The orders that the mock has accepted. In a file, several processes share one count and one set of keys.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::STATE_FOLDER;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub number: String,
    pub path: String,
    pub body: Value,
    pub idempotency_key: Option<String>,
}

#[derive(Default)]
pub struct Ledger {
    file: Option<PathBuf>,
    book: Mutex<Book>,
}

/// It holds little for each order, since a demo may run all day.
#[derive(Default)]
struct Book {
    /// Where each order's line is, in the file or in `unfiled`.
    lines: Vec<Range<u64>>,
    /// By a digest of the idempotency key.
    by_key: HashMap<u128, usize>,
    bytes_read: u64,
    /// All the lines, if there is no file.
    unfiled: String,
}

impl Book {
    /// `line` comes right after what has been read.
    fn enter(&mut self, order: Option<&Order>, line: &str) {
        let start = self.bytes_read;
        self.bytes_read += line.len() as u64;
        let Some(Order { idempotency_key, .. }) = order else { return };
        self.by_key.extend(idempotency_key.as_deref().map(|key| (digest(key), self.lines.len())));
        self.lines.push(start..self.bytes_read);
    }

    fn order(&self, index: usize, file: Option<&mut File>) -> Result<Order> {
        let Range { start, end } = self.lines[index];
        let Some(file) = file else {
            return Ok(serde_json::from_str(&self.unfiled[start as usize..end as usize])?);
        };
        let mut line = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}

fn digest(key: &str) -> u128 {
    xxhash_rust::xxh3::xxh3_128(key.as_bytes())
}

impl Ledger {
    pub fn of_workspace(root: &Path) -> Self {
        Self {
            file: Some(root.join(STATE_FOLDER).join("mock-orders.jsonl")),
            book: Mutex::default(),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Has the built-in mock, in whichever process, take its next order and lose the reply.
    pub fn lose_next_reply(&self, is_lost: bool) -> Result<()> {
        let marker = self.marker().context("this mock keeps no file")?;
        if is_lost {
            std::fs::write(marker, "")?;
        } else {
            self.loses_reply();
        }
        Ok(())
    }

    pub(super) fn loses_reply(&self) -> bool {
        self.marker().is_some_and(|marker| std::fs::remove_file(marker).is_ok())
    }

    fn marker(&self) -> Option<PathBuf> {
        Some(self.file.as_ref()?.with_extension("lose"))
    }

    /// Oldest first.
    pub fn orders(&self) -> Result<Vec<Order>> {
        Ok(self.orders_after(0)?.unwrap_or_default())
    }

    /// None if there are fewer than `seen`, as after a reset.
    pub fn orders_after(&self, seen: usize) -> Result<Option<Vec<Order>>> {
        self.with_book(|book, mut file| {
            let count = book.lines.len();
            let orders = (seen..count).map(|index| book.order(index, file.as_deref_mut()));
            (seen <= count).then(|| orders.collect()).transpose()
        })
    }

    /// A key that was seen before gives the order that it made then.
    pub(super) fn accept(&self, path: &str, key: Option<&str>, body: &Value) -> Result<Order> {
        self.with_book(|book, file| {
            if let Some(index) = key.and_then(|key| book.by_key.get(&digest(key))) {
                return book.order(*index, file);
            }
            let number = super::orders::number(path, body, book.lines.len() + 1);
            let order = Order {
                number,
                path: path.to_owned(),
                body: body.clone(),
                idempotency_key: key.map(str::to_owned),
            };
            let line = serde_json::to_string(&order)? + "\n";
            match file {
                Some(file) => file.write_all(line.as_bytes())?,
                None => book.unfiled.push_str(&line),
            }
            book.enter(Some(&order), &line);
            Ok(order)
        })
    }

    /// Locks the file and catches up with what other processes have added.
    fn with_book<T>(
        &self,
        work: impl FnOnce(&mut Book, Option<&mut File>) -> Result<T>,
    ) -> Result<T> {
        let mut book = self.book.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(path) = &self.file else { return work(&mut book, None) };
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .context("cannot open the mock's ledger")?;
        file.lock()?;
        // The workspace was reset.
        if file.metadata()?.len() < book.bytes_read {
            *book = Book::default();
        }
        let mut added = String::new();
        file.seek(SeekFrom::Start(book.bytes_read))?;
        file.read_to_string(&mut added)?;
        for line in added.split_inclusive('\n') {
            book.enter(serde_json::from_str(line).ok().as_ref(), line);
        }
        work(&mut book, Some(&mut file))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reader_gets_only_new_orders_and_learns_of_a_reset() {
        let folder = tempfile::tempdir().unwrap();
        let [writer, reader] = [(); 2].map(|()| Ledger::of_workspace(folder.path()));
        let order =
            |key| writer.accept("/procurement/order", Some(key), &json!({"sku": key})).unwrap();
        let (first, second) = (order("a"), order("b"));
        assert_eq!(order("a"), first);
        assert_eq!(reader.orders_after(1).unwrap(), Some(vec![second]));
        assert_eq!(reader.orders_after(2).unwrap(), Some(vec![]));

        std::fs::write(writer.file().unwrap(), "").unwrap();
        assert_eq!(reader.orders_after(2).unwrap(), None);
    }
}
