object_type: stock
let:
  need: stock.target - stock.lowest
requires:
  - check: stock.lowest < stock.minimum and need > 0
    else: {en: What is on hand and on order covers it., zh: 现有库存和在途数量已经足够。}
    covered: true
  - check: stock.supplier_id != null
    else: {en: The part has no supplier in Tryton., zh: 该物料在 Tryton 中没有供应商。}
  - check: stock.address_id != null
    else: {en: The supplier has no address in Tryton., zh: 该供应商在 Tryton 中没有地址。}
  - check: len(stock.prices) > 0
    else: {en: The supplier has no price for the part in Tryton., zh: 该供应商在 Tryton 中没有该物料的价格。}
inputs:
  qty: {type: decimal, from: 'ceil(round(need / stock.per_purchase_unit / stock.rounding, 6)) * stock.rounding', min: 0.000001, editable: true}
  # Below every price break there is no price, and a person gives one.
  price: {type: decimal, from: 'filter(stock.prices, #.least <= inputs.qty)[0].price', min: 0, editable: true}
  product: {type: integer, from: stock.product_id}
  unit: {type: integer, from: stock.unit_id}
  offer: {type: integer, from: stock.offer_id}
says:
  en: 'Order {inputs.qty} {stock.purchase_unit} {stock.name} from {stock.supplier} for {stock.warehouse}'
  zh: '为 {stock.warehouse} 向 {stock.supplier} 订购 {stock.name} {inputs.qty} {stock.purchase_unit}'
# Tryton rounds each line's half cents to even. In another currency, or at a price of 0, the cost is not known.
cost: >-
  stock.is_home_currency and inputs.price > 0
    ? (inputs.qty * inputs.price * 100 % 2 == 0.5 ? floor(inputs.qty * inputs.price * 100) / 100 : round(inputs.qty * inputs.price, 2))
    : null
lead_time: stock.lead_time
group: {by: ['stock.supplier ?? stock.supplier_id', stock.warehouse, stock.supplier_id, stock.currency_id]}
run:
  http:
    - name: create
      backend: erp
      path: /rest/model/purchase.purchase?f=state
      # A price goes as text. With another invoice method, the accounts must be set up, or no delivery is planned.
      body: >-
        {company: stock.company_id, party: stock.supplier_id, invoice_address: stock.address_id,
         currency: stock.currency_id, warehouse: stock.warehouse_id, reference: reference, invoice_method: "manual",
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
brings:
  qty: inputs.qty * stock.per_purchase_unit
  number: result.number
  supplier: stock.supplier
  stock: stock.on_hand
  on_order: stock.coming
follow:
  within: 1h
  again: stock.lowest < stock.minimum
