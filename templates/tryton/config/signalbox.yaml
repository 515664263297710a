# Every key is described in docs/configuration.md, and this workspace in docs/erp.md.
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
    # The source is the ERP's own database.
    shown_after: 0s

dispatch: manual
currency: {{currency}}

alerts:
  - id: low_stock
    object_type: stock
    when: stock.lowest < stock.minimum
    severity: 'stock.lowest <= 0 or stock.on_hand < stock.minimum / 2 ? "critical" : "warning"'
    level: stock.lowest
    threshold: stock.minimum
    columns: {On hand / 现有: stock.on_hand, Coming / 在途: stock.coming, Unit / 单位: stock.unit}

  # Ordering again does not help here, so it goes before a person at once.
  - id: late_order
    object_type: stock
    when: stock.late > 0
    severity: 'stock.on_hand < stock.minimum ? "critical" : "warning"'
    overdue: 0s
    columns: {Late / 逾期: '"#" + stock.late_orders + " +" + string(stock.days_late) + "d"'}

initial_routes:
  - {object_type: stock, where: "true", skills: [purchase]}
