"""The example of ``bayestext report`` that the site links, made by the commands themselves."""

import contextlib
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bayestext import datasets
from booktools import corpora

NAME = "example-report.html"
MONTHS = pd.period_range("2025-01", periods=6, freq="M").astype(str)


def write(folder: Path, identity: str) -> None:
    """Train on some product titles, and report on the others.

    The titles have no dates, so they are dealt into months. Some of the second largest
    department's are then moved to the last month, which is the change for the report to find.
    """
    from bayestext.cli import main

    titles = corpora.stand_in_amazon() if identity == corpora.STAND_IN else datasets.load_amazon()
    titles = titles.drop_duplicates("text").sample(frac=1, random_state=0)
    old, new, rng = titles[:2000], titles[2000:], np.random.default_rng(0)
    moved = (new["parent"] == new["parent"].value_counts().index[1]) & (rng.random(len(new)) < 0.15)
    new = new.assign(Month=np.where(moved, MONTHS[-1], rng.choice(MONTHS, len(new))))
    with TemporaryDirectory() as work, contextlib.redirect_stdout(io.StringIO()):
        known, model, products = (str(Path(work, name)) for name in ("a.csv", "m", "products.csv"))
        old.to_csv(known, index=False)
        new[["text", "Month"]].to_csv(products, index=False)
        folder.mkdir(parents=True, exist_ok=True)
        if main(["train", known, "--labels", "parent", "-o", model]) or main(
            ["report", model, products, "--by", "Month", "-o", str(folder / NAME)]
        ):
            raise SystemExit("The example report could not be made.")
