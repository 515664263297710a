consumes:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
produces:
  charts: {kind: shortage-charts, file: charts.xlsx}
packages: [openpyxl]
run:
  script: [python3, scripts/charts.py]
checks:
  - result.materials > result.unreadable
