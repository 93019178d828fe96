"""The default fit beside tuned logistic regression and a tuned linear SVM."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from bayestext import BayesianSoftmaxClassifier
from bayestext._fast import NaiveBayes, calibrate, calibration_terms, held_out_folds
from bayestext._validation import as_features
from bayestext.baselines import tuned_logistic, tuned_svm
from bayestext.metrics import compare
from bayestext.softmax import softmax
from bayestext.taxonomy import Taxonomy
from benchmarks.harness import SEEDS, features, isolated, report, spread, timed

CORPORA = ["3 newsgroups", "Amazon", "CLINC150", "20 newsgroups"]


def calibrated_like_ours(search, X, labels, X_test, seed):
    """The search's test probabilities under our calibration, without and with naive Bayes."""
    X, X_test, log_sizes = as_features(X), as_features(X_test), np.log(np.bincount(labels) + 1.0)
    folds = held_out_folds(labels, np.random.default_rng(seed))
    model = LogisticRegression(alpha=search.alpha_, solver=search.solver, tol=search.tol)
    logits = np.vstack([model.fit(X[~f], labels[~f]).decision_function(X[f]) for f in folds])
    naive = np.vstack([NaiveBayes.learn(X[~f], labels[~f]).logits(X[f]) for f in folds])
    terms = calibration_terms(logits, log_sizes, naive)
    test_naive = NaiveBayes.learn(X, labels).logits(X_test)
    test_terms = calibration_terms(search.decision_function(X_test), log_sizes, test_naive)
    held_out = np.concatenate([labels[fold] for fold in folds])
    return {
        name: softmax(np.tensordot(calibrate(terms[:n], held_out)[1], test_terms[:n], 1))
        for name, n in [("logistic, calibrated", 3), ("logistic, blended", 4)]
    }


def run(corpus, seed):
    X, paths, X_test, test_paths = features(corpus, seed)
    taxonomy = Taxonomy(paths)
    labels, nested = taxonomy.encode(paths), taxonomy.depth > 1
    BayesianSoftmaxClassifier().fit(np.eye(2), [0, 1])  # loads the compiled kernel
    predictions, seconds = {}, {}
    ours = {"bayestext": paths, "flat prior": labels} if nested else {"bayestext": labels}
    for name, y in ours.items():
        model, seconds[name] = timed(BayesianSoftmaxClassifier(random_state=seed).fit, X, y)
        predictions[name] = model.predict_proba(X_test)
    if corpus != "20 newsgroups" or seed == 0:  # its search alone takes many minutes
        search, seconds["logistic"] = timed(tuned_logistic, X, labels, seed)
        predictions["logistic"] = search.predict_proba(X_test)
        calibrated, extra = timed(calibrated_like_ours, search, X, labels, X_test, seed)
        predictions |= calibrated
        seconds |= dict.fromkeys(calibrated, seconds["logistic"] + extra)
        svm, seconds["SVM"] = timed(tuned_svm, X, labels, seed)
        predictions["SVM"] = svm.predict(X_test)
    return compare(predictions, taxonomy.encode(test_paths)).assign(seconds=pd.Series(seconds))


def verdict(text, met):
    return text if met else f"**{text}, missed**"


def main():
    scores, targets = [], []
    for corpus in CORPORA:
        runs = pd.concat([isolated(run, corpus, seed) for seed in SEEDS])
        for method, group in runs.groupby(level=0, sort=False):
            row = {"corpus": corpus, "method": method, "accuracy": spread(group["accuracy"])}
            row |= {"log-loss": spread(group["log_loss"]), "ECE": spread(group["ece"])}
            scores.append(row | {"seconds": f"{group['seconds'].mean():.1f}"})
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
            }
        )
        report("quality", scores)
        report("targets", targets)
