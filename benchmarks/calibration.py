"""Simulation-based calibration of the sampler, and whether stopping at convergence biases it.

The priors are simulated here from their definitions, with none of the sampler's code.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from bayestext.plots import use_style
from bayestext.posterior import diagnose
from bayestext.sampling import sample_posterior
from benchmarks.harness import RESULTS, report

FITS, STOPPED_RUNS, BINS = 200, 60, 10
RUN = {"chains": 1, "tune": 100, "draws": 19, "progress": False}
# Ranks are uniform only among independent draws, and the parent scale moves slowly.
THIN = {"independent": 10, "correlated": 10, "taxonomy": 40}
PATHS = np.array([("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")])
K = len(PATHS)
# Rows and words. With more words than rows, the first goes through the rotation.
SIZES = {"independent": (20, 30), "correlated": (40, 5), "taxonomy": (40, 5)}
CONTROL = "wrong prior"


def prior_draw(prior, rng, spread):
    """The scales, and the centred class covariance that goes with them."""
    scales = np.abs(rng.normal(0, spread, 2 if prior == "taxonomy" else 1))
    centring = np.eye(K) - 1 / K
    shape = centring
    if prior == "correlated":
        # The correlations of K + 3 normal rows have the LKJ(2) distribution.
        rows = rng.normal(size=(K + 3, K))
        root = rows / np.linalg.norm(rows, axis=0) * rng.lognormal(0, 0.3, K) @ centring
        shape = root.T @ root * (K - 1) / np.sum(root**2)
    covariance = scales[-1] ** 2 * shape
    if prior == "taxonomy":
        covariance += scales[0] ** 2 * centring @ (PATHS[:, :1] == PATHS[:, 0]) @ centring
    return scales, covariance


def simulate(prior, rng, spread):
    """Features, labels, and the parameters that made them.

    A set that lacks a class is drawn again. That choice looks at the labels alone, so it leaves
    the ranks uniform.
    """
    while True:
        X = rng.normal(size=SIZES[prior])
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        scales, covariance = prior_draw(prior, rng, spread)
        weights = rng.multivariate_normal(np.zeros(K), covariance, X.shape[1] + 1)
        y = np.argmax(X @ weights[1:] + weights[0] + rng.gumbel(size=(len(X), K)), axis=1)
        if len(set(y)) == K:
            return X, y, (scales, covariance, weights[1:], weights[0])


def watched(prior, X, y, scales, covariance, weights, intercept):
    """Four numbers of one draw. The log-likelihood depends on every weight, and on the data."""
    if prior == "taxonomy":
        own = {"parent scale": scales[0], "child scale": scales[1]}
    elif prior == "correlated":
        correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
        own = {"scale": scales[0], "correlation": correlation}
    else:
        own = {"scale": scales[0], "intercept": intercept[0]}
    log_p = special.log_softmax(X @ weights + intercept, axis=1)
    return own | {"weight": weights[0, 0], "log-likelihood": log_p[range(len(y)), y].sum()}


def one_fit(prior, seed, spread=5.0):
    """How many draws lie below each true value, and how many of them diverged."""
    X, y, truth = simulate(prior, np.random.default_rng([seed, 1]), spread)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # 19 draws
        trace = sample_posterior(X, PATHS[y], prior, thin=THIN[prior], seed=seed, **RUN)
    scales, *others = (
        trace.posterior[name].values[0] for name in ("scale", "covariance", "weights", "intercept")
    )
    each = zip(scales.reshape(len(scales), -1), *others, strict=True)
    draws = pd.DataFrame(watched(prior, X, y, *draw) for draw in each)
    below = (draws < pd.Series(watched(prior, X, y, *truth))).sum()
    return {**below, "diverged": int(trace.sample_stats["diverging"].sum())}


def all_fits():
    """A table of ranks for each prior, and for a control whose true scales are 1.5 times larger."""
    cases = {prior: (prior, 5.0) for prior in SIZES} | {CONTROL: ("independent", 7.5)}
    return {
        name: pd.DataFrame(one_fit(prior, FITS * i + fit, spread) for fit in range(FITS))
        for i, (name, (prior, spread)) in enumerate(cases.items())
    }


def binned(ranks):
    return np.bincount(ranks * BINS // (RUN["draws"] + 1), minlength=BINS)


def plot_ranks(fits):
    colours = use_style()
    figure, axes = plt.subplots(len(fits), 4, sharex=True, sharey=True, figsize=(6.8, 6.4))
    band = stats.binom.interval(0.99, FITS, 1 / BINS)
    edges = np.linspace(0, RUN["draws"] + 1, BINS + 1) - 0.5
    for row, colour, (name, ranks) in zip(axes, colours, fits.items(), strict=False):
        row[0].set_ylabel(name)
        for ax, quantity in zip(row, ranks.columns.drop("diverged"), strict=True):
            ax.axhspan(*band, color="0.87")
            ax.stairs(binned(ranks[quantity]), edges, color=colour, linewidth=2, baseline=None)
            ax.set_title(quantity, fontsize=12)
    axes[0, 0].set(xticks=[0, RUN["draws"]], ylim=(0, None))
    figure.supxlabel("rank: how many draws lie below the truth", fontsize=12)
    figure.savefig(RESULTS / "calibration.png", dpi=130, facecolor="white")


def report_ranks(fits):
    rows = [
        {"prior": name, "quantity": quantity}
        | {"in the 90% interval": f"{ranks[quantity].between(1, RUN['draws'] - 1).mean():.3f}"}
        | {"p of flat ranks": f"{stats.chisquare(binned(ranks[quantity])).pvalue:.3f}"}
        | {"fits that diverged": f"{(ranks['diverged'] > 0).sum()}"}
        for name, ranks in fits.items()
        for quantity in ranks.columns.drop("diverged")
    ]
    report("calibration", rows)
    plot_ranks(fits)


def exact_posterior(x, y):
    """Two classes and one feature of size one: the grid's scales, weights and probabilities."""
    noise = np.linspace(-5, 5, 161)
    scale, slope, intercept = np.meshgrid(np.arange(0.05, 25, 0.1), noise, noise, sparse=True)
    log_p = -((scale / 5) ** 2 + slope**2 + intercept**2) / 2
    for value, label in zip(x, y, strict=True):
        odds = 2**0.5 * scale * (slope * value + intercept)
        log_p = log_p - np.logaddexp(0, (2 * label - 1) * odds)
    p = special.softmax(log_p).sum(axis=2, keepdims=True)
    return {"scale": scale, "weight": scale * slope / 2**0.5}, p


