"""Has Signalbox supply a simulated plant, and holds its orders against a min-max policy's.

A seeded plant uses its parts at random for 365 days, with lead times of 2 to 14 days. A textbook
min-max policy, which shares no code with Signalbox, meets the same demand. Each day Signalbox gets
the day's data and dispatches by itself, and the orders that land in the backend must be the
policy's, part for part and unit for unit. This is tried for each of the three ways to see an
order. Nobody is there to approve, so the contracts ask for approval above a cost of 1,000,000,
where the shipped ones do above 10,000.

With faults, one call in seven loses its request or its reply, or has its sender killed. Other
commands are killed at a random moment. A simulated person settles each run that is left in doubt,
truthfully.

A further trial has surges in demand, and rows that appear late. Min-max may then order a part two
days running, before the data shows the first order. The whole year passes within the ten minutes
over which doubt is measured, so that limit is lifted.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import judge
from year_erp import Erp
from year_plant import Plant, Scenario, min_max
from year_ways import ByImport, LateRows, OwnDatabase, Way, edit

FAULT_EVERY = 7
KILLED_COMMANDS = 0.1
NEEDS_ATTENTION = 3

# These brakes go by the wall clock, on which the whole year is less than a day.
AUTO = """dispatch: auto
auto: {rate: 1000000, repeats: 1000000, failures: 1000000, cooldown: 1ms, settle: 0s,
       doubt: {alerts: 1000000}}
"""


class Failure(Exception):
    pass


class Buyer:
    """Signalbox on automatic dispatch, and a person who settles what it cannot know."""

    def __init__(self, binary: Path, root: Path, erp: Erp, way: type[Way]) -> None:
        self.binary = binary
        self.root = root
        self.erp = erp
        self.dice = erp.plant.scenario.dice("kills")
        self.seconds: dict[str, float] = {}
        self.random_kills = 0
        self.settled = 0
        subprocess.run([binary, "init", root], check=True, stdout=subprocess.DEVNULL)
        self.way = way(root, erp.plant)
        erp.on_order_placed = self.way.order_placed
        config = root / "config/signalbox.yaml"
        backend = f"url: 'http://127.0.0.1:{erp.server_port}'{way.backend_settings}"
        edit(config, r"url: sqlite:.*\n  seed: .*", f"url: sqlite:{self.way.source.name}")
        edit(config, "url: mock", backend)
        edit(config, "dispatch: manual\n", AUTO)
        if erp.fault_every:
            # The hard case: only the way on trial can see an order.
            self.way.drop_other_ways()
        else:
            # As in life, where a night outlasts the hold.
            edit(config, "hold: 30m", "hold: 0s")
        self.ask("build")

    def attempt(self, *arguments: str, kill_after: float | None = None) -> list[Any] | None:
        """What the command printed, or None if it was killed."""
        command: list[str | Path] = [self.binary, "-C", self.root, "--json", *arguments]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            self.erp.kill_caller = process.kill
            try:
                output, errors = process.communicate(timeout=kill_after)
            except subprocess.TimeoutExpired:
                process.kill()
                output, errors = process.communicate()
                self.random_kills += process.returncode == -signal.SIGKILL
        if process.returncode == -signal.SIGKILL and self.erp.fault_every:
            self.erp.drain()
            return None
        if process.returncode not in (0, NEEDS_ATTENTION):
            raise Failure(f"`{' '.join(arguments)}` failed: {(errors + output).decode()[:2000]}")
        self.seconds[arguments[0]] = time.perf_counter() - started
        return [json.loads(line) for line in output.splitlines()]

    def ask(self, *arguments: str) -> list[Any]:
        rows = self.attempt(*arguments)
        if rows is None:
            raise Failure(f"`{' '.join(arguments)}` was killed")
        return rows

    def risk(self, *arguments: str) -> list[Any] | None:
        """With faults on, it may be killed at any moment of the time that it last took."""
        if self.erp.fault_every and self.dice.random() < KILLED_COMMANDS:
            moment = self.dice.random() * self.seconds.get(arguments[0], 0)
            return self.attempt(*arguments, kill_after=moment)
        return self.attempt(*arguments)

    def insist(self, *arguments: str) -> None:
        while self.risk(*arguments) is None:
            pass

    def work_a_day(self) -> None:
        if command := self.way.publish_day():
            self.insist(*command)
        self.insist("build")
        # Each pass but the last meets a fault, so a day that needs more than this is stuck.
        for _ in range(len(self.erp.plant.parts) + 10):
            runs = self.risk("dispatch", "once")
            if runs is not None and all(run["outcome"] == "verified" for run in runs):
                return
            self.settle()
            # A new snapshot that lacks today's orders is the temptation to order twice.
            self.insist("build")
        raise Failure(f"dispatch does not come to rest: {[run['key'] for run in runs or []]}")

    def settle(self) -> None:
        for run in self.ask("runs", "--waiting"):
            # Killed with the reply on record. The next pass finishes it, and needs no person.
            if run["outcome"] == "partial" and self.erp.fault_every:
                continue
            if run["outcome"] != "unknown" or not self.erp.fault_every:
                raise Failure(f"run {run['run']} is {run['outcome']}: {run['reason']}")
            calls = self.ask("calls", "--run", str(run["run"]))
            has_landed = any(call["idempotency_key"] in self.erp.landed_keys for call in calls)
            self.ask("settle", str(run["run"]), "--done" if has_landed else "--not-done")
            self.settled += 1

    def require_nothing_waits(self) -> None:
        if waiting := self.ask("runs", "--waiting"):
            raise Failure(f"runs are left waiting: {[run['run'] for run in waiting]}")


@dataclass
class Trial:
    way: type[Way]
    policy: Plant
    has_faults: bool = False

    def play(self, binary: Path, root: Path) -> tuple[list[str], bool]:
        """What to report, and whether every order was the policy's."""
        plant = Plant(self.policy.scenario)
        erp = Erp(plant, FAULT_EVERY if self.has_faults else None)
        started = time.perf_counter()
        with erp.serving():
            try:
                buyer = Buyer(binary, root, erp, self.way)
                for _ in range(plant.scenario.days):
                    plant.next_day()
                    buyer.work_a_day()
                    self.compare(plant)
                buyer.require_nothing_waits()
            except Failure as failure:
                return [f"day {plant.day}: {failure}"], False
        lines = [f"{plant.summary()} ({time.perf_counter() - started:.0f} s)"]
        if self.has_faults:
            faults = [f"{count} {fault.value}" for fault, count in erp.faults.items()]
            faults.append(f"{buyer.random_kills} kills at a random moment")
            lines.append(f"{', '.join(faults)}; {buyer.settled} runs settled")
        return lines, True

    def compare(self, plant: Plant) -> None:
        """By what landed in the ERP. After one difference the two plants are no longer alike."""
        landed, wanted = (
            Counter((order.sku, order.qty) for order in supplied.orders if order.day == plant.day)
            for supplied in (plant, self.policy)
        )
        if landed != wanted:
            extra, missing = sorted(landed - wanted), sorted(wanted - landed)
            raise Failure(f"doubled or unwanted: {extra}; not ordered: {missing}")


