"""What each command reads, calls and prints."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext import decisions
from bayestext._support.replace import writable
from bayestext.classifier import TextClassifier
from bayestext.corpus import _write as write
from bayestext.corpus import read_corpus
from bayestext.corpus._cells import key
from bayestext.corpus._read import read_table, select
from bayestext.decisions._inputs import class_numbers
from bayestext.decisions._labelling import _keys, out_of_fold
from bayestext.labelling import answers, beside, label_file, path_name, read_texts
from bayestext.metrics import compare, describe_accuracy, format_scores
from bayestext.taxonomy import trim_paths

ENOUGH_HELD_OUT = 1000  # rows, which put an accuracy within about three points
# A signed amount or a telephone number can run nothing, and stays as it was typed.
_HARMLESS = re.compile(r"\s*[-+][$£€]?[\d .,]*(?:\d[eE][-+]?\d+)?[%€]?\s*")


def run(args: Namespace) -> None:
    """Check the files, settle the columns, and run the command."""
    _check_files(args)
    text, labels = None, None
    if "model" in args:
        args.model = TextClassifier.load(args.model)
        text, labels = args.model.text_name_, args.model.label_names_
    args.text, args.labels = args.text or text or "text", args.labels or labels or ["label"]
    {f.__name__: f for f in (train, predict, check, suggest, shares)}[args.command](args)


def train(args: Namespace) -> None:
    if not (args.file or args.classes):
        raise ValueError("Give a FILE of labelled texts straight after train, or give `classes`.")
    model, texts, y, extras = _to_learn(args)
    model.fit(texts, y, **extras).save(args.output)
    print(f"Saved {args.output}: {len(model.classes_):,} classes, from {len(texts):,} rows.")
    if _keys(texts).nunique() < 2:
        print("Warning: too few rows to judge the model, so its probabilities are unchecked.")
    else:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the fit gave them
            _score(args, model, texts, y, extras, ENOUGH_HELD_OUT)


def check(args: Namespace) -> None:
    model, texts, y, extras = _to_learn(args)
    held_out = _score(args, model, texts, y, extras, None)
    found = decisions.suspects(model, texts, y, probabilities=held_out)
    print(f"\nFor {len(found):,} of {len(texts):,} rows, the model prefers another label.")
    found = found.head(args.n).round(4)
    found[["label", "likelier"]] = found[["label", "likelier"]].map(path_name)
    if args.output:
        _deliver(found.reset_index().rename(columns=lambda name: name.replace("_", " ")), args)
        return
    for row, text, label, probability, likelier, its in found.itertuples():
        print(f"\nRow {row}: {_one_line(text)}")
        print(f"  is labelled {label} ({probability:.1%}), but looks like {likelier} ({its:.1%})")


def predict(args: Namespace) -> None:
    if args.max_error and not args.calibration:
        raise ValueError(
            "`max_error` needs `calibration` FILE: labelled texts that the model was not trained "
            "on, to show which of its answers are safe."
        )
    if args.calibration and not args.max_error:
        raise ValueError("`calibration` needs `max_error`, such as max_error=0.02.")
    router = None
    if args.max_error:
        with _about("calibration"):
            router = decisions.Router(args.model, args.max_error)
            router.calibrate(*_labelled(args.calibration, args))
    table = label_file(args.model, args.file, args.text, router=router, **_format(args))
    _deliver(table, args)
    if router:
        counts = table.iloc[:, -2].value_counts()
        _remark(args, "Routes: " + ", ".join(f"{n:,} {route}" for route, n in counts.items()) + ".")


def suggest(args: Namespace) -> None:
    table, texts = read_texts(args.file, args.text, **_format(args))
    rows = decisions.suggest(args.model, texts, args.n, random_state=args.seed).index
    if len(rows) < args.n:
        _remark(args, f"Only {len(rows):,} texts are not blank, repeats, or labelled already.")
    _deliver(beside(table.loc[rows], answers(args.model, texts[rows]).assign(row=rows)), args)


def shares(args: Namespace) -> None:
    texts = read_texts(args.file, args.text, **_format(args))[1]
    with _about("sample"):
        sample = _labelled(args.sample, args) if args.sample else None
    filled = texts[texts != ""]
    table = decisions.shares(
        args.model, filled, args.probability, labelled=sample, random_state=args.seed
    )
    table = table.set_axis(list(map(path_name, table.index))).sort_values("share", ascending=False)
    blank = f" ({len(texts) - len(filled):,} blank left out)" * (len(filled) < len(texts))
    print(f"Shares of {len(filled):,} texts{blank}, with {100 * args.probability:g}% intervals.")
    if args.output:
        _deliver(table.round(4).reset_index(names="class"), args)
    else:
        print(table.to_string(float_format="{:.1%}".format))


def _check_files(args: Namespace) -> None:
    """Refuse, before any work, a missing input, or an output that cannot or must not be written."""
    inputs = {n: p for n, p in vars(args).items() if isinstance(p, Path) and n != "output"}
    for name, path in inputs.items():
        if path.is_dir() or not path.exists():
            argument = name.upper() if name in ("file", "model") else f"`{name}`"
            raise ValueError(f"There is no file {path}; check the {argument} argument.")
    if args.output is None:
        return
    with _about("output"):
        if writable(args.output).exists() and any(map(args.output.samefile, inputs.values())):
            raise ValueError(
                f"{args.output} is an input, and is never overwritten. Use a new name."
            )
        if args.command != "train":
            write.check_format(args.output)
        elif args.output.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl"):
            raise ValueError("a model is not a table. Give it a name such as tickets.model.")


@contextmanager
def _about(flag: str) -> Iterator[None]:
    """Name the flag in any error about its file."""
    try:
        yield
    except (ValueError, OSError) as error:
        message = str(error).replace("choose one with `sheet`", "save the right one by itself")
        message = message.replace("`text`", "`labels`") if flag == "classes" else message
        flag = "-o/--output" if flag == "output" else f"`{flag}`"
        raise ValueError(f"{flag}: {message}") from error


def _format(args: Namespace) -> dict[str, Any]:
    return {"encoding": args.encoding, "sheet": args.sheet}


def _labels(table: pd.DataFrame) -> list:
    """The label, or the path, of each row."""
    return table.iloc[:, 0].tolist() if table.shape[1] == 1 else trim_paths(table)


def _labelled(path: Path, args: Namespace) -> tuple[pd.Series, list]:
    """A second file's texts and labels. A class that is a number is known by how it is written."""
    corpus = read_corpus(path, args.text, args.labels, encoding=args.encoding)
    classes = {path_name(label): label for label in args.model.descriptions_}
    labels = [classes.get(path_name(label), label) for label in _labels(corpus[args.labels])]
    if set(labels).isdisjoint(classes.values()):
        raise ValueError(
            f"No label in {path.name} is one of the model's, such as {next(iter(classes))!r}. "
            "Name the columns that hold them with `labels`."
        )
    return corpus[args.text], labels


