"""A year of lumpy demand through a bill of materials: looking ahead, against min-max.

It makes eight products from up to 48 parts for a year. Jobs are known 25 days ahead, or one in ten
6 days ahead, and one delivery in ten is late. Signalbox keeps a floor of 14 days' average use.
Min-max knows each part's true average use, and is the best of 120 settings that hold at most a
twentieth more stock. The limits for approval and doubt are lifted.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from factory import CONFIG, furnish, look_ahead
from harness import judge
from year_erp import Erp, Reply, po_number
from year_plant import Plant, Scenario
from year_ways import CONTRACT, edit

PRODUCTS, PARTS = 8, 48
WARM_UP = 30


@dataclass
class Job:
    number: str
    product: str
    qty: int
    known: int
    due: int


@dataclass
class Purchase:
    number: str
    sku: str
    qty: int
    due: int
    comes: int


class Factory:
    """Each product takes an assembly and three parts, and the assembly four. A job needs them all."""

    def __init__(self, seed: int, days: int) -> None:
        dice, self.seed = random.Random(seed), seed
        skus = [f"P{n}" for n in range(PARTS)]
        self.bom: list[tuple[str, str, int]] = []
        self.takes: dict[str, Counter[str]] = {}
        self.jobs: list[Job] = []
        for n in range(PRODUCTS):
            product, assembly = f"TOP{n}", f"SUB{n}"
            per = [(sku, dice.randint(1, 4)) for sku in dice.sample(skus, 7)]
            self.bom += [(product, assembly, 1), *((product, *line) for line in per[:3])]
            self.bom += [(assembly, *line) for line in per[3:]]
            self.takes[product] = Counter(dict(per))
            for due in (day for day in range(WARM_UP, days) if dice.random() < 1 / 12):
                # One job in ten comes at short notice.
                notice = 6 if dice.random() < 0.1 else 25
                qty = 10 * round(dice.lognormvariate(2, 0.8) + 1)
                self.jobs.append(Job(f"MO{n}-{due}", product, qty, due - notice, due))
        self.jobs.sort(key=lambda job: job.due)
        used = sum((self.needs(job) for job in self.jobs), Counter[str]())
        self.daily_use = {sku: qty / (days - WARM_UP) for sku, qty in sorted(used.items())}
        self.lead_time = {sku: dice.randint(3, 18) for sku in self.daily_use}
        self.stock = dict.fromkeys(self.daily_use, 0)
        self.coming: list[Purchase] = []
        self.day = self.orders = self.late = self.stock_days = 0
        self.all_jobs, self.days = len(self.jobs), days

    def needs(self, job: Job) -> Counter[str]:
        return Counter({sku: per * job.qty for sku, per in self.takes[job.product].items()})

    def order(self, sku: str, qty: int) -> str:
        """One in ten comes up to three days late."""
        dice, due = random.Random(f"{self.seed} {sku} {self.day}"), self.day + self.lead_time[sku]
        comes = due + (dice.randint(1, 3) if dice.random() < 0.1 else 0)
        self.coming.append(Purchase(po_number(self.orders), sku, qty, due, comes))
        self.orders += 1
        return self.coming[-1].number

    def next_day(self) -> None:
        self.day += 1
        for purchase in self.coming:
            self.stock[purchase.sku] += purchase.qty * (purchase.comes == self.day)
        self.coming = [purchase for purchase in self.coming if purchase.comes > self.day]
        for job in [job for job in self.jobs if job.due <= self.day]:
            if all(self.stock[sku] >= qty for sku, qty in self.needs(job).items()):
                self.jobs.remove(job)
                for sku, qty in self.needs(job).items():
                    self.stock[sku] -= qty
            else:
                self.late += job.due == self.day
        self.stock_days += sum(self.stock.values())

    def summary(self) -> str:
        stock = self.stock_days / self.days
        return (
            f"{self.late} of {self.all_jobs} jobs late, {stock:,.0f} in stock, {self.orders} orders"
        )


def min_max(factory: Factory, spare_days: int, lot_days: int) -> Factory:
    """It knows each part's true average use, and counts what waiting jobs are owed."""
    for _ in range(factory.days):
        factory.next_day()
        position = Counter(factory.stock)
        for purchase in factory.coming:
            position[purchase.sku] += purchase.qty
        for job in (job for job in factory.jobs if job.due <= factory.day):
            position.subtract(factory.needs(job))
        for sku, use in factory.daily_use.items():
            least = use * (factory.lead_time[sku] + spare_days)
            if position[sku] < least:
                factory.order(sku, round(least + use * lot_days - position[sku]) + 1)
    return factory


