"""Read what a command is given: its model, its texts and its labels."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._core.labels import beginnings
from bayestext._support.replace import writable
from bayestext.cli import _kinds
from bayestext.corpus import usable_rows
from bayestext.corpus._cells import key
from bayestext.corpus._doubts import doubts, look
from bayestext.corpus._read import as_names, read_table, select
from bayestext.corpus._write import check_format
from bayestext.decisions._validation import BY_HAND, BY_MODEL, MARKS
from bayestext.labelling import joined, path_name, read_texts
from bayestext.taxonomy import trim_paths

MARK, RATER = 0, 1  # columns of our own, beside a user's, whose names are texts


class Rows(NamedTuple):
    """Labelled rows, under their numbers in the file."""

    texts: pd.Series
    y: pd.Series | pd.DataFrame
    marks: NDArray  # how each was picked: one of ``MARKS``, or ""

    def take(self, which: NDArray) -> "Rows":
        return Rows(self.texts.iloc[which], self.y.iloc[which], self.marks[which])


def settle(args: Namespace) -> None:
    """Check the files, load the model, and fill in the columns that no flag has named."""
    _check_files(args)
    if "model" in args:
        _kinds.load(args)
        args.text = args.text or args.model.text_name_
        args.labels = args.labels or args.model.label_names_
    args.text, args.labels = as_names(args.text or "text"), as_names(args.labels or "label")
    _kinds.refuse_misfits(args)


def _check_files(args: Namespace) -> None:
    """Refuse, before any work, a missing input, or an output that cannot or must not be written."""
    inputs = {p: n for n, p in vars(args).items() if isinstance(p, Path) and n != "output"}
    inputs |= dict.fromkeys(args.files, "file")
    for path, name in inputs.items():
        if path.is_dir() or not path.exists():
            argument = name.upper() if name in ("file", "model") else f"`{name}`"
            raise ValueError(f"There is no file {path}; check the {argument} argument.")
    if args.output is None:
        return
    with about("output"):
        if writable(args.output).exists() and any(map(args.output.samefile, inputs)):
            raise ValueError(
                f"{args.output} is an input, and is never overwritten. Use a new name."
            )
        suffix = args.output.suffix.lower()
        if args.command == "report":
            if suffix not in (".html", ".htm"):
                raise ValueError("a report is a web page. Give it a name such as report.html.")
        elif args.command != "train":
            check_format(args.output)
        elif suffix in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl"):
            raise ValueError("a model is not a table. Give it a name such as tickets.model.")


@contextmanager
def about(flag: str) -> Iterator[None]:
    """Name the flag in any error about its file."""
    try:
        yield
    except (ValueError, OSError) as error:
        message = str(error).replace("choose one with `sheet`", "save the right one by itself")
        flag = "-o/--output" if flag == "output" else f"`{flag}`"
        raise ValueError(f"{flag}: {message}") from error


def _labels(table: pd.DataFrame) -> list:
    """The label, or the path, of each row."""
    return table.iloc[:, 0].tolist() if table.shape[1] == 1 else trim_paths(table)


def column(table: pd.DataFrame, flag: str, args: Namespace) -> pd.Series:
    """The column that a flag names."""
    name = getattr(args, flag)
    if key(name) not in map(key, table.columns):
        raise ValueError(f"`{flag}` must name one of the columns {table.columns.tolist()[:30]}.")
    return select(table, [name], args.file)[name]


def _read_file(path: Path, args: Namespace, sheet: str | None, raters: bool) -> pd.DataFrame:
    """A file's usable rows, as ``read_corpus`` gives them, with the columns MARK and RATER."""
    table = read_table(path, args.text, args.labels, args.encoding, sheet, bool(args.tags))
    part = usable_rows(table, args.text, args.labels, path, need_labels=not args.tags)
    table = table.loc[part.index]
    # Rows that were pasted under others may have their marks under any heading, or none.
    own = set(map(key, args.text + args.labels))
    others = table.loc[:, [key(name) not in own for name in table.columns]].to_numpy()
    found = ({cell.strip().casefold() for cell in row}.intersection(MARKS) for row in others)
    part[MARK] = [max(marks, key=MARKS.index, default="") for marks in found]
    if raters:
        part[RATER] = column(table, "raters", args)
    return part


def _read(
    paths: list[Path], args: Namespace, sheet: str | None = None, raters: bool = False
) -> tuple[Rows, pd.Series | None]:
    """The usable rows of some files, and perhaps their raters."""
    parts = [_read_file(path, args, sheet, raters) for path in paths]
    for path, part in zip(paths, parts, strict=True) if len(paths) > 1 else ():
        part.index = [f"{row} of {path.name}" for row in part.index]
    corpus = pd.concat(parts)
    y = doubted = corpus[args.labels]
    if args.tags:
        y = _kinds.as_tags(y, args.tags)
        doubted = y.explode().dropna().to_frame(args.labels[0])
    elif args.ordered is not None:
        y, doubted = _kinds.as_levels(y[args.labels[0]], args.ordered), y[:0]
    elif len(args.labels) == 1:
        y = y[args.labels[0]]
    for message in doubts(doubted, " and ".join(p.name for p in paths)) if len(doubted) else ():
        warnings.warn(message, stacklevel=2)
    return Rows(joined(corpus[args.text]), y, corpus[MARK].to_numpy(object)), corpus.get(RATER)


