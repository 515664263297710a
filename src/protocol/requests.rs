//! Every request, with its reply and whether it changes anything.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::*;

/// A request that knows the type of its reply.
pub trait Ask: Into<Request> {
    type Answer;

    fn answer(reply: Reply) -> Option<Self::Answer>;
}

/// Declares each request's struct in [`ask`], and its place in [`Request`] and [`Reply`].
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty),* $(,)? } -> $answer:ty;)+) => {
        pub mod ask {
            use super::*;
            $(
                $(#[$doc])*
                #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
                pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }
            )+
        }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Request { $($name(ask::$name),)+ }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Reply { $($name(Box<$answer>),)+ }

        $(
            impl From<ask::$name> for Request {
                fn from(request: ask::$name) -> Self {
                    Self::$name(request)
                }
            }

            impl Ask for ask::$name {
                type Answer = $answer;

                fn answer(reply: Reply) -> Option<$answer> {
                    match reply {
                        Reply::$name(answer) => Some(*answer),
                        _ => None,
                    }
                }
            }
        )+
    };
}

requests! {
    Status {} -> super::Status;
    /// Reads the workspace's files afresh.
    Check {} -> Vec<Problem>;
    Network {} -> NetworkSummary;

    #[derive(Default)]
    Alerts {
        /// Words that must all occur. `!word` must not, `~word` is fuzzy, `/pattern` is a regex.
        filter: String,
        order: AlertOrder,
        reverse: bool,
        /// One of `Status::groupings`. Groups come whole, each in `order`.
        group: Option<String>,
        resolved_too: bool,
        window: Window,
        /// An alert id. If it matches but lies outside the window, the window moves to it.
        around: Option<i64>,
    } -> Page<Alert>;
    NotEvaluated { window: Window } -> Vec<super::NotEvaluated>;
    /// Each of these three acts on all unresolved alerts of the instance; `None` clears.
    Assign { target: Target, owner: Option<String> } -> Vec<Alert>;
    Note { target: Target, note: Option<String> } -> Vec<Alert>;
    Snooze { target: Target, span: Option<Duration> } -> Vec<Alert>;

    Candidates { target: Target, at: Option<i64> } -> CandidateSet;
    Neighbourhood { target: Target } -> super::Neighbourhood;
    Preview { target: Target, skill: Option<String>, set: Vec<(String, String)> } -> super::Preview;
    /// The instances that `run --all` works on, most pressing first.
    Workload { again: bool } -> Vec<Target>;
    /// It goes on to its end even if the asker stops waiting.
    #[derive(Default)]
    Run {
        target: Target,
        again: bool,
        dry_run: bool,
        skill: Option<String>,
        set: Vec<(String, String)>,
        /// A preview's fingerprint.
        expect: Option<String>,
        /// With `again`: the run that the person saw. If a later one has acted, this one is skipped.
        after: Option<i64>,
        /// It came off a list of alerts: if they have resolved since, skip it rather than open a manual one.
        alerted: bool,
    } -> RunRecord;
    /// Newest first.
    #[derive(Default)]
    Runs { target: Option<Target>, run: Option<i64>, waiting: bool, window: Window } -> Vec<RunRecord>;
    Approve { run: i64, reason: Option<String> } -> RunRecord;
    Reject { run: i64, reason: Option<String> } -> RunRecord;
    /// Resends an `unknown` call, or starts afresh after `failed` or, with `set`, `needs_input`.
    Retry { run: i64, set: Vec<(String, String)> } -> RunRecord;
    /// The inputs that a person set for a run, for previewing its retry. It fails once that alert is over.
    SetByHand { run: i64 } -> Vec<(String, String)>;
    Settle { run: i64, done: bool, reason: Option<String> } -> RunRecord;
    /// Stops a run that has not passed the gate. With no run: every model run of this process, for good.
    Cancel { run: Option<i64> } -> ();
    Prompt {} -> super::Prompt;
    /// The tools for an outside agent, and one call of one. `agent` is what it calls itself.
    Tools {} -> Vec<ToolSpec>;
    UseTool { name: String, arguments: Fields, agent: String } -> Value;
    Trace { run: i64 } -> Vec<TraceEvent>;
    /// Newest first.
    Calls { run: Option<i64>, window: Window } -> Vec<CallRecord>;
    Pause { paused: bool } -> DispatchStatus;
    /// One pass of automatic dispatch, within its limits.
    Dispatch {} -> Vec<RunRecord>;

    /// Instances of a bindable type (the first, if none is named) in the snapshot, by key.
    /// The filter has the syntax of `Alerts::filter`.
    Bindings { object_type: Option<String>, filter: String, window: Window } -> Page<BindingRow>;
    /// One instance's skills in the source as it is now.
    Binding { target: Target } -> Vec<String>;
    /// No skills unbinds.
    Bind {
        selection: Selection,
        skills: Vec<String>,
        reason: Option<String>,
        /// Keys with the skills that the operator saw. Nothing is written if a row to be changed
        /// differs from its entry or has none.
        expect: Option<Vec<(String, Vec<String>)>>,
        dry_run: bool,
    } -> BindReport;
    Undo { change: i64, reason: Option<String>, dry_run: bool } -> BindReport;
    /// Newest first.
    Changes { target: Option<Target>, window: Window } -> Vec<BindingChange>;
    /// Newest first.
    Audit { window: Window } -> Vec<AuditEntry>;
    /// The whole log, oldest first, as CSV that is safe to open in a spreadsheet.
    AuditCsv {} -> String;
    VerifyAudit {} -> AuditCheck;

    Skills {} -> Vec<SkillSummary>;
    Skill { skill: String, version: Option<String> } -> SkillDetail;
    /// From a skill folder, a folder of them, or a zip.
    AddSkills { path: PathBuf, publish: bool } -> Vec<SkillChange>;
    /// The newest version, unless one is named.
    Publish { skill: String, version: Option<String> } -> SkillChange;
    Retire { skill: String } -> SkillChange;
    /// To the version published before the current one, unless one is named.
    Rollback { skill: String, version: Option<String> } -> SkillChange;

    /// Sends `Notice::Progress`. Dropping the request cancels it, and the last snapshot stays in use.
    Build {} -> BuildReport;
    /// For every process of the workspace, until the config's own mode is edited.
    SwitchSync { streaming: bool } -> SyncMode;
    /// PostgreSQL's replication slot. The answer is whether there was one.
    DropSlot {} -> bool;
    /// Newest first.
    Snapshots { window: Window } -> Vec<SnapshotSummary>;
    /// What differs from the version before, or from `since`.
    Differences { snapshot: i64, since: Option<i64>, limit: i64 } -> Vec<RowChange>;
    /// Sends `Notice::Progress`.
    #[derive(Default)]
    Import {
        path: PathBuf,
        table: String,
        /// Header, then column.
        map: Vec<(String, String)>,
        encoding: Option<String>,
        decimal: Option<DecimalMark>,
        sheet: Option<String>,
        dry_run: bool,
    } -> ImportReport;
    Backup { folder: PathBuf } -> BackupReport;
    /// Keeps the newest `keep` snapshots, and each that a run refers to.
    Prune { keep: usize } -> PruneReport;
    /// Back to the seed data with an empty record, if `Status::resettable`.
    Reset {} -> BuildReport;
}

