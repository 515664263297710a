//! What one shift tells the next, in Markdown.

use anyhow::Result;

use super::{outlook, overview, queue};
use crate::action::runner::{Runner, report, runs};
use crate::domain::protocol::{Alert, Outlay, Time, Window, ask};
use crate::support::words::{name_of, printable, tr};

/// Of the alerts still to act on. More would bury the rest of the handover.
const MOST_TO_ACT: i64 = 200;

pub async fn handover(runner: &Runner, since: &str) -> Result<String> {
    let workspace = &*runner.workspace;
    let (currency, zone) = (&workspace.config.currency, &workspace.config.timezone);
    let clock = |time: Time| time.in_zone(zone).strftime("%F %H:%M").to_string();
    let alerts = async |filter: &str| {
        let request = ask::Alerts { filter: filter.to_owned(), ..ask::Alerts::default() };
        anyhow::Ok(workspace.alerts(&request).await?.rows)
    };
    let named = |alert: &Alert| format!("{} {}", alert.key, alert.name);

    let window = Window::first(MOST_TO_ACT);
    let to_act = ask::Alerts { filter: "stage=to_act".to_owned(), window, ..Default::default() };
    let to_act = workspace.alerts(&to_act).await?;
    let outlooks = outlook::of(runner, &to_act.rows).await?;
    let pending = to_act.rows.iter().zip(outlooks).map(|(alert, outlook)| {
        let reading = alert.level.as_ref().zip(alert.threshold.as_ref());
        let reading = reading.map(|(level, threshold)| format!("{level}/{threshold}"));
        vec![
            named(alert),
            name_of(alert.severity),
            reading.unwrap_or_default(),
            outlook.curve.map(|curve| curve.ahead.verdict()).unwrap_or_default(),
            outlook.quote.in_full(currency).to_string(),
            alert.owner.clone().unwrap_or_default(),
        ]
    });
    let pending =
        part_of_section(tr!("Still to act on"), pending.collect(), to_act.matched.try_into()?);

    let sent = report::sent(workspace, Some(since)).await?;
    let records = runs::several(runner, sent.iter().map(|run| run.run)).await?;
    let total = Outlay::of(sent.iter().map(|run| &run.quote)).total(currency);
    let sent = records.iter().map(|run| {
        let doubt = || if run.outcome.is_done() { String::new() } else { run.reason.to_string() };
        let (action, result) = (run.quote.in_full(currency), run.receipt().unwrap_or_else(doubt));
        vec![clock(run.started_at), run.key.clone(), action.to_string(), result, run.actor.clone()]
    });
    let waiting = queue::list(runner, Window::ALL).await?;
    let waiting = waiting.iter().map(|row| {
        let action = row.run.iter().map(|run| run.quote.in_full(currency).to_string()).collect();
        let subject = row.alert.as_ref().map_or_else(|| row.target().key, named);
        let why = match row.attention() {
            Some(_) => row.reason(),
            None => overview::waits_for(row).to_string(),
        };
        vec![clock(row.since), subject, action, why]
    });
    let stuck = alerts("stage=blocked,failed").await?;
    let snoozed = alerts("stage=snoozed").await?;
    let snoozed = snoozed.iter().map(|alert| {
        let until = alert.snoozed_until.map(clock).unwrap_or_default();
        vec![named(alert), tr!("until {time}", time = until)]
    });
    let noted = alerts("!note=").await?;
    let notes = noted.iter().map(|alert| {
        let [note, by] = [&alert.note, &alert.note_by].map(|text| text.clone().unwrap_or_default());
        vec![named(alert), note, by, alert.note_at.map(clock).unwrap_or_default()]
    });

    let (from, to) = (clock(Time::typed_since(since, zone)?), clock(Time::now()));
    let title = tr!("Handover from {actor}, {from} to {to}", actor = runner.actor, from, to);
    Ok([
        format!("# {}\n", escaped(&title)),
        pending,
        section(tr!("Waiting for a person"), waiting.collect()),
        section(tr!("Blocked or failed"), stuck.iter().map(|alert| vec![named(alert)]).collect()),
        section(tr!("Sent · {total}", total), sent.collect()),
        section(tr!("Snoozed"), snoozed.collect()),
        section(tr!("Notes"), notes.collect()),
    ]
    .join("\n"))
}

fn section(title: String, items: Vec<Vec<String>>) -> String {
    let count = items.len();
    part_of_section(title, items, count)
}

/// `items` are the first of `count`.
fn part_of_section(title: String, mut items: Vec<Vec<String>>, count: usize) -> String {
    let mut text = format!("## {} ({count})\n", escaped(&title));
    if count > items.len() {
        items.push(vec![tr!("and {count} more", count = count - items.len())]);
    }
    if !items.is_empty() {
        text.push('\n');
    }
    for mut parts in items {
        parts.retain(|part| !part.is_empty());
        text += &format!("- {}\n", escaped(&parts.join(" · ")));
    }
    text
}

/// So that a name or a note never becomes a link, a picture or HTML.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in printable(text).chars() {
        if r"\`*_[]<>#&~".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}
