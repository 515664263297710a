//! Reads one object type, relation type or action type from its file.

use std::sync::LazyLock;

use regex::Regex;

use super::markdown::{Body, Names, Row, Section};
use super::sections::{self, BOUND_OBJECT};
use super::{
    Condition, End, Kind, LinkTable, Network, ObjectType, Place, Property, Relation, SKILLS,
    Trigger,
};
use crate::domain::protocol::{Problem, Severity};
use crate::support::words::tr;
use crate::support::yaml::{Document, Node};

const NAME: Names = &["Name", "名称", "属性名", "属性"];
const TYPE: Names = &["Type", "类型"];
pub const SOURCE: Names = &["Source", "起点"];
pub const TARGET: Names = &["Target", "终点"];
const ID: Names = &["ID"];
const SOURCE_PROPERTY: Names = &["Source Property", "起点属性"];
const TARGET_PROPERTY: Names = &["Target Property", "终点属性"];
const VIEW_PROPERTY: Names = &["View Property", "视图属性"];

/// One .bkn file on its way to being a definition.
pub struct Definition<'p> {
    pub file: &'p str,
    pub id: String,
    pub name: String,
    pub head: Node<'p>,
    pub body: &'p Body,
    pub problems: &'p mut Vec<Problem>,
}

impl<'p> Definition<'p> {
    pub fn object_type(&mut self) -> Option<ObjectType> {
        let table = self.section(sections::DATA_PROPERTIES);
        let keys = self.section(sections::KEYS);
        let table = table?;
        let mut properties: Vec<Property> = Vec::new();
        for row in &table.rows {
            match self.property(table, row) {
                Some(twin) if properties.iter().any(|other| other.name == twin.name) => {
                    self.error(
                        row.line,
                        tr!("the property `{name}` is listed twice; remove one", name = twin.name),
                    );
                }
                property => properties.extend(property),
            }
        }
        let source = self
            .body
            .section(sections::DATA_SOURCE)
            .and_then(|section| Some((section, section.rows.first()?)));
        let line = source.map_or(1, |(_, row)| row.line);
        let table =
            source.and_then(|(section, row)| section.cell(row, NAME).or(section.cell(row, ID)));
        let mut object_type = ObjectType {
            id: self.id.clone(),
            name: self.name.clone(),
            description: self.body.description.clone(),
            table: if self.id == SKILLS {
                String::new()
            } else {
                self.table_name(table.unwrap_or(&self.id.clone()), line)
            },
            properties,
            unread: Vec::new(),
            keys: Vec::new(),
            display_key: None,
            place: self.place(line),
        };
        if let Some(keys) = keys {
            object_type.keys = self.named_properties(
                &object_type,
                keys.labelled(&["Primary Keys", "Primary Key", "主键"]),
            );
            object_type.display_key = self
                .named_properties(
                    &object_type,
                    keys.labelled(&["Display Key", "显示属性", "显示键"]),
                )
                .pop();
            if object_type.keys.is_empty() {
                self.error(keys.line, tr!("no primary key; add a line such as `Primary Keys: id`"));
            }
        }
        Some(object_type)
    }

