//! The network seen as the tables it reads.

use serde_json::json;

use super::{End, Network, ObjectType, Place, Property, Relation};

#[derive(Clone, Debug)]
pub struct Table<'n> {
    /// The object type, or the relation whose link table this is.
    pub id: &'n str,
    pub name: &'n str,
    pub properties: &'n [Property],
    pub keys: Vec<String>,
    /// A link table may hold the same pair twice.
    pub is_link: bool,
    /// The sets of properties, beside the key, that relations find its rows by.
    pub joins: Vec<&'n [String]>,
    pub place: &'n Place,
}

impl<'n> Table<'n> {
    /// A table of the source, whether or not the network reads it.
    pub fn plain(name: &'n str, properties: &'n [Property], keys: Vec<String>) -> Self {
        static NOWHERE: Place = Place { file: String::new(), line: 1 };
        Self {
            id: name,
            name,
            properties,
            keys,
            is_link: false,
            joins: Vec::new(),
            place: &NOWHERE,
        }
    }
}

impl Relation {
    pub fn link_table(&self) -> Option<Table<'_>> {
        let link = self.link.as_ref()?;
        let joins = vec![self.source.link_columns.as_slice(), self.target.link_columns.as_slice()];
        Some(Table {
            id: &self.id,
            name: &link.table,
            properties: &link.columns,
            keys: joins.concat(),
            is_link: true,
            joins,
            place: &self.place,
        })
    }
}

impl Network {
    pub fn table_of<'n>(&'n self, object_type: &'n ObjectType) -> Table<'n> {
        let ends = self.relations.iter().flat_map(|relation| [&relation.source, &relation.target]);
        let needs_index =
            |end: &&End| end.object_type == object_type.id && end.properties != object_type.keys;
        let mut joins: Vec<&[String]> =
            ends.filter(needs_index).map(|end| end.properties.as_slice()).collect();
        joins.sort();
        joins.dedup();
        let ObjectType { id, table, properties, keys, place, .. } = object_type;
        Table { id, name: table, properties, keys: keys.clone(), is_link: false, joins, place }
    }

    pub fn tables(&self) -> Vec<Table<'_>> {
        let links = self.relations.iter().filter_map(Relation::link_table);
        self.business_types().map(|object_type| self.table_of(object_type)).chain(links).collect()
    }

    /// Differs between two networks if a snapshot taken for one cannot answer for the other.
    pub fn layout(&self) -> String {
        let describe = |table: &Table| {
            let described = table.properties.iter().filter(|_| !table.is_link);
            let properties: Vec<_> = described
                .map(|property| json!([property.name, property.column, property.kind]))
                .collect();
            json!([table.id, table.name, table.keys, table.joins, properties]).to_string()
        };
        let tables =
            self.tables().iter().map(describe).collect::<String>() + &self.link_columns_in_use();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(tables.as_bytes()))
    }
}
