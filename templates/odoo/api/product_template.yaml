backend: erp
method: POST
reads: true
path: /json/2/product.template/search_read
columns: [id, name, uom_id, purchase_ok]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0],
    ["product_variant_ids.orderpoint_ids", "!=", false]]}
# The database keeps a name in each language.
rows: 'map(result, {id: #.id, name: {en_US: #.name}, uom_id: #.uom_id, purchase_ok: #.purchase_ok})'
blank: false
more: len(rows) == 2000
