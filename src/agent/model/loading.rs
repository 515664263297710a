//! Progressive loading: which text of which skills was asked for, which of it reached the model, and what that allows.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use crate::action::runner::Trace;
use crate::agent::tools::{FIND_SKILLS, LOAD_SKILL, READ_FILE};
use crate::domain::protocol::{LoadingCost, Step, StepStatus, text_of};
use crate::domain::skill::{self};
use crate::routing::registry::Registry;
use crate::support::words::{Text, text, tokens_in};

#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Descriptions,
    Instructions,
    References,
}

struct Piece {
    layer: Layer,
    name: Text,
    tokens: u64,
    /// A request that held it was answered.
    has_reached: bool,
}

#[derive(Default)]
pub struct Loading {
    pieces: Vec<Piece>,
    offered: BTreeSet<String>,
}

impl Loading {
    /// `text` goes into the next request, if there is one.
    fn add(&mut self, layer: Layer, name: Text, text: &str) {
        self.pieces.push(Piece { layer, name, tokens: tokens_in(text.len()), has_reached: false });
    }

    /// Each entry has a `skill_id` and a `description`, and its instructions if it is loaded already.
    pub fn offer(&mut self, entries: &[Value]) {
        self.offered.extend(entries.iter().map(|entry| text_of(&entry["skill_id"])));
        let text: String = entries
            .iter()
            .map(|entry| text_of(&entry["skill_id"]) + &text_of(&entry["description"]))
            .collect();
        self.add(
            Layer::Descriptions,
            text!("names and descriptions: {count}", count = entries.len()),
            &text,
        );
        for loaded in entries.iter().filter(|entry| entry["skill_md_content"].is_string()) {
            self.note_result(LOAD_SKILL, loaded);
        }
    }

    pub fn note_result(&mut self, tool: &str, result: &Value) {
        let (id, text) =
            (skill::id_of(&text_of(&result["skill_id"])), |field: &str| text_of(&result[field]));
        match tool {
            FIND_SKILLS => {
                return self.offer(result["entries"].as_array().map_or(&[], Vec::as_slice));
            }
            LOAD_SKILL => self.add(
                Layer::Instructions,
                format!("{id} SKILL.md").into(),
                &text("skill_md_content"),
            ),
            READ_FILE => self.add(
                Layer::References,
                format!("{id} {}", text("file_path")).into(),
                &text("content"),
            ),
            _ => return,
        }
        self.offered.insert(id);
    }

    pub(super) fn answered(&mut self) {
        self.pieces.iter_mut().for_each(|piece| piece.has_reached = true);
    }

    /// Puts the account on the trace. None if no skill came into it.
    pub async fn report(&self, trace: &Trace, registry: &Registry) -> Result<Option<LoadingCost>> {
        if self.offered.is_empty() {
            return Ok(None);
        }
        let reached = |layer| {
            self.pieces
                .iter()
                .filter(|piece| piece.has_reached && piece.layer == layer)
                .map(|piece| piece.tokens)
                .sum::<u64>()
        };
        let [descriptions, instructions, references] =
            [Layer::Descriptions, Layer::Instructions, Layer::References].map(reached);
        let mut everything = 0;
        for entry in registry.current(&self.offered.iter().cloned().collect::<Vec<_>>()).await? {
            let skill = &registry.load(&entry).await?.skill;
            let references =
                skill.package.files().filter(|(path, _)| path.starts_with("references/"));
            let lengths = [entry.id.len() + entry.description.len(), skill.instructions.len()];
            everything += lengths
                .into_iter()
                .chain(references.map(|(_, bytes)| bytes.len()))
                .map(tokens_in)
                .sum::<u64>();
        }
        let note = |Piece { name, tokens, has_reached, .. }: &Piece| match has_reached {
            true => text!("{name}: reached the model, {tokens} tokens", name, tokens),
            false => text!("{name}: asked for, and never reached the model", name),
        };
        let detail = text!(
            "About {descriptions} tokens of descriptions, {instructions} of instructions and {references} of references reached the model; everything would have been {everything}.",
            descriptions,
            instructions,
            references,
            everything
        );
        trace.add(Step::Load, StepStatus::Done, detail, self.pieces.iter().map(note).collect())?;
        Ok(Some(LoadingCost { descriptions, instructions, references, everything }))
    }
}