def trials(scenario: Scenario) -> dict[str, Trial]:
    policy = min_max(scenario)
    found = {}
    for way in (ByImport, OwnDatabase, LateRows):
        found[way.name] = Trial(way, policy)
        found[f"{way.name}, with faults"] = Trial(way, policy, has_faults=True)
    # After a surge, min-max orders a part two days running, before the data has the first order.
    found[f"{LateRows.name}, with surges"] = Trial(
        LateRows, min_max(replace(scenario, has_surges=True))
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--parts", type=int, default=300)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2, help="how many trials run at once")
    parser.add_argument("--only", default="", metavar="TEXT", help="trials with this in their name")
    parser.add_argument("--folder", type=Path, help="an empty folder to leave the workspaces in")
    options = parser.parse_args()
    if min(options.parts, options.days, options.jobs) < 1:
        parser.error("--parts, --days and --jobs must be at least 1")
    scenario = Scenario(options.parts, options.days, options.seed)
    chosen = {name: trial for name, trial in trials(scenario).items() if options.only in name}
    if not chosen:
        parser.error(f"no trial has {options.only!r} in its name")

    policy, surges = min_max(scenario), replace(scenario, has_surges=True)
    print(f"{scenario.parts} parts, {scenario.days} days, seed {scenario.seed}")
    print(f"min-max: {policy.summary()}")
    print(f"    {policy.overlapping_orders} were placed while another was on its way")
    print(f"min-max, with surges: {min_max(surges).summary()}", flush=True)
    all_hold = True
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = (options.folder or Path(scratch)).resolve()
        played = {
            name: pool.submit(trial.play, options.binary, folder / f"trial-{number}")
            for number, (name, trial) in enumerate(chosen.items(), 1)
        }
        for name, future in played.items():
            lines, holds = future.result()
            print(f"{name}: " + "\n    ".join(lines))
            judge("the policy's orders, day by day, and none twice", holds)
            all_hold = all_hold and holds
    sys.exit(0 if all_hold else 1)


if __name__ == "__main__":
    main()
