consumes:
  sheet: {kind: stock-sheet, file: stock.xlsx}
produces:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
packages: [openpyxl]
says:
  en: 'Clean up the stock sheet'
  zh: '整理库存表'
cost: 0
lead_time: 0
run:
  script: [python3, scripts/clean.py]
checks:
  - result.kept > 0
