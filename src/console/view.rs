//! The views, their panes, and where everything goes on a screen of a given size.

use ratatui::layout::{Constraint, Constraint::*, Layout, Rect, Size};

use super::action::Action;
use super::app::App;
use super::chrome;
use super::panes::candidates;
use crate::support::words::tr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Alerts,
    Queue,
    Runs,
    Bindings,
    Skills,
    Network,
    Snapshots,
    Audit,
    Overview,
    Orders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pane {
    Alerts,
    Candidates,
    Trace,
    Calls,
    Queue,
    Runs,
    Bindings,
    History,
    Skills,
    Skill,
    Network,
    Definition,
    Snapshots,
    Differences,
    Audit,
    Outlook,
    Graph,
    Causes,
    Flow,
    Routes,
    Backends,
    Orders,
}

impl View {
    /// In tab order, each with the action that opens it: a dispatcher's day, and then the operator's.
    pub const TABS: [(Self, Action); 10] = [
        (Self::Alerts, Action::ShowAlerts),
        (Self::Queue, Action::ShowQueue),
        (Self::Orders, Action::ShowOrders),
        (Self::Runs, Action::ShowRuns),
        (Self::Overview, Action::ShowOverview),
        (Self::Bindings, Action::ShowBindings),
        (Self::Skills, Action::ShowSkills),
        (Self::Network, Action::ShowNetwork),
        (Self::Snapshots, Action::ShowSnapshots),
        (Self::Audit, Action::ShowAudit),
    ];
    /// How many of the tabs are the dispatcher's.
    pub const DISPATCHERS: usize = 5;

    /// The first is the list that the others follow.
    pub fn panes(self) -> &'static [Pane] {
        match self {
            Self::Alerts => &[Pane::Alerts, Pane::Candidates, Pane::Trace, Pane::Calls],
            Self::Queue => &[Pane::Queue, Pane::Trace, Pane::Calls],
            Self::Runs => &[Pane::Runs, Pane::Trace, Pane::Calls],
            Self::Bindings => &[Pane::Bindings, Pane::Candidates, Pane::History],
            Self::Skills => &[Pane::Skills, Pane::Skill],
            Self::Network => &[Pane::Network, Pane::Definition, Pane::Graph],
            Self::Snapshots => &[Pane::Snapshots, Pane::Differences],
            Self::Audit => &[Pane::Audit],
            Self::Orders => &[Pane::Orders, Pane::Trace, Pane::Calls],
            Self::Overview => &[Pane::Causes, Pane::Flow, Pane::Routes, Pane::Backends],
        }
    }

    pub fn list(self) -> Pane {
        self.panes()[0]
    }

    pub fn title(self) -> String {
        if self == Self::Overview { tr!("Overview") } else { self.list().title() }
    }
}

impl Pane {
    /// It runs along the foot of its view.
    fn is_strip(self) -> bool {
        matches!(self, Self::Calls | Self::History)
    }

    pub fn title(self) -> String {
        match self {
            Self::Alerts => tr!("Alerts"),
            Self::Candidates => tr!("Candidates"),
            Self::Trace => tr!("Trace"),
            Self::Calls => tr!("Calls"),
            Self::Queue => tr!("Queue"),
            Self::Runs => tr!("Runs"),
            Self::Bindings => tr!("Bindings"),
            Self::History => tr!("History"),
            Self::Skills => tr!("Skills"),
            Self::Skill => tr!("Skill"),
            Self::Network => tr!("Network"),
            Self::Definition => tr!("Definition"),
            Self::Snapshots => tr!("Snapshots"),
            Self::Differences => tr!("Differences"),
            Self::Audit => tr!("Audit"),
            Self::Outlook => tr!("Outlook"),
            Self::Orders => tr!("Orders"),
            Self::Graph => tr!("Graph"),
            Self::Causes => tr!("Causes of trouble"),
            Self::Flow => tr!("Alerts over time"),
            Self::Routes => tr!("Routes"),
            Self::Backends => tr!("Backends"),
        }
    }
}

