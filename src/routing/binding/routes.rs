//! Routes that the state keeps: the bindings of types that have no relation to skills, and standing
//! routes. Like a row of the source, a change holds from the next snapshot on.

use std::collections::HashMap;

use anyhow::Result;

use super::history::{self, Edit, Origin, Place};
use super::slots::{self, Slot};
use crate::config::{self, Config};
use crate::data::graph::{self, Instance, View};
use crate::data::store::{FOREVER, Param, Row, Store, Tx, sql};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::expr::{Expr, Shape};
use crate::domain::protocol::{Fields, Problem, StandingRoute};
use crate::routing::alert;
use crate::support::words::tr;

/// What a candidate gives as its `via`, in place of a relation.
pub const IN_STATE: &str = "state";
pub const STANDING: &str = "standing";
/// A version that has every change so far.
pub const LATEST: i64 = FOREVER - 1;
const EXPRESSION: &str = "where";

pub fn slots_of(via: &str, skills: &[String]) -> Vec<Slot> {
    skills
        .iter()
        .map(|skill| Slot { relation: via.to_owned(), skill: skill.clone(), link: None })
        .collect()
}

/// By key.
pub async fn of_keys(
    store: &Store,
    object_type: &str,
    keys: &[String],
    version: i64,
) -> Result<HashMap<String, Vec<Slot>>> {
    let select = "SELECT key, skills FROM routes
                   WHERE object_type = $1 AND standing = 0 AND valid_from <= $2 AND valid_to > $2";
    let read =
        |row: &Row| Ok((row.get("key")?, slots_of(IN_STATE, &row.json::<Vec<String>>("skills")?)));
    let mut found = HashMap::new();
    for keys in keys.chunks(graph::BATCH) {
        found
            .extend(sql!(select, object_type, version).and_in("key", keys).map(store, read).await?);
    }
    Ok(found)
}

/// The keys whose own binding names this skill.
pub async fn keys_bound_to(view: &View<'_>, object_type: &str, skill: &str) -> Result<Vec<String>> {
    let select = "SELECT key, skills FROM routes
                   WHERE object_type = $1 AND standing = 0 AND valid_from <= $2 AND valid_to > $2";
    let read = |row: &Row| Ok((row.get("key")?, row.json::<Vec<String>>("skills")?));
    let rows = sql!(select, object_type, view.version).map(view.store, read).await?;
    Ok(rows
        .into_iter()
        .filter(|(_, skills)| skills.iter().any(|name| name == skill))
        .map(|(key, _)| key)
        .collect())
}

/// In the order that they are tried: the newest first. One that is changed keeps its place.
pub async fn standing(
    store: &Store,
    object_type: Option<&str>,
    version: i64,
) -> Result<Vec<StandingRoute>> {
    let select = "SELECT object_type, key, skills FROM routes r
                   WHERE standing = 1 AND valid_from <= $1 AND valid_to > $1";
    let order = "ORDER BY place DESC";
    let read = |row: &Row| {
        Ok(StandingRoute {
            object_type: row.get("object_type")?,
            expression: row.get("key")?,
            skills: row.json("skills")?,
        })
    };
    sql!(select, version).and_equal("object_type", object_type).push(order).map(store, read).await
}

/// A route may not depend on the alert, which depends on nothing but the data.
pub fn compile(network: &Network, object_type: &ObjectType, text: &str) -> Result<Expr, String> {
    let mut scope = network.scope(object_type);
    scope.remove("alert");
    Expr::compile(text, &scope, &Shape::Boolean)
}

/// Gives each row that has no slot of its own those of the first route that fits it. A route that
/// cannot judge a row leaves it with none, as an older route may be the wrong one.
pub async fn fill(
    view: &View<'_>,
    routes: &[StandingRoute],
    rows: &[&Fields],
    all: &mut [Vec<Slot>],
) -> Result<()> {
    let mut open: Vec<usize> =
        (0..rows.len()).filter(|at| slots::skills(&all[*at]).is_empty()).collect();
    for route in routes {
        let object_type = view.network.object_type(&route.object_type)?;
        let test = compile(view.network, object_type, &route.expression).ok();
        let test = test.filter(|_| !view.network.leaves_unread(&object_type.id, &route.expression));
        let instances: Vec<Instance> =
            open.iter().map(|at| Instance { key: String::new(), row: rows[*at].clone() }).collect();
        let scopes =
            alert::scopes(view, object_type, &instances, &alert::Reads::of(&test), None).await?;
        let mut verdicts = scopes.map(|_, scope| test.as_ref()?.holds(scope).ok()).into_iter();
        open.retain(|at| {
            let fits = verdicts.next().flatten();
            all[*at] = match fits {
                Some(false) => return true,
                Some(true) => slots_of(STANDING, &route.skills),
                None => slots_of(STANDING, &[String::new()]),
            };
            for slot in &mut all[*at] {
                slot.link = Some(Fields::from_iter([(
                    EXPRESSION.to_owned(),
                    route.expression.clone().into(),
                )]));
            }
            false
        });
    }
    Ok(())
}

