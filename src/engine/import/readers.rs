//! Which columns of a table the rules and the published contracts read.

use anyhow::Result;

use crate::data::source::import::Stakes;
use crate::domain::bkn::Condition;
use crate::domain::expr::Expr;
use crate::domain::skill::Contract;
use crate::routing::workspace::Workspace;

/// It goes by the names of properties, whatever their type, and so may find too many but not too few.
pub async fn stakes(workspace: &Workspace, table: &str) -> Result<Stakes> {
    let Workspace { network, registry, rules, config, .. } = workspace;
    let mut skills = Vec::new();
    for object_type in network.business_types() {
        for entry in registry.published(Some(&object_type.id), i64::MAX).await? {
            skills.push(registry.load(&entry).await?);
        }
    }
    let contracts = || skills.iter().filter_map(|loaded| loaded.skill.contract.as_ref());
    let tables = network.tables();
    let columns = |is_wanted: &dyn Fn(&str) -> bool| {
        let described = tables.iter().filter(|other| other.name.eq_ignore_ascii_case(table));
        let properties = described.flat_map(|described| described.properties);
        let wanted = properties.filter(|property| is_wanted(&property.name));
        wanted.map(|property| property.column.clone()).collect()
    };
    let is_read = |name: &str| {
        let of_rules = rules.iter().flat_map(|rule| rule.expressions());
        of_rules.chain(contracts().flat_map(Contract::expressions)).any(|expr| names(expr, name))
            || contracts().any(|contract| contract.reads_whole(name))
            || network.triggers.iter().any(|trigger| tests(&trigger.condition, name))
    };
    let is_price = |name: &str| {
        contracts().any(|contract| {
            contract.cost.iter().any(|cost| reads_through_lets(contract, cost, name))
        })
    };
    let lowercase = table.to_lowercase();
    let mut queries = config.source.queries.iter();
    Ok(Stakes {
        read: columns(&is_read),
        prices: columns(&is_price),
        feeds_query: queries.any(|query| query.text.to_lowercase().contains(&lowercase)),
        currency: config.currency.clone(),
        ..Stakes::default()
    })
}

/// Whether an expression of this contract reads a property, by itself or through `let` names.
pub fn reads_through_lets(contract: &Contract, expression: &Expr, property: &str) -> bool {
    contract.reached_by(expression).iter().any(|reader| names(reader, property))
}

/// `may_read` takes any `[` for a read of every property, which only a name that is no word needs.
fn names(expression: &Expr, property: &str) -> bool {
    match property.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => expression.mentions(property),
        false => expression.may_read(property),
    }
}

fn tests(condition: &Condition, property: &str) -> bool {
    match condition {
        Condition::All(parts) | Condition::Any(parts) => {
            parts.iter().any(|part| tests(part, property))
        }
        Condition::Leaf { field, .. } | Condition::Pattern { field, .. } => field == property,
    }
}
