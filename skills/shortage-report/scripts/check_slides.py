"""Works the briefing's figures out again from the cleaned sheet, at the rows that each slide names."""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from pptx import Presentation

INPUTS = Path(os.environ["SIGNALBOX_INPUTS"])


def figures() -> dict[int, dict[str, Any]]:
    """Of each row that is short."""
    layout = json.loads(load_workbook(INPUTS / "charts.xlsx").properties.keywords)
    found = {}
    rows = load_workbook(INPUTS / "cleaned.xlsx").worksheets[0].iter_rows(min_row=layout["header"] + 1, values_only=True)
    for number, row in enumerate(rows, start=layout["header"] + 1):
        sku, stock, safety = (row[place] for place in layout["columns"])
        try:
            stock, safety = float(stock), float(safety)
        except (TypeError, ValueError):
            continue
        is_total = re.fullmatch(r"(?i)\s*(((grand|sub)[ -]?)?totals?:?|sum|[合总小]计)\s*", str(sku))
        if stock < safety and not is_total:
            found[number] = {"sku": sku, "stock": stock, "safety stock": safety, "shortage": safety - stock}
    return found


def faults() -> Iterator[str]:
    short, digest = figures(), hashlib.sha256((INPUTS / "cleaned.xlsx").read_bytes()).hexdigest()[:12]
    slides: list[Any] = list(Presentation(str(INPUTS / "made/briefing.pptx")).slides)
    said = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", slides[0].shapes.title.text)]
    true = [len(short), sum(row["shortage"] for row in short.values())]
    if len(said) != len(true) or not all(map(math.isclose, said, true)):
        yield f"Slide 1 says {said}, and the sheet {true}."
    if short and not any(shape.has_chart for slide in slides for shape in slide.shapes):
        yield "No slide has a chart."
    for number, slide in enumerate(slides, start=1):
        text = " ".join(shape.text_frame.text for shape in slide.shapes if shape.has_text_frame)
        if f"Source: cleaned.xlsx ({digest})" not in text:
            yield f"Slide {number} does not name this sheet as its source."
        rows = [short.get(int(row), {}) for row in re.findall(r"\d+", text.rpartition("rows")[2])]
        for plot in (shape.chart.plots[0] for shape in slide.shapes if shape.has_chart):
            if list(plot.categories) != [str(row.get("sku")) for row in rows]:
                yield f"Slide {number} charts other materials than its rows hold."
            for series in plot.series:
                if not all(map(math.isclose, series.values, (row.get(series.name, math.nan) for row in rows))):
                    yield f"Slide {number}: its {series.name} is not the sheet's."


if __name__ == "__main__":
    found = list(faults())
    json.dump({"holds": not found, "detail": " ".join(found)}, sys.stdout)
