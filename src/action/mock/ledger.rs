//! The orders that the mock has accepted. In a file, several processes share one count and one set of keys.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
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

#[derive(Default)]
struct Book {
    /// As JSON, which takes a fraction of the memory.
    orders: Vec<Box<str>>,
    by_key: HashMap<String, usize>,
    bytes_read: u64,
}

impl Book {
    fn enter(&mut self, order: &Order, line: &str) {
        self.by_key.extend(order.idempotency_key.clone().map(|key| (key, self.orders.len())));
        self.orders.push(line.into());
    }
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
        let parse =
            |lines: &[Box<str>]| lines.iter().map(|line| Ok(serde_json::from_str(line)?)).collect();
        self.with_book(|book, _| book.orders.get(seen..).map(parse).transpose())
    }

    /// A key that was seen before gives the order that it made then.
    pub(super) fn accept(&self, path: &str, key: Option<&str>, body: &Value) -> Result<Order> {
        self.with_book(|book, file| {
            if let Some(index) = key.and_then(|key| book.by_key.get(key)) {
                return Ok(serde_json::from_str(&book.orders[*index])?);
            }
            let number = super::orders::number(path, body, book.orders.len() + 1);
            let order = Order {
                number,
                path: path.to_owned(),
                body: body.clone(),
                idempotency_key: key.map(str::to_owned),
            };
            let line = serde_json::to_string(&order)? + "\n";
            if let Some(file) = file {
                file.write_all(line.as_bytes())?;
                book.bytes_read += line.len() as u64;
            }
            book.enter(&order, &line);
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
        book.bytes_read += file.read_to_string(&mut added)? as u64;
        for line in added.lines() {
            if let Ok(order) = serde_json::from_str(line) {
                book.enter(&order, line);
            }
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
