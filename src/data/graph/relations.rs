//! Follows relations, comparing keys as the source does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::{Instance, Related, View};
use crate::domain::bkn::{Fold, Hop, ObjectType, SKILLS, joined};
use crate::domain::protocol::Fields;

impl View<'_> {
    /// For each row of `from`, what lies at the other end of `hop`. Rows that reach the same list
    /// share it. A skill comes as the id that the data names.
    pub async fn follow(&self, hop: Hop<'_>, from: &[&Fields]) -> Result<Vec<Arc<[Related]>>> {
        let (near, far) = (hop.near(), hop.far());
        let fold = self.fold_of(&hop.relation.id).await?;
        let folded = |row: &Fields, names: &[String]| Some(fold.apply(&joined(row, names)?));
        let end_fold = if far.object_type == SKILLS { Fold::EXACT } else { fold };
        let starts: Vec<Option<String>> =
            from.iter().map(|row| folded(row, &near.properties)).collect();
        let values: HashSet<String> = starts.iter().flatten().cloned().collect();

        let mut lists: HashMap<String, Vec<Related>> = HashMap::new();
        match hop.relation.link_table() {
            None => {
                for (value, instances) in self.at_far_end(hop, fold, values).await? {
                    let related =
                        instances.into_iter().map(|instance| Related { instance, link: None });
                    lists.insert(value, related.collect());
                }
            }
            Some(table) => {
                let links = self.find_alike(&table, &near.link_columns, fold, &values).await?;
                let end_of =
                    |link: &Instance| Some(end_fold.apply(&joined(&link.row, &far.link_columns)?));
                let reached =
                    self.at_far_end(hop, fold, links.iter().filter_map(end_of).collect()).await?;
                for link in &links {
                    let Some(start) = folded(&link.row, &near.link_columns) else { continue };
                    for instance in
                        end_of(link).and_then(|end| reached.get(&end)).into_iter().flatten()
                    {
                        let related =
                            Related { instance: instance.clone(), link: Some(link.row.clone()) };
                        lists.entry(start.clone()).or_default().push(related);
                    }
                }
            }
        }
        let lists: HashMap<String, Arc<[Related]>> =
            lists.into_iter().map(|(start, list)| (start, list.into())).collect();
        let list_of = |start: &Option<String>| lists.get(start.as_ref()?).cloned();
        Ok(starts.iter().map(|start| list_of(start).unwrap_or_default()).collect())
    }

    /// By folded value.
    async fn at_far_end(
        &self,
        hop: Hop<'_>,
        fold: Fold,
        values: HashSet<String>,
    ) -> Result<HashMap<String, Vec<Instance>>> {
        let far = hop.far();
        if far.object_type == SKILLS {
            return Ok(values.into_iter().map(|id| (id.clone(), vec![named_skill(id)])).collect());
        }
        let table = self.network.table_of(self.network.object_type(&far.object_type)?);
        let mut reached: HashMap<String, Vec<Instance>> = HashMap::new();
        for found in self.find_alike(&table, &far.properties, fold, &values).await? {
            let value = joined(&found.row, &far.properties).unwrap_or_default();
            reached.entry(fold.apply(&value)).or_default().push(found);
        }
        Ok(reached)
    }

    /// For a version that was taken for another network: the relations of `object_type` whose tables
    /// or joins it lacks, and which would thus seem to lead nowhere.
    pub async fn relations_not_read(&self, object_type: &ObjectType) -> Result<Vec<String>> {
        let counts = super::counts(self.store, self.version).await?;
        let mut unread = Vec::new();
        for hop in
            self.network.hops(&object_type.id).into_iter().filter(|hop| !hop.leads_to_skills())
        {
            let far = self.network.table_of(self.network.object_type(&hop.far().object_type)?);
            let link = hop.relation.link_table().map(|table| (table, &hop.near().link_columns));
            for (table, columns) in link.into_iter().chain([(far, &hop.far().properties)]) {
                let was_read = match counts.get(table.id) {
                    None => false,
                    Some(0) => true,
                    Some(_) => {
                        *columns == table.keys || self.count_filled(&table, columns).await? > 0
                    }
                };
                unread.extend((!was_read).then(|| hop.relation.id.clone()));
            }
        }
        Ok(unread)
    }

    /// The instances at the near end of `hop` that link rows with these `values` belong to.
    pub async fn linked_from(
        &self,
        hop: Hop<'_>,
        values: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        let table = self.network.table_of(self.network.object_type(&hop.near().object_type)?);
        let fold = self.fold_of(&hop.relation.id).await?;
        self.find_alike(&table, &hop.near().properties, fold, values).await
    }
}

fn named_skill(id: String) -> Instance {
    let row = [("skill_id", id.trim().replace('-', "_")), ("name", id.trim().replace('_', "-"))];
    Instance {
        row: row.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect(),
        key: id,
    }
}
