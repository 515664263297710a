object_type: material
let:
  coming: 'max([max([ahead.on_order ?? material.on_order ?? 0, 0]) + material._awaited, 0])'
  need: ahead.need ?? (material.safety_stock - material.current_stock - coming)
  room: 'need + max([(material.max_stock ?? 0) - (material.safety_stock ?? 0), 0])'
  pack: '(material.pack_size ?? 0) > 0 ? material.pack_size : 1'
  # An ERP exports 0 for a part that has no price.
  price: '(material.unit_price ?? 0) > 0 ? material.unit_price : null'
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: need + coming > 0
    else: {en: Nothing has to be ordered now., zh: 目前无需订购。}
  - check: need > 0
    else: {en: Stock on order already covers the shortage., zh: 在途数量已能补足缺口。}
    covered: true
inputs:
  sku: {type: string, from: material.sku}
  qty: {type: decimal, from: 'ceil(max([room, material.min_order ?? 0]) / pack) * pack', min: 0.0001, editable: true}
says:
  en: 'Order {inputs.qty} × {material.name ?? material.sku}'
  zh: '订购 {material.name ?? material.sku} × {inputs.qty}'
cost: inputs.qty * price
lead_time: material.lead_time_days
run:
  http: {backend: erp, method: POST, path: /procurement/order}
checks:
  - result.po_number != null and result.po_number != ""
approval:
  - inputs.qty > 1000
  - when: inputs.qty * (price ?? 0) > 10000
    because: {en: 'it costs more than 10,000', zh: '金额超过 10,000'}
  - when: inputs.qty < (material.min_order ?? 0)
    because: {en: 'the minimum order is {material.min_order}', zh: '最小订购量为 {material.min_order}'}
  - when: (material.pack_size ?? 0) > 0 and inputs.qty % pack != 0
    because: {en: 'it comes in packs of {pack}', zh: '每包数量为 {pack}'}
brings:
  qty: inputs.qty
  number: result.po_number
  supplier: 'supplied_by[0].name ?? material.supplier_id'
  stock: material.current_stock
  on_order: ahead.on_order ?? material.on_order
  daily_use: material.daily_use
  lasts: ahead.out_in
follow:
  # Another skill may rush what comes too late.
  again: need > 0 or ahead.runs_out_first == true
cancel:
  http: {backend: erp, method: POST, path: /procurement/cancel, body: '{po_number: order.number}'}
  checks:
    - result.status == "cancelled"
