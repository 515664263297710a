consumes:
  sheet: {kind: stock-sheet}
inputs:
  # The sheet's own headers, as in `Part no=sku, On hand=current_stock`.
  map: {type: string, default: ''}
packages: [openpyxl, python-pptx]
says:
  en: 'Make the shortage report'
  zh: '生成缺料报告'
cost: 0
lead_time: 0
run:
  plan:
    clean:
      skill: clean-stock-sheet@1.0.0
      goal: A row that is there twice would count twice.
      constraints: [keeps formulas]
      inputs:
        sheet: {artifact: sheet, producer: given}
      outputs: [sheet]
      checks:
        - {says: No row is repeated or lost, script: [python3, scripts/check_sheet.py, rows]}
        - {says: The formulas survived, script: [python3, scripts/check_sheet.py, formulas]}
    charts:
      skill: shortage-charts@1.0.0
      goal: Find the shortages, and chart them.
      inputs:
        sheet: {artifact: sheet, producer: clean}
        map: {from: inputs.map}
      outputs: [charts]
      checks:
        - 'result.unreadable == 0 ? true : null'
    briefing:
      skill: shortage-briefing@1.0.0
      goal: Put the charts on slides that name their source.
      inputs:
        sheet: {artifact: sheet, producer: clean}
        charts: {artifact: charts, producer: charts}
      outputs: [briefing]
      checks:
        - {says: The slides' figures are the cleaned sheet's, script: [python3, scripts/check_slides.py]}
