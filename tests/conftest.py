import numpy as np
import pytest
from hypothesis import settings
from scipy import sparse

from bayestext.cli import main
from bayestext.softmax import softmax

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def simulate():
    """Sparse features, labels drawn from a softmax regression, and its weights."""

    def make(n_rows, n_words, covariance, density=0.15, seed=0):
        rng = np.random.default_rng(seed)
        X = sparse.random_array((n_rows, n_words), density=density, format="csr", rng=rng)
        weights = rng.multivariate_normal(np.zeros(len(covariance)), covariance, size=n_words)
        return X, rng.multinomial(1, softmax(X @ weights)).argmax(axis=1), weights

    return make


@pytest.fixture
def run(folder, capsys, monkeypatch):
    """Run a command in the module's ``folder``, for its status, output and errors."""
    monkeypatch.chdir(folder)

    def run(command, *more):
        capsys.readouterr()
        status = main([*command.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run
