//! Gathers the files of `bkn/` into a [`Network`].

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use walkdir::WalkDir;

use super::columns::{ALSO_READ, Columns};
use super::definitions::{Definition, SOURCE, TARGET};
use super::markdown::Body;
use super::{DRAFTED, Kind, Network, ObjectType, Place, Property, Relation, SKILLS, sections};
use crate::config::{self, Vars};
use crate::domain::protocol::Problem;
use crate::support::files;
use crate::support::words::{suggest, tr};
use crate::support::yaml::Document;

const FOLDER: &str = "bkn";
const MAX_FILES: usize = 5000;
/// In the order they are read: later kinds refer to earlier ones.
const TYPES: [&str; 7] = [
    "knowledge_network",
    "object_type",
    "relation_type",
    "action_type",
    "risk_type",
    "concept_group",
    "metric",
];
/// The message about a file of that dialect names it so in every language.
const OLD_DIALECT: &str = "BKN 1.0";
/// Expressions already use these names.
const RESERVED: [&str; 3] = ["alert", "inputs", "result"];

struct File {
    name: String,
    kind: usize,
    head: Document,
    body: Body,
}

impl Network {
    /// As much of the network as could be read, even if it adds to `problems`.
    pub fn load(workspace: &Path, vars: &Vars, problems: &mut Vec<Problem>) -> Self {
        let paths = WalkDir::new(workspace.join(FOLDER))
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let paths = paths.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let paths = paths.filter(|entry| {
            entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bkn"))
        });
        let paths: Vec<_> = paths.take(MAX_FILES + 1).collect();
        if paths.len() > MAX_FILES {
            problems.push(Problem::error(
                FOLDER,
                1,
                tr!("it is over the limit of {limit} files; split the network", limit = MAX_FILES),
            ));
            return Self::default();
        }
        let mut files: Vec<File> = paths
            .iter()
            .filter_map(|entry| {
                File::read(workspace, entry.path(), vars)
                    .map_err(|problem| problems.push(problem))
                    .ok()
            })
            .collect();
        files.sort_by_key(|file| file.kind);

        let mut network = Self::default();
        network.object_types.insert(SKILLS.to_owned(), registry_type());
        let mut defined_in = HashMap::new();
        let mut dangling = BTreeMap::new();
        let (mut listed, mut on_demand) = (Columns::default(), false);
        for file in files {
            let mut found = Vec::new();
            let known = network.relations.len();
            network.define(&file, &mut defined_in, &mut found);
            if network
                .relations
                .get(known)
                .is_some_and(|new| network.is_broken(new) && !is_used(workspace, new))
            {
                network.relations.pop();
                for problem in found.iter_mut().filter(|problem| !problem.warning) {
                    problem.warning = true;
                    problem.message = tr!(
                        "{fault} (nothing uses this relation, so it is left out)",
                        fault = problem.message
                    );
                }
            }
            match network.missing_end(&file, &defined_in).zip(found.first()) {
                Some((end, first)) => {
                    dangling.entry((end, file.is_drafted())).or_insert((first.clone(), 0)).1 += 1
                }
                None => problems.extend(found),
            }
            on_demand |= file.reads_on_demand();
            file.add_listed_columns(&network, &mut listed);
            problems.extend(file.head.into_problems());
        }
        problems.extend(dangling.into_iter().map(|((end, is_drafted), (first, count))| {
            let message = match (is_drafted, count) {
                (true, _) => tr!("there is no object type `{end}`, so the drafted relations that name it are left out: {count}", end, count),
                (false, 1) => first.message,
                (false, _) => tr!("{fault} (relations that name it: {count})", fault = first.message, count),
            };
            Problem { message, warning: is_drafted, ..first }
        }));
        network.object_types.sort_keys();
        if on_demand {
            network.read_only_what_is_used(listed);
        }
        let explains = |problem: &Problem| {
            problem.file == "bkn/network.bkn" || problem.message.contains(OLD_DIALECT)
        };
        if network.id.is_empty() && !problems.iter().any(explains) {
            problems.push(Problem::error(
                "bkn/network.bkn",
                1,
                tr!("missing; add it, with `type: knowledge_network`, an `id` and a `name`"),
            ));
        }
        network
    }

    /// It maps a property that its object type does not declare.
    fn is_broken(&self, relation: &Relation) -> bool {
        [&relation.source, &relation.target].into_iter().any(|end| {
            let declares = |name: &String| {
                self.object_type(&end.object_type)
                    .is_ok_and(|object_type| object_type.property(name).is_some())
            };
            !end.properties.iter().all(declares)
        })
    }

    /// The object type that a relation names, and that no file defines.
    fn missing_end(
        &self,
        file: &File,
        defined_in: &HashMap<(bool, String), String>,
    ) -> Option<String> {
        let section = file
            .body
            .section(sections::ENDPOINT)
            .filter(|_| TYPES[file.kind] == "relation_type")?;
        let ends = [SOURCE, TARGET]
            .into_iter()
            .filter_map(|column| section.cell(section.rows.first()?, column));
        let is_missing = |id: &String| {
            !self.object_types.contains_key(id) && !defined_in.contains_key(&(true, id.clone()))
        };
        ends.map(str::to_owned).find(is_missing)
    }

