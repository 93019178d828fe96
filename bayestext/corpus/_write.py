"""Write a table so that a spreadsheet shows each text as text."""

import re
from collections.abc import Callable
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter

from bayestext._support.progress import progress_bar
from bayestext._support.replace import replacing
from bayestext.corpus._cells import Typed

SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
NARROWEST, WIDEST = 8, 60  # a column, in characters
BLOCK = 50_000  # rows of CSV between signs of life
_NOT_TEXT = re.compile(r"[\ud800-\udfff\ufffe\uffff]")
# Excel spells a control character as _x000D_, and so too an underscore that might begin one.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4})")

type Risky = Callable[[object], bool]  # whether a cell of a CSV file needs an apostrophe


def like_a_formula(cell: object) -> bool:
    """Whether a spreadsheet might run this cell of a CSV file."""
    return isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))


def check_format(path: Path) -> None:
    """Refuse a name that says no format."""
    if path.suffix.lower() not in (".xlsx", ".csv", ".tsv"):
        raise ValueError(f"Cannot write {path.name}; end its name in .xlsx, .csv or .tsv.")


def _too_long(number: Any) -> bool:
    """Whether a spreadsheet would spoil a number: it keeps only 15 digits of an ID."""
    if isinstance(number, Integral):
        return abs(int(number)) >= 10**15
    return isinstance(number, Real) and bool(np.isinf(float(number)))


def _sheet_cell(sheet: Any, value: Any) -> Any:
    """A value as openpyxl is to store it: as text, unless it is a number or a time that fits."""
    if isinstance(value, Typed) and not _too_long(value.value):
        cell = WriteOnlyCell(sheet, value.value)
        cell.number_format = value.number_format
        return cell
    if pd.isna(value) is True or (isinstance(value, str) and not value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if getattr(value, "tzinfo", None):
        raise ValueError("a time with a time zone")
    if isinstance(value, date | time | timedelta | Decimal | Real) and not _too_long(value):
        return value
    text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
    if len(text) > CELL_LENGTH:
        raise ValueError(f"over {CELL_LENGTH:,} characters in a cell")
    if found := _NOT_TEXT.search(text):
        raise ValueError(f"the non-character U+{ord(found[0]):04X}")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # even if it looks like a formula or an error code
    return cell


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    if len(table) >= SHEET_ROWS or table.shape[1] > SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {SHEET_ROWS - 1:,} rows of {SHEET_COLUMNS:,} columns, not "
            f"{len(table):,} of {table.shape[1]:,}. Write a .csv file instead."
        )
    book = openpyxl.Workbook(write_only=True)
    with closing(book.create_sheet("Sheet1")) as sheet:
        for number, (name, column) in enumerate(table.head(100).items(), 1):
            width = np.clip(max(len(str(cell)) for cell in [name, *column]) + 2, NARROWEST, WIDEST)
            sheet.column_dimensions[get_column_letter(number)].width = width
        rows = chain([table.columns], table.itertuples(index=False, name=None))
        for number, row in enumerate(progress_bar("Writing", rows, total=len(table) + 1), 1):
            try:
                cells = [_sheet_cell(sheet, value) for value in row]
            except ValueError as error:
                raise ValueError(
                    f"Row {number} has {error}, which xlsx cannot hold. Write a .csv file instead."
                ) from None
            sheet.append(cells)
    book.save(path)


def write_delimited(
    table: pd.DataFrame, file: TextIO, risky: Risky, separator: str = ",", ending: str = "\n"
) -> None:
    """Write CSV to an open file, with an apostrophe before each risky cell."""

    def guard(cell: object) -> object:
        return f"'{cell}" if risky(cell) else cell

    table = table.rename(columns=guard)
    file.write(table.head(0).to_csv(sep=separator, index=False, lineterminator=ending))
    for start in progress_bar("Writing", range(0, len(table), BLOCK)):
        block = table.iloc[start : start + BLOCK]
        for position, (_, column) in enumerate(block.items()):
            if column.dtype.kind in "OU":
                block.isetitem(position, pd.Series(map(guard, column), block.index, object))
        block.to_csv(file, sep=separator, header=False, index=False, lineterminator=ending)


def write(table: pd.DataFrame, path: Path, risky: Risky) -> None:
    """Write the format that the name says, and replace an old file only by a complete one."""
    check_format(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(table, draft)
            return
        try:
            with draft.open("w", encoding="utf-8-sig", newline="") as file:
                separator = "," if path.suffix.lower() == ".csv" else "\t"
                write_delimited(table, file, risky, separator, "\r\n")
        except UnicodeEncodeError as error:
            raise ValueError(
                f"A cell holds {error.object[error.start]!a}, which UTF-8 cannot store, in "
                f"{error.object[:200].strip()!a}. Remove that character."
            ) from None
