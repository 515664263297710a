SELECT currency.name AS currency
  FROM res_company company JOIN res_currency currency ON currency.id = company.currency_id
 WHERE EXISTS (SELECT 1 FROM stock_warehouse WHERE company_id = company.id)
 ORDER BY company.id LIMIT 1
