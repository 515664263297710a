//! Prints for people or, with `--json`, for programs. Outside text never reaches the terminal raw.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::arguments::Newest;
use crate::domain::protocol::{Notice, Time, Window};
use crate::engine::client::Client;
use crate::support::words::{printable, tr};

/// A heading, and what a row shows under it.
pub type Column<'c, T> = (String, &'c dyn Fn(&T) -> String);

/// How much of a listing is asked for at a time.
pub const PAGE: Window = Window::first(500);
const ROWS_AT_ONCE: usize = 100;

pub struct Output {
    pub json: bool,
}

impl Output {
    /// One JSON object, or else the lines that `text` gives.
    pub fn record<T: Serialize>(
        &self,
        record: &T,
        text: impl FnOnce(&T) -> Vec<String>,
    ) -> Result<()> {
        if self.json {
            return write(&(serde_json::to_string(record)? + "\n"));
        }
        let line = |line: &String| printable(line).trim_end().to_owned() + "\n";
        write(&text(record).iter().map(line).collect::<String>())
    }

    pub fn table<T: Serialize, const N: usize>(
        &self,
        rows: &[T],
        if_none: &str,
        headers: [String; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.table_part(rows, &mut None, if_none, &headers, &cells)
    }

    /// A table that is printed as it is read, so that it may be of any length. `page_after` is given
    /// the last row so far, and the table ends with the first page that is not a full [`PAGE`].
    pub async fn paged_table<T: Serialize, const N: usize, F: Future<Output = Result<Vec<T>>>>(
        &self,
        page_after: impl Fn(Option<&T>) -> F,
        if_none: &str,
        headers: [String; N],
        mut cells: impl FnMut(&T) -> [String; N],
    ) -> Result<()> {
        let (mut page, mut widths) = (Vec::new(), None);
        loop {
            page = page_after(page.last()).await?;
            self.table_part(&page, &mut widths, if_none, &headers, &mut cells)?;
            if i64::try_from(page.len())? != PAGE.limit {
                return Ok(());
            }
        }
    }

    /// `widths` are those of the parts before, if any. A column widens from the part that needs it.
    pub fn table_part<T: Serialize, const N: usize>(
        &self,
        rows: &[T],
        widths: &mut Option<[usize; N]>,
        if_none: &str,
        headers: &[String; N],
        cells: impl FnMut(&T) -> [String; N],
    ) -> Result<()> {
        if self.json {
            // Each write is a system call.
            return rows.chunks(ROWS_AT_ONCE).try_for_each(|rows| {
                let line = |row| anyhow::Ok(serde_json::to_string(row)? + "\n");
                write(&rows.iter().map(line).collect::<Result<String>>()?)
            });
        }
        if rows.is_empty() && widths.is_none() {
            return self.say(if_none);
        }
        let rows =
            widths.is_none().then(|| headers.clone()).into_iter().chain(rows.iter().map(cells));
        self.record(&(), |()| aligned_to(widths.get_or_insert([0; N]), rows))
    }

    /// As [`Self::table`], with each heading beside its cell.
    pub fn list<T: Serialize, const N: usize>(
        &self,
        rows: &[T],
        if_none: &str,
        columns: [Column<T>; N],
    ) -> Result<()> {
        let headers = columns.each_ref().map(|(heading, _)| heading.clone());
        self.table(rows, if_none, headers, |row| columns.each_ref().map(|(_, cell)| cell(row)))
    }

    /// One JSON object, or else this line.
    pub fn tell(&self, record: &impl Serialize, line: String) -> Result<()> {
        self.record(record, |_| vec![line])
    }

    /// A line for people only.
    pub fn say(&self, line: &str) -> Result<()> {
        if self.json { Ok(()) } else { self.record(&(), |()| vec![line.to_owned()]) }
    }
}

/// A reader that has gone away, such as `head`, must not stop runs that are under way.
pub fn write(text: &str) -> Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Each warning is said once, however often it comes up.
pub fn warn(message: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().is_ok_and(|mut said| said.insert(message.to_owned())) {
        writeln!(std::io::stderr(), "{}", as_warning(&printable(message))).ok();
    }
}

pub fn as_warning(message: &str) -> String {
    tr!("warning: {message}", message)
}

/// For as long as the command runs.
pub async fn warn_of_trouble(mut notices: tokio::sync::broadcast::Receiver<Notice>) {
    loop {
        match notices.recv().await {
            Ok(Notice::Trouble(trouble)) => warn(&trouble),
            Err(tokio::sync::broadcast::error::RecvError::Closed) => return,
            _ => {}
        }
    }
}

pub fn fail(error: &anyhow::Error) -> ExitCode {
    let lines: Vec<String> =
        format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
    let label = tr!("error: ");
    let next_line = format!("\n{}", " ".repeat(label.width()));
    writeln!(std::io::stderr(), "{label}{}", lines.join(&next_line)).ok();
    ExitCode::FAILURE
}

pub fn aligned<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    aligned_to(&mut [0; N], rows)
}

/// Widens `widths` to fit the rows.
fn aligned_to<const N: usize>(
    widths: &mut [usize; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<[String; N]> =
        rows.map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    for (column, width) in widths.iter_mut().enumerate() {
        *width = rows.iter().map(|row| row[column].width()).fold(*width, usize::max);
    }
    let pad = |(cell, width): (&String, usize)| padded(cell, width + 2);
    rows.iter()
        .map(|row| row.iter().zip(*widths).filter(|(_, width)| *width > 0).map(pad).collect())
        .collect()
}

/// Pads to `width` terminal cells. `{:width$}` counts characters, and a Chinese one takes two.
pub fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

pub fn when(time: Time) -> String {
    time.local("%Y-%m-%d %H:%M:%S")
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// The engine lists the newest first, and a terminal reads best with them last.
pub fn oldest_first<T>(mut rows: Vec<T>) -> Vec<T> {
    rows.reverse();
    rows
}

impl Newest {
    pub fn window(&self) -> Window {
        self.limit.map_or(Window::ALL, |limit| Window::first(limit.into()))
    }
}

/// Shows a bar on stderr, if that is a terminal and `work` takes long.
pub async fn with_progress<T>(client: &Client, work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut notices, started) = (client.notices(), std::time::Instant::now());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}")?;
    let mut bar: Option<ProgressBar> = None;
    let mut work = std::pin::pin!(work);
    let done = loop {
        tokio::select! {
            done = &mut work => break done,
            notice = notices.recv() => if let Ok(Notice::Progress(progress)) = notice && started.elapsed().as_millis() > 200 {
                let bar = bar.get_or_insert_with(|| ProgressBar::new(progress.total).with_style(style.clone()));
                bar.set_length(progress.total);
                bar.set_position(progress.done);
                bar.set_message(printable(&progress.label).into_owned());
            },
        }
    };
    bar.inspect(ProgressBar::finish_and_clear);
    done
}
