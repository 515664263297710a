"""Writes the briefing: a summary, and a slide for each worksheet of the charts' workbook."""

import hashlib
import json
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches, Pt

CHARTED = 15
TITLE_ONLY = 5


def add_slide(deck: Any, title: str, source: str) -> Any:
    slide = deck.slides.add_slide(deck.slide_layouts[TITLE_ONLY])
    slide.shapes.title.text = title
    note = slide.shapes.add_textbox(Inches(0.5), Inches(6.8), Inches(9), Inches(0.5)).text_frame
    note.text, note.word_wrap = f"Source: {source}", True
    note.paragraphs[0].font.size = Pt(12)
    return slide


def main() -> None:
    inputs = Path(os.environ["SIGNALBOX_INPUTS"])
    source = f"cleaned.xlsx ({hashlib.sha256((inputs / 'cleaned.xlsx').read_bytes()).hexdigest()[:12]})"
    book, deck = load_workbook(inputs / "charts.xlsx"), Presentation()
    if "Shortage" not in book:
        sys.exit("charts.xlsx has no worksheet named Shortage")
    shortages = [Decimal(str(row[1])) for row in list(book["Shortage"].values)[1:]]
    total = sum(shortages, Decimal())
    add_slide(deck, f"Materials short: {len(shortages)}, by {total:f} units in all", f"{source}, all rows")
    for sheet in book if shortages else []:
        header, *rows = list(sheet.values)[: CHARTED + 1]
        data = CategoryChartData()
        data.categories = [row[0] for row in rows]
        for column, name in enumerate(header[1:-1], start=1):
            data.add_series(name, [row[column] for row in rows])
        slide = add_slide(deck, sheet.title, f"{source}, rows {', '.join(str(row[-1]) for row in rows)}")
        place = Inches(0.5), Inches(1.5), Inches(9), Inches(5.2)
        chart = slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *place, data).chart
        chart.has_title, chart.has_legend, chart.plots[0].has_data_labels = False, len(header) > 3, True
        if chart.has_legend:
            chart.legend.include_in_layout = False
    deck.save(str(Path(os.environ["SIGNALBOX_OUTPUTS"], "briefing.pptx")))
    json.dump({"slides": len(deck.slides), "short": len(shortages), "total": float(total)}, sys.stdout)


if __name__ == "__main__":
    main()
