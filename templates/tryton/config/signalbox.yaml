# Every key is described in docs/settings.md, and this workspace in docs/erp.md.
version: 1
retention: {snapshots: 7d, artifacts: 90d}

source:
  url: {{source_url}}
  sync: polling
  every: 30s

backends:
  erp:
    url: ${ERP_URL}
    headers: {Authorization: "Bearer ${ERP_TOKEN}"}
    timeout: 30s

dispatch: manual
currency: {{currency}}

projection:
  object_type: stock
  on_hand: stock.on_hand
  floor: stock.minimum
  lead_time: stock.days_ahead
  horizon: 180d
  supply: [{rows: purchases, qty: '#.qty', date: '#.due', name: '#.number', supplier: '#.supplier'}]
  demand: [{rows: moves, qty: '#.qty', date: '#.due', name: '#.name'}]

alerts:
  - id: low_stock
    object_type: stock
    when: ahead.need > 0
    severity: 'ahead.out_on != null or stock.on_hand < stock.minimum / 2 ? "critical" : "warning"'
    level: stock.on_hand
    threshold: stock.minimum
    columns: {Coming / 在途: ahead.on_order, Unit / 单位: stock.unit}
    # The first supplier in sequence who delivers in time, or else the fastest.
    choose: >-
      candidate.option.rank +
      ((candidate.lead_time ?? 1000) <= (ahead.short_in ?? 0) ? 0 : 1000 * (candidate.lead_time ?? 1000))

  # Ordering again does not help with these two, so they go before a person.
  - id: late_order
    object_type: stock
    when: >-
      ahead.runs_out_first or some(purchases, #.qty > 0 and #.state == "confirmed" and d(#.due) < d().startOf("day"))
    severity: 'stock.on_hand < stock.minimum ? "critical" : "warning"'
    overdue: 0s

  # Only a draft covers the part. Tryton's own planner makes drafts that nobody may ever confirm.
  - id: unconfirmed
    object_type: stock
    when: >-
      ahead.need == 0 and sum(map(filter(purchases, #.state == "draft"), #.qty)) > ahead.spare
    overdue: 24h

initial_routes:
  - {object_type: stock, where: "true", skills: [purchase]}
