"""What readers copy works away from the package."""

import ast
import doctest
import importlib
import inspect
import re
import subprocess
import sys

import pytest

from booktools import ROOT

API = (ROOT / "reference" / "api.md").read_text()
OFFERED = re.findall(r"\{func\}`~bayestext\.(\w+)\.(\w+)`", API.split("## ")[1])


def test_the_page_offers_helpers():
    assert len(OFFERED) >= 10


@pytest.mark.parametrize(("module_name", "name"), OFFERED)
def test_a_helper_runs_when_pasted_into_an_empty_module(module_name, name):
    module = importlib.import_module(f"bayestext.{module_name}")
    statements = ast.parse(inspect.getsource(module)).body
    imports = [ast.unparse(s) for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
    third_party = [line for line in imports if "bayestext" not in line]
    namespace = {}
    exec("\n".join([*third_party, inspect.getsource(getattr(module, name))]), namespace)
    example = doctest.DocTestParser().get_doctest(namespace[name].__doc__, namespace, name, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_readme_example_prints_what_it_says():
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    heavy = "{'pymc', 'pytensor', 'matplotlib', 'plotly', 'arviz'}"
    script = f"{example}\nimport sys; assert not {heavy} & set(sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[:2] == re.findall(r"  # (\[.*)", example)
