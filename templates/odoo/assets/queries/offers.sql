-- Each vendor's prices for a rule's part.
WITH priced AS (
    SELECT offer.id, rule.id AS rule_id, vendor.id AS supplier_id, vendor.name AS supplier, offer.delay AS lead_time,
           CASE WHEN vendor.active THEN 1 ELSE 0 END AS is_active, offer.price, coalesce(offer.discount, 0) AS discount,
           offer.min_qty AS least, bought.id AS unit_id, bought.name ->> 'en_US' AS purchase_unit,
           bought.factor / stocked.factor AS per_purchase_unit, offer.currency_id,
           CASE WHEN offer.currency_id = company.currency_id THEN 1 ELSE
               (SELECT rate FROM res_currency_rate WHERE currency_id = offer.currency_id AND name <= current_date ORDER BY name DESC LIMIT 1) /
               coalesce((SELECT rate FROM res_currency_rate WHERE currency_id = company.currency_id AND name <= current_date
                          ORDER BY name DESC LIMIT 1), 1) END AS rate,
           CASE WHEN offer.id = rule.supplier_id THEN 0
                ELSE row_number() OVER (PARTITION BY rule.id ORDER BY offer.sequence, offer.min_qty DESC, offer.price, offer.id) END AS place
      FROM stock_warehouse_orderpoint rule
      JOIN res_company company ON company.id = rule.company_id
      JOIN product_product product ON product.id = rule.product_id
      JOIN product_template template ON template.id = product.product_tmpl_id
      JOIN product_supplierinfo offer ON offer.product_tmpl_id = template.id
       AND coalesce(offer.product_id, product.id) = product.id AND coalesce(offer.company_id, company.id) = company.id
      JOIN res_partner vendor ON vendor.id = offer.partner_id
      JOIN uom_uom bought ON bought.id = offer.product_uom_id
      JOIN uom_uom stocked ON stocked.id = template.uom_id
     WHERE current_date BETWEEN coalesce(offer.date_start, current_date) AND coalesce(offer.date_end, current_date)
)
SELECT *, row_number() OVER (PARTITION BY rule_id ORDER BY price * (100 - discount) / per_purchase_unit, place) AS rank FROM priced
