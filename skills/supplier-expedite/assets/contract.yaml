object_type: material
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: material.current_stock < material.safety_stock
    else: {en: Stock is not below the safety stock., zh: 库存不低于安全库存。}
  - check: len(supplied_by) > 0
    else: {en: The material has no supplier on record., zh: 该物料没有供应商记录。}
  - check: supplied_by[0].capability == "expedite"
    else: {en: Its supplier cannot expedite., zh: 其供应商无法加急。}
inputs:
  sku: {type: string, from: material.sku}
  supplier_id: {type: string, from: 'supplied_by[0].supplier_id'}
  sla_hours: {type: integer, default: 36, min: 1, max: 168}
run:
  http: {backend: supplier, method: POST, path: /supplier/expedite}
checks:
  - result.status == "expedite_requested"
follow:
  seen: material.current_stock > then.material.current_stock
  within: 3d
