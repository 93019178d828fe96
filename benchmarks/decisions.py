"""Routing, suggestions and suspects, on CLINC150 and Amazon.

``python -m benchmarks.decisions [PART ...]`` runs some of: routing, labelling, checking.
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bayestext import TextClassifier
from bayestext._core.classes import Classes
from bayestext.datasets import load_clinc
from bayestext.decisions import Router, suggest, suspects
from bayestext.metrics import calibration_error, log_losses
from benchmarks.harness import SEEDS, report, split, spread

CORPORA = ("CLINC150", "Amazon")
MODELS = {"words": None, "encoder": "minilm"}
LEVELS = ["parent", "child"]
LIMITS = {"CLINC150": 0.02, "Amazon": 0.1}
RUNS, ROWS = 100, 1000  # calibrations, and the rows of each and of a later batch
NEW_SHARE = 0.11  # of a batch, in three classes that the model lacks


class Remembered:
    """A fitted model that has answered some texts once, and now looks those answers up."""

    def __init__(self, model, texts):
        self._model, self._texts = model, pd.Index(texts).unique()
        names = ("predict_proba", "familiarity", "seen")
        self._answers = {name: getattr(model, name)(self._texts) for name in names}

    def __getattr__(self, name):
        if name in self._answers:
            return lambda texts: self._answers[name][self._texts.get_indexer(texts)]
        return getattr(self._model, name)

    def fit(self):
        raise NotImplementedError

    def __sklearn_tags__(self):
        return self._model.__sklearn_tags__()


def fitted(name, rows, classes=None, **settings):
    model = TextClassifier(MODELS[name], progress=False, random_state=0, **settings)
    return model.fit(rows["text"], rows[LEVELS], classes=classes)


def routed(router, rows):
    """The shares of rows sent to a class and to a parent, and the error among those."""
    routes = router.route(rows["text"])
    to_class, to_parent = (routes["outcome"] == outcome for outcome in ("class", "parent"))
    right = (routes["label"] == rows["path"]) | (to_parent & (routes["parent"] == rows["parent"]))
    answered = to_class | to_parent
    return to_class.mean(), to_parent.mean(), (answered & ~right).sum() / max(answered.sum(), 1)


def new_rows(model, rows):
    """The rows that are no copies of training texts, with each one's path and class number."""
    rows = rows[~model.seen(rows["text"])]
    paths = list(zip(rows["parent"], rows["child"], strict=True))
    return rows.assign(path=paths, number=Classes.of(model.classes_).numbers(paths, len(rows)))


def warns(router, texts):
    with warnings.catch_warnings(record=True, action="always") as caught:
        router.route(texts)
    return any("unlike" in str(warning.message) for warning in caught)


def one_router(model, test, withheld, limit, rng):
    """The test rows stand for the population, so that a router's true error is known exactly."""
    rows, same = (test.sample(ROWS, replace=True, random_state=rng) for _ in range(2))
    ranked = rows.sort_values("top", ascending=False)
    read_off = ranked["top"][ranked["wrong"].expanding().mean() <= limit].min()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        router = Router(model, limit).calibrate(rows["text"], rows[LEVELS])
        to_class, to_parent, error = routed(router, test)

    weights = rng.exponential(size=len(model.classes_))[test["number"]]
    shifted = test.sample(ROWS, replace=True, weights=weights, random_state=rng)
    three = rng.choice(withheld["child"].unique(), 3, replace=False)
    added = rng.choice(withheld["text"][withheld["child"].isin(three)], round(NEW_SHARE * ROWS))
    return {
        "routed": to_class + to_parent,
        "to a class": to_class,
        "true error": error,
        "read off": np.nan_to_num(test["wrong"][test["top"] >= read_off].mean()),
        "the same mix": warns(router, same["text"]),
        "another mix": warns(router, shifted["text"]),
        "three new classes": warns(router, [*same["text"][len(added) :], *added]),
    }


def routing():
    tables = {"routing": [], "drift": [], "scope": []}
    for corpus, name in product(CORPORA, MODELS):
        whole = pd.concat(split(corpus, 0)).drop_duplicates("text").sample(frac=1, random_state=0)
        is_withheld = whole["child"].isin(whole["child"].value_counts().index[3::7])
        known, withheld = whole[~is_withheld], whole[is_withheld]
        model, limit, rng = fitted(name, known[:3000]), LIMITS[corpus], np.random.default_rng(0)
        test = new_rows(model, known[3000:6000])
        strangers = {"withheld": withheld["text"]}
        if corpus == "CLINC150":
            strangers["its own"] = load_clinc(out_of_scope=True)[2].query("child.isna()")["text"]
        model = Remembered(model, pd.concat([test["text"], *strangers.values()]))
        p = model.predict_proba(test["text"])
        test = test.assign(top=p.max(axis=1), wrong=p.argmax(axis=1) != test["number"])

        case = {"corpus, model": f"{corpus}, {name}"}
        runs = pd.DataFrame([one_router(model, test, withheld, limit, rng) for _ in range(RUNS)])
        over = (runs[["true error", "read off"]] > limit).sum()
        means = runs[["routed", "to a class", "true error"]].mean().map("{:.3f}".format).to_dict()
        counts = {"runs over": over["true error"], "with no test": over["read off"]}
        tables["routing"].append(case | {"limit": f"{limit:.0%}"} | means | counts)
        tables["drift"].append(case | runs.loc[:, "the same mix":].sum().to_dict())

        line = Router(model, limit).calibrate(test["text"], test[LEVELS]).familiarity_
        for kind, outside in strangers.items():
            texts = pd.concat([test["text"], outside])
            in_scope = np.arange(len(texts)) < len(test)
            tables["scope"].append(
                case
                | {"strangers": kind, "AUROC, logit": auroc(in_scope, model.familiarity(texts))}
                | {"AUROC, probability": auroc(in_scope, model.predict_proba(texts).max(axis=1))}
                | {"marked": f"{np.mean(model.familiarity(outside) <= line):.2f}"}
            )
    for name, rows in tables.items():
        report(f"decisions-{name}", rows)


