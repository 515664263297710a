//! Which collections a question is put to: a skill's `assets/index-routing.yaml`.

use crate::domain::protocol::Problem;
use crate::support::files;
use crate::support::words::{suggest, tr};
use crate::support::yaml::{Document, Node};

pub const FILE: &str = "assets/index-routing.yaml";

#[derive(Default)]
pub struct Routing {
    defaults: Vec<String>,
    routes: Vec<Route>,
}

struct Route {
    name: String,
    keywords: Vec<String>,
    adds: Vec<String>,
}

impl Routing {
    /// A collection that is not among the `known` is a warning, and is left out.
    pub fn read(
        file: &str,
        bytes: &[u8],
        known: Option<&[String]>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let parsed =
            files::definition_text(file, bytes).and_then(|text| Document::parse(file, &text));
        let Ok(document) = parsed.map_err(|problem| problems.push(problem)) else {
            return Self::default();
        };
        let root = document.root();
        root.only_keys(&["default_indexes", "keyword_routing"]);
        let collection = |node: Node| {
            let name = node.text()?;
            let Some(known) = known else { return Some(name) };
            if !known.contains(&name) {
                let remedy = suggest(&name, known.iter().map(String::as_str));
                node.warn(tr!(
                    "{folder} has no collection `{name}`; {remedy}",
                    folder = super::FOLDER,
                    name,
                    remedy
                ));
            }
            known.contains(&name).then_some(name)
        };
        let collections =
            |list: Option<Node>| list.iter().flat_map(Node::items).filter_map(collection).collect();
        let route = |node: Node| {
            node.only_keys(&["name", "keywords", "add_indexes"]);
            let keywords = node
                .require("keywords")?
                .items()
                .iter()
                .filter_map(Node::text)
                .map(|word| word.to_lowercase())
                .collect();
            Some(Route {
                name: node.require("name")?.text()?,
                keywords,
                adds: collections(node.require("add_indexes")),
            })
        };
        let routes =
            root.get("keyword_routing").iter().flat_map(Node::items).filter_map(route).collect();
        let routing = Self { defaults: collections(root.get("default_indexes")), routes };
        problems.extend(document.into_problems());
        routing
    }

    /// The collections for `question`, and the names of the routes that added to them.
    pub fn apply<'a>(
        &'a self,
        question: &str,
        always: impl Iterator<Item = &'a String>,
    ) -> (Vec<String>, Vec<String>) {
        let question = question.to_lowercase();
        // From the start of a word, so that `lead` finds `leads` and not `mislead`.
        let occurs = |keyword: &String| {
            let starts_a_word = |at| {
                !keyword.is_ascii()
                    || !question[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
            };
            question.match_indices(keyword).any(|(at, _)| starts_a_word(at))
        };
        let taken: Vec<&Route> =
            self.routes.iter().filter(|route| route.keywords.iter().any(occurs)).collect();
        let collections: indexmap::IndexSet<&String> = self
            .defaults
            .iter()
            .chain(always)
            .chain(taken.iter().flat_map(|route| &route.adds))
            .collect();
        (
            collections.into_iter().cloned().collect(),
            taken.iter().map(|route| route.name.clone()).collect(),
        )
    }
}
