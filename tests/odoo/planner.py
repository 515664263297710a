# Run in `odoo shell`. Prints each line that Odoo's own scheduler would buy at a price, and rolls back.
env = globals()["env"]
before = {line.id: line.product_qty for line in env["purchase.order.line"].search([])}
env["stock.warehouse.orderpoint"].search([])._compute_qty_to_order_computed()
env["stock.rule"].run_scheduler()
for line in env["purchase.order.line"].search([("price_unit", ">", 0)]):
    if more := line.product_qty - before.get(line.id, 0):
        place = line.order_id.picking_type_id.warehouse_id.code
        terms = f"{more:.2f} {line.price_unit:.2f} {line.discount:.2f} {line.currency_id.name}"
        print(line.product_id.default_code, place, line.partner_id.name, terms)
env.cr.rollback()
