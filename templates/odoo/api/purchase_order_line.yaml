backend: erp
method: POST
reads: true
path: /json/2/purchase.order.line/search_read
columns: [id, order_id, product_id, orderpoint_id, product_uom_qty, date_planned]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    "|", "|", ["state", "in", ["draft", "sent", "to approve"]], ["order_id.origin", "=like", "sbx-%"],
    ["move_ids.state", "in", ["waiting", "confirmed", "assigned", "partially_available"]]]}
blank: false
more: len(rows) == 2000
