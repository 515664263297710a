//! An OpenAI-compatible `/embeddings`, and a `/rerank` as llama.cpp, vLLM and Jina have it.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::Endpoint;
use crate::domain::protocol::text_of;
use crate::support::web;

const MAX_REPLY: usize = 32 << 20;

/// One unit vector for each text.
pub async fn embed(endpoint: &Endpoint, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    #[derive(Deserialize)]
    struct Reply {
        data: Vec<Embedded>,
    }
    #[derive(Deserialize)]
    struct Embedded {
        #[serde(default)]
        index: usize,
        embedding: Vec<f32>,
    }
    let input: Vec<String> = texts.iter().map(|text| endpoint.cut(text)).collect();
    let Reply { mut data } =
        post(endpoint, "embeddings", json!({"model": endpoint.name, "input": input})).await?;
    ensure!(data.len() == texts.len(), "it gave {} vectors for {} texts", data.len(), texts.len());
    data.sort_by_key(|embedded| embedded.index);
    let unit = |Embedded { embedding, .. }| {
        let length = embedding
            .iter()
            .map(|number| number * number)
            .sum::<f32>()
            .sqrt()
            .max(f32::MIN_POSITIVE);
        embedding.iter().map(|number| number / length).collect()
    };
    Ok(data.into_iter().map(unit).collect())
}

/// The documents' places, best first.
pub async fn rerank(
    endpoint: &Endpoint,
    query: &str,
    documents: impl Iterator<Item = &str>,
) -> Result<Vec<usize>> {
    #[derive(Deserialize)]
    struct Reply {
        results: Vec<Scored>,
    }
    #[derive(Deserialize)]
    struct Scored {
        index: usize,
        relevance_score: f32,
    }
    let documents: Vec<String> = documents.map(|text| endpoint.cut(text)).collect();
    let request = json!({"model": endpoint.name, "query": endpoint.cut(query), "top_n": documents.len(), "documents": documents});
    let Reply { mut results } = post(endpoint, "rerank", request).await?;
    results.sort_by(|a, b| b.relevance_score.total_cmp(&a.relevance_score));
    Ok(results.iter().map(|scored| scored.index).collect())
}

async fn post<T: DeserializeOwned>(
    Endpoint { server, .. }: &Endpoint,
    path: &str,
    request: Value,
) -> Result<T> {
    let base = server.address.url()?;
    let url = web::route(base, path);
    let client = web::client_for(base).timeout(server.timeout).build()?;
    let response = client.post(url).headers(server.headers.clone()).json(&request).send().await;
    let response = response.map_err(|error| {
        anyhow!("{} cannot be reached ({})", web::host_and_port(base), web::cause(error))
    })?;
    let (status, body) = (response.status(), web::read_whole(response, MAX_REPLY).await?);
    ensure!(
        status.is_success(),
        "it answered {status}: {:.200}",
        text_of(&server.read_reply(&body))
    );
    serde_json::from_slice(&body)
        .ok()
        .with_context(|| format!("its answer is not that of a /{path} endpoint"))
}
