"""The whole of ``bayestext report``, from the start of Python, on texts that are embedded."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from bayestext.datasets import load_clinc
from bayestext.encoder import Encoder
from benchmarks.harness import report


def seconds(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "bayestext", *command.split()], cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(folder):
    requests = load_clinc()[0].sample(frac=1, random_state=0)
    old, new = requests[:1500], requests[1500:11500]
    months = [f"2025-{month:02}" for month in np.random.default_rng(0).integers(1, 13, len(new))]
    old.to_csv(folder / "old.csv")
    new.assign(Month=months).to_csv(folder / "year.csv")
    Encoder("minilm").encode(requests["text"][:11500].tolist())
    seconds("train old.csv --labels child --encoder minilm -o model", folder)
    taken = seconds("report model year.csv --by Month -o report.html", folder)
    size = (folder / "report.html").stat().st_size / 1e6
    row = {"texts": "10,000", "classes": 150, "groups": 12, "CPU s": f"{taken:.0f}"}
    report("report", [row | {"file, MB": f"{size:.1f}"}])


def main():
    with TemporaryDirectory() as folder:
        cache = os.environ.get("BAYESTEXT_EMBEDDINGS") or folder
        with mock.patch.dict(os.environ, BAYESTEXT_EMBEDDINGS=cache):
            measure(Path(folder))
