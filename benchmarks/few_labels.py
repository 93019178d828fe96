"""TextClassifier from no labels upward: its targets, its ingredients, and what may mislead it.

Where labels are few, 4,000 other training texts are unlabelled. Scores are on the whole test set,
as mean ± sd over the seeds. A difference comes with the paired standard error of one seed's test
set. Times are CPU seconds, the texts being embedded already.
"""

import codecs
import os
import warnings
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from bayestext import TextClassifier
from bayestext._core import folds as splitter
from bayestext._core.classes import read_classes
from bayestext._core.copies import text_groups
from bayestext._core.stacking import Belief, add_up, weigh
from bayestext.classifier._names import name_texts
from bayestext.datasets import load_clinc
from bayestext.encoder import Encoder
from bayestext.metrics import compare
from bayestext.plots import use_style
from bayestext.softmax import softmax
from benchmarks.harness import RESULTS, SEEDS, report, reported, split, spread, timed

LEVELS = ["parent", "child"]
SIZES = [0, 1, 5, "all"]
UNLABELLED = 4000
ENCODER = Encoder("minilm")
# For CLINC150, by labels a class: the least accuracy and the largest ECE.
TARGETS = {"0": (0.79, 0.08), "1": (0.84, 0.05), "5": (0.895, 0.03), "all": (0.962, 0.02)}


def draw(train, size, seed, n_unlabelled=UNLABELLED):
    """Labelled rows, so many a class or all that it has, and unlabelled ones."""
    if size == "all":
        return train, train[:0]
    small = train.groupby("child")["child"].transform("size") < size
    labelled = train[~small].groupby("child").sample(size, random_state=seed)
    labelled = pd.concat([labelled, train[small]])
    return labelled, train.drop(labelled.index).sample(n_unlabelled, random_state=seed)


def ours(labelled, pool, test, classes, seed, encoder=ENCODER, levels=LEVELS, **settings):
    """Test probabilities, with a column for each child, and the time of the fit.

    ``classes`` is any table that holds every path.
    """
    if encoder:
        encoder.encode([*labelled["text"], *pool["text"]])
    classes = classes[LEVELS].drop_duplicates()
    model = TextClassifier(encoder, progress=False, random_state=seed, **settings)
    _, seconds = timed(model.fit, labelled["text"], labelled[levels], classes[levels], pool["text"])
    children = model.classes_.reshape(len(model.classes_), -1)[:, -1]
    return pd.DataFrame(model.predict_proba(test["text"]), columns=children), seconds


def logistic(labelled, test, classes, seed, validation=None):
    """Logistic regression on the same embeddings, with each class's name as one more row.

    Its penalty, a temperature and a term for class size are chosen together, on folds like ours.
    With no labels to hold out, it is given the validation texts for that.
    """
    known, _ = read_classes([], 0, classes[LEVELS])
    names = normalize(sum(ENCODER.encode(texts) for texts in name_texts(known)))
    X, y = ENCODER.encode(labelled["text"]), known.tree.encode(labelled[LEVELS])
    n_classes = len(names)
    if len(y):
        n_folds = min(5, round(np.bincount(y)[y].mean()))
        groups, rng = text_groups(labelled["text"].tolist()), np.random.default_rng(seed)
        folds = splitter.split(y, groups, rng, n_folds, keep_classes=False, enough=2000)
        folds = [(fold.seen, X[fold.held], y[fold.held]) for fold in folds]
    else:
        held = ENCODER.encode(validation["text"]), known.tree.encode(validation[LEVELS])
        folds = [(slice(None), *held)]

    def terms(model, rows, new):
        labels = np.r_[y[rows], np.arange(n_classes)]
        logits = model.fit(np.vstack([X[rows], names]), labels).decision_function(new)
        return {"logits": logits, "size": np.tile(np.log(np.bincount(labels)), (len(new), 1))}

    models = [LogisticRegression(solver="newton-cg", warm_start=True) for _ in folds]
    truth, tried = np.concatenate([fold[2] for fold in folds]), {}
    beliefs = {"logits": Belief(1, 100, 0), "size": Belief()}
    for alpha in np.logspace(0.5, -3, 8):
        parts = [
            terms(model.set_params(alpha=alpha), rows, new)
            for model, (rows, new, _) in zip(models, folds, strict=True)
        ]
        joined = {name: np.vstack([part[name] for part in parts]) for name in beliefs}
        tried[alpha] = weigh(joined, truth, np.ones(len(truth)), beliefs)
        if tried[alpha].loss > 1.01 * min(other.loss for other in tried.values()):
            break
    alpha = min(tried, key=lambda alpha: tried[alpha].loss)
    final = terms(models[0].set_params(alpha=alpha), slice(None), ENCODER.encode(test["text"]))
    children = [path[-1] for path in known.tree.classes]
    return pd.DataFrame(softmax(add_up(tried[alpha].multipliers, final)), columns=children)


