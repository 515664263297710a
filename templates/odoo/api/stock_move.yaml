backend: erp
method: POST
reads: true
path: /json/2/stock.move/search_read
columns: [id, product_id, state, reference, date, product_qty, location_id, location_dest_id, location_final_id, purchase_line_id]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    ["state", "in", ["waiting", "confirmed", "assigned", "partially_available"]]]}
blank: false
more: len(rows) == 2000
