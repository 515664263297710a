"""Holds the cleaned sheet against the one that was given. Usage: check_sheet.py rows|formulas"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.formula import Tokenizer
from openpyxl.utils import range_boundaries

ROW_NUMBER = re.compile(r"(?<=[A-Za-z$])\d+")


class Book:
    """A workbook in which a row is known by what was typed into it, wherever it stands."""

    def __init__(self, name: str) -> None:
        self.book = load_workbook(Path(os.environ["SIGNALBOX_INPUTS"], name))
        self.rows = {
            sheet.title: [tuple(cell.value for cell in row if cell.data_type != "f") for row in sheet.iter_rows()]
            for sheet in self.book
        }

    def records(self) -> dict[int, tuple[Any, ...]]:
        """The first worksheet's rows of data, by their numbers."""
        rows = enumerate(self.book.worksheets[0].iter_rows(), start=1)
        typed = (found for found in rows if sum(c.value is not None and c.data_type != "f" for c in found[1]) >= 2)
        # A formula counts here without the rows that it refers to.
        return {n: tuple(ROW_NUMBER.sub("", str(c.value)) if c.data_type == "f" else c.value for c in r) for n, r in typed}

    def repeats(self) -> set[int]:
        first: dict[tuple[Any, ...], int] = {}
        return {number for number, record in self.records().items() if first.setdefault(record, number) != number}

    def meaning(self, token: Any, own_title: str) -> Any:
        title, _, cells = token.value.rpartition("!")
        rows = self.rows.get(title.strip("'").replace("''", "'") or own_title)
        if token.subtype != token.RANGE or rows is None or not re.fullmatch(r"[$A-Za-z]{1,5}\d+(:\S+)?", cells):
            return token.value
        left, top, right, bottom = range_boundaries(cells)
        return left, right, frozenset(row for row in rows[top - 1 : bottom] if any(v is not None for v in row))

    def formulas(self) -> dict[Any, str]:
        """By what each means: its row, its column, and the rows that it refers to."""
        found, repeats = {}, self.repeats()
        for sheet in self.book:
            for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
                # It goes with its row, and a running total there means something else than in the original.
                if sheet is self.book.worksheets[0] and cell.row in repeats:
                    continue
                tokens = Tokenizer(getattr(cell.value, "text", cell.value)).items
                place = sheet.title, self.rows[sheet.title][cell.row - 1], cell.column
                found[place, tuple(self.meaning(token, sheet.title) for token in tokens)] = cell.coordinate
        # Formulas also reach rows through these.
        areas = [(table.name, table.ref, sheet.title) for sheet in self.book for table in sheet.tables.values()]
        names = (name for owner in [self.book, *self.book] for name in owner.defined_names.values())
        for name, text, title in [*areas, *((name.name, name.attr_text, "") for name in names)]:
            found[name, tuple(self.meaning(token, title) for token in Tokenizer(f"={text}").items)] = name
        return found


def main() -> None:
    given, cleaned = Book("stock.xlsx"), Book("made/cleaned.xlsx")
    if sys.argv[1] == "rows":
        before, after = list(given.records().values()), list(cleaned.records().values())
        holds, detail = list(dict.fromkeys(before)) == after, f"{len(before)} rows became {len(after)}."
    else:
        kept = cleaned.formulas()
        lost = [place for meaning, place in given.formulas().items() if meaning not in kept]
        holds, detail = not lost, f"Lost or changed: {', '.join(lost[:10])}." if lost else f"{len(kept)} compared."
    json.dump({"holds": holds, "detail": detail}, sys.stdout)


if __name__ == "__main__":
    main()
