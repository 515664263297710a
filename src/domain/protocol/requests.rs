//! Every request, with its reply and the least role that may ask for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::route::requests;
use super::*;

requests! {
    Status {} -> super::Status, Viewer;
    /// Reads the workspace's files afresh.
    Check {} -> Vec<Problem>, Viewer;
    Network {} -> NetworkSummary, Viewer;
    /// The display name of each object type, relation and property, by its id.
    Labels {} -> BTreeMap<String, String>, Viewer;
    /// How many unresolved alerts are at each stage.
    Stages {} -> BTreeMap<String, i64>, Viewer;
    /// With its time cut into this many `stretches`, at most 500.
    Overview { stretches: usize } -> super::Overview, Viewer;
    /// For the next shift, in Markdown. `since` is a length of time, such as `8h`, or a date.
    Handover { since: String } -> String, Viewer;

    #[derive(Default)]
    Alerts {
        /// Words that must all occur. `!word` must not, `~word` is fuzzy, `/pattern` is a regex,
        /// `column=value` is exact, and `column<3` compares, as do `<=`, `>` and `>=`.
        #[serde(default)] filter: String,
        #[serde(default)] order: Sorting,
        #[serde(default)] reverse: bool,
        /// One of `Status::groupings`. Groups come whole, each in `order`.
        group: Option<String>,
        #[serde(default)] resolved_too: bool,
        /// Only those with an `attention`.
        #[serde(default)] attention: bool,
        #[serde(default)] window: Window,
        /// An alert id. If it matches but lies outside the window, the window moves to it.
        around: Option<i64>,
    } -> Page<Alert>, Viewer;
    /// For up to 500 alerts, by id.
    Outlooks { alerts: Vec<i64> } -> Vec<Outlook>, Viewer;
    NotEvaluated { #[serde(default)] window: Window } -> Vec<super::NotEvaluated>, Viewer;
    /// Each of these three acts on all unresolved alerts of the instance; `None` clears.
    Assign { target: Target, owner: Option<String> } -> Vec<Alert>, Dispatcher;
    Note { target: Target, note: Option<String> } -> Vec<Alert>, Dispatcher;
    Snooze { target: Target, span: Option<Duration> } -> Vec<Alert>, Dispatcher;
    /// Says that the data shows the action that the instance awaits.
    MarkSeen { target: Target, reason: Option<String> } -> Vec<Alert>, Dispatcher;

    Candidates { target: Target, at: Option<i64> } -> CandidateSet, Viewer;
    Neighbourhood { target: Target } -> super::Neighbourhood, Viewer;
    Preview { target: Target, skill: Option<String>, #[serde(default)] set: Vec<(String, String)> } -> super::Preview, Viewer;
    /// What the model would do. It costs tokens, and nothing is stored or sent.
    Advise { target: Target } -> ModelAdvice, Dispatcher;
    /// The instances that `run --all` works on, most pressing first.
    Workload { #[serde(default)] again: bool } -> Vec<Target>, Viewer;
    /// It goes on to its end even if the asker stops waiting.
    #[derive(Default)]
    Run {
        target: Target,
        #[serde(default)] again: bool,
        #[serde(default)] dry_run: bool,
        skill: Option<String>,
        #[serde(default)] set: Vec<(String, String)>,
        /// A preview's fingerprint.
        expect: Option<String>,
        /// With `expect`: the person has decided, so no model is asked.
        #[serde(default)] decided: bool,
        /// With `decided`: what they were advised, for the record.
        advice: Option<Box<ModelAdvice>>,
        /// With `again`: the run that the person saw. If a later one has acted, this one is skipped.
        after: Option<i64>,
        /// It came off a list of alerts: if they have resolved since, skip it rather than open a manual one.
        /// With no `expect` either, no person has looked at it, so the holds apply.
        #[serde(default)] alerted: bool,
    } -> RunRecord, Dispatcher;
    /// Sorts `targets`, or else the workload, by the calls that they would share. The order is kept.
    #[derive(Default)]
    Bundles { targets: Option<Vec<Target>>, #[serde(default)] again: bool, skill: Option<String> } -> Vec<Bundle>, Viewer;
    /// As `Run` for each, but those that agree on their skill's `group` share one call.
    RunTogether { runs: Vec<Run> } -> Vec<RunRecord>, Dispatcher;
    /// As `RunTogether` for each bundle in turn, with up to `jobs` calls out at once. It answers after
    /// about half a second, for the bundles that it got to; ask again for the rest.
    RunBundles { bundles: Vec<Vec<Run>>, jobs: usize } -> Vec<Vec<RunRecord>>, Dispatcher;
    /// Newest first; with `after`, those with a higher id, oldest first.
    /// `since` is a length of time, such as `7d`, or a date.
    #[derive(Default)]
    Runs { target: Option<Target>, run: Option<i64>, #[serde(default)] waiting: bool, since: Option<String>, after: Option<i64>, #[serde(default)] window: Window } -> Vec<RunRecord>, Viewer;
    /// What was sent, oldest first. `after` is the `at` and `run` of the last one of the page before.
    #[derive(Default)]
    Report { since: Option<String>, after: Option<(Time, i64)>, #[serde(default)] window: Window } -> Vec<SentRun>, Viewer;
    /// The same, summed by `day`, `skill`, `backend`, `actor` or a property.
    Totals { since: Option<String>, by: String } -> Vec<Total>, Viewer;
    /// Either of them, as CSV that is safe to open in a spreadsheet.
    ReportCsv { since: Option<String>, by: Option<String> } -> String, Viewer;
    /// The same as a workbook, in base64.
    ReportXlsx { since: Option<String>, by: Option<String> } -> String, Viewer;
    /// Past decisions, oldest first, beside what would be decided today. It sends nothing, and answers
    /// a page at a time: ask again with `after` set to its `next`. `since` is 30 days by default.
    /// A viewer spends no tokens, and so gets the built-in policy.
    #[derive(Default)]
    Replay { since: Option<String>, newest: Option<u32>, #[serde(default)] built_in: bool, after: Option<i64> } -> ReplayPage, Viewer;
    /// What the `rows` of a dry run of `Bind` or `Undo` would have changed over the last 90 days.
    ReplayRebinding { rows: Vec<Rebinding> } -> ReplayTotals, Viewer;
    /// The budgets that these would pass together.
    Afford { lines: Vec<Planned> } -> Sums, Viewer;

    /// The most overdue first. Those that are over come only with `all`. The filter has the syntax
    /// of `Alerts::filter`.
    #[derive(Default)]
    Orders { target: Option<Target>, #[serde(default)] all: bool, #[serde(default)] filter: String, #[serde(default)] group: OrderGrouping, #[serde(default)] window: Window } -> Page<OrderRecord>, Viewer;
    /// `run` placed the order. An amendment takes `set`, and a chase may take a new `due` date.
    /// With `by_hand`, it is only recorded.
    ChangeOrder {
        run: i64,
        change: ChangeKind,
        #[serde(default)] set: Vec<(String, String)>,
        due: Option<String>,
        reason: Option<String>,
        #[serde(default)] by_hand: bool,
        #[serde(default)] dry_run: bool,
        /// A dry run's fingerprint.
        expect: Option<String>,
    } -> OrderChange, Dispatcher;
    /// Records an order that was placed some other way.
    AddOrder { target: Target, qty: Amount, number: String, due: Option<String>, supplier: Option<String>, reason: Option<String> } -> OrderRecord, Dispatcher;
    /// The skill that would rush an instance's next order. One that is bound to it comes first.
    /// It is an error to name an `order` that is not the next.
    RushSkill { target: Target, order: Option<i64> } -> Option<String>, Viewer;

    /// The parts that will be short, in the horizon or `within` so many days. The soonest come first.
    #[derive(Default)]
    Ahead { within: Option<u32>, #[serde(default)] window: Window } -> Shortages, Viewer;
    /// One part's movements, and what it would stop.
    Forecast { target: Target } -> super::Forecast, Viewer;

    /// All that needs a person, the most pressing first.
    Queue { #[serde(default)] window: Window } -> Vec<Waiting>, Viewer;
    /// With `shown`, the `ended_at` that the person saw: it is refused if the run has gone on since.
    Approve { run: i64, reason: Option<String>, shown: Option<Time> } -> RunRecord, Operator;
    /// As `Approve` for each, but those that agree on their skill's `group` go as one order.
    ApproveTogether { runs: Vec<Approve> } -> Vec<RunRecord>, Operator;
    /// Opens the alerts of runs that wait only for a budget which has room again.
    Requeue {} -> usize, Dispatcher;
    Reject { run: i64, reason: Option<String> } -> RunRecord, Operator;
    /// Resends an `unknown` call, or starts afresh after `failed` or, with `set`, `needs_input`.
    /// A plan goes on from the node that stopped, and may take corrected `files`.
    Retry { run: i64, #[serde(default)] files: Vec<GivenFile>, #[serde(default)] set: Vec<(String, String)> } -> RunRecord, Dispatcher;
    /// The inputs that a person set for a run, for previewing its retry. It fails once that alert is over.
    SetByHand { run: i64 } -> Vec<(String, String)>, Viewer;
    /// `reply` stands for the one that was lost, where later steps read it.
    Settle { run: i64, done: bool, reason: Option<String>, reply: Option<serde_json::Value> } -> RunRecord, Dispatcher;
    /// Stops a run that has not passed the gate. With no run: every model run of this process, and every run that it has not begun, for good.
    Cancel { run: Option<i64> } -> (), Dispatcher;
    Prompt {} -> super::Prompt, Viewer;
    /// The tools for an outside agent, and one call of one. `agent` is what it calls itself.
    Tools {} -> Vec<ToolSpec>, Viewer;
    UseTool { name: String, #[serde(default)] arguments: Fields, #[serde(default)] agent: String } -> Value, Viewer;
    Trace { run: i64 } -> Vec<TraceEvent>, Viewer;
    /// Newest first; with `after`, those with a higher id, oldest first.
    #[derive(Default)]
    Calls { run: Option<i64>, after: Option<i64>, #[serde(default)] window: Window } -> Vec<CallRecord>, Viewer;
    Pause { paused: bool } -> DispatchStatus, Operator;
    /// One pass of automatic dispatch, within its limits.
    Dispatch {} -> Vec<RunRecord>, Operator;

    /// Instances of a bindable type (the first, if none is named) in the snapshot, by key.
    /// The filter has the syntax of `Alerts::filter`.
    Bindings { object_type: Option<String>, #[serde(default)] filter: String, #[serde(default)] window: Window } -> Page<BindingRow>, Viewer;
    /// In the order that they are tried.
    StandingRoutes {} -> Vec<StandingRoute>, Viewer;
    /// One instance's skills in the source as it is now.
    Binding { target: Target } -> Vec<String>, Viewer;
    /// No skills unbinds.
    Bind {
        selection: Selection,
        skills: Vec<String>,
        reason: Option<String>,
        /// Keys with the skills that the operator saw. Nothing is written if a row to be changed
        /// differs from its entry or has none.
        expect: Option<Vec<(String, Vec<String>)>>,
        #[serde(default)] dry_run: bool,
    } -> BindReport, Operator;
    Undo { change: i64, reason: Option<String>, #[serde(default)] dry_run: bool } -> BindReport, Operator;
    /// Newest first.
    Changes { target: Option<Target>, #[serde(default)] window: Window } -> Vec<BindingChange>, Viewer;
    /// Newest first.
    Audit { #[serde(default)] window: Window } -> Vec<AuditEntry>, Viewer;
    /// The whole log, oldest first, as CSV that is safe to open in a spreadsheet.
    AuditCsv {} -> String, Viewer;
    VerifyAudit {} -> AuditCheck, Viewer;

    Skills {} -> Vec<SkillSummary>, Viewer;
    Skill { skill: String, version: Option<String> } -> SkillDetail, Viewer;
    /// Up to `limit` skills, or 10; then their producers, for as many tokens as `related` gives.
    SearchSkills { text: String, limit: Option<usize>, related: Option<u64>, #[serde(default)] conditions: SkillConditions } -> SkillSearch, Viewer;
    EvaluateSearch { queries: Vec<LabelledQuery> } -> SearchQuality, Operator;
    /// From a skill folder, a folder of them, or a zip.
    AddSkills {
        path: PathBuf,
        /// The zip in base64. Over HTTP it is required, and `path` is only its name.
        content: Option<String>,
        #[serde(default)] publish: bool,
    } -> Vec<SkillChange>, Operator;
    /// The newest version, unless one is named.
    Publish { skill: String, version: Option<String> } -> SkillChange, Operator;
    /// What `Publish` would change or, with `back`, `Rollback`.
    ReleasePreview { skill: String, version: Option<String>, #[serde(default)] back: bool } -> super::ReleasePreview, Viewer;
    Retire { skill: String } -> SkillChange, Operator;
    /// To the version published before the current one, unless one is named.
    Rollback { skill: String, version: Option<String> } -> SkillChange, Operator;
    /// Takes this release's version of each shipped skill that was not edited, or only of those named.
    UpgradeSkills { #[serde(default)] skills: Vec<String>, #[serde(default)] dry_run: bool } -> Vec<SkillUpgrade>, Operator;

    /// Sends `Notice::Progress`. Dropping the request cancels it, and the last snapshot stays in use.
    Build {} -> BuildReport, Operator;
    /// For every process of the workspace, until the config's own mode is edited.
    SwitchSync { streaming: bool, #[serde(default)] polling: bool } -> SyncMode, Operator;
    /// PostgreSQL's replication slot. The answer is whether there was one.
    DropSlot {} -> bool, Operator;
    /// Newest first.
    Snapshots { #[serde(default)] window: Window } -> Vec<SnapshotSummary>, Viewer;
    /// What differs from the version before, or from `since`.
    Differences { snapshot: i64, since: Option<i64>, limit: i64 } -> Vec<RowChange>, Viewer;
    /// Sends `Notice::Progress`.
    #[derive(Default)]
    Import {
        path: PathBuf,
        /// The file in base64. Over HTTP it is required, and `path` is only its name.
        content: Option<String>,
        table: String,
        /// Header, then column.
        #[serde(default)] map: Vec<(String, String)>,
        encoding: Option<String>,
        decimal: Option<DecimalMark>,
        sheet: Option<String>,
        /// `now` or a time: the file shows every call that was sent before then.
        as_of: Option<String>,
        #[serde(default)] dry_run: bool,
        quotes: Option<Quotes>,
        /// What a lone dash means in a column of numbers.
        dash: Option<Dash>,
        /// Columns that add up over the rows of one key.
        #[serde(default)] sum: Vec<String>,
        /// Columns that become 0 in the rows that the file lacks.
        #[serde(default)] zero_absent: Vec<String>,
        #[serde(default)] remove_absent: bool,
        /// Keys that look like a known one, a total or a note are new rows.
        #[serde(default)] new_keys: bool,
        #[serde(default)] keep_totals: bool,
        /// Rows that may be totals are left out.
        #[serde(default)] skip_totals: bool,
        /// With `content`: when the file was last written. Without this, it counts as new.
        modified: Option<Time>,
        /// Column, then its value in every row. Only known rows with that value can be absent.
        #[serde(default)] set: Vec<(String, String)>,
        /// The headers of columns to leave out.
        #[serde(default)] skip: Vec<String>,
        dates: Option<DateOrder>,
        blank: Option<Blank>,
        hidden: Option<Hidden>,
        /// Signs or codes of other currencies, whose sums are taken unconverted.
        #[serde(default)] currency: Vec<String>,
        #[serde(default)] keep_absent: bool,
        /// Absent rows are zeroed or removed even where the file seems to cover only a part of the table.
        #[serde(default)] whole_table: bool,
        /// It may overwrite the figures of a newer file.
        #[serde(default)] older: bool,
        #[serde(default)] short_last_line: bool,
        #[serde(default)] trust_formulas: bool,
        /// With `as_of`: columns that the file lacks, and that are up to date in the table.
        #[serde(default)] unchanged: Vec<String>,
    } -> ImportReport, Operator;
    /// Over HTTP, `folder` is a name in the server's `.signalbox/backups`.
    Backup { folder: PathBuf } -> BackupReport, Operator;
    /// Keeps the newest `keep` snapshots, and each that a run refers to.
    Prune { keep: usize } -> PruneReport, Operator;
    /// Back to the seed data with an empty record, if `Status::resettable`.
    Reset {} -> BuildReport, Operator;

    /// For no instance, so with no outside effect.
    RunSkill { skill: String, #[serde(default)] set: Vec<(String, String)>, #[serde(default)] files: Vec<GivenFile> } -> RunRecord, Dispatcher;
    PlanOf { run: i64 } -> Option<Plan>, Viewer;
    /// In base64.
    ArtifactContent { digest: String } -> String, Viewer;
    Edges { skill: String } -> Vec<Edge>, Viewer;
    Compare { skill: String, cases: Vec<Case> } -> Vec<Comparison>, Operator;

    Assistants {} -> Vec<AssistantSummary>, Viewer;
    /// `about` is what the person has selected. `new` starts another conversation.
    Question { text: String, agent: Option<String>, about: Option<Target>, #[serde(default)] new: bool, #[serde(default)] files: Vec<GivenFile> } -> Turn, Dispatcher;
    /// The asker's own, oldest first.
    Conversation { agent: Option<String> } -> Vec<Turn>, Viewer;
    AssistantNotes { agent: Option<String> } -> Vec<AssistantNote>, Viewer;
    Remember { agent: Option<String>, note: String } -> AssistantNote, Dispatcher;
    Forget { id: i64 } -> AssistantNote, Dispatcher;

    /// Up to 1,000 events past the id `after`. With none, it only says where the log ends.
    Events { after: Option<i64>, limit: Option<i64> } -> EventPage, Viewer;
    Tallies {} -> super::Tallies, Viewer;
    /// Raises and resolves alerts from another system.
    Raise { alerts: Vec<OutsideAlert> } -> Intake, Alerter;
    AddToken { name: String, role: Role } -> TokenSummary, Owner;
    Tokens {} -> Vec<TokenSummary>, Owner;
    RevokeToken { name: String } -> TokenSummary, Owner;
    /// From SQLite into PostgreSQL.
    MoveState { url: String } -> MoveReport, Owner;
}

impl ask::Preview {
    /// With the skill that would be chosen, and no input set by hand.
    pub fn of(target: Target) -> Self {
        Self { target, skill: None, set: Vec::new() }
    }
}

impl ask::ChangeOrder {
    pub fn of(run: i64, change: ChangeKind) -> Self {
        let (set, due, reason, by_hand, dry_run, expect) = Default::default();
        Self { run, change, set, due, reason, by_hand, dry_run, expect }
    }
}

impl ask::Bind {
    /// With no reason, and whatever the instances are bound to now.
    pub fn of(selection: Selection, skills: Vec<String>) -> Self {
        Self { selection, skills, reason: None, expect: None, dry_run: false }
    }
}

impl Request {
    /// The route's own, but for the two whose arguments can ask for more.
    pub fn role(&self) -> Role {
        match self {
            Self::UseTool(call) if tools::writes(&call.name) => Role::Dispatcher,
            Self::Cancel(ask::Cancel { run: None }) => Role::Owner,
            _ => self.route().role,
        }
    }

    /// A read-only engine serves only these.
    pub fn only_reads(&self) -> bool {
        match self {
            Self::Bind(bind) => bind.dry_run,
            Self::Undo(undo) => undo.dry_run,
            Self::ChangeOrder(change) => change.dry_run,
            Self::Import(import) => import.dry_run,
            Self::UpgradeSkills(upgrade) => upgrade.dry_run,
            Self::Backup(_) | Self::Tokens(_) | Self::EvaluateSearch(_) => true,
            _ => self.role() == Role::Viewer,
        }
    }

    /// False for those that must work where no snapshot can be taken, or at once.
    pub fn needs_snapshot(&self) -> bool {
        use Request::*;
        // A first `build` is itself snapshot 1.
        !matches!(self, Build(_) | Check(_) | SwitchSync(_) | DropSlot(_) | Cancel(_) | Events(_))
            && self.role() != Role::Owner
    }
}

impl ask::Run {
    /// A person has confirmed this very call.
    pub fn is_decided(&self) -> bool {
        self.decided && self.expect.is_some()
    }

    /// It asks for the alert to be handled, and for nothing in particular.
    pub fn is_plain(&self) -> bool {
        !self.again
            && !self.dry_run
            && self.skill.is_none()
            && self.set.is_empty()
            && self.expect.is_none()
    }
}
