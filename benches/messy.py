"""A messy plant, fed by plain daily imports, against a textbook policy that knows the truth.

It supplies 120 parts for a year by plain daily imports, with no flag and totals only. One order in
five comes in parts, one in ten is late, and three in a hundred are cancelled. Stock is returned,
and a colleague orders too. The textbook policy knows the truth.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from harness import judge
from year_erp import Erp, po_number
from year_plant import Order, Plant, Scenario
from year_ways import CONTRACT, edit

NEEDS_ATTENTION = 3
Figures = list[tuple[str, int, int]]


@dataclass
class Delivery:
    day: int
    sku: str
    qty: int
    is_cancelled: bool = False


class MessyPlant(Plant):
    """Orders come late, in parts or never. Stock is returned, and a colleague orders too."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        # A week in hand beyond the lead time, with which the textbook meets nearly all demand.
        for sku, part in self.parts.items():
            more = 4 * part.daily_use
            self.parts[sku] = replace(
                part, safety_stock=part.safety_stock + more, max_stock=part.max_stock + more
            )
            self.stock[sku] += more
        self.coming: list[Delivery] = []
        self.needless_orders = 0

    def next_day(self) -> None:
        for delivery in self.coming:
            if delivery.day == self.day + 1 and not delivery.is_cancelled:
                self.stock[delivery.sku] += delivery.qty
        self.coming = [delivery for delivery in self.coming if delivery.day > self.day + 1]
        super().next_day()
        for sku, part in self.parts.items():
            dice = self.scenario.dice("mess", sku, self.day)
            if dice.random() < 0.05:
                self.stock[sku] += dice.randint(1, part.daily_use)
            if dice.random() < 0.01:
                self.book(sku, part.daily_use * dice.randint(2, 8), "colleague")

    def order(self, sku: str, qty: int) -> None:
        self.needless_orders += self.position()[sku] >= self.parts[sku].safety_stock
        self.orders.append(Order(self.day, sku, qty))
        self.book(sku, qty, "buyer")

    def book(self, sku: str, qty: int, who: str) -> None:
        dice = self.scenario.dice("fate", sku, self.day, who)
        lead_time, fate = self.parts[sku].lead_time_days, dice.random()
        due = self.day + lead_time
        if fate < 0.03:
            self.coming.append(Delivery(self.day + dice.randint(1, lead_time), sku, qty, True))
        elif fate < 0.23:
            first = qty * dice.randint(20, 80) // 100
            self.coming.append(Delivery(self.day + dice.randint(1, lead_time), sku, first))
            self.coming.append(Delivery(due, sku, qty - first))
        else:
            self.coming.append(Delivery(due + (dice.randint(1, 3) if fate < 0.33 else 0), sku, qty))

    def on_order(self, days_late: int = 0) -> Counter[str]:
        totals: Counter[str] = Counter()
        for delivery in self.coming:
            totals[delivery.sku] += delivery.qty
        return totals

    def position(self) -> Counter[str]:
        return self.on_order() + Counter(self.stock)

    def figures(self) -> Figures:
        on_order = self.on_order()
        return [(sku, stock, on_order[sku]) for sku, stock in self.stock.items()]

    def share_met(self) -> float:
        return self.units_used / self.units_wanted


