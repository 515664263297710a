consumes:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
produces:
  charts: {kind: shortage-charts, file: charts.xlsx}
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
