object_type: material
let:
  awaited: 'max([material._awaited, 0])'
  shortage: ahead.lacking ?? (material.safety_stock - material.current_stock - awaited)
  counted: 'filter(substitutable_by, #.active != false and isNumeric(#.current_stock) and isNumeric(#.safety_stock))'
  spare: 'filter(counted, #.current_stock - #.safety_stock - #._needed - #._reserved > 0)'
requires:
  - check: material.active != false and shortage > 0
    else: {en: The material is not short., zh: 该物料没有短缺。}
  - check: len(spare) > 0
    else: {en: No substitute has an unreserved surplus., zh: 没有替代料有未预留的余量。}
inputs:
  from_sku: {type: string, from: material.sku}
  wanted: {type: decimal, from: shortage, min: 0.0001, editable: true}
  substitutes:
    type: json
    from: >-
      map(spare, {sku: #.sku, surplus: #.current_stock - #.safety_stock - #._needed - #._reserved, compat_score: #._link.compat_score,
      lead_time_hours: #._link.lead_time_hours, cost_delta_pct: #._link.cost_delta_pct})
  to_sku: {type: string, prepared: true}
prepare: [python3, scripts/rank.py]
reserves:
  object_type: material
  key: inputs.to_sku
  amount: 'min([inputs.wanted, filter(inputs.substitutes, #.sku == inputs.to_sku)[0].surplus])'
  limit: 'map(filter(spare, #.sku == inputs.to_sku), #.current_stock - #.safety_stock - #._needed)[0]'
says:
  en: 'Cover up to {inputs.wanted} × {material.name ?? material.sku} with {inputs.to_sku ?? "a substitute"}'
  zh: '用 {inputs.to_sku ?? "替代料"} 顶替 {material.name ?? material.sku}，至多 {inputs.wanted}'
# The plant owns the substitute already.
cost: 0
lead_time: 'max(map(spare, #._link.lead_time_hours)) / 24'
run:
  http:
    backend: mes
    method: POST
    path: /mes/swap
    body: >-
      {from_sku: inputs.from_sku, to_sku: inputs.to_sku,
      qty: min([inputs.wanted, filter(inputs.substitutes, #.sku == inputs.to_sku)[0].surplus])}
checks:
  - result.status == "swap_acknowledged"
  - result.ticket != null
brings:
  qty: 'min([inputs.wanted, filter(inputs.substitutes, #.sku == inputs.to_sku)[0].surplus])'
  number: result.ticket
follow:
  # The substitute has given it on top of what it had promised before, so its reservation can end.
  seen: >-
    map(filter(substitutable_by, #.sku == inputs.to_sku), #.current_stock)[0] +
    min([inputs.wanted, filter(inputs.substitutes, #.sku == inputs.to_sku)[0].surplus]) <=
    map(filter(then.substitutable_by, #.sku == inputs.to_sku), #.current_stock - #._reserved)[0]
