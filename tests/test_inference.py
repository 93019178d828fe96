from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize

from bayestext._core.compute.lbfgs import minimize
from bayestext._core.fast import SMOOTHING, bayes_term
from bayestext._core.folds import split, whole
from bayestext._core.gaussian import centred_sd
from bayestext._core.mode import find_mode
from bayestext._core.prior import Prior, named_prior
from bayestext._core.problem import Problem, logits, with_intercept
from bayestext._core.stacking import Belief, Term, size_term, stack, weigh
from bayestext.softmax import center_classes, center_covariance, contrast_basis, softmax
from bayestext.taxonomy import Taxonomy

pytestmark = pytest.mark.filterwarnings("error")

TREE = Taxonomy([("a", "x", "1"), ("a", "x", "2"), ("a", "y"), ("b", "z", "3")])
TWINS = 9 * np.array([[1, 0.999999, 0, 0], [0.999999, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
PRIORS = {
    "independent": named_prior("independent", TREE, 3),
    "tree": named_prior("taxonomy", TREE, [3, 2, 1]),
    "two classes almost the same": Prior((np.linalg.cholesky(TWINS).T,), (1.0,)),
    "centred, and so singular": Prior((contrast_basis(4),), (3.0,)),
    "of rank one": Prior((np.array([[1.0, 2, 0, -1]]),), (2.0,)),
}


def plain(X, y, n_classes=3):
    return Problem((X,), y, n_classes, np.ones(len(y)))


def test_the_mode_is_penalised_logistic_regression(simulate):
    X, y, _ = simulate(80, 300, 9 * np.eye(3), density=0.02)  # with unused and one-off words
    weights = np.arange(80) % 4 / 2
    theirs = LogisticRegression(alpha=1 / 4, fit_intercept=False, tol=1e-10).fit(X, y, weights)
    ours = find_mode(Problem((X,), y, 3, weights), Prior((np.eye(3),), (2.0,)), tolerance=1e-8)
    assert np.allclose(ours, theirs.coef_.T, atol=5e-3)


def test_the_mode_of_columns_that_are_far_from_centred():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(30, 1, (600, 5)), np.ones(600)]
    y = (X[:, :3] + rng.gumbel(size=(600, 3))).argmax(axis=1)
    theirs = LogisticRegression(alpha=1, fit_intercept=False, solver="newton-cg", tol=1e-10)
    ours = find_mode(plain(sparse.csr_array(X), y), Prior((np.eye(3),), (1.0,)), tolerance=1e-8)
    assert np.allclose(softmax(X @ ours), theirs.fit(X, y).predict_proba(X), atol=5e-3)


@pytest.mark.parametrize("name", PRIORS)
def test_the_mode_with_every_feature_at_once_agrees_with_scipy(simulate, name):
    rng = np.random.default_rng(0)
    words, y, _ = simulate(60, 25, 9 * np.eye(3), density=0.06)  # the fourth class has no example
    blocks = with_intercept(rng.normal(size=(60, 3)), words)
    problem = Problem(blocks, y, 4, rng.choice([0, 0.5, 1, 3], 60), rng.normal(size=(60, 4)))
    means, scales = (rng.normal(size=(3, 4)), None, None), (0.3, rng.uniform(0.5, 2, 25), 0.5)
    prior = replace(PRIORS[name], means=means, column_scales=scales)

    X = np.hstack([blocks[0], words.toarray(), np.ones((60, 1))])
    mean, u = np.r_[means[0], np.zeros((26, 4))], np.r_[[0.3] * 3, scales[1], 0.5][:, None]
    factor = np.vstack([s * f for s, f in zip(prior.scales, prior.factors, strict=True)])

    def objective(flat):
        noise = flat.reshape(29, -1)
        log_p = special.log_softmax(problem.offset + X @ (mean + u * noise @ factor), axis=1)
        residuals = problem.weights[:, None] * (np.eye(4)[y] - np.exp(log_p))
        value = flat @ flat / 2 - problem.weights @ log_p[np.arange(60), y]
        return value, (noise - u * (X.T @ residuals) @ factor.T).ravel()

    start = np.zeros(29 * len(factor))
    noise = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-13).x
    expected = mean + u * noise.reshape(29, -1) @ factor
    far = rng.normal(size=(29, 4)).astype(np.float32)
    for start in (None, far):
        before = far.copy()
        assert np.allclose(find_mode(problem, prior, start, 1e-8), expected, atol=0.03)
        assert np.array_equal(far, before)
    usual = softmax(logits(blocks, find_mode(problem, prior)))
    assert np.abs(usual - softmax(X @ expected)).mean() < 0.01


def test_with_no_rows_the_mode_is_the_priors_mean():
    means = np.array([[1.0, -1, 0, 0], [0, 3, -3, 0]])
    prior = replace(PRIORS["independent"], means=(means,), column_scales=(2.0,))
    assert np.allclose(find_mode(plain(np.empty((0, 2)), np.arange(0), 4), prior), means)


def test_a_search_with_nothing_to_gain_ends_at_once():
    offset, steps = np.tile(np.float32([0, -50]), (30, 1)), []
    problem = Problem((sparse.csr_array(np.eye(30)),), np.zeros(30, int), 2, np.ones(30), offset)
    find_mode(problem, Prior((np.eye(2),), (7.0,)), tick=lambda: steps.append(1))
    assert len(steps) == 1


def test_unsorted_entries_are_left_as_they_were():
    X = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 2, 0], [0, 2, 4]))
    prior, before = Prior((np.eye(2),), (2.0,)), X.toarray()
    ours = find_mode(plain(X.copy(), np.arange(2), 2), prior)
    sorted_mode = find_mode(plain(sparse.csr_array(before), np.arange(2), 2), prior)
    bayes_term(plain(X, np.arange(2), 2)).model(whole(2))(X)
    find_mode(plain(X, np.arange(2), 2), prior)
    assert np.allclose(ours, sorted_mode) and np.array_equal(X.toarray(), before)


