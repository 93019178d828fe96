"""Corpora, isolation and reporting, shared by the benchmarks."""

import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from bayestext.datasets import load_amazon, load_clinc, load_newsgroups

SEEDS = range(3)
RESULTS = Path(__file__).parent / "results"


def split(corpus, seed):
    """Training and test frames. Only Amazon has no standard split, and is split by the seed."""
    if corpus == "Amazon":
        titles = load_amazon().drop_duplicates("text")
        return train_test_split(titles, test_size=0.2, stratify=titles["child"], random_state=seed)
    if corpus == "CLINC150":
        train, _, test = load_clinc()
        return train, test
    return load_newsgroups(None) if corpus == "20 newsgroups" else load_newsgroups()


def features(corpus, seed=0, **options):
    """X, y, X_test, y_test, with scikit-learn's sublinear TF-IDF. Each y is a table of paths."""
    train, test = split(corpus, seed)
    tfidf = TfidfVectorizer(sublinear_tf=True, **options).fit(train["text"])
    levels = ["label"] if "label" in train else ["parent", "child"]
    X, X_test = (sparse.csr_array(tfidf.transform(part["text"])) for part in (train, test))
    return X, train[levels], X_test, test[levels]


def timed(function, *args, **kwargs):
    """A call's result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def megabytes(function, *args):
    """The peak of the memory that a call allocates."""
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def isolated(function, *args):
    """Call a function in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(function, *args).result()
    print(function.__name__, *args, result, flush=True)
    return result


def spread(values, digits=3):
    """A series as its mean ± sd."""
    if values.isna().all():
        return ""
    return f"{values.mean():.{digits}f}" + f" ± {values.std():.{digits}f}" * (len(values) > 1)


def reported(name):
    """The rows of a table that ``report`` wrote."""
    lines = (RESULTS / f"{name}.md").read_text().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def report(name, rows):
    table = pd.DataFrame(rows).fillna("").to_markdown(index=False, disable_numparse=True)
    (RESULTS / f"{name}.md").write_text(table + "\n")
    print(table, flush=True)
