#!/usr/bin/env python3
"""Seed an empty Tryton 8.0 database (stock_supply activated) with a small plant.

    seed.py CONF DATABASE OUT.json

One transaction, no randomness. Dates are relative to today. OUT.json gets the ids and the REST key.
"""

import datetime as dt
import json
import sys
from decimal import Decimal as D

from trytond import config

conf, database, out = sys.argv[1:]
config.update_etc(conf)
from trytond.pool import Pool
from trytond.transaction import Transaction, TransactionError

REST_KEY = "test-rest-key"
BUYER = ("buyer", "b7-test-only-Zq")
SUPPLIERS = [
    "Acme Fasteners",
    "Bolt Brothers",
    "Coil and Cable",
    "Delta Drives",
    "Eastern Chemicals",
]
# code, name, stock unit, purchase unit, offers: (supplier, lead days, [(from quantity, price)])
PARTS = [
    ("P01", "Bearing 6204", "unit", "unit", [(3, 5, [(0, "4.20")])]),
    ("P02", "Bolt M8", "unit", "box", [(0, 3, [(0, "9.00")])]),
    ("P03", "Nut M8", "unit", "box", [(0, 3, [(0, "4.00"), (10, "3.50")]), (1, 7, [(0, "3.80")])]),
    ("P04", "Cable 2.5", "meter", "meter", [(2, 4, [(0, "0.85")])]),
    ("P05", "Grease", "gram", "kilogram", [(4, 6, [(0, "12.00")])]),
    ("P06", "Belt A42", "unit", "unit", [(3, 5, [(0, "7.00")])]),
    ("P07", "Filter F7", "unit", "unit", [(3, 5, [(0, "15.00")])]),
    ("P08", "Motor 1.5kW", "unit", "unit", [(3, 14, [(0, "210.00")]), (2, 3, [(0, "260.00")])]),
    ("P09", "Seal 40", "unit", "unit", [(1, 4, [(0, "1.10")])]),
    ("P10", "Washer M8", "unit", "unit", [(1, 4, [(500, "0.02")]), (0, 3, [(0, "0.05")])]),
    ("P11", "Relay 24V", "unit", "unit", [(2, 4, [(0, "6.50")])]),
    ("P12", "Solvent", "liter", "liter", [(4, 6, [(0, "3.30")])]),
    ("P13", "Gasket", "unit", "unit", []),
    ("P14", "Spring", "unit", "unit", [(0, 3, [(0, "0.60")])]),
    ("P15", "Fuse 10A", "unit", "unit", [(2, 4, [(0, "0.40")])]),
    ("P16", "Pin 6x30", "unit", "unit", [(0, 3, [(0, "0.15")])]),
] + [(f"P{n}", f"Spare {n}", "unit", "unit", [(n % 5, 5, [(0, f"{n}.00")])]) for n in range(17, 31)]
# part, warehouse, minimum, target, on hand (in the stock unit), what it tests
POINTS = [
    ("P01", "WH", 20, 60, 4, "plainly short"),
    ("P01", "EAST", 10, 30, 200, "the other warehouse has plenty"),
    ("P02", "WH", 500, 2000, 130, "bought in boxes of 100"),
    ("P03", "WH", 500, 2000, 250, "a price break, two suppliers"),
    ("P04", "WH", 100, 400, 37.5, "fractional stock"),
    ("P05", "WH", 2000, 10000, 750, "stocked in g, bought in kg"),
    ("P06", "WH", 10, 40, 2, "short, but an open order covers it"),
    ("P07", "WH", 6, 20, 1, "short; its order is 5 days late"),
    ("P08", "WH", 2, 6, 1, "cheap and slow, or dear and fast"),
    ("P09", "WH", 50, 200, 120, "fine now; 150 leave in 3 days"),
    ("P10", "WH", 100, 300, 20, "the cheap supplier sells from 500"),
    ("P11", "WH", 10, 30, 25, "fine here"),
    ("P11", "EAST", 10, 30, 3, "short in the second warehouse only"),
    ("P12", "WH", 20, 100, 60, "fine now; 70 leave in 9 days"),
    ("P13", "WH", 5, 15, 0, "no supplier, no move ever"),
    ("P14", "WH", 40, 100, 55, "fine, counting 45 in a bin two levels down"),
    ("P15", "WH", 30, 90, 5, "short; a DRAFT purchase of 85 exists"),
    ("P16", "WH", 100, 400, 10, "short in both warehouses"),
    ("P16", "EAST", 50, 200, 10, "short in both warehouses"),
] + [(f"P{n}", "WH", 10, 50, 10 if n == 17 else 30 + n, "fine") for n in range(17, 31)]