/// The expression of the standing route that these slots come from.
pub fn expression_of(slots: &[Slot]) -> Option<String> {
    let slot = slots.first().filter(|slot| slot.relation == STANDING)?;
    Some(slot.link.as_ref()?.get(EXPRESSION)?.as_str()?.to_owned())
}

/// A route that an undo brings back gets its old place.
pub(super) async fn write(tx: &mut Tx, edits: &[Edit], is_undo: bool) -> Result<()> {
    let version = graph::latest(&mut *tx).await?.map_or(0, |latest| latest.version) + 1;
    for edit in edits.iter().filter(|edit| edit.place != Place::Source) {
        let (object_type, is_standing, key) =
            (&edit.object_type, edit.place == Place::Standing, &edit.key);
        let place = "SELECT COALESCE(
            (SELECT MAX(place) FROM routes WHERE object_type = $1 AND standing = $2 AND key = $3 AND valid_to >= $4),
            (SELECT MAX(id) + 1 FROM routes), 1)";
        let since = if is_undo { 0 } else { FOREVER };
        let place = sql!(place, object_type, is_standing, key, since).count(&mut *tx).await?;
        let close = "UPDATE routes SET valid_to = $4
                      WHERE object_type = $1 AND standing = $2 AND key = $3 AND valid_to = $5";
        sql!(close, object_type, is_standing, key, version, FOREVER).run(tx).await?;
        let skills = slots::skills(&edit.after);
        if !skills.is_empty() {
            let insert =
                "INSERT INTO routes (object_type, standing, key, valid_from, valid_to, skills, place)
                          VALUES ($1, $2, $3, $4, $5, $6, $7)";
            let skills = Param::json(&skills)?;
            sql!(insert, object_type, is_standing, key, version, FOREVER, skills, place)
                .run(tx)
                .await?;
        }
    }
    Ok(())
}

/// Whether a change waits for the next snapshot.
pub async fn any_pending(store: &Store) -> Result<bool> {
    let select = "SELECT r.id FROM binding_changes c JOIN binding_change_rows e ON e.change_id = c.id
                    JOIN routes r ON (r.object_type, r.standing, r.key) = (e.object_type, e.standing, e.key)
                   WHERE c.snapshot IS NULL LIMIT 1";
    Ok(sql!(select).first(store).await?.is_some())
}

/// Records the config's `initial_routes`, unless the state has ever had a route.
pub async fn seed(store: &Store, config: &Config, actor: &str) -> Result<()> {
    let mut tx = store.begin().await?;
    if sql!("SELECT id FROM routes LIMIT 1").first(&mut tx).await?.is_some() {
        return Ok(());
    }
    // The newest is tried first, and a list is read from its top.
    for route in config.initial_routes.iter().rev() {
        let edit = Edit {
            object_type: route.object_type.text.clone(),
            key: route.expression.text.trim().to_owned(),
            before: Vec::new(),
            after: slots_of(STANDING, &route.skills),
            place: Place::Standing,
        };
        let origin = Origin { actor, reason: Some("initial_routes"), undoes: None, snapshot: None };
        let change = history::begin(&mut tx, &origin).await?;
        history::complete(&mut tx, change, &[edit]).await?;
    }
    tx.commit().await
}

pub async fn check(
    config: &Config,
    network: &Network,
    store: Option<&Store>,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let fault = |object_type: &str, expression: &str| match network.object_type(object_type) {
        Ok(found) => compile(network, found, expression).err(),
        Err(error) => Some(error.to_string()),
    };
    for route in &config.initial_routes {
        let why = fault(&route.object_type.text, &route.expression.text);
        problems.extend(why.map(|why| Problem::error(config::FILE, route.expression.line, why)));
    }
    let Some(store) = store else { return Ok(()) };
    for StandingRoute { object_type, expression, .. } in standing(store, None, LATEST).await? {
        if let Some(why) = fault(&object_type, &expression) {
            let message = tr!(
                "the standing route `{expression}` of {object_type} no longer fits the network, and blocks \
                 the rows that reach it: {why}; remove it with `unbind --where EXPR --standing`",
                expression,
                object_type,
                why
            );
            problems.push(Problem::warning("bkn", 1, message));
        }
    }
    Ok(())
}
