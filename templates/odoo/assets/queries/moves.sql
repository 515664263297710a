-- What is planned to leave or enter a rule's location, purchases aside. The components of manufacturing orders are among them.
SELECT rule.id || '/' || move.id AS id, rule.id AS rule_id, coalesce(move.reference, 'move ' || move.id) AS name, date(move.date) AS due,
       CASE WHEN origin.parent_path LIKE location.parent_path || '%' THEN move.product_qty ELSE -move.product_qty END AS qty
  FROM stock_warehouse_orderpoint rule
  JOIN stock_location location ON location.id = rule.location_id
  JOIN stock_move move ON move.product_id = rule.product_id AND move.state IN ('waiting', 'confirmed', 'assigned', 'partially_available')
  JOIN stock_location origin ON origin.id = move.location_id
  JOIN stock_location goal ON goal.id = coalesce(move.location_final_id, move.location_dest_id)
 WHERE move.purchase_line_id IS NULL
   AND (origin.parent_path LIKE location.parent_path || '%') <> (goal.parent_path LIKE location.parent_path || '%')