def looking_ahead(factory: Factory, binary: Path, root: Path, floor_days: int) -> Factory:
    def take_order(_: str, order: dict[str, str]) -> Reply:
        return {"po_number": factory.order(order["sku"], int(order["qty"]))}

    def on(day: int) -> str:
        return str(first_day + timedelta(day))

    erp, first_day = Erp(Plant(Scenario(1, 1, 1)), None), date.today()
    erp.routes["/procurement/order"] = take_order
    schema = furnish(binary, root)
    look_ahead(root, "len(made_of) == 0 and ahead.need > 0")
    edit(root / CONFIG, "url: mock", f"url: 'http://127.0.0.1:{erp.server_port}'")
    # Nobody is there to approve, or to vouch for a day on which a job makes many parts due.
    edit(root / CONTRACT, "qty > 1000\n", "qty > 1000000\n")
    edit(root / CONFIG, "dispatch: manual", "auto: {doubt: {alerts: 1000}}")
    insert = """INSERT INTO materials (sku, current_stock, safety_stock, lead_time_days, bound_skill_id)
                VALUES (?, 0, ?, ?, 'standard_replenish')"""
    with closing(sqlite3.connect(root / ".signalbox/business.db")) as source, erp.serving():
        source.executescript("PRAGMA journal_mode = WAL;" + schema)
        source.executemany("INSERT INTO bom VALUES (?, ?, ?)", factory.bom)
        source.executemany(insert, {(line[0], 0, 0) for line in factory.bom})
        for sku, use in factory.daily_use.items():
            source.execute(insert, (sku, round(use * floor_days), factory.lead_time[sku]))
        for _ in range(factory.days):
            factory.next_day()
            known = [job for job in factory.jobs if job.known <= factory.day]
            source.executescript("DELETE FROM jobs; DELETE FROM purchases")
            for job in known:
                row = (job.number, job.product, job.qty, on(job.due))
                source.execute("INSERT INTO jobs VALUES (?, ?, ?, ?)", row)
            for one in factory.coming:
                row = (one.number, one.sku, one.qty, on(one.due))
                source.execute("INSERT INTO purchases VALUES (?, ?, ?, ?)", row)
            levels = [(qty, sku) for sku, qty in factory.stock.items()]
            source.executemany("UPDATE materials SET current_stock = ? WHERE sku = ?", levels)
            source.commit()
            clock = os.environ | {"SIGNALBOX_CLOCK_AHEAD": f"{factory.day}d"}
            for line in (["build"], ["run", "--all"]):
                command: list[str | Path] = [binary, "-C", root, "--json", *line]
                done = subprocess.run(command, env=clock, capture_output=True, check=False)
                if done.returncode:
                    said = [json.loads(run).get("reason") for run in done.stdout.splitlines()]
                    raise SystemExit(f"day {factory.day}: {said} {done.stderr.decode()}")
    return factory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--floor", type=int, default=14, help="the safety stock, in days of use")
    parser.add_argument("--folder", type=Path, help="where to work")
    options = parser.parse_args()
    if options.days < 2 * WARM_UP:
        parser.error(f"give at least {2 * WARM_UP} days, as the first {WARM_UP} have no jobs")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        factory, root = Factory(options.seed, options.days), Path(folder).resolve() / "plant"
        ours = looking_ahead(factory, options.binary.resolve(), root, options.floor)
    print(f"looking ahead: {ours.summary()}")
    settings = [(spare, lot) for spare in range(40) for lot in (1, 7, 14)]
    rivals = [min_max(Factory(options.seed, options.days), *setting) for setting in settings]
    # The best of those that hold up to a twentieth more stock.
    fair = [rival for rival in rivals if rival.stock_days <= 1.05 * ours.stock_days] or rivals[:1]
    best = min(fair, key=lambda rival: rival.late)
    print(f"min-max: {best.summary()}")
    holds = 2 * ours.late <= best.late
    judge(f"{ours.late / best.late:.2f} of min-max's late jobs (target 0.5)", holds)
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
