object_type: stock
options:
  rows: 'filter(offers, #.is_active)'
  key: '#.id'
  name: option.supplier
  price: inputs.price
  minimum: option.least
let:
  need: ahead.need + stock.target - stock.minimum
  step: option.pack ?? stock.rounding
requires:
  - check: ahead.need > 0
    else: {en: What is on hand and on order covers it., zh: 现有库存和在途数量已经足够。}
    covered: true
  - check: option != null
    else: {en: The part has no supplier in Tryton who is active., zh: 该物料在 Tryton 中没有启用的供应商。}
  - check: option.address_id != null
    else: {en: The supplier has no address in Tryton., zh: 该供应商在 Tryton 中没有地址。}
  - check: len(option.prices) > 0
    else: {en: The supplier has no price for the part in Tryton., zh: 该供应商在 Tryton 中没有该物料的价格。}
inputs:
  qty: {type: decimal, from: 'ceil(round(max([need / stock.per_purchase_unit, option.least ?? 0]) / step, 6)) * step', min: 0.000001, editable: true}
  in_stock_units: {type: decimal, from: inputs.qty * stock.per_purchase_unit}
  # Below every price break there is no price, and a person gives one.
  price: {type: decimal, from: 'filter(option.prices, #.least <= inputs.qty)[0].price', min: 0, editable: true}
  product: {type: integer, from: stock.product_id}
  unit: {type: integer, from: stock.unit_id}
  offer: {type: integer, from: option.id}
says:
  en: 'Order {inputs.qty} {stock.purchase_unit} {stock.name} from {option.supplier} for {stock.warehouse}'
  zh: '为 {stock.warehouse} 向 {option.supplier} 订购 {stock.name} {inputs.qty} {stock.purchase_unit}'
# Tryton rounds each line's half cents to even. In another currency, or at a price of 0, the cost is not known.
cost: >-
  option.is_home_currency and inputs.price > 0
    ? (inputs.qty * inputs.price * 100 % 2 == 0.5 ? floor(inputs.qty * inputs.price * 100) / 100 : round(inputs.qty * inputs.price, 2))
    : null
lead_time: option.lead_time
group: {by: ['option.supplier ?? option.supplier_id', stock.warehouse, option.supplier_id, option.currency_id]}
run:
  http:
    - name: create
      backend: erp
      path: /rest/model/purchase.purchase?f=state
      # A price goes as text.
      body: >-
        {company: stock.company_id, party: option.supplier_id, invoice_address: option.address_id,
         currency: option.currency_id, warehouse: stock.warehouse_id, reference: reference, invoice_method: stock.invoice_method,
         lines: [["create", map(lines, {product: #.product, product_supplier: #.offer, quantity: #.qty,
                                        unit: #.unit, unit_price: string(#.price)})]]}
      lookup:
        path: '/rest/model/purchase.purchase?f=state&d={base64url([["reference", "=", reference]])}'
        found: len(result) > 0
        result: result[0]
        after: 1m
    - name: quote
      path: /rest/model/purchase.purchase/{steps.create.id}/quote?f=state
      body: '{}'
      lookup:
        path: /rest/model/purchase.purchase/{steps.create.id}?f=state
        found: result.state in ["quotation", "confirmed", "processing", "done"]
        after: 30s
    - name: confirm
      path: /rest/model/purchase.purchase/{steps.create.id}/confirm?f=state&f=number
      body: '{}'
      lookup:
        path: /rest/model/purchase.purchase/{steps.create.id}?f=state&f=number
        found: result.state in ["confirmed", "processing", "done"]
        after: 30s
checks:
  - result.state in ["confirmed", "processing", "done"]
approval:
  - when: inputs.qty * inputs.price > 10000
    because: {en: 'it costs more than 10,000', zh: '金额超过 10,000'}
  - when: inputs.price == 0
    because: {en: its price is 0, zh: 其价格为 0}
  - when: stock.is_replaced
    because: {en: it is replaced and being used up, zh: 该物料已被替代，正在消耗库存}
brings:
  qty: inputs.in_stock_units
  number: result.number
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
# Tryton lets go of a confirmed purchase only until it is processed, and only as a whole.
cancel:
  http:
    - name: read
      backend: erp
      method: GET
      path: /rest/model/purchase.purchase/{order.result.id}?f=state&f=lines
      refused: status == 200 and (result.state != "confirmed" or len(result.lines) != 1)
    - name: draft
      path: /rest/model/purchase.purchase/{order.result.id}/draft?f=state
      body: '{}'
      lookup: {path: '/rest/model/purchase.purchase/{order.result.id}?f=state', found: 'result.state in ["draft", "cancelled"]', after: 30s}
    - name: cancel
      path: /rest/model/purchase.purchase/{order.result.id}/cancel?f=state
      body: '{}'
      lookup: {path: '/rest/model/purchase.purchase/{order.result.id}?f=state', found: result.state == "cancelled", after: 30s}
  checks:
    - result.state == "cancelled"
