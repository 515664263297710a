"""Measures Signalbox against its targets, with each peer and floor in the same run. Linux only."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cost
import history
import interfaces
import replay
import scale
import soak
import throughput
from harness import Bench


def main() -> None:
    def script(name: str, *arguments: str | Path) -> None:
        subprocess.run(
            [sys.executable, Path(__file__).with_name(name), programs["signalbox"], *arguments],
            check=True,
        )

    def streaming(_: Bench) -> None:
        script("streaming.py", "sqlite", "1000")
        for url in options.source:
            print(url.partition(":")[0])
            script("streaming.py", url)

    def search(_: Bench) -> None:
        if not options.library:
            print(
                "not measured: name a folder with pool.jsonl.gz and queries.jsonl.gz by --library"
            )
            return
        files = [options.library / f"{name}.jsonl.gz" for name in ("pool", "queries")]
        script("search.py", *files, "--skills", "80000")

    def proof(_: Bench) -> None:
        sizes = {
            "SIGNALBOX_SIMULATION_RUNS": "1000000",
            "SIGNALBOX_MODEL_TROUBLES": "2",
            "SIGNALBOX_MODEL_REQUESTS": "1",
            "SIGNALBOX_MODEL_STATES": "2000000",
        }
        test = ["cargo", "test", "--locked", "--release", "--lib", "proof::", "--", "--nocapture"]
        subprocess.run(test, env=os.environ | sizes, check=True)

    parts: dict[str, Callable[[Bench], None]] = {
        "proof": proof,
        "runs": throughput.measure,
        "cost": cost.measure,
        "history": history.measure,
        "replay": replay.measure,
        "groups": lambda bench: script("groups.py", "--folder", bench.folder),
        "erp": lambda _: script("erp.py"),
        "scale": scale.measure,
        "console": lambda _: script("console.py"),
        "orders": lambda _: script("console.py", "--orders"),
        "streaming": streaming,
        "search": search,
        "year": lambda bench: script("year.py", "--folder", bench.folder),
        "messy": lambda bench: script("messy.py", "--folder", bench.folder),
        "ahead": lambda bench: script("ahead.py", "--folder", bench.folder),
        "lumpy": lambda bench: script("lumpy.py", "--folder", bench.folder),
        "choice": lambda bench: script("choice.py", "--folder", bench.folder),
        "interfaces": interfaces.measure,
        "soak": soak.measure,
    }
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all"
    )
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="URL",
        help="an empty database to stream too",
    )
    parser.add_argument("--library", type=Path, metavar="DIR", help="the labelled skills to search")
    parser.add_argument("--built", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    messages = map(json.loads, options.built.read_text().splitlines())
    programs = {
        found["target"]["name"]: found["executable"]
        for found in messages
        if found.get("executable")
    }
    for name in options.parts or parts:
        print(f"\n== {name}", flush=True)
        # Beside the build, since /tmp may be in memory, where a sync to disk costs nothing.
        with tempfile.TemporaryDirectory(dir=options.built.parent) as folder:
            parts[name](
                Bench(programs["signalbox"], programs["counterparts"], Path(folder).resolve())
            )


if __name__ == "__main__":
    main()
