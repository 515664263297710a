-- What each purchase has yet to bring: the open moves of a confirmed one, and the lines of a request for quotation.
SELECT rule.id || '/move/' || move.id AS id, rule.id AS rule_id, purchase.name AS number, vendor.name AS supplier,
       'confirmed' AS state, date(move.date) AS due,
       CASE WHEN origin.parent_path LIKE location.parent_path || '%' THEN -move.product_qty ELSE move.product_qty END AS qty
  FROM stock_warehouse_orderpoint rule
  JOIN stock_location location ON location.id = rule.location_id
  JOIN stock_move move ON move.product_id = rule.product_id AND move.state IN ('waiting', 'confirmed', 'assigned', 'partially_available')
  JOIN stock_location origin ON origin.id = move.location_id
  JOIN stock_location goal ON goal.id = coalesce(move.location_final_id, move.location_dest_id)
  JOIN purchase_order_line line ON line.id = move.purchase_line_id
  JOIN purchase_order purchase ON purchase.id = line.order_id
  JOIN res_partner vendor ON vendor.id = purchase.partner_id
 WHERE (origin.parent_path LIKE location.parent_path || '%') <> (goal.parent_path LIKE location.parent_path || '%')
    -- What was bought for this rule counts, wherever it is first received.
    OR (line.orderpoint_id = rule.id AND origin.parent_path NOT LIKE location.parent_path || '%')
UNION ALL
-- Our own lines stay, with nothing left, so that they can be found.
SELECT rule.id || '/line/' || line.id, rule.id, purchase.name, vendor.name,
       CASE WHEN purchase.state = 'cancel' OR line.product_uom_qty = 0 THEN 'cancelled'
            WHEN purchase.state = 'purchase' THEN 'confirmed' ELSE 'draft' END, date(line.date_planned),
       CASE WHEN purchase.state IN ('cancel', 'purchase') THEN 0 ELSE CAST(line.product_uom_qty AS numeric) END
  FROM stock_warehouse_orderpoint rule
  JOIN purchase_order_line line ON line.product_id = rule.product_id AND coalesce(line.orderpoint_id, rule.id) = rule.id
  JOIN purchase_order purchase ON purchase.id = line.order_id
  JOIN stock_picking_type receipt ON receipt.id = purchase.picking_type_id AND receipt.warehouse_id = rule.warehouse_id
  JOIN res_partner vendor ON vendor.id = purchase.partner_id
 WHERE purchase.state IN ('draft', 'sent', 'to approve') OR purchase.origin LIKE 'sbx-%'