def auroc(in_scope, scores):
    """With its standard error, over 100 bootstrap samples."""
    samples = np.random.default_rng(0).integers(len(scores), size=(100, len(scores)))
    error = np.std([roc_auc_score(in_scope[rows], scores[rows]) for rows in samples])
    return f"{roc_auc_score(in_scope, scores):.3f} ± {error:.3f}"


def accuracy_after(batches, at_random, pool, test, classes, rng):
    """Label a batch at a time, starting from the names alone."""
    taken = []
    for n in batches:
        model = fitted("encoder", pool.loc[taken], classes)
        taken.extend(suggest(model, pool["text"], n, at_random=at_random, random_state=rng).index)
    return fitted("encoder", pool.loc[taken], classes).score(test["text"], test[LEVELS])


# Each batch's size, in texts a class, and the share of it that is picked at random.
PLANS = {
    "all at random": ([4], 1),
    "half as many again": ([6], 1),
    "suggest": ([1] * 4, 1 / 3),
    "none at random": ([1] * 4, 0),
}


def labelling():
    rows = []
    for corpus in CORPORA:
        scores = pd.DataFrame(index=SEEDS, columns=list(PLANS), dtype=float)
        for seed in SEEDS:
            train, test = split(corpus, seed)
            pool = train.sample(3000, random_state=seed).reset_index(drop=True)
            classes, rng = train[LEVELS].drop_duplicates(), np.random.default_rng(seed)
            scores.loc[seed] = [
                accuracy_after(len(classes) * np.array(sizes), share, pool, test, classes, rng)
                for sizes, share in PLANS.values()
            ]
        for title, values in scores.items():
            gain = values - scores.iloc[:, 0]
            rows.append(
                {"corpus": corpus, "picked": title, "labels": sum(PLANS[title][0]) * len(classes)}
                | {"accuracy": spread(values)}
                | {"gain": f"{gain.mean():+.3f} ± {gain.sem():.3f}" if gain.any() else ""}
            )
    report("decisions-suggest", rows)


def flip(train, rng):
    """The rows with 5% of their labels changed, each to another class at random, and which."""
    classes = train[LEVELS].drop_duplicates().to_numpy()
    labels = Classes.of(classes).numbers(train[LEVELS], len(train))
    flipped = rng.permutation(len(train)) < 0.05 * len(train)
    labels += flipped * rng.integers(1, len(classes), len(train))
    noisy = train.copy()
    noisy[LEVELS] = classes[labels % len(classes)]
    return noisy, pd.Series(flipped, train.index)


def checking():
    found, effects = [], []
    for corpus in CORPORA:
        train, test = split(corpus, 0)
        train = train.sample(1500, random_state=0)
        noisy, flipped = flip(train, np.random.default_rng(0))
        for name, encoder in MODELS.items():
            model = TextClassifier(encoder, progress=False, random_state=0)
            table = suspects(model, noisy["text"], noisy[LEVELS])
            hits, top = flipped[table.index], table[: flipped.sum()]
            mended = [path[1] for path in top["likelier"]] == train["child"][top.index]
            found.append(
                {"corpus": corpus, "model": name, "slips": flipped.sum()}
                | {"found": hits[: len(top)].sum(), "put right": mended[flipped[top.index]].sum()}
            )
        cases = {"clean": (train, ()), "flipped": (noisy, ()), "flipped, no rate": (noisy, "noise")}
        for title, (rows, without) in cases.items():
            model = fitted("encoder", rows, without=without)
            new = new_rows(model, test).query("number >= 0")
            probabilities, labels = model.predict_proba(new["text"]), new["number"].to_numpy()
            effects.append(
                {"corpus": corpus, "labels": title}
                | {"noise rate": f"{model.trust_.get('label noise', 0):.3f}"}
                | {"accuracy": f"{np.mean(probabilities.argmax(axis=1) == labels):.3f}"}
                | {"log-loss": f"{log_losses(probabilities, labels).mean():.3f}"}
                | {"ECE": f"{calibration_error(probabilities, labels):.3f}"}
            )
    report("decisions-suspects", found)
    report("decisions-noise", effects)


def main(names=()):
    parts = {part.__name__: part for part in (routing, labelling, checking)}
    for name in names or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
