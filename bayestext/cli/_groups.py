"""A column of groups as people type them, in the order in which people expect them."""

import re

import pandas as pd

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
BLANK = "(blank)"
MOST_DAYS = 31  # more dates than this are grouped by month


def as_groups(cells: pd.Series) -> pd.Series:
    """The cells as ordered categories. A blank is a group too, and times become days or months."""
    if cells[cells != ""].str.match(r"\d{4}-\d\d-\d\d($|[ T])").all():
        cells = cells.str[:10]
        cells = cells.str[:7] if cells.nunique() > MOST_DAYS else cells
    # "North" and "north " are one group, under the spelling that comes first.
    cells = cells.groupby(cells.str.casefold().str.split().str.join(" ")).transform("first")
    names = sorted(set(cells) - {""}, key=_natural)
    names.sort(key=_date if are_times(names) else _natural)
    if (cells == "").any():
        names.append(BLANK)
    return cells.replace("", BLANK).astype(pd.CategoricalDtype(dict.fromkeys(names), ordered=True))


def are_times(names: list[str]) -> bool:
    """Whether the names are all like 2025, 2025-03, March, Mar 25 or Q1 2025."""
    parts = [_date(name)[1] for name in names]
    dated = any(_date(name)[0] or re.search(r"[^\W\d]", name) for name in names)
    return dated and all(part and None not in part for part in parts)


def _date(name: str) -> tuple[list[int], list[int | None]]:
    """The year, and then every part as a number, or as None if it is no part of a date."""
    numbers = re.findall(r"\d+", name)
    words = set(re.findall(r"[^\W\d_]+", name.casefold())) - {"q", "w", "week", "h"}
    months = [next((m for m in range(12) if _abbreviates(w, MONTHS[m])), None) for w in words]
    # Beside the name of a month or a quarter, a last number of two digits is a year too.
    year = re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)|(?<=[a-z][-' ])\d\d$", name.casefold())
    return list(map(int, year)), [*months, *map(int, numbers)]


def _abbreviates(word: str, month: str) -> bool:
    return len(word) >= 3 and month.startswith(word)


def _natural(name: str) -> list:
    """A key by which "Store 2" comes before "store 10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]
