"""``shares --by`` and ``report``. The page is opened in a browser by tests/delivery."""

import re

import numpy as np
import pandas as pd
import pytest

from bayestext import TextClassifier
from bayestext.cli import main
from bayestext.cli._groups import are_times, as_groups
from tests.test_cli import COLUMNS, tickets


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    tickets([50, 40, 30], 0).to_csv(folder / "train.csv")
    months = {"March": [100, 50, 50], "Jan": [100, 90, 10], "Feb": [100, 90, 10]}
    parts = [tickets(n, seed).assign(Month=m) for seed, (m, n) in enumerate(months.items(), 1)]
    pd.concat(parts).to_csv(folder / "year.csv")
    assert main(["train", str(folder / "train.csv"), *COLUMNS, "-o", str(folder / "model")]) == 0
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def words(path):
    return " ".join(re.sub(r"<[^>]+>", "", path.read_text("utf-8")).split())


def test_shares_by_a_column_mark_the_change(folder):
    assert main(["shares", "model", "year.csv", "--by", "month", "-o", "by.csv"]) == 0
    table = pd.read_csv("by.csv", index_col=[0, 1], keep_default_na=False)
    assert table.index.unique(0).tolist() == ["Jan", "Feb", "March"]
    rise = table.loc["March", "sky / 01"]
    assert rise["lower"] <= 0.25 <= rise["upper"] and rise["differs"] == "yes"
    assert rise["difference lower"] < 0.2 < rise["difference upper"]
    assert (table.xs("pets / cats", level=1)["differs"] == "").all()


def test_the_report_says_what_has_changed_and_how_good_the_model_is(folder):
    assert main(["report", "model", "year.csv", "--by", "Month", "-o", "report.html"]) == 0
    page = words(folder / "report.html")
    assert "What has changed, by Month" in page and "sky / 01 is more common in March" in page
    assert "dogs is less common in March" in page and len(re.findall("common in", page)) == 2
    assert re.search(r"makes up 2[4-6]% of those texts, and [45]\.\d% of the rest", page)
    assert "600 texts" in page and re.search(r"right about (9\d|100)% of the time", page)
    assert not re.search(r"<script|https?:", (folder / "report.html").read_text("utf-8"))


def test_a_weak_difference_is_only_said_to_be_possible(folder):
    months = {"Jan": [100, 90, 10], "Feb": [100, 85, 15]}
    parts = [tickets(n, seed).assign(Month=m) for seed, (m, n) in enumerate(months.items(), 1)]
    pd.concat(parts).to_csv("mild.csv")
    command = "report model mild.csv --by Month --probability 0.1 -o mild.html"
    assert main(command.split()) == 0
    page = words(folder / "mild.html")
    assert "sky / 01 may be more common in Feb" in page and "is more common" not in page


def test_the_report_of_an_unjudged_model_says_so_and_keeps_markup_as_text(folder):
    table = tickets([30, 30, 0], 0)
    labels = table["Topic"].replace({"cats": "<b>x</b>", "dogs": "{{ 7 * 7 }}"})
    TextClassifier(random_state=0).fit(table["Message"], labels).save("plain")
    new = tickets([20, 20, 0], 1).assign(By=['"><i>', "&amp;"] * 20)
    new.assign(Message=new["Message"] + " 1 <2 & <script>").to_csv("odd.csv")
    assert main(["report", "plain", "odd.csv", "--by", "By", "-o", "odd.html"]) == 0
    page = (folder / "odd.html").read_text("utf-8")
    assert "Nobody has measured it" in page and "{{ 7 * 7 }}" in page and "&amp;amp;" in page
    assert not re.search('<b>x|<script|"><i>', page) and "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("report model year.csv -o report.xlsx", "such as report.html"),
        ("report model year.csv --by Region -o r.html", "--by must name one of the columns"),
        ("shares model year.csv --by Message", "Use coarser groups"),
    ],
)
def test_mistakes_are_named(arguments, cause, capsys):
    assert main(arguments.split()) == 1 and cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ordered", "times"),
    [
        (["2024-12", "2025-01", "2025-10"], True),
        (["January", "Feb", "sept"], True),
        (["Dec 24", "Jan 25", "Feb 25"], True),
        (["Q4 2024", "Q1 2025", "Q2 2025"], True),
        (["12/2024", "2/2025", "10/2025"], True),
        (["north", "Store 2", "store 10", "(blank)"], False),
        (["1", "2", "10"], False),
    ],
)
def test_groups_come_in_the_order_that_people_expect(ordered, times):
    cells = pd.Series(ordered[::-1], dtype=object).replace("(blank)", "")
    assert as_groups(cells).cat.categories.tolist() == ordered and are_times(ordered) == times


def test_spellings_are_one_group_and_many_days_become_months():
    assert as_groups(pd.Series(["North", "north", "South"])).tolist() == ["North", "North", "South"]
    days = pd.Series(np.datetime64("2025-01-01T09:30") + np.arange(59) * 1440).astype(str)
    assert as_groups(days).value_counts().to_dict() == {"2025-01": 31, "2025-02": 28}
