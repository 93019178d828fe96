"""Read CSV and TSV files."""

import csv
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from bayestext.corpus import _cells as cells

SEPARATORS = ",;\t|"


def _split(line: str, separator: str) -> list[str]:
    """A line's cells, with any quotation marks taken as part of the text."""
    return line.rstrip("\r\n").split(separator)


def _records(
    path: Path, lines: Iterator[str], separator: str, width: int, spaced: bool
) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, and the lines that it took.

    Many programs write TSV with no quoting at all, and people type CSV so. Where quotation marks
    make no sense as quoting, but the line has the right cells without it, it is read as typed.
    """
    pending: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := (pending.popleft() if pending else next(lines, "")):
            taken.append(line)
            yield line

    tabs = separator == "\t" and width > 1
    for number in range(1, cells.MAX_BYTES):
        taken = []
        try:
            reader = csv.reader(feed(), delimiter=separator, skipinitialspace=spaced, strict=True)
            row = next(reader, None)
        except csv.Error as error:
            row = _split(taken[0], separator)
            paired = len(row) == width and not any(cell.count('"') % 2 for cell in row)
            if not (tabs or paired or width == 1):
                raise ValueError(
                    f"{path.name} has an unbalanced quotation mark in row {number} ({error}). Put "
                    'the whole cell in quotes, and double each " inside it.'
                ) from None
        else:
            if row is None:
                return
            tabbed = (line.count("\t") == width - 1 for line in taken if line.strip())
            if not (tabs and taken[1:] and all(tabbed)):
                yield row, taken
                continue
            row = _split(taken[0], separator)
            warnings.warn(
                f"The quotation mark in row {number} of {path.name} is read as part of the text: "
                f"as quoting, it would join {len(taken)} lines that each look like a row.",
                stacklevel=5,
            )
        pending.extendleft(reversed(taken[1:]))
        yield row, taken[:1]


def _warn_of_swallowed_rows(
    path: Path, table: pd.DataFrame, spans: dict[int, list[str]], separator: str
) -> None:
    """Name the quoted cells whose first and last lines both hold a value of one other column."""
    ends = {n: (_split(ls[0], separator), _split(ls[-1], separator)) for n, ls in spans.items()}
    ends = {n: pair for n, pair in ends.items() if len(pair[0]) == len(pair[1]) == table.shape[1]}
    known = [set(column) - {""} for _, column in table.items()] if ends else []
    if rows := [
        n for n, pair in ends.items() if any(map(set.issuperset, known, zip(*pair, strict=True)))
    ]:
        warnings.warn(
            f"In row(s) {rows[:20]} of {path.name}, quotation marks join several lines that look "
            'like rows. If they are, put each text in quotes, and double each " inside it.',
            stacklevel=5,
        )


def read_delimited(
    path: Path, lines: Callable[[], Iterator[str]], wanted: Sequence[str]
) -> pd.DataFrame:
    """The rows under the header, split at whichever separator reveals it."""
    # pandas needs the number of columns beforehand, and a title row hides it; csv does not.
    csv.field_size_limit(max(csv.field_size_limit(), cells.MAX_BYTES))
    seen = []
    for separator in "\t" * (path.suffix.lower() == ".tsv") + SEPARATORS:
        top = list(
            islice(csv.reader(islice(lines(), 1000), delimiter=separator), cells.HEADER_ROWS)
        )
        if (start := cells.find_header(top, wanted)) is not None:
            break
        seen += top
    else:
        raise cells.missing_columns(path, seen, wanted)

    header, width = top[start], len(top[start])
    if spaced := width > 1 and all(name.startswith(" ") for name in header[1:]):  # a, b, c
        header = [name.lstrip(" ") for name in header]
    rows, spans = [], {}
    records = enumerate(_records(path, lines(), separator, width, spaced), 1)
    first, end = (
        next((n + 1 for n, (row, _) in records if cells.find_header([row], wanted) == 0), 0),
        0,
    )
    for number, (row, taken) in records:
        if width == 1:  # with one column there is nothing to separate
            row = [separator.join(row)]
        if "".join(row[width:]).strip():
            raise ValueError(
                f"Row {number} of {path.name} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around any text that holds {separator!r}."
            )
        cells.check_cells(path, number, width)
        rows.append(row[:width] + [""] * (width - len(row)))
        if taken[0].strip("\r\n"):
            end = len(rows)  # empty lines at the end of a file are not rows
        if taken[1:] and width > 1:
            spans[number] = [taken[0], taken[-1]]
    if not first:
        raise ValueError(f"{path.name} has an unbalanced quotation mark in its header.")
    table = cells.as_table(rows[:end], header, range(first, first + end))
    _warn_of_swallowed_rows(path, table, spans, separator)
    return table
