import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from bayestext import BayesianSoftmaxClassifier
from bayestext.posterior import diagnose, predict_proba, top_words, warn_if_unconverged
from bayestext.sampling import sample, sample_posterior
from bayestext.softmax import center_classes, center_covariance, softmax
from bayestext.taxonomy import Taxonomy

QUIET = {"seed": 0, "progress": False}
short_run = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def rotated(simulate):
    X, y, _ = simulate(15, 40, 4 * np.eye(3))
    X = sparse.hstack([X, sparse.csr_array((15, 1))], format="csr")
    words = [*(f"w{d}" for d in range(40)), "unused"]
    labels = np.array(["01", "NA", "été"])[y]
    return X, y, sample_posterior(X, labels, words=words, scale=2.0, constant=0.5, **QUIET)


def test_rotated_posterior_agrees_with_plain_pymc_in_word_space(rotated):
    X, y, trace = rotated
    with pm.Model() as model:
        weights = pm.Normal("weights", 0, 2, shape=(41, 3))
        intercept = pm.Normal("intercept", 0, 1, shape=3)
        pm.Categorical("y", logit_p=X.toarray() @ weights + intercept, observed=y)
    plain = sample(model, **QUIET)
    for name in ("weights", "intercept"):
        ours, theirs = trace.posterior[name].values, center_classes(plain.posterior[name].values)
        sd = theirs.std(axis=(0, 1))
        assert np.all(abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) < 0.1 * sd)
        assert np.allclose(ours.std(axis=(0, 1)), sd, rtol=0.1)


def test_an_unused_word_keeps_its_centred_prior(rotated):
    draws = rotated[2].posterior["weights"].sel(word="unused").values
    assert np.allclose(draws.std(axis=(0, 1)), 2 * np.sqrt(1 - 1 / 3), rtol=0.04)
    assert np.allclose(draws.sum(axis=-1), 0, atol=1e-5)


def test_weights_read_the_same_however_they_are_sliced_or_stored(rotated):
    trace = rotated[2]
    weights, whole = trace.posterior["weights"], trace.posterior["weights"].values
    assert np.array_equal(weights.sel(word=["w7", "w2"], class_name="NA"), whole[:, :, [7, 2], 1])
    assert np.array_equal(weights[2, 5::7, 3], whole[2, 5::7, 3])
    assert np.array_equal(pickle.loads(pickle.dumps(trace)).posterior["weights"], whole)
    summary = az.summary(trace, var_names="weights", coords={"word": ["w7"]}, round_to="none")
    assert summary.loc["weights[w7, été]", "mean"] == pytest.approx(whole[..., 7, 2].mean(), 1e-3)


def test_predictions_average_probabilities_and_words_are_ranked_by_mean(rotated):
    X, _, trace = rotated
    weights, intercept = (trace.posterior[name].values for name in ("weights", "intercept"))
    expected = softmax(X.toarray() @ weights + intercept[:, :, None]).mean(axis=(0, 1))
    assert np.allclose(predict_proba(trace, X), expected, atol=1e-5)
    best = weights[..., 1].mean(axis=(0, 1)).argmax()
    first = top_words(trace, 2, 0.8).loc["NA"].iloc[0]
    assert first.name == f"w{best}"
    assert np.allclose(first[["lower", "upper"]], np.quantile(weights[..., best, 1], [0.1, 0.9]))


def test_unmixed_chains_and_divergences_warn(rotated):
    unmixed, diverged = rotated[2].copy(deep=True), rotated[2].copy(deep=True)
    unmixed.posterior["intercept"].values[0] += 5
    with pytest.warns(ConvergenceWarning, match="intercept has R-hat.*raise draws"):
        warn_if_unconverged(unmixed)
    diverged.sample_stats["diverging"].values[0, :3] = True
    with pytest.warns(ConvergenceWarning, match="3 transitions diverged"):
        warn_if_unconverged(diverged)
    assert diagnose(diverged)["divergences"].tolist() == [3]


