# Every key is described in docs/settings.md.
version: 1
retention: {snapshots: 7d, artifacts: 90d}

source:
  url: {{source}}
  sync: batch

# The mock spends nothing. Put your ERP's address here to order for real.
backends:
  default: {url: mock}

dispatch: manual

alerts:
  - id: low_stock
    object_type: material
    when: material.active != false and material.current_stock < material.safety_stock
    severity: 'material.current_stock < material.safety_stock / 2 ? "critical" : "warning"'
    level: material.current_stock
    threshold: material.safety_stock
    hold: 30m
    overdue: 14d

initial_routes:
  - {object_type: material, where: "true", skills: [standard_replenish]}

projection:
  object_type: material
  on_hand: material.current_stock
  floor: material.safety_stock
  lead_time: material.lead_time_days ?? 0
  daily_use: material.daily_use ?? 0
  supply: [{qty: material.on_order ?? 0}]
