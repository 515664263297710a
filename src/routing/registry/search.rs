//! Searches the registry: hard conditions first, then relevance, then cost.

use anyhow::{Result, ensure};

use super::Registry;
use super::catalogue::Card;
use crate::domain::protocol::{SkillConditions, SkillHit, SkillSearch, SkillState};
use crate::domain::skill::front::label;
use crate::domain::skill::programs;
use crate::routing::search::Search;
use crate::support::words::tr;

/// Scores within this share of the best among them are a tie.
const NEAR_TIE: f32 = 0.02;
/// How many more than were asked for are ranked, so that a tie at the edge is seen whole.
const BEYOND: usize = 5;
const MAX_HITS: usize = 1000;

impl Registry {
    /// With `among`, it only orders those skills. `conditions.candidate_of` is for the caller to turn into that.
    pub async fn search(
        &self,
        text: &str,
        among: Option<&[String]>,
        conditions: &SkillConditions,
        limit: usize,
    ) -> Result<SkillSearch> {
        ensure!((1..=MAX_HITS).contains(&limit), "the limit must be from 1 to {MAX_HITS}");
        let index = self.index().await?;
        let admits = |card: &Card| self.unmet(card, conditions).is_none();
        let search = Search { text, groups: among, admits: &admits, limit: limit + BEYOND };
        let found = search.run(&index, &self.config, &self.store).await?;
        let mut hits: Vec<SkillHit> =
            found.hits.into_iter().map(|found| hit(found, conditions)).collect();
        cheapest_first_in_ties(&mut hits);
        hits.truncate(limit);

        let mut message = None;
        if hits.is_empty() {
            let closest = Search::<Card> { admits: &|_| true, groups: None, ..search }
                .by_words(&index, 1)?
                .pop();
            message = Some(
                match closest
                    .map(|(_, found)| serde_json::from_str::<Card>(&found.data))
                    .transpose()?
                {
                    None => tr!("No skill fits: none is about this."),
                    Some(card) => {
                        let why = self
                            .unmet(&card, conditions)
                            .unwrap_or_else(|| tr!("It is not a candidate."));
                        tr!("No skill fits. The closest is {skill}: {why}", skill = card.id, why)
                    }
                },
            );
        }
        Ok(SkillSearch { hits, method: found.method, message, warnings: found.warnings })
    }

    /// Adds the producers that the hits lead to, nearest first, while their text fits in `tokens`. The conditions hold for them too.
    pub async fn widen(
        &self,
        hits: &mut Vec<SkillHit>,
        among: Option<&[String]>,
        conditions: &SkillConditions,
        mut tokens: u64,
    ) -> Result<()> {
        for edge in
            self.edges_from(&hits.iter().map(|hit| hit.skill.clone()).collect::<Vec<_>>()).await?
        {
            let is_wanted = |id: &String| {
                among.is_none_or(|among| among.contains(id))
                    && !hits.iter().any(|hit| hit.skill == *id)
            };
            let score =
                hits.iter().find(|hit| hit.skill == edge.consumer).map(|hit| hit.score / 2.0);
            let Some((producer, score)) = edge.producer.filter(is_wanted).zip(score) else {
                continue;
            };
            let entry = self.require(&producer, None).await?;
            let loaded = self.load(&entry).await?;
            let card = Card::of(entry, &loaded.skill);
            let left = tokens.checked_sub(crate::support::words::tokens_in(
                card.description.len() + loaded.skill.instructions.len(),
            ));
            if let Some(left) = left.filter(|_| self.unmet(&card, conditions).is_none()) {
                tokens = left;
                hits.push(SkillHit { via: Some(edge.consumer), ..hit((score, card), conditions) });
            }
        }
        Ok(())
    }

    fn unmet(
        &self,
        Card { state, object_type, traits, .. }: &Card,
        wanted: &SkillConditions,
    ) -> Option<String> {
        if wanted.state.map_or(*state == SkillState::Retired, |wanted| wanted != *state) {
            return Some(tr!("Its state is {state}.", state));
        }
        if let Some((theirs, ours)) = object_type
            .as_ref()
            .zip(wanted.object_type.as_ref())
            .filter(|(theirs, ours)| theirs != ours)
        {
            return Some(tr!("It is for {theirs}, not for {ours}.", theirs, ours));
        }
        let is_offered = |tool: &&String| {
            wanted.tools.as_ref().is_none_or(|offered| {
                offered.iter().any(|name| name == *tool || tool.split('(').next() == Some(name))
            })
        };
        if let Some(tool) = traits.allowed_tools.iter().flatten().find(|tool| !is_offered(tool)) {
            return Some(tr!("It uses the tool {tool}.", tool));
        }
        let undeclared = (wanted.output.iter().filter(|output| {
            !traits.outputs.is_empty() && !traits.outputs.contains(&label(output))
        }))
        .chain(
            wanted
                .constraints
                .iter()
                .filter(|constraint| !traits.constraints.contains(&label(constraint))),
        );
        (undeclared.map(|what| tr!("It does not declare `{what}`.", what)))
            .chain(
                traits
                    .programs
                    .iter()
                    .filter_map(|need| programs::unmet(need, &self.config.search)),
            )
            .next()
    }
}

fn hit(
    (score, Card { id, state, description, folder, traits, .. }): (f32, Card),
    wanted: &SkillConditions,
) -> SkillHit {
    let output_unknown = wanted.output.is_some() && traits.outputs.is_empty();
    SkillHit {
        skill: id,
        score,
        state,
        description,
        cost: traits.cost,
        folder,
        via: None,
        output_unknown,
    }
}

/// A skill that declares no cost comes after those that do.
fn cheapest_first_in_ties(mut hits: &mut [SkillHit]) {
    while let Some(best) = hits.first().map(|hit| hit.score) {
        let tied =
            hits.iter().take_while(|hit| hit.score >= best * (1.0 - NEAR_TIE)).count().max(1);
        let (tie, rest) = hits.split_at_mut(tied);
        tie.sort_by(|a, b| a.cost.unwrap_or(f32::MAX).total_cmp(&b.cost.unwrap_or(f32::MAX)));
        hits = rest;
    }
}
