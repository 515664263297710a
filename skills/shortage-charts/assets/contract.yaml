consumes:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
produces:
  charts: {kind: shortage-charts, file: charts.xlsx}
inputs:
  # The sheet's own headers, as in `Part no=sku, On hand=current_stock`.
  map: {type: string, default: ''}
packages: [openpyxl]
says:
  en: 'Draw the shortage charts'
  zh: '绘制缺料图表'
cost: 0
lead_time: 0
run:
  script: [python3, scripts/charts.py]
checks:
  - result.materials > result.unreadable
