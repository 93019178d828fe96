"""How much of the exact posterior the fast fit's 90% intervals hold."""

import numpy as np

from bayestext import BayesianSoftmaxClassifier
from bayestext._core.fast import CONSTANT, level_scales
from bayestext.posterior import diagnose
from bayestext.sampling import sample_posterior
from bayestext.taxonomy import Taxonomy
from benchmarks.harness import features, isolated, report


def run(corpus, max_features):
    X, paths, _, _ = features(corpus, max_features=max_features)
    depth = Taxonomy(paths).depth
    y, scales = paths.squeeze(axis=1), level_scales(depth)
    fast = BayesianSoftmaxClassifier(random_state=0).fit(X, y)
    fit = fast._posterior
    word_scales = fit.gaussian.scales[:-1]
    settings = {"scale": scales if depth > 1 else scales[0], "constant": CONSTANT, "seed": 0}
    trace = sample_posterior(
        fit.design(X) * word_scales, y, draws=800, tune=100, chains=2, **settings
    )

    intervals = fast.top_words(n=X.shape[1])
    df, rng, rows = np.bincount(X.indices), np.random.default_rng(0), []
    groups = {
        "commonest tenth": rng.permutation(np.flatnonzero(df >= np.quantile(df, 0.9)))[:100],
        "rarest tenth": rng.permutation(np.flatnonzero(df <= np.quantile(df, 0.1)))[:100],
    }
    pairs = {name: intervals.index.isin(words, level="word") for name, words in groups.items()}
    pairs["top three"] = intervals.groupby("label").cumcount().to_numpy() < 3
    for name, chosen in pairs.items():
        table = intervals[chosen].reset_index()
        words, position = np.unique(table["word"], return_inverse=True)
        classes = trace.posterior.indexes["class_name"].get_indexer(table["label"])
        draws = trace.posterior["weights"][:, :, words].values[:, :, position, classes]
        draws *= word_scales[table["word"]]
        inside = (table["lower"].to_numpy() <= draws) & (draws <= table["upper"].to_numpy())
        width = np.diff(np.quantile(draws, [0.05, 0.95], axis=(0, 1)), axis=0)[0]
        worst = diagnose(trace, weights=draws).iloc[0]
        rows.append(
            {
                "corpus": corpus,
                "words": name,
                "coverage": f"{inside.mean():.2f}",
                "width": f"{np.median((table['upper'] - table['lower']) / width):.2f}",
                "R-hat": f"{worst['r_hat']:.2f}",
                "ESS": f"{min(worst['ess'], worst['tail_ess']):.0f}",
                "divergences": f"{worst['divergences']:.0f}",
            }
        )
    return rows


def main():
    report("coverage", isolated(run, "3 newsgroups", None) + isolated(run, "Amazon", 500))
