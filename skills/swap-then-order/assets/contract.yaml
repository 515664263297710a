object_type: material
let:
  need: ahead.need ?? (material.safety_stock - material.current_stock - max([max([material.on_order ?? 0, 0]) + material._awaited, 0]))
  pack: '(material.pack_size ?? 0) > 0 ? material.pack_size : 1'
  surpluses: 'map(filter(substitutable_by, #.active != false and isNumeric(#.current_stock) and isNumeric(#.safety_stock)), #.current_stock - #.safety_stock - #._needed - #._reserved)'
  rest: 'need - max(flatten([[0], surpluses]))'
  # An ERP exports 0 for a part that has no price.
  price: '(material.unit_price ?? 0) > 0 ? material.unit_price : null'
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: need > 0
    covered: true
    else: {en: 'The material is not short, counting what is on order.', zh: 计入在途数量后，该物料没有短缺。}
  - check: len(substitutable_by) > 0
    else: {en: The material has no substitute., zh: 该物料没有替代料。}
says:
  en: 'Cover {need} × {material.name ?? material.sku} with a substitute, and order the rest'
  zh: '用替代料顶替 {material.name ?? material.sku} × {need}，不足部分订购'
# An estimate, for comparing candidates. A preview adds up the nodes' own costs.
cost: 'rest > 0 ? ceil(max([rest, material.min_order ?? 0]) / pack) * pack * price : 0'
lead_time: material.lead_time_days
run:
  plan:
    swap:
      skill: partial-swap@1.0.0
      goal: Use what the plant already has before spending.
      optional: true
      inputs:
        wanted: {from: need}
      checks:
        - sent.qty <= need
    order:
      skill: standard-replenish@1.0.0
      goal: Order what the swap did not cover.
      when: need > (nodes.swap.sent.qty ?? 0)
      inputs:
        qty: {from: 'ceil(max([need - (nodes.swap.sent.qty ?? 0), material.min_order ?? 0]) / pack) * pack'}
      checks:
        - sent.qty + (nodes.swap.sent.qty ?? 0) >= need
brings:
  qty: 'max([need, (result.nodes.swap.sent.qty ?? 0) + (result.nodes.order.sent.qty ?? 0)])'
  number: result.nodes.order.result.po_number
  supplier: 'supplied_by[0].name ?? material.supplier_id'
  stock: material.current_stock
  on_order: ahead.on_order ?? material.on_order
follow:
  again: need > 0
