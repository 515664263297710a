//! The one table of actions. Keys, hints, help, the palette and the key reference all come from it.

use super::view::Pane::{self, *};
use crate::domain::protocol::Role;
use crate::support::words::tr;

/// Where an action's keys work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everywhere,
    AnyPane,
    In(&'static [Pane]),
    Dialogs,
}

impl Scope {
    /// No pane means that a dialog has the keyboard.
    pub fn covers(self, pane: Option<Pane>) -> bool {
        match (self, pane) {
            (Self::Everywhere, _) | (Self::AnyPane, Some(_)) | (Self::Dialogs, None) => true,
            (Self::In(panes), Some(pane)) => panes.contains(&pane),
            _ => false,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        match self {
            Self::Everywhere => true,
            Self::AnyPane => other != Self::Dialogs,
            Self::In(panes) => panes.iter().any(|pane| other.covers(Some(*pane))),
            Self::Dialogs => other.covers(None),
        }
    }
}

/// A read-only console offers only what `Reads` or `Copies`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Reads,
    /// Reads, but writes files where the engine is.
    Copies,
    Handles,
    Writes,
}

impl Access {
    pub fn role(self) -> Role {
        match self {
            Self::Reads => Role::Viewer,
            Self::Handles => Role::Dispatcher,
            Self::Copies | Self::Writes => Role::Operator,
        }
    }
}

pub struct Spec {
    pub action: Action,
    /// Its name in the palette and in the settings file.
    pub name: &'static str,
    pub keys: &'static [&'static str],
    pub scope: Scope,
    pub access: Access,
    pub section: fn() -> String,
    pub summary: fn() -> String,
    /// Its label in the footer, if it earns a place there.
    pub hint: Option<fn() -> String>,
}

macro_rules! actions {
    ($($section:expr => {
        $($action:ident $name:literal [$($key:literal),*] $access:ident $scope:expr, $summary:expr $(, $hint:expr)?;)+
    })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Action { $($($action,)+)+ }

        pub static ACTIONS: &[Spec] = &[$($(Spec {
            action: Action::$action,
            name: $name,
            keys: &[$($key),*],
            scope: $scope,
            access: Access::$access,
            section: || $section,
            summary: || $summary,
            hint: actions!(@hint $($hint)?),
        },)+)+];
    };
    (@hint) => { None };
    (@hint $hint:expr) => { Some(|| $hint) };
}

impl Action {
    pub fn spec(self) -> &'static Spec {
        &ACTIONS[self as usize]
    }
}

use Scope::{AnyPane, Dialogs, Everywhere, In};

const INSTANCES: Scope = In(&[Alerts, Candidates, Bindings]);
const PROJECTED: Scope = In(&[Alerts, Candidates, Bindings, Orders]);
const MARKABLE: Scope = In(&[Alerts, Queue, Bindings]);
const RUNS: Scope = In(&[Queue, Runs]);
const SKILLS: Scope = In(&[Skills, Skill]);

