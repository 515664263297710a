SELECT currency.code::text AS currency
  FROM company_company company
  JOIN currency_currency currency ON currency.id = company.currency
 WHERE to_regclass('stock_order_point') IS NOT NULL
 ORDER BY company.id
 LIMIT 1
