//! Bearer tokens. Each is random enough that a plain hash of it is safe to keep.
//!
//! No token can make another, or an operator could approve their own run under a second name.

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{Row, Store, Tx, sql};
use crate::domain::protocol::{Role, Time, TokenSummary};

pub const TABLE: &str = "tokens";
/// The record gives these names to Signalbox's own doings.
const RESERVED: [&str; 3] = ["auto", "database", super::build::STREAM];
const MAX_NAME: usize = 64;

pub async fn add(store: &Store, actor: &str, name: &str, role: Role) -> Result<TokenSummary> {
    let is_plain = |c: char| c.is_alphanumeric() || "._-@".contains(c);
    ensure!(
        (1..=MAX_NAME).contains(&name.chars().count()) && name.chars().all(is_plain),
        "name the holder with up to {MAX_NAME} letters, digits and . _ - @"
    );
    ensure!(
        !RESERVED.contains(&name),
        "the record uses `{name}` for Signalbox itself; choose another name"
    );
    ensure!(role != Role::Owner, "a token's role is alerter, viewer, dispatcher or operator");
    let mut tx = store.begin().await?;
    let taken =
        sql!("SELECT name FROM tokens WHERE LOWER(name) = LOWER($1) AND revoked_at IS NULL", name);
    ensure!(taken.first(&mut tx).await?.is_none(), "{name} has a token already; revoke it first");
    let token = format!("sbx_{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    let insert =
        "INSERT INTO tokens (hash, name, role, created_at) VALUES ($1, $2, $3, $4) RETURNING *";
    let added = sql!(insert, hash(&token), name, role.as_str(), Time::now())
        .map(&mut tx, summary)
        .await?
        .pop();
    let added = logged(actor, tx, "token_add", added.context("the token was not stored")?).await?;
    Ok(TokenSummary { token: Some(token), ..added })
}

pub async fn revoke(store: &Store, actor: &str, name: &str) -> Result<TokenSummary> {
    let mut tx = store.begin().await?;
    let update =
        "UPDATE tokens SET revoked_at = $2 WHERE name = $1 AND revoked_at IS NULL RETURNING *";
    let revoked = sql!(update, name, Time::now()).map(&mut tx, summary).await?.pop();
    let revoked = revoked
        .with_context(|| format!("{name} has no token in use; `token list` shows who has"))?;
    logged(actor, tx, "token_revoke", revoked).await
}

pub async fn list(store: &Store) -> Result<Vec<TokenSummary>> {
    sql!("SELECT * FROM tokens ORDER BY name, created_at").map(store, summary).await
}

/// None for a token that was never made, or is revoked.
pub async fn holder_of(store: &Store, token: &str) -> Result<Option<TokenSummary>> {
    let select = sql!("SELECT * FROM tokens WHERE hash = $1 AND revoked_at IS NULL", hash(token));
    Ok(select.map(store, summary).await?.pop())
}

async fn logged(
    actor: &str,
    mut tx: Tx,
    action: &str,
    token: TokenSummary,
) -> Result<TokenSummary> {
    let (subject, detail) = (token.name.clone(), token.role.to_string());
    audit::record(&mut tx, NewEntry { actor, action, subject, detail, ..NewEntry::default() })
        .await?;
    tx.commit().await.map(|()| token)
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

fn summary(row: &Row) -> Result<TokenSummary> {
    let (created_at, revoked_at) = (Time(row.get("created_at")?), row.time("revoked_at")?);
    Ok(TokenSummary {
        name: row.get("name")?,
        role: row.named("role")?,
        created_at,
        revoked_at,
        token: None,
    })
}
