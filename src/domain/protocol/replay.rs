//! Past decisions, beside what would be decided today.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Amount, Quote, Time, Tokens};
use crate::support::words::{Text, tr};

/// How far back a replay goes by itself, and how far the replay of a binding change does.
pub const REPLAYED_SINCE: &str = "30d";
pub const REBINDING_DAYS: u64 = 90;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Decided {
    /// With its option, if it has one. Null if nothing is done.
    pub skill: Option<String>,
    pub cost: Option<Amount>,
    pub lead_time: Option<Amount>,
    /// A model chose to leave it to a person.
    pub declined: bool,
    /// Why nothing is done, or why a model chose as it did.
    pub reason: Option<Text>,
    pub tokens: Option<Tokens>,
}

impl Decided {
    pub fn of(skill: String, quote: &Quote) -> Self {
        Self { skill: Some(skill), cost: quote.cost, lead_time: quote.lead_time, ..Self::default() }
    }

    pub fn nothing(reason: Text) -> Self {
        Self { reason: Some(reason), ..Self::default() }
    }

    /// A skill that was named with no option agrees with each of its options.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_option_of = |option: &str, skill: &str| option.split('#').next() == Some(skill);
        match (&self.skill, &other.skill) {
            (Some(a), Some(b)) => a == b || is_option_of(a, b) || is_option_of(b, a),
            (a, b) => a == b,
        }
    }

    /// Doing nothing is free. None for an action with no price.
    fn spend(&self) -> Option<Decimal> {
        if self.skill.is_some() { self.cost.map(|cost| cost.0) } else { Some(Decimal::ZERO) }
    }

    pub fn choice(&self) -> String {
        match &self.skill {
            Some(skill) => skill.clone(),
            None if self.declined => tr!("declines"),
            None => tr!("nothing"),
        }
    }

    pub fn terms(&self, currency: &str) -> Text {
        Quote { summary: None, cost: self.cost, lead_time: self.lead_time }.terms(currency)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Replayed {
    pub run: i64,
    pub key: String,
    pub object_type: String,
    pub at: Time,
    /// Whether both choose the same skill, or both none. Null, like `now`, if it is not replayable.
    pub agrees: Option<bool>,
    pub then: Decided,
    pub now: Option<Decided>,
    /// Its call was not sent or was cancelled, or a later run took its place, so it is in no sum of cost or lead time.
    pub superseded: bool,
    /// Why it is not.
    pub not_replayable: Option<Text>,
}

impl Replayed {
    /// Why it is not replayable, or the reason of today's choice.
    pub fn remark(&self) -> String {
        match (&self.not_replayable, &self.now) {
            (Some(why), _) => tr!("not replayable: {why}", why),
            (_, Some(Decided { reason: Some(reason), .. })) => reason.to_string(),
            _ => String::new(),
        }
    }

    /// Whether a person would want to see it: the choice or its terms differ, or are not known.
    pub fn is_news(&self) -> bool {
        let terms = |decided: &Decided| (decided.cost, decided.lead_time);
        self.agrees != Some(true) || self.now.as_ref().map(terms) != Some(terms(&self.then))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReplayPage {
    /// The one that decides now.
    pub policy: String,
    pub decisions: Vec<Replayed>,
    /// How many there are on all pages. Only the first says.
    pub total: Option<i64>,
    /// The `after` of the next page. Null on the last.
    pub next: Option<i64>,
}

/// One side of the decisions that were replayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReplaySide {
    /// Of those whose cost is known on both sides.
    pub cost: Amount,
    /// The mean of those that have one on both sides.
    pub lead_time: Option<Amount>,
    /// How many lead to no action, and how many of those a model declined.
    pub no_action: usize,
    pub declines: usize,
    pub tokens: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReplayTotals {
    pub decisions: usize,
    pub not_replayable: usize,
    pub agree: usize,
    /// How many are left out of the costs, as one side has no price.
    pub unpriced: usize,
    pub then: ReplaySide,
    pub now: ReplaySide,
    /// Now, less then.
    pub cost_difference: Amount,
    pub lead_time_difference: Option<Amount>,
}

/// Adds decisions up one by one, so that they need not be kept.
#[derive(Default)]
pub struct ReplaySum {
    totals: ReplayTotals,
    timed: usize,
    days: [Decimal; 2],
}

impl ReplaySum {
    pub fn add(&mut self, decision: &Replayed) {
        let totals = &mut self.totals;
        totals.decisions += 1;
        let (then, Some(now)) = (&decision.then, &decision.now) else {
            totals.not_replayable += 1;
            return;
        };
        totals.agree += usize::from(decision.agrees == Some(true));
        for (side, decided) in [(&mut totals.then, then), (&mut totals.now, now)] {
            side.no_action += usize::from(decided.skill.is_none());
            side.declines += usize::from(decided.declined);
            let tokens = decided.tokens.unwrap_or_default();
            side.tokens =
                side.tokens.saturating_add(tokens.prompt).saturating_add(tokens.completion);
        }
        if decision.superseded {
            return;
        }
        let add = |sum: &mut Decimal, amount| *sum = sum.saturating_add(amount);
        match then.spend().zip(now.spend()) {
            Some((then, now)) => {
                add(&mut totals.then.cost.0, then);
                add(&mut totals.now.cost.0, now);
            }
            None => totals.unpriced += 1,
        }
        if let Some((then, now)) = then.lead_time.zip(now.lead_time) {
            self.timed += 1;
            add(&mut self.days[0], then.0);
            add(&mut self.days[1], now.0);
        }
    }

    pub fn totals(&self) -> ReplayTotals {
        let mut totals = self.totals.clone();
        let mean = |days: Decimal| Some(Amount(days.checked_div(self.timed.into())?.round_dp(2)));
        [totals.then.lead_time, totals.now.lead_time] = self.days.map(mean);
        totals.cost_difference = Amount(totals.now.cost.0 - totals.then.cost.0);
        totals.lead_time_difference = mean(self.days[1] - self.days[0]);
        totals
    }
}

impl ReplayTotals {
    fn replayed(&self) -> usize {
        self.decisions - self.not_replayable
    }

    /// Each figure that says something, with its label.
    pub fn figures(&self, currency: &str) -> Vec<(String, String)> {
        let (agree, count) = (self.agree, self.replayed());
        let mut figures = Vec::new();
        if let Some(share) = (100 * agree).checked_div(count) {
            let words = tr!("{agree} of {count} ({share}%)", agree, count, share);
            figures.push((tr!("Agreement"), words));
            figures.extend(self.sides(currency));
        }
        figures.extend(self.left_out());
        figures
    }

    /// For a binding change. None if it bears on no past decision.
    pub fn of_rebinding(&self, currency: &str) -> Option<String> {
        let (count, days) = (self.replayed(), REBINDING_DAYS);
        let changed = count - self.agree;
        let mut sentences = vec![match count {
            _ if self.decisions == 0 => return None,
            0 => tr!("No decision of the last {days} days can be replayed.", days),
            _ => tr!(
                "Over the last {days} days, {changed} of {count} decisions would have gone another way.",
                days,
                changed,
                count
            ),
        }];
        let unserved = self.now.no_action.saturating_sub(self.then.no_action);
        if unserved > 0 {
            sentences.push(tr!(
                "In {unserved} of them no skill would have qualified by the data of that day, so a lower cost is no saving.",
                unserved
            ));
        }
        let figures = self.sides(currency).into_iter().filter(|_| changed > 0);
        let figures = figures.chain(self.left_out());
        sentences.extend(figures.map(|(label, words)| tr!("{label}: {words}.", label, words)));
        Some(sentences.join(" "))
    }

    /// The figures that have a then and a now.
    fn sides(&self, currency: &str) -> Vec<(String, String)> {
        let Self { then, now, .. } = self;
        let mut figures = vec![(tr!("Cost"), self.cost(currency))];
        figures.extend(self.lead_time().map(|words| (tr!("Mean lead time"), words)));
        let counts = [
            (tr!("No action"), then.no_action as u64, now.no_action as u64),
            (tr!("Declines"), then.declines as u64, now.declines as u64),
            (tr!("Tokens"), then.tokens, now.tokens),
        ];
        for (label, then, now) in counts.into_iter().filter(|(_, then, now)| *then.max(now) > 0) {
            figures.push((label, format!("{then} → {now}")));
        }
        figures
    }

    fn left_out(&self) -> Option<(String, String)> {
        (self.not_replayable > 0).then(|| (tr!("Not replayable"), self.not_replayable.to_string()))
    }

    fn cost(&self, currency: &str) -> String {
        let [then, now] = [&self.then, &self.now].map(|side| side.cost.money(currency));
        let words = change(&then, &now, self.cost_difference, |by| by.money(currency));
        match self.unpriced {
            0 => words,
            _ if self.then.cost.0.is_zero() && self.now.cost.0.is_zero() => tr!("no price"),
            count => tr!("{cost}, and {count} with no price", cost = words, count),
        }
    }

    fn lead_time(&self) -> Option<String> {
        let days = |amount: Amount| amount.days().to_string();
        let (then, now) = (days(self.then.lead_time?), days(self.now.lead_time?));
        Some(change(&then, &now, self.lead_time_difference?, days))
    }
}

/// As in `5 days → 2 days (-3 days)`.
fn change(then: &str, now: &str, by: Amount, words: impl Fn(Amount) -> String) -> String {
    if by.0.is_zero() {
        return tr!("{then}, unchanged", then);
    }
    let sign = if by.0.is_sign_negative() { '-' } else { '+' };
    format!("{then} → {now} ({sign}{})", words(Amount(by.0.abs())))
}
