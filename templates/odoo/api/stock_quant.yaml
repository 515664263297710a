backend: erp
method: POST
reads: true
path: /json/2/stock.quant/search_read
columns: [id, product_id, location_id, quantity]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    ["location_id.usage", "in", ["internal", "transit"]]]}
blank: false
more: len(rows) == 2000
