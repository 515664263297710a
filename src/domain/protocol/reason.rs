//! Why a run ended as it did: a code with its values, and the words for each.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::words::{Text, ToText, text};

/// Declares each reason once: its code, its values and its words. Codes and values are stored, so
/// they never change.
macro_rules! reasons {
    ($($name:ident $({ $($field:ident: $kind:ty),+ })? = $code:literal, $words:expr;)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Reason {
            $(#[serde(rename = $code)] $name $({ $($field: $kind),+ })?,)+
            /// Another reason, with a sentence after it.
            #[serde(rename = "remarked")]
            Remarked { reason: Box<Reason>, remark: Text },
        }

        impl Reason {
            pub fn code(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => $code,)+
                    Self::Remarked { reason, .. } => reason.code(),
                }
            }
        }

        impl ToText for Reason {
            fn to_text(&self) -> Text {
                match self {
                    $(Self::$name $({ $($field),+ })? => $words,)+
                    Self::Remarked { reason, remark } => reason.to_text().and(remark.clone()),
                }
            }
        }
    };
}

reasons! {
    // Another run stands in the way.
    InHand { run: i64 } = "in_hand", text!("Run {run} has it in hand.", run);
    InDoubt { run: i64 } = "in_doubt",
        text!("The outcome of run {run} is unknown; it waits to be retried or settled.", run);
    PartlyDone { run: i64 } = "partly_done",
        text!("Run {run} is partly done; it waits to be retried or settled.", run);
    AwaitsInput { run: i64 } = "awaits_input", text!("Run {run} waits for an input.", run);
    AwaitsApproval { run: i64 } = "awaits_approval", text!("Run {run} waits for approval.", run);
    Handled { run: i64 } = "already_handled", text!("Already handled by run {run}.", run);
    Replaced { run: i64 } = "replaced", text!("Run {run} took its place; nothing was sent.", run);
    AlertResolved = "alert_resolved", text!("Its alert has resolved.");
    Withdrawn = "withdrawn",
        text!("Its alert resolved while it waited, so it no longer applies; nothing was sent.");

    // No person is looking.
    Held { why: Text } = "held", text!("Nothing is sent unless a person asks for it: {why}.", why);
    NotEvaluated = "not_evaluated",
        text!("Its rule cannot judge the row; `alerts --not-evaluated` says why.");

    LeftToPeople { run: i64 } = "left_to_people",
        text!("Run {run} cancelled its order, so only a person orders it again.", run);
    LeftByAgent { run: i64 } = "left_by_agent",
        text!("Run {run} left it to a person, so only a person takes it up.", run);

    // Orders.
    NotCounted { run: i64 } = "not_counted", text!(
        "The order of run {run} is not in the data yet, and this skill does not count it.",
        run
    );
    UnderMinimum { why: Text } = "under_minimum", why.clone();
    BudgetHasRoom = "budget_has_room",
        text!("The budget has room again, so a new run takes its place; nothing was sent.");
    ByHand { actor: String } = "by_hand", text!("Recorded by {actor}; nothing was sent.", actor);

    // The gate.
    NothingBound { key: String } = "nothing_bound",
        text!("No skill is bound to {key}; bind one, then take a new snapshot.", key);
    NoCandidate { why: Text } = "no_candidate", why.clone();
    NetworkChanged { version: i64 } = "network_changed", text!(
        "The network in bkn/ is not the one that snapshot {version} was taken for; take a new \
         snapshot.",
        version
    );
    Gone { key: String } = "gone", text!("{key} is no longer in the data.", key);
    NotBound { skill: String, key: String } = "not_bound",
        text!("{skill} is not bound to {key}, so it is not a candidate.", skill, key);
    Excluded { skill: String, key: String, why: Text } = "excluded",
        text!("{skill} is excluded for {key}: {reason}", skill, key, reason = why);
    OtherVersion = "other_version", text!("Another version of the skill has been published since.");
    CannotRun { why: Text } = "cannot_run", why.clone();
    BadInput { why: Text } = "bad_input", why.clone();
    BadCall { why: Text } = "bad_call", why.clone();
    PrepareFailed { why: Text } = "prepare_failed", why.clone();
    NeedsInput { names: Vec<String> } = "needs_input",
        text!("It needs a value for {names}.", names = names.join(", "));
    NeedsApproval { why: Text } = "needs_approval", why.clone();
    OverBudget { why: Text } = "over_budget", why.clone();
    NotAsPreviewed = "not_as_previewed",
        text!("The call is no longer the one that was previewed; nothing was sent.");
    GroundsChanged = "grounds_changed",
        text!("The skill, the binding or the data changed after approval was asked for.");
    ApprovalVoid { reason: Box<Reason> } = "approval_void",
        text!("The approval no longer applies, and nothing was sent. {reason}", reason);
    Overtaken = "overtaken", text!("The snapshot or the skill changed just now.");
    SourceChanged { changes: String } = "source_changed", text!(
        "The source has changed since the snapshot: {changes}. Nothing was sent; take a new snapshot.",
        changes
    );
    NeedHasFallen { why: Text } = "need_has_fallen",
        text!("The source now shows less need than this order was begun for: {why}", why);
    Outdated { why: Text } = "outdated",
        text!("The data has changed since the call was worked out: {why}", why);
    RecheckFailed { why: Text } = "recheck_failed",
        text!("The source could not be read again, so nothing was sent: {why}.", why);
    Reserved { key: String, amount: String } = "reserved",
        text!("Other runs have reserved too much of {key} for {amount} more.", key, amount);
    Previewed { method: String, path: String, body: Value } = "previewed",
        text!("Not sent: {method} {path} {body}", method, path, body);

    // A call that may not go out, or not again.
    AddressChanged { backend: String, address: String } = "address_changed",
        text!("The call went to {address}, and {backend} no longer points there.", address, backend);
    NotIdempotent { backend: String } = "not_idempotent",
        text!("The backend {backend} is not `idempotent`, so it might act twice.", backend);
    OnlyByHand = "only_by_hand", text!("By now, only a person may send it again.");
    NotRepeated = "not_repeated",
        text!("An earlier call did land, or may have, so this one is not made.");
    ReplyMissing { step: String, earlier: String } = "reply_missing", text!(
        "The step {step} reads the reply to {earlier}, which was lost. Give it with `settle --done \
         --reply JSON`, and then retry.",
        step,
        earlier
    );
    NoReplyIsMissing = "no_reply_is_missing",
        text!("No call of the run lacks its reply, so there is none to give.");
    OtherCall = "other_call", text!("A retry must repeat the calls of the first attempt exactly.");

    // What came of the work.
    Done { held: usize, total: usize } = "done",
        text!("Done; {held} of {total} checks hold.", held, total);
    NoChecks = "no_checks", text!("Done; the contract has no checks.");
    Undecided { count: usize, total: usize } = "undecided",
        text!("Done; {count} of {total} checks could not decide.", count, total);
    AwaitsErpApproval { backend: String } = "awaits_erp_approval",
        text!("It is placed, and waits for approval in {backend}.", backend);
    NoEffect { backend: String, what: Text } = "no_effect",
        text!("The call to {backend} had no effect: {what}.", backend, what);
    MayHaveLanded { backend: String, what: Text } = "may_have_landed",
        text!("The call to {backend} may have landed: {what}.", backend, what);
    StepRefused { step: String, backend: String, what: Text } = "step_refused",
        text!("The earlier steps stand, and {backend} refused the step {step}: {what}.", backend, step, what);
    StepNotTaken { step: String, backend: String, what: Text } = "step_not_taken",
        text!("The earlier steps stand, and {backend} could not take the step {step}: {what}.", backend, step, what);
    NotFoundYet { backend: String, after: String } = "not_found_yet", text!(
        "{backend} does not show the call yet. It may be on its way for {after}, and is then looked up again.",
        backend,
        after
    );
    NotFound { backend: String } = "not_found", text!(
        "{backend} does not show the call, though it may still be working on it.",
        backend
    );
    ReadsAsError { backend: String, what: Text } = "reads_as_error",
        text!("The reply of {backend} reads as an error, and no check decides: {what}.", backend, what);
    LookupFailed { backend: String, what: Text } = "lookup_failed",
        text!("The call could not be looked up in {backend}: {what}.", backend, what);
    CheckFalse { check: String } = "check_false",
        text!("The call was accepted, but the check {check} is false.", check);
    CheckUndecided { check: String } = "check_undecided",
        text!("The call was accepted, but the check {check} cannot be worked out.", check);
    CheckFalseUncalled { check: String } = "check_false_uncalled",
        text!("Nothing was called, and the check {check} is false.", check);
    PartlyRefused = "partly_refused", text!("It may be only partly done, and no check decided.");
    ScriptFailed { why: Text } = "script_failed",
        text!("The script failed, with no effect: {why}.", why);
    ScriptFailedAfterCall { why: Text } = "script_failed_after_call",
        text!("The script failed after a call: {why}.", why);
    AcceptedLate { call: String } = "accepted_late",
        text!("The backend did accept the call, and its reply came late: {call}.", call);

    // Plans.
    PlanCannotStart { why: Text } = "plan_cannot_start", why.clone();
    PlanStopped { node: String, why: Text } = "plan_stopped",
        text!("The plan stopped at {node}: {reason}", node, reason = why);
    PlanDone { nodes: Text } = "plan_done", text!("Done: {nodes}.", nodes);
    NoNodeApplies = "no_node_applies", text!("No node of the plan applies.");
    PlanChecksFailed = "plan_checks_failed",
        text!("Its nodes are done, and the plan's own checks did not all hold.");

    // Models.
    ModelWrote = "model_wrote", text!("A model wrote it.");
    ModelFailed { cause: Text } = "model_failed",
        text!("The model did not finish: {cause}.", cause);
    ModelRefused { why: Text } = "model_refused",
        text!("The model's call was refused: {why}.", why);
    Declined { why: String } = "declined",
        text!("Declined, and left to a person: “{why}”", why);
    ModelDidNothing = "model_did_nothing",
        text!("The model ended without executing a skill, so nothing was done.");

    // People, and processes that stop.
    Rejected { actor: String } = "rejected", text!("Rejected by {actor}; nothing was sent.", actor);
    Cancelled { actor: String } = "cancelled", text!("Cancelled by {actor}.", actor);
    SettledDone { actor: String } = "settled_done", text!("Settled as done by {actor}.", actor);
    SettledNotDone { actor: String } = "settled_not_done",
        text!("Settled as not done by {actor}.", actor);
    Interrupted = "interrupted", text!("Signalbox was stopped before the model had decided.");
    ProcessDied = "process_died", text!("Its process died.");
    NotRecorded = "not_recorded", text!("Its process could not put its end on record.");
    Prose { text: String } = "prose", text.as_str().into();
    Error { error: Text } = "error", text!("It stopped on an error: {error}.", error);
}

impl Reason {
    /// Without its remarks.
    pub fn bare(&self) -> &Self {
        if let Self::Remarked { reason, .. } = self { reason.bare() } else { self }
    }

    /// A lookup left the doubt as it was.
    pub fn is_no_news(&self) -> bool {
        matches!(
            self.bare(),
            Self::NotFoundYet { .. } | Self::NotFound { .. } | Self::LookupFailed { .. }
        )
    }

    /// A model or an outside agent would not act, in so many words or by doing nothing.
    pub fn is_declined(&self) -> bool {
        matches!(self.bare(), Self::Declined { .. } | Self::ModelDidNothing)
    }

    pub fn and(self, remark: impl Into<Text>) -> Self {
        let remark = remark.into();
        if remark.is_empty() { self } else { Self::Remarked { reason: Box::new(self), remark } }
    }
}

impl From<Reason> for Text {
    fn from(reason: Reason) -> Self {
        reason.to_text()
    }
}
