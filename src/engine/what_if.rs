//! Compares a snapshot that is only being tried out with the one in use.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use crate::data::graph::View;
use crate::domain::protocol::{Date, Stop, WhatIf};
use crate::routing::ahead::Lookout;
use crate::routing::alert;
use crate::routing::forecast::Update;
use crate::routing::workspace::Workspace;

pub async fn compare(workspace: &Workspace, tried: &View<'_>, update: &Update) -> Result<WhatIf> {
    let findings = alert::evaluate(tried, &workspace.rules, &|_| {}).await?;
    let (opens, closes) = findings.would_change(&workspace.store).await?;
    let sorted = |keys: Vec<String>| Vec::from_iter(BTreeSet::from_iter(keys));
    let mut what_if = WhatIf { opens: sorted(opens), closes: sorted(closes), ..WhatIf::default() };
    if workspace.network.projection.is_some() {
        let before = stops(&workspace.latest_view().await?, update).await?;
        let after = stops(tried, update).await?;
        (what_if.stops, what_if.frees) = (
            sooner_in(&after, &before, |new, old| new < old),
            sooner_in(&before, &after, |_, _| false),
        );
    }
    Ok(what_if)
}

/// An assembly that is yet to be made is short as a matter of course, so only bought parts count.
async fn stops(view: &View<'_>, update: &Update) -> Result<Vec<Stop>> {
    Lookout::new(view).await?.all_stops(update.bought_parts()).await
}

/// Those that the other list lacks, or has on a date against which theirs `counts`.
fn sooner_in(these: &[Stop], those: &[Stop], counts: fn(Date, Date) -> bool) -> Vec<Stop> {
    let identity = |stop: &Stop| (stop.name.clone(), stop.via.last().cloned());
    let those: HashMap<_, _> = those.iter().map(|stop| (identity(stop), stop.date)).collect();
    let is_news =
        |stop: &&Stop| those.get(&identity(stop)).is_none_or(|date| counts(stop.date, *date));
    these.iter().filter(is_news).cloned().collect()
}