def labelled(path: Path, args: Namespace) -> tuple[pd.Series, list]:
    """A random sample's texts and labels. A class that is a number is known by its spelling."""
    if args.ordered is not None:
        args.ordered = list(map(str, args.model.classes_))
    rows = _read([path], args)[0]
    chosen = np.isin(rows.marks, [BY_MODEL, BY_HAND])
    if chosen.all():
        raise ValueError(f"No row of {path.name} was picked at random, as these must be.")
    if chosen.any():
        message = f"Left out {chosen.sum():,} row(s) of {path.name} that were not picked at random."
        warnings.warn(message, stacklevel=2)
    rows, classes = rows.take(~chosen), {path_name(c): c for c in args.model.descriptions_}
    if args.tags:
        labels = [[classes.get(tag, tag) for tag in row] for row in rows.y]
    else:
        labels = [classes.get(path_name(label), label) for label in _labels(pd.DataFrame(rows.y))]
    if set(chain(*labels) if args.tags else labels).isdisjoint(classes.values()):
        raise ValueError(
            f"No label in {path.name} is one of the model's, such as {next(iter(classes))!r}. "
            "Name the columns that hold them with `labels`."
        )
    return rows.texts, labels


def to_learn(args: Namespace) -> tuple[Any, Rows, dict[str, Any]]:
    """A new model, its rows, and the other arguments of its fit."""
    extras: dict[str, Any] = {"classes": _read_classes(args)} if args.classes else {}
    if args.ordered == []:
        args.ordered = list(extras.get("classes", []))
    if args.files:
        rows, raters = _read(args.files, args, args.sheet, bool(args.raters))
    elif args.classes and args.ordered is None:
        empty = pd.DataFrame(columns=args.text + args.labels, dtype=object)
        y = empty[args.labels if len(args.labels) > 1 and not args.tags else args.labels[0]]
        rows, raters = Rows(joined(empty[args.text]), y, np.array([])), None
    else:
        other = "" if args.ordered is not None else ", or give `classes`"
        raise ValueError(f"Give a FILE of labelled texts straight after train{other}.")
    _check_labels(rows.y, extras.get("classes"), args)
    if args.ordered is not None:
        scale = args.ordered or sorted(set(rows.y), key=lambda level: float(look(level)))
        extras["classes"] = {level: extras.get("classes", {}).get(level, "") for level in scale}
    if raters is not None:
        if (raters == "").any():
            raise ValueError(f"Row {(raters == '').idxmax()} has no rater. Give it one.")
        extras["raters"] = raters.groupby(raters.map(key)).transform("first")
    if args.unlabelled:
        with about("unlabelled"):
            pool = read_texts(args.unlabelled, args.text, args.encoding)[1]
        extras["unlabelled"] = pool[pool != ""]
    return _kinds.new_model(args), rows, extras


def _check_labels(y: pd.Series | pd.DataFrame, classes: dict | None, args: Namespace) -> None:
    """Refuse labels that the list of classes lacks, or that cannot be classes."""
    cells = pd.DataFrame(y.explode().dropna() if args.tags else y)
    labels = _labels(cells)
    if classes is not None:
        paths = [label for label in classes if isinstance(label, tuple)]
        allowed = {*classes, *beginnings(paths)}  # the fit judges the parents
        for row, label in zip(cells.index, labels, strict=True):
            if label not in allowed:
                raise ValueError(f"Row {row} has the label {label!r}, which `classes` lacks.")
    elif not labels:
        raise ValueError("No row has a tag; check `labels`.")
    elif len(set(labels)) < 2 and not args.tags:
        raise ValueError(f"Every row has the label {labels[0]!r}; check `labels`, or add rows.")
    elif len(set(labels)) == len(labels) > 20 and not args.tags:
        raise ValueError(f"No two rows share a label: is {args.labels} an ID? Check `labels`.")


def _read_classes(args: Namespace) -> dict:
    """Each class's description, which may be blank."""
    names = args.labels[:1] if args.tags else args.labels
    with about("classes"):
        table = read_table(args.classes, [], names, args.encoding)
        if "description" not in map(key, table.columns):
            table["description"] = ""
        table = select(table, [*names, "description"], args.classes)
        table = table[(table != "").any(axis=1)]
        return dict(zip(_labels(table[names]), table["description"], strict=True))
