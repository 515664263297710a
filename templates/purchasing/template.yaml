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
  pack: pack_size
  min-order: min_order
  maximum: max_stock
  daily-use: daily_use
  lead-time: lead_time_days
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
# A workspace that is made from a file has a database of its own, with room for jobs, suppliers' terms and a bill of materials.
# Each text is added to the end of its file.
from_a_file:
  assets/schema.sql: |

    CREATE TABLE jobs (number TEXT NOT NULL, sku TEXT NOT NULL, qty DECIMAL(18, 4), due DATE, PRIMARY KEY (number, sku));
    CREATE TABLE supplier_terms (supplier TEXT PRIMARY KEY NOT NULL, email TEXT, capability TEXT, min_order_value DECIMAL(18, 4));
    CREATE TABLE bom (sku TEXT NOT NULL, component_sku TEXT NOT NULL, quantity DECIMAL(18, 4), PRIMARY KEY (sku, component_sku));
  config/signalbox.yaml: |2
      demand: [{rows: jobs, qty: '#.qty', date: '#.due', name: '#.number'}]
      components: {rows: made_of, per: '#._link.quantity'}
  bkn/object_types/job.bkn: |
    ---
    {type: object_type, id: job, name: Job / 工单}
    ---

    ### Data Properties

    | Name | Type | Description |
    |---|---|---|
    | number | string | The job or sales order |
    | sku | string | The part that it takes |
    | qty | decimal | How many |
    | due | date | On which day |

    ### Keys

    Primary Keys: number, sku

    ### Data Source

    | Type | Name |
    |---|---|
    | data_view | jobs |
# And these of assets/factory/bkn.
factory_bkn: [jobs, made_of]
# And these take the place of the queries above.
queries_for_a_file:
  suppliers: |
    SELECT parts.id AS supplier_id, parts.id AS name, terms.capability, terms.email, terms.min_order_value
      FROM (SELECT DISTINCT CAST({{supplier}} AS TEXT) AS id FROM {{table}}) parts
      LEFT JOIN supplier_terms terms ON terms.supplier = parts.id
     WHERE parts.id <> ''