def textbook(scenario: Scenario) -> MessyPlant:
    plant = MessyPlant(scenario)
    for _ in range(scenario.days):
        plant.next_day()
        position = plant.position()
        for sku, part in plant.parts.items():
            if position[sku] < part.safety_stock:
                wanted = max(part.max_stock - position[sku], part.min_order)
                plant.order(sku, -(-wanted // part.pack_size) * part.pack_size)
    return plant


class Buyer:
    """Each morning: `import`, `build` and `run --all`, with no flag. Nobody looks at the Queue."""

    def __init__(self, binary: Path, root: Path, erp: Erp) -> None:
        self.binary, self.root, self.plant = binary, root, erp.plant
        subprocess.run([binary, "init", root], check=True, stdout=subprocess.DEVNULL)
        edit(
            root / "config/signalbox.yaml",
            "url: mock",
            f"url: 'http://127.0.0.1:{erp.server_port}'",
        )
        # Some of this plant's routine orders cost more than the shipped limit, and nobody approves.
        edit(root / CONTRACT, r"> 10000\n", "> 1000000\n")
        (root / "assets/data/substitutes.csv").unlink()
        rows = [
            asdict(part)
            | {
                "current_stock": self.plant.stock[sku],
                "on_order": 0,
                "bound_skill_id": "standard_replenish",
            }
            for sku, part in self.plant.parts.items()
        ]
        self.write("assets/data/materials.csv", [list(rows[0]), *(row.values() for row in rows)])
        self.ask("build")

    def write(self, name: str, rows: list[Any]) -> str:
        with (self.root / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return str(self.root / name)

    def ask(self, *arguments: str) -> list[Any]:
        clock = os.environ | {"SIGNALBOX_CLOCK_AHEAD": f"{self.plant.day}d"}
        command: list[str | Path] = [self.binary, "-C", self.root, "--json", *arguments]
        done = subprocess.run(command, env=clock, capture_output=True, text=True, check=False)
        if done.returncode not in (0, NEEDS_ATTENTION):
            raise SystemExit(f"day {self.plant.day}: `{' '.join(arguments)}` failed: {done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def work_a_day(self, figures: Figures) -> list[str]:
        """Gives the attention of each alert that has one."""
        export = self.write("export.csv", [("sku", "current_stock", "on_order"), *figures])
        self.ask("import", export, "--table", "materials")
        self.ask("build")
        self.ask("run", "--all")
        return [alert["attention"] for alert in self.ask("alerts", "--attention")]


def play(
    binary: Path, root: Path, scenario: Scenario, days_late: int
) -> tuple[MessyPlant, Counter[str]]:
    plant = MessyPlant(scenario)
    erp, attention = Erp(plant, None), Counter[str]()
    exports = [plant.figures()] * days_late
    with erp.serving():
        buyer = Buyer(binary, root, erp)
        for _ in range(scenario.days):
            plant.next_day()
            exports.append(plant.figures())
            attention.update(buyer.work_a_day(exports.pop(0)))
        book = {order["number"] for order in buyer.ask("orders", "--all")}
    if book != {po_number(index) for index in range(len(plant.orders))}:
        raise SystemExit("the book does not hold just the orders that the ERP took")
    return plant, attention


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--parts", type=int, default=120)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="an empty folder to leave the workspaces in")
    options = parser.parse_args()
    scenario = Scenario(options.parts, options.days, options.seed)
    policy = textbook(scenario)
    print(f"textbook: {policy.summary()}")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folder = (options.folder or Path(scratch)).resolve()
        trials = [
            pool.submit(play, options.binary.resolve(), folder / f"late-{days}", scenario, days)
            for days in (0, 2)
        ]
        results = [trial.result() for trial in trials]
    part_days = scenario.parts * scenario.days
    for name, (plant, attention) in zip(("fresh data", "data two days late"), results, strict=True):
        print(f"{name}: {plant.summary()}, {plant.needless_orders} placed while not short")
        kinds = ", ".join(
            f"{kind} {count / part_days:.2%}" for kind, count in attention.most_common()
        )
        print(
            f"    parts that need attention on an average day: {attention.total() / part_days:.2%} ({kinds})"
        )
    plant, attention = results[0]
    targets = {
        "demand met within one point of the textbook's": plant.share_met()
        >= policy.share_met() - 0.01,
        "no order while the true position is not short": plant.needless_orders == 0,
        "at most one part in forty needs attention": attention.total() / part_days <= 1 / 40,
    }
    for target, holds in targets.items():
        judge(target, holds)
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
