consumes:
  sheet: {kind: clean-stock-sheet, file: cleaned.xlsx}
  charts: {kind: shortage-charts, file: charts.xlsx, from: shortage-charts, version: '>=1.0, <2'}
produces:
  briefing: {kind: shortage-briefing, file: briefing.pptx}
packages: [openpyxl, python-pptx]
says:
  en: 'Write the shortage briefing'
  zh: '撰写缺料简报'
cost: 0
lead_time: 0
run:
  script: [python3, scripts/briefing.py]
checks:
  - result.slides > 0
