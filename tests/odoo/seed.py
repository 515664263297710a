# Run in `odoo shell`. Odoo's demo has four reordering rules and none is short, so this adds some, and a buyer with an API key.
import datetime
import os

env = globals()["env"]
OP, SI = env["stock.warehouse.orderpoint"], env["product.supplierinfo"]


def part(code):
    return env["product.product"].search([("default_code", "=", code)])


def vendor(name):
    return env["res.partner"].search([("name", "=", name)], limit=1)


wh = env.ref("stock.warehouse0")
wh2 = env["stock.warehouse"].create({"name": "Annex", "code": "AX"})
dozen, six = env.ref("uom.product_uom_dozen"), env.ref("uom.product_uom_pack_6")
eur = env.ref("base.EUR")
eur.active = True


def rule(code, low, high, house=wh, **more):
    OP.create(
        {
            "product_id": part(code).id,
            "location_id": house.lot_stock_id.id,
            "product_min_qty": low,
            "product_max_qty": high,
            **more,
        }
    )


def offer(code, name, price, **more):
    return SI.create(
        {
            "product_tmpl_id": part(code).product_tmpl_id.id,
            "partner_id": vendor(name).id,
            "price": price,
            "delay": 3,
            **more,
        }
    )


rule("E-COM07", 300, 320)  # price break, outgoing moves, an open RFQ
rule("E-COM08", 40, 100)
rule("E-COM08", 5, 10, wh2)  # second warehouse
rule("E-COM10", 10, 25, replenishment_uom_id=six.id)  # in multiples of six
rule("E-COM12", 10, 50)  # not short
rule("E-COM13", 40, 60)  # the template's vendor
rule(
    "FURN_0269", 20, 30, supplier_id=part("FURN_0269").seller_ids[1].id
)  # the rule names its vendor
rule("FURN_1118", 5, 15)  # negative forecast
rule("FURN_2333", 50, 200)
rule("FURN_0789", 18, 25)  # covered by a colleague's RFQ
offer("FURN_0001", "Gemini Furniture", 48, product_uom_id=dozen.id)
rule("FURN_0001", 10, 30)  # bought by the dozen
offer("FURN_0002", "Azure Interior", 1.5, sequence=0, date_end="2020-01-01")
offer("FURN_0002", "Gemini Furniture", 1.99, discount=10)
rule("FURN_0002", 20, 55)  # expired price, discount
offer("FURN_0006", "Lumber Inc", 2.5, currency_id=eur.id)
rule("FURN_0006", 5, 20)  # euros
offer("FURN_5555", "Acme Corporation", 60, min_qty=100)
rule("FURN_5555", 100, 120)  # below the vendor's minimum
rule("FURN_7111", 50, 80)  # no vendor
rule("FURN_8522", 10, 20)  # manufactured
rule(
    "E-COM06", 5, 10, trigger="manual", snoozed_until=datetime.date.today() + datetime.timedelta(30)
)
user = (
    env["res.users"]
    .with_context(no_reset_password=True)
    .create(
        {
            "name": "Signalbox",
            "login": "signalbox",
            "password": "b7-test-only-Zq",
            "group_ids": [
                (6, 0, [env.ref("base.group_user").id, env.ref("purchase.group_purchase_user").id])
            ],
        }
    )
)
key = env["res.users.apikeys"].with_user(user).sudo()._generate(None, "signalbox", None)
with open(os.environ["KEY_FILE"], "w") as file:
    file.write(key)
env["ir.cron"].search([]).active = False
env.cr.commit()
