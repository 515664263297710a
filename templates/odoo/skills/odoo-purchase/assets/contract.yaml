object_type: stock
options:
  rows: 'filter(offers, #.is_active == 1)'
  key: '#.id'
  name: option.supplier
  price: inputs.price
  minimum: option.least
let:
  step: stock.multiple ?? option.per_purchase_unit
  wanted: ceil(round((ahead.need + stock.target - stock.minimum) / step, 6)) * step
requires:
  - check: ahead.need > 0
    else: {en: What is on hand and on order covers it., zh: 现有库存和在途数量已经足够。}
    covered: true
  - check: option != null
    else:
      en: The part has no vendor in Odoo who is active. If you make it, untick its Purchase box.
      zh: 该物料在 Odoo 中没有启用的供应商。如果是自制件，请取消勾选“采购”。
  - check: wanted >= option.least * option.per_purchase_unit
    else: {en: The quantity is below the vendor's minimum for this price., zh: 数量低于供应商此价格的最小起订量。}
inputs:
  qty: {type: decimal, from: 'round(wanted / option.per_purchase_unit, 2)', min: 0.01, editable: true}
  in_stock_units: {type: decimal, from: inputs.qty * option.per_purchase_unit}
  price: {type: decimal, from: option.price, min: 0, editable: true}
  discount: {type: decimal, from: option.discount}
  product: {type: integer, from: stock.product_id}
  unit: {type: integer, from: option.unit_id}
  rule: {type: integer, from: stock.rule_id}
  location: {type: integer, from: stock.location_id}
says:
  en: 'Order {inputs.qty} {option.purchase_unit} {stock.name} from {option.supplier} for {stock.location}'
  zh: '为 {stock.location} 向 {option.supplier} 订购 {stock.name} {inputs.qty} {option.purchase_unit}'
# At a price of 0, or with no rate for its currency, the cost is not known.
cost: 'inputs.price > 0 and option.rate != null ? round(inputs.qty * inputs.price * (100 - inputs.discount) / 100 / option.rate, 2) : null'
lead_time: option.lead_time
group: {by: [option.supplier, option.supplier_id, stock.receipt_type_id, option.currency_id]}
run:
  http:
    - name: create
      backend: erp
      path: /json/2/purchase.order/create
      body: >-
        {vals_list: [{partner_id: option.supplier_id, company_id: stock.company_id, currency_id: option.currency_id,
          picking_type_id: stock.receipt_type_id, origin: reference,
          order_line: map(lines, [0, 0, {product_id: #.product, product_qty: #.qty, product_uom_id: #.unit,
                                         price_unit: #.price, discount: #.discount, orderpoint_id: #.rule, location_final_id: #.location}])}]}
      # Odoo's own error, after which it has rolled back. A proxy's has no such name.
      refused: status == 500 and startsWith(string(result.name ?? ""), "builtins.")
      lookup:
        method: POST
        reads: true
        path: /json/2/purchase.order/search
        body: '{domain: [["origin", "=", reference]]}'
        found: len(result) > 0
        after: 5m
    - name: confirm
      path: /json/2/purchase.order/button_confirm
      body: '{ids: [steps.create[0]]}'
      lookup:
        method: POST
        reads: true
        path: /json/2/purchase.order/search
        body: '{domain: [["id", "=", steps.create[0]], ["state", "in", ["purchase", "to approve"]]]}'
        found: len(result) > 0
        after: 5m
    # Confirming answers true even where the order only went to Odoo's own approval.
    - name: read
      reads: true
      path: /json/2/purchase.order/read
      body: '{ids: [steps.create[0]], fields: ["name", "state"]}'
      result: result[0]
checks:
  - result.state == "purchase"
awaits_approval: result.state == "to approve"
approval:
  - when: inputs.qty * inputs.price / (option.rate ?? 1) > 10000
    because: {en: 'it costs more than 10,000', zh: '金额超过 10,000'}
  - when: inputs.qty < option.least
    because: {en: 'the price is for {option.least} or more', zh: '此价格的最小起订量为 {option.least}'}
  - when: inputs.price == 0
    because: {en: its price is 0, zh: 其价格为 0}
  - when: stock.is_manual
    because: {en: its reordering rule is manual, zh: 其补货规则为手动}
brings:
  qty: inputs.in_stock_units
  number: result.name
  supplier: option.supplier
  stock: stock.on_hand
  on_order: ahead.on_order
  lasts: ahead.out_in
  left: >-
    some(purchases, #.number == order.number and #.state != "cancelled")
    ? sum(map(filter(purchases, #.number == order.number), #.qty)) : null
follow:
  seen: 'some(purchases, #.number == order.number)'
  within: 1h
  again: ahead.need > 0
# The last line that is left cancels its order. Any other is cut down to what has arrived.
cancel:
  http:
    - name: lines
      backend: erp
      reads: true
      path: /json/2/purchase.order.line/search_read
      body: '{domain: [["order_id", "=", order.result.id], ["product_qty", ">", 0]], fields: ["orderpoint_id", "qty_received"], load: null}'
      refused: 'status == 200 and count(result, #.orderpoint_id == inputs.rule) != 1'
      result: '{ours: filter(result, #.orderpoint_id == inputs.rule)[0], is_whole: len(result) == 1 and result[0].qty_received == 0}'
    - name: cancel
      path: '/json/2/{steps.lines.is_whole ? "purchase.order" : "purchase.order.line"}/{steps.lines.is_whole ? "button_cancel" : "write"}'
      body: >-
        steps.lines.is_whole ? {ids: [order.result.id]}
        : {ids: [steps.lines.ours.id], vals: {product_qty: steps.lines.ours.qty_received}}
      result: '{is_done: true}'
      lookup:
        method: POST
        reads: true
        path: /json/2/purchase.order.line/search_read
        body: '{domain: [["id", "=", steps.lines.ours.id]], fields: ["state", "product_qty", "qty_received"]}'
        found: result[0].state == "cancel" or result[0].product_qty == result[0].qty_received
        result: '{is_done: true}'
        after: 5m
  checks:
    - result.is_done
