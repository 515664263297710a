"""Removes the first worksheet's duplicate rows, and points every formula at where its rows have gone."""

import json
import os
import re
import sys
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from openpyxl import load_workbook
from openpyxl.formula import Tokenizer

ROW = re.compile(r"(\$?[A-Za-z]{1,3}\$?|\$?)(\d+)")


def duplicates(sheet: Any) -> dict[int, int]:
    """Each duplicate's row number, with that of the row that it repeats."""
    first: dict[tuple[Any, ...], int] = {}
    twins = {}
    for number, row in enumerate(sheet.iter_rows(), start=1):
        own_row = re.compile(rf"(?<=[A-Z]){number}\b")
        content = tuple(own_row.sub("#", str(cell.value)) if cell.data_type == "f" else cell.value for cell in row)
        typed = sum(cell.value is not None and cell.data_type != "f" for cell in row)
        if typed >= 2 and first.setdefault(content, number) != number:
            twins[number] = first[content]
    return twins


def moved(cells: str, twins: dict[int, int], removed: list[int]) -> str:
    """A reference such as `B7` or `B2:C9`, after the removal."""
    ends = [end for part in cells.split(":") if (end := ROW.fullmatch(part))]
    if not ends or len(ends) != cells.count(":") + 1:
        return cells
    top, bottom = int(ends[0][2]), int(ends[-1][2])
    if top == bottom:
        top = bottom = twins.get(top, top)
    top, bottom = top - bisect_left(removed, top), bottom - bisect_right(removed, bottom)
    if bottom < top:
        sys.exit(f"a formula refers to {cells}, which holds only duplicates; mend it by hand")
    return ":".join(f"{end[1]}{row}" for end, row in zip(ends, (top, bottom)))


def main() -> None:
    try:
        book = load_workbook(Path(os.environ["SIGNALBOX_INPUTS"], "stock.xlsx"))
    except BadZipFile:
        sys.exit("this is not an .xlsx workbook, or it has a password; save it again as .xlsx")
    stock = book.worksheets[0]
    twins = duplicates(stock)
    removed = sorted(twins)

    def rewritten(formula: str, own_title: str) -> str:
        tokens = Tokenizer(formula)
        for token in tokens.items:
            title, mark, cells = token.value.rpartition("!")
            if token.subtype == token.RANGE and (title.strip("'").replace("''", "'") or own_title) == stock.title:
                token.value = title + mark + moved(cells, twins, removed)
        return str(tokens.render())

    merged = [cells.coord for cells in stock.merged_cells.ranges]
    for cells in merged:
        stock.unmerge_cells(cells)
    for number in reversed(removed):
        stock.delete_rows(number)
    for cells in merged:
        stock.merge_cells(moved(cells, twins, removed))
    tables = list(stock.tables.values())
    for area in [*tables, *(table.autoFilter for table in tables), stock.auto_filter]:
        if area and area.ref:
            area.ref = moved(area.ref, twins, removed)
    for name in (name for owner in [book, *book] for name in owner.defined_names.values()):
        name.attr_text = rewritten(f"={name.attr_text}", "")[1:]
    formulas = [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    for cell in formulas if removed else []:
        if not isinstance(cell.value, str):
            sys.exit(f"{cell.coordinate} holds an array formula, which cannot be moved")
        cell.value = rewritten(cell.value, cell.parent.title)
    book.save(Path(os.environ["SIGNALBOX_OUTPUTS"], "cleaned.xlsx"))
    json.dump({"removed": len(removed), "kept": stock.max_row, "formulas": len(formulas)}, sys.stdout)


if __name__ == "__main__":
    main()
