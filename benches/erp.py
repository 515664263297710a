"""A snapshot of the Tryton template over many stock moves, against its query alone.

It starts Tryton on PostgreSQL, adds 100,000 stock moves to the seeded plant, and makes the Tryton
template's workspace. It times the template's queries in `psql`, and then a first `build`. Each
time is the median of five.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Bench, judge

ERP = Path(__file__).resolve().parent.parent / "tests/tryton/erp.sh"
DATABASE = "127.0.0.1:21432/erp"

# Copies of the seed's finished moves, in pairs that cancel out, so that the stock stays as seeded.
MORE_MOVES = """
INSERT INTO stock_move (company, product, unit, quantity, internal_quantity, state, effective_date,
                        from_location, to_location)
SELECT company, product, unit, n % 9 + 1, n % 9 + 1, 'done', current_date - n % 700 - 1, a, b
  FROM generate_series(1, {moves}) n, stock_move,
       LATERAL (VALUES (from_location, to_location), (to_location, from_location)) ends (a, b)
 WHERE state = 'done' LIMIT {moves};
ANALYZE
"""


def psql(user: str, *arguments: str | Path) -> float:
    """Gives the seconds that it took."""
    started = time.perf_counter()
    command = ["psql", "-v", "ON_ERROR_STOP=1", f"postgres://{user}@{DATABASE}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(bench: Bench, moves: int, rounds: int) -> None:
    psql("postgres", "-c", MORE_MOVES.format(moves=moves))
    os.environ.update(ERP_URL="http://127.0.0.1:21800/erp", ERP_TOKEN="test-rest-key")
    queries, builds, peaks = [], [], []
    for number in range(rounds):
        workspace = bench.folder / f"tryton-{number}"
        source = f"postgres://sbx_ro@{DATABASE}"
        command = [bench.signalbox, "init", str(workspace), "--template=tryton", "--from", source]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        queries.append(
            sum(psql("sbx_ro", "-f", file) for file in workspace.glob("assets/queries/*"))
        )
        cost = bench.run(workspace, "build")
        builds.append(cost.seconds)
        peaks.append(cost.peak_mib)
    query, build = statistics.median(queries), statistics.median(builds)
    print(f"{moves:,} moves: the query {query:.2f} s, a first build {build:.2f} s", flush=True)
    judge(
        f"at most twice the query plus half a second: {build / query:.1f} times",
        build <= 2 * query + 0.5,
    )
    judge(f"under 100 MiB: {max(peaks):.0f}", max(peaks) < 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--moves", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tryton", type=Path, help="a folder that erp.sh has set up already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        environment = {**os.environ, "D": str(options.tryton or folder)}
        for step in ["reset"] if options.tryton else ["install", "init"]:
            subprocess.run([ERP, step], check=True, env=environment)
        try:
            bench = Bench(str(options.binary.resolve()), "", Path(folder))
            measure(bench, options.moves, options.rounds)
        finally:
            subprocess.run(
                [ERP, "reset" if options.tryton else "stop"], check=True, env=environment
            )


if __name__ == "__main__":
    main()