    pub fn relation(&mut self, network: &Network) -> Option<Relation> {
        let (endpoint, row) = self.first_row(sections::ENDPOINT)?;
        let source = self.endpoint(network, endpoint, row, SOURCE);
        let target = self.endpoint(network, endpoint, row, TARGET);
        let kind = self.cell(endpoint, row, TYPE)?.to_lowercase();
        let (source, target) = (source?, target?);
        let (ends, link, line) = match kind.as_str() {
            "direct" => {
                let (rules, _) = self.first_row(sections::MAPPING_RULES)?;
                let ends = (
                    self.end(source, rules, SOURCE_PROPERTY, false),
                    self.end(target, rules, TARGET_PROPERTY, false),
                );
                (ends, None, rules.line)
            }
            "data_view" => {
                let view = self.first_row(sections::MAPPING_VIEW);
                let from = self.first_row(sections::SOURCE_MAPPING);
                let to = self.first_row(sections::TARGET_MAPPING);
                let from =
                    from.and_then(|(rules, _)| self.end(source, rules, SOURCE_PROPERTY, true));
                let to = to.and_then(|(rules, _)| self.end(target, rules, TARGET_PROPERTY, true));
                let (view, row) = view?;
                let table = self.cell(view, row, ID)?;
                (
                    (from, to),
                    Some(LinkTable {
                        table: self.table_name(table, row.line),
                        columns: Vec::new(),
                        unread: Vec::new(),
                    }),
                    row.line,
                )
            }
            "filtered_cross_join" => {
                self.warn(
                    row.line,
                    tr!("a `filtered_cross_join` is read but not enforced; use `data_view` to have it followed"),
                );
                return None;
            }
            other => {
                self.error(
                    row.line,
                    tr!(
                        "the relation type `{other}` is not supported; use `direct` or `data_view`",
                        other
                    ),
                );
                return None;
            }
        };
        let (source, target) = (ends.0?, ends.1?);
        if [&source, &target]
            .iter()
            .any(|end| end.object_type == SKILLS && end.properties.len() != 1)
        {
            self.error(
                line,
                tr!("a relation to `skills` must map exactly one property, to `skill_id`"),
            );
            return None;
        }
        let (id, name, description) =
            (self.id.clone(), self.name.clone(), self.body.description.clone());
        Some(Relation { id, name, description, source, target, link, place: self.place(line) })
    }

    /// None for an action type that is disabled or has no trigger.
    pub fn trigger(&mut self, network: &Network) -> Option<Trigger> {
        let flag = |key| self.head.get(key).and_then(|flag| flag.parse()).unwrap_or(false);
        let (enabled, requires_approval) = (flag("enabled"), flag("requires_approval"));
        let severity = match self
            .head
            .get("risk_level")
            .and_then(|level| level.text())
            .map(|level| level.to_lowercase())
            .as_deref()
        {
            Some("high") => Severity::Critical,
            Some("low") => Severity::Info,
            _ => Severity::Warning,
        };
        let (bound, row) = self.first_row(BOUND_OBJECT)?;
        let object_type = self.endpoint(network, bound, row, BOUND_OBJECT)?;
        let code = self
            .body
            .section(sections::TRIGGER_CONDITION)
            .and_then(|section| section.code.as_ref());
        let is_blank = |yaml: &str| {
            matches!(yaml.trim(), "" | "{}" | "null" | "condition:" | "trigger_condition:")
        };
        let Some((fence, yaml)) = code.filter(|(_, yaml)| !is_blank(yaml)) else {
            if enabled {
                self.warn(1, tr!("it is enabled but raises no alerts; give it a `### Trigger Condition` in a YAML fence"));
            }
            return None;
        };
        if self.head.get("enabled").is_none() {
            self.warn(1, tr!("it has no `enabled`, so it raises no alerts; add `enabled: true`, or `enabled: false`"));
        }
        let earlier = self.problems.len();
        let (preconditions, schedule) = (self.preconditions(network, object_type), self.schedule());
        let condition = self.condition(object_type, yaml, *fence);
        // A trigger that is switched off should not keep the rest of the network from working.
        self.problems[earlier..].iter_mut().for_each(|problem| problem.warning |= !enabled);
        let condition = condition?;
        let (id, object_type, place) =
            (self.id.clone(), object_type.id.clone(), self.place(*fence));
        enabled.then_some(Trigger {
            id,
            object_type,
            condition,
            severity,
            requires_approval,
            preconditions,
            schedule,
            place,
        })
    }

