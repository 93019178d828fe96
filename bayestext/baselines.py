"""Linear classifiers from scikit-learn, each tuned by cross-validation on the training rows."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

__all__ = ["tuned_logistic", "tuned_ridge", "tuned_svm"]


def _folds(labels: NDArray, seed: int) -> list[tuple[NDArray, NDArray]]:
    """Up to five stratified folds. A class's only example is never held out."""
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shared, alone = np.flatnonzero(sizes[numbers] > 1), np.flatnonzero(sizes[numbers] == 1)
    if not shared.size:
        raise ValueError("Tuning needs a class with at least two examples.")
    splitter = StratifiedKFold(min(5, sizes.max()), shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splits = list(splitter.split(shared, numbers[shared]))
    return [(np.r_[shared[train], alone], shared[test]) for train, test in splits]


def _mean_square(X: Any) -> float:
    """The mean squared length of a row, by which a penalty must scale."""
    return float((X.multiply(X) if hasattr(X, "multiply") else X**2).sum()) / X.shape[0]


def tuned_logistic(X: Any, labels: NDArray, seed: int = 0) -> LogisticRegressionCV:
    """Logistic regression with the best of ten penalties by cross-validated log-loss."""

    def score(model: Any, X: Any, numbers: NDArray) -> float:
        # Unlike "neg_log_loss", this accepts a fold in which some class is absent.
        true = model.predict_proba(X)[
            np.arange(len(numbers)), np.searchsorted(model.classes_, numbers)
        ]
        return float(np.log(np.maximum(true, 1e-15)).mean())

    # The default tolerance stops too early for the weak penalties that suit text.
    alphas = _mean_square(X) * np.logspace(0.5, -4, 10)
    search = LogisticRegressionCV(
        alphas=alphas, cv=_folds(labels, seed), scoring=score, solver="newton-cg", tol=1e-5
    )
    return search.fit(X, labels)


def tuned_svm(X: Any, labels: NDArray, seed: int = 0) -> GridSearchCV:
    """A linear support vector machine with the best of five penalties by accuracy."""
    grid = {"C": np.logspace(-1, 1, 5) / _mean_square(X)}
    machine = LinearSVC(max_iter=20_000, random_state=seed)
    return GridSearchCV(machine, grid, cv=_folds(labels, seed)).fit(X, labels)


def tuned_ridge(X: Any, labels: NDArray, seed: int = 0) -> GridSearchCV:
    """A ridge classifier with the best of five penalties by accuracy."""
    grid = {"alpha": np.logspace(-1, 1, 5) * _mean_square(X)}
    return GridSearchCV(RidgeClassifier(), grid, cv=_folds(labels, seed)).fit(X, labels)
