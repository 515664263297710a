object_type: material
let:
  need: material.safety_stock - material.current_stock - max([material.on_order ?? 0, 0])
  pack: '(material.pack_size ?? 0) > 0 ? material.pack_size : 1'
requires:
  - check: material.active != false
    else: {en: The material is inactive., zh: 该物料已停用。}
  - check: need > 0
    covered: true
    else: {en: 'The material is not short, counting what is on order.', zh: 计入在途数量后，该物料没有短缺。}
  - check: len(substitutable_by) > 0
    else: {en: The material has no substitute., zh: 该物料没有替代料。}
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
follow:
  seen: >-
    material.current_stock + (material.on_order ?? 0) >= then.material.current_stock + (then.material.on_order ?? 0)
    + (result.nodes.swap.sent.qty ?? 0) + (result.nodes.order.sent.qty ?? 0)
  within: 2d