def stopping():
    """Runs that stop as soon as they pass, against a posterior that a grid gives exactly."""
    x, y = np.tile([1.0, -1], 4), np.array([0, 1, 0, 1, 0, 1, 1, 1])
    grid, p = exact_posterior(x, y)
    settings = {"chains": 2, "tune": 100, "draws": 200, "until_converged": True, "progress": False}
    found = {name: [] for name in grid}
    for seed in range(STOPPED_RUNS):
        trace = sample_posterior(x[:, None], y, seed=seed, **settings)
        draws = {"scale": trace.posterior["scale"], "weight": trace.posterior["weights"][..., 0, 0]}
        for name, ess in diagnose(trace, **draws)["ess"].items():
            values = draws[name].values
            found[name].append((values.mean(), values.std(), ess))
    rows = []
    for name, values in grid.items():
        mean = np.sum(p * values)
        sd = np.sqrt(np.sum(p * (values - mean) ** 2))
        means, sds, ess = np.transpose(found[name])
        errors = {"error of the mean": (means - mean) / sd, "error of the sd": sds / sd - 1}
        rows.append(
            {"quantity": name}
            | {title: f"{e.mean():+z.3f} ± {stats.sem(e):.3f}" for title, e in errors.items()}
            | {"ESS reported": f"{stats.hmean(ess):.0f}"}
            | {"ESS achieved": f"{sd**2 / np.mean((means - mean) ** 2):.0f}"}
        )
    report("calibration-stopping", rows)


def main():
    report_ranks(all_fits())
    stopping()