actions! {
    tr!("Alerts") => {
        Handle "handle" ["enter"] Reads INSTANCES,
            tr!("Preview the call for this alert, or for the marked ones"), tr!("handle");
        EditBindings "bind" ["b"] Writes INSTANCES, tr!("Edit the skills bound to this, or to the marked"), tr!("bindings");
        HandleAll "handle-all" ["A"] Handles In(&[Alerts]), tr!("Handle every open alert that the filter shows");
        Snooze "snooze" ["s"] Handles In(&[Alerts, Queue]), tr!("Snooze for a while, or wake"), tr!("snooze");
        MarkSeen "seen" ["d"] Handles In(&[Alerts]), tr!("Say that the data shows the awaited action");
        Assign "assign" ["m"] Handles In(&[Alerts]), tr!("Set the owner");
        Note "note" ["n"] Handles In(&[Alerts]), tr!("Write a note");
        Ask "ask" ["i"] Handles AnyPane, tr!("Ask an assistant, about this alert or anything else"), tr!("ask");
        FollowRuns "follow" ["f"] Reads In(&[Alerts, Candidates, Trace, Calls]), tr!("Follow new runs as they happen, or stop");
        Jump "jump" ["J"] Reads AnyPane, tr!("Jump to the alert of a key");
        Mend "mend" ["enter"] Reads In(&[Causes]), tr!("List the alerts of this cause, with its remedy"), tr!("remedy");
        Report "report" ["$"] Reads AnyPane, tr!("Report what was sent, and what it cost");
        Replay "replay" ["E"] Reads AnyPane, tr!("Replay past decisions");
        Handover "handover" ["W"] Reads AnyPane, tr!("Write up the shift for the next one");
        Sort "sort" ["o"] Reads In(&[Alerts]), tr!("Choose the order"), tr!("sort");
        Reverse "reverse" ["O"] Reads In(&[Alerts]), tr!("Reverse the order");
        Group "group" ["="] Reads In(&[Alerts, Orders]), tr!("Group by a field or a relation"), tr!("group");
        ShowResolved "resolved" ["H"] Reads In(&[Alerts, Orders]), tr!("Show or hide resolved alerts, or orders that are over");
        NotEvaluated "not-evaluated" [] Reads AnyPane, tr!("List the rows that a rule could not judge");
        Pause "pause" ["P"] Writes AnyPane, tr!("Pause or resume all that is sent with no person looking");
        DispatchOnce "dispatch" [] Writes AnyPane, tr!("Run one pass of automatic dispatch");
    }
    tr!("Marks") => {
        Mark "mark" ["space"] Reads MARKABLE, tr!("Mark or unmark this row"), tr!("mark");
        MarkRange "mark-range" ["v"] Reads MARKABLE, tr!("Mark from the last mark to here");
        MarkAll "mark-all" ["ctrl-a"] Reads MARKABLE, tr!("Mark every row that the filter shows");
        InvertMarks "invert-marks" ["*"] Reads MARKABLE, tr!("Invert the marks");
    }
    tr!("Runs") => {
        Decide "decide" ["enter"] Handles In(&[Queue]), tr!("Choose what to do with this run"), tr!("decide");
        Expand "expand" ["enter"] Reads In(&[Trace, Calls, Runs, History, Audit]), tr!("Show this row in full"), tr!("expand");
        OpenRuns "its-runs" ["r"] Reads In(&[Alerts, Candidates, Bindings, Calls, Orders]),
            tr!("Go to the runs behind this row"), tr!("runs");
        Approve "approve" ["a"] Writes RUNS, tr!("Approve and send"), tr!("approve");
        Reject "reject" ["x"] Writes RUNS, tr!("Reject: send nothing"), tr!("reject");
        Retry "retry" ["e"] Handles RUNS, tr!("Try again, giving any missing inputs"), tr!("retry");
        SettleDone "settle-done" ["d"] Handles RUNS, tr!("Settle: the call did land"), tr!("it landed");
        SettleNotDone "settle-not-done" ["D"] Handles RUNS, tr!("Settle: the call did not land"), tr!("it did not");
        CancelRun "cancel" ["C"] Handles In(&[Alerts, Trace, Runs]), tr!("Cancel the traced run, while it waits for its model");
        ShowPlan "plan" ["p"] Reads In(&[Alerts, Trace, Queue, Runs]), tr!("Show the run's plan as a graph");
        ShowPrompt "prompt" ["M"] Reads AnyPane, tr!("Show the system prompt that a model gets");
    }
    tr!("Orders") => {
        ChangeOrder "change-order" ["enter"] Handles In(&[Orders]), tr!("Choose what to do with this order"), tr!("change");
        ChaseOrder "chase" ["c"] Handles In(&[Orders]), tr!("Remind the supplier, and note a new date"), tr!("chase");
        RushOrder "rush" ["u"] Handles In(&[Orders]), tr!("Have it come sooner"), tr!("rush");
        AmendOrder "amend" ["e"] Handles In(&[Orders]), tr!("Change its quantity"), tr!("amend");
        CancelOrder "cancel-order" ["x"] Handles In(&[Orders]), tr!("Cancel this order"), tr!("cancel order");
        ReceiveOrder "receive" ["d"] Handles In(&[Orders]), tr!("Record that it has arrived");
        AddOrder "add-order" ["+"] Handles In(&[Alerts, Orders]), tr!("Record an order that was placed some other way");
    }
    tr!("Looking ahead") => {
        Shortages "ahead" ["F"] Reads AnyPane, tr!("List what will be short, the soonest first");
        Movements "movements" ["a"] Reads PROJECTED, tr!("Show this part's movements, with the level after each");
        Stops "stops" ["X"] Reads PROJECTED, tr!("Draw the way from this part to the orders that it stops");
    }
    tr!("Bindings") => {
        BindWhere "bind-where" ["B"] Writes In(&[Bindings]), tr!("Bind every row that fits a filter or an expression"), tr!("bind where");
        StandingRoutes "standing-routes" ["N"] Writes In(&[Bindings]), tr!("Standing routes, for rows with no binding of their own"), tr!("standing");
        Undo "undo" ["u"] Writes In(&[Bindings, History]), tr!("Undo the change selected in History"), tr!("undo");
        ChooseType "type" [] Reads In(&[Bindings]), tr!("Show another object type");
        CandidatesAt "candidates-at" ["@"] Reads INSTANCES, tr!("Show the candidates at an earlier snapshot");
    }
    tr!("Network") => {
        Walk "walk" ["w"] Reads In(&[Alerts, Candidates, Queue, Bindings]), tr!("Walk the network from here"), tr!("graph");
        WalkOn "walk-on" ["enter"] Reads In(&[Network, Graph]), tr!("Go along this edge, or to an instance of this type"), tr!("walk");
    }
    tr!("Skills") => {
        Versions "versions" ["V"] Reads SKILLS, tr!("Show another version"), tr!("versions");
        Publish "publish" ["p"] Writes SKILLS, tr!("Publish the newest version, or the one chosen"), tr!("publish");
        Retire "retire" ["x"] Writes SKILLS, tr!("Retire this skill"), tr!("retire");
        Rollback "rollback" ["u"] Writes SKILLS, tr!("Roll back to the version before, or the one chosen"), tr!("roll back");
        AddSkills "add-skills" ["+"] Writes SKILLS, tr!("Add skills from a folder or a zip"), tr!("add");
        UpgradeSkills "upgrade-skills" ["U"] Writes SKILLS, tr!("Upgrade the shipped skills that you have not edited");
    }
    tr!("Workspace") => {
        Refresh "refresh" ["R"] Writes AnyPane, tr!("Take a new snapshot of the source"), tr!("refresh");
        SwitchSync "sync" ["S"] Writes AnyPane, tr!("Switch between batch and streaming");
        Polling "polling" [] Writes AnyPane, tr!("Switch to polling");
        DropSlot "drop-slot" [] Writes AnyPane, tr!("Drop the PostgreSQL replication slot");
        Compare "compare" ["c"] Reads In(&[Snapshots]), tr!("Compare other snapshots with this one"), tr!("compare");
        Import "import" [] Writes AnyPane, tr!("Import a CSV, TSV or xlsx file into the source");
        Check "check" ["!"] Reads AnyPane, tr!("Check the workspace and list its warnings");
        VerifyAudit "verify-audit" ["c"] Reads In(&[Audit]), tr!("Verify the audit log's hash chain"), tr!("verify");
        ExportAudit "export-audit" ["w"] Reads In(&[Audit]), tr!("Write the audit log to a CSV file"), tr!("export");
        Backup "backup" [] Copies AnyPane, tr!("Back the workspace up to a folder");
        Prune "prune" [] Writes AnyPane, tr!("Delete old snapshots");
        Reset "reset" [] Writes AnyPane, tr!("Reset a mock workspace to its seed data");
    }
    tr!("Views") => {
        ShowAlerts "alerts" ["1"] Reads AnyPane, tr!("Alerts, with their candidates, trace and calls");
        ShowQueue "queue" ["2"] Reads AnyPane, tr!("What waits on a person");
        ShowOrders "orders" ["0"] Reads AnyPane, tr!("What is on its way, the most overdue first");
        ShowRuns "runs" ["3"] Reads AnyPane, tr!("Every run on record");
        ShowOverview "overview" ["9"] Reads AnyPane, tr!("The last day at a glance, and the causes of trouble");
        ShowBindings "bindings" ["4"] Reads AnyPane, tr!("What is bound to what, and its history");
        ShowSkills "skills" ["5"] Reads AnyPane, tr!("The skill registry");
        ShowNetwork "network" ["6"] Reads AnyPane, tr!("Object types, relations and rules");
        ShowSnapshots "snapshots" ["7"] Reads AnyPane, tr!("Snapshots and their differences");
        ShowAudit "audit" ["8"] Reads AnyPane, tr!("Who changed what");
        NextView "next-view" ["]"] Reads AnyPane, tr!("Next view");
        PreviousView "previous-view" ["["] Reads AnyPane, tr!("Previous view");
    }
    tr!("Moving") => {
        Down "down" ["down", "j"] Reads Everywhere, tr!("Down");
        Up "up" ["up", "k"] Reads Everywhere, tr!("Up");
        PageDown "page-down" ["pagedown", "ctrl-d"] Reads Everywhere, tr!("Down a page");
        PageUp "page-up" ["pageup", "ctrl-u"] Reads Everywhere, tr!("Up a page");
        Top "top" ["home", "g"] Reads Everywhere, tr!("To the top");
        Bottom "bottom" ["end", "G"] Reads Everywhere, tr!("To the bottom");
        Next "next" ["tab", "right", "l"] Reads Everywhere, tr!("Next pane, or next choice in a dialog"), tr!("pane");
        Previous "previous" ["shift-tab", "left", "h"] Reads Everywhere, tr!("Previous pane, or previous choice");
        Zoom "zoom" ["z"] Reads AnyPane, tr!("Give this pane the whole screen, or undo that"), tr!("zoom");
        Back "back" ["esc"] Reads Everywhere, tr!("Leave one layer: dialog, refresh, marks, filter, zoom");
    }
    tr!("Dialogs") => {
        Confirm "confirm" ["y"] Reads Dialogs, tr!("Send the call, or confirm");
        Choose "choose" ["enter"] Reads Dialogs, tr!("Press the button in focus, or close");
        Decline "decline" ["n", "q"] Reads Dialogs, tr!("Close without acting");
        EditInputs "edit-inputs" ["e"] Reads Dialogs, tr!("Edit the inputs of a previewed call");
        TakeAdvice "take-advice" ["m"] Reads Dialogs, tr!("Preview the call that the model advises");
        FollowCall "its-run" ["r"] Reads Dialogs, tr!("Go from an expanded call to its run");
        BindHere "bind-here" ["b"] Writes Dialogs, tr!("Bind a skill that would qualify, refresh, and preview again");
        RefreshHere "refresh-here" ["R"] Writes Dialogs, tr!("Take a new snapshot, and preview again");
        DropLine "drop-line" ["x"] Reads Dialogs, tr!("Leave a line out of a bulk send, or take it back in");
        Again "again" ["a"] Handles Dialogs, tr!("Preview again the lines that did not go through");
        Export "export" ["w"] Reads Dialogs, tr!("Write a report or a handover to a file");
    }
    tr!("Console") => {
        Filter "filter" ["/"] Reads AnyPane, tr!("Filter: words, field=value, !not, ~fuzzy, /regex"), tr!("filter");
        Details "details" ["."] Reads Everywhere, tr!("Show or hide formulas, JSON and near misses"), tr!("details");
        Copy "copy" ["Y"] Reads AnyPane, tr!("Copy a value of this row");
        Messages "messages" ["L"] Reads AnyPane, tr!("Show the earlier messages");
        Palette "commands" [":"] Reads AnyPane, tr!("Run a command by name"), tr!("commands");
        Help "help" ["?"] Reads AnyPane, tr!("Search the keys"), tr!("help");
        Tour "tour" ["t"] Writes AnyPane, tr!("Start the guided tour, or go on with it");
        TourBack "tour-back" ["backspace"] Reads AnyPane, tr!("Go back a chapter of the tour");
        EndTour "end-tour" ["ctrl-t"] Reads AnyPane, tr!("End the tour");
        SwitchTheme "theme" ["T"] Reads AnyPane, tr!("Switch between dark and light");
        SwitchLanguage "language" [] Reads AnyPane, tr!("Switch between English and Chinese");
        SwitchMouse "mouse" [] Reads AnyPane, tr!("Capture the mouse, or free it to select text");
        Quit "quit" ["q"] Reads AnyPane, tr!("Leave the console"), tr!("quit");
    }
}
