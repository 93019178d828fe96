"""The sample file of *Getting started*, and what that page's own commands make of it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bayestext import datasets
from booktools import ROOT, corpora

PAGE, LOADER = "reference/start", "load_clinc"
SAMPLE, REPORT = "requests.csv", "example-report.html"
MONTHS = pd.period_range("2025-01", periods=6, freq="M").astype(str)
LABELLED = 450


def sample(requests: pd.DataFrame) -> pd.DataFrame:
    """One domain's requests, in classes of uneven size, of which a random few keep their label.

    The corpus has no dates, so they are dealt into months. A third of one class is then moved
    to the last month, which is the change for the report to find.
    """
    rng, domains = np.random.default_rng(0), requests["parent"].value_counts().index
    requests = requests[requests["parent"] == ("banking" if "banking" in domains else domains[0])]
    topics = sorted(set(requests["child"]))
    kept = dict(zip(topics, rng.permutation(np.linspace(0.4, 1, len(topics))), strict=True))
    requests = requests[rng.random(len(requests)) < requests["child"].map(kept)]
    rising = "report_fraud" if "report_fraud" in topics else topics[0]
    moved = (requests["child"] == rising) & (rng.random(len(requests)) < 1 / 3)
    columns = {
        "Month": np.where(moved, MONTHS[-1], rng.choice(MONTHS, len(requests))),
        "Message": requests["text"],
        "Topic": requests["child"].str.replace("_", " "),
    }
    table = pd.DataFrame(columns).sample(frac=1, random_state=0).reset_index(drop=True)
    table.loc[LABELLED:, "Topic"] = ""
    return table.sample(frac=1, random_state=1).sort_values("Month", kind="stable")


def run_page(source: str, static: Path, identity: str) -> str:
    """Publish the sample and its report. Returns the page, with what each command printed."""
    load = corpora.NEEDS[LOADER].stand_in if identity == corpora.STAND_IN else datasets.load_clinc
    static.mkdir(parents=True, exist_ok=True)
    sample(pd.concat(load())).to_csv(static / SAMPLE, index=False)  # type: ignore[misc]
    with TemporaryDirectory() as folder:
        shutil.copy(static / SAMPLE, folder)

        def with_output(block: re.Match) -> str:
            done = subprocess.run(
                [sys.executable, "-u", "-m", *shlex.split(block[1])],
                cwd=folder,
                env=os.environ | {"TQDM_DISABLE": "1", "PYTHONPATH": str(ROOT)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            if done.returncode:
                raise SystemExit(f"{block[1]} failed:\n{done.stdout}")
            return f"{block[0]}\n\n```{{code-block}} text\n:class: printed\n{done.stdout}```"

        source = re.sub(r"```sh\n(bayestext .*)\n```", with_output, source)
        shutil.copy(Path(folder, "report.html"), static / REPORT)
    banner = corpora.banner({LOADER: identity})
    return source.replace("\n## ", f"\n{banner}\n## ", 1)
