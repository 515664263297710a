//! The last day at a glance: alerts over time, routes, backends, and the causes of trouble.

use super::{Context, Panel, Table, cells};
use crate::console::app::App;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{fit, fit_right, gap, prefixed};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, chart, figures, names, spans};
use crate::domain::protocol::{BackendHealth, Cause, Overview, Remedy, Total};
use crate::support::words::tr;

/// For the scale at the left of a chart.
const MARGIN: usize = 7;

/// One for each cell of the chart's width.
pub fn stretches(app: &App) -> usize {
    usize::from(app.screen.width).saturating_sub(4 + MARGIN)
}

fn with_overview(context: Context, draw: impl Fn(&Overview) -> Panel) -> Panel {
    let data = &context.app.data;
    data.overview.get().map_or_else(|| Panel::vacant(context, &data.causes.nav.fetch, ""), draw)
}

pub fn flow(context: Context) -> Panel {
    with_overview(context, |Overview { since, opened, resolved, .. }| {
        let height = (context.height().saturating_sub(1) / 2).max(1);
        // The first snapshot may open more at once than any day does after it.
        let mut opened_since = opened.iter().copied().filter(|count| *count > 0);
        let at_first = opened_since.next();
        let top = opened_since.chain(resolved.iter().copied()).max().filter(|top| *top > 0);
        let top = top.or(at_first).unwrap_or(1);
        let series = |counts: &[i64], mark: &str, tone: Tone| {
            let scale = |row: usize| match row {
                0 => spans![tone.bold(mark), Muted.ink(top), Faint.ink("┤")],
                _ => Faint.ink("│").into(),
            };
            let rows = chart::columns(counts, top, height, tone).into_iter().enumerate();
            rows.map(|(row, line)| prefixed(fit_right(scale(row), MARGIN), line))
                .collect::<Vec<_>>()
        };
        let mut lines = [series(opened, "▲ ", Bad), series(resolved, "✓ ", Good)].concat();
        let start = spans![gap(MARGIN), Muted.ink(figures::clock(*since, context.app.now))];
        let now = Muted.ink(tr!("now"));
        lines.push(prefixed(fit(start, context.width.saturating_sub(now.width())), now));
        let note = names::dotted([
            Bad.bold(tr!("▲ {count} opened", count = opened.iter().sum::<i64>())).into(),
            Good.bold(tr!("✓ {count} resolved", count = resolved.iter().sum::<i64>())).into(),
        ]);
        Panel { note, ..Panel::prose("", lines) }
    })
}

pub fn routes(context: Context) -> Panel {
    with_overview(context, |Overview { routes, .. }| {
        let currency = context.app.currency();
        let mut routes: Vec<&Total> = routes.iter().collect();
        routes.sort_by_key(|route| std::cmp::Reverse(route.outlay.runs));
        let most = routes.first().map_or(1, |route| route.outlay.runs.max(1));
        let bar = context.width.saturating_sub(50).max(4);
        let rows = routes.iter().map(|Total { group, outlay }| {
            cells![
                Skill.ink(group),
                figures::bar(outlay.runs as f64 / most as f64, bar, Skill),
                Plain.bold(outlay.runs),
                Warn.ink(outlay.total(currency)),
            ]
        });
        let columns =
            [column("").whole(12), column("").optional(1), column("").right(), column("").right()];
        let mut panel = Panel::prose("", untitled(&columns, rows.collect(), context.width));
        panel.placeholder = vec![Muted.ink(tr!("Nothing has been sent.")).into()];
        panel.note = Muted.ink(tr!("runs and spend")).into();
        panel
    })
}

pub fn backends(context: Context) -> Panel {
    with_overview(context, |Overview { backends, .. }| {
        let shown = context.width.saturating_sub(24).max(4);
        let row = |BackendHealth { backend, recent, median_ms, failing_since }: &BackendHealth| {
            let state = match failing_since {
                Some(since) => {
                    Bad.bold(tr!("✗ down {age}", age = figures::age(context.app.now.since(*since))))
                }
                None => Good.ink(format!("✓ {} ms", median_ms.unwrap_or(0))),
            };
            let latest = recent[recent.len().saturating_sub(shown)..].iter();
            let marks = latest.map(|is_fine| if *is_fine { Good.ink("▪") } else { Bad.bold("✗") });
            cells![Data.bold(names::backend(backend)), state, marks.collect::<Line>()]
        };
        let columns = [column(""), column(""), column("").elastic(4).optional(1)];
        let rows = untitled(&columns, backends.iter().map(row).collect(), context.width);
        let mut panel = Panel::prose("", rows);
        panel.placeholder = vec![Muted.ink(tr!("Nothing has been sent.")).into()];
        panel
    })
}

pub fn causes(context: Context) -> Panel {
    let list = &context.app.data.causes;
    let most = list.held().map(|(_, cause)| cause.targets.len()).max().unwrap_or(1).max(1);
    let tone = |cause: &Cause| if cause.remedy == Remedy::Decide { Warn } else { Bad };
    let share = |cause: &Cause| cause.targets.len() as f64 / most as f64;
    Table::new(context, list)
        .with(column(tr!("COUNT")).right(), |cause| tone(cause).bold(cause.targets.len()))
        .with(column("").optional(2), |cause| figures::bar(share(cause), 10, tone(cause)))
        .with(column(tr!("CAUSE")).whole(30), |cause| Plain.ink(&cause.why))
        .with(column(tr!("REMEDY")), |cause| Accent.ink(remedy(cause.remedy)))
        .with(column(tr!("KEY")).elastic(16).optional(1), |cause| {
            let keys = cause.targets.iter().take(12).map(|target| target.key.as_str());
            Muted.ink(keys.collect::<Vec<_>>().join(" "))
        })
        .panel(tr!("Nothing is held up."))
}

pub fn remedy(remedy: Remedy) -> String {
    match remedy {
        Remedy::Bind => tr!("rebind"),
        Remedy::Retry => tr!("retry"),
        Remedy::Decide => tr!("decide"),
        Remedy::Rush => tr!("rush"),
    }
}
