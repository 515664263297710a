backend: erp
method: POST
reads: true
path: /json/2/stock.warehouse.orderpoint/search_read
columns: [id, active, product_id, location_id, warehouse_id, company_id, product_min_qty, product_max_qty, replenishment_uom_id, supplier_id, snoozed_until, trigger]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0]]}
blank: false
more: len(rows) == 2000
