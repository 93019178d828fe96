"""The package, installed in a new environment away from the checkout."""

import subprocess
import sys
import venv

import pytest

from booktools import ROOT

SCRIPT = """
import importlib.util, sys
from bayestext import BayesianSoftmaxClassifier, Tfidf
import bayestext
assert bayestext.__file__.startswith(sys.prefix)
assert not {"pymc", "matplotlib", "plotly"} & set(sys.modules)
for tool in ("booktools", "jupyter_book", "sphinx", "myst_nb", "numpyro", "jupyterlab"):
    assert importlib.util.find_spec(tool) is None, tool
texts, labels = ["moon orbit", "rocket orbit", "doctor pill", "nurse pill"], list("aabb")
tfidf = Tfidf().fit(texts)
for inference in ("fast", "nuts"):
    model = BayesianSoftmaxClassifier(inference=inference, random_state=0)
    model.fit(tfidf.transform(texts), labels)
    print(*model.predict(tfidf.transform(["the orbit", "a pill"])))
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_classifies(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT]
        subprocess.run(build, check=True)
        requirement = next(tmp_path.glob("*.whl"))
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    install = ["-m", "pip", "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([python, *install, requirement], check=True)
    printed = subprocess.check_output([python, "-I", "-c", SCRIPT], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["a b", "a b"]
