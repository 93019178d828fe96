"""Read a spreadsheet of labelled texts, and write one of predictions."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bayestext.corpus._cells import key
from bayestext.corpus._read import read_table, select
from bayestext.corpus._write import like_a_formula, write

__all__ = ["read_corpus", "write_table"]


def _look(label: str) -> str:
    """What is left of a label at a glance. It tells C++ from C#, and 1.1 from 11."""
    joined = re.sub(r"(?<=[^\W\d])[ _\u2010-\u2015-]+(?=\w)|(?<=\W) | (?=\W)", "", key(label))
    return joined.replace("\u2019", "'").strip(".,;:!?'\"。、“”") or label


def _usable_rows(corpus: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows that have a text and an unbroken path, with a warning that names the others."""
    filled = (corpus != "").to_numpy(dtype=bool)
    complete = filled[:, :2].all(axis=1) & (filled[:, :-1] >= filled[:, 1:]).all(axis=1)
    repeats = corpus.map(key) == list(map(key, corpus.columns))
    problems = {
        "lack a text or a label": ~complete,
        "repeat the header": repeats.all(axis=1).to_numpy(),
    }
    keep = ~np.any(list(problems.values()), axis=0)
    if not keep.any():
        raise ValueError(f"{path.name} has no row with both a text and a label under its header.")
    for problem, found in problems.items():
        if rows := corpus.index[found].tolist():
            listed = ", ".join(map(str, rows[:20])) + ", ..." * (len(rows) > 20)
            message = f"Left out {len(rows)} row(s) of {path.name} that {problem}: {listed}."
            warnings.warn(message, stacklevel=3)
    return corpus[keep].astype(str)


def read_corpus(
    path: str | Path,
    text: str = "text",
    labels: str | Sequence[str] = "label",
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, xlsx, JSON Lines or fastText file.

    The header may be any of the first 50 rows, in any letter case, and the separator a comma,
    semicolon, tab or bar. Every cell is read as text, less the spaces around it. Blank rows are
    skipped. A row that lacks its text or its label is left out with a warning that names it.
    Labels that look alike, such as "billing" and "Billing.", are kept apart, with a warning. The
    limits are 500 MB, unpacked, and 100 million cells.

    In a workbook, cells that are merged downwards give their value to each row. A number keeps
    the zeros that it is shown with, as in 01 and 1.10, but no other formatting: 5% is "0.05". A
    date is read as "2025-12-31", a formula as its last result, and an error such as #N/A as blank.

    Parameters
    ----------
    path
        The file.
    text
        The name of the column of texts.
    labels
        The name of the column of labels; several, from the top level down, for a taxonomy; or
        an empty list for unlabelled texts. A path may stop early, and is then padded with "".
    encoding
        The encoding of any file but a workbook.
    sheet
        The sheet of a workbook, needed only if several have these columns.

    Returns
    -------
    corpus
        The columns asked for, under the names given, indexed by the row's number in the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "notes.csv")
    ...     _ = path.write_text("Text;Label\\nSalt, 1 kg;01\\n")
    ...     read_corpus(path).to_dict("index")
    {2: {'text': 'Salt, 1 kg', 'label': '01'}}
    """
    path = Path(path).expanduser()
    wanted = [text, *([labels] if isinstance(labels, str) else labels)]
    table = read_table(path, wanted, encoding, sheet)
    table = table.loc[[any(map(str.strip, row)) for row in table.to_numpy()]]
    corpus = _usable_rows(select(table, wanted, path), path)
    for column in wanted[1:]:
        spellings = corpus[column].drop_duplicates()
        if alike := spellings[spellings.map(_look).duplicated(keep=False)].tolist():
            warnings.warn(
                f"In column {column!r} of {path.name}, the labels {sorted(alike, key=_look)[:20]} "
                "differ only in case, spacing, punctuation or the form of a letter. They look "
                "alike, but are kept as separate classes.",
                stacklevel=2,
            )
    return corpus


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table, without its index, so that a spreadsheet shows each text as text.

    In an xlsx file every text is stored unchanged, as a text cell. What the format cannot hold is
    refused: over 1,048,575 rows, over 32,767 characters in a cell, control characters, and time
    zones. CSV and TSV have no cell types, so a text that begins with ``=``, ``+``, ``-`` or ``@``
    gets a leading apostrophe there. An existing file is untouched until the new one is complete.
    """
    write(table, Path(path).expanduser(), like_a_formula)