    fn define(
        &mut self,
        file: &File,
        defined_in: &mut HashMap<(bool, String), String>,
        problems: &mut Vec<Problem>,
    ) {
        let head = file.head.root();
        let Some((id_node, id)) =
            head.require("id").and_then(|node| Some((node.clone(), node.text()?)))
        else {
            return;
        };
        let name = head.require("name").and_then(|name| name.text()).unwrap_or_default();
        let kind = TYPES[file.kind];
        if id.len() > 40
            || id.starts_with(['_', '-'])
            || id.is_empty()
            || id.contains(|c| !matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'))
        {
            id_node.problem(tr!(
                "`{id}` is not a valid id; use up to 40 lower-case letters, digits, `_` and `-`",
                id
            ));
        }
        // Object types and relations share one namespace, in expressions and in the snapshot.
        let in_scope = matches!(kind, "object_type" | "relation_type");
        if in_scope && RESERVED.contains(&id.as_str()) {
            id_node.problem(tr!("expressions reserve the name `{id}`; choose another id", id));
        }
        if (in_scope || kind == "action_type")
            && let Some(other) = defined_in.insert((in_scope, id.clone()), file.name.clone())
        {
            return id_node.problem(tr!(
                "the id `{id}` is already used in {other}; rename one",
                id,
                other
            ));
        }
        problems.extend(sections::unenforced(kind, &file.name, &file.body));
        let mut definition = Definition {
            file: &file.name,
            id,
            name,
            head: head.clone(),
            body: &file.body,
            problems,
        };
        match kind {
            "knowledge_network" => (self.id, self.name) = (definition.id, definition.name),
            "object_type" => self
                .object_types
                .extend(definition.object_type().map(|found| (found.id.clone(), found))),
            "relation_type" => self.relations.extend(definition.relation(self)),
            "action_type" => self.triggers.extend(definition.trigger(self)),
            _ => {}
        }
    }
}

/// Whether it binds skills, or a rule, a contract or a pre-condition may name it.
fn is_used(workspace: &Path, relation: &Relation) -> bool {
    let has = |path: &Path, text: &str| {
        files::read(path, files::MIB)
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    let under = |folder: &str| {
        WalkDir::new(workspace.join(folder))
            .follow_links(true)
            .into_iter()
            .flatten()
            .map(|entry| entry.into_path())
    };
    let contracts = under("skills").filter(|path| path.ends_with("contract.yaml"));
    [&relation.source, &relation.target].iter().any(|end| end.object_type == SKILLS)
        || contracts.chain([workspace.join(config::FILE)]).any(|path| has(&path, &relation.id))
        || under(FOLDER).any(|path| has(&path, &format!("relation:{}", relation.id)))
}

impl File {
    fn reads_on_demand(&self) -> bool {
        let node = self.head.root().get("columns");
        let Some(node) = node.filter(|_| TYPES[self.kind] == "knowledge_network") else {
            return false;
        };
        let choice = node.text().unwrap_or_default();
        if !["used", "all"].contains(&choice.as_str()) {
            node.problem(tr!("write `columns: used`, or `columns: all`"));
        }
        choice != "all"
    }

    fn add_listed_columns(&self, network: &Network, listed: &mut Columns) {
        let head = self.head.root();
        if let Some(list) = head.get(ALSO_READ)
            && let Some(id) = head.get("id").and_then(|id| id.text())
        {
            let known = network.object_types.get(&id).map(|found| found.properties.as_slice());
            listed.add_listed(&id, &list, known);
        }
    }

    fn is_drafted(&self) -> bool {
        let tags = self.head.root().get("tags").filter(|tags| tags.is_list());
        tags.and_then(|tags| tags.json())
            .is_some_and(|tags| tags.as_array().is_some_and(|all| all.contains(&DRAFTED.into())))
    }

    fn read(workspace: &Path, path: &Path, vars: &Vars) -> Result<Self, Problem> {
        let name = files::relative_name(workspace, path);
        let text = vars.fill(&files::read_definition(workspace, &name)?);
        let (head, body, lines_above) = Document::frontmatter(&name, &text)?;
        let node = head.root().get("type");
        let line = node.as_ref().map_or(1, |node| node.line());
        let written = node.and_then(|node| node.text()).unwrap_or_default().to_lowercase();
        let Some(kind) = TYPES.iter().position(|known| *known == written) else {
            let message = if let Some(successor) = successor_of(&written) {
                tr!(
                    "`type: {written}` is the BKN 1.0 dialect; rewrite it as BKN 2.0, with one definition to a file: {successor}",
                    written,
                    successor
                )
            } else {
                tr!(
                    "unknown `type` `{written}`; {remedy}",
                    written,
                    remedy = suggest(&written, TYPES)
                )
            };
            return Err(Problem::error(&name, line, message));
        };
        Ok(Self { kind, head, body: Body::parse(body, lines_above), name })
    }
}

/// What a `type` of BKN 1.0 became.
fn successor_of(old_type: &str) -> Option<String> {
    Some(match old_type {
        "network" => tr!("`type: knowledge_network` in network.bkn"),
        "fragment" => tr!("`object_type`, `relation_type` and `action_type` files"),
        "entity" => tr!("`type: object_type`, with Data Properties and Keys"),
        "relation" => "`type: relation_type`".to_owned(),
        "action" => "`type: action_type`".to_owned(),
        _ => return None,
    })
}

/// Stands in where the network has no file for `skills`.
fn registry_type() -> ObjectType {
    ObjectType {
        id: SKILLS.to_owned(),
        name: "Skills".to_owned(),
        description: String::new(),
        table: String::new(),
        properties: ["skill_id", "name"].map(|name| Property::of_column(name, Kind::Text)).into(),
        unread: Vec::new(),
        keys: vec!["skill_id".to_owned()],
        display_key: Some("name".to_owned()),
        place: Place::default(),
    }
}
