"""Read xlsx workbooks, at a cost that depends on the filled cells, and not on where they lie."""

import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
import pandas as pd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import WorkSheetParser
from tqdm.auto import tqdm

from bayestext.corpus import _cells as cells

MAX_GAP = 1000  # a longer run of empty rows leads only to stray cells, and is not kept
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F)_")  # how xlsx spells a control character, or "_"
_DIGITS = re.compile(r"0+(?:\.(0+))?")

type Rows = dict[int, dict[int, str]]  # the filled cells, by row and then by column


def _text(cell: ReadOnlyCell) -> str:
    """A cell as text. A number has the zeros that it is shown with, but is never rounded."""
    value = cell.value
    if isinstance(value, str) and cell.data_type != "e":
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    text = str(value)
    if isinstance(value, datetime):
        text = text.removesuffix(" 00:00:00")
    elif cell.data_type == "n":
        text = text.removesuffix(".0")
        if shape := _DIGITS.fullmatch(cell.number_format):
            shown = f"{value:0{len(shape[0]) + (value < 0)}.{len(shape[1] or '')}f}"
            text = shown if float(shown) == value else text
    return cells.Typed(text, value, cell.number_format)


def _filled_cells(sheet: Any, only_top: bool = False) -> Rows:
    """A sheet's values. That of cells merged downwards is given to each of their rows."""
    # openpyxl's own iterators make every empty cell up to the last, and omit merged ranges.
    book, rows = sheet.parent, {}
    with sheet._get_source() as source:
        formats = book.epoch, book._date_formats, book._timedelta_formats
        parser = WorkSheetParser(source, sheet._shared_strings, True, *formats)
        parsed = parser.parse() if only_top else tqdm(parser.parse(), "Reading", **cells.BAR)
        for number, found in parsed:
            if only_top and number > cells.HEADER_ROWS:
                break
            filled = (ReadOnlyCell(sheet, **c) for c in found if c["value"] not in (None, ""))
            if row := {cell.column: _text(cell) for cell in filled}:
                rows[number] = row
    numbers = sorted(rows)
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        column, top, _, bottom = merged.bounds
        if value := rows.get(top, {}).get(column):
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number][column] = value
    return rows


def _choose_sheet(
    path: Path, book: Any, wanted: Sequence[str], name: str | None
) -> tuple[Any, int]:
    """The one sheet that has the header, and the header's row."""
    if name is not None and name not in book.sheetnames:
        raise ValueError(
            f"{path.name} has no sheet {name!r}. Give `sheet` one of {book.sheetnames}."
        )
    headers, seen = {}, []
    for sheet in book.worksheets:
        if name in (None, sheet.title):
            top = _filled_cells(sheet, only_top=True)
            seen += (rows := [list(row.values()) for row in top.values()])
            if (start := cells.find_header(rows, wanted)) is not None:
                headers[sheet.title] = sheet, list(top)[start]
    if not headers:
        raise cells.missing_columns(path, seen, wanted)
    if len(headers) > 1:
        raise ValueError(
            f"The sheets {list(headers)} all have these columns; choose one with `sheet`."
        )
    return headers.popitem()[1]


def read_workbook(path: Path, wanted: Sequence[str], name: str | None) -> pd.DataFrame:
    """The rows under the header, from the one sheet that has it."""
    try:
        with zipfile.ZipFile(path) as archive:
            cells.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheet, start = _choose_sheet(path, book, wanted, name)
            rows = {n: row for n, row in _filled_cells(sheet).items() if n >= start}
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError):
        raise ValueError(
            f"{path.name} is not an xlsx workbook, or it is damaged, or it has a password."
        ) from None
    spanned = range(min(rows[start]), max(rows[start]))
    columns = sorted(set(spanned).union(*rows.values()))
    numbers = [
        number
        for above, below in pairwise(sorted(rows))
        for number in range(above + 1 if below - above <= MAX_GAP else below, below + 1)
    ]
    cells.check_cells(path, len(numbers), len(columns))
    filled = (rows.pop(number, {}) for number in [start, *numbers])
    header, *body = ([row.get(column, "") for column in columns] for row in filled)
    return cells.as_table(body, header, numbers)
