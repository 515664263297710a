object_type: material
let:
  next: ahead.late_order ?? material._next_order
  due_in: next.due_in ?? material.lead_time_days
  # A rush takes a day and a half, so it helps only an order that is late, or due later than that.
  sooner: (due_in == null or due_in < 0 or due_in > 1.5) and (ahead.late != 0 or ahead.short_in == 0)
  booked: 'max([max([ahead.on_order ?? material.on_order ?? 0, 0]) + material._awaited, 0])'
  short: ahead.need ?? (material.safety_stock - material.current_stock - booked)
  coming: 'max([booked, sooner ? (next.left ?? 0) : 0])'
  need: short + booked - coming
  room: 'short + booked + max([(material.max_stock ?? 0) - (material.safety_stock ?? 0), 0])'
  # The next order, which is brought forward.
  moved: 'sooner ? min([next.left ?? coming, room]) : 0'
  # What the supplier is expected to bring. It is for the estimate, and is not sent.
  rushed: 'moved + (need > 0 ? room - coming : 0)'
  # An ERP exports 0 for a part that has no price.
  price: '(material.unit_price ?? 0) > 0 ? material.unit_price : null'
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: short + booked > 0
    else: {en: Nothing has to be ordered now., zh: 目前无需订购。}
  - check: 'moved > 0 or need <= 0 or (ahead.short_in ?? 0) < max([material.lead_time_days ?? 1000, 1])'
    else: {en: An ordinary order would come in time., zh: 正常订购即可及时到货。}
  - check: len(supplied_by) > 0
    else: {en: The material has no supplier on record., zh: 该物料没有供应商记录。}
  - check: supplied_by[0].capability == "expedite"
    else: {en: Its supplier cannot expedite., zh: 其供应商无法加急。}
  - check: rushed > 0
    else: {en: What is on order comes as soon as a rush would., zh: 在途订单的到货时间不晚于加急。}
    covered: true
inputs:
  sku: {type: string, from: material.sku}
  supplier_id: {type: string, from: 'supplied_by[0].supplier_id'}
  sla_hours: {type: integer, default: 36, min: 1, max: 168}
says:
  en: 'Rush {rushed} × {material.name ?? material.sku} from {supplied_by[0].name ?? inputs.supplier_id}, {inputs.sla_hours} h'
  zh: '请 {supplied_by[0].name ?? inputs.supplier_id} 在 {inputs.sla_hours} 小时内加急供应 {material.name ?? material.sku} × {rushed}'
# Haste costs a fifth more. What is on order has been paid for.
cost: (rushed * 1.2 - min([moved, rushed])) * price
lead_time: inputs.sla_hours / 24
run:
  http:
    backend: supplier
    method: POST
    path: /supplier/expedite
    body: >-
      moved > 0 and next.number != null
      ? {sku: inputs.sku, supplier_id: inputs.supplier_id, sla_hours: inputs.sla_hours, po_number: next.number}
      : inputs
checks:
  - result.status == "expedite_requested"
approval:
  - when: (rushed * 1.2 - min([moved, rushed])) * (price ?? 0) > 10000
    because: {en: 'it costs more than 10,000', zh: '金额超过 10,000'}
  - when: moved > 0 and (due_in ?? 0) > 0 and inputs.sla_hours / 24 >= due_in
    because: {en: 'what is on order is due in {due_in} days anyway', zh: '在途订单本来就将在 {due_in} 天后到货'}
brings:
  qty: rushed - moved
  supplier: 'supplied_by[0].name ?? material.supplier_id'
  stock: material.current_stock
  on_order: ahead.on_order ?? material.on_order
  daily_use: material.daily_use
  lasts: ahead.out_in
  rushes: moved > 0
follow:
  # Or it rushed one order, and another comes too late.
  again: >-
    short > 0 or (then.ahead.late_order != null and (ahead.late_order.due_in ?? 0) > 1.5 and
    ahead.late_order.number != then.ahead.late_order.number)
