//! Puts candidates in order by a rule's `choose`, and says why the first one won.

use serde_json::json;

use crate::domain::protocol::{Amount, Candidate, Fields};
use crate::routing::alert::Choose;
use crate::support::words::{Text, text};

/// None for a candidate that cannot be scored.
pub fn score(choose: &Choose, scope: &Fields, candidate: &Candidate) -> Option<Amount> {
    let score = choose.score.number(&with_options(scope, &[candidate])).ok()?;
    Some(Amount(score.round_dp(crate::domain::gate::DECIMALS)))
}

/// A stable sort by it leaves ties in the order of their bindings.
pub fn rank(candidate: &Candidate) -> (bool, Option<Amount>) {
    (candidate.score.is_none(), candidate.score)
}

/// None where there was no choice to make.
pub fn why(choose: &Choose, scope: &Fields, ranked: &[Candidate], currency: &str) -> Option<Text> {
    let [winner, second, ..] = ranked else { return None };
    let (skill, other) = (winner.title(), second.title());
    match (winner.score, second.score) {
        (None, _) => return Some(text!("No candidate can be scored, so the first one stands.")),
        (_, None) => {
            return Some(text!("{skill} wins, as {other} cannot be scored.", skill, other));
        }
        (ours, theirs) if ours == theirs => {
            return Some(text!("{skill} ties with {other}, and is bound first.", skill, other));
        }
        _ => {}
    }
    let scope = with_options(scope, &[winner, second]);
    let because = choose.because.as_ref().map(|words| words.fill(&scope));
    let mut differences = Vec::new();
    if let (Some(ours), Some(theirs)) = (winner.quote.cost, second.quote.cost) {
        let sum = Amount((ours.0 - theirs.0).abs()).money(currency);
        differences.extend((ours < theirs).then(|| text!("costs {sum} less", sum)));
        differences.extend((ours > theirs).then(|| text!("costs {sum} more", sum)));
    }
    if let (Some(ours), Some(theirs)) = (winner.quote.lead_time, second.quote.lead_time) {
        let time = Amount((ours.0 - theirs.0).abs()).days();
        differences.extend((ours < theirs).then(|| text!("helps {time} sooner", time)));
        differences.extend((ours > theirs).then(|| text!("helps {time} later", time)));
    }
    if differences.is_empty() {
        differences.push(text!("scores lower"));
    }
    let differences = Text::join(", ", differences);
    let verdict = text!("{skill} wins over {other}: {differences}.", skill, other, differences);
    Some(because.unwrap_or_default().and(verdict))
}

/// A relation of the user's keeps its name.
fn with_options(scope: &Fields, options: &[&Candidate]) -> Fields {
    let mut scope = scope.clone();
    for (name, Candidate { skill, quote, option, .. }) in
        ["candidate", "runner_up"].into_iter().zip(options)
    {
        let (skill, option) =
            (crate::domain::skill::id_of(skill), option.as_ref().map(|option| &option.row));
        let terms = json!({"skill": skill, "cost": quote.cost, "lead_time": quote.lead_time, "option": option});
        scope.entry(name).or_insert(terms);
    }
    scope
}