pub const SMALLEST: Size = Size::new(40, 10);
const SIDE_BY_SIDE_WIDTH: u16 = 116;
/// The lists of alerts and of bindings need more, or their names would be cut.
const LISTS_SIDE_BY_SIDE_WIDTH: u16 = 160;
/// The list of alerts has at least this beside the outlook.
const ALERTS_WIDTH: u16 = 116;
/// With less room than this between the tabs and the footer, not every pane can be read at once.
const CRAMPED_HEIGHT: u16 = 19;
/// The least room between the tabs and the footer that is shared by several panes.
const SEVERAL_PANES: Size = Size::new(64, 13);

/// Drawing and the mouse both go by this.
pub struct Regions {
    pub header: Rect,
    pub tabs: Rect,
    pub body: Rect,
    pub panes: Vec<(Pane, Rect)>,
    pub caption: Rect,
    pub footer: Rect,
}

impl Regions {
    pub fn of(app: &App) -> Self {
        let caption = chrome::caption_height(app).min(app.screen.height / 3);
        let tabs = chrome::tabs_height(app);
        let [header, tabs, body, caption, footer] =
            rows(app.screen, [Length(1), Length(tabs), Fill(1), Length(caption), Length(1)]);
        let is_small = body.width < SEVERAL_PANES.width || body.height < SEVERAL_PANES.height;
        let panes = if app.zoomed || is_small {
            vec![(app.focus, body)]
        } else {
            let areas = match app.view {
                View::Alerts if body.height < CRAMPED_HEIGHT => cramped_alerts(app, body),
                _ if is_side_by_side(app) => wide(app, body),
                _ => narrow(app, body),
            };
            // The outlook takes no keys, so it is not among the view's panes.
            let panes = app.view.panes().iter().copied().chain([Pane::Outlook]);
            panes.zip(areas).filter(|(_, area)| !area.is_empty()).collect()
        };
        Self { header, tabs, body, panes, caption, footer }
    }

    pub fn pane(&self, wanted: Pane) -> Option<Rect> {
        self.panes.iter().find(|(pane, _)| *pane == wanted).map(|(_, area)| *area)
    }
}

fn is_side_by_side(app: &App) -> bool {
    let has_wide_list = matches!(app.view, View::Alerts | View::Bindings);
    app.screen.width >= if has_wide_list { LISTS_SIDE_BY_SIDE_WIDTH } else { SIDE_BY_SIDE_WIDTH }
}

fn wide(app: &App, body: Rect) -> Vec<Rect> {
    let [upper, strip] = rows(body, [Fill(1), Length(strip_height(app, body))]);
    match app.view {
        View::Alerts => {
            let most = (upper.height * 3 / 5).max(upper.height.saturating_sub(14));
            let list = list_height(app, upper.height * 2 / 5, most);
            let [top, lower] = rows(upper, [Length(list), Fill(1)]);
            let [alerts, outlook] =
                columns(top, [Length(ALERTS_WIDTH.max(body.width * 3 / 5)), Fill(1)]);
            let [candidates, trace] = columns(lower, [Percentage(52), Fill(1)]);
            vec![alerts, candidates, trace, strip, outlook]
        }
        View::Queue | View::Runs | View::Orders => {
            let most = (body.height / 2).max(upper.height.saturating_sub(14));
            let [list, trace] = rows(upper, [Length(list_height(app, 6, most)), Fill(1)]);
            vec![list, trace, strip]
        }
        View::Bindings => {
            let [list, route] = columns(upper, [Percentage(62), Fill(1)]);
            vec![list, route, strip]
        }
        View::Network => {
            let [left, graph] = columns(body, [Percentage(40), Fill(1)]);
            let list = Length(list_height(app, 6, body.height / 2));
            let [list, definition] = rows(left, [list, Fill(1)]);
            vec![list, definition, graph]
        }
        View::Skills | View::Snapshots => columns(body, [Percentage(42), Fill(1)]).to_vec(),
        View::Audit => vec![body],
        View::Overview => overview(app, body),
    }
}

