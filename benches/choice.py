"""Supplies the simulated plant by a rule's `choose`, and by three fixed habits, on the same demand.

A seeded plant uses 100 parts for 365 days. Each morning deliveries come in, and then the line
takes what it can; demand that finds no stock is lost. Each evening the benchmark writes the day's
figures to the source, and runs `build` and `run --all` against a backend of its own. Every
strategy meets the same demand. Steady demand is between nothing and twice a part's daily use. With
surges, one day in ten has eight times that.

The contracts are the shipped ones, with the same higher limit for approval as in the year of
supply. `order` and `expedite` bind every part to one route. `first-in-list` binds both, in a
seeded order for each part. `choose` has those same bindings, and the living plant's score.

Spend is worked out from what the backend received, and `report` must agree with it exactly. The
orders of `order` must be those of a textbook min-max policy, day by day.

A strategy that meets more demand buys more parts, and spend includes what is in stock or on its
way at the end. So the surcharges say best what haste cost. With steady demand, `choose` meets more
of it than `first-in-list`, for less. With surges it meets more and costs more. Nobody sends
anything by hand.
"""

import argparse
import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import judge
from year import Failure
from year_erp import Erp, Reply
from year_plant import Order, Plant, Scenario, min_max
from year_ways import EXPEDITE_CONTRACT, OwnDatabase, edit

ORDER = "standard_replenish"
EXPEDITE = "supplier_expedite"
SURCHARGE = Decimal("0.2")
STRATEGIES = ["order", "expedite", "first-in-list", "choose"]
DEMANDS = ["steady", "surges"]
LIVING_PLANT = Path(__file__).parent.parent / "src/demo/plant.rs"


