"""Deliver what a command has found: to a file, or to the terminal."""

import re
import sys
import warnings
from argparse import Namespace

import pandas as pd

from bayestext._core.classes import Classes
from bayestext.cli._inputs import about
from bayestext.corpus._write import like_a_formula, write, write_delimited
from bayestext.decisions._evaluating import Scores
from bayestext.labelling import path_name

LISTED = 5  # weak classes, and confusions
MANY_UNSEEN = 0.05  # of new texts
# A signed amount or a telephone number can run nothing, and stays as it was typed.
_HARMLESS = re.compile(r"\s*[-+][$£€]?[\d .,]*(?:\d[eE][-+]?\d+)?[%€]?\s*")


def deliver(table: pd.DataFrame, args: Namespace) -> None:
    """Write a table to the output file, or else print it as CSV."""
    guarded = []

    def risky(cell: object) -> bool:
        if not like_a_formula(cell) or _HARMLESS.fullmatch(str(cell)):
            return False
        guarded.append(cell)
        return True

    if args.output:
        with about("output"):
            write(table, args.output, risky)
        remark(args, f"Wrote {len(table):,} rows to {args.output}.")
    else:
        write_delimited(table, sys.stdout, risky)
    if guarded:
        remark(
            args,
            f"{len(guarded):,} cell(s) got a leading apostrophe, so that a spreadsheet does not "
            "run them as formulas. To keep them exactly, give -o a name that ends in .xlsx.",
        )


def one_line(text: str) -> str:
    """The start of a text, with nothing in it that a terminal would act on."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return line if len(line) <= 150 else line[:147] + "..."


def remark(args: Namespace, message: str) -> None:
    """Print a line, but not among the rows of a printed table."""
    print(message, file=sys.stdout if args.output else sys.stderr)


def print_raters(raters: pd.DataFrame) -> None:
    """List the raters, or if they are many, the strictest, the most lenient and the noisiest."""
    raters = raters.sort_values("leniency")
    extreme = [
        *raters.index[:LISTED],
        *raters.index[-LISTED:],
        *raters["noise"].nlargest(LISTED).index,
    ]
    shown = raters[raters.index.isin(extreme)].rename(index=one_line)
    which = "Each rater" if len(shown) == len(raters) else f"The extremes of {len(raters):,} raters"
    print(f"\n{which}, roughly in points of the scale. A lenient one rates higher than most:")
    print(shown.to_string(float_format="{:z.2f}".format))


def print_scores(
    scores: Scores, classes: Classes, every_class: bool = False, tags: bool = False
) -> None:
    """Say how good a model is, where it is weak, and what more labels would buy."""
    if scores.accuracy is None:
        print(scores.method)
        return
    name, one, many = ("Micro-F1", "tag", "tags") if tags else ("Accuracy", "class", "classes")
    value, lower, upper = scores.accuracy
    print(f"{name} on new texts: {value:.1%}, with a 90% interval from {lower:.1%} to {upper:.1%}.")
    print(f"{scores.method}\nAlways guessing the commonest {one} gets {scores.guessing:.1%}.")
    if scores.gain:
        gain, least, most = (100 * share for share in scores.gain)
        points = "1 point" if round(gain) == 1 else f"{gain:.0f} points"
        print(f"Twice as many labels would add about {points} ({least:.0f} to {most:.0f}).")
    if scores.distance:
        print(
            "Its rating is off by {:.2f} levels on average ({:.2f} to {:.2f}).".format(
                *scores.distance
            ),
            f"Always guessing the median is off by {scores.guessing_distance:.2f}.",
        )
    if scores.unseen > MANY_UNSEEN:
        warnings.warn(
            f"Many classes are still unseen: about {scores.unseen:.0%} of new texts belong to one "
            "that the model lacks, and count as mistakes. Label more, or list all in `classes`.",
            stacklevel=2,
        )

    names = [one_line(path_name(label)) for label in classes.labels]
    table = pd.DataFrame(scores.by_class, names)
    shown = pd.DataFrame({"texts": table["n"]})
    for rate, trials in {"precision": "predicted", "recall": "n"}.items():
        ends = table[[rate, f"{rate}_lower", f"{rate}_upper"]].to_numpy()
        shown[rate] = ["{:.0%} ({:.0%} to {:.0%})".format(*three) for three in ends]
        shown.loc[table[trials].to_numpy() == 0, rate] = "-"
    if every_class:
        print(f"\nEach {one}, with 90% intervals:\n{shown.to_string()}")
    at_best = table[["precision_upper", "recall_upper"]].min(axis=1).to_numpy()
    weak = [k for k in at_best.argsort(kind="stable") if at_best[k] < scores.accuracy.lower]
    if weak:
        print(f"\nWeak {many}, the worst of {len(weak):,} first, with 90% intervals:")
        print(shown.iloc[weak[:LISTED]].to_string())
    if scores.confusions:
        print("\nCommonest confusions:")
        for true, predicted, count in scores.confusions[:LISTED]:
            print(f"  {names[true]} was taken for {names[predicted]} {count:,} times")
