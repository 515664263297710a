-- What is planned to leave or enter a warehouse, purchases aside. Like Tryton, this leaves out a move that is overdue.
WITH company AS (
    SELECT id, currency, (now() AT TIME ZONE coalesce(timezone, current_setting('TimeZone')))::date AS today
      FROM company_company ORDER BY id LIMIT 1
), place AS MATERIALIZED (
    SELECT inside.id, warehouse.id AS warehouse FROM stock_location warehouse
      JOIN stock_location inside ON inside."left" BETWEEN warehouse."left" AND warehouse."right"
     WHERE warehouse.type = 'warehouse' AND warehouse.active
)
SELECT move.id || '/' || warehouse AS id, product AS product_id, warehouse AS warehouse_id, due,
       coalesce(shipment, origin, 'move ' || move.id) AS name, sum(internal_quantity::numeric * sign) AS qty
  FROM stock_move move JOIN company ON company.id = move.company,
       LATERAL (SELECT coalesce(effective_date, CASE WHEN state = 'assigned' THEN today END, planned_date) AS due) dated,
       LATERAL (VALUES (from_location, 1), (to_location, -1)) AS side (location, sign) JOIN place ON place.id = location
 WHERE (state IN ('draft', 'assigned') AND due >= today AND coalesce(origin, '') NOT LIKE 'purchase.line,%') OR (state = 'done' AND due > today)
 GROUP BY move.id, warehouse, due HAVING sum(sign) <> 0