def _to_learn(args: Namespace) -> tuple[TextClassifier, pd.Series, Any, dict[str, Any]]:
    """A new model, the texts, their labels, and the other arguments of its fit."""
    corpus = pd.DataFrame(columns=[args.text, *args.labels], dtype=object)
    if args.file:
        corpus = read_corpus(args.file, args.text, args.labels, **_format(args))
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
        with _about("unlabelled"):
            pool = read_texts(args.unlabelled, args.text, args.encoding, None)[1]
        extras["unlabelled"] = pool[pool != ""]
    model = TextClassifier(args.encoder, random_state=args.seed)
    y = corpus[args.labels if args.labels[1:] else args.labels[0]]
    return model, corpus[args.text], y, extras


def _read_classes(args: Namespace) -> dict:
    """Each class's description, which may be blank."""
    with _about("classes"):
        table = read_table(args.classes, args.labels, args.encoding)
        described = ["description"] * ("description" in map(key, table.columns))
        table = select(table, args.labels + described, args.classes)
        table = table[(table != "").any(axis=1)]
        descriptions = table.iloc[:, -1] if described else [""] * len(table)
        return dict(zip(_labels(table.iloc[:, : len(args.labels)]), descriptions, strict=True))


def _score(
    args: Namespace, model: Any, texts: pd.Series, y: Any, extras: dict, at_least: int | None
) -> tuple[NDArray, NDArray]:
    """Print held-out scores beside those of guessing; return the classes and the probabilities."""
    classes, probabilities = out_of_fold(
        model, texts, y, at_least=at_least, random_state=args.seed, **extras
    )
    labels = class_numbers(classes, y, len(texts))
    distinct = ~_keys(texts).duplicated().to_numpy()  # a repeat is no further evidence
    held = distinct & ~np.isnan(probabilities[:, 0])
    sizes = np.bincount(labels[distinct], minlength=len(classes))
    guess = np.broadcast_to(sizes / sizes.sum(), (held.sum(), len(classes)))
    scores = format_scores(compare({"model": probabilities[held], "guessing": guess}, labels[held]))
    print(describe_accuracy(probabilities[held], labels[held]), end="\n\n")
    print(scores.rename(columns=lambda heading: heading.split()[0]).to_string())
    print(
        "\nGuessing knows only the class sizes. In brackets is its difference from the model,"
        "\n± the standard error. For log-loss and ECE (calibration error), lower is better."
    )
    return classes, probabilities


def _deliver(table: pd.DataFrame, args: Namespace) -> None:
    """Write a table to the output file, or else print it as CSV."""
    guarded = []

    def risky(cell: object) -> bool:
        if found := write.like_a_formula(cell) and not _HARMLESS.fullmatch(str(cell)):
            guarded.append(cell)
        return found

    if args.output:
        with _about("output"):
            write.write(table, args.output, risky)
        _remark(args, f"Wrote {len(table):,} rows to {args.output}.")
    else:
        write.write_delimited(table, sys.stdout, ",", risky)
    if guarded:
        _remark(
            args,
            f"{len(guarded):,} cell(s) got a leading apostrophe, so that a spreadsheet does not "
            "run them as formulas. To keep them exactly, give -o a name that ends in .xlsx.",
        )


def _one_line(text: str) -> str:
    """The start of a text, with nothing in it that a terminal would act on."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return line if len(line) <= 150 else line[:147] + "..."


def _remark(args: Namespace, message: str) -> None:
    """Print a line, but not among the rows of a printed table."""
    print(message, file=sys.stdout if args.output else sys.stderr)
