"""What a day's commands cost after a year of runs, against the same day's work in a new workspace.

A plant of 1,000 parts is supplied for 365 days. Each day every part's stock moves and 137 parts
fall short, and `build` and `run --all` order them from `signalbox mock`. An order shows in the
data on the next day, and is delivered on the day after. That leaves 50,005 runs with their calls
and charges, about as many closed cases and resolved alerts, and 365 snapshots. The stored times
are then moved back to their days.

A second workspace has only the two days after which each day's work is the same. Both get a
monthly budget, and take turns for five more days. The figures are medians of the CPU time. A
budget is summed over its period, so its cost depends on the day of the month.
"""

import argparse
import bisect
import re
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Cost, judge

PARTS = 1000
ORDERS_A_DAY = 137
# An order shows as `on_order` after one day and is delivered after two. From then on, each day has
# the same work.
FIRST_DAYS = 2
DAY_MS = 86_400_000
BUDGET = "budgets: [{id: monthly, limit: 1000000000, per: month}]\n"
LISTINGS = ("runs", "calls", "report")


@dataclass
class Plant:
    bench: Bench
    root: Path

    def configure(self, pattern: str, replacement: str) -> None:
        config = self.root / "config/signalbox.yaml"
        config.write_text(re.sub(pattern, replacement, config.read_text()))

    def work(self, day: int) -> dict[str, Cost]:
        """Every part's stock moves, and the next parts in turn fall short."""

        def figures(part: int) -> tuple[int, int, str]:
            turn = (day * ORDERS_A_DAY + ORDERS_A_DAY - 1 - part) % PARTS // ORDERS_A_DAY
            stock, on_order = {0: (40, 0), 1: (41, 60)}.get(turn, (200 + (day + part) % 50, 0))
            return stock, on_order, f"M{part:07}"

        with closing(sqlite3.connect(self.root / ".signalbox/business.db")) as source, source:
            update = "UPDATE materials SET current_stock = ?, on_order = ? WHERE sku = ?"
            source.executemany(update, map(figures, range(PARTS)))
        costs = {
            command: self.bench.run(self.root, *command.split())
            for command in ("build", "run --all")
        }
        if (verified := costs["run --all"].verified()) != ORDERS_A_DAY:
            raise SystemExit(f"day {day} has {verified} verified runs, not {ORDERS_A_DAY}")
        return costs

    def live_through(self, days: int) -> None:
        starts = []
        for day in range(days):
            starts.append(now_ms())
            self.work(day)
        self.backdate(starts)

    def backdate(self, starts: list[int]) -> None:
        """Moves each stored time to its day, so that the last of `starts` was yesterday.

        A time is known by its value, so no column is named here. The audit log is left as it is,
        since its hashes cover its times.
        """

        def on_its_day(stamp: int) -> int:
            return stamp - (len(starts) + 1 - bisect.bisect(starts, stamp)) * DAY_MS

        numbers = """SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                      WHERE t.type = 'table' AND t.name <> 'audit' AND c.type = 'BIGINT'"""
        with closing(sqlite3.connect(self.root / ".signalbox/state.db")) as state, state:
            state.create_function("on_its_day", 1, on_its_day)
            for table, column in state.execute(numbers).fetchall():
                state.execute(
                    f"UPDATE {table} SET {column} = on_its_day({column}) "
                    f"WHERE {column} BETWEEN ? AND ?",
                    (starts[0], now_ms()),
                )


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def plant_after(bench: Bench, days: int, url: str, kept: Path | None) -> Plant:
    """With a monthly budget from now on."""
    backends = f"backends: {{default: {{url: '{url}'}}}}\n"
    copy = kept / f"after-{days}-days" if kept else None
    if copy and copy.exists():
        plant = Plant(bench, shutil.copytree(copy, Path(tempfile.mkdtemp(dir=bench.folder)) / "w"))
    else:
        plant = Plant(bench, bench.workspace(PARTS, PARTS, backends, suppliers=20))
        # As in life, where a night outlasts the hold.
        plant.configure("hold: 30m", "hold: 0s")
        plant.live_through(days)
        if copy:
            shutil.copytree(plant.root, copy)
    plant.configure(r"backends: .*\n", backends + BUDGET)
    # A kept workspace may need a migration, which is no part of a day's work.
    bench.run(plant.root, "status")
    return plant


def measure(bench: Bench, days: int = 365, rounds: int = 5, kept: Path | None = None) -> None:
    cpu_ms: dict[tuple[str, int], list[float]] = defaultdict(list)
    with bench.mock() as url:
        plants = {age: plant_after(bench, age, url, kept) for age in (FIRST_DAYS, days)}
        # They take turns, so that a busy spell of the machine falls on both.
        for later in range(rounds):
            for age, plant in plants.items():
                costs = plant.work(age + later) | {"status": bench.run(plant.root, "status")}
                for command, cost in costs.items():
                    cpu_ms[command, age].append(cost.cpu_seconds * 1e3)

    print(f"{days * ORDERS_A_DAY:,} runs in {days} days, on {PARTS:,} parts")
    for command in ("build", "run --all", "status"):
        new, aged = (statistics.median(cpu_ms[command, age]) for age in plants)
        figures = f"{aged:.0f} ms of CPU, {aged / new:.2f} times the first day's {new:.0f} ms"
        judge(f"`{command}` takes {figures} (target 2)", aged <= 2 * new)
    for command in LISTINGS:
        few, many = (bench.run(plant.root, command) for plant in plants.values())
        with many.output.open() as lines:
            if sum(1 for _ in lines) != (days + rounds) * ORDERS_A_DAY:
                raise SystemExit(f"`{command}` does not list every order once")
        judge(
            f"`{command} --json` takes {many.peak_mib:.0f} MiB and {many.cpu_seconds:.1f} s of CPU, "
            f"against {few.peak_mib:.0f} MiB in the first week (target: flat, taken as 1.5 times)",
            many.peak_mib <= 1.5 * few.peak_mib,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the aged workspace here, and use it again"
    )
    options = parser.parse_args()
    if options.days <= FIRST_DAYS or options.rounds < 1:
        parser.error(f"--days must be above {FIRST_DAYS}, and --rounds at least 1")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(str(options.binary.resolve()), "", Path(folder).resolve())
        measure(bench, options.days, options.rounds, options.keep)


if __name__ == "__main__":
    main()