def scored(results, test):
    """One seed's scores, from each method's probabilities and time."""
    scores = compare({name: result[0] for name, result in results.items()}, test["child"])
    return scores.assign(seconds=[result[1] for result in results.values()])


def summary(runs, **heading):
    """Rows for a report. Differences are from the first method."""
    for number, (method, group) in enumerate(pd.concat(runs).groupby(level=0, sort=False)):
        row, mean = heading | {"method": method}, group.mean()
        for score, title, digits in [("accuracy", "accuracy", 4), ("log_loss", "log-loss", 3)]:
            row[title] = spread(group[score], digits)
            difference = f"{mean[f'{score}_diff']:+.3f} ({mean[f'{score}_se']:.3f})"
            row[f"Δ {title}"] = difference if number else ""
        yield row | {"ECE": spread(group["ece"]), "seconds": f"{mean['seconds']:.1f}"}


def curves():
    TextClassifier().fit(["red sky", "blue sea"], [0, 1])  # loads the compiled kernel
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn's, of names
    rows = []
    for corpus in ["CLINC150", "Amazon"]:
        validation = load_clinc()[1] if corpus == "CLINC150" else None
        for size in SIZES:
            runs = []
            for seed in SEEDS:
                train, test = split(corpus, seed)
                labelled, pool = draw(train, size, seed)
                results = {
                    "words and meaning": ours(labelled, pool, test, train, seed),
                    "words alone": ours(labelled, pool, test, train, seed, None),
                }
                if size or validation is not None:
                    results["logistic"] = timed(logistic, labelled, test, train, seed, validation)
                runs.append(scored(results, test))
            rows += summary(runs, **{"corpus": corpus, "labels a class": size})
            report("few-labels", rows)


def ablation():
    rows = []
    for corpus, size in [("CLINC150", 1), ("CLINC150", 5), ("Amazon", 5)]:
        runs = []
        for seed in SEEDS:
            train, test = split(corpus, seed)
            labelled, pool = draw(train, size, seed)
            results = {
                "everything": ours(labelled, pool, test, train, seed),
                "no meaning": ours(labelled, pool, test, train, seed, None),
                "no unlabelled texts": ours(labelled, pool[:0], test, train, seed),
                "no tree": ours(labelled, pool, test, train, seed, levels="child"),
            }
            for part in ["words", "names", "softmax", "generative", "noise"]:
                results[f"no {part}"] = ours(labelled, pool, test, train, seed, without=part)
            runs.append(scored(results, test))
        rows += summary(runs, **{"corpus": corpus, "labels a class": size})
        report("few-labels-ablation", rows)


def codes_for_names(size, seed):
    train, test = split("CLINC150", seed)
    for level in LEVELS:
        names = np.random.default_rng(seed).permutation(train[level].unique())
        codes = {name: f"{level[0].upper()}{number:03}" for number, name in enumerate(names)}
        train, test = (part.assign(**{level: part[level].map(codes)}) for part in (train, test))
    parts = *draw(train, size, seed), test, train, seed
    return scored({"no names": ours(*parts, without="names"), "codes": ours(*parts)}, test)


def pool_from_elsewhere(size, seed):
    train, test = split("CLINC150", seed)
    labelled, pool = draw(train, size, seed)
    pools = {"no pool": pool[:0], "Amazon titles": draw(split("Amazon", seed)[0], 0, seed)[1]}
    return scored(
        {name: ours(labelled, pool, test, train, seed) for name, pool in pools.items()}, test
    )


def unknown_language(size, seed):
    """A fifth of the intents, with texts and names in ROT13, which words alone do not notice."""
    train, test = split("CLINC150", seed)
    intents = np.unique(train["child"])[::5]
    train, test = (
        part[part["child"].isin(intents)].groupby("child").head(25) for part in (train, test)
    )
    train, test = (part.map(codecs.encode, encoding="rot13") for part in (train, test))
    parts = *draw(train, size, seed, 600), test, train, seed
    return scored({"words alone": ours(*parts, None), "with the encoder": ours(*parts)}, test)


def parents_alone(size, seed):
    train, test = split("CLINC150", seed)
    labelled, pool = draw(train, size, seed)
    both = pd.concat([labelled, pool.assign(child=None)])
    results = {
        "pool unlabelled": ours(labelled, pool, test, train, seed),
        "pool labelled by parent": ours(both, pool[:0], test, train, seed, parent_labels=True),
    }
    return scored(results, test)