def test_a_failed_search_is_reported():
    def too_steep(x):
        return 10 + 1e12 * float(x @ x) - 100 * float(x.sum()), 2e12 * x - 100

    with pytest.warns(ConvergenceWarning, match="search for the mode failed"):
        minimize(too_steep, np.zeros(2, np.float32), np.ones(2, np.float32), 1e-4)


@pytest.mark.parametrize(
    "change",
    [{"labels": np.array([0, 3])}, {"weights": np.ones(3)}, {"offset": np.ones((2, 2))}],
)
def test_a_problem_whose_parts_do_not_match_never_reaches_a_kernel(change):
    with pytest.raises(ValueError, match="must"):
        replace(plain(np.eye(2), np.arange(2)), **change)


@pytest.mark.parametrize("name", PRIORS)
def test_the_quick_sd_agrees_with_whole_inverses(name):
    covariance, curvatures = PRIORS[name].covariance(), np.array([[0, 0, 0, 0], [0.1, 5, 0, 200]])
    for sd, h in zip(centred_sd(covariance, curvatures), curvatures, strict=True):
        posterior = np.linalg.solve(np.eye(4) + covariance * h, covariance)
        assert np.allclose(sd**2, np.diag(center_covariance(posterior)))


def test_the_named_tree_prior_is_the_taxonomy_covariance():
    assert np.allclose(PRIORS["tree"].covariance(), TREE.covariance([3, 2, 1]))


def test_naive_bayes_agrees_with_scikit_learn_on_the_columns_that_are_counts(simulate):
    X, y, _ = simulate(50, 8, np.eye(3), density=0.5)
    weights, others = np.arange(50) % 3 + 0.5, np.c_[np.zeros(50), np.linspace(-1e-6, 1, 50)]
    problem = Problem((sparse.hstack([X, others], format="csr"),), y, 3, weights)
    ours = bayes_term(problem).model(whole(50))
    theirs = MultinomialNB(alpha=SMOOTHING, fit_prior=False).fit(normalize(X), y, weights)
    new = sparse.hstack([X, np.ones((50, 2))], format="csr")
    assert np.allclose(softmax(ours(new)), theirs.predict_proba(normalize(X)), atol=1e-5)


def test_stacking_recovers_known_multipliers_and_respects_its_beliefs():
    rng = np.random.default_rng(0)
    terms = dict(zip("abc", rng.normal(size=(3, 4000, 3)), strict=True))
    y = (2 * terms["a"] - terms["b"] - terms["c"] / 9 + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    beliefs = {"a": Belief(1), "b": Belief(), "c": Belief(0.5, lowest=0)}
    for weight in (1, 1e-6):
        found = weigh(terms, y, np.full(4000, weight), beliefs)
        assert found.multipliers == pytest.approx({"a": 2, "b": -1, "c": 0}, abs=0.12)
        assert found.multipliers["c"] == found.noise == 0
    nothing = weigh({"a": np.empty((0, 3)), "c": np.empty((0, 3))}, y[:0], np.ones(0), beliefs)
    assert nothing.multipliers == {"a": 1, "c": 0.5}


def test_a_stack_gives_no_weight_to_a_term_that_only_remembers_its_rows():
    rng = np.random.default_rng(0)
    y, X = rng.choice(3, 600, p=[0.6, 0.3, 0.1]), np.arange(600)[:, None]

    def remember(fold):
        answers = rng.normal(size=(600, 3))
        answers[fold.seen] = np.eye(3)[y[fold.seen]]
        return lambda rows: answers[rows[:, 0]]

    terms = [Term("memory", Belief(1), X, remember), size_term(plain(X, y), Belief())]
    found = stack(terms, plain(X, y), split(y, np.arange(600), rng))
    assert found.multipliers == pytest.approx({"memory": 0, "class size": 1}, abs=0.12)
    assert sorted(found.labels) == sorted(y)


def test_logits_of_blocks_side_by_side():
    X, W = np.arange(6.0).reshape(2, 3), center_classes(np.arange(8.0).reshape(4, 2) ** 2)
    blocks = with_intercept(sparse.csr_array(X[:, :1]), X[:, 1:])
    assert np.allclose(logits(blocks, W), X @ W[:3] + W[3])
