"""Serves MiniLM as /embeddings and /rerank on loopback. Usage: search_models.py PORT [EMBEDDER]

It needs `pip install sentence-transformers`, and downloads its two models.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from sentence_transformers import CrossEncoder, SentenceTransformer

embedder = SentenceTransformer(*sys.argv[2:3] or ["sentence-transformers/all-MiniLM-L6-v2"])
reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")


def answer(path: str, request: dict[str, Any]) -> dict[str, Any]:
    if path.endswith("/embeddings"):
        vectors = embedder.encode(request["input"]).tolist()
        return {
            "data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        }
    scores = reranker.predict(
        [(request["query"], document) for document in request["documents"]]
    ).tolist()
    return {
        "results": [
            {"index": index, "relevance_score": score} for index, score in enumerate(scores)
        ]
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer(self.path, request)).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
