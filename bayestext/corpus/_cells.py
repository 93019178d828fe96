"""What the formats share: cells, the search for the header, and the limits on size."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bayestext._support.scripts import fold

MAX_BYTES = 500_000_000
MAX_CELLS = 100_000_000
HEADER_ROWS = 50
BAR = {"unit": " rows", "delay": 2, "leave": False}  # a progress bar, only if the work is slow


class Typed(str):
    """The text of a number, date or error code, which remembers how a workbook holds it."""

    __slots__ = ("number_format", "value")
    value: Any
    number_format: str

    def __new__(cls, text: str, value: Any = None, number_format: str = "General") -> Self:
        cell = super().__new__(cls, text)
        cell.value, cell.number_format = value, number_format
        return cell


def key(name: object) -> str:
    """A name, less the case and spacing that do not tell it from another."""
    return " ".join(fold(str(name)).split()).casefold()


def check_bytes(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{path.name} holds {n_bytes / 1e6:,.0f} MB; the limit is {MAX_BYTES / 1e6:.0f} MB."
        )


def check_cells(path: Path, n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"{path.name} spreads over {n_rows:,} rows and {n_columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. Save a copy with only the columns that you need."
        )


def find_header(rows: Iterable[Iterable[str]], wanted: Sequence[str]) -> int | None:
    """The position of the first of the top rows that holds every wanted name."""
    keys = set(map(key, wanted))
    top = enumerate(islice(rows, HEADER_ROWS))
    return next((i for i, row in top if keys <= set(map(key, row))), None)


def missing_columns(path: Path, rows: Iterable[Iterable[str]], wanted: Sequence[str]) -> ValueError:
    """The error for a file without the header, given its top rows in every way of reading them."""
    keys = set(map(key, wanted))
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    found = max(filled, key=lambda row: (len(keys & set(map(key, row))), len(row) > 1), default=[])
    missing = [name for name in wanted if key(name) not in map(key, found)]
    advice = "Choose among them with " + ("`text` and `labels`." if wanted[1:] else "`text`.")
    if any("," in name for name in missing):
        advice += " Give each name apart, with no commas between them."
    if len(missing) == len(wanted):
        advice += " If those are data, the file has no header: add a first row of column names."
    shown = [cell[:40] for cell in found[:30]]
    cause = f"The columns found are {shown}. {advice}" if found else "It is empty."
    return ValueError(f"{path.name} has no column {missing}. {cause}")


def as_table(rows: list[list[str]], header: list[str], numbers: Iterable[int]) -> pd.DataFrame:
    """Rows as wide as their header, indexed by their numbers in the file."""
    index = pd.Index(numbers, dtype=int, name="row")
    return pd.DataFrame(rows, index, pd.Index(header, dtype=object), dtype=object)
