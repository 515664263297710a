-- One row for each part in each warehouse, with the supplier that Tryton's planner would choose.
-- Quantities are in the part's stock unit. Days are counted from today.
WITH company AS (
    -- With several companies, name yours here.
    SELECT id, currency, (now() AT TIME ZONE coalesce(timezone, current_setting('TimeZone')))::date AS today
      FROM company_company ORDER BY id LIMIT 1
), place AS MATERIALIZED (
    SELECT inside.id, warehouse.id AS warehouse
      FROM stock_location warehouse
      JOIN stock_location inside ON inside."left" BETWEEN warehouse."left" AND warehouse."right"
     WHERE warehouse.type = 'warehouse' AND warehouse.active
), moved AS (
    -- Summed before any join, as there may be millions. All that is done falls on one day, NULL.
    SELECT product, from_location, to_location, sum(internal_quantity::numeric) AS quantity,
           CASE WHEN state <> 'done' OR effective_date > today
                THEN coalesce(effective_date, CASE WHEN state = 'assigned' THEN today END, planned_date, 'infinity')
           END AS due
      FROM stock_move, company
     WHERE stock_move.company = company.id AND state IN ('done', 'assigned', 'draft')
       AND (state = 'done' OR origin IS NULL OR origin NOT LIKE 'purchase.line,%')
     GROUP BY product, from_location, to_location, due
), ordered AS (
    -- What purchases have yet to bring: their open moves, or their lines until they have moves.
    SELECT line.product, coalesce(place.warehouse, purchase.warehouse) AS warehouse, purchase.number,
           coalesce(move.internal_quantity::numeric, line.quantity::numeric * bought.factor::numeric / stocked.factor::numeric) AS quantity,
           move.planned_date - today AS day
      FROM purchase_purchase purchase
      JOIN company ON company.id = purchase.company
      JOIN purchase_line line ON line.purchase = purchase.id AND line.quantity > 0
      JOIN product_product product ON product.id = line.product
      JOIN product_template template ON template.id = product.template
      JOIN product_uom stocked ON stocked.id = template.default_uom
      JOIN product_uom bought ON bought.id = line.unit
      LEFT JOIN stock_move move ON move.origin = 'purchase.line,' || line.id
      LEFT JOIN place ON place.id = move.to_location
     WHERE purchase.state IN ('draft', 'quotation', 'confirmed', 'processing')
       AND (move.id IS NULL OR move.state IN ('staging', 'draft', 'assigned'))
       -- Signalbox's own order is not coming until it is confirmed, or it would stop its own next step.
       AND NOT (purchase.state IN ('draft', 'quotation') AND coalesce(purchase.reference, '') LIKE 'sbx-%')
), flow AS (
    -- Each change in stock. Like Tryton, this leaves out a move that is overdue, unless it is a purchase.
    SELECT product, warehouse, due IS NULL AS is_done, sum(quantity * sign) AS quantity,
           CASE WHEN due IS NULL THEN 0 ELSE due - today END AS day
      FROM moved CROSS JOIN company
     CROSS JOIN LATERAL (VALUES (to_location, 1), (from_location, -1)) AS side (location, sign)
      JOIN place ON place.id = side.location
     WHERE due IS NULL OR (due >= today AND isfinite(due))
     GROUP BY product, warehouse, due, today
     UNION ALL
    SELECT product, warehouse, false, quantity, greatest(day, 0) FROM ordered
), offer AS (
    SELECT product.id AS product, offer.id, offer.party, offer.currency,
           extract(day FROM justify_hours(coalesce(offer.lead_time,
               (SELECT supplier_lead_time FROM party_party_supplier_lead_time usual
                 WHERE party = offer.party AND coalesce(usual.company, company.id) = company.id
                 ORDER BY usual.company LIMIT 1))))::int AS lead_time,
           row_number() OVER (PARTITION BY product.id
                              ORDER BY offer.product IS NULL, offer.sequence NULLS FIRST, offer.id) AS rank
      FROM purchase_product_supplier offer
      JOIN company ON company.id = offer.company
      JOIN product_product product ON product.template = offer.template AND coalesce(offer.product, product.id) = product.id
     WHERE offer.active
), horizon AS (
    -- From the first day on which a delivery could come, to the last before the next one could.
    SELECT product, min(lead_time) AS first_day,
           greatest(min(lead_time), max(lead_time) - 1 + coalesce(
               (SELECT nullif(extract(day FROM justify_hours(supply_period))::int, 0)
                  FROM purchase_configuration_supply_period ORDER BY id LIMIT 1), 1)) AS last_day
      FROM offer GROUP BY product
), point AS (
    -- A part with no order point is kept from going below zero.
    SELECT product, warehouse, coalesce(min_quantity, 0)::numeric AS minimum, coalesce(target_quantity, 0)::numeric AS target,
           coalesce(first_day, 36500) AS first_day, coalesce(last_day, 36500) AS last_day
      FROM (SELECT product, place.warehouse, type, min_quantity, target_quantity
              FROM stock_order_point JOIN company ON company.id = stock_order_point.company
              JOIN place ON place.id = location) own
      FULL JOIN (SELECT DISTINCT product, warehouse FROM flow) used USING (product, warehouse)
      LEFT JOIN horizon USING (product)
     WHERE coalesce(type, 'purchase') = 'purchase'
), level AS (
    SELECT product, warehouse, minimum, target, first_day, day,
           sum(sum(quantity)) OVER (PARTITION BY product, warehouse ORDER BY day) AS level
      FROM (SELECT point.*, greatest(day, first_day) AS day, quantity
              FROM point JOIN flow USING (product, warehouse) WHERE day <= last_day
             UNION ALL SELECT point.*, first_day, 0 FROM point) changes
     GROUP BY product, warehouse, minimum, target, first_day, day
), outlook AS (
    SELECT product, warehouse, minimum, target, min(level) AS lowest,
           coalesce(min(day) FILTER (WHERE level < minimum), first_day) AS needed_in
      FROM level GROUP BY product, warehouse, minimum, target, first_day
), chosen AS (
    -- The first supplier in sequence who delivers in time, or else the fastest.
    SELECT DISTINCT ON (product, warehouse) warehouse, offer.*
      FROM outlook JOIN offer USING (product)
     ORDER BY product, warehouse, CASE WHEN lead_time <= needed_in THEN -1 ELSE lead_time END, rank
), in_stock AS (
    SELECT product, warehouse, sum(quantity) AS on_hand FROM flow WHERE is_done GROUP BY product, warehouse
), on_order AS (
    SELECT product, warehouse, sum(quantity) AS coming, sum(quantity) FILTER (WHERE day < 0) AS late,
           -min(day) FILTER (WHERE day < 0) AS days_late,
           string_agg(DISTINCT number, ', ') FILTER (WHERE day < 0) AS late_orders
      FROM ordered GROUP BY product, warehouse
), price AS (
    SELECT product_supplier AS id,
           json_agg(json_build_object('least', quantity, 'price', unit_price) ORDER BY sequence DESC NULLS LAST, id DESC) AS prices
      FROM purchase_product_supplier_price GROUP BY product_supplier
), address AS (
    SELECT DISTINCT ON (party) party, id FROM party_address WHERE active
     ORDER BY party, invoice IS TRUE DESC, sequence NULLS FIRST, id
)
SELECT coalesce(product.code, '#' || product.id) AS part, coalesce(location.code, location.name) AS warehouse,
       template.name, stocked.symbol AS unit, minimum, target, coalesce(on_hand, 0) AS on_hand,
       coalesce(coming, 0) AS coming, lowest, coalesce(late, 0) AS late, days_late, late_orders,
       party.name AS supplier, chosen.lead_time, coalesce(prices, '[]') AS prices,
       bought.symbol AS purchase_unit, bought.factor::numeric / stocked.factor::numeric AS per_purchase_unit,
       bought.rounding, product.id AS product_id, location.id AS warehouse_id, bought.id AS unit_id,
       chosen.id AS offer_id, party.id AS supplier_id, address.id AS address_id, company.id AS company_id,
       chosen.currency AS currency_id, chosen.currency = company.currency AS is_home_currency
  FROM outlook
  LEFT JOIN chosen USING (product, warehouse)
  LEFT JOIN in_stock USING (product, warehouse)
  LEFT JOIN on_order USING (product, warehouse)
 CROSS JOIN company
  JOIN product_product product ON product.id = outlook.product AND product.active
  JOIN product_template template ON template.id = product.template
  JOIN product_uom stocked ON stocked.id = template.default_uom
  JOIN product_uom bought ON bought.id = coalesce(template.purchase_uom, template.default_uom)
  JOIN stock_location location ON location.id = outlook.warehouse
  LEFT JOIN party_party party ON party.id = chosen.party
  LEFT JOIN address ON address.party = party.id
  LEFT JOIN price ON price.id = chosen.id
 WHERE template.active AND template.purchasable AND template.type IN ('goods', 'assets')
   AND template.consumable IS NOT TRUE
