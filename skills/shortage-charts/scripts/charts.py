"""Writes a workbook with the shortages of a stock sheet: their figures, their rows, and a chart of each."""

import json
import os
import re
import sys
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference

CHARTED = 15
COLUMNS = (("sku",), ("currentstock", "stock"), ("safetystock",))
TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum|[合总小]计", re.IGNORECASE)


def number(value: Any) -> Decimal | None:
    try:
        found = Decimal(str(value).strip())
    except InvalidOperation:
        return None
    return found if found.is_finite() else None


def is_total(sku: Any, *figures: Any) -> bool:
    sums = all(re.match(r"=(SUM|SUBTOTAL)\(", str(figure), re.IGNORECASE) for figure in figures)
    return sums or bool(TOTAL.fullmatch(str(sku).strip()))


def materials(sheet: Any) -> list[tuple[int, str, Decimal | None, Decimal | None]]:
    """Each with its row, its stock and its safety stock."""
    rows = enumerate(sheet.iter_rows(values_only=True), start=1)
    for _, header in rows:
        names = [re.sub(r"[\W_]", "", str(name).lower()) for name in header]
        places = [next((names.index(name) for name in spellings if name in names), -1) for spellings in COLUMNS]
        if -1 not in places:
            break
    else:
        sys.exit(f"no row of the first worksheet, {sheet.title}, has the headers sku, current_stock and safety_stock")
    found, first_row = [], dict[str, int]()
    for row, cells in rows:
        sku, stock, safety = (cells[place] for place in places)
        is_heading = stock is None and safety is None and sum(cell is not None for cell in cells) <= 1
        if is_total(sku, stock, safety) or (is_heading and (sku is None or is_merged(sheet, row))):
            continue
        if sku is None:
            sys.exit(f"row {row} of the cleaned sheet has no sku; give it one, or remove it")
        if (earlier := first_row.setdefault(str(sku).strip().casefold(), row)) != row:
            sys.exit(f"rows {earlier} and {row} of the cleaned sheet are both {sku}, and differ; keep one")
        found.append((row, str(sku), number(stock), number(safety)))
    return found


def is_merged(sheet: Any, row: int) -> bool:
    return any(cells.min_row == row for cells in sheet.merged_cells.ranges)


def add_chart(book: Any, title: str, series: list[str], rows: list[list[Any]]) -> None:
    sheet = book.create_sheet(title)
    for row in [["sku", *series, "source row"], *rows]:
        sheet.append(row)
        # A key that begins with `=` stays text.
        sheet.cell(sheet.max_row, 1).data_type = "s"
    chart, last = BarChart(), min(len(rows), CHARTED) + 1
    chart.title, chart.x_axis.delete, chart.y_axis.delete = title, False, False
    chart.add_data(Reference(sheet, min_col=2, max_col=len(series) + 1, min_row=1, max_row=last), titles_from_data=True)
    chart.set_categories(Reference(sheet, min_col=1, min_row=2, max_row=max(last, 2)))
    sheet.add_chart(chart, "G2")


def main() -> None:
    listed = materials(load_workbook(Path(os.environ["SIGNALBOX_INPUTS"], "cleaned.xlsx")).worksheets[0])
    read = [(row, sku, stock, safety) for row, sku, stock, safety in listed if stock is not None and safety is not None]
    short = sorted((found for found in read if found[2] < found[3]), key=lambda found: (found[2] - found[3], found[0]))
    book = Workbook()
    book.remove(book.worksheets[0])
    add_chart(book, "Shortage", ["shortage"], [[sku, safety - stock, row] for row, sku, stock, safety in short])
    levels = [[sku, stock, safety, row] for row, sku, stock, safety in short]
    add_chart(book, "Stock against safety stock", ["stock", "safety stock"], levels)
    book.save(Path(os.environ["SIGNALBOX_OUTPUTS"], "charts.xlsx"))
    json.dump({"materials": len(listed), "unreadable": len(listed) - len(read), "short": len(short)}, sys.stdout)


if __name__ == "__main__":
    main()
