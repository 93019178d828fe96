"""Read a table in any of the formats, with every cell as it was typed."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd

from bayestext.corpus import _cells as cells
from bayestext.corpus._delimited import read_delimited
from bayestext.corpus._records import FASTTEXT_PREFIX, read_fasttext, read_json_lines
from bayestext.corpus._workbook import read_workbook


def _lines(path: Path, encoding: str) -> Callable[[], Iterator[str]]:
    """A function that goes through a text file's lines, as often as it is called."""
    content = path.read_bytes()

    def lines() -> Iterator[str]:
        file = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        return chain([file.readline().removeprefix("\ufeff")], file)

    try:
        has_nul = any("\0" in line for line in lines())
    except (UnicodeError, LookupError):
        raise ValueError(
            f"{path.name} is not {encoding} text. Name its `encoding`, such as encoding='cp1252' "
            "or encoding='utf-16', or save it as UTF-8."
        ) from None
    if has_nul:
        raise ValueError(
            f"{path.name} holds NUL characters. If its `encoding` is UTF-16, say so: "
            "encoding='utf-16'. Otherwise remove them."
        )
    return lines


def read_table(
    path: Path, wanted: Sequence[str], encoding: str = "utf-8", sheet: str | None = None
) -> pd.DataFrame:
    """Every row and column under the header that has the wanted names, by row number."""
    if len(set(map(cells.key, wanted))) < len(wanted):
        raise ValueError(f"`text` and `labels` must name different columns, not {wanted}.")
    cells.check_bytes(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, wanted, sheet)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".zip", ".gz"):
        raise ValueError(f"Cannot read {path.suffix} files; save {path.name} as xlsx or CSV.")
    lines = _lines(path, encoding)
    first = next(filter(str.strip, lines()), "").lstrip()
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\[?\s*\{\s*"', first):
        return read_json_lines(path, lines(), wanted)
    if first.startswith(FASTTEXT_PREFIX):
        return read_fasttext(path, lines(), wanted)
    return read_delimited(path, lines, wanted)


def _tidy(cell: str) -> str:
    if isinstance(cell, cells.Typed):
        return "" if isinstance(cell.value, str) else str(cell)  # an error code, such as #N/A
    return cell.replace("\r\n", "\n").replace("\r", "\n").strip()


def select(table: pd.DataFrame, wanted: Sequence[str], path: Path) -> pd.DataFrame:
    """The wanted columns under the names given, less the spaces around each cell."""
    names = list(map(cells.key, table.columns))
    if repeated := [name for name in wanted if names.count(cells.key(name)) > 1]:
        raise ValueError(f"{path.name} has more than one column named {repeated}; rename one.")
    columns = table.iloc[:, [names.index(cells.key(name)) for name in wanted]]
    return columns.map(_tidy).set_axis(list(wanted), axis=1)
