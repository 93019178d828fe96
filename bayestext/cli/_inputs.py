"""Read what a command is given: its model, its texts and its labels."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bayestext._support.replace import writable
from bayestext.classifier import TextClassifier
from bayestext.corpus import read_corpus
from bayestext.corpus._cells import key
from bayestext.corpus._read import as_names, read_table, select
from bayestext.corpus._write import check_format
from bayestext.labelling import joined, path_name, read_texts
from bayestext.taxonomy import trim_paths


def settle(args: Namespace) -> None:
    """Check the files, load the model, and fill in the columns that no flag has named."""
    _check_files(args)
    if "model" in args:
        args.model = TextClassifier.load(args.model)
        args.text = args.text or args.model.text_name_
        args.labels = args.labels or args.model.label_names_
    args.text, args.labels = as_names(args.text or "text"), as_names(args.labels or "label")


def _check_files(args: Namespace) -> None:
    """Refuse, before any work, a missing input, or an output that cannot or must not be written."""
    inputs = {n: p for n, p in vars(args).items() if isinstance(p, Path) and n != "output"}
    for name, path in inputs.items():
        if path.is_dir() or not path.exists():
            argument = name.upper() if name in ("file", "model") else f"`{name}`"
            raise ValueError(f"There is no file {path}; check the {argument} argument.")
    if args.output is None:
        return
    with about("output"):
        if writable(args.output).exists() and any(map(args.output.samefile, inputs.values())):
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


def labelled(path: Path, args: Namespace) -> tuple[pd.Series, list]:
    """A second file's texts and labels. A class that is a number is known by how it is written."""
    corpus = read_corpus(path, args.text, args.labels, encoding=args.encoding)
    classes = {path_name(label): label for label in args.model.descriptions_}
    labels = [classes.get(path_name(label), label) for label in _labels(corpus[args.labels])]
    if set(labels).isdisjoint(classes.values()):
        raise ValueError(
            f"No label in {path.name} is one of the model's, such as {next(iter(classes))!r}. "
            "Name the columns that hold them with `labels`."
        )
    return joined(corpus[args.text]), labels


def to_learn(args: Namespace) -> tuple[TextClassifier, pd.Series, Any, dict[str, Any]]:
    """A new model, the texts, their labels, and the other arguments of its fit."""
    if args.file:
        options = {"encoding": args.encoding, "sheet": args.sheet}
        corpus = read_corpus(args.file, args.text, args.labels, **options)
    elif args.classes:
        corpus = pd.DataFrame(columns=args.text + args.labels, dtype=object)
    else:
        raise ValueError("Give a FILE of labelled texts straight after train, or give `classes`.")
    labels, extras = _labels(corpus[args.labels]), dict[str, Any]()
    if args.classes:
        extras["classes"] = _read_classes(args)
        for row, label in zip(corpus.index, labels, strict=True):
            if label not in extras["classes"]:
                raise ValueError(f"Row {row} has the label {label!r}, which `classes` lacks.")
    elif len(set(labels)) < 2:
        raise ValueError(f"Every row has the label {labels[0]!r}; check `labels`, or add rows.")
    elif len(set(labels)) == len(labels) > 20:
        raise ValueError(f"No two rows share a label: is {args.labels} an ID? Check `labels`.")
    if args.unlabelled:
        with about("unlabelled"):
            pool = read_texts(args.unlabelled, args.text, args.encoding)[1]
        extras["unlabelled"] = pool[pool != ""]
    model = TextClassifier(args.encoder, random_state=args.seed)
    y = corpus[args.labels if len(args.labels) > 1 else args.labels[0]]
    return model, joined(corpus[args.text]), y, extras


def _read_classes(args: Namespace) -> dict:
    """Each class's description, which may be blank."""
    with about("classes"):
        table = read_table(args.classes, [], args.labels, args.encoding)
        if "description" not in map(key, table.columns):
            table["description"] = ""
        table = select(table, [*args.labels, "description"], args.classes)
        table = table[(table != "").any(axis=1)]
        return dict(zip(_labels(table[args.labels]), table["description"], strict=True))
