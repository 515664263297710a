-- One row for each part in each warehouse that has an order point for it, or has moved it.
WITH company AS (
    -- With several companies, name yours here and in the other queries.
    SELECT id, currency, (now() AT TIME ZONE coalesce(timezone, current_setting('TimeZone')))::date AS today
      FROM company_company ORDER BY id LIMIT 1
), place AS MATERIALIZED (
    SELECT inside.id, warehouse.id AS warehouse FROM stock_location warehouse
      JOIN stock_location inside ON inside."left" BETWEEN warehouse."left" AND warehouse."right"
     WHERE warehouse.type = 'warehouse' AND warehouse.active
), moved AS (
    -- Summed before any join, as there may be millions.
    SELECT product, from_location, to_location,
           sum(internal_quantity::numeric) FILTER (WHERE state = 'done' AND effective_date <= today) AS quantity
      FROM stock_move, company WHERE stock_move.company = company.id AND state <> 'cancelled' GROUP BY 1, 2, 3
), held AS (
    SELECT product, warehouse, sum(quantity * sign) AS on_hand
      FROM moved, LATERAL (VALUES (to_location, 1), (from_location, -1)) AS side (id, sign) JOIN place USING (id) GROUP BY 1, 2
), point AS (
    SELECT product, warehouse, min_quantity, target_quantity FROM stock_order_point point
      JOIN company ON company.id = point.company JOIN place ON place.id = location WHERE type = 'purchase'
)
SELECT coalesce(nullif(product.code, ''), '#' || product.id) AS part, coalesce(nullif(location.code, ''), location.name) AS warehouse,
       template.name, stocked.symbol AS unit, coalesce(on_hand, 0) AS on_hand, product.replaced_by IS NOT NULL AS is_replaced,
       coalesce(min_quantity, 0)::numeric AS minimum, coalesce(target_quantity, 0)::numeric AS target,
       -- Up to the last day before the slowest supplier's next delivery could come.
       coalesce((SELECT extract(day FROM justify_hours(max(lead_time)))::int FROM purchase_product_supplier offer
                  WHERE offer.template = template.id AND offer.active), 1000) - 1 +
       coalesce((SELECT nullif(extract(day FROM justify_hours(supply_period))::int, 0)
                   FROM purchase_configuration_supply_period ORDER BY id LIMIT 1), 1) AS days_ahead,
       bought.symbol AS purchase_unit, bought.factor::numeric / stocked.factor::numeric AS per_purchase_unit, bought.rounding,
       coalesce((SELECT purchase_invoice_method FROM purchase_configuration_purchase_method ORDER BY id LIMIT 1), 'order') AS invoice_method,
       product.id AS product_id, location.id AS warehouse_id, bought.id AS unit_id, company.id AS company_id
  FROM point FULL JOIN held USING (product, warehouse) CROSS JOIN company
  JOIN product_product product ON product.id = product AND product.active
  JOIN product_template template ON template.id = product.template
  JOIN product_uom stocked ON stocked.id = template.default_uom
  JOIN product_uom bought ON bought.id = coalesce(template.purchase_uom, template.default_uom)
  JOIN stock_location location ON location.id = warehouse
 WHERE template.active AND template.purchasable AND template.type IN ('goods', 'assets') AND template.consumable IS NOT TRUE