    fn condition(
        &mut self,
        object_type: &ObjectType,
        yaml: &str,
        fence: usize,
    ) -> Option<Condition> {
        // KWeaver's files leave `>`, `!=` and `null` unquoted, where YAML reads them as its own syntax.
        static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(operation: *)([<>!=]=?|null\b|true\b|false\b)").expect("a fixed pattern")
        });
        let quoted = OPERATOR.replace_all(yaml, "$1'$2'");
        let document = Document::embedded(self.file, &quoted, fence)
            .map_err(|problem| self.problems.push(problem))
            .ok()?;
        let root = document.root();
        let node = root.get("condition").or(root.get("trigger_condition")).unwrap_or(root);
        let condition =
            node.json().and_then(|json| node.accept(Condition::parse(&json, object_type)));
        self.problems.extend(document.into_problems());
        condition
    }

    fn property(&mut self, table: &Section, row: &Row) -> Option<Property> {
        let name = self.cell(table, row, NAME)?.to_owned();
        let kind = self
            .cell(table, row, TYPE)
            .map(Kind::of_bkn_type)
            .and_then(|kind| kind.map_err(|why| self.error(row.line, why)).ok());
        let text = |column| table.cell(row, column).unwrap_or_default().to_owned();
        Some(Property {
            display_name: text(&["Display Name", "显示名", "显示名称"]),
            kind: kind.unwrap_or(Kind::Other),
            description: text(&["Description", "说明", "描述"]),
            column: table.cell(row, &["Mapped Field", "映射字段"]).unwrap_or(&name).to_owned(),
            line: row.line,
            name,
        })
    }

    fn named_properties(
        &mut self,
        object_type: &ObjectType,
        list: Option<(usize, String)>,
    ) -> Vec<String> {
        let (line, list) = list.unwrap_or_default();
        let names = list
            .split([',', '，'])
            .map(|name| name.trim_matches([' ', '`']))
            .filter(|name| !name.is_empty());
        names
            .inspect(|name| self.check_property(object_type, name, line))
            .map(str::to_owned)
            .collect()
    }

    fn check_property(&mut self, object_type: &ObjectType, name: &str, line: usize) {
        if object_type.property(name).is_none() {
            self.error(line, object_type.unknown_property(name));
        }
    }

    fn endpoint<'n>(
        &mut self,
        network: &'n Network,
        table: &Section,
        row: &Row,
        column: Names,
    ) -> Option<&'n ObjectType> {
        let id = self.cell(table, row, column)?;
        network.object_type(id).map_err(|error| self.error(row.line, error.to_string())).ok()
    }

    fn end(
        &mut self,
        object_type: &ObjectType,
        rules: &Section,
        column: Names,
        linked: bool,
    ) -> Option<End> {
        let mut end = End { object_type: object_type.id.clone(), ..End::default() };
        for row in &rules.rows {
            let property = self.cell(rules, row, column)?;
            self.check_property(object_type, property, row.line);
            end.properties.push(property.to_owned());
            if linked {
                end.link_columns.push(self.cell(rules, row, VIEW_PROPERTY)?.to_owned());
            }
        }
        Some(end)
    }

    fn table_name(&mut self, cell: &str, line: usize) -> String {
        if cell.contains("{{") {
            self.error(
                line,
                tr!(
                    "`{cell}` has no value; give it one under `vars` in {file}",
                    cell,
                    file = crate::config::FILE
                ),
            );
        }
        cell.to_owned()
    }

    fn section(&mut self, names: Names) -> Option<&'p Section> {
        let section = self.body.section(names);
        if section.is_none() {
            self.error(1, tr!("no `### {title}` section; add one", title = names[0]));
        }
        section
    }

    fn first_row(&mut self, names: Names) -> Option<(&'p Section, &'p Row)> {
        let section = self.section(names)?;
        if section.rows.is_empty() {
            self.error(
                section.line,
                tr!(
                    "`{title}` needs a table with a header, a `|---|` line and a row",
                    title = section.title
                ),
            );
        }
        Some((section, section.rows.first()?))
    }

    fn cell<'r>(&mut self, table: &Section, row: &'r Row, column: Names) -> Option<&'r str> {
        let cell = table.cell(row, column);
        if cell.is_none() {
            self.error(
                row.line,
                tr!("this row has no `{column}`; fill in that column", column = column[0]),
            );
        }
        cell
    }

    fn place(&self, line: usize) -> Place {
        Place { file: self.file.to_owned(), line }
    }

    pub(super) fn warn(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::warning(self.file, line, message));
    }

    pub(super) fn error(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::error(self.file, line, message));
    }
}
