# What `init --template purchasing` takes of the demo workspace, and how a user's one table fits into it.
bkn: [network, material, supplier, supplied_by, substitutable_by]
skills: [standard_replenish, consolidated_replenish, order_by_mail, supplier_expedite, substitute_swap]
type_file: bkn/object_types/material.bkn
table: materials
# By the flag that names its column.
properties:
  part: sku
  name: name
  stock: current_stock
  minimum: safety_stock
  on-order: on_order
  price: unit_price
  supplier: supplier_id
# Every other property is a number.
texts: [sku, name, material_risk, supplier_id, bound_skill_id]
booleans: [active]
# {{table}} is the user's, {{text}} the database's type for a text, and {{FLAG}} that flag's column.
queries:
  suppliers: |
    SELECT DISTINCT CAST({{supplier}} AS {{text}}) AS supplier_id, CAST({{supplier}} AS {{text}}) AS name,
           CAST(NULL AS {{text}}) AS capability, CAST(NULL AS {{text}}) AS email, CAST(NULL AS DECIMAL(18, 4)) AS min_order_value
      FROM {{table}} WHERE CAST({{supplier}} AS {{text}}) <> ''
  substitutes: |
    -- No part has one yet.
    SELECT CAST(NULL AS {{text}}) AS sku, CAST(NULL AS {{text}}) AS substitute_sku, CAST(NULL AS DECIMAL(18, 4)) AS compat_score,
           CAST(NULL AS DECIMAL(18, 4)) AS cost_delta_pct, CAST(NULL AS DECIMAL(18, 4)) AS lead_time_hours
      FROM {{table}} WHERE 1 = 0
