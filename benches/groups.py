"""`run --all` with one order for each supplier, against the same alerts ordered one by one.

This times the whole of `run --all`, with the default of 4 jobs, on 5,000 alerts over 50 suppliers.
The parts are bound to `standard_replenish` in one workspace and to `consolidated_replenish` in
another. The two take turns for three rounds, each with a new workspace, and the figures are
medians. The backend is `signalbox mock`, on the same two cores. Its own record must show every
order and line, with the same quantity for each part either way.

Each line is still a run, with its own claim, trace and outcome. A group saves calls and intents,
and the mock answers at once, so a slower backend would gain more. Nobody is there to approve, so
the limit for a whole order is raised.
"""

import argparse
import json
import math
import shutil
import statistics
import tempfile
from collections import Counter
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from harness import Bench, Cost, judge

GROUPED = "consolidated_replenish"
ALONE = "standard_replenish"
# The `group.max` of the shipped contract.
MAX_LINES = 200

Line = tuple[str, int]


def run_all(
    bench: Bench, skill: str, alerts: int, suppliers: int, jobs: int
) -> tuple[Cost, list[list[Line]]]:
    """With the lines of each order that the backend took."""
    with bench.mock() as url:
        settings = f"backends: {{default: {{url: '{url}'}}}}\n"
        workspace = bench.workspace(alerts, alerts, settings, suppliers, skill)
        bench.run(workspace, "build")
        cost = bench.run(workspace, "run", "--all", "--jobs", str(jobs))
        taken = json.load(build_opener(ProxyHandler({})).open(f"{url}/admin/orders"))
    if (verified := cost.verified()) != alerts:
        raise SystemExit(f"{skill}: {verified} of {alerts} runs are verified")
    shutil.rmtree(workspace)
    bodies = [order["body"] for order in taken]
    orders = [body.get("lines", [body]) for body in bodies]
    return cost, [[(line["sku"], line["qty"]) for line in lines] for lines in orders]


def measure(bench: Bench, alerts: int, suppliers: int, jobs: int, rounds: int) -> None:
    parts_of = Counter(number % suppliers for number in range(alerts))
    wanted = {
        ALONE: alerts,
        GROUPED: sum(math.ceil(parts / MAX_LINES) for parts in parts_of.values()),
    }
    costs: dict[str, list[Cost]] = {skill: [] for skill in wanted}
    first: list[Line] = []
    print(f"{alerts} alerts over {len(parts_of)} suppliers, {jobs} jobs, rounds: {rounds}")
    # They take turns, so that a busy spell of the machine falls on both.
    for skill in list(wanted) * rounds:
        cost, orders = run_all(bench, skill, alerts, suppliers, jobs)
        lines = sorted(line for order in orders for line in order)
        print(f"{skill}: {len(orders)} orders with {len(lines)} lines in {cost.seconds:.2f} s")
        if (len(orders), len(lines), len(dict(lines))) != (wanted[skill], alerts, alerts):
            raise SystemExit(f"expected {wanted[skill]} orders, with one line for each alert")
        first = first or lines
        if lines != first:
            raise SystemExit("the two skills did not order the same quantities")
        costs[skill].append(cost)

    seconds = {}
    for skill, measured in costs.items():
        seconds[skill] = statistics.median(cost.seconds for cost in measured)
        cpu = statistics.median(cost.cpu_seconds for cost in measured)
        peak = statistics.median(cost.peak_mib for cost in measured)
        print(f"{skill}, median: {seconds[skill]:.2f} s, {cpu:.2f} s of CPU, {peak:.0f} MiB")
    ratio = seconds[ALONE] / seconds[GROUPED]
    judge(f"{ratio:.2f} times as fast as one by one (target: faster)", ratio > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--alerts", type=int, default=5000)
    parser.add_argument("--suppliers", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=4, help="passed on to `run --all`")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    sizes = options.alerts, options.suppliers, options.jobs, options.rounds
    if min(sizes) < 1:
        parser.error("--alerts, --suppliers, --jobs and --rounds must be at least 1")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        measure(Bench(str(options.binary.resolve()), "", Path(folder).resolve()), *sizes)


if __name__ == "__main__":
    main()
