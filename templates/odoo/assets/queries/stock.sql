-- One row for each reordering rule. These queries run on Odoo's database, and on the tables that its API gives.
SELECT coalesce(product.default_code, '') ||
       -- A reference may be blank, or another product's too.
       CASE WHEN coalesce(product.default_code, '') = '' OR product.id > oldest.id THEN '#' || product.id ELSE '' END AS part,
       location.complete_name AS location,
       template.name ->> 'en_US' AS name, unit.name ->> 'en_US' AS unit, rule.product_min_qty AS minimum,
       CASE WHEN rule.product_max_qty > rule.product_min_qty THEN rule.product_max_qty ELSE rule.product_min_qty END AS target,
       round(coalesce((SELECT sum(quantity) FROM stock_quant quant JOIN stock_location place ON place.id = quant.location_id
                        WHERE quant.product_id = product.id AND place.parent_path LIKE location.parent_path || '%'), 0), 6) AS on_hand,
       multiple.factor / unit.factor AS multiple, rule."trigger" = 'manual' AS is_manual,
       CAST(coalesce(company.horizon_days, 0) + coalesce(company.days_to_purchase, 0) +
            coalesce((SELECT delay FROM product_supplierinfo WHERE product_tmpl_id = template.id ORDER BY sequence, id LIMIT 1), 0)
            AS integer) AS days_ahead,
       rule.id AS rule_id, rule.product_id, rule.location_id, rule.company_id, warehouse.in_type_id AS receipt_type_id
  FROM stock_warehouse_orderpoint rule
  JOIN stock_location location ON location.id = rule.location_id
  JOIN stock_warehouse warehouse ON warehouse.id = rule.warehouse_id
  JOIN res_company company ON company.id = rule.company_id
  JOIN product_product product ON product.id = rule.product_id AND product.active
  JOIN product_template template ON template.id = product.product_tmpl_id AND template.purchase_ok
  LEFT JOIN (SELECT default_code, min(id) AS id FROM product_product
              WHERE active AND id IN (SELECT product_id FROM stock_warehouse_orderpoint WHERE active) GROUP BY default_code) oldest
    ON oldest.default_code = product.default_code
  JOIN uom_uom unit ON unit.id = template.uom_id
  LEFT JOIN uom_uom multiple ON multiple.id = rule.replenishment_uom_id
 WHERE rule.active AND coalesce(rule.snoozed_until, current_date) <= current_date