class RushingPlant(Plant):
    """An expedite is on time. What it buys is not in `on_order`, and what it brings forward is."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.expedites: list[Order] = []
        self.brought_forward: list[Order] = []
        self.rushing: list[tuple[int, Order]] = []

    def next_day(self) -> None:
        today = self.day + 1
        for due, order in self.rushing:
            if due == today:
                self.stock[order.sku] += order.qty
        self.rushing = [(due, order) for due, order in self.rushing if due > today]
        super().next_day()

    def expedite(self, _key: str, request: Any) -> Reply:
        """The buyer works in the evening and deliveries come in the morning, so 36 h is two days."""
        sku, soon = request["sku"], self.day + math.ceil(request["sla_hours"] / 24)
        order = Order(self.day, sku, request["rushed"] - request["moved"])
        self.expedites.append(order)
        self.rushing.append((soon, order))
        self.brought_forward.append(Order(self.day, sku, request["moved"]))
        if request["moved"] and (request["number"] or "").startswith("PO-"):
            meant = self.orders[int(request["number"].removeprefix("PO-")) - 1]
            self.on_the_way = [
                (min(due, soon) if other is meant else due, other) for due, other in self.on_the_way
            ]
        return {"status": "expedite_requested"}

    def list_price(self, orders: list[Order]) -> Decimal:
        prices = {sku: Decimal(str(part.unit_price)) for sku, part in self.parts.items()}
        return sum((order.qty * prices[order.sku] for order in orders), Decimal(0))

    def surcharges(self) -> Decimal:
        return self.list_price(self.expedites + self.brought_forward) * SURCHARGE

    def spend(self) -> Decimal:
        return self.list_price(self.orders + self.expedites) + self.surcharges()


def living_plants_choice() -> str:
    """The lines of a rule, read from where the demo has them so that the two cannot drift apart."""
    found = re.search(r'const CHOOSE: &str = "(.*?)";', LIVING_PLANT.read_text(), re.DOTALL)
    if not found:
        raise SystemExit(f"{LIVING_PLANT} has no constant CHOOSE")
    return found[1]


@dataclass
class Trial:
    binary: Path
    root: Path
    strategy: str
    plant: RushingPlant

    def ask(self, *arguments: str) -> list[Any]:
        """A run that fails, is blocked or waits for a person ends the trial."""
        command: list[str | Path] = [self.binary, "-C", self.root, "--json", *arguments]
        clock = os.environ | {"SIGNALBOX_CLOCK_AHEAD": f"{self.plant.day}d"}
        done = subprocess.run(command, env=clock, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failure(f"`{' '.join(arguments)}` failed: {(done.stderr + done.stdout)[:2000]}")
        return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]

    def skills_of(self, sku: str) -> list[str]:
        if self.strategy == "order":
            return [ORDER]
        if self.strategy == "expedite":
            return [EXPEDITE]
        return self.plant.scenario.dice("bindings", sku).sample([ORDER, EXPEDITE], 2)

    def furnish(self, port: int) -> OwnDatabase:
        subprocess.run([self.binary, "init", self.root], check=True, stdout=subprocess.DEVNULL)
        # Every run would weigh the others as near misses, which changes nothing here.
        for folder in (self.root / "skills").iterdir():
            if folder.name.replace("-", "_") not in (ORDER, EXPEDITE):
                shutil.rmtree(folder)
        way = OwnDatabase(self.root, self.plant)
        with closing(sqlite3.connect(way.source)) as source, source:
            source.execute("UPDATE suppliers SET capability = 'expedite'")
            source.execute("UPDATE materials SET bound_skill_id = NULL")
            source.executemany(
                "INSERT INTO material_skills VALUES (?, ?, ?)",
                (
                    (sku, skill, priority)
                    for sku in self.plant.parts
                    for priority, skill in enumerate(self.skills_of(sku))
                ),
            )
        # The shipped call leaves the quantities to the supplier, and this one needs to be told.
        body = "{sku: inputs.sku, sla_hours: inputs.sla_hours, rushed: rushed, moved: moved, "
        body += "number: material._next_order.number}"
        edit(self.root / EXPEDITE_CONTRACT, r"body: >-\n(      .*\n)+", f"body: '{body}'\n")
        config, url = self.root / "config/signalbox.yaml", f"url: 'http://127.0.0.1:{port}'"
        edit(config, r"url: sqlite:.*\n  seed: .*", f"url: sqlite:{way.source.name}")
        # The next day's figures show an order. An expedite shows only when it arrives.
        backends = f"erp: {{{url}{way.backend_settings}}}\n  supplier: {{{url}}}"
        edit(config, "default: {url: mock}", backends)
        choice = living_plants_choice() if self.strategy == "choose" else ""
        edit(config, "hold: 30m", f"hold: 0s{choice}")
        return way

    def play(self) -> str:
        plant, started = self.plant, time.perf_counter()
        erp = Erp(plant, fault_every=None)
        erp.routes["/supplier/expedite"] = plant.expedite
        with erp.serving():
            way = self.furnish(erp.server_port)
            for _ in range(plant.scenario.days):
                plant.next_day()
                way.publish_day()
                self.ask("build")
                self.ask("run", "--all")
        self.verify()
        met = plant.units_used / max(plant.units_wanted, 1)
        held = plant.unit_days_held / plant.day / len(plant.parts)
        return (
            f"{met:.2%} of demand met, spend {plant.spend():,.0f}\n"
            f"    {len(plant.orders)} orders and {len(plant.expedites)} expedites; "
            f"surcharges {plant.surcharges():,.0f}; "
            f"average stock {held:.1f} ({time.perf_counter() - started:.0f} s)"
        )

    def verify(self) -> None:
        plant, totals = self.plant, self.ask("report", "--by", "skill")
        reported = sum(row["runs"] for row in totals), sum(row["cost"] for row in totals)
        received = len(plant.orders) + len(plant.expedites), plant.spend()
        if reported != received:
            raise Failure(f"`report` has {reported} as runs and spend, and the backend {received}")
        if self.strategy == "order" and (
            sorted(plant.orders) != sorted(min_max(plant.scenario).orders)
        ):
            raise Failure("its orders are not the min-max policy's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--parts", type=int, default=100)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES)
    parser.add_argument("--demands", nargs="+", choices=DEMANDS, default=DEMANDS)
    parser.add_argument("--jobs", type=int, default=2, help="how many trials run at once")
    parser.add_argument("--folder", type=Path, help="an empty folder to leave the workspaces in")
    options = parser.parse_args()
    if min(options.parts, options.days, options.jobs) < 1:
        parser.error("--parts, --days and --jobs must be at least 1")

    print(f"{options.parts} parts, {options.days} days, seed {options.seed}", flush=True)
    all_hold = True
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder, played = (options.folder or Path(scratch)).resolve(), {}
        for demand in dict.fromkeys(options.demands):
            scenario = Scenario(options.parts, options.days, options.seed, demand == "surges")
            for strategy in dict.fromkeys(options.strategies):
                root, plant = folder / f"{demand}-{strategy}", RushingPlant(scenario)
                trial = Trial(options.binary, root, strategy, plant)
                played[f"{demand}, {strategy}"] = trial, pool.submit(trial.play)
        for name, (trial, future) in played.items():
            try:
                print(f"{name}: {future.result()}", flush=True)
            except Failure as failure:
                print(f"{name}: day {trial.plant.day}: {failure}", flush=True)
                all_hold = False
    judge("every trial ran to its end, and `report` agrees with the backend exactly", all_hold)
    sys.exit(0 if all_hold else 1)


if __name__ == "__main__":
    main()
