"""Read a spreadsheet of labelled texts, and write one of predictions."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayestext.corpus._cells import key, listed
from bayestext.corpus._doubts import doubts
from bayestext.corpus._read import as_names, read_table, select
from bayestext.corpus._write import like_a_formula, write

__all__ = ["read_corpus", "write_table"]


def usable_rows(
    table: pd.DataFrame, texts: list[str], labels: list[str], path: Path, need_labels: bool = True
) -> pd.DataFrame:
    """The rows that have a text and an unbroken path, with a warning that names the others."""
    table = table.loc[[any(map(str.strip, row)) for row in table.to_numpy()]]
    corpus = select(table, texts + labels, path)
    filled = corpus != ""
    steps = filled[labels].to_numpy(dtype=bool)
    unbroken = steps[:, :1].all(axis=1) & (steps[:, :-1] >= steps[:, 1:]).all(axis=1)
    unbroken |= not need_labels
    repeats = corpus.map(key) == list(map(key, corpus.columns))
    problems = {
        "lack a text or a label": ~(filled[texts].any(axis=1) & unbroken),
        "repeat the header": repeats.all(axis=1),
    }
    for name, column in table.items():  # an annotation tool's verdict on each label
        if labels and key(name) == "answer" and "answer" not in map(key, corpus.columns):
            problems["have the answer reject or ignore"] = column.isin(["reject", "ignore"])
    unusable = pd.DataFrame(problems).any(axis=1)
    for problem, found in problems.items():
        if rows := corpus.index[found].tolist():
            message = f"Left out {len(rows)} row(s) of {path.name} that {problem}: {listed(rows)}."
            warnings.warn(message, stacklevel=3)
    if unusable.all():
        raise ValueError(f"{path.name} has no row with both a text and a label under its header.")
    return corpus[~unusable].astype(str)


def read_corpus(
    path: str | Path,
    text: str | Sequence[str] = "text",
    labels: str | Sequence[str] = "label",
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, xlsx, JSON Lines or fastText file.

    The header may be any of the first 50 rows, in any letter case, and the separator a comma,
    semicolon, tab or bar. Every cell is read as text, less the spaces around it. Blank rows are
    skipped. The limits are 500 MB, unpacked, and 100 million cells.

    A row is left out, with a warning that names it, if it lacks its text or its label, or if its
    column "answer" says "reject" or "ignore", as in Prodigy's files. Doubtful labels are kept,
    with a warning: those that look alike ("billing" and "Billing.", 1 and 1.0), joined tags
    ("billing;delivery"), and classes of one or two rows among much larger ones.

    In a workbook, cells that are merged downwards give their value to each row. A number keeps
    the zeros that it is shown with, as in 01 and 1.10, but no other formatting: 5% is "0.05". A
    date is read as "2025-12-31", a formula as its last result, and an error such as #N/A as blank.

    Parameters
    ----------
    path
        The file.
    text
        The name of the column of texts, or several names. A row needs only one of them filled.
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
    texts, labels = as_names(text), as_names(labels)
    table = read_table(path, texts, labels, encoding, sheet)
    corpus = usable_rows(table, texts, labels, path)
    for message in doubts(corpus[labels], path.name):
        warnings.warn(message, stacklevel=2)
    return corpus


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table, without its index, so that a spreadsheet shows each text as text.

    In an xlsx file every text is stored unchanged, as a text cell. What the format cannot hold is
    refused: over 1,048,575 rows, over 32,767 characters in a cell, and time zones. CSV and TSV
    have no cell types, so a text that begins with ``=``, ``+``, ``-`` or ``@`` gets a leading
    apostrophe there. An existing file is untouched until the new one is complete.
    """
    write(table, Path(path).expanduser(), like_a_formula)
