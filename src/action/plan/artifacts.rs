//! What nodes hand each other, stored by the digest of its content.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

use crate::action::sandbox::MAX_BYTES;
use crate::data::store::{Store, Tx, sql};
use crate::domain::protocol::{Artifact, GIVEN, GivenFile, Time};
use crate::domain::skill::{self, Consumes};
use crate::support::files;

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Writing it again mends a stored copy that was damaged.
pub(super) async fn put(
    store: &Store,
    bytes: &[u8],
    kind: &str,
    file: &str,
    producer: &str,
) -> Result<Artifact> {
    let (digest, mut tx) = (digest(bytes), store.begin_shared().await?);
    let upsert = "INSERT INTO artifacts (digest, base64, at) VALUES ($1, $2, $3)
                  ON CONFLICT (digest) DO UPDATE SET base64 = $2, at = $3";
    sql!(upsert, &digest, BASE64_STANDARD.encode(bytes), Time::now()).run(&mut tx).await?;
    tx.commit().await?;
    Ok(Artifact {
        digest,
        kind: kind.to_owned(),
        file: file.to_owned(),
        bytes: bytes.len() as u64,
        producer: producer.to_owned(),
    })
}

/// Whatever is stored under `digest`. Its receiver checks it.
pub(super) async fn get(store: &Store, digest: &str) -> Result<Option<Vec<u8>>> {
    let stored = sql!("SELECT base64 FROM artifacts WHERE digest = $1", digest)
        .scalar::<String>(store)
        .await?;
    Ok(stored.and_then(|text| BASE64_STANDARD.decode(text).ok()))
}

/// Deletes those last stored before `before`, unless a run that has not ended holds them. Gives their number.
pub async fn prune(tx: &mut Tx, before: Time) -> Result<u64> {
    sql!("UPDATE artifacts SET at = $1 WHERE at IS NULL", Time::now()).run(tx).await?;
    let delete = "DELETE FROM artifacts WHERE at < $1 AND NOT EXISTS (
                    SELECT 1 FROM plans JOIN runs ON runs.id = run_id
                     WHERE outcome IN ('running', 'needs_approval', 'needs_input', 'unknown', 'partial')
                       AND plans.state LIKE '%' || artifacts.digest || '%')";
    sql!(delete, before).run(tx).await
}

/// In base64.
pub async fn export(store: &Store, wanted: &str) -> Result<String> {
    let bytes = get(store, wanted).await?.with_context(|| {
        format!("there is no artifact {wanted}; it may be older than `retention.artifacts`")
    })?;
    ensure!(
        digest(&bytes) == wanted,
        "the stored artifact does not match its digest; `retry` its run to make it again"
    );
    Ok(BASE64_STANDARD.encode(bytes))
}

/// A file whose name is none of the `ports` is of the kind that it names, or else ends in.
pub async fn take_in(
    store: &Store,
    given: &[GivenFile],
    ports: &[Consumes],
) -> Result<BTreeMap<String, Artifact>> {
    let mut artifacts = BTreeMap::new();
    for GivenFile { name, file, base64 } in given {
        let kind = ports
            .iter()
            .find(|port| port.name == *name)
            .map_or_else(|| skill::kind_of_file(name), |port| port.kind.clone());
        let bytes = files::read_or_uploaded(file.as_ref(), Some(base64), MAX_BYTES)?;
        artifacts.insert(name.clone(), put(store, &bytes, &kind, file, GIVEN).await?);
    }
    Ok(artifacts)
}
