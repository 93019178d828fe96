"""Corpora, isolation and reporting, shared by the benchmarks."""

import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from bayestext.datasets import _fetch, load_amazon, load_newsgroups

SEEDS = range(3)
CLINC = "https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de"
CLINC_FILES = {
    "data_full": ("full", "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0"),
    "domains": ("domains", "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a"),
}


def load_clinc():
    full, domains = (
        json.loads(_fetch(f"clinc150-{name}.json", f"{CLINC}/data/{file}.json", sha).read_bytes())
        for file, (name, sha) in CLINC_FILES.items()
    )
    domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
    frames = (pd.DataFrame(full[part], columns=["text", "child"]) for part in ("train", "test"))
    return [frame.assign(parent=frame["child"].map(domain_of)) for frame in frames]


def split(corpus, seed):
    """Training and test frames. Only Amazon has no standard split, and is split by the seed."""
    if corpus == "Amazon":
        titles = load_amazon().drop_duplicates("text")
        return train_test_split(titles, test_size=0.2, stratify=titles["child"], random_state=seed)
    if corpus == "CLINC150":
        return load_clinc()
    return load_newsgroups(None) if corpus == "20 newsgroups" else load_newsgroups()


def features(corpus, seed=0, **options):
    """X, y, X_test, y_test, with scikit-learn's sublinear TF-IDF. Each y is a table of paths."""
    train, test = split(corpus, seed)
    tfidf = TfidfVectorizer(sublinear_tf=True, **options).fit(train["text"])
    levels = ["label"] if "label" in train else ["parent", "child"]
    X, X_test = (sparse.csr_array(tfidf.transform(part["text"])) for part in (train, test))
    return X, train[levels], X_test, test[levels]


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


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


def report(name, rows):
    table = pd.DataFrame(rows).fillna("").to_markdown(index=False, disable_numparse=True)
    (Path(__file__).parent / "results" / f"{name}.md").write_text(table + "\n")
    print(table, flush=True)
