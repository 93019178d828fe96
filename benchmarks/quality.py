"""The default fit beside tuned logistic regression and a tuned linear SVM."""

import subprocess

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from bayestext import BayesianSoftmaxClassifier
from bayestext._core import folds
from bayestext._core.copies import row_groups
from bayestext._core.fast import BELIEFS, ENOUGH_HELD_OUT, bayes_term, mode_terms
from bayestext._core.problem import Problem
from bayestext._core.stacking import add_up, size_term, stack
from bayestext.baselines import tuned_logistic, tuned_svm
from bayestext.metrics import compare
from bayestext.softmax import center_classes, softmax
from bayestext.taxonomy import Taxonomy
from benchmarks.harness import RESULTS, SEEDS, features, isolated, report, reported, spread, timed

CORPORA = ["3 newsgroups", "Amazon", "CLINC150", "20 newsgroups"]


def in_place_of_our_mode(search, X, labels, X_test, seed):
    """The search's test probabilities in our fit's stack, without and with naive Bayes."""
    problem = Problem(X, labels, labels.max() + 1, np.ones(len(labels)))
    rng, everything = np.random.default_rng(seed), folds.whole(len(labels))
    held_out = folds.split(labels, row_groups(X), rng, enough=ENOUGH_HELD_OUT)

    def learn(fold):
        model = LogisticRegression(alpha=search.alpha_, solver=search.solver, tol=search.tol)
        model = search if fold is everything else model.fit(X[fold.seen], labels[fold.seen])
        return lambda rows: center_classes(model.decision_function(rows))

    def predict(terms):
        logits = {t.name: t.model(everything)(X_test[:, : t.X.shape[1]]) for t in terms}
        return softmax(add_up(stack(terms, problem, held_out).multipliers, logits))

    alone = [*mode_terms(X, learn), size_term(problem, BELIEFS["class size"])]
    blended = [*alone, bayes_term(problem)]
    return {"logistic, calibrated": predict(alone), "logistic, blended": predict(blended)}


def run(corpus, seed, baselines=True):
    X, paths, X_test, test_paths = features(corpus, seed)
    taxonomy = Taxonomy(paths)
    labels, nested = taxonomy.encode(paths), taxonomy.depth > 1
    BayesianSoftmaxClassifier().fit(np.eye(2), [0, 1])  # loads the compiled kernel
    predictions, seconds = {}, {}
    ours = {"bayestext": paths, "flat prior": labels} if nested else {"bayestext": labels}
    for name, y in ours.items():
        model, seconds[name] = timed(BayesianSoftmaxClassifier(random_state=seed).fit, X, y)
        predictions[name] = model.predict_proba(X_test)
    if baselines and (corpus != "20 newsgroups" or seed == 0):  # that search takes many minutes
        search, seconds["logistic"] = timed(tuned_logistic, X, labels, seed)
        predictions["logistic"] = search.predict_proba(X_test)
        calibrated, extra = timed(in_place_of_our_mode, search, X, labels, X_test, seed)
        predictions |= calibrated
        seconds |= dict.fromkeys(calibrated, seconds["logistic"] + extra)
        svm, seconds["SVM"] = timed(tuned_svm, X, labels, seed)
        predictions["SVM"] = svm.predict(X_test)
    return compare(predictions, taxonomy.encode(test_paths)).assign(seconds=pd.Series(seconds))


def verdict(text, met):
    return text if met else f"**{text}, missed**"


def commit():
    command = ["git", "log", "-1", "--format=%h"]
    return subprocess.run(command, cwd=RESULTS, capture_output=True, text=True).stdout.strip()


def score_rows(corpus, runs):
    """A row for each method, with the commit at which it was measured."""
    for method, group in runs.groupby(level=0, sort=False):
        row = {"corpus": corpus, "method": method, "accuracy": spread(group["accuracy"])}
        row |= {"log-loss": spread(group["log_loss"]), "ECE": spread(group["ece"])}
        yield row | {"seconds": f"{group['seconds'].mean():.1f}", "commit": commit()}


def refresh():
    """Measure our rows again. The baselines' rows, and the targets, stay those of the full run."""
    rows = {(row["corpus"], row["method"]): row for row in reported("quality")}
    for corpus in CORPORA:
        runs = pd.concat([isolated(run, corpus, seed, False) for seed in SEEDS])
        rows |= {(corpus, row["method"]): row for row in score_rows(corpus, runs)}
    report("quality", list(rows.values()))


def main():
    scores, targets = [], []
    for corpus in CORPORA:
        runs = pd.concat([isolated(run, corpus, seed) for seed in SEEDS])
        scores += score_rows(corpus, runs)
        mean = runs.groupby(level=0).mean()
        ours, logistic = mean.loc["bayestext"], mean.loc["logistic"]
        rival = mean.loc[mean.loc[["logistic", "SVM"], "accuracy"].idxmax()]
        loss, time = ours[["log_loss", "seconds"]] / logistic[["log_loss", "seconds"]]
        loss_se, gap = logistic["log_loss_se"] / logistic["log_loss"], -rival["accuracy_diff"]
        targets.append(
            {
                "corpus": corpus,
                "log-loss ratio ≤ 0.95": verdict(f"{loss:.2f} ({loss_se:.2f})", loss <= 0.95),
                "accuracy gap ≥ -0.005": verdict(
                    f"{gap:+.3f} ({rival['accuracy_se']:.3f})", gap >= -0.005
                ),
                "ECE ≤ 0.04": verdict(f"{ours['ece']:.3f}", ours["ece"] <= 0.04),
                "time ratio ≤ 1/3": verdict(f"1/{1 / time:.0f}", time <= 1 / 3),
                "commit": commit(),
            }
        )
        report("quality", scores)
        report("targets", targets)
