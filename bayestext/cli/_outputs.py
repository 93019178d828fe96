"""Deliver what a command has found: to a file, or to the terminal."""

import re
import sys
from argparse import Namespace

import pandas as pd

from bayestext.cli._inputs import about
from bayestext.corpus._write import like_a_formula, write, write_delimited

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
