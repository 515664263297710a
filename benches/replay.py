"""`replay` against the time that the same decisions took to run, by the built-in policy."""

import argparse
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from harness import Bench, judge

DECISIONS = 10_000
ROUNDS = 20


def measure(bench: Bench, decisions: int = DECISIONS, rounds: int = ROUNDS) -> None:
    """Each round has its own snapshot, and every row changes afterwards, so all are read from the past."""
    each = decisions // rounds
    decisions = each * rounds
    # Twenty times as many parts as a round has alerts, so that no snapshot is in doubt.
    parts = max(decisions, 20 * each)
    workspace = bench.workspace(parts, 1, "backends: {default: {url: mock}}\n")

    def change(statement: str) -> None:
        with closing(sqlite3.connect(workspace / ".signalbox/business.db")) as source, source:
            source.execute(statement)
        bench.run(workspace, "build")

    change("UPDATE materials SET current_stock = 500")
    ran = 0.0
    for first in range(0, decisions, each):
        among = f"sku >= 'M{first:07}' AND sku < 'M{first + each:07}'"
        change(f"UPDATE materials SET current_stock = 40 WHERE {among}")
        # A person's word that the data is right, which `run --all` needs after so many alerts.
        bench.run(workspace, "dispatch", "resume")
        cost = bench.run(workspace, "run", "--all")
        if cost.verified() != each:
            raise SystemExit("not every alert was handled")
        # Less the start-up, which the one replay pays only once.
        ran += cost.seconds - bench.run(workspace, "runs", "--limit", "1").seconds
    change("UPDATE materials SET current_stock = 600")

    cost = bench.run(workspace, "replay")
    rows = [json.loads(line) for line in cost.output.read_text().splitlines()]
    same = sum(bool(row["agrees"]) and row["now"]["cost"] == row["then"]["cost"] for row in rows)
    if not same == len(rows) == decisions:
        raise SystemExit(f"{same} of {len(rows)} replayed as they ran, and {decisions} ran")
    print(
        f"{decisions} decisions in {rounds} snapshots: ran in {ran:.2f} s, "
        f"replayed in {cost.seconds:.2f} s with {cost.peak_mib:.0f} MiB"
    )
    judge(f"{ran / cost.seconds:.1f} times as fast as they ran (target 1)", cost.seconds <= ran)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--decisions", type=int, default=DECISIONS)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="how many snapshots they span")
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    if not 0 < options.rounds <= options.decisions:
        parser.error("--rounds must be from 1 to the number of decisions")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(str(options.binary.resolve()), "", Path(folder).resolve())
        measure(bench, options.decisions, options.rounds)


if __name__ == "__main__":
    main()
