"""Measures skill search on a labelled set: its quality and, with --skills, its speed over a far larger library.

Usage: search.py SIGNALBOX POOL.jsonl.gz QUERIES.jsonl.gz [--endpoints URL] [--skills N] [--off-topic FILE]

A pool line has `id`, `folder` and `text`. URL is that of search_models.py. FILE has more queries that no skill serves.

For the multilingual rows, give `search_models.py` that model's name after the port, and
`search.py` the flag `--no-rerank`.

The queries in `benches/queries` are short, and model-labelled. A false answer is any result for
one of its 60 everyday requests that no skill serves, such as "Walk the dog". The rule for when
nothing fits was tuned on these queries, which flatters it.

The public requests, which are not in this repository and are given with `--off-topic`, are every
second one of the out-of-scope test set of CLINC150 (`clinc/oos-eval`) and of the Chinese training
set of SMP2019-ECDT. All count as off topic.
"""

import argparse
import gzip
import json
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

BATCH = 5000
ALERTS = 500
# A model wrote and labelled these queries.
OWN = Path(__file__).parent / "queries"
OFF_TOPIC = OWN / "off-topic.jsonl"
# Off topic too, but each shares a word with a shipped skill.
NEAR_MISSES = OWN / "near-misses.jsonl"
# Never tune to these, or their figures say nothing about new requests.
HELD_OUT = OWN / "held-out.jsonl"


def lay_out(folder: Path, skills: list[dict[str, str]]) -> None:
    for skill in skills:
        place = folder / skill["id"] / skill["folder"]
        place.mkdir(parents=True)
        (place / "SKILL.md").write_bytes(skill["text"].encode())


def measure(arguments: argparse.Namespace, workspace: Path) -> None:
    def run(*words: str | Path) -> list[Any]:
        command = [arguments.signalbox, "-C", workspace, "--json", *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr[-2000:])
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def score(queries: Path, what: str, off_topic: Path = OFF_TOPIC) -> None:
        mixed = workspace / "mixed.jsonl"
        labelled = (
            gzip.decompress(queries.read_bytes())
            if queries.suffix == ".gz"
            else queries.read_bytes()
        )
        mixed.write_bytes(labelled + b"\n" + off_topic.read_bytes())
        (found,) = run("skill", "eval", mixed)
        names = ("hit_at_1", "recall_at_10", "mrr_at_10", "false_answers")
        figures = (
            "{} {mean:.3f} [{low:.2f}, {high:.2f}]".format(name, **found[name]) for name in names
        )
        print(f"{what}, by {found['method']}:", *figures, flush=True)

    def pages(text: str) -> list[str]:
        (answer,) = run("ask", "--new", text)
        return [passage["id"].split("#")[0] for passage in answer["passages"]]

    def score_handbook() -> None:
        asked, off_topic, near = (
            [json.loads(line) for line in path.read_text().splitlines()]
            for path in (OWN / "handbook.jsonl", OFF_TOPIC, NEAR_MISSES)
        )
        right = sum(pages(query["text"])[:1] == query["relevant"] for query in asked)
        false = sum(bool(pages(query["text"])) for query in off_topic)
        print(f"handbook: {right} of {len(asked)} first, {false} of {len(off_topic)} false answers")
        false = sum(bool(pages(query["text"])) for query in near)
        print(f"handbook, near misses: {false} of {len(near)} false answers")

    def score_pool() -> None:
        score(arguments.queries, "pool")
        score(OWN / "chinese.jsonl", "pool, asked in Chinese")
        score(arguments.queries, "pool, with --off-topic", arguments.off_topic)

    with gzip.open(arguments.pool, "rt", encoding="utf-8") as lines:
        pool = [json.loads(line) for line in lines]
    run("init", ".")
    score(OWN / "demo-skills.jsonl", "shipped skills")
    score(OWN / "plain-requests.jsonl", "shipped skills, plain requests", NEAR_MISSES)
    score(HELD_OUT, "shipped skills, held out", arguments.off_topic)
    score_handbook()
    lay_out(workspace / "pool", pool)
    print("skills added:", len(run("skill", "add", workspace / "pool", "--publish")))
    score_pool()

    config = workspace / "config/signalbox.yaml"
    plain = config.read_text()
    tried = [["embeddings"]] + ([] if arguments.no_rerank else [["embeddings", "rerank"]])
    for kinds in tried if arguments.endpoints else ():
        endpoints = {
            kind: {"url": arguments.endpoints, "name": "MiniLM", "timeout": "10m"} for kind in kinds
        }
        config.write_text(f"{plain}search: {json.dumps(endpoints)}\n")
        score_pool()
    config.write_text(plain)
    if not arguments.skills:
        return

    # Copies keep a real library's word frequencies; only their names differ.
    for first in range(len(pool), arguments.skills, BATCH):
        numbers = range(first, min(first + BATCH, arguments.skills))
        texts = {
            n: re.sub(r"(?m)^name:.*", f"name: copy-{n}", pool[n % len(pool)]["text"], count=1)
            for n in numbers
        }
        with tempfile.TemporaryDirectory() as folder:
            lay_out(
                Path(folder),
                [{"id": "x", "folder": f"copy-{n}", "text": text} for n, text in texts.items()],
            )
            run("skill", "add", folder, "--publish")
    started = time.perf_counter()
    run("skill", "search", "index")
    print(f"indexing took {time.perf_counter() - started:.0f} s")
    chance = random.Random(0)
    sample = [chance.choice(pool)["text"].split() for _ in range(ALERTS)]
    texts_of_alerts = [" ".join(words[chance.randrange(len(words)) :][:15]) for words in sample]
    queries = workspace / "alerts.jsonl"
    queries.write_text(
        "".join(
            json.dumps({"text": t, "relevant": [pool[0]["id"]]}) + "\n" for t in texts_of_alerts
        )
    )
    (found,) = run("skill", "eval", queries)
    print(
        f"{len(run('skill', 'list'))} skills: median {found['median_ms']:.1f} ms, p99 {found['p99_ms']:.1f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("signalbox")
    parser.add_argument("pool", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--endpoints")
    parser.add_argument("--off-topic", type=Path, default=NEAR_MISSES)
    parser.add_argument("--no-rerank", action="store_true")
    parser.add_argument("--skills", type=int)
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args(), Path(scratch))
