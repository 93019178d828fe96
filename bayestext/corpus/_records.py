"""Read the formats that have a record a line, and no header: JSON Lines and fastText's."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayestext.corpus import _cells as cells

FASTTEXT_PREFIX = "__label__"


def _cell(value: Any, typed: Any) -> str:
    """A JSON value as text. ``typed`` is the same with its decimals unparsed: 1.10, not 1.1."""
    if value is None or value != value:  # Python writes a missing value as NaN
        return ""
    if isinstance(value, int | float):
        return cells.Typed(typed if isinstance(typed, str) else json.dumps(value), value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_json_lines(path: Path, lines: Iterable[str], wanted: Sequence[str]) -> pd.DataFrame:
    """A row for each object, and a column for each name that any of them has."""
    keys, records = set(map(cells.key, wanted)), {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record, typed = json.loads(line), json.loads(line, parse_float=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ValueError(
                f"Line {number} of {path.name} is not one whole JSON object. JSON is read only as "
                'JSON Lines, with a record such as {"text": "...", "label": "..."} on each line.'
            )
        for name, value in record.items():
            if isinstance(value, list | dict) and cells.key(name) in keys:
                raise ValueError(
                    f"In line {number} of {path.name}, {name!r} holds several values. Give a text "
                    "one label, and each level of a taxonomy a field of its own."
                )
        records[number] = {name: _cell(value, typed[name]) for name, value in record.items()}
    header = list(dict.fromkeys(name for record in records.values() for name in record))
    if cells.find_header([header], wanted) is None:
        raise cells.missing_columns(path, [header], wanted)
    cells.check_cells(path, len(records), len(header))
    rows = [[record.get(name, "") for name in header] for record in records.values()]
    return cells.as_table(rows, header, list(records))


def read_fasttext(path: Path, lines: Iterable[str], wanted: Sequence[str]) -> pd.DataFrame:
    """The columns ``label`` and ``text``, from lines such as ``__label__tea how long to steep``."""
    header, rows = ["label", "text"], {}
    if cells.find_header([header], wanted) is None:
        raise cells.missing_columns(path, [header], wanted)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        label, text = "", line.strip()
        if text.startswith(FASTTEXT_PREFIX):
            label, text = [*text.split(maxsplit=1), ""][:2]
        if FASTTEXT_PREFIX in text:
            raise ValueError(
                f"Line {number} of {path.name} has several fastText labels, or one after its "
                "text. Give each text one label, at the start of its line."
            )
        rows[number] = [label.removeprefix(FASTTEXT_PREFIX), text]
    return cells.as_table(list(rows.values()), header, list(rows))