@short_run
def test_thinning_keeps_every_third_draw_of_a_longer_run_and_hides_no_divergence(monkeypatch):
    def diverging_once(*args, **kwargs):
        stored = sample(*args, **kwargs)
        flags = np.zeros(stored.sample_stats["diverging"].shape, bool)
        flags[1, 3] = True
        stored.sample_stats["diverging"].values = flags
        return stored

    monkeypatch.setattr("bayestext.sampling.sample", diverging_once)
    X, y, settings = np.tile(np.eye(3), (2, 1)), [0, 1, 2] * 2, {"chains": 2, **QUIET}
    whole = sample_posterior(X, y, draws=360, **settings)
    thinned = sample_posterior(X, y, draws=120, thin=3, **settings)
    for name in ("posterior/weights", "posterior/scale", "sample_stats/logp"):
        assert np.array_equal(thinned[name], whole[name][:, 2::3])
    assert np.argwhere(thinned.sample_stats["diverging"].values).tolist() == [[1, 1]]


@short_run
def test_taxonomy_scales_and_weights_are_recovered(simulate):
    tree = Taxonomy([(parent, child) for parent in "abc" for child in "xyz"])
    X, y, weights = simulate(1200, 60, tree.covariance([2.0, 0.7]), density=0.06)
    paths = np.array(tree.classes)[y]
    trace = sample_posterior(X, paths, draws=300, tune=200, chains=2, **QUIET)
    assert np.allclose(trace.posterior["scale"].mean(["chain", "draw"]), [2.0, 0.7], rtol=0.25)
    lower, upper = np.quantile(trace.posterior["weights"], [0.05, 0.95], axis=(0, 1))
    truth = center_classes(weights)
    assert 0.83 < np.mean((lower < truth) & (truth < upper)) < 0.96


@short_run
def test_a_correlated_prior_over_ten_classes_finds_the_related_pairs(simulate):
    truth = 4 * np.kron(np.eye(5), [[1, 0.9], [0.9, 1]])
    X, y, _ = simulate(1000, 100, truth, density=0.04)
    trace = sample_posterior(X, y, "correlated", draws=200, tune=200, chains=2, **QUIET)
    estimate = trace.posterior["covariance"].mean(["chain", "draw"]).values
    assert (estimate - 100 * np.eye(10)).argmax(axis=1).tolist() == [k ^ 1 for k in range(10)]
    assert np.corrcoef(estimate.ravel(), center_covariance(truth).ravel())[0, 1] > 0.85


@pytest.mark.parametrize("spectral_power", [None, 0.5])
def test_the_estimator_samples_from_two_rows_and_warns_of_a_short_run(spectral_power, capsys):
    X = np.array([[1.0, 0, 0], [0, 1, 0]])
    settings = {"draws": 150, "chains": 2, "spectral_power": spectral_power, "random_state": 0}
    model = BayesianSoftmaxClassifier(inference="nuts", **settings)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, ["sky", "sea"], words=["cloud", "wave", "unused"])
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == ["sky", "sea"]
    assert model.top_words(n=1).index.tolist() == [("sea", "wave"), ("sky", "cloud")]
    assert model.top_words(list("abc"), n=1).index.tolist() == [("sea", "b"), ("sky", "a")]
    unused = model.posterior_.posterior["weights"].sel(word="unused").values
    assert (unused == 0).all() == (spectral_power is not None)
    assert "NUTS" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"draws": 10**12}, MemoryError, r"would take .* GB.*fewer draws"),
        ({"thin": 0}, ValueError, "thin must be a positive whole number, not 0"),
        ({"thin": 1.5}, ValueError, "thin must be a positive whole number, not 1.5"),
        ({"scale": -1.0}, ValueError, "one positive number"),
        ({"words": ["one"]}, ValueError, "words names 1"),
        ({"spectral_power": -1}, ValueError, "spectral_power"),
    ],
)
def test_impossible_runs_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        sample_posterior(np.eye(3), [0, 1, 2], **settings)
