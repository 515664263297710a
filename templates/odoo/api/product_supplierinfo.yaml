backend: erp
method: POST
reads: true
path: /json/2/product.supplierinfo/search_read
columns: [id, product_tmpl_id, product_id, company_id, partner_id, product_uom_id, currency_id, sequence, delay, min_qty, price, discount, date_start, date_end]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0]]}
blank: false
more: len(rows) == 2000
