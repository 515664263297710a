object_type: material
let:
  # What the supplier is expected to bring. It is for the estimate, and is not sent.
  rushed: 'max([material.max_stock ?? 0, material.safety_stock]) - material.current_stock'
  # An ERP exports 0 for a part that has no price.
  price: '(material.unit_price ?? 0) > 0 ? material.unit_price : null'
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
says:
  en: 'Rush {rushed} × {material.name ?? material.sku} from {supplied_by[0].name ?? inputs.supplier_id}, {inputs.sla_hours} h'
  zh: '请 {supplied_by[0].name ?? inputs.supplier_id} 在 {inputs.sla_hours} 小时内加急供应 {material.name ?? material.sku} × {rushed}'
# Haste costs a fifth more.
cost: rushed * price * 1.2
lead_time: inputs.sla_hours / 24
run:
  http: {backend: supplier, method: POST, path: /supplier/expedite}
checks:
  - result.status == "expedite_requested"
approval:
  - when: rushed * (price ?? 0) * 1.2 > 10000
    because: {en: 'it costs more than 10,000', zh: '金额超过 10,000'}
follow:
  seen: material.current_stock > then.material.current_stock
  within: 3d
