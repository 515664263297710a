object_type: material
let:
  awaited: 'max([material._awaited, 0])'
  shortage: ahead.lacking ?? (material.safety_stock - material.current_stock - awaited)
  counted: 'filter(substitutable_by, #.active != false and isNumeric(#.current_stock) and isNumeric(#.safety_stock))'
  enough: 'filter(counted, #.current_stock - #.safety_stock - #._needed - #._reserved >= shortage)'
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: shortage + awaited > 0
    else: {en: The material is not short., zh: 该物料没有短缺。}
  - check: shortage > 0
    else: {en: What has been sent for already covers the shortage., zh: 已发出的请求已能补足缺口。}
    covered: true
  # A rush takes a day and a half, and what is on order too late is not ordered again.
  - check: >-
      (ahead.short_in ?? 0) == 0 or
      ahead.short_in < (some(supplied_by, #.capability == "expedite") ? 1.5 : (ahead.late > 0 ? 1000 : (material.lead_time_days ?? 1000)))
    else: {en: An order can still come in time., zh: 订购仍可及时到货。}
  - check: len(substitutable_by) > 0
    else: {en: The material has no substitute., zh: 该物料没有替代料。}
  - check: len(enough) > 0
    else: {en: No substitute has enough unreserved surplus to cover the shortage., zh: 没有替代料的未预留余量足以补足缺口。}
inputs:
  from_sku: {type: string, from: material.sku}
  qty: {type: decimal, from: shortage, min: 0}
  substitutes:
    type: json
    from: >-
      map(enough, {sku: #.sku, compat_score: #._link.compat_score,
      lead_time_hours: #._link.lead_time_hours, cost_delta_pct: #._link.cost_delta_pct})
  to_sku: {type: string, prepared: true}
prepare: [python3, scripts/score.py]
reserves:
  object_type: material
  key: inputs.to_sku
  amount: inputs.qty
  limit: 'map(filter(enough, #.sku == inputs.to_sku), #.current_stock - #.safety_stock - #._needed)[0]'
says:
  en: 'Cover {inputs.qty} × {material.name ?? material.sku} with {inputs.to_sku ?? "a substitute"}'
  zh: '用 {inputs.to_sku ?? "替代料"} 顶替 {material.name ?? material.sku} × {inputs.qty}'
# The plant owns the substitute already.
cost: 0
lead_time: 'max(map(enough, #._link.lead_time_hours)) / 24'
run:
  http:
    backend: mes
    method: POST
    path: /mes/swap
    body: '{from_sku: inputs.from_sku, to_sku: inputs.to_sku, qty: inputs.qty}'
checks:
  - result.status == "swap_acknowledged"
  - result.ticket != null
brings: {qty: inputs.qty, number: result.ticket}
follow:
  # The substitute has given it on top of what it had promised before, so its reservation can end.
  seen: >-
    map(filter(substitutable_by, #.sku == inputs.to_sku), #.current_stock)[0] + inputs.qty <=
    map(filter(then.substitutable_by, #.sku == inputs.to_sku), #.current_stock - #._reserved)[0]
