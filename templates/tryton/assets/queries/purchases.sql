-- What each purchase has yet to bring: its open moves, or its lines until they have moves.
WITH company AS (
    SELECT id, currency, (now() AT TIME ZONE coalesce(timezone, current_setting('TimeZone')))::date AS today
      FROM company_company ORDER BY id LIMIT 1
), place AS MATERIALIZED (
    SELECT inside.id, warehouse.id AS warehouse FROM stock_location warehouse
      JOIN stock_location inside ON inside."left" BETWEEN warehouse."left" AND warehouse."right"
     WHERE warehouse.type = 'warehouse' AND warehouse.active
)
SELECT concat_ws('/', line.id, move.id) AS id, line.product AS product_id, coalesce(place.warehouse, purchase.warehouse) AS warehouse_id,
       coalesce(purchase.number, 'draft ' || purchase.id) AS number, party.name AS supplier,
       CASE WHEN purchase.state IN ('draft', 'quotation') THEN 'draft'
            WHEN 'cancelled' IN (purchase.state, move.state) THEN 'cancelled' ELSE 'confirmed' END AS state,
       CASE WHEN purchase.state IN ('cancelled', 'done') OR move.state IN ('cancelled', 'done') THEN 0
            ELSE coalesce(move.internal_quantity::numeric, line.quantity::numeric * bought.factor::numeric / stocked.factor::numeric) END AS qty,
       -- The rest of a late delivery has no date of its own.
       coalesce(move.planned_date, line.delivery_date_store, purchase.delivery_date,
                (coalesce(purchase_date, today) + coalesce(offer.lead_time, '0'))::date) AS due
  FROM purchase_purchase purchase JOIN company ON company.id = purchase.company
  JOIN party_party party ON party.id = purchase.party
  JOIN purchase_line line ON line.purchase = purchase.id AND line.quantity > 0
  JOIN product_uom bought ON bought.id = line.unit
  JOIN product_product product ON product.id = line.product
  JOIN product_uom stocked ON stocked.id = (SELECT default_uom FROM product_template WHERE id = product.template)
  LEFT JOIN purchase_product_supplier offer ON offer.id = line.product_supplier
  LEFT JOIN stock_move move ON move.origin = 'purchase.line,' || line.id
  LEFT JOIN place ON place.id = move.to_location
 WHERE (purchase.state NOT IN ('cancelled', 'done') OR (reference LIKE 'sbx-%' AND purchase.create_date > today - 90))
   -- A drop shipment goes to a customer. Only its module adds that column.
   AND to_jsonb(purchase.*) ->> 'customer' IS NULL
