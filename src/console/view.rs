//! The views, their panes, and where everything goes on a screen of a given size.

use ratatui::layout::{Constraint, Constraint::*, Layout, Rect};

use super::action::Action;
use super::app::App;
use super::chrome;
use crate::words::tr;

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
}

impl View {
    /// In tab order, each with the action that opens it.
    pub const TABS: [(Self, Action); 8] = [
        (Self::Alerts, Action::ShowAlerts),
        (Self::Queue, Action::ShowQueue),
        (Self::Runs, Action::ShowRuns),
        (Self::Bindings, Action::ShowBindings),
        (Self::Skills, Action::ShowSkills),
        (Self::Network, Action::ShowNetwork),
        (Self::Snapshots, Action::ShowSnapshots),
        (Self::Audit, Action::ShowAudit),
    ];

    /// The first is the list that the others follow.
    pub fn panes(self) -> &'static [Pane] {
        match self {
            Self::Alerts => &[Pane::Alerts, Pane::Candidates, Pane::Trace, Pane::Calls],
            Self::Queue => &[Pane::Queue, Pane::Trace, Pane::Calls],
            Self::Runs => &[Pane::Runs, Pane::Trace, Pane::Calls],
            Self::Bindings => &[Pane::Bindings, Pane::Candidates, Pane::History],
            Self::Skills => &[Pane::Skills, Pane::Skill],
            Self::Network => &[Pane::Network, Pane::Definition],
            Self::Snapshots => &[Pane::Snapshots, Pane::Differences],
            Self::Audit => &[Pane::Audit],
        }
    }

    pub fn list(self) -> Pane {
        self.panes()[0]
    }
}

impl Pane {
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
        }
    }
}

pub const SMALLEST: (u16, u16) = (40, 10);
const SIDE_BY_SIDE_WIDTH: u16 = 120;
const SEVERAL_PANES: (u16, u16) = (64, 15);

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
        let [header, tabs, body, caption, footer] =
            rows(app.screen, [Length(1), Length(1), Fill(1), Length(caption), Length(1)]);
        let panes = if app.zoomed
            || body.width < SEVERAL_PANES.0
            || body.height < SEVERAL_PANES.1 - 2
        {
            vec![(app.focus, body)]
        } else {
            let areas =
                if body.width >= SIDE_BY_SIDE_WIDTH { wide(app, body) } else { narrow(app, body) };
            app.view.panes().iter().copied().zip(areas).collect()
        };
        Self { header, tabs, body, panes, caption, footer }
    }

    pub fn pane(&self, wanted: Pane) -> Option<Rect> {
        self.panes.iter().find(|(pane, _)| *pane == wanted).map(|(_, area)| *area)
    }
}

fn wide(app: &App, body: Rect) -> Vec<Rect> {
    let [upper, strip] = rows(body, [Fill(1), Length((body.height / 5).clamp(4, 10))]);
    let [left, right] = columns(upper, [Percentage(57), Fill(1)]);
    match app.view {
        View::Alerts => {
            let [alerts, candidates] = rows(
                left,
                [Length(list_height(app, left.height / 3, left.height * 3 / 5)), Fill(1)],
            );
            vec![alerts, candidates, right, strip]
        }
        View::Queue | View::Runs | View::Bindings => vec![left, right, strip],
        View::Skills | View::Network | View::Snapshots => {
            columns(body, [Percentage(42), Fill(1)]).to_vec()
        }
        View::Audit => vec![body],
    }
}

fn narrow(app: &App, body: Rect) -> Vec<Rect> {
    let list = Length(list_height(app, 6, body.height * 9 / 20));
    let strip = if app.focus == Pane::Calls || app.view == View::Bindings { 4 } else { 2 }
        + body.height / 10;
    let [list_area, middle, strip] = rows(body, [list, Fill(1), Length(strip)]);
    match app.view {
        View::Alerts => {
            let [candidates, trace] = columns(middle, [Percentage(42), Fill(1)]);
            vec![list_area, candidates, trace, strip]
        }
        View::Queue | View::Runs | View::Bindings => vec![list_area, middle, strip],
        View::Skills | View::Network | View::Snapshots => rows(body, [list, Fill(1)]).to_vec(),
        View::Audit => vec![body],
    }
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
