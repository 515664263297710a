backend: erp
method: POST
reads: true
path: /json/2/stock.location/search_read
columns: [id, complete_name, parent_path]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0]]}
blank: false
more: len(rows) == 2000
