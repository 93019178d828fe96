"""The three kinds of label, as the commands meet them: plain classes, tags and ratings."""

import ast
import contextlib
from argparse import Namespace
from typing import Any

import pandas as pd

from bayestext.classifier import RatingClassifier, TagClassifier, TextClassifier, _storage
from bayestext.corpus._doubts import look

# The flags, and the command, that make no sense for a kind.
NOT_FOR_TAGS = {
    "ordered": "tags have no order",
    "raters": "raters are modelled only for ratings",
    "parent_labels": "tags have no parents",
    "max_error": "a route needs one label a text. Use each tag's probability",
    "calibration": "a route needs one label a text. Use each tag's probability",
    "top": "every tag's probability is given anyway",
}
NOT_FOR_RATINGS = {
    "parent_labels": "ratings have no parents",
    "unlabelled": "their model learns nothing from texts with no rating",
}


def load(args: Namespace) -> None:
    """Load the model, whatever its kind, and set the flags that it was trained with."""
    kinds = {kind._format: kind for kind in (TagClassifier, RatingClassifier)}
    kind = kinds.get(_storage.read(args.model)[0]["format"], TextClassifier)
    args.model = model = kind.load(args.model, args.encoder)
    args.tags = model._checks.get("separator", ";") if kind is TagClassifier else None
    args.ordered = list(map(str, model.classes_)) if kind is RatingClassifier else None


def new_model(args: Namespace) -> Any:
    if args.tags:
        return TagClassifier(args.encoder, random_state=args.seed)
    if args.ordered is not None:
        return RatingClassifier(args.encoder, random_state=args.seed)
    return TextClassifier(args.encoder, parent_labels=args.parent_labels, random_state=args.seed)


def refuse_misfits(args: Namespace) -> None:
    """Name any flag that does not suit the kind of label."""
    rated = args.ordered is not None
    if args.tags and args.command == "suggest":
        raise ValueError("suggest is not for tags: it needs one label a text. Tag a random sample.")
    if getattr(args, "raters", None) and not (rated or args.tags):
        raise ValueError("`raters` needs `ordered`: raters are modelled only for ratings.")
    if rated and not args.tags and len(args.labels) > 1:
        raise ValueError(
            "Ratings take one column of `labels`. If each column is a rater's, give every rating "
            "a row of its own, and name the column that says whose it is with `raters`."
        )
    kind, misfits = ("tags", NOT_FOR_TAGS) if args.tags else ("ratings", NOT_FOR_RATINGS)
    for flag, reason in misfits.items() if args.tags or rated else ():
        if getattr(args, flag, None) not in (None, False):
            raise ValueError(f"`{flag}` is not for {kind}: {reason}.")


def as_tags(cells: pd.DataFrame, separator: str) -> pd.Series:
    """Each row's tags: all that its cells list or, if those hold only 0 and 1, their headings."""
    if cells.isin(["", "0", "1"]).all(axis=None):
        rows = [cells.columns[row == "1"].tolist() for row in cells.to_numpy()]
    else:
        rows = [[tag for cell in row for tag in _split(cell, separator)] for row in cells.values]
    return pd.Series([list(dict.fromkeys(row)) for row in rows], cells.index, dtype=object)


def _split(cell: str, separator: str) -> list[str]:
    parts = cell.split(separator)
    if cell.startswith("["):  # a list, as JSON and pandas write it
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parts = list(map(str, ast.literal_eval(cell)))
    return [part.strip() for part in parts if part.strip()]


def as_levels(cells: pd.Series, scale: list[str]) -> pd.Series:
    """The ratings, spelled as in the scale or, with none, as they first come: "Low" is "low"."""
    if len(set(map(look, scale))) < len(scale):
        raise ValueError(f"`ordered` lists a level twice: {scale}.")
    levels = cells.map({cell: look(cell) for cell in set(cells)})
    if not scale:
        if pd.to_numeric(levels, errors="coerce").isna().any():
            raise ValueError(
                f"The ratings {cells.unique()[:8].tolist()} are not all numbers. List the levels "
                "after `ordered`, from lowest to highest."
            )
        return cells.groupby(levels).transform("first")
    levels = levels.map({look(level): level for level in scale})
    if len(outside := cells[levels.isna()]):
        raise ValueError(
            f"Row {outside.index[0]} has the rating {outside.iloc[0]!r}, which is outside the "
            f"scale {scale}. Mend it, or empty the cell to leave the row out."
        )
    return levels
