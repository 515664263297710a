"""The three ways in which a plant's data reaches a workspace, and shows what was ordered."""

import csv
import re
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from year_erp import po_number
from year_plant import Plant

DAYS_LATE = 2
CONTRACT = "skills/standard-replenish/assets/contract.yaml"
EXPEDITE_CONTRACT = "skills/supplier-expedite/assets/contract.yaml"
FOLLOW = "follow:\n"

ORDER_TYPE = """---
type: object_type
id: purchase_order
name: Purchase order
---

## ObjectType: Purchase order

### Data Properties

| Name | Display Name | Type | Description | Mapped Field |
|---|---|---|---|---|
| po_number | Number | string | The ERP's number for it | po_number |
| sku | SKU | string | What was ordered | sku |
| qty | Quantity | decimal | How many | qty |

### Keys

Primary Keys: po_number
Display Key: po_number

### Data Source

| Type | ID | Name |
|---|---|---|
| data_view | orders | orders |
"""

ORDER_RELATION = """---
type: relation_type
id: orders
name: Orders
---

## RelationType: Orders

### Endpoint

| Source | Target | Type |
|---|---|---|
| material | purchase_order | direct |

### Mapping Rules

| Source Property | Target Property |
|---|---|
| sku | sku |
"""

# An order whose reply was lost has no number on record, so it is known by being one row more.
SEEN_IN_ORDERS = """  seen: >-
    result.po_number != null
    ? some(orders, #.po_number == result.po_number)
    : len(filter(orders, #.qty == inputs.qty)) > len(filter(then.orders, #.qty == inputs.qty))
"""


def edit(file: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, file.read_text())
    if count != 1:
        raise SystemExit(f"{file.name} has {count} matches of {pattern!r}, where one was expected")
    file.write_text(text)


class Way:
    name: str
    backend_settings = ""

    def __init__(self, root: Path, plant: Plant) -> None:
        """`root` holds the demo workspace."""
        self.root = root
        self.plant = plant
        self.source = root / "erp.db"
        # Some of this plant's routine orders cost more than the shipped limit, and nobody approves.
        for contract in (CONTRACT, EXPEDITE_CONTRACT):
            edit(root / contract, r"> 10000\n", "> 1000000\n")
        with closing(sqlite3.connect(self.source)) as source, source:
            schema = (root / "assets/schema.sql").read_text()
            source.executescript("PRAGMA journal_mode = WAL;" + schema)
            source.execute(
                "INSERT INTO suppliers (supplier_id, name, capability) VALUES ('SUP-1', 'Works', 'normal')"
            )
            for part in plant.parts.values():
                row = asdict(part) | {
                    "name": f"Part {part.sku}",
                    "current_stock": plant.stock[part.sku],
                    "on_order": 0,
                    "supplier_id": "SUP-1",
                    "bound_skill_id": "standard_replenish",
                }
                marks = ", ".join(f":{column}" for column in row)
                source.execute(f"INSERT INTO materials ({', '.join(row)}) VALUES ({marks})", row)

    def publish_day(self) -> list[str]:
        """Makes today's figures available. Gives the command that takes them in, if one must."""
        raise NotImplementedError

    def drop_other_ways(self) -> None:
        """Totals show most orders by themselves, and would hide a way that fails."""
        edit(self.root / CONTRACT, FOLLOW, FOLLOW + '  seen: order.number == "none"\n')

    def order_placed(self) -> None:
        """Called before the ERP replies."""

    def levels(self, days_late: int = 0) -> list[tuple[str, int, int]]:
        on_order = self.plant.on_order(days_late)
        return [(sku, stock, on_order[sku]) for sku, stock in self.plant.stock.items()]

    def write(self, levels: list[tuple[str, int, int]], orders: list[tuple[str, str, int]]) -> None:
        """In one transaction, so that an order's row never shows without its `on_order`."""
        with closing(sqlite3.connect(self.source)) as source, source:
            update = "UPDATE materials SET current_stock = ?, on_order = ? WHERE sku = ?"
            source.executemany(update, [(stock, coming, sku) for sku, stock, coming in levels])
            for order in orders:
                source.execute("INSERT INTO orders VALUES (?, ?, ?)", order)


class ByImport(Way):
    name = "import --as-of now"

    def publish_day(self) -> list[str]:
        export = self.root / "export.csv"
        with export.open("w", newline="") as file:
            csv.writer(file).writerows([("sku", "current_stock", "on_order"), *self.levels()])
        return ["import", str(export), "--table", "materials", "--as-of", "now"]


class OwnDatabase(Way):
    name = "the ERP's database, shown_after: 0s"
    backend_settings = ", shown_after: 0s"

    def publish_day(self) -> list[str]:
        self.write(self.levels(), [])
        return []

    def order_placed(self) -> None:
        sku = self.plant.orders[-1].sku
        self.write([(sku, self.plant.stock[sku], self.plant.on_order()[sku])], [])


class LateRows(Way):
    """Stock is today's, while an order and its part of `on_order` show late."""

    name = "follow.seen, on rows two days late"

    def __init__(self, root: Path, plant: Plant) -> None:
        super().__init__(root, plant)
        with closing(sqlite3.connect(self.source)) as source:
            source.execute(
                "CREATE TABLE orders (po_number TEXT PRIMARY KEY, sku TEXT, qty DECIMAL(18, 4))"
            )
        (root / "bkn/object_types/purchase_order.bkn").write_text(ORDER_TYPE)
        (root / "bkn/relation_types/orders.bkn").write_text(ORDER_RELATION)
        edit(root / CONTRACT, FOLLOW, FOLLOW + SEEN_IN_ORDERS)

    def drop_other_ways(self) -> None:
        """It has no other."""

    def publish_day(self) -> list[str]:
        rows = [
            (po_number(index), order.sku, order.qty)
            for index, order in enumerate(self.plant.orders)
            if order.day + DAYS_LATE == self.plant.day
        ]
        self.write(self.levels(DAYS_LATE), rows)
        return []
