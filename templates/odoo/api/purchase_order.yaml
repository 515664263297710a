backend: erp
method: POST
reads: true
path: /json/2/purchase.order/search_read
columns: [id, name, state, origin, partner_id, picking_type_id]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    "|", "|", ["state", "in", ["draft", "sent", "to approve"]], ["origin", "=like", "sbx-%"],
    ["order_line.move_ids.state", "in", ["waiting", "confirmed", "assigned", "partially_available"]]]}
blank: false
more: len(rows) == 2000
