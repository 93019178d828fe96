"""Read what a command is given: its model, its texts and its labels."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._core.labels import beginnings
from bayestext._support.replace import writable
from bayestext.classifier import TextClassifier
from bayestext.corpus import usable_rows
from bayestext.corpus._cells import key
from bayestext.corpus._doubts import doubts
from bayestext.corpus._read import as_names, read_table, select
from bayestext.corpus._write import check_format
from bayestext.decisions._validation import BY_HAND, BY_MODEL, MARKS
from bayestext.labelling import joined, path_name, read_texts
from bayestext.taxonomy import trim_paths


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
        args.model = TextClassifier.load(args.model, args.encoder)
        args.text = args.text or args.model.text_name_
        args.labels = args.labels or args.model.label_names_
    args.text, args.labels = as_names(args.text or "text"), as_names(args.labels or "label")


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
        if args.command != "train":
            check_format(args.output)
        elif args.output.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl"):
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


def _read(paths: list[Path], args: Namespace, sheet: str | None) -> tuple[pd.DataFrame, NDArray]:
    """The usable rows of some files, as ``read_corpus`` gives them, and their marks."""
    parts, marks = [], []
    for path in paths:
        table = read_table(path, args.text, args.labels, args.encoding, sheet)
        part = usable_rows(table, args.text, args.labels, path)
        # Rows that were pasted under others may have their marks under any heading, or none.
        own = set(map(key, args.text + args.labels))
        cells = table.loc[part.index, [key(name) not in own for name in table.columns]]
        for row in cells.to_numpy():
            found = {cell.strip().casefold() for cell in row}.intersection(MARKS)
            marks.append(max(found, key=MARKS.index, default=""))
        if len(paths) > 1:
            part.index = [f"{row} of {path.name}" for row in part.index]
        parts.append(part)
    corpus = pd.concat(parts)
    for message in doubts(corpus[args.labels], " and ".join(path.name for path in paths)):
        warnings.warn(message, stacklevel=2)
    return corpus, np.array(marks, object)


def labelled(path: Path, args: Namespace) -> tuple[pd.Series, list]:
    """A random sample's texts and labels. A class that is a number is known by its spelling."""
    corpus, marks = _read([path], args, None)
    chosen = np.isin(marks, [BY_MODEL, BY_HAND])
    if chosen.all():
        raise ValueError(f"No row of {path.name} was picked at random, as these must be.")
    if chosen.any():
        message = f"Left out {chosen.sum():,} row(s) of {path.name} that were not picked at random."
        warnings.warn(message, stacklevel=2)
    corpus = corpus[~chosen]
    classes = {path_name(label): label for label in args.model.descriptions_}
    labels = [classes.get(path_name(label), label) for label in _labels(corpus[args.labels])]
    if set(labels).isdisjoint(classes.values()):
        raise ValueError(
            f"No label in {path.name} is one of the model's, such as {next(iter(classes))!r}. "
            "Name the columns that hold them with `labels`."
        )
    return joined(corpus[args.text]), labels


def to_learn(args: Namespace) -> tuple[TextClassifier, Rows, dict[str, Any]]:
    """A new model, its rows, and the other arguments of its fit."""
    if args.files:
        corpus, marks = _read(args.files, args, args.sheet)
    elif args.classes:
        corpus, marks = pd.DataFrame(columns=args.text + args.labels, dtype=object), np.array([])
    else:
        raise ValueError("Give a FILE of labelled texts straight after train, or give `classes`.")
    labels, extras = _labels(corpus[args.labels]), dict[str, Any]()
    if args.classes:
        extras["classes"] = _read_classes(args)
        paths = [label for label in extras["classes"] if isinstance(label, tuple)]
        allowed = {*extras["classes"], *beginnings(paths)}  # the fit judges the parents
        for row, label in zip(corpus.index, labels, strict=True):
            if label not in allowed:
                raise ValueError(f"Row {row} has the label {label!r}, which `classes` lacks.")
    elif len(set(labels)) < 2:
        raise ValueError(f"Every row has the label {labels[0]!r}; check `labels`, or add rows.")
    elif len(set(labels)) == len(labels) > 20:
        raise ValueError(f"No two rows share a label: is {args.labels} an ID? Check `labels`.")
    if args.unlabelled:
        with about("unlabelled"):
            pool = read_texts(args.unlabelled, args.text, args.encoding)[1]
        extras["unlabelled"] = pool[pool != ""]
    model = TextClassifier(args.encoder, parent_labels=args.parent_labels, random_state=args.seed)
    y = corpus[args.labels if len(args.labels) > 1 else args.labels[0]]
    return model, Rows(joined(corpus[args.text]), y, marks), extras


def _read_classes(args: Namespace) -> dict:
    """Each class's description, which may be blank."""
    with about("classes"):
        table = read_table(args.classes, [], args.labels, args.encoding)
        if "description" not in map(key, table.columns):
            table["description"] = ""
        table = select(table, [*args.labels, "description"], args.classes)
        table = table[(table != "").any(axis=1)]
        return dict(zip(_labels(table[args.labels]), table["description"], strict=True))
