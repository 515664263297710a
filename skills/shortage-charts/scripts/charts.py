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
# Each column's spellings: its own name, and the network's display names.
COLUMNS = {
    "sku": ("sku", "物料编码"),
    "current_stock": ("currentstock", "stock", "当前库存"),
    "safety_stock": ("safetystock", "安全库存"),
}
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


def folded(header: Any) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def spellings(mapping: str) -> list[tuple[str, ...]]:
    """`mapping` is as for an import: `Part no=sku, On hand=current_stock`."""
    columns = dict(COLUMNS)
    for pair in filter(str.strip, re.split("[,，]", mapping)):
        header, _, name = pair.rpartition("=")
        column = next((own for own, names in COLUMNS.items() if folded(name) in names), None)
        if not header or column is None:
            sys.exit(f"write `{pair.strip()}` as HEADER=COLUMN, with one of the columns {', '.join(COLUMNS)}")
        columns[column] = (folded(header),)
    return list(columns.values())


def header_of(sheet: Any, mapping: str) -> tuple[int, list[int]]:
    """Its row, and the place of each column in it."""
    wanted = spellings(mapping)
    for row, header in enumerate(sheet.iter_rows(values_only=True), start=1):
        names = [folded(name) for name in header]
        places = [next((names.index(name) for name in own if name in names), -1) for own in wanted]
        if -1 not in places:
            return row, places
    sys.exit(
        f"no row of the first worksheet, {sheet.title}, has the headers sku, current_stock and safety_stock; "
        'name yours with --set "map=HEADER=COLUMN, ...", or in `retry` with charts.map'
    )


def materials(sheet: Any, header: int, places: list[int]) -> list[tuple[int, str, Decimal | None, Decimal | None]]:
    """Each with its row, its stock and its safety stock."""
    rows = enumerate(sheet.iter_rows(min_row=header + 1, values_only=True), start=header + 1)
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
    sheet = load_workbook(Path(os.environ["SIGNALBOX_INPUTS"], "cleaned.xlsx")).worksheets[0]
    header, places = header_of(sheet, json.load(sys.stdin).get("map", ""))
    listed = materials(sheet, header, places)
    read = [(row, sku, stock, safety) for row, sku, stock, safety in listed if stock is not None and safety is not None]
    short = sorted((found for found in read if found[2] < found[3]), key=lambda found: (found[2] - found[3], found[0]))
    book = Workbook()
    book.remove(book.worksheets[0])
    add_chart(book, "Shortage", ["shortage"], [[sku, safety - stock, row] for row, sku, stock, safety in short])
    levels = [[sku, stock, safety, row] for row, sku, stock, safety in short]
    add_chart(book, "Stock against safety stock", ["stock", "safety stock"], levels)
    # For whoever checks the figures against the sheet.
    book.properties.keywords = json.dumps({"header": header, "columns": places})
    book.save(Path(os.environ["SIGNALBOX_OUTPUTS"], "charts.xlsx"))
    json.dump({"materials": len(listed), "unreadable": len(listed) - len(read), "short": len(short)}, sys.stdout)


if __name__ == "__main__":
    main()
