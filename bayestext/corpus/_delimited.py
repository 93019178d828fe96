"""Read CSV and TSV files."""

import csv
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from bayestext._support.progress import progress_bar
from bayestext.corpus._cells import HEADER_ROWS, Wanted, as_table, check_cells, lacking, no_header

QUOTING = 'put the whole cell in quotes, and double each " inside it'


def _find_header(path: Path, lines: list[str], wanted: Wanted) -> tuple[list[str], str, int, int]:
    """The header, the separator that reveals it, its row's number, and that of its last line."""
    seen = []
    for separator in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
        reader = csv.reader(lines, delimiter=separator)
        for number, row in enumerate(islice(reader, HEADER_ROWS), 1):
            if not lacking(row, wanted):
                return row, separator, number, reader.line_num
            seen.append(row)
    raise no_header(path, seen, wanted)


def _records(
    path: Path, lines: list[str], first: int, separator: str, width: int, spaced: bool
) -> Iterator[tuple[int, list[str], list[list[str]]]]:
    """Each row's number, its cells, and its lines split with no regard to quotation marks.

    Many programs write TSV with no quoting, and people type CSV so. A line that is not valid CSV
    is therefore read as typed, unless it may be the start of a quoted cell that never ends.
    """
    number, start = first, 0
    tabs = separator == "\t" and width > 1
    while start < len(lines):
        rest = (lines[position] for position in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=spaced, strict=True)
        try:
            row, n_lines = next(reader), reader.line_num
        except csv.Error:
            row, n_lines = lines[start].rstrip("\r\n").split(separator), 1
            paired = len(row) == width and all(cell.count('"') % 2 == 0 for cell in row)
            if not (paired or tabs or width == 1):
                raise ValueError(
                    f"{path.name} has an unbalanced quotation mark in row {number}: {QUOTING}."
                ) from None
        typed = [line.rstrip("\r\n").split(separator) for line in lines[start : start + n_lines]]
        if tabs and n_lines > 1 and all(len(cells) == width for cells in typed if any(cells)):
            warnings.warn(
                f"The quotation mark in row {number} of {path.name} is read as part of the text: "
                f"as quoting, it would join {n_lines} lines that each look like a row.",
                stacklevel=6,
            )
            row, typed = typed[0], typed[:1]
        yield number, row, typed
        number, start = number + 1, start + len(typed)


def read_delimited(path: Path, lines: list[str], wanted: Wanted) -> pd.DataFrame:
    """The rows under the header, split at whichever separator reveals it."""
    # pandas needs the number of columns beforehand, and a title row hides it; csv does not.
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    header, separator, header_row, header_line = _find_header(path, lines, wanted)
    width = len(header)
    spaced = width > 1 and all(name.startswith(" ") for name in header[1:])  # a, b, c
    if spaced:
        header = [name.lstrip(" ") for name in header]

    rows, ends = {}, {}
    records = _records(path, lines[header_line:], header_row + 1, separator, width, spaced)
    for number, row, typed in progress_bar(f"Reading {path.name}", records):
        if width == 1:  # with one column there is nothing to separate
            row = [separator.join(row)]
        elif "".join(row[width:]).strip():
            raise ValueError(
                f"Row {number} of {path.name} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around any text that holds {separator!r}."
            )
        elif len(typed) > 1 and len(typed[0]) == len(typed[-1]) == width:
            ends[number] = typed[0], typed[-1]
        check_cells(path, number, width)
        rows[number] = row[:width] + [""] * (width - len(row))

    # A quoted cell may have swallowed rows if its first and last lines both hold, say, a label.
    swallowing = set()
    for column in range(width):
        known = {row[column] for row in rows.values()} - {""}
        swallowing |= {n for n, (top, end) in ends.items() if {top[column], end[column]} <= known}
    if swallowing:
        warnings.warn(
            f"In row(s) {sorted(swallowing)[:20]} of {path.name}, quotation marks join several "
            f"lines that look like rows. If they are, {QUOTING}.",
            stacklevel=4,
        )
    return as_table(rows, header)
