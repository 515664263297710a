"""A seeded plant, and the textbook policy for it. Neither knows anything of Signalbox."""

import random
from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    """Its fields are named as the demo's columns are."""

    sku: str
    safety_stock: int
    max_stock: int
    min_order: int
    pack_size: int
    unit_price: float
    daily_use: int
    lead_time_days: int


@dataclass(frozen=True, order=True)
class Order:
    day: int
    sku: str
    qty: int


@dataclass(frozen=True)
class Scenario:
    parts: int
    days: int
    seed: int
    # Now and then one day uses up a whole order. Otherwise an order always outlasts the next day.
    has_surges: bool = False

    def dice(self, *about: object) -> random.Random:
        """Each event has its own, so that what one buyer does changes nothing for another."""
        return random.Random(repr((self.seed, *about)))

    def part(self, number: int) -> Part:
        dice = self.dice("part", number)
        use, lead_time = dice.randint(1, 30), dice.randint(2, 14)
        safety_stock = use * (lead_time + 3)
        return Part(
            sku=f"P{number:04}",
            safety_stock=safety_stock,
            # Often less than a lead time's use, so that several orders are on their way at once.
            max_stock=safety_stock + use * dice.randint(2, 10),
            min_order=dice.choice([0, 0, 50]),
            pack_size=dice.choice([1, 1, 5, 12]),
            unit_price=dice.randint(10, 5000) / 100,
            daily_use=use,
            lead_time_days=lead_time,
        )


class Plant:
    """Each day deliveries come in, the line takes what it can, and then the buyer orders."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.parts = {part.sku: part for part in map(scenario.part, range(scenario.parts))}
        self.stock = {
            sku: scenario.dice("stock", sku).randint(part.safety_stock, part.max_stock)
            for sku, part in self.parts.items()
        }
        self.day = 0
        self.orders: list[Order] = []
        self.on_the_way: list[tuple[int, Order]] = []
        self.overlapping_orders = 0
        self.units_wanted = 0
        self.units_used = 0
        self.unit_days_held = 0

    def next_day(self) -> None:
        self.day += 1
        for due, order in self.on_the_way:
            if due == self.day:
                self.stock[order.sku] += order.qty
        self.on_the_way = [(due, order) for due, order in self.on_the_way if due > self.day]
        dice = self.scenario.dice("use", self.day)
        for sku, part in self.parts.items():
            wanted = dice.randint(0, 2 * part.daily_use)
            if self.scenario.has_surges and dice.random() < 0.1:
                wanted *= 8
            # Demand that finds no stock is lost, and not made up later.
            used = min(wanted, self.stock[sku])
            self.stock[sku] -= used
            self.units_wanted += wanted
            self.units_used += used
            self.unit_days_held += self.stock[sku]

    def order(self, sku: str, qty: int) -> None:
        delay = self.scenario.dice("delay", sku, self.day).choice([-1, 0, 0, 0, 1, 3])
        order = Order(self.day, sku, qty)
        self.overlapping_orders += any(other.sku == sku for _, other in self.on_the_way)
        self.orders.append(order)
        self.on_the_way.append((self.day + self.parts[sku].lead_time_days + delay, order))

    def on_order(self, days_late: int = 0) -> Counter[str]:
        totals: Counter[str] = Counter()
        for _, order in self.on_the_way:
            if order.day + days_late <= self.day:
                totals[order.sku] += order.qty
        return totals

    def summary(self) -> str:
        met = self.units_used / self.units_wanted
        held = self.unit_days_held / self.day / len(self.parts)
        return f"{len(self.orders)} orders, {met:.2%} of demand met, average stock {held:.1f}"


def min_max(scenario: Scenario) -> Plant:
    """The (s, S) policy: when stock plus stock on order is below s, order up to S."""
    plant = Plant(scenario)
    for _ in range(scenario.days):
        plant.next_day()
        on_order = plant.on_order()
        for sku, part in plant.parts.items():
            position = plant.stock[sku] + on_order[sku]
            if position >= part.safety_stock:
                continue
            qty = 0
            while position + qty < part.max_stock or qty < part.min_order:
                qty += part.pack_size
            plant.order(sku, qty)
    return plant
