-- Each supplier's terms for each part. Only a further module adds a minimum and a pack.
WITH company AS (
    SELECT id, currency, (now() AT TIME ZONE coalesce(timezone, current_setting('TimeZone')))::date AS today
      FROM company_company ORDER BY id LIMIT 1
)
SELECT offer.id, product.id AS product_id, party.id AS supplier_id, party.name AS supplier, party.active AS is_active,
       offer.currency AS currency_id, offer.currency = company.currency AS is_home_currency,
       row_number() OVER (PARTITION BY product.id ORDER BY offer.product IS NULL, offer.sequence NULLS FIRST, offer.id) AS rank,
       extract(day FROM justify_hours(coalesce(offer.lead_time, (SELECT supplier_lead_time FROM party_party_supplier_lead_time usual
           WHERE usual.party = party.id AND coalesce(usual.company, company.id) = company.id ORDER BY usual.company LIMIT 1))))::int AS lead_time,
       (to_jsonb(offer) ->> 'quantity_minimal')::numeric AS least, nullif((to_jsonb(offer) ->> 'quantity_rounding')::numeric, 0) AS pack,
       coalesce((SELECT json_agg(json_build_object('least', quantity, 'price', unit_price) ORDER BY sequence DESC NULLS LAST, id DESC)
                   FROM purchase_product_supplier_price WHERE product_supplier = offer.id), '[]') AS prices,
       (SELECT id FROM party_address address WHERE address.party = party.id AND active
         ORDER BY invoice IS TRUE DESC, sequence NULLS FIRST, id LIMIT 1) AS address_id
  FROM purchase_product_supplier offer JOIN company ON company.id = offer.company JOIN party_party party ON party.id = offer.party
  JOIN product_product product ON product.template = offer.template AND coalesce(offer.product, product.id) = product.id
 WHERE offer.active
