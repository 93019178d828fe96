"""Warnings about labels that are kept as they were typed, but are probably not meant so."""

import re
from collections.abc import Iterator
from decimal import Decimal

import pandas as pd

from bayestext.corpus._cells import key, listed

TINY = 2  # the most rows of a tiny class
STANDS_OUT = 4  # how many times larger a typical row's class must be
NAMED = 6  # the most tiny classes that a warning names
LIST_MARKS = ",;|#+\n"  # these join tags, and unlike "/" or a space, seldom a path or a phrase


def look(label: str) -> str:
    """What is left of a label at a glance. It tells C++ from C#, and 1.1 from 11."""
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?", label):
        return str(Decimal(label.replace(",", ".")).normalize())
    bare = re.sub(r"(?<=[^\W\d])[ _\u2010-\u2015-]+(?=\w)", "", key(label))  # gaps between words
    bare = re.sub(r"(?<=\W) | (?=\W)", "", bare)  # spaces beside punctuation
    return bare.replace("\u2019", "'").strip(".,;:!?'\"。、“”") or label


def _joined(labels: list[str]) -> list[str]:
    """The labels that some separator splits into two or more names that are used by themselves."""
    joined = set()
    for separator in set(re.findall(r"[^\w.]", "".join(labels))):
        split = [[part.strip(" #[]'\"") for part in x.lower().split(separator)] for x in labels]
        tags = {parts[0] for parts in split if len(parts) == 1 or separator in LIST_MARKS} - {""}
        joined |= {x for x, parts in zip(labels, split, strict=True) if len(tags & set(parts)) > 1}
    return sorted(joined)


def _tiny(labels: pd.DataFrame) -> list[str]:
    """The classes that are far smaller than is usual in this file, each with its rows."""
    classes = pd.Series([" / ".join(filter(None, row)) for row in labels.to_numpy()], labels.index)
    sizes = classes.map(classes.value_counts())
    tiny = classes[sizes <= min(TINY, sizes.median() / STANDS_OUT)]
    if classes[sizes <= TINY].nunique() > max(NAMED, classes.nunique() / 2):
        return []  # a file with few labels a class
    groups = tiny.groupby(tiny, sort=False)
    return [f"{name[:50]!r} (row {listed(list(rows.index))})" for name, rows in groups]


def doubts(labels: pd.DataFrame, file: str) -> Iterator[str]:
    """A message for each sign that some classes are slips, given a column for each level."""
    for name, column in labels.items():
        spellings = column.drop_duplicates()
        if alike := spellings[spellings.map(look).duplicated(keep=False)].tolist():
            yield (
                f"In column {name!r} of {file}, the labels {sorted(alike, key=look)[:20]} differ "
                "only in case, spacing, punctuation or the form of a letter or number. They look "
                "alike, but are kept as separate classes."
            )
        if joined := _joined(spellings.tolist()):
            yield (
                f"In column {name!r} of {file}, labels such as {joined[:3]} look like several tags "
                "a text. Each combination becomes a class of its own. To learn each tag by itself, "
                "give their separator as `tags` to the train command, or use TagClassifier."
            )
    if tiny := _tiny(labels):
        yield (
            f"{file} has tiny classes, which may be misspellings or stray headers: "
            f"{listed(tiny, NAMED)}."
        )
