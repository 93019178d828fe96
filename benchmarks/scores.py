"""What ``train`` and ``evaluate`` say of a model, against what it then does on other texts."""

import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from bayestext import TextClassifier
from bayestext.cli._commands import ENOUGH_HELD_OUT
from bayestext.cli._inputs import Rows
from bayestext.cli._judging import judge
from bayestext.datasets import load_amazon, load_clinc
from bayestext.decisions import evaluate, suggest
from benchmarks.harness import report

CORPORA = ("CLINC150", "Amazon")
MODELS = {"words": None, "encoder": "minilm"}
LEVELS = ["parent", "child"]
MOST_NEW = 4000  # texts, on which the truth is measured
LEAST_IN_CLASS = 20  # of them, for a class's true rate


@cache
def texts_of(corpus):
    whole = load_clinc()[0] if corpus == "CLINC150" else load_amazon()
    return whole.drop_duplicates("text").reset_index(drop=True).assign(picked="")


def fit(name, rows, extras):
    model = TextClassifier(MODELS[name], progress=False, random_state=0)
    return model.fit(rows["text"], rows[LEVELS], **extras)


# A setting gives the training rows, twice as many of the same kind, and the fit's other arguments.
def at_random(n):
    return lambda pool, name, rng: (pool[:n], pool[: 2 * n], {})


def with_copies(pool, name, rng):
    rows = pd.concat([pool[:120]] * 3)
    tickets = [f"[#{number}] " for number in rng.choice(900_000, len(rows), replace=False)]
    return rows.assign(text=tickets + rows["text"]), pool[:240], {}


def with_names_and_pool(pool, name, rng):
    extras = {"classes": pool[LEVELS].drop_duplicates(), "unlabelled": pool["text"][:800]}
    return pool[:120], pool[:240], extras


def by_quota(pool, name, rng):
    classes = pool.groupby("child")
    return classes.head(4).sort_values(LEVELS), classes.head(8), {}


def by_suggest(pool, name, rng):
    def after(rows, batches):
        for n in batches:
            batch = suggest(fit(name, rows, {}), pool["text"][:2500], n, random_state=rng)
            rows = pd.concat([rows, pool.loc[batch.index].assign(picked=batch["picked"])])
        return rows

    rows = after(pool[:100], [100, 100, 100])
    return rows, after(rows, [400]), {}


SETTINGS = {  # and the number of runs
    "120 random rows": (at_random(120), 15),
    "300 random rows": (at_random(300), 10),
    "120, each three times": (with_copies, 6),
    "120, with names and a pool": (with_names_and_pool, 5),
    "100, then suggest, thrice 100": (by_suggest, 10),
    "4 of each class": (by_quota, 5),
    "1,500 random rows": (at_random(1500), 5),
}


def rates_covered(table, labels, predicted):
    """Whether each interval holds its class's precision or recall on the new texts."""
    covered, right = [], pd.Series(labels == predicted)
    for rate, classes in {"precision": predicted, "recall": labels}.items():
        truth = right.groupby(classes).agg(["mean", "size"]).drop(-1, errors="ignore")
        truth = truth["mean"][truth["size"] >= LEAST_IN_CLASS]
        lower, upper = (np.array(table[f"{rate}_{end}"])[truth.index] for end in ("lower", "upper"))
        covered.extend(truth.between(lower, upper))
    return np.mean(covered)


def run(setting, corpus, name, seed):
    rng = np.random.default_rng(seed)
    pool = texts_of(corpus).sample(frac=1, random_state=rng)
    rows, twice, extras = SETTINGS[setting][0](pool, name, rng)
    model, new = fit(name, rows, extras), pool.drop(twice.index)[-MOST_NEW:]
    given = Rows(rows["text"], rows[LEVELS], rows["picked"].to_numpy())
    scores = judge(model, given, extras, seed, ENOUGH_HELD_OUT)[0]

    labels = model._classes.numbers(new[LEVELS], len(new))
    predicted = model.predict_proba(new["text"]).argmax(axis=1)
    truth = np.mean(labels == predicted)
    gained = fit(name, twice, extras).score(new["text"], new[LEVELS]) - truth
    tested = evaluate(model, new["text"][:500], new[LEVELS][:500])
    accuracy, gain = scores.accuracy, scores.gain
    return {
        "truth": truth,
        "said": accuracy.value,
        "covered": accuracy.lower <= truth <= accuracy.upper,
        "half-width": (accuracy.upper - accuracy.lower) / 2,
        "gained": gained,
        "forecast": gain.value,
        "forecast covered": gain.lower <= gained <= gain.upper,
        "unseen": np.mean(labels < 0),
        "said unseen": scores.unseen,
        "classes, train": rates_covered(scores.by_class, labels, predicted),
        "classes, evaluate": rates_covered(tested, labels, predicted),
    }


def summary(runs):
    means = runs.mean()
    return {
        "truth": f"{means['truth']:.3f}",
        "said": f"{means['said']:.3f}",
        "covered": f"{runs['covered'].sum()} of {len(runs)}",
        "half-width": f"{means['half-width']:.3f}",
        "needed": f"{1.645 * np.sqrt(np.mean((runs['said'] - runs['truth']) ** 2)):.3f}",
    }


def main():
    cases = [
        (setting, corpus, name, seed)
        for setting, corpus, name in product(SETTINGS, CORPORA, MODELS)
        for seed in range(SETTINGS[setting][1])
    ]
    # Each run has rows of its own, so that the runs of a setting are independent.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        runs = [run(*case[:3], seed) for seed, case in enumerate(cases)]
    runs = pd.DataFrame(runs, pd.MultiIndex.from_tuples(cases))
    settings = runs.groupby(level=0, sort=False)
    report("scores", [{"rows": setting} | summary(part) for setting, part in settings])
    report(
        "scores-each",
        [
            dict(zip(["rows", "corpus", "model"], case, strict=True)) | summary(part)
            for case, part in runs.groupby(level=[0, 1, 2], sort=False)
        ],
    )
    others = settings.mean().loc[:, "gained":].map("{:.2f}".format)
    report("scores-others", others.reset_index(names="rows"))
