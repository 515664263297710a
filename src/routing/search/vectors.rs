//! Embeddings: each text is sent once, kept by its digest, and compared with the query one by one.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

use super::{Index, Stored, endpoints};
use crate::config::Endpoint;
use crate::data::store::{Store, insert_rows, sql};

/// Each document's key, group and unit vector. It is for one state of the index, which is opened anew after a change.
pub type Cache = tokio::sync::OnceCell<Vec<(String, String, Vec<f32>)>>;

/// Keys with their cosine similarity, nearest first.
pub async fn nearest(
    index: &Index,
    endpoint: &Endpoint,
    store: &Store,
    text: &str,
    groups: Option<&[String]>,
) -> Result<Vec<(f32, String)>> {
    let query = endpoints::embed(endpoint, &[text]).await?.concat();
    let vectors = index.vectors.get_or_try_init(|| of_all(index, endpoint, store)).await?;
    let mut nearest = Vec::new();
    for (key, _, vector) in
        vectors.iter().filter(|(_, group, _)| groups.is_none_or(|groups| groups.contains(group)))
    {
        ensure!(
            vector.len() == query.len(),
            "the model has changed and its `name` has not; give it a new one"
        );
        nearest.push((vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>(), key.clone()));
    }
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(nearest)
}

async fn of_all(
    index: &Index,
    endpoint: &Endpoint,
    store: &Store,
) -> Result<Vec<(String, String, Vec<f32>)>> {
    let documents: Vec<Stored> = index.all()?.map(|found| Ok(found?.1)).collect::<Result<_>>()?;
    let digest = |found: &Stored| {
        hex::encode(Sha256::digest(format!("{}\n{}", endpoint.name, endpoint.cut(&found.gist))))
    };
    let mut vectors = Vec::new();
    for documents in documents.chunks(endpoint.batch) {
        let select = sql!("SELECT digest, vector FROM embeddings WHERE 1 = 1")
            .and_in("digest", documents.iter().map(digest));
        let known = select
            .map(store, |row| Ok((row.get("digest")?, decode(&row.get::<String>("vector")?)?)))
            .await?;
        let mut known: HashMap<String, Vec<f32>> = known.into_iter().collect();
        let new: Vec<&Stored> =
            documents.iter().filter(|found| !known.contains_key(&digest(found))).collect();
        if !new.is_empty() {
            let embedded = endpoints::embed(
                endpoint,
                &new.iter().map(|found| found.gist.as_str()).collect::<Vec<_>>(),
            )
            .await?;
            let fresh: HashMap<String, Vec<f32>> =
                new.into_iter().map(digest).zip(embedded).collect();
            let rows = fresh
                .iter()
                .map(|(digest, vector)| vec![digest.into(), encode(vector).into()])
                .collect();
            let mut tx = store.begin().await?;
            insert_rows(
                &mut tx,
                "INSERT INTO embeddings (digest, vector)",
                rows,
                "ON CONFLICT DO NOTHING",
            )
            .await?;
            tx.commit().await?;
            known.extend(fresh);
        }
        for found in documents {
            vectors.push((
                found.key.clone(),
                found.group.clone(),
                known.get(&digest(found)).context("a text was not embedded")?.clone(),
            ));
        }
    }
    Ok(vectors)
}

fn encode(vector: &[f32]) -> String {
    BASE64_STANDARD
        .encode(vector.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>())
}

fn decode(text: &str) -> Result<Vec<f32>> {
    Ok(BASE64_STANDARD
        .decode(text)?
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(f32::from_le_bytes)
        .collect())
}
