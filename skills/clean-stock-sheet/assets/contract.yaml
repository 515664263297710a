consumes:
  sheet: {kind: stock-sheet, file: stock.xlsx}
produces:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
packages: [openpyxl]
run:
  script: [python3, scripts/clean.py]
checks:
  - result.kept > 0