fn narrow(app: &App, body: Rect) -> Vec<Rect> {
    let strip = strip_height(app, body);
    let (beneath, least) = match app.view {
        View::Alerts => (10 + body.height.saturating_sub(20) / 2, 5),
        View::Bindings => (body.height / 3, 6),
        View::Queue | View::Runs | View::Orders => ((body.height / 2).min(12), 6),
        _ => (body.height / 2, 6),
    };
    let most = |strip| body.height.saturating_sub(beneath + strip).max(least);
    // On a small screen a long list takes the strip's room too, until the strip has the focus.
    let is_long = list_height(app, least, u16::MAX) > most(strip);
    let gives_way = body.height < 24 && is_long && !app.focus.is_strip();
    let strip = if gives_way { 0 } else { strip };
    let list = Length(list_height(app, 6, most(strip)));
    let [list_area, middle, strip] = rows(body, [list, Fill(1), Length(strip)]);
    match app.view {
        View::Alerts => {
            let [candidates, lower] =
                rows(middle, [Length((middle.height * 3 / 8).max(4)), Fill(1)]);
            let chart = if lower.height >= 6 { 42 } else { 0 };
            let [trace, outlook] = columns(lower, [Fill(1), Percentage(chart)]);
            vec![list_area, candidates, trace, strip, outlook]
        }
        View::Queue | View::Runs | View::Orders | View::Bindings => vec![list_area, middle, strip],
        View::Network => {
            let top = if app.focus == Pane::Graph { body.height / 3 } else { body.height / 2 };
            let [top, graph] = rows(body, [Length(top), Fill(1)]);
            let [list, definition] = columns(top, [Percentage(50), Fill(1)]);
            vec![list, definition, graph]
        }
        View::Skills | View::Snapshots => rows(body, [list, Fill(1)]).to_vec(),
        View::Audit => vec![body],
        View::Overview => overview(app, body),
    }
}

/// As under the tour's caption on a small screen. The list has one or two panes beneath it.
fn cramped_alerts(app: &App, body: Rect) -> Vec<Rect> {
    let none = Rect::ZERO;
    let alerts = u16::try_from(app.data.alerts.nav.total).unwrap_or(u16::MAX);
    // From four rows up, the list has a line of titles too.
    let list = if alerts > 3 && body.height > 16 { 7 } else { 5 };
    let [list, lower] = rows(body, [Length(list), Fill(1)]);
    if app.focus == Pane::Calls {
        return vec![list, none, none, lower];
    }
    if app.focus == Pane::Alerts && app.tour.caption.as_ref().is_some_and(|said| said.is_on_chart) {
        return vec![list, none, none, none, lower];
    }
    let branches = u16::try_from(candidates::branch_count(app)).unwrap_or(u16::MAX).clamp(1, 3);
    let [candidates, trace] = rows(lower, [Length(branches + 2), Fill(1)]);
    vec![list, candidates, trace]
}

/// The calls or the history, at the foot of a view. It takes no more room than it has rows for.
fn strip_height(app: &App, body: Rect) -> u16 {
    let strip = app.view.panes().iter().find(|pane| pane.is_strip());
    let Some(&strip) = strip else { return 0 };
    let most = match body.height {
        _ if app.focus == strip => 4 + body.height / 8,
        ..28 => 3,
        height => (height / 6).min(9),
    };
    let total = app.data.nav(strip).map_or(0, |nav| nav.total);
    let wanted = total.saturating_add(if total > 3 { 3 } else { 2 });
    u16::try_from(wanted).unwrap_or(u16::MAX).clamp(3, most)
}

fn overview(app: &App, body: Rect) -> Vec<Rect> {
    let middle = Length((body.height / 4).clamp(6, 10));
    let causes = Length(list_height(app, 5, body.height * 2 / 5));
    let [flow, middle, causes] = rows(body, [Fill(1), middle, causes]);
    let [routes, backends] = columns(middle, [Percentage(64), Fill(1)]);
    vec![causes, flow, routes, backends]
}

/// A short list leaves its room to the details. Filtering does not move the panes.
fn list_height(app: &App, least: u16, most: u16) -> u16 {
    let total = app.data.nav(app.view.list()).map_or(0, |nav| nav.total);
    let grouped = app.view == View::Alerts && app.arrangement.group.is_some();
    let wanted = total.saturating_mul(if grouped { 2 } else { 1 }).saturating_add(3);
    u16::try_from(wanted).unwrap_or(u16::MAX).max(least).min(most)
}

fn rows<const N: usize>(area: Rect, heights: [Constraint; N]) -> [Rect; N] {
    Layout::vertical(heights).areas(area)
}

fn columns<const N: usize>(area: Rect, widths: [Constraint; N]) -> [Rect; N] {
    Layout::horizontal(widths).areas(area)
}
