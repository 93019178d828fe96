"""What each command calls and prints."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext import decisions
from bayestext._core.classes import Classes
from bayestext.cli._inputs import about, labelled, settle, to_learn
from bayestext.cli._outputs import deliver, one_line, remark
from bayestext.decisions._labelling import first_of_each, out_of_fold
from bayestext.labelling import answers, beside, path_name, read_texts
from bayestext.metrics import compare, describe_accuracy, format_scores

ENOUGH_HELD_OUT = 1000  # rows, which put an accuracy within about three points


def run(args: Namespace) -> None:
    commands = {command.__name__: command for command in (train, predict, check, suggest, shares)}
    settle(args)
    commands[args.command](args)


def train(args: Namespace) -> None:
    model, texts, y, extras = to_learn(args)
    model.fit(texts, y, **extras)
    model.text_name_ = args.text if len(args.text) > 1 else args.text[0]
    model.save(args.output)
    print(f"Saved {args.output}: {len(model.classes_):,} classes, from {len(texts):,} rows.")
    if first_of_each(texts).sum() < 2:
        print("Warning: too few rows to judge the model, so its probabilities are unchecked.")
    else:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the fit gave them
            _score(args, model, texts, y, extras, ENOUGH_HELD_OUT)


def check(args: Namespace) -> None:
    model, texts, y, extras = to_learn(args)
    held_out = _score(args, model, texts, y, extras, None)
    found = decisions.suspects(model, texts, y, probabilities=held_out)
    print(f"\nFor {len(found):,} of {len(texts):,} rows, the model prefers another label.")
    found = found.head(args.n).round(4)
    found[["label", "likelier"]] = found[["label", "likelier"]].map(path_name)
    if args.output:
        deliver(found.reset_index().rename(columns=lambda name: name.replace("_", " ")), args)
        return
    for row, text, label, probability, likelier, its in found.itertuples():
        print(f"\nRow {row}: {one_line(text)}")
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
        with about("calibration"):
            router = decisions.Router(args.model, args.max_error)
            router.calibrate(*labelled(args.calibration, args))
    table, texts = read_texts(args.file, args.text, args.encoding, args.sheet)
    added = answers(args.model, texts, router)
    deliver(beside(table, added), args)
    if router:
        counts = added["route"].value_counts()
        remark(args, "Routes: " + ", ".join(f"{n:,} {route}" for route, n in counts.items()) + ".")


def suggest(args: Namespace) -> None:
    table, texts = read_texts(args.file, args.text, args.encoding, args.sheet)
    rows = decisions.suggest(args.model, texts, args.n, random_state=args.seed).index
    if len(rows) < args.n:
        remark(args, f"Only {len(rows):,} texts are not blank, repeats, or labelled already.")
    deliver(beside(table.loc[rows], answers(args.model, texts[rows]).assign(row=rows)), args)


def shares(args: Namespace) -> None:
    texts = read_texts(args.file, args.text, args.encoding, args.sheet)[1]
    with about("sample"):
        sample = labelled(args.sample, args) if args.sample else None
    filled = texts[texts != ""]
    table = decisions.shares(
        args.model, filled, args.probability, labelled=sample, random_state=args.seed
    )
    table = table.set_axis(list(map(path_name, table.index))).sort_values("share", ascending=False)
    blank = f" ({len(texts) - len(filled):,} blank left out)" if len(filled) < len(texts) else ""
    print(f"Shares of {len(filled):,} texts{blank}, with {100 * args.probability:g}% intervals.")
    if args.output:
        deliver(table.round(4).reset_index(names="class"), args)
    else:
        print(table.to_string(float_format="{:.1%}".format))


def _score(
    args: Namespace, model: Any, texts: pd.Series, y: Any, extras: dict, at_least: int | None
) -> tuple[NDArray, NDArray]:
    """Print held-out scores beside those of guessing; return the classes and the probabilities."""
    classes, probabilities = out_of_fold(
        model, texts, y, at_least=at_least, random_state=args.seed, **extras
    )
    labels = Classes.of(classes).numbers(y, len(texts))
    distinct = first_of_each(texts)  # a repeat is no further evidence
    held = distinct & ~np.isnan(probabilities[:, 0])
    sizes = np.bincount(labels[distinct], minlength=len(classes))
    guess = np.broadcast_to(sizes / sizes.sum(), probabilities[held].shape)
    scores = format_scores(compare({"model": probabilities[held], "guessing": guess}, labels[held]))
    print(describe_accuracy(probabilities[held], labels[held]), end="\n\n")
    print(scores.rename(columns=lambda heading: heading.split()[0]).to_string())
    print(
        "\nGuessing knows only the class sizes. In brackets is its difference from the model,"
        "\n± the standard error. For log-loss and ECE (calibration error), lower is better."
    )
    return classes, probabilities
