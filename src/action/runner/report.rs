//! What was sent, and what it came to. The record is read a page at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};
use rust_decimal::Decimal;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use super::{calls, runs, spending};
use crate::data::graph::BATCH;
use crate::data::store::{Row, Store, sql};
use crate::domain::protocol::{
    Amount, CallRecord, OutlaySum, Quote, SentRun, Time, Total, Window, ask, text_of,
};
use crate::routing::workspace::Workspace;
use crate::support::words::{spreadsheet, suggest, tr};

const OWN_GROUPINGS: [&str; 5] = ["day", "skill", "backend", "actor", "key"];
const PAGE: Window = Window::first(BATCH as i64);

struct Entry {
    sent: SentRun,
    action: i64,
    object_type: String,
    snapshot: i64,
}

/// Reads what was sent, oldest first. A run whose calls provably had no effect is left out, as are
/// a trial, and an order that was cancelled.
struct Pages<'s> {
    store: &'s Store,
    currency: &'s str,
    since: Time,
    /// The time and the id of the last run that was read.
    after: Option<(Time, i64)>,
}

impl<'s> Pages<'s> {
    fn since(workspace: &'s Workspace, since: Option<&str>) -> Result<Self> {
        let since = since.map(|text| Time::typed_since(text, &workspace.config.timezone));
        let since = since.transpose()?.unwrap_or_default();
        Ok(Self {
            store: &workspace.store,
            currency: &workspace.config.currency,
            since,
            after: None,
        })
    }

    /// None at the end.
    async fn next(&mut self, window: Window) -> Result<Option<Vec<Entry>>> {
        // The sums leave the index of first sendings to the page's own bound.
        let counts = |call: &str| {
            format!(
                "{call}.at + 0 >= $1 AND {call}.first_at + 0 >= $1 AND {call}.state <> 'refused'"
            )
        };
        let select = format!(
            "SELECT r.id, r.action_id, r.key, r.object_type, r.snapshot, r.skill, r.inputs,
                    COALESCE((SELECT e.summary FROM runs e WHERE e.errand_for = r.id AND e.changes LIKE '%\"kind\":\"amend\"%'
                                 AND e.outcome || '' IN ('verified', 'unverified') ORDER BY e.id DESC LIMIT 1), r.summary) AS summary,
                    r.cost, r.lead_time, r.outcome, r.actor, r.order_number, c.first_at
               FROM calls c JOIN runs r ON r.action_id = c.run_id
              WHERE c.first_at >= $2 AND (c.first_at > $2 OR r.id > $3) AND r.case_id + 0 IS NOT NULL
                AND r.errand_for IS NULL AND NOT (COALESCE(r.order_status, '') = 'cancelled'
                    AND NOT EXISTS (SELECT 1 FROM spending WHERE run_id = r.id AND stands = 1))
                AND {} AND (SELECT MIN(number) FROM calls step
                             WHERE step.run_id = c.run_id AND {}) = c.number
              ORDER BY c.first_at, r.id",
            counts("c"),
            counts("step")
        );
        let (at, run) = self.after.unwrap_or_default().max((self.since, 0));
        let select = sql!(select, self.since, at, run).window(window);
        let mut entries = select.map(self.store, entry).await?;
        let Some(last) = entries.last() else { return Ok(None) };
        self.after = Some((last.sent.at, last.sent.run));

        let select = format!("SELECT run_id, backend FROM calls c WHERE {}", counts("c"));
        let actions = entries.iter().map(|entry| entry.action);
        let select = sql!(select, self.since).and_in("run_id", actions).push("ORDER BY number");
        let mut backends: HashMap<i64, Vec<String>> = HashMap::new();
        for row in select.all(self.store).await? {
            let (called, backend) =
                (backends.entry(row.get("run_id")?).or_default(), row.get("backend")?);
            if !called.contains(&backend) {
                called.push(backend);
            }
        }
        for Entry { sent, action, .. } in &mut entries {
            sent.backends = backends.get(action).cloned().unwrap_or_default();
            sent.quote.cost = sent.quote.cost.map(|cost| cost.payable(self.currency));
        }
        Ok(Some(entries))
    }
}

fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        sent: SentRun {
            run: row.get("id")?,
            key: row.get("key")?,
            skill: row.get("skill")?,
            number: row.get("order_number")?,
            quote: runs::quote(row)?,
            at: Time(row.get("first_at")?),
            outcome: row.named("outcome")?,
            actor: row.get("actor")?,
            backends: Vec::new(),
        },
        action: row.get("action_id")?,
        object_type: row.get("object_type")?,
        snapshot: row.get("snapshot")?,
    })
}

pub async fn list(workspace: &Workspace, asked: &ask::Report) -> Result<Vec<SentRun>> {
    let mut pages =
        Pages { after: asked.after, ..Pages::since(workspace, asked.since.as_deref())? };
    let entries = pages.next(asked.window).await?;
    Ok(entries.into_iter().flatten().map(|entry| entry.sent).collect())
}

pub async fn sent(workspace: &Workspace, since: Option<&str>) -> Result<Vec<SentRun>> {
    list(workspace, &ask::Report { since: since.map(str::to_owned), ..Default::default() }).await
}

/// The calls with an id above `after`, oldest first.
pub async fn calls_after(
    store: &Store,
    run: Option<i64>,
    after: i64,
    window: Window,
) -> Result<Vec<CallRecord>> {
    let mut select = sql!("SELECT id, run_id FROM calls WHERE id > $1", after);
    if let Some(run) = run {
        select = select.and_equal("run_id", Some(runs::action_of(store, run).await?));
    }
    let read = |row: &Row| Ok((row.get::<i64>("id")?, row.get::<i64>("run_id")?));
    let page = select.push("ORDER BY id").window(window).map(store, read).await?;
    let (ids, actions): (HashSet<i64>, BTreeSet<i64>) = page.into_iter().unzip();
    let mut found = Vec::new();
    for action in actions {
        found.extend(calls::list(store, Some(action), Window::ALL).await?);
    }
    found.retain(|call| ids.contains(&call.id));
    found.sort_by_key(|call| call.id);
    Ok(found)
}

pub async fn totals(workspace: &Workspace, since: Option<&str>, by: &str) -> Result<Vec<Total>> {
    let mut pages = Pages::since(workspace, since)?;
    let property = if OWN_GROUPINGS.contains(&by) { None } else { Some(property(workspace, by)?) };
    let mut groups: BTreeMap<String, OutlaySum> = BTreeMap::new();
    while let Some(entries) = pages.next(PAGE).await? {
        let mut values = match property {
            Some(name) => values_of(workspace, &entries, name).await?,
            None => HashMap::new(),
        };
        for Entry { sent, .. } in entries {
            let group = match by {
                "day" => sent.at.in_zone(&workspace.config.timezone).date().to_string(),
                "skill" => sent.skill.unwrap_or_default(),
                "actor" => sent.actor,
                "key" => sent.key,
                "backend" if sent.backends.len() > 1 => {
                    for backend in sent.backends {
                        let share = share_of(workspace, sent.run, &backend).await?;
                        groups.entry(backend).or_default().add(&share);
                    }
                    continue;
                }
                "backend" => sent.backends.concat(),
                _ => values.remove(&sent.run).unwrap_or_default(),
            };
            groups.entry(group).or_default().add(&sent.quote);
        }
    }
    Ok(groups.into_iter().map(|(group, sum)| Total { group, outlay: sum.outlay() }).collect())
}

/// What a plan's nodes spent with one backend. The database's own sum could overflow.
async fn share_of(workspace: &Workspace, run: i64, backend: &str) -> Result<Quote> {
    let select = "SELECT amount FROM spending WHERE run_id = $1 AND backend = $2 AND stands = 1";
    let charges =
        sql!(select, run, backend).map(&workspace.store, |row| spending::amount(row, "amount"));
    let amounts = charges.await?.into_iter().flatten().map(|amount| amount.0);
    Ok(Quote { cost: amounts.reduce(Decimal::saturating_add).map(Amount), ..Quote::default() })
}

/// The name of the property that `by` stands for.
fn property<'b>(workspace: &Workspace, by: &'b str) -> Result<&'b str> {
    let name = by.rsplit('.').next().unwrap_or(by);
    let mut types = workspace.network.object_types.values();
    let properties = types.clone().flat_map(|object_type| &object_type.properties);
    let known: Vec<&str> =
        OWN_GROUPINGS.into_iter().chain(properties.map(|property| &*property.name)).collect();
    let remedy = match types.find(|found| found.unread.iter().any(|unread| unread.name == name)) {
        Some(object_type) => object_type.unknown_property(name),
        None => suggest(name, known.iter().copied()).to_string(),
    };
    ensure!(
        known.contains(&name),
        tr!("the report cannot be summed by `{by}`; {remedy}", by, remedy)
    );
    Ok(name)
}

