backend: erp
method: POST
reads: true
path: /json/2/product.product/search_read
columns: [id, active, default_code, product_tmpl_id]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    ["orderpoint_ids", "!=", false]]}
blank: false
more: len(rows) == 2000
