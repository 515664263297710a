backend: erp
method: POST
reads: true
path: /json/2/res.currency.rate/search_read
columns: [id, name, currency_id, rate]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0]]}
blank: false
more: len(rows) == 2000
