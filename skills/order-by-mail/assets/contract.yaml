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
  - check: len(supplied_by) > 0
    else: {en: The material has no supplier on record., zh: 该物料没有供应商记录。}
  - check: (supplied_by[0].email ?? "") != ""
    else: {en: Its supplier has no mail address., zh: 其供应商没有邮件地址。}
inputs:
  sku: {type: string, from: material.sku}
  name: {type: string, from: material.name ?? material.sku}
  qty: {type: decimal, from: 'ceil(max([room, material.min_order ?? 0]) / pack) * pack', min: 0.0001, editable: true}
  supplier_id: {type: string, from: material.supplier_id}
says:
  en: 'Order {inputs.qty} × {material.name ?? material.sku} from {supplied_by[0].name ?? inputs.supplier_id} by mail'
  zh: '发邮件向 {supplied_by[0].name ?? inputs.supplier_id} 订购 {material.name ?? material.sku} × {inputs.qty}'
cost: inputs.qty * price
lead_time: material.lead_time_days
group:
  by: [inputs.supplier_id]
  max: 200
  minimum: supplied_by[0].min_order_value
  approval:
    - when: total > 10000
      because: {en: 'the whole order costs {total}, which is more than 10,000', zh: '整张订单金额为 {total}，超过 10,000'}
run:
  mail:
    backend: mail
    to: supplied_by[0].email
    subject: '`Order ${reference}`'
    text: '`Please supply the following, and quote ${reference} with your delivery.`'
    table: 'map(lines, {Part: #.sku, Description: #.name, Quantity: #.qty})'
checks:
  - result.status == "sent"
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
  number: reference
  supplier: 'supplied_by[0].name ?? material.supplier_id'
  stock: material.current_stock
  on_order: ahead.on_order ?? material.on_order
  daily_use: material.daily_use
  lasts: ahead.out_in
follow:
  # Another skill may rush what comes too late.
  again: need > 0 or ahead.runs_out_first == true
cancel:
  mail:
    backend: mail
    to: supplied_by[0].email
    subject: '`Cancellation for order ${order.number}`'
    text: '`Please cancel this line of our order ${order.number}. Any other lines stand.`'
    table: '[{Part: inputs.sku, Description: inputs.name, Quantity: order.left}]'
  checks:
    - result.status == "sent"
amend:
  mail:
    backend: mail
    to: supplied_by[0].email
    subject: '`Change to order ${order.number}`'
    text: '`Please change this line of our order ${order.number}. Any other lines stand.`'
    table: '[{Part: inputs.sku, Description: inputs.name, Was: order.qty, Now: inputs.qty}]'
  checks:
    - result.status == "sent"
chase:
  mail:
    backend: mail
    to: supplied_by[0].email
    subject: '`Reminder for order ${order.number}`'
    text: '`Please tell us when this line of our order ${order.number} will arrive.`'
    table: '[{Part: inputs.sku, Description: inputs.name, Quantity: order.left, Due: order.due}]'
  checks:
    - result.status == "sent"