def trials():
    rows = []
    for trial in [codes_for_names, pool_from_elsewhere, unknown_language, parents_alone]:
        for size in [1, 5]:
            heading = {"trial": trial.__name__.replace("_", " "), "labels a class": size}
            rows += summary([trial(size, seed) for seed in SEEDS], **heading)
        report("few-labels-trials", rows)


def embedding_seconds():
    """For one text, from 500 requests, their words reversed so that no cache holds them."""
    texts = load_clinc()[0]["text"].sample(501, random_state=0).str.split().str[::-1].str.join(" ")
    with mock.patch.dict(os.environ):
        os.environ.pop("BAYESTEXT_EMBEDDINGS", None)
        ENCODER.encode(texts[:1])  # opens the model
        return timed(ENCODER.encode, texts[1:])[1] / 500


def targets():
    """Judge the table that ``curves`` wrote, and SetFit's if there is one."""

    def table(name, keys):
        scores = pd.DataFrame(reported(name)).set_index(keys).sort_index()
        return scores.map(lambda cell: float(cell.split()[0]) if cell else np.nan)

    scores, rows = table("few-labels", ["method", "corpus", "labels a class"]), []
    model = scores.loc["words and meaning"]

    def judge(what, value, sign, bound):
        met = value >= bound if sign == "≥" else value <= bound
        measured = f"{value:.4f}" if met else f"**{value:.4f}, missed**"
        rows.append({"measure": what, "target": f"{sign} {bound}", "measured": measured})

    def against(rival, where, own, other):
        judge(f"{where}: accuracy less {rival}'s", own["accuracy"] - other["accuracy"], "≥", 0)
        judge(f"{where}: log-loss over {rival}'s", own["log-loss"] / other["log-loss"], "≤", 1)

    for size, (accuracy, ece) in TARGETS.items():
        judge(f"CLINC150, {size}: accuracy", model["accuracy"]["CLINC150", size], "≥", accuracy)
        judge(f"CLINC150, {size}: ECE", model["ECE"]["CLINC150", size], "≤", ece)
    judge("CLINC150, 5: seconds to fit", model["seconds"]["CLINC150", "5"], "≤", 5)
    judge("Amazon, 5: accuracy", model["accuracy"]["Amazon", "5"], "≥", 0.43)
    both, words = model.loc["Amazon", "all"], scores.loc["words alone", "Amazon", "all"]
    judge("Amazon, all: accuracy less words'", both["accuracy"] - words["accuracy"], "≥", 0)
    judge("Amazon, all: log-loss over words'", both["log-loss"] / words["log-loss"], "≤", 0.93)
    for key, other in scores.loc["logistic"].iterrows():
        against("logistic", ", ".join(key), model.loc[key], other)
    if (RESULTS / "setfit.md").exists():
        each_text = embedding_seconds()
        for size, runs in table("setfit", ["labels a class", "head"]).groupby(level=0):
            own, heads = model.loc["CLINC150", size], runs.groupby("head").mean()
            best = {"accuracy": heads["accuracy"].max(), "log-loss": heads["log-loss"].min()}
            against("SetFit", f"CLINC150, {size}", own, best)
            seconds = own["seconds"] + each_text * (150 * (int(size) + 2) + UNLABELLED)
            what = f"CLINC150, {size}: time with embedding ({seconds:.0f} s) over SetFit's"
            judge(what, seconds / heads["fit (s)"].min(), "≤", 0.05)
    report("few-labels-targets", rows)


def figure():
    """Draw the accuracies that ``curves`` wrote."""
    use_style()
    scores = pd.DataFrame(reported("few-labels"))
    scores["accuracy"] = scores["accuracy"].str.split().str[0].astype(float)
    lines = {"words and meaning": "o-", "logistic": "s--", "words alone": "D-"}
    titles = {"logistic": "logistic regression, with names"}
    drawing, axes = plt.subplots(1, 2, sharey=True, figsize=(6.4, 3.6))
    for ax, (corpus, rows) in zip(axes, scores.groupby("corpus", sort=False), strict=True):
        for method, line in lines.items():
            own = rows[rows["method"] == method]
            label = titles.get(method, f"bayestext, {method}")
            ax.plot(own["labels a class"], own["accuracy"], line, label=label)
        ax.set(title=corpus, xlabel="labels in each class", ylim=(0, 1))
    axes[0].set_ylabel("accuracy")
    drawing.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    drawing.savefig(RESULTS / "few-labels.png", dpi=130, facecolor="white")


def main():
    curves()
    figure()
    targets()
    ablation()
    trials()
