//! Summaries for the screen: the state of things, the network, and an instance's neighbours.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::{Engine, housekeeping, skills, stream_state};
use crate::action::runner::{health, holds, runs, spending};
use crate::data::graph;
use crate::domain::bkn::{End, Network, ObjectType, Relation, SKILLS};
use crate::domain::protocol::{
    Neighbour, Neighbourhood, NetworkSummary, ObjectTypeSummary, PropertySummary, RelationSummary,
    RuleSummary, Status, SyncMode, Tallies, Target,
};
use crate::routing::alert;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const NEIGHBOURS_PER_RELATION: usize = 50;
const ALERTING_PER_RELATION: usize = 1000;

pub async fn status(engine: &Engine) -> Result<Status> {
    let (workspace, store) = (&*engine.workspace, &engine.workspace.store);
    let snapshot = workspace.snapshot().await?;
    let (runs, waiting) = runs::counts(store).await?;
    let sync = stream_state::mode(workspace).await?;
    let stream = stream_state::status(workspace, sync, engine.source_watch.is_kept()).await?;
    let (source_changed, source_trouble) = match &stream {
        Some(stream) => (
            false,
            stream.trouble.as_ref().map(|trouble| {
                tr!("the snapshot may be out of date, as the stream is down: {trouble}", trouble)
            }),
        ),
        None => engine.source_watch.state(engine.builder(), &snapshot).await,
    };
    let own_trouble = engine.definition_trouble.borrow().clone();
    let definition_trouble = own_trouble.or(workspace.why_not_in_force(store).await?);
    let mut holds = holds::all(store, workspace).await?;
    holds.retain(holds::Hold::needs_vouching);
    let mut warnings: Vec<String> =
        holds.iter().map(|hold| hold.explanation().to_string()).collect();
    warnings.extend(definition_trouble.clone());
    if !workspace.fits(&snapshot) {
        let changed = crate::domain::protocol::Reason::NetworkChanged { version: snapshot.version };
        warnings.push(crate::support::words::Text::from(changed).to_string());
    }
    warnings.extend(source_trouble);
    warnings.extend(engine.pulses.warnings());
    if workspace.network.projection.is_some() {
        warnings.extend(crate::routing::forecast::warning(workspace).await?);
    }
    warnings.extend(super::slot::warning(workspace).await?);
    warnings.extend(super::announce::trouble(workspace).await?);
    warnings.extend(workspace.config.unset.iter().map(|problem| problem.message.clone()));
    warnings.extend(skills::unusable(workspace).await?);
    Ok(Status {
        network: workspace.network.id.clone(),
        mock: workspace.config.backends.all_mock(),
        resettable: housekeeping::is_resettable(engine.builder()).await?,
        read_only: engine.options.read_only,
        actor: engine.runner.actor.clone(),
        role: engine.role,
        policy: engine.policy.name.clone(),
        sync,
        stream,
        snapshot: snapshot.version,
        snapshot_at: snapshot.at,
        source_changed,
        dispatch: super::dispatch::status(workspace).await?,
        waiting,
        attention: alert::stages::count_attention(store).await?,
        late_orders: crate::action::runner::orders::count_late(store).await?,
        short_soon: match workspace.network.projection {
            Some(_) => Some(crate::routing::forecast::count_short(workspace, Some(7)).await?),
            None => None,
        },
        definition_trouble,
        currency: workspace.config.currency.clone(),
        spent_today: spending::today(store, &workspace.config).await?,
        budgets: spending::budgets(store, &workspace.config).await?,
        failing: health::failing(store).await?,
        runs,
        not_evaluated: alert::count_not_evaluated(store).await?,
        groupings: alert::groupings(&workspace.network, &workspace.rules),
        warnings,
    })
}

/// What whoever sends should know. Looking at the source is dear, so it is left to `look_at_source`.
pub async fn cautions(engine: &Engine, look_at_source: bool) -> Result<Vec<String>> {
    let workspace = &*engine.workspace;
    let holds = holds::all(&workspace.store, workspace).await?;
    let mut cautions: Vec<String> =
        holds.iter().map(|hold| hold.explanation().to_string()).collect();
    if workspace.network.projection.is_some() {
        cautions.extend(crate::routing::forecast::warning(workspace).await?);
    }
    let look_at_source = look_at_source && !holds.contains(&holds::Hold::Imported);
    if look_at_source && stream_state::mode(workspace).await? == SyncMode::Batch {
        let snapshot = workspace.snapshot().await?;
        if engine.source_watch.state(engine.builder(), &snapshot).await.0 {
            cautions.push(tr!(
                "the source has changed since snapshot {version}, which this goes by; `build` \
                 takes the changes in",
                version = snapshot.version
            ));
        }
    }
    Ok(cautions)
}

pub async fn tallies(workspace: &Workspace) -> Result<Tallies> {
    // A count of none is worth telling too, or a graph of it would just stop.
    let with_zeros = |names: &[&str], counts: Vec<(String, i64)>| {
        names.iter().map(|name| (name.to_string(), 0)).chain(counts).collect()
    };
    let [states, stages, attention] = alert::stages::tallies(&workspace.store).await?;
    Ok(Tallies {
        alerts: with_zeros(&["open", "running", "waiting", "handled", "snoozed"], states),
        stages: with_zeros(&["to_act", "blocked", "failed", "awaited", "covered"], stages),
        attention: with_zeros(
            &["not_evaluated", "late", "not_seen", "runs_out", "worse", "overdue", "repeating"],
            attention,
        ),
        runs: with_zeros(
            &["verified", "failed", "unknown"],
            runs::by_outcome(&workspace.store).await?,
        ),
    })
}

