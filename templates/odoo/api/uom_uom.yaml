backend: erp
method: POST
reads: true
path: /json/2/uom.uom/search_read
columns: [id, name, factor]
body: >-
  {fields: columns, order: "id", limit: 2000, load: null, context: {active_test: false}, domain: [["id", ">", last.id ?? 0]]}
# The database keeps a name in each language.
rows: 'map(result, {id: #.id, name: {en_US: #.name}, factor: #.factor})'
blank: false
more: len(rows) == 2000