impl Request {
    /// A read-only engine serves only these. A request that is not listed counts as a write.
    pub fn only_reads(&self) -> bool {
        match self {
            Self::Bind(bind) => bind.dry_run,
            Self::Undo(undo) => undo.dry_run,
            Self::Import(import) => import.dry_run,
            Self::UseTool(call) => call.name != EXECUTE_SKILL,
            _ => matches!(
                self,
                Self::Status(_)
                    | Self::Check(_)
                    | Self::Network(_)
                    | Self::Alerts(_)
                    | Self::NotEvaluated(_)
                    | Self::Candidates(_)
                    | Self::Neighbourhood(_)
                    | Self::Preview(_)
                    | Self::Workload(_)
                    | Self::Runs(_)
                    | Self::SetByHand(_)
                    | Self::Prompt(_)
                    | Self::Tools(_)
                    | Self::Trace(_)
                    | Self::Calls(_)
                    | Self::Bindings(_)
                    | Self::Binding(_)
                    | Self::Changes(_)
                    | Self::Audit(_)
                    | Self::AuditCsv(_)
                    | Self::VerifyAudit(_)
                    | Self::Skills(_)
                    | Self::Skill(_)
                    | Self::Snapshots(_)
                    | Self::Differences(_)
                    | Self::Backup(_)
            ),
        }
    }
}
