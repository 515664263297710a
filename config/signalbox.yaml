# Every key is described in docs/settings.md.
version: 1

source:
  url: sqlite:.signalbox/business.db
  seed: assets/data
  sync: batch

state: sqlite:.signalbox/state.db
retention: {snapshots: 7d, artifacts: 90d}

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
    overdue: 48h