/// By run, as it was when the run was sent: a part may have changed its supplier since.
async fn values_of(
    workspace: &Workspace,
    entries: &[Entry],
    property: &str,
) -> Result<HashMap<i64, String>> {
    let mut values = HashMap::new();
    let alike = |a: &Entry, b: &Entry| (a.snapshot, &a.object_type) == (b.snapshot, &b.object_type);
    for batch in entries.chunk_by(alike) {
        let Ok(object_type) = workspace.network.object_type(&batch[0].object_type) else {
            continue;
        };
        let keys: HashSet<String> = batch.iter().map(|entry| entry.sent.key.clone()).collect();
        let found = workspace.view(batch[0].snapshot).by_keys(object_type, &keys).await?;
        let rows: HashMap<_, _> = found.into_iter().map(|found| (found.key, found.row)).collect();
        for Entry { sent, .. } in batch {
            let value = rows.get(&sent.key).and_then(|row| row.get(property));
            values.extend(value.map(|value| (sent.run, text_of(value))));
        }
    }
    Ok(values)
}

const HEADER: [&str; 7] = ["run", "key", "skill", "summary", "cost", "at", "number"];
const TOTALS_HEADER: [&str; 3] = ["group", "runs", "cost"];

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Sums are bare numbers and times are the plant's, which is how a spreadsheet reads them.
fn cells(Entry { sent, .. }: Entry) -> [String; 7] {
    let (Quote { summary, cost, .. }, at) = (sent.quote, sent.at.local("%F %T"));
    [
        sent.run.to_string(),
        sent.key,
        cell(sent.skill),
        cell(summary),
        cell(cost),
        at,
        cell(sent.number),
    ]
}

fn total_cells(Total { group, outlay }: Total) -> [String; 3] {
    [group, outlay.runs.to_string(), cell(outlay.cost)]
}

pub async fn csv(workspace: &Workspace, since: Option<&str>, by: Option<&str>) -> Result<String> {
    if let Some(by) = by {
        let rows = totals(workspace, since, by).await?.into_iter().map(total_cells);
        return spreadsheet(TOTALS_HEADER, rows);
    }
    let head = spreadsheet(HEADER, std::iter::empty::<[String; 0]>())?;
    let (mut text, mut pages) = (head.clone(), Pages::since(workspace, since)?);
    while let Some(entries) = pages.next(PAGE).await? {
        text += &spreadsheet(HEADER, entries.into_iter().map(cells))?[head.len()..];
    }
    Ok(text)
}

/// Each cell has its kind, so that no spreadsheet takes a key for a number, or a point for a comma.
pub async fn xlsx(workspace: &Workspace, since: Option<&str>, by: Option<&str>) -> Result<Vec<u8>> {
    let (mut header, mut rows) = (&HEADER[..], Vec::new());
    if let Some(by) = by {
        header = &TOTALS_HEADER;
        rows.extend(
            totals(workspace, since, by).await?.into_iter().map(total_cells).map(Vec::from),
        );
    } else {
        let mut pages = Pages::since(workspace, since)?;
        while let Some(entries) = pages.next(PAGE).await? {
            rows.extend(entries.into_iter().map(cells).map(Vec::from));
        }
    }
    let mut workbook = Workbook::new();
    let (sheet, time) =
        (workbook.add_worksheet(), Format::new().set_num_format("yyyy-mm-dd hh:mm"));
    sheet.write_row_with_format(0, 0, header.iter().copied(), &Format::new().set_bold())?;
    for (row, cells) in (1..).zip(rows) {
        for (column, (name, text)) in (0..).zip(header.iter().zip(cells)) {
            match *name {
                _ if text.is_empty() => continue,
                "run" | "runs" | "cost" => sheet.write_number(row, column, text.parse::<f64>()?)?,
                "at" => sheet.write_with_format(
                    row,
                    column,
                    &ExcelDateTime::parse_from_str(&text)?,
                    &time,
                )?,
                _ => sheet.write_string(row, column, format!("{text:.32767}"))?,
            };
        }
    }
    sheet.set_freeze_panes(1, 0)?.autofit();
    Ok(workbook.save_to_buffer()?)
}