pub async fn network(workspace: &Workspace) -> Result<NetworkSummary> {
    let (network, view) = (&workspace.network, workspace.latest_view().await?);
    let mut counts = graph::counts(view.store, view.version).await?;
    counts.insert(SKILLS.to_owned(), workspace.registry.list().await?.len() as i64);
    for relation in network.relations.iter().filter(|relation| relation.link.is_none()) {
        // The links are the rows that point to a key, whichever way the relation is written.
        let is_key = |end: &End| {
            end.object_type == SKILLS
                || network.object_type(&end.object_type).is_ok_and(|of| of.keys == end.properties)
        };
        let Relation { source, target, .. } = relation;
        let points_back = source.object_type == SKILLS || (is_key(source) && !is_key(target));
        let end = if points_back { target } else { source };
        counts.insert(
            relation.id.clone(),
            view.count_filled(
                &network.table_of(network.object_type(&end.object_type)?),
                &end.properties,
            )
            .await?,
        );
    }
    let count = |id: &str| counts.get(id).copied().unwrap_or(0);
    let rule = |rule: &alert::Rule| RuleSummary {
        id: rule.id.clone(),
        object_type: rule.object_type.clone(),
        when: rule.when(),
    };
    let object_type = |found: &ObjectType| {
        object_type_summary(found, found.id != crate::domain::bkn::SKILLS, count(&found.id))
    };
    Ok(NetworkSummary {
        id: network.id.clone(),
        name: network.name.clone(),
        object_types: network.object_types.values().map(object_type).collect(),
        relations: network
            .relations
            .iter()
            .map(|relation| relation_summary(relation, count(&relation.id)))
            .collect(),
        rules: workspace.rules.iter().map(rule).collect(),
    })
}

pub async fn neighbourhood(workspace: &Workspace, target: &Target) -> Result<Neighbourhood> {
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, target).await?;
    let (mut neighbours, mut left_out) = (Vec::new(), 0);
    for hop in view.network.hops(&object_type.id).into_iter().filter(|hop| !hop.leads_to_skills()) {
        let far = view.network.object_type(&hop.far().object_type)?;
        let related = view.follow(hop, &[&instance.row]).await?.concat();
        let keys: Vec<&String> = related.iter().map(|found| &found.instance.key).collect();
        let alerting = alert::alerting(view.store, &far.id, &keys).await?;
        let alerting: HashSet<String> = alerting.into_iter().take(ALERTING_PER_RELATION).collect();
        let mut alerts = HashMap::new();
        for alert in alert::unresolved_on(view.store, alerting.iter()).await? {
            alerts.entry(alert.target()).or_insert(alert);
        }
        let total = related.len();
        let (short, others): (Vec<_>, Vec<_>) =
            related.into_iter().partition(|found| alerting.contains(&found.instance.key));
        left_out += others.len().saturating_sub(NEIGHBOURS_PER_RELATION);
        for found in short.into_iter().chain(others.into_iter().take(NEIGHBOURS_PER_RELATION)) {
            neighbours.push(Neighbour {
                relation: hop.relation.id.clone(),
                outgoing: hop.outgoing,
                object_type: far.id.clone(),
                name: far.display(&found.instance.row),
                alert: alerts.get(&Target::new(&far.id, &found.instance.key)).cloned(),
                key: found.instance.key,
                properties: found.instance.row,
                link: found.link,
                total,
            });
        }
    }
    Ok(Neighbourhood {
        name: object_type.display(&instance.row),
        key: instance.key,
        properties: instance.row,
        neighbours,
        left_out,
    })
}

/// Where two share an id, the first has its say.
pub fn labels(network: &Network) -> BTreeMap<String, String> {
    let types = network.object_types.values();
    let properties = types.clone().flat_map(|object_type| &object_type.properties);
    let named = (types.map(|object_type| (&object_type.id, &object_type.name)))
        .chain(network.relations.iter().map(|relation| (&relation.id, &relation.name)))
        .chain(properties.map(|property| (&property.name, &property.display_name)));
    let named = named.filter(|(_, name)| !name.is_empty());
    named.rev().map(|(id, name)| (id.clone(), name.clone())).collect()
}

fn object_type_summary(object_type: &ObjectType, bindable: bool, count: i64) -> ObjectTypeSummary {
    let ObjectType { id, name, description, table, keys, .. } = object_type.clone();
    let properties = object_type.declared().cloned().map(|found| PropertySummary {
        unread: object_type.property(&found.name).is_none(),
        name: found.name,
        display_name: found.display_name,
        kind: found.kind.to_string(),
        description: found.description,
    });
    ObjectTypeSummary {
        table: (id != SKILLS).then_some(table),
        id,
        name,
        description,
        keys,
        properties: properties.collect(),
        bindable,
        count,
    }
}

fn relation_summary(relation: &Relation, count: i64) -> RelationSummary {
    let Relation { id, name, description, source, target, link, .. } = relation.clone();
    let side = |end: &End| format!("{}.{}", end.object_type, end.properties.join("+"));
    let mapping = match &link {
        None => format!("{} = {}", side(&source), side(&target)),
        Some(link) => format!(
            "{} = {}({}, {}) = {}",
            side(&source),
            link.table,
            source.link_columns.join("+"),
            target.link_columns.join("+"),
            side(&target)
        ),
    };
    RelationSummary {
        id,
        name,
        description,
        source: source.object_type,
        target: target.object_type,
        link_table: link.map(|link| link.table),
        mapping,
        count,
    }
}