def seed(pool):
    get, today = pool.get, dt.date.today()
    ref = get("ir.model.data").get_id

    def make(model, **values):
        return get(model).create([values])[0]

    def day(n):
        return today + dt.timedelta(n)

    def party(name):
        return make("party.party", name=name, addresses=[("create", [{"city": "Testville"}])])

    eur = make(
        "currency.currency",
        name="Euro",
        code="EUR",
        symbol="E",
        rates=[("create", [{"date": dt.date(2000, 1, 1), "rate": D(1)}])],
    )
    company = make("company.company", party=party("Midsize Works").id, currency=eur.id)
    User = get("res.user")
    User.write([User(1)], {"companies": [("add", [company.id])], "company": company.id})
    buyer = make(
        "res.user",
        name="Buyer",
        login=BUYER[0],
        password=BUYER[1],
        companies=[("add", [company.id])],
        company=company.id,
        groups=[
            (
                "add",
                [
                    ref("purchase", "group_purchase"),
                    ref("stock", "group_stock"),
                    ref("purchase_request", "group_purchase_request"),
                ],
            )
        ],
    )
    make("res.user.application", user=buyer.id, application="rest", key=REST_KEY, state="validated")

    with Transaction().set_context(company=company.id, _skip_warnings=True):
        Uom, Location, Move, Purchase = map(
            get, ["product.uom", "stock.location", "stock.move", "purchase.purchase"]
        )
        uom = {
            n: Uom(ref("product", "uom_" + n))
            for n in ["unit", "meter", "gram", "kilogram", "liter"]
        }
        uom["box"] = make(
            "product.uom",
            name="Box of 100",
            symbol="box",
            category=uom["unit"].category.id,
            factor=100,
            rate=0.01,
            rounding=1,
            digits=0,
        )
        main = Location(ref("stock", "location_warehouse"))
        zones = [
            make("stock.location", name="East " + n, type="storage")
            for n in ["in", "out", "storage"]
        ]
        east = make(
            "stock.location",
            name="East",
            code="EAST",
            type="warehouse",
            input_location=zones[0].id,
            output_location=zones[1].id,
            storage_location=zones[2].id,
        )
        aisle = make(
            "stock.location", name="Aisle 1", type="storage", parent=main.storage_location.id
        )
        bin_ = make("stock.location", name="Bin 1-A", type="storage", parent=aisle.id)
        house = {"WH": main, "EAST": east}
        found, customer = ref("stock", "location_lost_found"), ref("stock", "location_customer")
        suppliers = [party(n) for n in SUPPLIERS]

        category = make("product.category", name="Parts", accounting=True)
        part = {}
        for code, name, unit, bought, offers in PARTS:
            template = make(
                "product.template",
                name=name,
                code=code,
                type="goods",
                purchasable=True,
                account_category=category.id,
                default_uom=uom[unit].id,
                purchase_uom=uom[bought].id,
                products=[("create", [{}])],
            )
            part[code] = template.products[0]
            for rank, (supplier, lead, prices) in enumerate(offers):
                make(
                    "purchase.product_supplier",
                    template=template.id,
                    party=suppliers[supplier].id,
                    sequence=rank,
                    company=company.id,
                    currency=eur.id,
                    lead_time=dt.timedelta(lead),
                    prices=[
                        (
                            "create",
                            [
                                {"sequence": i, "quantity": q, "unit_price": D(p)}
                                for i, (q, p) in enumerate(prices)
                            ],
                        )
                    ],
                )

        def move(code, quantity, source, target, days):
            values = {
                "product": part[code].id,
                "unit": part[code].default_uom.id,
                "quantity": quantity,
                "from_location": source,
                "to_location": target,
                "company": company.id,
                "planned_date": day(days),
            }
            if target == customer:
                values.update(unit_price=D(1), currency=eur.id)
            if days < 0:
                values["effective_date"] = day(days)
            return make("stock.move", **values)

        done = []
        for code, where, minimum, target, on_hand, _ in POINTS:
            make(
                "stock.order_point",
                product=part[code].id,
                location=house[where].id,
                type="purchase",
                min_quantity=minimum,
                target_quantity=target,
                company=company.id,
            )
            store = house[where].storage_location.id
            if on_hand:  # counted in, and some used since, so that no single row gives the stock
                done += [
                    move(code, on_hand + 30, found, store, -30),
                    move(code, 30, store, customer, -10),
                ]
        done.append(move("P14", 45, main.storage_location.id, bin_.id, -5))
        Move.do(done)
        Move.cancel([move("P01", 500, found, main.storage_location.id, 1)])
        move("P09", 150, main.storage_location.id, customer, 3)
        move("P12", 70, main.storage_location.id, customer, 9)

        def purchase(supplier, code, quantity, price, days, confirm):
            who = suppliers[supplier]
            order = make(
                "purchase.purchase",
                company=company.id,
                party=who.id,
                invoice_address=who.addresses[0].id,
                currency=eur.id,
                warehouse=main.id,
                purchase_date=day(days),
                invoice_method="manual",
                reference="seed-" + code,
                lines=[
                    (
                        "create",
                        [
                            {
                                "product": part[code].id,
                                "quantity": quantity,
                                "unit_price": D(price),
                                "unit": part[code].purchase_uom.id,
                                "product_supplier": part[code].template.product_suppliers[0].id,
                            }
                        ],
                    )
                ],
            )
            if confirm:
                for step in Purchase.quote, Purchase.confirm, Purchase.process:
                    step([Purchase(order.id)])
            return order

        purchase(3, "P06", 38, "7.00", -2, True)
        late = purchase(3, "P07", 19, "15.00", -10, True)
        Move.write(list(Purchase(late.id).moves), {"planned_date": day(-5)})
        purchase(2, "P15", 85, "0.40", 0, False)

    return {
        "company": company.id,
        "currency": eur.id,
        "buyer": buyer.id,
        "rest_key": REST_KEY,
        "warehouses": {k: v.id for k, v in house.items()},
        "storage": {k: v.storage_location.id for k, v in house.items()},
        "customer_location": customer,
        "lost_found_location": found,
        "suppliers": {s.name: {"party": s.id, "address": s.addresses[0].id} for s in suppliers},
        "uom": {k: v.id for k, v in uom.items()},
        "products": {k: v.id for k, v in part.items()},
    }


def invoice_by_hand(pool):
    """With no chart of accounts, a purchase is processed only if it is invoiced by hand."""
    with Transaction().set_context(company=ids["company"]):
        purchasing = pool.get("purchase.configuration")(1)
        purchasing.purchase_invoice_method = "manual"
        purchasing.save()


def commit(work):
    extras = {}
    while True:  # Tryton asks for table locks by raising; start again with them
        with Transaction().start(database, 1, **extras) as transaction:
            try:
                return work(pool)
            except TransactionError as error:
                transaction.rollback()
                error.fix(extras)
            finally:
                transaction.tasks.clear()


pool = Pool(database)
with Transaction().start(database, 0, readonly=True):
    pool.init()
ids = commit(seed)
# It takes a lock, and starting the seed again would use up the ids that the tests name.
commit(invoice_by_hand)
with open(out, "w") as file:
    json.dump(ids, file, indent=1)
